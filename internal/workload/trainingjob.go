package workload

import (
	"cmp"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
)

// firstRanks puts a TrainingJob's master first, its servers next, and its extra trainers last. The
// schema allows fewer servers than the gap.
var firstRanks = map[string]int{v1alpha1.RoleMaster: 0, v1alpha1.RoleParameterServer: 1, v1alpha1.RoleTrainer: 1 << 16}

// trainingJob makes one gang of a TrainingJob's master, parameter servers and trainers.
func trainingJob(pod *corev1.Pod, l lineage, _ Objects) (*Member, error) {
	if !l.parent.is(v1alpha1.GroupVersion.String(), "TrainingJob") {
		return nil, nil
	}
	m := &Member{Gang: l.parent.gang(nil), Role: pod.Labels[v1alpha1.LabelRole], hasRank: true}
	m.Rank = firstRanks[m.Role] + index(pod.Labels[v1alpha1.LabelIndex])
	m.Gang.describe = func(objects Objects, c Census) (Spec, error) {
		spec := Spec{Object: l.parent.reference(), Ranked: true}
		spec.Segments.Skipped = []gang.Ranks{{To: firstRanks[v1alpha1.RoleTrainer]}}
		job, err := l.parent.get(objects)
		if err != nil {
			return spec, err
		}
		spec.Min = trainingJobMinimum(job.Object, c)
		return spec, halted(job)
	}
	return m, nil
}

// TrainingJobNeeds reports whether a TrainingJob cannot run without a member that has not ended for
// good. Once as many trainers as its minimum have succeeded, the work has run out.
func TrainingJobNeeds(role string, index, minTrainers, succeededTrainers int) bool {
	return role != v1alpha1.RoleTrainer || index < minTrainers && succeededTrainers < minTrainers
}

// MasterTemplate returns what a TrainingJob's master asks of a node. Its controller adds the rest.
func MasterTemplate(master *v1alpha1.MasterSpec, trainer *corev1.PodSpec) *corev1.PodTemplateSpec {
	resources := cmp.Or(master.Resources, &corev1.ResourceRequirements{Requests: corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("128Mi"),
	}})
	tolerations := master.Tolerations
	if tolerations == nil {
		tolerations = trainer.Tolerations
	}
	return &corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		// A gang without GPUs has the lowest priority of all its pods.
		PriorityClassName: trainer.PriorityClassName,
		NodeSelector:      master.NodeSelector, Tolerations: tolerations,
		Containers: []corev1.Container{{Name: "master", Resources: *resources}},
	}}
}

// trainingJobRoles has the templates as the controller sends them to Gangline.
func trainingJobRoles(spec fields) roles {
	least := number(spec, 1, "trainer", "minReplicas")
	most := max(least, number(spec, least, "trainer", "maxReplicas"))
	all := roles{
		{name: v1alpha1.RoleMaster, template: masterTemplate(spec), pods: 1},
		{name: v1alpha1.RoleParameterServer, template: field[fields](spec, "parameterServer", "template"), pods: number(spec, 0, "parameterServer", "replicas")},
		{name: v1alpha1.RoleTrainer, template: field[fields](spec, "trainer", "template"), pods: most, extra: most - least},
	}
	for i, r := range all {
		if podSpec := maps.Clone(field[fields](r.template, "spec")); podSpec != nil {
			podSpec["schedulerName"] = v1alpha1.SchedulerName
			all[i].template = fields{"metadata": r.template["metadata"], "spec": podSpec}
		}
	}
	return all
}

// masterTemplate returns nil for a job that has no master, or a spec that its controller will refuse.
func masterTemplate(spec fields) fields {
	var typed v1alpha1.TrainingJobSpec
	if runtime.DefaultUnstructuredConverter.FromUnstructured(spec, &typed) != nil || typed.Master == nil {
		return nil
	}
	// Nothing in a template can fail to convert.
	template, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(MasterTemplate(typed.Master, &typed.Trainer.Template.Spec))
	return template
}

func trainingJobMinimum(job fields, c Census) int {
	// The status alone says who has succeeded, since a preempted trainer may exit with 0.
	succeeded, minTrainers := field[[]any](job, "status", "succeededTrainers"), number(job, 1, "spec", "trainer", "minReplicas")
	counts := map[string]int{v1alpha1.RoleParameterServer: number(job, 0, "spec", "parameterServer", "replicas"), v1alpha1.RoleTrainer: minTrainers}
	if field[fields](job, "spec", "master") != nil {
		counts[v1alpha1.RoleMaster] = 1
	}
	// needed has the ranks that the job cannot run without.
	needed := map[int]bool{}
	for role, count := range counts {
		for i := range count {
			if TrainingJobNeeds(role, i, minTrainers, len(succeeded)) {
				needed[firstRanks[role]+i] = true
			}
		}
	}
	firstTrainerRank := firstRanks[v1alpha1.RoleTrainer]
	for _, i := range succeeded {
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
