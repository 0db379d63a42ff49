package scheduler

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/gputopology"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/topology"
)

// nodeState is a Node and its GPUTopology, either of which may be missing.
type nodeState struct {
	node     *corev1.Node
	topology *v1alpha1.GPUTopology
	wiring   *topology.Wiring
	// spec is what the cluster was last told.
	spec   cluster.Node
	record record
	// badMaxShares is the unreadable label that the Node was last told of.
	badMaxShares *string
}

func (s *scheduler) absorbNodes(n *news) {
	for name, t := range n.topologies {
		state := s.nodeState(name)
		holders := state.holders()
		state.topology, state.wiring = t, nil
		if t != nil && len(t.Spec.GPUs) > 0 {
			if machine, err := gputopology.Machine(&t.Spec); err == nil {
				state.wiring = s.wirings.Of(machine)
			} else {
				s.log.Error(err, "A GPUTopology cannot be read, so its node's GPUs are used by count", "node", name)
			}
		}
		s.syncNode(name, state)
		for _, h := range slices.Concat(holders, state.holders()) {
			if p := s.pods[h.UID]; p != nil && p.pod.Spec.NodeName != "" {
				s.occupy(p)
			}
		}
	}
	for name, node := range n.nodes {
		state := s.nodeState(name)
		state.node = node
		s.syncNode(name, state)
	}
}

func (s *scheduler) nodeState(name string) *nodeState {
	if s.nodes[name] == nil {
		s.nodes[name] = &nodeState{}
	}
	return s.nodes[name]
}

func (s *scheduler) syncNode(name string, state *nodeState) {
	if state.node == nil {
		s.cluster.RemoveNode(name)
		s.line.changed = true
		if state.spec = (cluster.Node{}); state.topology == nil {
			delete(s.nodes, name)
		}
		return
	}
	// Most updates of a node are heartbeats, which must not set the whole queue going.
	spec := s.describeNode(state)
	a, b := spec, state.spec
	a.Wiring, b.Wiring = nil, nil
	if spec.Wiring != state.spec.Wiring || !reflect.DeepEqual(a, b) {
		state.spec = spec
		s.cluster.SetNode(spec)
		s.line.changed = true
	}
}

func (s *scheduler) describeNode(state *nodeState) cluster.Node {
	labels := state.node.Labels
	allocatable := state.node.Status.Allocatable[v1alpha1.ResourceGPU]
	spec := cluster.Node{
		Name: state.node.Name, Allocatable: int(allocatable.Value()), Model: labels[request.ModelLabel],
		Clique: firstLabel(labels, s.settings.CliqueLabels),
		Resources: accounting.Resources(corev1.ResourceList{
			corev1.ResourceCPU: *state.node.Status.Allocatable.Cpu(), corev1.ResourceMemory: *state.node.Status.Allocatable.Memory(),
		}),
	}
	for _, l := range s.settings.Levels {
		spec.Domains = append(spec.Domains, firstLabel(labels, l.Labels))
	}
	if state.wiring == nil {
		return spec
	}
	t := state.topology
	spec.Wiring, spec.Clique, spec.Model = state.wiring, cmp.Or(t.Spec.Clique, spec.Clique), cmp.Or(t.Status.Model, t.Spec.GPUs[0].Model, spec.Model)
	s.describeShares(state, &spec)
	// A pod without an object, such as a static one, is known only by what it holds.
	var unaccounted []string
	for _, h := range t.Status.Holders {
		if h.UID == "" {
			unaccounted = append(unaccounted, h.GPUs...)
		}
	}
	for i, gpu := range t.Spec.GPUs {
		spec.UUIDs = append(spec.UUIDs, gpu.UUID)
		if gpu.UUID == "" || slices.Contains(unaccounted, gpu.UUID) {
			spec.Unavailable |= topology.SetOf(i)
		}
	}
	for _, fault := range t.Status.Unavailable {
		if fault.Index >= 0 && int(fault.Index) < len(spec.UUIDs) {
			spec.Unavailable |= topology.SetOf(int(fault.Index))
		}
	}
	spec.Fault = fmt.Sprintf("the kubelet offers %d of its %d GPUs", spec.Allocatable, len(spec.UUIDs))
	if faults := t.Status.Unavailable; len(faults) > 0 {
		spec.Fault = fmt.Sprintf("%d of %d GPUs cannot be used; GPU %d (%s): %s",
			len(faults), len(spec.UUIDs), faults[0].Index, faults[0].Reason, cmp.Or(faults[0].Message, "no details"))
	}
	return spec
}

func (n *nodeState) holders() []v1alpha1.GPUHolder {
	if n == nil || n.topology == nil {
		return nil
	}
	return n.topology.Status.Holders
}

// heldBy returns the GPUs that the agent says a pod holds, if it says so.
func (n *nodeState) heldBy(uid types.UID) []string {
	for _, h := range n.holders() {
		if h.UID == uid {
			return h.GPUs
		}
	}
	return nil
}
