package nodes

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang/outage"
	"gangline.dev/gangline/pkg/topology"
)

// Fault is news for the pods that hold one GPU.
type Fault struct {
	v1alpha1.GPUFault
	// Usable is true if the GPU has only lost links.
	Usable bool
}

func faultsOf(t *v1alpha1.GPUTopology) (faults []Fault) {
	if t == nil {
		return nil
	}
	for _, f := range t.Status.Unavailable {
		faults = append(faults, Fault{f, false})
	}
	for _, f := range t.Status.Degraded {
		faults = append(faults, Fault{f, true})
	}
	return slices.DeleteFunc(faults, func(f Fault) bool { return f.Index < 0 || f.Index >= topology.MaxGPUs })
}

func newFaults(before, after *v1alpha1.GPUTopology) []Fault {
	known := faultsOf(before)
	return slices.DeleteFunc(faultsOf(after), func(f Fault) bool { return slices.Contains(known, f) })
}

// failedGPUs returns the faults that end the work on a GPU, and do not only keep new pods off it.
func failedGPUs(t *v1alpha1.GPUTopology) (failed []v1alpha1.GPUFault) {
	for _, f := range faultsOf(t) {
		if !f.Usable && f.EndsWork() && int(f.Index) < len(t.Spec.GPUs) {
			f.UUID = t.Spec.GPUs[f.Index].UUID
			failed = append(failed, f.GPUFault)
		}
	}
	return failed
}

// Trouble is what is wrong with the hardware under a pod.
type Trouble struct {
	Node string
	// GPU is the pod's GPU that has failed. If it is nil, the node cannot be reached, or has been deleted.
	GPU     *v1alpha1.GPUFault
	Deleted bool
	// Twice is true if the hardware is sound, and one of the pod's devices is another pod's too.
	Twice bool
	// GiveUpAt is when to stop waiting for the hardware, or zero for never.
	GiveUpAt time.Time
	// Widespread is true if most nodes fell silent together with this one.
	Widespread bool
}

// TroubleWith returns what is wrong with a bound pod's node or with its GPUs, or nil.
func (s *Set) TroubleWith(pod *corev1.Pod, gpus []string, now time.Time) *Trouble {
	name := pod.Spec.NodeName
	n := s.byName[name]
	if n == nil || n.object == nil {
		// Kubernetes fails the pods of a deleted node within a minute, which would count against their job.
		return &Trouble{Node: name, Deleted: true, GiveUpAt: now}
	}
	if i := slices.IndexFunc(n.failed, func(f v1alpha1.GPUFault) bool { return slices.Contains(gpus, f.UUID) }); i >= 0 {
		return &Trouble{Node: name, GPU: &n.failed[i], GiveUpAt: now}
	}
	silence, silent := s.silent[name]
	if !silent {
		return nil
	}
	t := &Trouble{Node: name, Widespread: silence.Widespread}
	if !t.Widespread && s.settings.UnreachableFor > 0 {
		t.GiveUpAt = silence.Counted.Add(min(s.settings.UnreachableFor, toleratedFor(pod)-aheadOfKubernetes))
	}
	return t
}

// aheadOfKubernetes is how long before Kubernetes would evict a pod it is given up. That eviction
// would count against its job.
const aheadOfKubernetes = 5 * time.Second

// toleratedFor returns how long Kubernetes leaves a pod on an unreachable node, and at most a year.
func toleratedFor(pod *corev1.Pod) time.Duration {
	const year = 365 * 24 * 3600
	for _, t := range pod.Spec.Tolerations {
		if (t.Key == "" || t.Key == corev1.TaintNodeUnreachable) && (t.Effect == "" || t.Effect == corev1.TaintEffectNoExecute) {
			return time.Duration(min(max(ptr.Deref(t.TolerationSeconds, year), 0), year)) * time.Second
		}
	}
	return 0
}

// Unreachable reports whether a node is gone, or the control plane has stopped hearing from it.
func (s *Set) Unreachable(name string) bool {
	n := s.byName[name]
	return n == nil || n.object == nil || n.hasTaint(corev1.TaintNodeUnreachable)
}

// noteReach notes whether a node is silent now, and reports whether that is news.
func (s *Set) noteReach(name string, object *corev1.Node, now time.Time) bool {
	_, was := s.silent[name]
	since, is := unreachableSince(object, now)
	if !is {
		delete(s.silent, name)
	} else if !was {
		s.silent[name] = outage.Silence{Since: since, Counted: since}
	}
	return is != was
}

// unreachableSince goes by the node's taints, so that a new leader does not begin the wait again.
func unreachableSince(node *corev1.Node, now time.Time) (since time.Time, unreachable bool) {
	if node == nil {
		return now, false
	}
	since = now
	for _, t := range node.Spec.Taints {
		if t.Key != corev1.TaintNodeUnreachable {
			continue
		}
		unreachable = true
		if t.TimeAdded != nil && t.TimeAdded.Time.Before(since) {
			since = t.TimeAdded.Time
		}
	}
	return since, unreachable
}
