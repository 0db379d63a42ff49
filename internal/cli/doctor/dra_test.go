package doctor

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	resourcev1 "k8s.io/api/resource/v1"

	"gangline.dev/gangline/internal/gputopology"
	"gangline.dev/gangline/internal/machines"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/dradevices"
)

func TestANodeThatDRAServes(t *testing.T) {
	type devices = []resourcev1.Device
	const allFine = "no GPU node has a fault; "
	for name, test := range map[string]struct {
		mig    map[int][]string
		change func(*gpuNode, devices) devices
		want   string
	}{
		"sound":                   {want: allFine + "GPU nodes: 1, usable GPUs: 4 of 4"},
		"with MIG instances":      {mig: map[int][]string{3: {"3g.93gb"}}, want: allFine + "GPU nodes: 1, usable GPUs: 4 of 4"},
		"in MIG mode without one": {mig: map[int][]string{3: nil}, want: "node a: GPU 3 has the fault MIG: ; GPU nodes: 1, usable GPUs: 3 of 4"},
		"a GPU that was replaced": {
			change: func(n *gpuNode, all devices) devices { n.topology.Spec.GPUs[1].UUID = "new"; return all },
			want: "node a: the DRA driver offers GPU uuid-1, which the GPUTopology does not have, so their links and health are not known; " +
				"node a: the DRA driver does not offer the healthy GPU 1; GPU nodes: 1, usable GPUs: 3 of 4",
		},
		"a tainted GPU": {
			change: func(_ *gpuNode, all devices) devices {
				all[0].Taints = []resourcev1.DeviceTaint{{Effect: resourcev1.DeviceTaintEffectNone}}
				all[2].Taints = []resourcev1.DeviceTaint{{Effect: resourcev1.DeviceTaintEffectNoSchedule}}
				return all
			},
			want: "node a: the DRA driver has tainted GPU 2; GPU nodes: 1, usable GPUs: 3 of 4",
		},
		"a driver that publishes nothing": {
			change: func(*gpuNode, devices) devices { return nil },
			want:   "node a: 4 GPUs are healthy, but the DRA driver offers none; no GPU is usable, so no GPU job can start",
		},
		"a driver that is away": {
			change: func(n *gpuNode, _ devices) devices {
				condition(v1alpha1.ConditionPluginConflict, v1alpha1.ReasonWaitingForDRADriver, "Away.")(n)
				return nil
			},
			want: "node a: Away.; no GPU is usable, so no GPU job can start",
		},
		"beside a device plugin": {
			change: func(n *gpuNode, all devices) devices { n.Node = testNode("a").Node; return all },
			want:   allFine + "GPU nodes: 1, usable GPUs: 4 of 4; the DRA driver gpu.nvidia.com offers the GPUs too, so two pods may get the same one",
		},
	} {
		machine, _ := machines.BuiltIn("gb200")
		for i := range machine.GPUs {
			machine.GPUs[i].UUID = fmt.Sprint("uuid-", i)
		}
		published, err := dradevices.Slices("a", machine, dradevices.Options{StaticMIG: test.mig})
		if err != nil {
			t.Fatal(err)
		}
		n, slice := testNode("a", condition(v1alpha1.ConditionPluginConflict, v1alpha1.ReasonDRADriver, "")), *published[0]
		n.Status.Allocatable, n.topology.Spec = nil, gputopology.Spec(machine)
		for i := range test.mig {
			n.topology.Status.Unavailable = []v1alpha1.GPUFault{{Index: int32(i), UUID: machine.GPUs[i].UUID, Reason: v1alpha1.ReasonMIG}}
		}
		if test.change != nil {
			slice.Spec.Devices = test.change(&n, slice.Spec.Devices)
		}
		n.dra = publishedByNode([]resourcev1.ResourceSlice{slice})["a"]
		f := &fleet{nodes: []gpuNode{n}}
		conflict, _ := conflictOn(n)
		var got []string
		for _, finding := range append(f.faults(), f.capacity(), conflict) {
			got = append(got, finding.Message)
		}
		if got := strings.Join(slices.DeleteFunc(got, func(s string) bool { return s == "" }), "; "); got != test.want {
			t.Errorf("%s: got\n%s\nwant\n%s", name, got, test.want)
		}
	}
}
