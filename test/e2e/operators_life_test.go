package e2e

import (
	"fmt"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// jobLife follows one job of a real operator. One user submits it and another edits it.
type jobLife struct {
	*cluster
	kind operatorKind
	gang gangShape
	gpus int
	job  operatorJob

	owner, editor *cluster
}

func TestOperatorsJobsStartWholeAreChargedSuspendAndScale(t *testing.T) {
	for _, k := range slices.Concat(builtInKinds, operatorKinds) {
		t.Run(k.name+"/example", func(t *testing.T) {
			c := newOperatorCluster(t, k.operators...)
			newJobLife(c, k, k.example, 16, c.readExample(k.name)).live()
		})
		if len(k.sampleFiles) > 0 {
			t.Run(k.name+"/sample", k.testSample)
		}
	}
}

func (k operatorKind) testSample(t *testing.T) {
	c := newOperatorCluster(t, k.operators...)
	newJobLife(c, k, k.sample, 8*k.sample.pods, c.readSample(k).withGPUs(v1alpha1.SchedulerName)).live()
}

// The training operator's own MPIJob is tested apart, since it must replace the MPI operator's.
func TestOperatorsMPIJobV1(t *testing.T) {
	k := kubeflowKind("mpijob-v1", trainingOperatorWithMPI, "mpi", "mpi/tensorflow-mnist.yaml", gangShape{}, gangOf(3, 8))
	t.Run("sample", k.testSample)
	t.Run("preempted", func(t *testing.T) {
		c := newOperatorCluster(t, k.operators...)
		preemptThrice(c, c.samplesOf(k))
	})
	t.Run("unharmed", func(t *testing.T) { testUnharmed(t, k) })
}

// newJobLife adds just enough nodes for the job.
func newJobLife(c *cluster, k operatorKind, gang gangShape, gpus int, job operatorJob, options ...nodeOption) *jobLife {
	c.t.Helper()
	c.addOperatorNodes(gpus/8, options...)
	if job.workload().GetAPIVersion() == "kubeflow.org/v1" {
		// The training operator may fail a job if it sees a worker that it has removed end with an
		// error. Without a grace period, a deleted pod goes at once.
		eachPodSpec(job.workload().Object, func(spec tree) { spec["terminationGracePeriodSeconds"] = int64(0) })
	}
	return &jobLife{cluster: c, kind: k, gang: gang, gpus: gpus, job: job, owner: c.workloadUser("a"), editor: c.workloadUser("b")}
}

// addOperatorNodes adds nodes of 8 GPUs. They have a disk, since some operators add containers that ask for one.
func (c *cluster) addOperatorNodes(count int, options ...nodeOption) {
	c.t.Helper()
	c.addBareNodes(count, "hgx-h100", append(options, editingNode(func(n *v1.Node) {
		disk := resource.MustParse("1Ti")
		n.Status.Capacity[v1.ResourceEphemeralStorage], n.Status.Allocatable[v1.ResourceEphemeralStorage] = disk, disk
	}))...)
}

func (l *jobLife) submitJob() {
	l.t.Helper()
	l.owner.submitAll(l.job)
	if l.gang.initializer {
		// It runs while the gang's GPUs are not free.
		l.finish(v1.PodSucceeded, l.waitRunning("", 1)...)
	}
}

func (l *jobLife) live() {
	l.startWhole(l.submitJob)
	if l.kind.suspend != "" {
		l.must(l.editor.trySet(l.job.workload(), l.kind.suspend, true))
		l.waitStopped()
		l.startWhole(func() { l.must(l.editor.trySet(l.job.workload(), l.kind.suspend, false)) })
	}
	l.scale()
}

// startWhole shows that no pod starts while one GPU is missing, and that all do once it is free.
func (l *jobLife) startWhole(start func()) {
	l.t.Helper()
	free := l.holdOneGPU()
	start()
	l.waitHeldBack(l.gang.pods-l.gang.later, "Waiting for GPUs", fmt.Sprintf("%d of those %d are free", l.gpus-1, l.gpus))
	l.waitPlaced(0)
	free()
	l.waitCharged(l.owner.user(), l.gang.pods, l.gpus)
}

func (l *jobLife) waitStopped() {
	l.t.Helper()
	l.waitPods("", 0, "left", func(p *v1.Pod) bool { return p.Status.Phase != v1.PodSucceeded })
	l.waitHolding(l.owner.user(), 0)
	l.gang = l.gang.resumed()
}

// scale adds two pods or one group, which start together beside those that run, and takes them away.
func (l *jobLife) scale() {
	l.t.Helper()
	scaled := l.scalable()
	grow := func(steps int) error {
		return l.editor.tryEdit(scaled, func() {
			for _, path := range l.kind.scale {
				parent, key := splitPath(scaled, path)
				parent[key] = parent[key].(int64) + int64(steps)
			}
		})
	}
	if l.kind.fixed != "" {
		l.refused(grow(1), l.kind.fixed)
		return
	}
	steps := max(1, 2/l.gang.podsPerStep)
	pods, gpus, waiting := steps*l.gang.podsPerStep, steps*l.gang.gpusPerStep, steps*l.gang.podsPerStep
	if l.gang.podsPerStep > 1 {
		waiting -= l.gang.later
	}
	running := uidsOf(l.waitPlaced(l.gang.pods))
	l.addOperatorNodes(gpus / 8)
	free := l.holdOneGPU()

	l.must(grow(steps))

	l.waitHeldBack(waiting, "Waiting for GPUs")
	l.waitPlaced(l.gang.pods)
	free()
	after := uidsOf(l.waitCharged(l.owner.user(), l.gang.pods+pods, l.gpus+gpus))
	for _, uid := range running {
		if !slices.Contains(after, uid) {
			l.t.Errorf("the pod %s was replaced when the job grew", uid)
		}
	}

	l.must(grow(-steps))

	l.waitCharged(l.owner.user(), l.gang.pods, l.gpus)
}

// scalable returns the object that sets the number of workers. KubeRay copies that number
// from a RayJob or a RayService only when it makes the cluster, so their cluster is scaled.
func (l *jobLife) scalable() *unstructured.Unstructured {
	l.t.Helper()
	if l.job.workload().GetAPIVersion() != "ray.io/v1" {
		return l.job.workload()
	}
	clusters := &unstructured.UnstructuredList{Object: tree{"apiVersion": "ray.io/v1", "kind": "RayClusterList"}}
	l.must(l.client.List(l.ctx, clusters, client.InNamespace(l.ns)))
	if len(clusters.Items) != 1 {
		l.t.Fatalf("there are %d RayClusters, want 1", len(clusters.Items))
	}
	return &clusters.Items[0]
}
