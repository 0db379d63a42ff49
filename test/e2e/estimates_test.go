package e2e

import (
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// waitEstimates waits until the GangQueue's estimates are current, and those of some gangs are as wanted. Each is
// its cause, or else how long after the end of the gang "running" it starts. It returns that end.
func (c *cluster) waitEstimates(want map[string]string) (ends time.Time) {
	c.t.Helper()
	c.waitQueue("the estimates", func(q *v1alpha1.GangQueueStatus) error {
		for _, g := range q.Running {
			if g.Name == "running" && g.Ends != nil {
				ends = g.Ends.Time
			}
		}
		got := map[string]string{}
		for _, g := range q.Waiting {
			if e := g.Estimate; e != nil && e.Cause != "" {
				got[g.Name] = e.Cause
			} else if e != nil {
				got[g.Name] = e.Start.Sub(ends).Round(10 * time.Second).String()
			}
		}
		if fmt.Sprint(got) != fmt.Sprint(want) || q.EstimatesAsOf != nil {
			return fmt.Errorf("they are %v as of %v, want %v", got, q.EstimatesAsOf, want)
		}
		return nil
	})
	return ends
}

func TestEstimatesHeedSelectorsAndCPUsAndSayWhatTheyCannotTell(t *testing.T) {
	c := newCluster(t)
	node := c.addBareNode("hgx-h100", nodeLabel("pool", "a"))
	c.addBareNode("hgx-h100", nodeLabel("pool", "b"))
	allCPUs := c.kubectl("get", "node", node, "-o", "jsonpath={.status.allocatable.cpu}")
	inPool, withAllCPUs := selecting("pool", "a"), requesting(v1.ResourceCPU, allCPUs)
	c.create(c.pod("running", 1, inPool, withAllCPUs, maxRuntime("2h")))
	c.waitBound("running", 1)
	for _, name := range []string{"first", "second"} {
		c.create(c.pod(name, 1, inPool, withAllCPUs, maxRuntime("1h")))
		c.waitReason(name, "cpu")
	}
	c.create(c.pod("with-port", 1, inPool, withAllCPUs, func(p *v1.Pod) {
		p.Spec.Containers[0].Ports = []v1.ContainerPort{{ContainerPort: 2222, HostPort: 2222}}
	}))

	c.waitEstimates(map[string]string{"first": "0s", "second": "1h0m0s", "with-port": "OwnRules"})
	c.pluginSays("queue", "WAITED STARTS REASON", "(in 3 hours)", "unknown")
	c.pluginSays("why second", "It should start at", "(in 3 hours)")
	c.pluginSays("why with-port -o json", `"cause": "OwnRules"`)
}

func TestGangsStartAsEstimatedThoughPodsEndOneByOne(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(2, "hgx-h100")
	c.create(c.gang("running", 2, 8, maxRuntime("50s"))...)
	running := c.waitBound("running", 2)
	c.create(c.gang("large", 2, 8, maxRuntime("10s"), runFor(10*time.Second))...)
	c.waitReason("large", "Waiting for GPUs")
	c.create(c.pod("small", 8))
	ends := c.waitEstimates(map[string]string{"large": "0s", "small": "10s"})

	// The stated end is less than a minute away, so the test need not wait for it.
	c.finish(v1.PodSucceeded, running...)

	c.waitBound("small", 1)
	if large := c.podsOf("large"); large[0].Spec.NodeName == "" || large[1].Spec.NodeName == "" {
		t.Error("the small gang took the GPUs of the first pod to end, and started before the large one")
	}
	if off := time.Since(ends.Add(10 * time.Second)).Abs(); off > time.Minute {
		t.Errorf("the estimate of the small gang was off by %s", off)
	}
}

func TestAnEstimateCountsOnAVictimComingBack(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100", nodeLabel("pool", "a"))
	c.addBareNode("hgx-h100", nodeLabel("pool", "b"))
	priority := func(value int32) podOption { return c.withPriority(value, v1.PreemptLowerPriority) }
	slow := func(p *v1.Pod) { p.Spec.TerminationGracePeriodSeconds = new(int64(120)) }
	c.create(c.pod("running", 8, selecting("pool", "b"), priority(30), maxRuntime("1h")), c.job("victim", 1, 8, selecting("pool", "a"), priority(10), maxRuntime("3h"), slow))
	c.waitBound("", 2)
	c.create(c.gang("urgent", 2, 8, priority(20), maxRuntime("1h"))...)
	c.create(c.pod("last", 8, selecting("pool", "a")))

	c.waitEstimates(map[string]string{"urgent": "2m0s", "last": "4h2m0s"})
}
