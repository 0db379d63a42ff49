package workload

import (
	"cmp"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/ptr"

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
)

// wish lets one pod's annotations stand for its gang, since users often annotate one template of
// several. Of two NVLink policies, required wins. Two scopes are an error.
func (s *Spec) wish(o request.Options) error {
	if o.NVLink == gang.Required || s.NVLink == gang.Preferred {
		s.NVLink = o.NVLink
	}
	s.Within = cmp.Or(s.Within, o.Within)
	if o.Within != "" && o.Within != s.Within {
		return twoValues(v1alpha1.AnnotationWithin, s.Within, o.Within)
	}
	return s.wishSegments(o)
}

// readWishes sets NVLink, Within, Segments and Movable from the active pods and the later ones, and returns the first error.
func (s *Spec) readWishes(c Census) (first error) {
	s.Movable = slices.ContainsFunc(c.Active, func(p Pod) bool { return p.Options.Movable })
	for _, p := range c.Active {
		s.Movable = s.Movable && agreesToMove(s.Object.Kind, p.Role, p.Options)
		err := s.wish(p.Options)
		first = cmp.Or(first, err)
	}
	for i, l := range s.Later {
		if i > 0 && l.Pod == s.Later[i-1].Pod {
			continue
		}
		options, unreadable := OptionsOf(l.Pod, c.Levels)
		s.Movable = s.Movable && agreesToMove(s.Object.Kind, l.Role, options)
		conflict := s.wish(options)
		first = cmp.Or(first, unreadable, conflict)
	}
	return first
}

// readPriority sets Priority and NeverPreempts from the members that use GPUs, those without a pod
// included. A launcher or a head that names no class must not pull its workers down.
func (s *Spec) readPriority(c Census) {
	s.Priority = math.MaxInt32
	var last *corev1.Pod
	// owned is the pod whose namespace and owner count for one that is still to be made.
	heed := func(pod, owned *corev1.Pod) {
		priority := corev1helpers.PodPriority(pod)
		if c.PriorityOf != nil {
			priority = c.PriorityOf(pod, owned)
		}
		// One urgent pod must not lift all the others above their own priority.
		s.Priority, s.NeverPreempts, last = min(s.Priority, priority), s.NeverPreempts || neverPreempts(pod), pod
	}
	for i := range c.Active {
		if p := c.Active[i].Pod; !samePriority(p, last) && c.usesGPUs(p) {
			heed(p, p)
		}
	}
	for _, b := range s.Unmade() {
		if b.Pod.Spec.Priority != nil && c.usesGPUs(b.Pod) {
			heed(b.Pod, c.Active[0].Pod)
		}
	}
	if last != nil {
		return
	}
	for i := range c.Active {
		if p := c.Active[i].Pod; !samePriority(p, last) {
			heed(p, p)
		}
	}
}

func (c Census) usesGPUs(pod *corev1.Pod) bool {
	if c.ClaimsGPUs == nil || len(pod.Spec.ResourceClaims) == 0 {
		return request.MayUseGPUs(&pod.Spec)
	}
	return request.UsesGPUs(&pod.Spec) || c.ClaimsGPUs(c.Active[0].Namespace, pod)
}

func neverPreempts(pod *corev1.Pod) bool {
	return pod.Spec.PreemptionPolicy != nil && *pod.Spec.PreemptionPolicy == corev1.PreemptNever
}

// samePriority reports whether a pod agrees with another of its gang, which may be nil, in all that its
// right to a priority rests on. Most do, and that is quicker to tell than what the right is.
func samePriority(a, b *corev1.Pod) bool {
	const owner, groups = v1alpha1.AnnotationOwner, v1alpha1.AnnotationOwnerGroups
	return b != nil && corev1helpers.PodPriority(a) == corev1helpers.PodPriority(b) && a.Spec.PriorityClassName == b.Spec.PriorityClassName &&
		neverPreempts(a) == neverPreempts(b) && a.Annotations[owner] == b.Annotations[owner] && a.Annotations[groups] == b.Annotations[groups]
}

// Unmade returns the pods of Missing and of Later.
func (s *Spec) Unmade() []Batch {
	batches := slices.Clone(s.Missing)
	for i, l := range s.Later {
		if i > 0 && l.Role == s.Later[i-1].Role {
			batches[len(batches)-1].Pods++
		} else {
			batches = append(batches, Batch{l.Role, l.Pod, 1})
		}
	}
	return batches
}

// readRuntime sets what the gang's pods say of its run time.
func (s *Spec) readRuntime(active []Pod) {
	longest, allBounded := int64(0), true
	for _, p := range active {
		s.Runtime = max(s.Runtime, p.Options.MaxRuntime)
		if seconds := p.Spec.ActiveDeadlineSeconds; seconds != nil {
			longest = max(longest, *seconds)
		} else {
			allBounded = false
		}
	}
	if allBounded {
		s.limitRuntime(duration(longest))
	}
}

// readWorkload sets what the workload itself says: whether it was edited, and its
// activeDeadlineSeconds, where Jobs and Kubeflow's kinds keep that.
func (s *Spec) readWorkload(objects Objects) {
	if s.Object.UID == "" {
		return
	}
	// The adapter has reported any error that keeps the gang from starting.
	object, _ := objects.Get(refOf(s.Object))
	if object == nil {
		return
	}
	s.NeverEdited = object.GetGeneration() == 1
	spec := field[fields](object.Object, "spec")
	seconds := cmp.Or(field[int64](spec, "runPolicy", "activeDeadlineSeconds"), field[int64](spec, "activeDeadlineSeconds"))
	if seconds <= 0 {
		return
	}
	s.limitRuntime(duration(seconds))
	if started, err := time.Parse(time.RFC3339, field[string](object.Object, "status", "startTime")); err == nil {
		s.Deadline = started.Add(duration(seconds))
	}
}

func (s *Spec) limitRuntime(limit time.Duration) { s.Runtime = min(cmp.Or(s.Runtime, limit), limit) }

// DefaultMaxGrace is the longest that a preempted pod may take to end, unless the chart says otherwise.
const DefaultMaxGrace = 15 * time.Minute

// Grace returns how long a pod may take to end once it is deleted, unless the deletion says otherwise.
func Grace(spec *corev1.PodSpec) time.Duration {
	return duration(ptr.Deref(spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds))
}

// Deadline returns a pod's activeDeadlineSeconds, or 0.
func Deadline(spec *corev1.PodSpec) time.Duration {
	return duration(ptr.Deref(spec.ActiveDeadlineSeconds, 0))
}

// duration stops at a century, which is as good as never and does not overflow.
func duration(seconds int64) time.Duration {
	return time.Duration(min(seconds, int64(request.Century/time.Second))) * time.Second
}
