package deliver

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/internal/agent/inventory"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/topology"
)

// settle returns the GPUs of a whole pod: those that it holds already, and more from free.
func (d *Deliverer) settle(ctx context.Context, s *inventory.Snapshot, v *view, p activePod, free, own topology.Set) (topology.Set, error) {
	need, recorded := request.GPUs(&p.Spec), request.Assigned(p.Pod)
	assigned := s.Set(recorded)
	if len(recorded) == need && assigned.Len() == need && assigned&^(free|own) == 0 && own&^assigned == 0 {
		return assigned, nil
	}
	w := topology.NewWiring(s.Machine)
	unassigned := free &^ d.promised(ctx, s, v, p)
	if p.Spec.SchedulerName != v1alpha1.SchedulerName {
		return pickForOtherScheduler(w, p.Pod, unassigned, free, own, need)
	}

	why := "no GPUs were assigned to it"
	if len(recorded) > 0 {
		why = obstacle(s, v, p, assigned, free|own)
	}
	ask := topology.Ask{GPUs: need - own.Len(), Need: linkage(w, s, p.Pod, need)}
	more, ok := w.Pick(unassigned, ask)
	set := own | more
	if !ok || own != 0 && w.Rate(set).Linkage < ask.Need {
		if unassigned.Len() >= ask.GPUs {
			return 0, fmt.Errorf("pod %s cannot start: %s, and no %d of the unassigned GPUs %v are linked as %s: required asks",
				name(p.Pod), why, need, unassigned, v1alpha1.AnnotationNVLink)
		}
		return 0, fmt.Errorf("pod %s cannot start: %s, and it needs %d GPUs where %d are unassigned", name(p.Pod), why, need, unassigned.Len())
	}
	placement := p.Spec.NodeName + " " + explain.GPUs(set)
	if links := explain.Links(w.Rate(set)); links != "" {
		placement += ": " + links
	}
	placement += "; chosen on the node, because " + why + "."
	if err := d.Cluster.Assign(ctx, p.Pod, s.UUIDs(set), placement); err != nil {
		if len(recorded) > 0 {
			return 0, fmt.Errorf("pod %s cannot start: %s, and other GPUs could not be recorded: %w", name(p.Pod), why, err)
		}
		// The pod has no annotation that would be wrong, so it may run. It will be listed as a holder.
		d.Log.Warn("Could not record a pod's GPUs", "pod", name(p.Pod), "error", err)
	}
	if len(recorded) > 0 {
		d.Cluster.Warn(p.Pod, "GPUsReassigned", placement)
	}
	return set, nil
}

// promised returns the GPUs assigned to other pods, which may not have reached the kubelet yet.
func (d *Deliverer) promised(ctx context.Context, s *inventory.Snapshot, v *view, p activePod) topology.Set {
	bound := v.bound
	if bound == nil {
		var err error
		bound, err = d.Cluster.Pods(ctx)
		if err != nil {
			// This pod may now take another's assigned GPUs. That one is then given others when it is admitted.
			d.Log.Warn("Choosing GPUs without knowing all that are assigned", "error", err)
		}
	}
	var promised topology.Set
	for _, other := range bound {
		if other.UID != p.UID {
			promised |= s.Set(request.Assigned(other))
		}
	}
	return promised
}

// pickForOtherScheduler serves a pod of another scheduler. The kubelet has found room for it, so it gets
// assigned GPUs if there are no others.
func pickForOtherScheduler(w *topology.Wiring, pod *corev1.Pod, unassigned, free, own topology.Set, need int) (topology.Set, error) {
	for _, from := range []topology.Set{unassigned, free} {
		from &^= own
		if from.Len() <= need-own.Len() {
			own |= from
		} else if need > own.Len() {
			more, _ := w.Pick(from, topology.Ask{GPUs: need - own.Len()})
			own |= more
		}
	}
	if own.Len() < need {
		return 0, fmt.Errorf("pod %s needs %d GPUs, and %d are neither held nor shared", name(pod), need, own.Len())
	}
	return own, nil
}

// linkage returns what a pod's policy demands of a new set. A pod that merely prefers links cannot
// wait for them here.
func linkage(w *topology.Wiring, s *inventory.Snapshot, pod *corev1.Pod, gpus int) topology.Linkage {
	// The scheduler reports bad annotations. An error in another annotation must not hide the NVLink policy.
	options, _ := request.Parse(pod.Annotations, nil)
	if options.NVLink != gang.Required {
		return topology.Unlinked
	}
	_, wiredForRing := w.Pick(topology.FirstN(len(s.Machine.GPUs)), topology.Ask{GPUs: gpus, Need: topology.Ring})
	return gang.Linked(gpus, wiredForRing)
}

// obstacle says why a pod cannot have its assigned GPUs.
func obstacle(s *inventory.Snapshot, v *view, p activePod, assigned, free topology.Set) string {
	for _, f := range s.Unavailable {
		if assigned.Has(int(f.Index)) {
			return fmt.Sprintf("its assigned GPU %d became unavailable (%s)", f.Index, f.Reason)
		}
	}
	taken := assigned &^ free
	if taken == 0 {
		return fmt.Sprintf("its %s annotation does not name %d GPUs of this node", v1alpha1.AnnotationGPUs, request.GPUs(&p.Spec))
	}
	for _, other := range slices.Concat(v.pods, v.strangers) {
		// The pod's readers may not know the pods of other namespaces.
		if both := taken & s.Set(other.held.All()); both != 0 && other.Namespace == p.Namespace {
			return fmt.Sprintf("pod %s took its assigned %s first", name(other.Pod), explain.GPUs(both))
		}
	}
	return fmt.Sprintf("another pod took its assigned %s first", explain.GPUs(taken))
}

// dealingOrder orders a pod's GPUs so that the containers which run side by side, taking them in turn,
// get well-linked parts. Init containers take from the front too, so the GPUs that they leave behind
// are those meant for the next container.
func dealingOrder(m *topology.Machine, set topology.Set, all []container) []int {
	var asks []topology.Ask
	for _, c := range all {
		if c.stays {
			asks = append(asks, topology.Ask{GPUs: c.gpus})
		}
	}
	var order []int
	if len(asks) > 0 && asks[0].GPUs < set.Len() {
		parts, _ := topology.NewWiring(m).Pack(set, asks, false)
		for _, part := range parts {
			order, set = slices.AppendSeq(order, part.All()), set&^part
		}
	}
	return slices.AppendSeq(order, set.All())
}
