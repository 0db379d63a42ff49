package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// KnownGroups are the groups that a person had when they last submitted. They tell which namespaces the
// person works in, and which quotas limit them, after their pods are gone.
type KnownGroups struct {
	// Digests stand for the groups' names, which not everyone may know.
	Digests []string `json:"digests"`
	// Seen is when the pod that told of them was made.
	Seen metav1.Time `json:"seen"`
}

// HeldNamespaces are namespaces that no quota covers, and whose service accounts are held to some
// limits of this quota because the limited people who work there have none more generous.
type HeldNamespaces struct {
	// Limits names the limits by field and key, such as "perUser/nvidia.com/gpu" or "gpuHours/Month".
	Limits []string `json:"limits"`
	// UIDs are those of the Namespace objects, since not everyone may know their names.
	UIDs []types.UID `json:"uids"`
}
