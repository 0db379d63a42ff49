package workload

import (
	corev1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// A TrainingJob's master has rank 0. Its servers follow, and then its trainers, so the extra ones
// come last. The schema allows fewer servers than this.
const firstTrainerRank = 1 << 16

// trainingJob makes one gang of a TrainingJob's master, parameter servers and trainers.
func trainingJob(pod *corev1.Pod, l lineage, _ Objects) (*Member, error) {
	if !l.parent.is(v1alpha1.GroupVersion.String(), "TrainingJob") {
		return nil, nil
	}
	m := &Member{Gang: l.parent.gang(nil), Role: pod.Labels[v1alpha1.LabelRole]}
	switch i := index(pod.Labels[v1alpha1.LabelIndex]); m.Role {
	case v1alpha1.RoleParameterServer:
		m.Rank = 1 + i
	case v1alpha1.RoleTrainer:
		m.Rank = firstTrainerRank + i
	}
	m.Gang.describe = func(objects Objects, c Census) (Spec, error) {
		spec := Spec{Object: l.parent.reference(), Ranked: true}
		job, err := l.parent.get(objects)
		if err != nil {
			return spec, err
		}
		spec.Min = trainingJobMinimum(job.Object, c)
		return spec, halted(job, field[string](job.Object, "status", "completionTime") != "")
	}
	return m, nil
}

func trainingJobMinimum(job fields, c Census) int {
	// needed has the ranks that the job cannot run without.
	needed := map[int]bool{}
	if field[fields](job, "spec", "master") != nil {
		needed[0] = true
	}
	for i := range number(job, 0, "spec", "parameterServer", "replicas") {
		needed[1+i] = true
	}
	for i := range number(job, 1, "spec", "trainer", "minReplicas") {
		needed[firstTrainerRank+i] = true
	}
	// The status also knows the trainers whose pods have gone. It alone says who has succeeded, since
	// a preempted trainer may exit with 0.
	for _, i := range field[[]any](job, "status", "succeededTrainers") {
		if i, ok := i.(int64); ok {
			delete(needed, firstTrainerRank+int(i))
		}
	}
	for _, failure := range items(job, "status", "failures") {
		if field[bool](failure, "final") {
			delete(needed, firstTrainerRank+number(failure, 0, "index"))
		}
	}
	for _, p := range c.Succeeded {
		if p.Role == v1alpha1.RoleParameterServer && p.DeletionTimestamp == nil {
			delete(needed, p.Rank)
		}
	}

	missing, waits, placedExtras, extraWaits := len(needed), false, 0, false
	for _, p := range c.Active {
		switch placed := p.Spec.NodeName != ""; {
		case needed[p.Rank]:
			missing, waits = missing-1, waits || !placed
		case placed:
			placedExtras++
		default:
			extraWaits = true
		}
	}
	// An extra trainer is no substitute for a needed pod: it must neither take the room of one that
	// is about to be replaced, nor make the replacement queue as an extra.
	switch {
	case missing > 0 && (waits || extraWaits):
		return len(c.Active) + missing
	case waits:
		return len(needed) + placedExtras
	}
	return len(needed)
}
