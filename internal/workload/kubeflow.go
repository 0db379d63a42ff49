package workload

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	kubeflowTypeLabel  = "training.kubeflow.org/replica-type"
	kubeflowIndexLabel = "training.kubeflow.org/replica-index"
	// The MPI operator gives its pods this label in place of a type.
	kubeflowRoleLabel = "training.kubeflow.org/job-role"

	pytorchSpecs = "pytorchReplicaSpecs"
)

// kubeflowKind says where a kind keeps its replica specs, and lists their types by rank.
type kubeflowKind struct {
	specs string
	types []string
	// workers is how many there are when their spec does not say.
	workers int
}

const kubeflowGroup = "kubeflow.org"

var kubeflowKinds = map[schema.GroupKind]kubeflowKind{
	{Group: kubeflowGroup, Kind: "PyTorchJob"}: {pytorchSpecs, []string{"master", "worker"}, 1},
	{Group: kubeflowGroup, Kind: "PaddleJob"}:  {"paddleReplicaSpecs", []string{"master", "worker"}, 1},
	{Group: kubeflowGroup, Kind: "TFJob"}:      {"tfReplicaSpecs", []string{"chief", "master", "ps", "worker", "evaluator"}, 1},
	{Group: kubeflowGroup, Kind: "JAXJob"}:     {"jaxReplicaSpecs", []string{"worker"}, 1},
	{Group: kubeflowGroup, Kind: "XGBoostJob"}: {"xgbReplicaSpecs", []string{"master", "worker"}, 1},
	{Group: kubeflowGroup, Kind: "MPIJob"}:     {"mpiReplicaSpecs", []string{"launcher", "worker"}, 0},
}

// kubeflow makes a gang of a job of the training operator or the MPI operator.
func kubeflow(pod *corev1.Pod, l lineage, objects Objects) (*Member, error) {
	kind, known := kubeflowKinds[schema.FromAPIVersionAndKind(l.maker.APIVersion, l.maker.Kind).GroupKind()]
	if !known {
		return nil, nil
	}
	object, err := l.maker.get(objects)
	if err != nil {
		return nil, err
	}
	gang := l.maker.plainGang(func(job *unstructured.Unstructured, c Census) layout {
		l := kind.layout(job.Object)
		l.roles.countSucceeded(c)
		if at := slices.IndexFunc(l.roles, func(r role) bool { return r.name == "worker" }); at >= 0 {
			l.roles[at].done += workersGivenUp(job.Object)
		}
		return l
	})
	name, i := strings.ToLower(cmp.Or(pod.Labels[kubeflowTypeLabel], pod.Labels[kubeflowRoleLabel])), 0
	if label, ok := pod.Labels[kubeflowIndexLabel]; ok {
		i = index(label)
	} else if name != "launcher" {
		i = ordinal(pod.Name)
	}
	return &Member{Gang: gang, Role: name, Rank: kind.layout(object.Object).roles.rank(name, i), hasRank: true}, nil
}

// workersGivenUp counts the failed workers that a TFJob with enableDynamicWorker goes on without.
func workersGivenUp(job fields) int {
	policy := field[string](job, "spec", "tfReplicaSpecs", "Worker", "restartPolicy")
	if !field[bool](job, "spec", "enableDynamicWorker") || cmp.Or(policy, "Never") != "Never" {
		return 0
	}
	return number(job, 0, "status", "replicaStatuses", "Worker", "failed")
}

func (k kubeflowKind) layout(object fields) layout {
	spec := field[fields](object, "spec")
	l := layout{minimum: number(spec, 0, "runPolicy", "schedulingPolicy", "minAvailable")}
	// The operators accept a type in any case.
	specs := map[string]fields{}
	for name := range field[fields](spec, k.specs) {
		specs[strings.ToLower(name)] = field[fields](spec, k.specs, name)
	}
	for _, name := range k.types {
		replica := specs[name]
		if replica == nil {
			continue
		}
		r := role{name: name, template: field[fields](replica, "template"), pods: number(replica, 1, "replicas")}
		switch name {
		case "launcher":
			r.staged = spec["launcherCreationPolicy"] == "WaitForWorkersReady"
		case "worker":
			r.pods = number(replica, k.workers, "replicas")
			// A PaddleJob has an elasticPolicy too, but its operator tells each pod to wait for all.
			if k.specs == pytorchSpecs {
				// A lone maxReplicas is the minimum too.
				least := number(spec, number(spec, r.pods, "elasticPolicy", "maxReplicas"), "elasticPolicy", "minReplicas")
				r.extra = max(0, r.pods-least)
			}
		}
		l.roles = append(l.roles, r)
	}
	return l
}
