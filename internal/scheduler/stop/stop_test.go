package stop

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"gangline.dev/gangline/internal/scheduler/report"
)

var (
	errAway    = errors.New("the API server is away")
	errWebhook = apierrors.NewInternalError(errors.New("failed calling webhook"))
)

func inCluster(t *testing.T, name string, test func(*testing.T, *cluster)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, newCluster(t)) }) })
}

func TestEveryVictimIsMarkedBeforeAnyEnds(t *testing.T) {
	const pods = 2*podWorkers + 1
	for name, refuse := range map[string]func(string) error{
		"no fault":       nil,
		"marks fail":     failing("patch pods", 25, errAway),
		"deletions fail": failing("delete pods", 25, errAway),
	} {
		inCluster(t, name, func(t *testing.T, c *cluster) {
			c.setRefusal(refuse)
			j := c.addJob("Job", nil, slices.Repeat([]string{"sound"}, pods)...)
			c.begin(Request{Victims: j.Message, Reason: report.Released})
			pass(time.Minute)
			if want := slices.Concat(slices.Repeat([]string{"patch pods"}, pods), slices.Repeat([]string{"delete pods"}, pods)); !slices.Equal(c.writes, want) {
				t.Errorf("the writes were %q", c.writes)
			}
			for _, seen := range j.Pods {
				pod := c.pod(seen.Name)
				if mark := report.EvictionOf(pod); mark == nil || mark.Reason != report.Released || mark.Message != j.Text || !slices.Equal(pod.Finalizers, []string{"example.com/other"}) {
					t.Errorf("a pod was deleted with the condition %v and the finalizers %q", mark, pod.Finalizers)
				}
			}
			c.wantEvents(pods+1, "Released: for another gang")
		})
	}
}

func TestPodOfAnotherSchedulerIsEvictedWithItsFinalizers(t *testing.T) {
	inCluster(t, "a Job's", func(t *testing.T, c *cluster) {
		j := c.addJob("Job", nil, "sound")
		c.stopper.Evict(t.Context(), j.Message, report.Preempted)
		c.want(j, "active t")
		if pod := c.pod("x-0"); report.EvictionOf(pod) == nil || len(pod.Finalizers) != 2 {
			t.Errorf("the pod has the conditions %v and the finalizers %q", pod.Status.Conditions, pod.Finalizers)
		}
	})
}

func TestWorkloadIsSuspendedUntilItsPodsHaveEnded(t *testing.T) {
	inCluster(t, "with a pod that waits", func(t *testing.T, c *cluster) {
		j := c.addJob("Job", nil, "sound", "")
		r := j.whole()
		r.Victims.Pods, r.Waiting = j.Pods[:1], j.Pods[1:]
		c.begin(r)
		c.want(j, "suspended rr")
		if waiting := c.pod("x-1"); report.EvictionOf(waiting) != nil || len(waiting.Finalizers) != 1 {
			t.Errorf("the waiting pod has the conditions %v and the finalizers %q", waiting.Status.Conditions, waiting.Finalizers)
		}
		c.terminate("x-0")
		c.remove("x-1")
		c.want(j, "suspended t-")
		c.remove("x-0")
		c.want(j, "active --")
	})
	inCluster(t, "and have gone, if its operator would count them", func(_ *testing.T, c *cluster) {
		j := c.addJob("TFJob", nil, "sound")
		c.begin(j.whole())
		c.terminate("x-0")
		c.finish("x-0")
		c.want(j, "suspended t")
		c.remove("x-0")
		c.want(j, "active -")
	})
	inCluster(t, "and the caller says so", func(_ *testing.T, c *cluster) {
		j, until := c.addJob("TrainingJob", nil, ""), make(chan struct{})
		c.begin(Request{Victims: j.Message, Reason: report.Released, Whole: true, Until: until})
		c.remove("x-0")
		pass(time.Hour)
		c.want(j, "suspended -")
		close(until)
		c.want(j, "active -")
	})
	inCluster(t, "and the last of its stops is over", func(_ *testing.T, c *cluster) {
		j, until := c.addJob("Job", nil, "sound"), make(chan struct{})
		c.begin(j.whole())
		second := j.whole()
		second.Until = until
		c.begin(second)
		c.remove("x-0")
		c.want(j, "suspended -")
		close(until)
		c.want(j, "active -")
	})
	inCluster(t, "by the next leader", func(t *testing.T, c *cluster) {
		j := c.addJob("TFJob", nil, "sound")
		leading, crash := context.WithCancel(t.Context())
		go c.stopper.Stop(leading, j.whole())
		c.want(j, "suspended r")
		crash()
		clear(c.stopper.suspensions.byWorkload)
		c.terminate("x-0")
		c.setRefusal(failing("list tfjobs", 1, errAway))
		go c.stopper.Inherit(t.Context())
		c.want(j, "suspended t")
		c.remove("x-0")
		c.want(j, "active -")
	})
}

func TestPodsThatAreNoVictimsDecideTheMeans(t *testing.T) {
	for _, tc := range []struct{ name, kind, scheduler, want string }{
		{"one of another gang must stay", "Job", "gangline", "active tr"},
		{"a launcher of another scheduler goes too", "Job", corev1.DefaultSchedulerName, "suspended rr"},
		{"all go if the job would fail", "TFJob", "gangline", "suspended rr"},
	} {
		inCluster(t, tc.name, func(_ *testing.T, c *cluster) {
			j := c.addJob(tc.kind, nil, "sound", "sound")
			j.Pods[1].Spec.SchedulerName = tc.scheduler
			r := j.whole()
			r.Victims.Pods = j.Pods[:1]
			c.begin(r)
			c.want(j, tc.want)
		})
	}
}

func TestUsersOwnSuspensionIsLeftAlone(t *testing.T) {
	inCluster(t, "before the stop", func(_ *testing.T, c *cluster) {
		j := c.addJob("Job", map[string]any{"suspend": true}, "sound")
		c.begin(j.whole())
		c.remove("x-0")
		c.want(j, "suspended by its user -")
	})
}

func TestPodsAreDeletedWhenSuspendingDoesNotWork(t *testing.T) {
	inCluster(t, "it is forbidden", func(_ *testing.T, c *cluster) {
		j := c.addJob("Job", nil, "sound")
		c.setRefusal(failing("patch jobs", -1, apierrors.NewForbidden(schema.GroupResource{Resource: "jobs"}, "x", errors.New("no role"))))
		c.begin(j.whole())
		c.want(j, "active t")
		c.wantEvents(1, "x SuspendFailed", "no role")
	})
	inCluster(t, "a webhook is down", func(_ *testing.T, c *cluster) {
		j := c.addJob("Job", nil, "sound")
		c.setRefusal(failing("patch jobs", -1, errWebhook))
		c.begin(j.whole())
		c.want(j, "active r")
		pass(patience)
		c.want(j, "active t")
	})
	inCluster(t, "the operator is down", func(_ *testing.T, c *cluster) {
		j := c.addJob("TFJob", nil, "sound")
		c.begin(j.whole())
		pass(patience)
		c.want(j, "suspended t")
		c.wantEvents(1, "x SuspendFailed", "still there")
		c.remove("x-0")
		c.want(j, "active -")
	})
	inCluster(t, "but not while the API server is away", func(_ *testing.T, c *cluster) {
		j := c.addJob("TFJob", nil, "sound")
		c.setRefusal(failing("patch tfjobs", -1, errAway))
		c.begin(j.whole())
		pass(10 * patience)
		c.setRefusal(nil)
		c.want(j, "suspended r")
	})
}

func TestRefusedResumeIsRepeatedAndExplained(t *testing.T) {
	inCluster(t, "a webhook is down", func(_ *testing.T, c *cluster) {
		j := c.addJob("Job", nil, "sound")
		c.begin(j.whole())
		c.setRefusal(failing("patch jobs", -1, errWebhook))
		c.remove("x-0")
		pass(time.Hour)
		c.wantEvents(1, "x ResumeFailed", "failed calling webhook")
		c.setRefusal(nil)
		c.want(j, "active -")
	})
}

func TestPodOnADeadNode(t *testing.T) {
	for _, tc := range []struct {
		name, kind string
		spec       map[string]any
		want       string
		blocks     int
	}{
		{"is not waited for", "Job", nil, "active -t", 0},
		{"is never forced if only one copy may run", "Job", map[string]any{"podReplacementPolicy": "Failed"}, "active -t", 1},
		{"nor if its name is fixed", "TrainingJob", nil, "active -t", 1},
		{"keeps a job suspended that its end would fail", "TFJob", nil, "suspended -t", 1},
		{"is removed if it is only in the way", "RayCluster", nil, "active --", 0},
	} {
		inCluster(t, tc.name, func(_ *testing.T, c *cluster) {
			j := c.addJob(tc.kind, tc.spec, "sound", "dead")
			c.terminate("x-0", "x-1")
			c.begin(j.whole())
			c.remove("x-0")
			c.want(j, tc.want)
			c.wantEvents(tc.blocks, "x BlockedByPod", "node dead is unreachable", "kubectl delete pod x-1 --namespace team --force")
			if c.pod("x-1") != nil {
				c.remove("x-1")
			}
			c.want(j, "active --")
		})
	}
}

func TestPodThatOutlastsItsGracePeriodIsGivenUp(t *testing.T) {
	inCluster(t, "on a sound node", func(_ *testing.T, c *cluster) {
		j := c.addJob("Job", nil, "sound")
		c.begin(j.whole())
		c.terminate("x-0")
		pass(overdueAfter)
		c.want(j, "suspended t")
		pass(time.Minute)
		c.want(j, "active t")
	})
}
