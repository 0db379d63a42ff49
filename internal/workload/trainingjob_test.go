package workload

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestTrainingJob(t *testing.T) {
	const spec = `spec: {master: {}, parameterServer: {replicas: 1}, trainer: {minReplicas: 2, maxReplicas: 4}}`
	job := object("gangline.dev/v1alpha1", "TrainingJob", "j", spec)
	member := func(name, role, index string) *corev1.Pod {
		return pod(job, name, "gangline.dev/role="+role, "gangline.dev/index="+index)
	}
	trainer := func(index string) *corev1.Pod { return member("t"+index, "trainer", index) }
	placed := func(p *corev1.Pod) *corev1.Pod {
		p = p.DeepCopy()
		p.Spec.NodeName = "node"
		return p
	}
	with := func(body string) store { return store{object("gangline.dev/v1alpha1", "TrainingJob", "j", body)} }
	master, server := member("m", "master", "0"), member("s", "parameter-server", "0")
	run(t, []scenario{
		{"extras come last", store{job}, pods{trainer("2"), trainer("1"), trainer("0"), server, master}, "j needs 4: m s t0 t1 t2"},
		{"and make up for nobody", store{job}, pods{trainer("3"), trainer("2"), trainer("1"), trainer("0"), server}, "j needs 6: s t0 t1 t2 t3"},
		{"running extras stay extras", store{job}, pods{placed(master), placed(server), placed(trainer("1")), placed(trainer("2"))}, "j needs 4: m s t1 t2"},
		{"a replacement is no extra", store{job}, pods{placed(master), placed(server), trainer("0"), placed(trainer("1")), placed(trainer("2"))}, "j needs 5: m s t0 t1 t2"},
		{
			"those that have ended for good are not waited for",
			with(spec + `, status: {succeededTrainers: [3], failures: [{index: 0, final: true}, {index: 1}]}`),
			pods{master, succeeded(server.DeepCopy()), trainer("1")}, "j needs 2: m t1",
		},
		{"enough trainers have succeeded", with(spec + `, status: {succeededTrainers: [2, 3]}`), pods{master, server}, "j needs 2: m s"},
		{"suspended", with(`spec: {suspend: true}`), pods{trainer("0")}, "j: its TrainingJob j is suspended"},
	})
}
