package workload

import (
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	trainingOperatorAPI = kubeflowGroup + "/v1"
	kubeflowJobLabel    = "training.kubeflow.org/job-name"
	rayShutdown         = "shutdownAfterJobFinishes"
)

// Deletion is what deleting a pod does to its workload, once a Job's tracking finalizer is off it.
type Deletion int

const (
	// Harmless means that there is nothing to gain by suspending the workload instead.
	Harmless Deletion = iota
	// Disruptive means that the workload can take the loss of some pods, but is suspended to lose them all.
	Disruptive
	// Fatal means that its operator ends the workload, unless that is suspended until the pod has gone.
	Fatal
)

// Stuck is what a deleted pod that never ends does to its workload.
type Stuck int

const (
	// Replaced means that the workload goes on without waiting for the pod.
	Replaced Stuck = iota
	// Blocks means that the workload promises at most one copy of the pod, and so waits for it.
	Blocks
	// Removable means that the workload waits for the pod, but makes no such promise.
	Removable
)

// Stopping says how to end a pod without failing its workload.
type Stopping struct {
	// Workload is the topmost one above the pod. It is empty if that cannot be suspended.
	Workload corev1.ObjectReference
	Deletion Deletion
	Stuck    Stuck
}

// StoppingOf reads how to stop a pod. If an owner cannot be read it makes do with those below it,
// and the error is ErrLoading if asking again may give a better answer.
func StoppingOf(pod *corev1.Pod, objects Objects) (s Stopping, err error) {
	read := func(o owner) *unstructured.Unstructured {
		object, failure := o.get(objects)
		if errors.Is(failure, ErrLoading) {
			err = failure
		}
		if object == nil {
			return &unstructured.Unstructured{}
		}
		return object
	}
	top := ownerOf(pod)
	switch {
	case top.is(batchAPI, "Job"):
		job := read(top)
		if outwaitsItsPods(job) {
			s.Stuck = Blocks
		}
		s.Deletion = Disruptive
		if maker := ownerOf(job); maker.is(jobSetAPI, "JobSet") {
			top, s.Deletion = above(maker, ownerOf(read(maker)))
		} else {
			top, s.Deletion = above(top, maker)
		}
	case top.is(rayAPI, "RayCluster"):
		cluster := read(top)
		if cluster.Object == nil {
			// A suspended RayJob has deleted its cluster, and the next one does not wait for these pods.
			return Stopping{}, err
		}
		s.Stuck = Removable
		if pod.Labels[rayTypeLabel] == rayHead {
			s.Stuck = Blocks
		}
		switch maker := ownerOf(cluster); {
		case maker.is(rayAPI, "RayJob"):
			top, s.Deletion = maker, Disruptive
		case maker.uid != "":
			top = owner{}
		}
	case top.is(appsAPI, "StatefulSet"), top.is(v1alpha1.GroupVersion.String(), "TrainingJob"):
		s.Stuck = Blocks
	case isKubeflowJob(top):
		s.Deletion, s.Stuck = Disruptive, Blocks
		if top.APIVersion == trainingOperatorAPI && failsWith(read(top), top.Kind, pod) {
			s.Deletion = Fatal
		}
	}
	if _, ok := SwitchOf(top.reference()); ok && (top.Kind != "RayJob" || maySuspendRayJob(read(top))) {
		s.Workload = top.reference()
	}
	return s, err
}

// above returns the topmost workload, given a Job or a JobSet and its controller. A controller that
// is not known may own the field that suspends it, and their pods can be deleted without harm.
func above(o, maker owner) (owner, Deletion) {
	switch {
	case maker.is(trainJobAPI, "TrainJob"), maker.is(rayAPI, "RayJob"), isKubeflowJob(maker):
		return maker, Disruptive
	case maker.uid == "", maker.is(batchAPI, "CronJob"):
		return o, Disruptive
	}
	return o, Harmless
}

func isKubeflowJob(o owner) bool {
	_, known := kubeflowKinds[schema.FromAPIVersionAndKind(o.APIVersion, o.Kind).GroupKind()]
	return known
}

// failsWith reports whether the training operator ends a job when it sees this pod Failed, as a
// deleted pod is for a moment. The policy ExitCode shows in the pod as Never.
func failsWith(job *unstructured.Unstructured, kind string, pod *corev1.Pod) bool {
	spec := field[fields](job.Object, "spec")
	switch {
	case kind == "XGBoostJob", kind == "MPIJob", number(spec, 1, "runPolicy", "backoffLimit") == 0:
		return true
	case field[bool](spec, "enableDynamicWorker") && pod.Labels[kubeflowTypeLabel] == "worker":
		return false
	}
	return pod.Spec.RestartPolicy == corev1.RestartPolicyNever
}

// maySuspendRayJob is false where KubeRay would fail the job as invalid, or pay no heed.
func maySuspendRayJob(job *unstructured.Unstructured) bool {
	spec := field[fields](job.Object, "spec")
	// Switch.Needs sets shutdownAfterJobFinishes, which a deletionStrategy may rule out.
	valid := field[bool](spec, rayShutdown) || spec["deletionStrategy"] == nil
	return spec != nil && valid && len(field[fields](spec, "clusterSelector")) == 0 &&
		ending(job) == NotEnded && field[string](job.Object, "status", "jobDeploymentStatus") != "Waiting"
}

// PodsToOutwait returns a label selector for the pods of a workload whose operator would count a
// deleted pod that has finished and not yet gone. It returns "" for other workloads.
func PodsToOutwait(workload corev1.ObjectReference) string {
	if workload.APIVersion != trainingOperatorAPI {
		return ""
	}
	return kubeflowJobLabel + "=" + workload.Name
}

// recreates reports whether something makes a gang's pods again after they have been stopped.
func recreates(objects Objects, c Census) bool {
	if slices.ContainsFunc(c.Active, func(p Pod) bool { return ownerOf(p.Pod).uid == "" }) {
		return false
	}
	parent := ownerOf(c.Active[0].Pod)
	if !parent.is(batchAPI, "Job") {
		return true
	}
	// A work queue makes no more pods once one has succeeded.
	job, _ := parent.get(objects)
	return job == nil || podsToRun(job, 0) > 0
}
