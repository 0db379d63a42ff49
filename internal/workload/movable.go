package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// ComesBack reports whether the pod's controller is known to make it again after a stop, and to count no failure.
// Another controller, such as a workflow engine, may take the stop for the end of the work. The only error is ErrLoading.
func ComesBack(pod *corev1.Pod, objects Objects) (bool, error) {
	switch o := ownerOf(pod); {
	case o.is(batchAPI, "Job"), o.is(appsAPI, "ReplicaSet"), o.is(appsAPI, "StatefulSet"), o.is("v1", "ReplicationController"):
	case o.is(rayAPI, "RayCluster"), o.is(v1alpha1.GroupVersion.String(), "TrainingJob"), isKubeflowJob(o):
	default:
		return false, nil
	}
	how, err := StoppingOf(pod, objects)
	return err == nil && (how.Deletion == Harmless || how.Workload.UID != ""), err
}

// agreesToMove reports whether a pod lets its gang be movable. Each template must say so. A TrainingJob's master has
// none, and hands its state on.
func agreesToMove(kind, role string, o request.Options) bool {
	return o.Movable || kind == "TrainingJob" && role == v1alpha1.RoleMaster
}

// AgreesToMove is agreesToMove for a pod that exists.
func (p Pod) AgreesToMove() bool { return agreesToMove(ownerOf(p.Pod).Kind, p.Role, p.Options) }

// podsComeBack is ComesBack for the pods that an object would make, if it is of a kind that Drafts reads.
func podsComeBack(o *unstructured.Unstructured) bool {
	return o.GetKind() != "Pod" && o.GetKind() != "DaemonSet" && (o.GetKind() != "RayJob" || maySuspendRayJob(o))
}

// readMovable leaves Movable true only for a gang all of whose pods come back.
func (s *Spec) readMovable(objects Objects, c Census) error {
	s.Movable = s.Movable && s.Recreates
	var last owner
	for i := 0; s.Movable && i < len(c.Active); i++ {
		pod := c.Active[i].Pod
		if o := ownerOf(pod); o != last {
			var err error
			if s.Movable, err = ComesBack(pod, objects); err != nil {
				return err
			}
			last = o
		}
	}
	return nil
}

// Successor returns a Placeholder for the pod that would replace one which runs, with the volumes that it would
// find again. It returns nil if no place can be planned for that pod yet: the disk of an ephemeral volume is
// still to be made, and a ResourceClaim that it names stays where it is until the pod has gone.
func Successor(pod *corev1.Pod) *corev1.Pod {
	next := Placeholder(pod, pod)
	isEphemeral := func(v corev1.Volume) bool { return v.Ephemeral != nil }
	if len(next.Spec.ResourceClaims) < len(pod.Spec.ResourceClaims) || slices.ContainsFunc(pod.Spec.Volumes, isEphemeral) {
		return nil
	}
	next.Spec.Volumes = pod.Spec.Volumes
	return next
}
