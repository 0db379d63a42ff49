package e2e

import (
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

func TestOperatorsMayBeInstalledLateAndRemovedWithoutARestart(t *testing.T) {
	c := newOperatorCluster(t, mpiOperator)
	// The second time, the scheduler and the controller have known the kind before.
	for _, letter := range []string{"a", "b"} {
		// Kubernetes may leave the pods of a kind that is removed, so each round has room of its own.
		c := c.in(c.newNamespace())
		c.addBareNodes(2, "hgx-h100")
		user := c.workloadUser(letter)
		c.uninstall(mpiOperator)
		c.passScheduler()
		c.install(mpiOperator)

		user.createServed(c.readExample("mpijob")[0])

		c.waitCharged(user.user(), 3, 16)
	}
}

func TestOperatorsJobChangesOwnerOnlyWithItsTemplates(t *testing.T) {
	c := newOperatorCluster(t, rayOperator, jobSetOperator, trainerOperator)
	a, b := c.workloadUser("a"), c.workloadUser("b")
	ray, train := c.readExample("raycluster")[0], operatorJob(c.readExample("trainjob"))
	subtree(train.workload().Object, "spec")["suspend"] = true
	// Trainer's webhook would rewrite a number with the first patch, and its CRD then refuses the change.
	subtree(train.workload().Object, "spec.trainer.resourcesPerNode.limits")[string(v1alpha1.ResourceGPU)] = "8"
	a.submitAll(append(train, ray))
	update := func(by *cluster, o *unstructured.Unstructured, path string, value any, owner *cluster) {
		t.Helper()
		c.must(by.trySet(o, path, value))
		c.wantOwner(o, owner.user())
	}
	const head = "spec.headGroupSpec.template.spec.containers.0"

	update(c.as("system:serviceaccount:default:kuberay-operator"), ray, head+".imagePullPolicy", "IfNotPresent", a)
	update(b, ray, head+".image", "ray:2", b)
	update(b, train.workload(), "spec.runtimePatches", []any{tree{"manager": "example.com/b"}}, b)
}

func TestOperatorsWorkersKeepTheirOwnerWhenTheLeaderNeedsNoGPUs(t *testing.T) {
	c := newOperatorCluster(t, lwsOperator)
	c.addBareNodes(2, "hgx-h100")
	a, set := c.workloadUser("a"), c.readExample("leaderworkerset")[0]
	subtree(set.Object, "spec.leaderWorkerTemplate.leaderTemplate.spec")["containers"] = []any{tree{"name": "router", "image": "router:1"}}

	a.createServed(set)

	if pods := c.waitCharged(a.user(), 3, 12); slices.ContainsFunc(pods, func(p *v1.Pod) bool { return p.Name == "serve-0" }) {
		t.Error("Gangline placed the leader, which does not name it")
	}
}

func TestOperatorsJobsAreCheckedAtSubmit(t *testing.T) {
	c := newOperatorCluster(t, rayOperator, trainingOperator)
	a := c.workloadUser("a")
	c.setQuota("small", `{users: [%s], perUser: {nvidia.com/gpu: 2}}`, a.user())
	ray := c.readExample("raycluster")[0]
	group := subtree(ray.Object, "spec.workerGroupSpecs.0")
	group["replicas"], group["minReplicas"] = int64(0), int64(0)

	a.createServed(ray)
	for _, name := range []string{"rayjob", "rayservice", "jaxjob", "xgboostjob"} {
		large := c.readExample(name)[0]
		c.refused(a.tryCreate(large), large.GetKind()+" "+c.ns+"/"+large.GetName(), "UserQuota small")
	}

	c.do(control.Stop, control.Controller)
	c.refused(a.tryCreate(c.readExample("pytorchjob")[0]), "pytorchjobs.kubeflow.org.gangline.dev")
}

func TestOperatorsGiveNoGPUsBeyondTheLimit(t *testing.T) {
	c := newOperatorCluster(t, rayOperator, trainingOperator)
	c.install(kueueOperator)
	defer c.uninstall(kueueOperator)
	c.addBareNodes(4, "hgx-h100", nodeLabel(poolLabel, "gpu"))
	c.addKueueQueue()
	a, robot := c.workerHere("cluster-admin", c.ns+"-a"), c.robotHere("cluster-admin", "robot")
	c.setQuota("eight", `{users: [%s], perUser: {nvidia.com/gpu: 8}}`, a.user())

	for _, tc := range []struct {
		by      *cluster
		account string
	}{{a, a.user()}, {robot, "namespace:" + c.ns}} {
		name := func(what string) string { return what + "-" + tc.account[:1] }
		tc.by.create(c.pod(name("first"), 8))
		c.waitBound(name("first"), 1)

		ray, jax, queued := c.readExample("raycluster")[0], c.readExample("jaxjob")[0], c.job(name("queued"), 2, 4)
		workers := subtree(ray.Object, "spec.workerGroupSpecs.0")
		workers["replicas"], workers["minReplicas"] = int64(2), int64(2)
		subtree(jax.Object, "spec.jaxReplicaSpecs.Worker")["replicas"] = int64(1)
		for _, o := range []*unstructured.Unstructured{ray, jax} {
			o.SetName(name(o.GetName()))
			tc.by.createServed(o)
		}
		queued.Labels = map[string]string{kueueQueueLabel: "team"}
		tc.by.create(queued)

		// Ray's head and two workers, JAX's worker, and the two pods that Kueue admits.
		for _, pod := range c.waitPods("", 6, "over the limit of "+tc.account, func(p *v1.Pod) bool {
			return strings.Contains(reasonOf(p), tc.account+" holds 8 of 8 GPUs")
		}) {
			c.wantOwner(pod, tc.by.user())
		}
	}
	c.waitBound("", 2)
}
