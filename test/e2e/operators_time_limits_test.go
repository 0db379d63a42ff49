package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// timeOutAll runs jobs side by side under a maxRuntime, and sees each end and leave its GPUs for good.
func timeOutAll(c *cluster, jobs []*stoppedJob, options ...nodeOption) {
	c.t.Helper()
	owner := c.workloadUser("a")
	c.setQuota("brief", "{users: [%s], maxRuntime: 12s}", owner.user())
	nodes := submitSideBySide(c, owner, jobs, options...)
	wantOneRun := func(j *stoppedJob) error {
		var records v1alpha1.GangList
		j.must(j.client.List(j.ctx, &records, client.InNamespace(j.ns)))
		var stories []string
		for i := range records.Items {
			stories = append(stories, storyOf(&records.Items[i].Status))
		}
		if all := strings.Join(stories, "; "); !strings.Contains(all, "TimedOut") || strings.Count(all, "Started") != 1 {
			return fmt.Errorf("%s has the records %q", j.name, stories)
		}
		return nil
	}
	for _, j := range jobs {
		j.eventually(j.name+" has timed out", func() error { return wantOneRun(j) })
	}

	c.createAtOnce(c.gang("next", nodes, 8)...)
	c.finish(v1.PodSucceeded, c.waitRunning("next", nodes)...)

	c.passScheduler()
	for _, j := range jobs {
		j.must(wantOneRun(j))
	}
}

func TestOperatorsEveryKindEndsForGoodAtItsMaxRuntime(t *testing.T) {
	c := newOperatorCluster(t, operatorsOf(operatorKinds)...)
	timeOutAll(c, c.samplesOf(slices.Concat(builtInKinds, operatorKinds)...))
}
