// Package volumes counts the disks and the storage capacity that the members of a plan would take.
// kube-scheduler's VolumeBinding plugin judges each pod as if it came alone, so a plan asks this
// package about the claims that have no volume yet, and about those that members share. The plugin
// still makes the real choice, by the same rules, when the plan is carried out.
//
// It reads only informers' caches, and knows nothing of GPUs or of the queue.
package volumes

import (
	"fmt"
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	storagelisters "k8s.io/client-go/listers/storage/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	storagehelpers "k8s.io/component-helpers/storage/volume"
)

// Listers are the objects that storage is worked out from.
type Listers struct {
	Claims     corelisters.PersistentVolumeClaimLister
	Volumes    corelisters.PersistentVolumeLister
	Classes    storagelisters.StorageClassLister
	Drivers    storagelisters.CSIDriverLister
	CSINodes   storagelisters.CSINodeLister
	Capacities storagelisters.CSIStorageCapacityLister
}

// claimNames yields the names of the claims that a pod mounts, each with the pod's entry for it.
func claimNames(pod *corev1.Pod) iter.Seq2[string, *corev1.Volume] {
	return func(yield func(string, *corev1.Volume) bool) {
		for i := range pod.Spec.Volumes {
			v := &pod.Spec.Volumes[i]
			if name := claimName(pod, v); name != "" && !yield(name, v) {
				return
			}
		}
	}
}

func claimName(pod *corev1.Pod, v *corev1.Volume) string {
	switch {
	case v.PersistentVolumeClaim != nil:
		return v.PersistentVolumeClaim.ClaimName
	case v.Ephemeral != nil:
		return ephemeral.VolumeClaimName(pod, v)
	}
	return ""
}

// Without returns a shallow copy of a pod that does not mount some claims, or the pod if there are none.
func Without(pod *corev1.Pod, claims []string) *corev1.Pod {
	if len(claims) == 0 {
		return pod
	}
	rest := *pod
	rest.Spec.Volumes = slices.DeleteFunc(slices.Clone(pod.Spec.Volumes), func(v corev1.Volume) bool { return slices.Contains(claims, claimName(pod, &v)) })
	return &rest
}

func isBound(pvc *corev1.PersistentVolumeClaim) bool {
	return pvc.Spec.VolumeName != "" && metav1.HasAnnotation(pvc.ObjectMeta, storagehelpers.AnnBindCompleted)
}

// about words what is the matter with a claim, in the manner of kube-scheduler.
func about(claim, matter string) string {
	return fmt.Sprintf("persistentvolumeclaim %q %s", claim, matter)
}

// ReachedFromAnywhere reports whether each of a pod's claims has a volume that any number of any nodes can mount.
func (l *Listers) ReachedFromAnywhere(pod *corev1.Pod) bool {
	for name := range claimNames(pod) {
		pvc, err := l.Claims.PersistentVolumeClaims(pod.Namespace).Get(name)
		if err != nil || !isBound(pvc) || pvc.DeletionTimestamp != nil {
			return false
		}
		shared := slices.Contains(pvc.Spec.AccessModes, corev1.ReadWriteMany) || slices.Contains(pvc.Spec.AccessModes, corev1.ReadOnlyMany)
		pv, err := l.Volumes.Get(pvc.Spec.VolumeName)
		if err != nil || !shared || pv.Spec.NodeAffinity != nil || pv.Labels[corev1.LabelTopologyZone]+pv.Labels[corev1.LabelTopologyRegion] != "" {
			return false
		}
	}
	return true
}

// Unbound returns the names of a pod's claims that have no volume yet.
func (l *Listers) Unbound(pod *corev1.Pod) (names []string) {
	for name := range claimNames(pod) {
		if pvc, err := l.Claims.PersistentVolumeClaims(pod.Namespace).Get(name); err != nil || !isBound(pvc) {
			names = append(names, name)
		}
	}
	return names
}

// Awaited says which of a pod's claims has no volume yet, or returns "".
func (l *Listers) Awaited(pod *corev1.Pod) string {
	if names := l.Unbound(pod); len(names) > 0 {
		return about(names[0], noVolumeYet)
	}
	return ""
}

// GivenBack reports whether a provisioner was asked for one of a pod's volumes, and wants another node for it.
func (l *Listers) GivenBack(pod *corev1.Pod) bool {
	return slices.ContainsFunc(l.Unbound(pod), func(name string) bool {
		pvc, err := l.Claims.PersistentVolumeClaims(pod.Namespace).Get(name)
		return err == nil && metav1.HasAnnotation(pvc.ObjectMeta, storagehelpers.AnnStorageProvisioner) && !storagehelpers.IsDelayBindingProvisioning(pvc)
	})
}

// OutOfReach says why a node cannot mount a claim that has just been bound, or returns "".
func (l *Listers) OutOfReach(namespace, claim string, node *corev1.Node) string {
	pvc, err := l.Claims.PersistentVolumeClaims(namespace).Get(claim)
	if err != nil || !isBound(pvc) {
		return about(claim, noVolumeYet)
	}
	if pv, err := l.Volumes.Get(pvc.Spec.VolumeName); err != nil || hasPlainAffinity(pv) && storagehelpers.CheckNodeAffinity(pv, node.Labels) != nil {
		return about(claim, elsewhere)
	}
	return ""
}

// attaches is false for a CSI driver that says that its volumes are only mounted.
func (l *Listers) attaches(name string) bool {
	driver, err := l.Drivers.Get(name)
	return err != nil || driver.Spec.AttachRequired == nil || *driver.Spec.AttachRequired
}

// hasPlainAffinity reports whether a volume's node affinity means what it says. Kubernetes rewrites
// that of the old built-in cloud disks for their CSI drivers, so only its own filter can judge those.
func hasPlainAffinity(pv *corev1.PersistentVolume) bool {
	s := &pv.Spec
	return s.AWSElasticBlockStore == nil && s.GCEPersistentDisk == nil && s.AzureDisk == nil && s.Cinder == nil && s.PortworxVolume == nil
}
