package workload

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestWhichMembersRejoinAndWhichWorkloadsReplaceThem(t *testing.T) {
	const inGroup = "scheduling.x-k8s.io/pod-group=group"
	job, set := batchJob("j", "parallelism: 2", ""), object("apps/v1", "ReplicaSet", "rs", "spec: {replicas: 2, template: $ours}")
	ray := object("ray.io/v1", "RayCluster", "rc", "spec: {headGroupSpec: {template: $ours}, workerGroupSpecs: [{groupName: g, replicas: 1, template: $ours}]}")
	training, unknown := object("gangline.dev/v1alpha1", "TrainingJob", "t", ""), object("example.com/v1", "Query", "q", "")
	objects := store{job, set, ray, training, object("scheduling.x-k8s.io/v1alpha1", "PodGroup", "group", "spec: {minMember: 2}")}
	for name, c := range map[string]struct {
		pod               *corev1.Pod
		rejoins, replaced bool
	}{
		"a Job's rank":            {pod(job, "p"), false, true},
		"the same in a PodGroup":  {pod(job, "p", inGroup), false, true},
		"a Ray head":              {pod(ray, "p", rayTypeLabel+"=head"), false, true},
		"a Ray worker":            {pod(ray, "p", rayGroupLabel+"=g"), true, true},
		"a TrainingJob's trainer": {pod(training, "p"), true, true},
		"a Deployment's pod":      {pod(set, "p", gangSize+"2"), true, true},
		"an unknown kind's pod":   {pod(unknown, "p", inGroup), true, false},
	} {
		m, identifyErr := Identify(c.pod, objects)
		spec, err := describe(t, objects, c.pod)
		if identifyErr != nil || err != nil || Rejoins(c.pod, m) != c.rejoins || spec.ReplacesLost != c.replaced {
			t.Errorf("%s: it rejoins: %t, is replaced: %t; errors: %v, %v", name, Rejoins(c.pod, m), spec.ReplacesLost, identifyErr, err)
		}
	}
}
