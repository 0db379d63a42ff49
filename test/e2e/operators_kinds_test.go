package e2e

import (
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// operatorKind says how to run, suspend and scale one kind of job under its real operator.
type operatorKind struct {
	// name is also that of our example.
	name      string
	operators []string
	// example asks for 16 GPUs. Sample is the operator's own, and is given 8 GPUs a pod.
	example, sample gangShape
	// sampleFiles are in the last operator's module, or in testdata.
	sampleFiles []string
	// prepare changes the sample where the test cannot do without.
	prepare func(spec tree)
	// suspend is the path of the switch, if the kind has one.
	suspend string
	// scale has the paths of the number of workers. If the kind refuses a change, fixed has its words.
	scale []string
	fixed string
}

// gangShape describes a job's gang.
type gangShape struct {
	// later is how many of the pods are made only when the others run.
	pods, later int
	// podsPerStep and gpusPerStep are what the job gains for each step of its scale.
	podsPerStep, gpusPerStep int
	// laterOnlyIfNew is true if a job that has been suspended makes all its pods at once.
	laterOnlyIfNew bool
	// initializer is true if one pod must succeed before the gang is made.
	initializer bool
}

func gangOf(pods, gpusPerWorker int) gangShape {
	return gangShape{pods: pods, podsPerStep: 1, gpusPerStep: gpusPerWorker}
}

// resumed returns the shape that the gang has after a suspension.
func (g gangShape) resumed() gangShape {
	if g.laterOnlyIfNew {
		g.later = 0
	}
	return g
}

func kubeflowKind(name, operator, specs, sampleFile string, example, sample gangShape) operatorKind {
	return operatorKind{
		name: name, operators: []string{operator}, example: example, sample: sample, sampleFiles: []string{"examples/" + sampleFile},
		suspend: "spec.runPolicy.suspend", scale: []string{"spec." + specs + "ReplicaSpecs.Worker.replicas"},
	}
}

func rayKind(name string) operatorKind {
	return operatorKind{
		name: "ray" + name, operators: []string{rayOperator}, example: gangOf(5, 4), sample: gangOf(2, 8),
		sampleFiles: []string{"config/samples/ray-" + name + ".sample.yaml"},
		suspend:     "spec.suspend", scale: []string{"spec.workerGroupSpecs.0.replicas"},
	}
}

func (k operatorKind) prepared(prepare func(spec tree)) operatorKind {
	k.prepare = prepare
	return k
}

// builtInKinds need only Kubernetes' own controllers.
var builtInKinds = []operatorKind{
	{name: "job", example: gangOf(4, 4), suspend: "spec.suspend", scale: []string{"spec.parallelism", "spec.completions"}},
	{name: "statefulset", example: gangOf(4, 4), scale: []string{"spec.replicas"}},
}

// operatorKinds can all be installed side by side.
var operatorKinds = []operatorKind{
	kubeflowKind("pytorchjob", trainingOperator, "pytorch", "pytorch/simple.yaml", gangOf(4, 4), gangOf(2, 8)),
	kubeflowKind("tfjob", trainingOperator, "tf", "tensorflow/simple.yaml", gangOf(5, 4), gangOf(2, 8)),
	kubeflowKind("paddlejob", trainingOperator, "paddle", "paddlepaddle/simple-cpu.yaml", gangOf(2, 8), gangOf(2, 8)),
	kubeflowKind("jaxjob", trainingOperator, "jax", "jax/cpu-demo/demo.yaml", gangOf(2, 8), gangOf(2, 8)),
	kubeflowKind("xgboostjob", trainingOperator, "xgb", "xgboost/xgboostjob.yaml", gangOf(4, 4), gangOf(3, 8)),
	kubeflowKind("mpijob", mpiOperator, "mpi", "v2beta1/pi/pi.yaml",
		gangShape{pods: 3, later: 1, laterOnlyIfNew: true, podsPerStep: 1, gpusPerStep: 8}, gangOf(3, 8)),
	rayKind("cluster"),
	// KubeRay suspends only such a RayJob.
	rayKind("job").prepared(func(spec tree) { spec["shutdownAfterJobFinishes"] = true }),
	rayKind("service"),
	{
		name: "jobset", operators: []string{jobSetOperator}, example: gangShape{pods: 5, later: 4}, sample: gangShape{pods: 3},
		sampleFiles: []string{"testdata/jobset.yaml"},
		suspend:     "spec.suspend", scale: []string{"spec.replicatedJobs.1.replicas"}, fixed: "immutable",
	},
	{
		name: "trainjob", operators: []string{jobSetOperator, trainerOperator}, example: gangShape{pods: 2, initializer: true}, sample: gangShape{pods: 2},
		sampleFiles: []string{"manifests/base/runtimes/torch_distributed.yaml", "testdata/trainjob.yaml"},
		suspend:     "spec.suspend", scale: []string{"spec.trainer.numNodes"}, fixed: "immutable",
	},
	{
		name: "leaderworkerset", operators: []string{lwsOperator},
		example: gangShape{pods: 4, later: 3, podsPerStep: 4, gpusPerStep: 16}, sample: gangShape{pods: 4, podsPerStep: 4, gpusPerStep: 32},
		// Each of the sample's three groups would be a gang.
		sampleFiles: []string{"docs/examples/sample/lws.yaml"}, prepare: func(spec tree) { spec["replicas"] = int64(1) },
		scale: []string{"spec.replicas"},
	},
}

// operatorJob is the objects of an example or a sample.
type operatorJob []*unstructured.Unstructured

// workload returns the object that makes the pods.
func (j operatorJob) workload() *unstructured.Unstructured {
	return j[slices.IndexFunc(j, func(o *unstructured.Unstructured) bool {
		return o.GetKind() != "ConfigMap" && !strings.HasSuffix(o.GetKind(), "Runtime")
	})]
}

func (c *cluster) submitAll(job operatorJob) {
	c.t.Helper()
	for _, o := range job {
		c.createServed(o)
	}
}

// readSample returns the job that the kind's operator ships.
func (c *cluster) readSample(k operatorKind) (job operatorJob) {
	c.t.Helper()
	for _, file := range k.sampleFiles {
		dir := operatorPath(k.operators[len(k.operators)-1], "module")
		if strings.HasPrefix(file, "testdata/") {
			dir = filepath.Join(repoRoot, "test", "e2e")
		}
		job = append(job, c.readObjects(dir, file)...)
	}
	if k.prepare != nil {
		k.prepare(subtree(job.workload().Object, "spec"))
	}
	return job
}

// withGPUs gives each pod 8 GPUs, written as a number, and sends it to a scheduler if one is named.
func (j operatorJob) withGPUs(scheduler string) operatorJob {
	for _, o := range j {
		eachPodSpec(o.Object, func(spec tree) {
			subtree(spec, "containers.0.resources.limits")[string(v1alpha1.ResourceGPU)] = int64(8)
			if scheduler != "" {
				spec["schedulerName"] = scheduler
			}
		})
	}
	return j
}

func eachPodSpec(value any, visit func(spec tree)) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			eachPodSpec(item, visit)
		}
	case tree:
		if value["containers"] != nil {
			visit(value)
			return
		}
		for _, child := range value {
			eachPodSpec(child, visit)
		}
	}
}
