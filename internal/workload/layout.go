package workload

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// role is the pods of one template.
type role struct {
	name     string
	template fields
	// pods is how many run at once, and extra how many of those the gang can start without.
	pods, extra int
	// done is how many of the pods will not come to this gang any more.
	done int
	// withheld is how many of those a rollout does not let exist.
	withheld int
	// staged is true if the pods may not be made until others run.
	staged bool
	// over, if set, tells the pod numbers whose work is done.
	over func(i int) bool
	// adapt, if set, turns the template's pod into what pod number i will be as far as placement goes.
	adapt func(template *corev1.Pod, i int) *corev1.Pod
}

func (r role) left() int { return max(0, r.pods-r.done) }
func (r role) need() int { return min(r.pods-r.extra, r.left()) }

// roles are in the order of their ranks.
type roles []role

// rank returns the rank of a role's pod number i. Extra pods come after all the others.
func (all roles) rank(name string, i int) int {
	at := slices.IndexFunc(all, func(r role) bool { return r.name == name })
	if at < 0 {
		// The role has just been removed, and its pods will follow.
		all, at = append(slices.Clip(all), role{}), len(all)
	}
	needed, neededBefore, extraBefore := 0, 0, 0
	for j, r := range all {
		if j == at {
			neededBefore = needed
		}
		if j < at {
			extraBefore += r.extra
		}
		needed += r.pods - r.extra
	}
	if own := all[at].pods - all[at].extra; i >= own {
		return needed + extraBefore + i - own
	}
	return neededBefore + i
}

// minimum returns how many pods must start together: as many as the user or the workload has stated,
// or with 0 all but the extras. It is never more than the work that is left.
func (all roles) minimum(stated int) int {
	need, left := 0, 0
	for _, r := range all {
		need, left = need+r.need(), left+r.left()
	}
	return min(cmp.Or(stated, need), left)
}

// countSucceeded marks as done the pods that an operator does not make again.
func (all roles) countSucceeded(c Census) {
	succeeded := byRole(c.Succeeded)
	for i := range all {
		all[i].done = len(succeeded[all[i].name])
	}
}

func byRole(pods []Pod) map[string][]int {
	ranks := map[string][]int{}
	for i := range pods {
		p := &pods[i]
		ranks[p.Role] = append(ranks[p.Role], p.Rank)
	}
	return ranks
}

// layout is what an adapter reads from a workload. All that follows from it is the same for every kind.
type layout struct {
	object corev1.ObjectReference
	roles  roles
	// minimum is how many pods the workload itself says must start together, or 0.
	minimum int
	// otherStages has the roles that run before or after these, and never with them.
	otherStages roles
	rollout     *Rollout
}

// spec says what an inferred gang needs.
func (l layout) spec(objects Objects, c Census) (Spec, error) {
	spec, present := Spec{Object: l.object, Ranked: true, Rollout: l.rollout, Surplus: l.roles.surplus(c.Active)}, byRole(c.Active)
	spec.Segments.Skipped, _ = l.roles.skipped(c)
	ours := l.joining(l.roles, c.Active, present, group{})
	stated := cmp.Or(c.gangSize, l.minimum)
	need := ours.minimum(stated)
	if err := request.CheckGangSize(need); err != nil {
		return spec, err
	}
	later, err := l.later(objects, c.Active[0].Namespace, ours, present, need)
	if err != nil {
		return spec, err
	}
	spec.Missing, err = ours.missing(objects, c.Active, present)
	if err != nil {
		return spec, err
	}
	spec.Min, spec.Later = need, later
	if stated > 0 {
		spec.Missing = firstOf(spec.Missing, need-len(c.Active)-len(later))
		return spec, nil
	}
	// Extra workers do not make up for a master that is still to be made, or has no node.
	var bound, unbound int
	spec.Extras, bound, unbound = ours.extrasOf(c)
	if slices.ContainsFunc(ours, func(r role) bool { return !r.staged && len(present[r.name]) < r.need() }) {
		spec.Min = max(need, len(c.Active)+len(later)+1)
	} else if lacking := unbound + len(later); lacking > 0 {
		spec.Min = max(need, bound+lacking)
	}
	return spec, nil
}

// extrasOf returns the pods past what each role needs. Pods that have a node count as needed before
// those that have none. Bound counts all pods that have a node, and unbound the needed ones without.
func (all roles) extrasOf(c Census) (extras sets.Set[types.UID], bound, unbound int) {
	wanted := map[string]int{}
	for _, r := range all {
		wanted[r.name] = r.need()
	}
	extras = sets.New[types.UID]()
	for _, hasNode := range []bool{true, false} {
		for _, p := range c.Active {
			if (p.Spec.NodeName != "" || c.Binding.Has(p.UID)) != hasNode {
				continue
			}
			wanted[p.Role]--
			if wanted[p.Role] < 0 {
				extras.Insert(p.UID)
			} else if !hasNode {
				unbound++
			}
			if hasNode {
				bound++
			}
		}
	}
	return extras, bound, unbound
}

// joining returns those candidates whose pods come to Gangline and name the group g, which may be none.
// A role that has a pod is known to. For the others, the existing pods show whether the operator adds
// the scheduler's name or a group to its templates.
func (l layout) joining(candidates roles, active []Pod, present map[string][]int, g group) roles {
	routed := slices.ContainsFunc(active, func(p Pod) bool { return p.Options.Routed })
	addsScheduler, addsGroup := false, false
	for _, r := range l.roles {
		if len(present[r.name]) > 0 && r.template != nil {
			addsScheduler = addsScheduler || !namesGangline(r.template)
			addsGroup = addsGroup || g.name != "" && groupOfTemplate(r.template) != g
		}
	}
	return slices.DeleteFunc(slices.Clone(candidates), func(r role) bool {
		if len(present[r.name]) > 0 {
			return false
		}
		// An operator that adds a group sends all its pods to Gangline. Otherwise it was Gangline's
		// webhook that added the scheduler's name, and that routes only pods with GPUs.
		comes := namesGangline(r.template) || addsScheduler && (addsGroup || asksForGPUs(r.template))
		named, size := groupOfTemplate(r.template), gangSizeOf(r.template)
		alone := size == 1 || routed && size == 0 && g.name == "" && !namesGangline(r.template)
		joins := named == g || addsGroup && named.name == ""
		return r.template == nil || !comes || !joins || alone
	})
}

// later lists the missing pods of staged roles. Past the most that can be needed it lists one of each
// role, whose wishes count for the gang.
func (l layout) later(objects Objects, namespace string, ours roles, present map[string][]int, most int) ([]Later, error) {
	var later []Later
	for _, r := range ours {
		missing := r.need() - len(present[r.name])
		if !r.staged || missing <= 0 {
			continue
		}
		missing = min(missing, max(1, most-len(later)))
		later = slices.Grow(later, missing)
		template, err := readTemplate(r.template)
		if err != nil {
			return nil, fmt.Errorf("the pod template of %q in its %s %s cannot be read: %w", r.name, l.object.Kind, l.object.Name, err)
		}
		template, admitted, err := admit(objects, namespace, template)
		if err != nil {
			return nil, err
		}
		taken := slices.Sorted(slices.Values(present[r.name]))
		for i, first := 0, l.roles.rank(r.name, 0); missing > 0; i++ {
			if _, exists := slices.BinarySearch(taken, first+i); exists || r.over != nil && r.over(i) {
				continue
			}
			pod := Later{Role: r.name, Rank: first + i, Pod: template, admitted: admitted}
			if r.adapt != nil {
				pod.Pod = r.adapt(template, i)
			}
			later, missing = append(later, pod), missing-1
		}
	}
	return later, nil
}

func namesGangline(template fields) bool {
	return field[string](template, "spec", "schedulerName") == v1alpha1.SchedulerName
}

func asksForGPUs(template fields) bool {
	typed, err := readTemplate(template)
	return err == nil && request.MayUseGPUs(&typed.Spec)
}

func gangSizeOf(template fields) int {
	const key = v1alpha1.AnnotationGangSize
	options, _ := request.Parse(map[string]string{key: field[string](template, "metadata", "annotations", key)}, nil)
	return options.GangSize
}
