package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

// chaosSetting reads GANGLINE_CHAOS_name. The defaults make a short round, and make chaos a long one.
func chaosSetting(t *testing.T, name string, fallback int) int {
	text := os.Getenv("GANGLINE_CHAOS_" + name)
	if text == "" {
		return fallback
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		t.Fatalf("GANGLINE_CHAOS_%s is %q: use a whole number from 1", name, text)
	}
	return n
}

func TestChaos(t *testing.T) {
	gangs, kills, seed := chaosSetting(t, "GANGS", 24), chaosSetting(t, "KILLS", 4), chaosSetting(t, "SEED", 1)
	r := rand.New(rand.NewPCG(uint64(seed), 0))
	c := newCluster(t)
	c.configure(control.Scheduler, "nvlinkWait: 10m", "nvlinkWait: 5s", "reserveAfter: 5m", "reserveAfter: 5s", "holdFor: 5m", "holdFor: 5s",
		"releaseAfter: 5m", "releaseAfter: 10s", "avoidFor: 2m", "avoidFor: 1s", "unreachableFor: 1m", "unreachableFor: 2s")
	users := []*cluster{c.person("a"), c.person("b"), c.person("c"), c.person("d")}
	ref := &referee{limits: map[string]int{}, guaranteed: users[2].user()}
	for i, limits := range []struct{ most, guaranteed int }{{24, 0}, {16, 0}, {16, 8}, {24, 0}} {
		name := users[i].user()
		ref.limits[name] = limits.most
		c.setQuota(name, "{users: [%s], perUser: {nvidia.com/gpu: %d}, guaranteedGPUs: %d}", name, limits.most, limits.guaranteed)
	}
	s := &saboteur{
		c: c, r: r, ref: ref, owner: users[3], topPriority: c.withPriority(1000, v1.PreemptLowerPriority),
		machines: map[string]string{}, killsInStop: map[string]int{},
	}
	s.addNodes("dgx1-v100", "hgx-h100", "hgx-h100", "bridged-pairs")
	urgent := c.urgent()
	stop := ref.watch(c)
	ref.submit(c, c.job(impossibleJob, 8, 8, urgent))
	// Its pods are slow to end, which keeps each stop open for a kill.
	long := c.job(longRun, 2, 2, urgent, selecting(chaosPool, steadyPool), terminateFor(2*time.Second), briefGrace)
	long.Spec.BackoffLimit = new(int32(0))
	ref.submit(s.owner, long)

	submitted := 0
	for round := range kills {
		for ; submitted < gangs*(round+1)/kills; submitted++ {
			ref.submit(users[r.IntN(3)], c.chaosJob(fmt.Sprint("job-", submitted), r, urgent))
		}
		// Right after a bind is when a gang is most likely to be half bound.
		ref.waitBinds(c, 1+r.IntN(gangs/kills+1))
		ref.during(func() {
			c.do(control.Kill, control.Scheduler)
			c.do(control.Start, control.Scheduler)
		})
		ref.waitBinds(c, 1+r.IntN(gangs/kills+1))
		if round%2 == 0 {
			s.strike()
		}
		s.restartSomething(round)
		t.Logf("round %d of %d: %d gangs submitted, %d unfinished", round+1, kills, submitted, ref.unfinished())
	}

	s.waitRecovered()
	for left := ref.unfinished(); left > 0; left = ref.unfinished() {
		ref.await(c, "another Job completes", func() error {
			if open := ref.openJobs(); len(open) >= left {
				return fmt.Errorf("these have not: %v", open)
			}
			return nil
		})
	}
	s.waitRecovered()
	c.delete(long)
	// The last dead node still has its pods, which keep their GPUs and cost nobody anything.
	c.waitQueue("an empty cluster", func(q *v1alpha1.GangQueueStatus) error {
		free := 0
		for _, node := range q.Nodes {
			if node.Name != s.deadNode {
				free += int(node.FreeGPUs)
			}
		}
		runs := slices.ContainsFunc(q.Running, func(g v1alpha1.RunningGang) bool { return len(g.Places) != 1 || g.Places[0].Node != s.deadNode })
		if runs || free != 40 || q.WaitingGangs != 1 {
			return fmt.Errorf("it is %+v", q)
		}
		return nil
	})
	for _, user := range users {
		c.waitHolding(user.user(), 0)
	}
	stop()
	c.must(errors.Join(ref.verdict(c)...))
	t.Logf("seed %d: %d gangs, %d kills of the scheduler; %s; %s", seed, gangs, kills, s.summary(), ref.summary())
}

// briefGrace bounds the wait for a pod on a dead node.
func briefGrace(pod *v1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(3)) }

// chaosJob returns a short Job that fits its pool beside the long run and a failed GPU.
func (c *cluster) chaosJob(name string, r *rand.Rand, urgent podOption) *batchv1.Job {
	options := []podOption{
		runFor(time.Duration(1000+r.IntN(1000)) * time.Millisecond), nvlink([]string{"any", "preferred", "required"}[r.IntN(3)]), briefGrace,
	}
	if r.IntN(6) == 0 {
		options = append(options, urgent)
	}
	gpus := 1 << r.IntN(3)
	pool, pods, retries := steadyPool, min(1+r.IntN(4), 12/gpus), 0
	if r.IntN(6) == 0 {
		// The Job controller's back-off doubles with each pod that a kubelet refuses.
		pool, pods, retries = shakyPool, min(pods, 2), 1000
	}
	job := c.job(name, pods, gpus, append(options, selecting(chaosPool, pool))...)
	job.Spec.BackoffLimit = new(int32(retries))
	return job
}

func gpusAsked(pod *v1.Pod) int {
	asked := pod.Spec.Containers[0].Resources.Limits[v1alpha1.ResourceGPU]
	return int(asked.Value())
}
