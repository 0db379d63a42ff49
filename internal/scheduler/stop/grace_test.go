package stop

import (
	"errors"
	"slices"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"gangline.dev/gangline/internal/scheduler/report"
)

// slowJob has a pod with a day of grace, and one with the default.
func slowJob(c *cluster) job {
	j := c.addJob("Job", nil, "sound", "sound")
	j.Pods[0].Spec.TerminationGracePeriodSeconds = new(int64(86400))
	c.check(c.pods.Update(podResource, j.Pods[0], namespace))
	return j
}

func TestVictimGetsNoMoreThanTheLongestGracePeriod(t *testing.T) {
	inCluster(t, "since it is deleted before its operator can", func(t *testing.T, c *cluster) {
		j := slowJob(c)
		c.begin(j.whole())
		c.want(j, "suspended tr")
		if want := []string{"patch pods", "patch pods", "delete pods", "patch jobs"}; !slices.Equal(c.writes, want) || !slices.Equal(c.graces, []int64{900}) {
			t.Errorf("the writes were %q, with the grace periods %v", c.writes, c.graces)
		}
	})
	inCluster(t, "also under another scheduler", func(t *testing.T, c *cluster) {
		c.stopper.Evict(t.Context(), slowJob(c).Message, report.Preempted)
		if !slices.Equal(c.graces, []int64{900}) {
			t.Errorf("the grace periods were %v", c.graces)
		}
	})
	inCluster(t, "unless nobody waits for it", func(_ *testing.T, c *cluster) {
		j := slowJob(c)
		c.begin(Request{Victims: j.Message, Reason: report.Released, Whole: true})
		c.want(j, "suspended rr")
	})
}

func TestPodThatIsEditedAllTheTimeIsStoppedAllTheSame(t *testing.T) {
	inCluster(t, "a Job's", func(_ *testing.T, c *cluster) {
		j := c.addJob("Job", nil, "sound")
		c.outdated = apierrors.NewConflict(podResource.GroupResource(), "x-0", errors.New("it has been modified"))
		c.begin(Request{Victims: j.Message, Reason: report.Preempted})
		c.want(j, "active r")
		pass(patience + 5*time.Second)
		c.want(j, "active t")
	})
}
