package workload

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// surplus returns as many pods with nodes as the roles have too many, those of the highest ranks.
func (all roles) surplus(active []Pod) (pods sets.Set[types.UID]) {
	room := map[string]int{}
	for _, r := range all {
		room[r.name] = r.pods - r.withheld
	}
	for _, p := range active {
		left, known := room[p.Role]
		switch {
		case !known || p.Spec.NodeName == "":
		case left > 0:
			room[p.Role]--
		case pods == nil:
			pods = sets.New(p.UID)
		default:
			pods.Insert(p.UID)
		}
	}
	return pods
}

// missing returns the pods that the roles need, and that their workload could make now. A pod of the
// same role shows best what they will be like. The only error is ErrLoading.
func (all roles) missing(objects Objects, active []Pod, present map[string][]int) (batches []Batch, err error) {
	for _, r := range all {
		b := Batch{Role: r.name, Pods: r.need() - len(present[r.name])}
		if r.staged || b.Pods <= 0 {
			continue
		}
		if at := slices.IndexFunc(active, func(p Pod) bool { return p.Role == r.name }); at >= 0 {
			b.Pod = active[at].Pod
			batches = append(batches, b)
			continue
		}
		b.Pod, err = readTemplate(r.template)
		if err != nil {
			// Such a template makes no pods.
			continue
		}
		if err := addDefaults(objects, active[0].Namespace, b.Pod); err != nil {
			return nil, err
		}
		batches = append(batches, b)
	}
	return batches, nil
}

// countTrainingJob sets Surplus and Missing for the one kind that has roles and no layout.
func (s *Spec) countTrainingJob(objects Objects, c Census) error {
	job, err := objects.Get(refOf(s.Object))
	if job == nil {
		return err
	}
	all := slices.DeleteFunc(trainingJobRoles(field[fields](job.Object, "spec")), func(r role) bool { return field[fields](r.template, "spec") == nil })
	missing, err := all.missing(objects, c.Active, byRole(c.Active))
	s.Surplus, s.Missing = all.surplus(c.Active), firstOf(missing, s.Min-len(c.Active))
	return err
}

// firstOf cuts batches down to some number of pods.
func firstOf(batches []Batch, pods int) (first []Batch) {
	for _, b := range batches {
		b.Pods = min(b.Pods, pods)
		if b.Pods > 0 {
			first, pods = append(first, b), pods-b.Pods
		}
	}
	return first
}

// placed counts the active pods that have a node, or are getting one.
func (c Census) placed() (n int) {
	for _, p := range c.Active {
		if p.Spec.NodeName != "" || c.Binding.Has(p.UID) {
			n++
		}
	}
	return n
}
