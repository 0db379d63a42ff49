package dra

import (
	"maps"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	resourcelisters "k8s.io/client-go/listers/resource/v1"
	"k8s.io/dynamic-resource-allocation/structured"
	fwk "k8s.io/kube-scheduler/framework"

	"gangline.dev/gangline/internal/claims"
	"gangline.dev/gangline/pkg/devices"
)

type viewingHandle struct {
	fwk.Handle
	view *view
}

func (h viewingHandle) SharedDRAManager() fwk.SharedDRAManager { return h.view }

// view is the cluster's devices as Kubernetes' plugin sees them. That reads slices and allocations only in
// PreFilter, on the scheduling goroutine, right after they are set here.
//
// Devices are hidden and not marked as allocated, which would spend their counters.
type view struct {
	fwk.SharedDRAManager
	claims resourcelisters.ResourceClaimLister

	// slices is nil for all of them.
	slices []*resourcev1.ResourceSlice
	// heeds says of which drivers the plugin sees what is allocated. It is nil for none.
	heeds func(driver string) bool
}

// showAll is for the planner, which counts GPUs itself and may have lifted their holders.
func (v *view) showAll() {
	v.slices, v.heeds = nil, func(driver string) bool { return driver != claims.GPUDriver }
}

// showPlanned hides all of a node's devices but the planned ones, which are known to be free. In an open
// view it hides only GPUs, and for a pod that only looks at GPUs, through admin access, nothing.
func (v *view) showPlanned(c *Catalog, pin *Pin, open, admin bool) {
	v.slices, v.heeds = []*resourcev1.ResourceSlice{}, nil
	if open {
		v.slices, v.heeds = append(v.slices, c.wide.slices...), func(string) bool { return true }
	}
	published := c.byNode[pin.Node]
	if published == nil {
		return
	}
	for _, slice := range published.slices {
		spec := &slice.Spec
		if admin || open && (pin.ByCount || spec.Driver != claims.GPUDriver) {
			v.slices = append(v.slices, slice)
			continue
		}
		shown := *slice
		shown.Spec.Devices = nil
		for i := range spec.Devices {
			d := device{Device: &spec.Devices[i], driver: spec.Driver}
			if slices.Contains(pin.Devices, deviceID(spec.Driver, spec.Pool.Name, d.Name)) || slices.Contains(pin.UUIDs, d.uuid()) && d.kind() == devices.Whole {
				shown.Spec.Devices = append(shown.Spec.Devices, *d.Device)
			}
		}
		v.slices = append(v.slices, &shown)
	}
}

func (v *view) ResourceSlices() fwk.ResourceSliceLister { return v }

func (v *view) ListWithDeviceTaintRules() ([]*resourcev1.ResourceSlice, error) {
	if v.slices == nil {
		return v.SharedDRAManager.ResourceSlices().ListWithDeviceTaintRules()
	}
	return v.slices, nil
}

func (v *view) ResourceClaims() fwk.ResourceClaimTracker {
	return viewedClaims{v.SharedDRAManager.ResourceClaims(), v}
}

type viewedClaims struct {
	fwk.ResourceClaimTracker
	view *view
}

// Get reads the informer, which has all that the planner has heard of. kube-scheduler's own cache may be behind that.
func (c viewedClaims) Get(namespace, name string) (*resourcev1.ResourceClaim, error) {
	return c.view.claims.ResourceClaims(namespace).Get(name)
}

// List is only asked for a claim that an earlier attempt made for a pod's plain requests. The scheduler frees those itself.
func (viewedClaims) List() ([]*resourcev1.ResourceClaim, error) { return nil, nil }

func (c viewedClaims) ListAllAllocatedDevices() (sets.Set[structured.DeviceID], error) {
	if c.view.heeds == nil {
		return sets.New[structured.DeviceID](), nil
	}
	allocated, err := c.ResourceClaimTracker.ListAllAllocatedDevices()
	return c.heeded(allocated), err
}

func (c viewedClaims) GatherAllocatedState() (*structured.AllocatedState, error) {
	if c.view.heeds == nil {
		return &structured.AllocatedState{
			AllocatedDevices: sets.New[structured.DeviceID](), AllocatedSharedDeviceIDs: sets.New[structured.SharedDeviceID](),
			AggregatedCapacity: structured.NewConsumedCapacityCollection(),
		}, nil
	}
	state, err := c.ResourceClaimTracker.GatherAllocatedState()
	if err == nil {
		state.AllocatedDevices = c.heeded(state.AllocatedDevices)
	}
	return state, err
}

// heeded changes a set, which is the caller's own copy.
func (c viewedClaims) heeded(allocated sets.Set[structured.DeviceID]) sets.Set[structured.DeviceID] {
	maps.DeleteFunc(allocated, func(id structured.DeviceID, _ sets.Empty) bool { return !c.view.heeds(id.Driver.String()) })
	return allocated
}
