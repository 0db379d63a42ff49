package cluster

import (
	"context"
	"fmt"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"
	"k8s.io/client-go/tools/cache"

	"gangline.dev/gangline/internal/gpuslices"
)

// DRA is the API server's objects for DRA, as one node sees them. Its methods may be called from any goroutine.
type DRA struct {
	client resourceclient.ResourceV1Interface
	slices cache.SharedInformer
}

func newDRA(client resourceclient.ResourceV1Interface, node string) *DRA {
	ofGPUs := fields.AndSelectors(fields.OneTermEqualSelector(resourcev1.ResourceSliceSelectorNodeName, node),
		fields.OneTermEqualSelector(resourcev1.ResourceSliceSelectorDriver, gpuslices.Driver))
	watch := cache.NewListWatchFromClient(client.RESTClient(), "resourceslices", "", ofGPUs)
	return &DRA{client: client, slices: cache.NewSharedInformer(watch, &resourcev1.ResourceSlice{}, 0)}
}

// GPUSlices returns the node's slices of NVIDIA's driver, as the watch has them. They must not be changed.
func (d *DRA) GPUSlices() (all []*resourcev1.ResourceSlice) {
	for _, object := range d.slices.GetStore().List() {
		all = append(all, object.(*resourcev1.ResourceSlice))
	}
	return all
}

// Allocation returns the devices of a ResourceClaim. It fails if the claim is not allocated.
func (d *DRA) Allocation(ctx context.Context, namespace, name string) ([]resourcev1.DeviceRequestAllocationResult, error) {
	claim, err := d.client.ResourceClaims(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	if claim.Status.Allocation == nil {
		return nil, fmt.Errorf("ResourceClaim %s is not allocated", name)
	}
	return claim.Status.Allocation.Devices.Results, nil
}
