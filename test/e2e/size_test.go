package e2e

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

func TestAGangPastTheLargestIsRefusedAtSubmitOrToldSo(t *testing.T) {
	const past = "needs 100000 pods to start together, and a gang may have at most 32768"
	c := newCluster(t)
	refusedBy := func(args ...string) {
		t.Helper()
		out, err := c.tryKubectl(args...)
		if err == nil || !strings.Contains(out+err.Error(), past) {
			t.Errorf("kubectl %v gave %q and %v, want a refusal that it %s", args, out, err, past)
		}
	}

	c.refused(c.tryCreate(c.job("job", 100_000, 1)), past)
	c.refused(c.tryCreate(c.fourGPUSet("ordered", 100_000, appsv1.OrderedReadyPodManagement, annotated(v1alpha1.AnnotationGangSize, "100000"))),
		`gang-size is "100000": use a whole number from 1 to 32768`)

	c.create(c.fourGPUSet("set", 2, appsv1.ParallelPodManagement))
	refusedBy("scale", "statefulset", "set", "--replicas=100000")
	refusedBy("patch", "statefulset", "set", "-p", `{"spec": {"replicas": 100000}}`)
	c.kubectl("scale", "statefulset", "set", "--replicas=3")

	// Its pods stand alone. With no node, its controller makes only the first.
	c.create(c.fourGPUSet("many", 2, appsv1.OrderedReadyPodManagement))
	c.kubectl("scale", "statefulset", "many", "--replicas=100000")

	c.create(c.podGroup("joined", 2), c.pod("member", 1, inPodGroup("joined")))
	refusedBy("patch", "podgroups.scheduling.x-k8s.io", "joined", "--type=merge", "-p", `{"spec": {"minMember": 100000}}`)

	// A PodGroup without pods may be meant for another scheduler.
	c.create(c.podGroup("empty", 100_000))
	c.refused(c.tryCreate(c.pod("late", 1, inPodGroup("empty"))), past)

	// The webhook does not see a pod that is relabelled.
	c.kubectl("label", "--overwrite", "pod", "member", "scheduling.x-k8s.io/pod-group=empty")
	c.waitReason("member", past)
}
