package e2e

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

// movableKinds takes one pod template for both.
const movableKinds = `
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: set}
spec:
  replicatedJobs:
    - {name: ranks, template: {spec: {backoffLimit: 0, completions: 2, parallelism: 2, template: %[1]s}}}
---
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {name: group}
spec:
  leaderWorkerTemplate: {size: 2, workerTemplate: %[1]s}
`

func TestOperatorsJobSetAndLeaderWorkerSetAreMoved(t *testing.T) {
	c := newOperatorCluster(t, jobSetOperator, lwsOperator)
	from := c.addBareNode("hgx-h100")
	c.apply(fmt.Sprintf(movableKinds, `{metadata: {annotations: {`+v1alpha1.AnnotationMovable+`: "true"}}, spec: {schedulerName: gangline, terminationGracePeriodSeconds: 600,
    containers: [{name: main, image: "trainer:1", resources: {limits: {nvidia.com/gpu: 1}}}]}}`))
	c.waitRunning("", 4)
	c.kubectl("annotate", "pods", "--all", control.AnnotationTerminateFor+"=1h")
	to := c.addBareNode("hgx-h100")
	c.create(c.pod("fixed", 4, selecting(v1.LabelHostname, to)))
	c.waitRunning("fixed", 1)

	c.create(c.pod("urgent", 8, c.urgent()))

	// LeaderWorkerSet deletes a leader by name when a worker is deleted. That must not come so late that it hits the next one.
	old := c.waitTerminating(4)
	c.waitReason("urgent", "Waiting for other gangs to move", "4 more pods")
	c.finish(v1.PodFailed, old...)

	if got := c.waitRunning("urgent", 1)[0].Spec.NodeName; got != from {
		t.Errorf("the large pod runs on %s, want %s", got, from)
	}
	c.waitPods("", 4, "running after a move", func(p *v1.Pod) bool {
		return p.Spec.NodeName == to && p.Status.Phase == v1.PodRunning && strings.Contains(p.Annotations[v1alpha1.AnnotationTerms], `"moved":`)
	})
	c.waitStory("set", "Running: Started Stopped/Moved Started")
	c.wantNoCountedFailure()
}
