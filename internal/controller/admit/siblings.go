package admit

import (
	"crypto/sha256"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// keepSiblings is how long the stamp that a Job's pod has inherited also serves the Job's pods that are like it.
	keepSiblings = time.Second
	// tokenVolume begins the name that Kubernetes draws for the volume of each pod's token.
	tokenVolume = "kube-api-access-"
)

// siblings is equal for the pods that one Job makes from one template. A Job changes hands with its
// template, so the pods of a new owner are no siblings of earlier ones, and their Job is read afresh.
type siblings struct {
	namespace string
	job       types.UID
	template  [sha256.Size]byte
}

// siblingsOf returns false for anything but a Job's pod.
func siblingsOf(s *submission, parent *metav1.OwnerReference) (siblings, bool) {
	if !s.kind.isPod() || parent.APIVersion != "batch/v1" || parent.Kind != "Job" || parent.UID == "" {
		return siblings{}, false
	}
	pod := &s.object.templates[0]
	t := (&corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec}).DeepCopy()
	// These differ from pod to pod, and none of them can be edited in a Job's template to any effect.
	delete(t.Labels, batchv1.JobCompletionIndexAnnotation)
	delete(t.Annotations, batchv1.JobCompletionIndexAnnotation)
	t.Spec.Hostname = ""
	undraw := func(name *string) {
		if strings.HasPrefix(*name, tokenVolume) {
			*name = tokenVolume
		}
	}
	for i := range t.Spec.Volumes {
		undraw(&t.Spec.Volumes[i].Name)
	}
	for _, containers := range [][]corev1.Container{t.Spec.InitContainers, t.Spec.Containers} {
		for i := range containers {
			for j := range containers[i].VolumeMounts {
				undraw(&containers[i].VolumeMounts[j].Name)
			}
		}
	}
	text, err := t.Marshal()
	return siblings{s.namespace, parent.UID, sha256.Sum256(text)}, err == nil
}
