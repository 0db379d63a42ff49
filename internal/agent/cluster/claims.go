package cluster

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ClaimedDevices returns the devices that a pod was given through DRA. It fails unless it knows them all.
func (c *Cluster) ClaimedDevices(ctx context.Context, pod *corev1.Pod) ([]resourcev1.DeviceRequestAllocationResult, error) {
	names, err := claimNames(pod)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var devices []resourcev1.DeviceRequestAllocationResult
	for _, name := range names {
		claim, err := c.resources.ResourceClaims(pod.Namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		if claim.Status.Allocation == nil {
			return nil, fmt.Errorf("ResourceClaim %s is not allocated", name)
		}
		devices = append(devices, claim.Status.Allocation.Devices.Results...)
	}
	return devices, nil
}

func claimNames(pod *corev1.Pod) (names []string, err error) {
	// A claim without a name here is one that Kubernetes found no need to make.
	made := map[string]*string{}
	for _, status := range pod.Status.ResourceClaimStatuses {
		made[status.Name] = status.ResourceClaimName
	}
	for _, claim := range pod.Spec.ResourceClaims {
		name, known := made[claim.Name]
		switch {
		case claim.ResourceClaimName != nil:
			names = append(names, *claim.ResourceClaimName)
		case !known:
			return nil, fmt.Errorf("the pod's claim %s has not been made", claim.Name)
		case name != nil:
			names = append(names, *name)
		}
	}
	if extended := pod.Status.ExtendedResourceClaimStatus; extended != nil {
		names = append(names, extended.ResourceClaimName)
	}
	return names, nil
}
