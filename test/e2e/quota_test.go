package e2e

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

// The tests in this file are of the scheduler's enforcement.

const overQuota = "Over quota"

// watchHeld follows every change of every pod from now on. The function that it returns gives the
// most pods that were bound at once, up to the time of its call.
func (c *cluster) watchHeld() (most func() int) {
	c.t.Helper()
	pods := c.kube.CoreV1().Pods("")
	list, err := pods.List(c.ctx, metav1.ListOptions{Limit: 1})
	c.must(err)
	w, err := watchtools.NewRetryWatcherWithContext(c.ctx, list.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: pods.Watch})
	c.must(err)
	c.t.Cleanup(w.Stop)
	result := make(chan int, 1)
	go func() {
		defer close(result)
		held, peak := map[string]bool{}, 0
		for event := range w.ResultChan() {
			pod, ok := event.Object.(*v1.Pod)
			if !ok {
				return
			}
			if pod.Name == "last-event" {
				result <- peak
				return
			}
			delete(held, string(pod.UID))
			if event.Type != "DELETED" && pod.Spec.NodeName != "" && !hasEnded(pod) {
				held[string(pod.UID)] = true
			}
			peak = max(peak, len(held))
		}
	}()
	return func() int {
		c.t.Helper()
		c.create(c.pod("last-event", 0, defaultScheduler()))
		peak, ok := <-result
		if !ok {
			c.t.Fatal("the watch broke")
		}
		return peak
	}
}

func TestBurstOverManyNamespacesNeverPassesTheLimit(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(4, "dgx1-v100")
	a := c.person("a")
	c.setQuota("eight", `{users: [%s], perUser: {nvidia.com/gpu: 8}}`, a.user())
	var pods []client.Object
	for range 5 {
		in := c.in(c.newNamespace())
		for i := range 40 {
			pods = append(pods, in.pod(fmt.Sprint("pod-", i), 1))
		}
	}
	most := c.watchHeld()
	// settled waits until 8 pods are bound and every other has been refused or has finished.
	settled := func(finished int) (bound []*v1.Pod) {
		c.eventually("8 pods are bound and the rest wait for quota", func() error {
			bound = nil
			ended, waiting := 0, 0
			for _, pod := range c.watcher.current() {
				switch {
				case hasEnded(pod):
					ended++
				case pod.Spec.NodeName != "":
					bound = append(bound, pod)
				case hasParts(reasonOf(pod), overQuota) == nil:
					waiting++
				}
			}
			if len(bound) != 8 || ended != finished || waiting != 192-finished {
				return fmt.Errorf("%d are bound, %d have ended and %d wait", len(bound), ended, waiting)
			}
			return nil
		})
		return bound
	}

	// The scheduler dies once in the middle of the burst, and once while it hands freed quota on.
	created := make(chan error, 1)
	go func() { created <- inParallel(len(pods), func(i int) error { return a.tryCreate(pods[i]) }) }()
	c.eventually("a pod is bound", func() error {
		if !slices.ContainsFunc(c.watcher.current(), func(p *v1.Pod) bool { return p.Spec.NodeName != "" }) {
			return errors.New("none is")
		}
		return nil
	})
	c.do(control.Kill, control.Scheduler)
	c.do(control.Start, control.Scheduler)
	c.must(<-created)
	c.finish(v1.PodSucceeded, settled(0)[:4]...)
	c.do(control.Kill, control.Scheduler)
	c.do(control.Start, control.Scheduler)
	c.finish(v1.PodSucceeded, settled(4)...)
	settled(12)
	if peak := most(); peak != 8 {
		t.Errorf("up to %d GPUs were held at once, want 8", peak)
	}
}

func TestGangsSubmittedTogetherAreChargedWhole(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(4, "hgx-h100")
	a := c.person("a")
	c.setQuota("eight", `{default: true, perUser: {nvidia.com/gpu: 8}}`)
	var jobs []client.Object
	for i := range 10 {
		jobs = append(jobs, c.job(fmt.Sprint("job-", i), 3, 1))
	}
	most := c.watchHeld()

	a.createAtOnce(jobs...)

	c.waitPods("", 24, "over quota", func(p *v1.Pod) bool { return hasParts(reasonOf(p), "6 of 8 GPUs", "needs 3 more") == nil })
	c.waitBound("", 6)
	if peak := most(); peak != 6 {
		t.Errorf("up to %d GPUs were held at once, want two whole gangs of 3", peak)
	}
}

func TestOverheadAndPodLevelRequestsAreCharged(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	a := c.person("a")
	c.setQuota("cpus", `{default: true, perUser: {cpu: 10}}`)
	cpus := func(n string) v1.ResourceList { return v1.ResourceList{v1.ResourceCPU: resource.MustParse(n)} }
	c.create(&nodev1.RuntimeClass{ObjectMeta: metav1.ObjectMeta{Name: "vm"}, Handler: "vm", Overhead: &nodev1.Overhead{PodFixed: cpus("1")}})
	a.create(c.pod("first", 1, requesting("cpu", "2"), func(p *v1.Pod) {
		p.Spec.RuntimeClassName, p.Spec.Resources = new("vm"), &v1.ResourceRequirements{Requests: cpus("8")}
	}))
	c.waitBound("first", 1)

	a.create(c.pod("second", 1, requesting("cpu", "2")))

	c.waitReason("second", "9 of 10 CPUs")
	c.refused(a.tryCreate(c.job("limit-alone", 2, 1, func(p *v1.Pod) {
		p.Spec.Resources = &v1.ResourceRequirements{Limits: cpus("6")}
	})), "needs 12", "never fit")
}

func TestGroupQuotaLimitsThePodsOfACronJob(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(2, "dgx1-v100")
	a := c.person("a", "ml")
	c.setQuota("ml", `{groups: [ml], perUser: {nvidia.com/gpu: 4}}`)
	first, cron := c.pod("first", 2), cronJob(c.job("nightly", 2, 2, labelled("app", "nightly")))
	a.create(first)
	c.waitBound("first", 1)
	a.create(cron)
	c.makeDue(cron)
	c.waitOwners("nightly", a.user(), a.user())
	c.waitPods("", 2, "over quota", func(p *v1.Pod) bool {
		return hasParts(reasonOf(p), a.user()+" holds 2 of 4 GPUs (UserQuota ml)", "needs 4 more") == nil
	})
	c.finish(v1.PodSucceeded, first)
	c.waitBound("", 2)
}

func TestNewServiceAccountsEarnNoAllowance(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("dgx1-v100")
	c.setQuota("everyone", `{default: true, perUser: {nvidia.com/gpu: 2}}`)
	one, two := c.asEditor("system:serviceaccount:"+c.ns+":one"), c.asEditor("system:serviceaccount:"+c.ns+":two")
	one.create(c.pod("one", 2))
	c.waitBound("one", 1)
	two.create(c.pod("two", 2))
	c.waitReason("two", "namespace:"+c.ns+" holds 2 of 2 GPUs")

	c.setQuota("robot", `{users: [%q], perUser: {nvidia.com/gpu: 2}}`, one.user())
	c.waitBound("two", 1)
	c.waitHolding(one.user(), 2)
	c.waitHolding("namespace:"+c.ns, 2)
}

func TestQuotaEditsStartGangsAndKillNothing(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(3, "dgx1-v100")
	a, b := c.person("a", "ml"), c.person("b", "ml")
	c.setQuota("ml", `{groups: [ml], perUser: {nvidia.com/gpu: 8}}`)
	a.create(c.job("first", 3, 2))
	c.waitBound("first", 3)
	a.create(c.job("second", 2, 2))
	c.waitReason("second", a.user()+" holds 6 of 8 GPUs (UserQuota ml) and gang "+c.ns+"/second needs 4 more")
	b.create(c.job("unblocked", 2, 2))
	c.waitBound("unblocked", 2)

	named := c.setQuota("named", `{users: [%s], perUser: {nvidia.com/gpu: 10}}`, a.user())
	c.waitBound("second", 2)

	a.create(c.pod("third", 1))
	c.waitReason("third", "10 of 10 GPUs (UserQuota named)")
	c.delete(named)
	lowered := c.setQuota("ml", `{groups: [ml], perUser: {nvidia.com/gpu: 1}}`)
	c.waitReason("third", "10 of 1 GPUs (UserQuota ml)")
	c.delete(lowered)
	c.waitBound("", 8)
}

func TestTotalsAndOtherResourcesBind(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(2, "dgx1-v100")
	a, b := c.person("a", "ml"), c.person("b", "ml")
	c.setQuota("named", `{users: [%s], perUser: {nvidia.com/gpu: 16, cpu: 4}}`, b.user())
	c.setQuota("ml", `{groups: [ml], total: {nvidia.com/gpu: 6}}`)
	first := c.pod("first", 1, withSidecar("helper", 1), withInitContainer("fetch", 3))
	a.create(first)
	b.create(c.pod("cpus", 0, requesting("cpu", "3")))
	c.waitBound("", 2)
	b.create(c.pod("second", 3), c.pod("more-cpus", 0, requesting("cpu", "1500m")))
	c.waitReason("second", "together hold 4 of 6 GPUs (UserQuota ml)")
	c.waitReason("more-cpus", "3 of 4 CPUs", "needs 1.5 more")
	c.finish(v1.PodFailed, first)
	c.waitBound("second", 1)
}

func TestModelLimitSteersToOtherModels(t *testing.T) {
	c := newCluster(t)
	fast := c.addBareNode("hgx-h100")
	a := c.person("a")
	c.setQuota("models", `{default: true, gpuModels: {H100: 4, V10: 0}}`)
	a.create(c.pod("first", 3))
	c.waitBound("first", 1)
	a.create(c.job("second", 2, 1))
	c.waitReason("second", overQuota, "3 of 4 H100 GPUs")

	c.addBareNode("dgx1-v100")
	c.waitBound("second", 2)
	a.create(c.job("third", 3, 2, nvlink("any")))
	onFast := 0
	for _, pod := range c.waitBound("", 6) {
		if pod.Spec.NodeName == fast {
			onFast += len(assignedUUIDs(pod))
		}
	}
	if onFast > 4 {
		t.Errorf("%d H100 GPUs are held, past the limit of 4", onFast)
	}
}

func TestSpentBudgetStopsNewGangsUntilThePeriodTurns(t *testing.T) {
	stayClearOfMidnight()
	c := newCluster(t)
	c.addBareNodes(2, "dgx1-v100")
	a := c.person("a")
	c.setQuota("budget", `{default: true, gpuHours: {limit: 0.002, per: Day}}`)
	a.create(c.pod("spender", 8))
	c.waitUsage(a.user(), "has spent the budget", func(s *v1alpha1.UserUsageStatus) bool { return s.GPUSeconds.Day.Value() >= 8 })
	// The restart also shows that the scheduler reads the hours before it plans.
	c.do(control.Stop, control.Scheduler)
	a.create(c.pod("next", 1))
	c.do(control.Start, control.Scheduler)
	c.waitReason("next", "has spent all 0.002 GPU-hours of today")
	c.waitRunning("spender", 1)

	// The same figures, written yesterday by a controller that has been down since.
	c.do(control.Stop, control.Controller)
	var usages v1alpha1.UserUsageList
	c.must(c.client.List(c.ctx, &usages))
	for i := range usages.Items {
		usages.Items[i].Status.AccountedUntil = metav1.NewTime(time.Now().Add(-24 * time.Hour))
		c.must(c.client.Update(c.ctx, &usages.Items[i]))
	}
	c.waitBound("next", 1)
}

func TestPodsThatGoRoundGanglineAreCharged(t *testing.T) {
	c := newCluster(t)
	nodes := c.addBareNodes(2, "dgx1-v100")
	a := c.person("a")
	c.setQuota("four", `{default: true, perUser: {nvidia.com/gpu: 4}}`)
	other := c.pod("other", 2, defaultScheduler())
	a.create(other, c.heldFor("pinned", nodes[0], 2))
	c.waitHolding(a.user(), 4)
	a.create(c.pod("ours", 1))
	c.waitReason("ours", "4 of 4 GPUs")
	c.delete(other)
	c.waitBound("ours", 1)
}

func TestPodsThatGoRoundGanglineCanBeRoutedToIt(t *testing.T) {
	c := newCluster(t)
	c.do(control.Restart, control.Controller, "--bypass=route")
	nodes := c.addBareNodes(3, "dgx1-v100")
	a := c.person("a")
	c.setQuota("four", `{default: true, perUser: {nvidia.com/gpu: 4}}`)
	a.create(c.job("other", 2, 1, defaultScheduler()), c.heldFor("pinned", nodes[2], 2))
	for _, pod := range c.waitBound("", 3) {
		if pod.Spec.SchedulerName != v1alpha1.SchedulerName || len(assignedUUIDs(pod)) == 0 || pod.Name == "pinned" && pod.Spec.NodeName != nodes[2] {
			t.Errorf("not routed: %s", summarize(pod))
		}
	}
	a.create(c.heldFor("over", nodes[0], 1))
	c.waitReason("over", "4 of 4 GPUs")
}

func TestTerminatingPodKeepsItsGPUsAndQuota(t *testing.T) {
	c := newCluster(t)
	nodes := c.addBareNodes(2, "dgx1-v100")
	on := func(i int) podOption { return selecting(v1.LabelHostname, nodes[i]) }
	a := c.person("a")
	c.setQuota("eight", `{default: true, perUser: {nvidia.com/gpu: 8}}`)
	slow := c.pod("slow", 8, on(0), terminateFor(2*time.Minute))
	a.create(slow)
	c.waitRunning("slow", 1)
	c.delete(slow)
	a.create(c.pod("next", 8, on(1)))
	c.person("b").create(c.pod("same-node", 8, on(0)))
	c.waitReason("next", "8 of 8 GPUs")
	c.waitReason("same-node", "Waiting for GPUs")
	c.waitHolding(a.user(), 8)
	c.finish(v1.PodFailed, slow)
	c.waitBound("same-node", 1)
	c.waitBound("next", 1)
}

func TestPodMadeAgainWhileTheWatchIsDownIsCountedOnce(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(3, "dgx1-v100")
	a := c.person("a")
	c.setQuota("eight", `{default: true, perUser: {nvidia.com/gpu: 8}}`)
	a.create(c.pod("same", 8))
	c.waitRunning("same", 1)

	// A restarted API server cannot replay what the scheduler missed, so the scheduler lists again.
	c.do(control.Pause, control.Scheduler)
	c.do(control.Restart, control.APIServer)
	c.must(c.kube.CoreV1().Pods(c.ns).Delete(c.ctx, "same", *metav1.NewDeleteOptions(0)))
	c.eventually("the pod is made again", func() error { return a.tryCreate(c.pod("same", 6)) })
	c.do(control.Resume, control.Scheduler)

	c.waitBound("same", 1)
	a.create(c.pod("rest", 2))
	c.waitBound("rest", 1)
	a.create(c.pod("over", 1))
	c.waitReason("over", "8 of 8 GPUs")
	c.waitHolding(a.user(), 8)
}

func TestUsageReturnsToZeroAfterEachGang(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(2, "dgx1-v100")
	a := c.person("a")
	c.setQuota("eight", `{default: true, perUser: {nvidia.com/gpu: 8}}`)
	for _, name := range []string{"first", "second", "third"} {
		gang := c.gang(name, 2, 4)
		c.create(gang[0])
		a.create(gang[1:]...)
		pods := c.waitBound(name, 2)
		c.waitHolding(a.user(), 8)
		c.finish(v1.PodSucceeded, pods...)
		c.waitHolding(a.user(), 0)
	}
}
