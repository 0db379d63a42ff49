package e2e

import (
	"fmt"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/test/sandbox/control"
)

func TestJobCompletesThoughItLeftAPodOnADeadNode(t *testing.T) {
	c := newCluster(t)
	c.configure(control.Scheduler, "unreachableFor: 1m", "unreachableFor: 1s")
	c.addBareNodes(2, "hgx-h100")
	done := c.jobWithoutRetries("done", 1, 4)
	c.create(done, c.jobWithoutRetries("running", 1, 4))
	old := c.waitRunning("", 2)
	if old[0].Spec.NodeName != old[1].Spec.NodeName {
		t.Fatal("the jobs do not share a node")
	}
	c.setReachable(false, old[0].Spec.NodeName)
	c.waitNewPods("running", 1, old)

	c.finish(v1.PodSucceeded, c.waitNewPods("done", 1, old)...)

	c.eventually("the Job is complete", func() error {
		c.must(c.client.Get(c.ctx, client.ObjectKeyFromObject(done), done))
		if done.Status.CompletionTime == nil || done.Status.Failed > 0 {
			return fmt.Errorf("it has the status %v", &done.Status)
		}
		return nil
	})
	if !slices.ContainsFunc(c.podsOf("running"), func(p *v1.Pod) bool { return p.UID == old[1].UID }) {
		t.Error("the pod of a Job that still runs was force-deleted, though its containers may be using their GPUs")
	}
}
