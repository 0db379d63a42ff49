package workload

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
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
	read := func(objects Objects, c Census) (layout, error) {
		object, err := l.maker.get(objects)
		if err != nil {
			return layout{}, err
		}
		all := kind.roles(object.Object)
		all.countSucceeded(c)
		if at := slices.IndexFunc(all, func(r role) bool { return r.name == "worker" }); at >= 0 {
			all[at].done += workersGivenUp(object.Object)
		}
		// The condition Failed is no guide: an MPIJob has it after an eviction, and goes on.
		ended := field[string](object.Object, "status", "completionTime") != ""
		return layout{object: reference(object), roles: all, minimum: minAvailable(object.Object)}, halted(object, ended)
	}
	name, i := strings.ToLower(cmp.Or(pod.Labels[kubeflowTypeLabel], pod.Labels[kubeflowRoleLabel])), 0
	if label, ok := pod.Labels[kubeflowIndexLabel]; ok {
		i = index(label)
	} else if name != "launcher" {
		i = ordinal(pod.Name)
	}
	return &Member{Gang: l.maker.gang(read), Role: name, Rank: kind.roles(object.Object).rank(name, i)}, nil
}

func minAvailable(job fields) int {
	return number(job, 0, "spec", "runPolicy", "schedulingPolicy", "minAvailable")
}

// workersGivenUp counts the failed workers that a TFJob with enableDynamicWorker goes on without.
func workersGivenUp(job fields) int {
	policy := field[string](job, "spec", "tfReplicaSpecs", "Worker", "restartPolicy")
	if !field[bool](job, "spec", "enableDynamicWorker") || cmp.Or(policy, "Never") != "Never" {
		return 0
	}
	return number(job, 0, "status", "replicaStatuses", "Worker", "failed")
}

func (k kubeflowKind) roles(object fields) (all roles) {
	spec := field[fields](object, "spec")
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
		all = append(all, r)
	}
	return all
}
