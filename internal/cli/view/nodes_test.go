package view

import (
	"fmt"
	"strings"
	"testing"

	"gangline.dev/gangline/internal/gputopology"
	"gangline.dev/gangline/internal/machines"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
)

func TestAGPUSaysForWhomItIsReserved(t *testing.T) {
	n := Node{GPUs: make([]GPU, 3)}
	n.reserve("ns/bert", v1alpha1.Place{GPUs: []int32{0, 9}, Shares: []v1alpha1.GPUShare{{GPU: 2}}})
	if got := fmt.Sprint(n.GPUs[0].ReservedFor, n.GPUs[1].ReservedFor, n.GPUs[2].ReservedFor); got != "[ns/bert] [] [ns/bert]" {
		t.Errorf("got %s", got)
	}
}

func TestANodesFreeCountAgreesWithItsGPUs(t *testing.T) {
	all := []int32{0, 1, 2, 3, 4, 5, 6, 7}
	holds := func(p v1alpha1.Place) []v1alpha1.RunningGang {
		p.Node = "a"
		return []v1alpha1.RunningGang{{Places: []v1alpha1.Place{p}}}
	}
	for name, tc := range map[string]struct {
		use     v1alpha1.NodeUse
		running []v1alpha1.RunningGang
		change  func(*v1alpha1.GPUTopology)
		// states has the first letter of each GPU's state, and note is that of the last GPU.
		states, note       string
		free, idle, linked int
	}{
		"all free":                {use: v1alpha1.NodeUse{GPUs: 8, FreeGPUs: 8, Free: all}, states: "FFFFFFFF", free: 8, linked: 8},
		"the kubelet offers none": {use: v1alpha1.NodeUse{Free: all}, states: "IIIIIIII", idle: 8, note: "the kubelet offers only 0 of the node's 8 GPUs"},
		"the kubelet offers fewer": {use: v1alpha1.NodeUse{GPUs: 6, FreeGPUs: 6, Free: all},
			states: "FFFFFFII", free: 6, idle: 2, linked: 6, note: "the kubelet offers only 6 of the node's 8 GPUs"},
		"all that it offers are held": {use: v1alpha1.NodeUse{GPUs: 7, Free: all[7:]}, running: holds(v1alpha1.Place{GPUs: all[:7]}),
			states: "HHHHHHHI", idle: 1, note: "the kubelet offers only 7 of the node's 8 GPUs"},
		"cordoned": {use: v1alpha1.NodeUse{GPUs: 8, FreeGPUs: 6, Free: all[2:], Closed: "Cordoned"}, running: holds(v1alpha1.Place{GPUs: all[:2]}),
			states: "HHIIIIII", idle: 6, note: "the node is cordoned"},
		"a pod whose GPUs are not named": {use: v1alpha1.NodeUse{GPUs: 8, FreeGPUs: 6, Free: all[:6]}, running: holds(v1alpha1.Place{Unnamed: 2}),
			states: "FFFFFFHH", free: 6, linked: 6, note: "probably a pod whose GPUs are not known"},
		"a fault that the scheduler has not seen": {use: v1alpha1.NodeUse{GPUs: 8, FreeGPUs: 8, Free: all},
			change: func(t *v1alpha1.GPUTopology) { t.Status.Unavailable = []v1alpha1.GPUFault{{Index: 7, Reason: "XID"}} }, states: "FFFFFFFU", free: 7, linked: 7},
		"a GPU without a UUID": {use: v1alpha1.NodeUse{GPUs: 8, FreeGPUs: 7, Free: all[:7]},
			change: func(t *v1alpha1.GPUTopology) { t.Spec.GPUs[7].UUID = "" }, states: "FFFFFFFU", free: 7, linked: 7},
		"wiring that the scheduler has not seen": {use: v1alpha1.NodeUse{GPUs: 8, FreeGPUs: 8}, free: 8},
		"closed, and used by count":              {use: v1alpha1.NodeUse{GPUs: 8, FreeGPUs: 8, Closed: "NotReady"}, idle: 8},
	} {
		t.Run(name, func(t *testing.T) {
			machine, _ := machines.BuiltIn("hgx-h100")
			wiring := gputopology.New("a", machine)
			for i := range wiring.Spec.GPUs {
				wiring.Spec.GPUs[i].UUID = fmt.Sprint("GPU-", i)
			}
			if tc.change != nil {
				tc.change(wiring)
			}
			tc.use.Name = "a"
			s := newSnapshot(&topology.Wirings{})
			s.Queue.Nodes, s.Queue.Running, s.Topologies["a"] = []v1alpha1.NodeUse{tc.use}, tc.running, wiring
			n := s.Nodes()[0]
			var states strings.Builder
			note := ""
			for _, gpu := range n.GPUs {
				states.WriteString(gpu.State[:1])
				note = gpu.Note
			}
			if states.String() != tc.states || note != tc.note || n.FreeGPUs != tc.free || n.IdleGPUs != tc.idle || len(n.LargestLinked) != tc.linked {
				t.Errorf("got %s (%s), %d free, %d idle, linked %v", &states, note, n.FreeGPUs, n.IdleGPUs, n.LargestLinked)
			}
		})
	}
}
