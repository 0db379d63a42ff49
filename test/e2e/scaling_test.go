package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/internal/gputopology"
	"gangline.dev/gangline/internal/machines"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

// waitMarks waits until the unbound pods of podsOf(name) show these reasons to autoscalers, each with any nominated node.
func (c *cluster) waitMarks(name string, want ...string) {
	c.t.Helper()
	c.eventually("the marks of "+name, func() error {
		var got []string
		for _, pod := range c.podsOf(name) {
			for _, condition := range pod.Status.Conditions {
				if condition.Type == v1.PodScheduled && condition.Status == v1.ConditionFalse {
					got = append(got, strings.TrimSpace(condition.Reason+" "+pod.Status.NominatedNodeName))
				}
			}
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("they are %q, want %q", got, want)
		}
		return nil
	})
}

func TestOnlyPodsThatMoreNodesWouldStartAreUnschedulable(t *testing.T) {
	c := newCluster(t)
	ann := c.person("ann")
	c.setQuota("ann", "{users: [%s], perUser: {nvidia.com/gpu: 16}}", ann.user())
	start := metav1.Now()
	c.create(&v1alpha1.GPUReservation{
		ObjectMeta: metav1.ObjectMeta{Name: "repairs"},
		Spec:       v1alpha1.GPUReservationSpec{NodeSelector: map[string]string{"pool": "down"}, Start: start, End: metav1.NewTime(start.Add(time.Hour))},
	})
	c.create(c.pod("booked", 8, selecting("pool", "down")))
	first := ann.pod("first", 8)
	ann.create(first, ann.job("second", 3, 8, annotated(v1alpha1.AnnotationGangSize, "2")))
	c.create(c.podGroup("partial", 2), c.pod("partial", 8, inPodGroup("partial")))

	c.waitReason("second", "no node offers nvidia.com/gpu", "also over quota")
	c.waitMarks("first", "Unschedulable")
	c.waitMarks("second", "Waiting", "Waiting", "Waiting")
	c.waitMarks("partial", "Waiting")
	c.waitMarks("booked", "Waiting")

	c.delete(first)
	c.waitMarks("second", "Unschedulable", "Unschedulable", "Waiting")

	c.addBareNodes(2, "hgx-h100")
	c.waitMarks("second", "Waiting")
	c.waitBound("second", 2)
}

func TestGangIsNominatedWhileItWaitsForItsVictims(t *testing.T) {
	c := newCluster(t)
	nodes := c.addBareNodes(2, "hgx-h100")
	c.create(c.job("low", 2, 8, terminateFor(time.Hour), func(p *v1.Pod) { p.Spec.TerminationGracePeriodSeconds = new(int64(600)) }))
	victims := c.waitRunning("low", 2)

	c.create(c.job("urgent", 2, 8, c.urgent()))
	c.waitMarks("urgent", "Waiting "+nodes[0], "Waiting "+nodes[1])

	c.updateNode(nodes[1], func(n *v1.Node) { n.Spec.Unschedulable = true })
	c.waitMarks("urgent", "Unschedulable", "Unschedulable")

	c.updateNode(nodes[1], func(n *v1.Node) { n.Spec.Unschedulable = false })
	c.finish(v1.PodFailed, victims...)
	c.waitBound("urgent", 2)
}

func TestGangWaitsForTheTopologyOfANewNode(t *testing.T) {
	c := newCluster(t)
	c.configure(control.Scheduler, "topologyWait: 30s", "topologyWait: 1h")
	c.create(c.pod("first", 8))
	node := c.addBareNode("hgx-h100", withoutTopology())
	c.waitReason("first", "Waiting for a GPUTopology", node)
	c.waitMarks("first", "Waiting")

	machine, _ := machines.BuiltIn("hgx-h100")
	for i := range machine.GPUs {
		machine.GPUs[i].UUID = fmt.Sprintf("GPU-%s-%d", node, i)
	}
	c.create(gputopology.New(node, machine))
	if got := assignedUUIDs(c.waitBound("first", 1)[0]); len(got) != 8 {
		t.Fatalf("the pod got the GPUs %q", got)
	}

	c.configure(control.Scheduler, "topologyWait: 1h", "topologyWait: 2s")
	c.create(c.pod("second", 8, nvlink("any")))
	c.waitMarks("second", "Unschedulable")
	c.addBareNode("hgx-h100", withoutTopology())
	c.must(hasParts(placementOf(c.waitBound("second", 1)[0]), "8 GPUs by count"))
}
