package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"gangline.dev/gangline/internal/cli/forecast"
	"gangline.dev/gangline/internal/cli/submission"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/workload"
)

// The limits of one fit. Each gang is planned several times, and each pod is kept in memory.
const (
	mostFitted     = 1000
	mostFittedPods = 1_000_000
)

// fitKinds are those whose fields decide what fit says. Other objects of a submission are passed over.
var fitKinds = []string{
	"Pod", "Job", "CronJob", "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "ReplicationController", "JobSet", "LeaderWorkerSet", "PodGroup",
	"TrainingJob", "TrainJob", "PyTorchJob", "TFJob", "PaddleJob", "JAXJob", "XGBoostJob", "MPIJob", "RayCluster", "RayJob", "RayService",
}

// submitted is what a workload says of its start, and how far the cluster could check it.
type submitted struct {
	workload.Conditions
	// unserved says that the cluster does not have the workload's kind, or is nil.
	unserved error
	// unverified is true if its fields could not be checked.
	unverified bool
	// objects are all those that make up the gang.
	objects []*unstructured.Unstructured
}

// draftsOf returns the gangs of some objects and, by their names, what their workloads say. It fails
// for the first object whose fields the API server would refuse.
func draftsOf(objects []*unstructured.Unstructured, kinds meta.RESTMapper, schemas *submission.Schemas, owners workload.Objects) ([]*workload.Draft, map[string]submitted, error) {
	tooMany := fmt.Errorf("there are more gangs than the limit of %d", mostFitted)
	byName, pods, groups := map[string]submitted{}, 0, int64(0)
	for _, o := range objects {
		if !slices.Contains(fitKinds, o.GetKind()) {
			continue
		}
		if o.GetName()+o.GetGenerateName() == "" {
			return nil, nil, fmt.Errorf("a %s would be refused: it has no metadata.name", o.GetKind())
		}
		checked, err := checkObject(o, kinds, schemas)
		if err != nil {
			return nil, nil, fmt.Errorf("%s %s would be refused: %w", o.GetKind(), o.GetName(), err)
		}
		if o.GetKind() == "LeaderWorkerSet" {
			// Each of its groups is a gang. The type of the field has been checked.
			replicas, _, _ := unstructured.NestedInt64(o.Object, "spec", "replicas")
			groups += replicas
		}
		if groups > mostFitted {
			return nil, nil, tooMany
		}
		// An error that stands when the objects are read together is reported below.
		drafts, _ := workload.Drafts([]*unstructured.Unstructured{o}, owners)
		for _, d := range drafts {
			pods += d.Pods()
			// A gang may have pods of several workloads, and waits if any of them does.
			w := byName[d.Gang]
			if w.SuspendedBy == "" && w.unserved == nil {
				w.Conditions, w.unserved, w.unverified = checked.Conditions, checked.unserved, checked.unverified
			}
			if !slices.Contains(w.objects, o) {
				w.objects = append(w.objects, o)
			}
			byName[d.Gang] = w
		}
		if name := o.GetNamespace() + "/" + o.GetName(); o.GetKind() == "PodGroup" && checked.unserved == nil {
			w := byName[name]
			w.objects = append(w.objects, o)
			byName[name] = w
		}
	}
	drafts, err := workload.Drafts(objects, owners)
	switch {
	case err != nil:
		return nil, nil, err
	case len(drafts) == 0:
		return nil, nil, noPodsIn(objects)
	case len(drafts) > mostFitted:
		return nil, nil, tooMany
	case pods > mostFittedPods && len(drafts) > 1:
		// One gang that is too large is told so.
		return nil, nil, fmt.Errorf("there are %d pods, and the limit is %d", pods, mostFittedPods)
	}
	return drafts, byName, nil
}

// noPodsIn names a count that is 0, or else what was read, which shows a misspelt kind or apiVersion.
func noPodsIn(objects []*unstructured.Unstructured) error {
	var kinds []string
	for _, o := range objects {
		for _, path := range []string{"spec.parallelism", "spec.completions", "spec.replicas", "spec.jobTemplate.spec.parallelism"} {
			if n, given, _ := unstructured.NestedInt64(o.Object, strings.Split(path, ".")...); given && n == 0 && slices.Contains(fitKinds, o.GetKind()) {
				return fmt.Errorf("nothing there makes pods: %s %s has %s: 0", o.GetKind(), o.GetName(), path)
			}
		}
		kinds = append(kinds, fmt.Sprintf("%.64q of %.64q", o.GetKind(), o.GetAPIVersion()))
	}
	slices.Sort(kinds)
	return fmt.Errorf("nothing there makes pods: found %s; expected a Pod, Job, CronJob, Deployment, StatefulSet, JobSet, LeaderWorkerSet, "+
		"TrainingJob, or a Kubeflow or Ray job, with at least one pod", cmp.Or(explain.First(4, slices.Compact(kinds)), "no object"))
}

func checkObject(o *unstructured.Unstructured, kinds meta.RESTMapper, schemas *submission.Schemas) (s submitted, err error) {
	if err := workload.CheckNumbers(o); err != nil {
		return s, err
	}
	s.Conditions = workload.ConditionsOf(o)
	kind := o.GroupVersionKind()
	if _, err := kinds.RESTMapping(kind.GroupKind(), kind.Version); meta.IsNoMatchError(err) {
		s.unserved = fmt.Errorf("the cluster has no kind %s in %s: check its apiVersion, or install its operator", kind.Kind, o.GetAPIVersion())
		return s, nil
	}
	err = schemas.Check(o)
	if errors.Is(err, submission.ErrNoSchema) {
		s.unverified, err = true, nil
	}
	return s, err
}

// addDoubts tells a job what its start depends on, beside its pods.
func (s submitted) addDoubts(job *forecast.Job) {
	if s.UnderKueue {
		job.Doubt("when Kueue admits it, and to which nodes")
	}
	if s.Exclusive {
		job.Doubt("whether the domains that it wants to itself are free")
	}
	if s.unverified {
		job.Doubt("whether the API server accepts its fields (the cluster gives no schema for its kind)")
	}
}
