package dradriver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
	cdi "tags.cncf.io/container-device-interface/specs-go"

	"gangline.dev/gangline/test/sandbox/dradevices"
	"gangline.dev/gangline/test/sandbox/node"
	"gangline.dev/gangline/test/sandbox/simgpu"
)

// prepared has the names of the devices of each prepared claim, but for those with admin access.
type prepared map[types.UID][]string

// driver is one driver's answers to the kubelet. The library makes one call at a time.
type driver struct {
	name       string
	published  []*resourcev1.ResourceSlice
	checkpoint string
	prepared   prepared
}

func (d *driver) PrepareResourceClaims(_ context.Context, claims []*resourcev1.ResourceClaim) (map[types.UID]kubeletplugin.PrepareResult, error) {
	results := map[types.UID]kubeletplugin.PrepareResult{}
	for _, claim := range claims {
		devices, err := d.prepare(claim)
		results[claim.UID] = kubeletplugin.PrepareResult{Devices: devices, Err: err}
	}
	return results, nil
}

func (d *driver) prepare(claim *resourcev1.ResourceClaim) ([]kubeletplugin.Device, error) {
	spec := cdi.Spec{Version: "0.6.0", Kind: "k8s." + d.name + "/claim"}
	if d.name == dradevices.GPUDriver {
		spec.ContainerEdits.Env = []string{"NVIDIA_VISIBLE_DEVICES=void"}
	}
	var devices []kubeletplugin.Device
	var taken []string
	for _, result := range claim.Status.Allocation.Devices.Results {
		if result.Driver != d.name {
			continue
		}
		device := dradevices.Find(d.published, d.name, result.Device)
		if device == nil {
			return nil, fmt.Errorf("this node has no device %s", result.Device)
		}
		if !ptr.Deref(result.AdminAccess, false) {
			if other := d.rival(claim.UID, device); other != "" {
				return nil, fmt.Errorf("the device %s is in use by the claim %s", device.Name, other)
			}
			taken = append(taken, device.Name)
		}
		name := fmt.Sprintf("%s-%s", claim.UID, device.Name)
		spec.Devices = append(spec.Devices, cdi.Device{
			Name:        name,
			Annotations: map[string]string{node.ClaimedDevice: d.name + "/" + device.Name, node.ClaimedGPU: dradevices.GPUOf(device)},
			// CDI refuses a device that changes nothing.
			ContainerEdits: cdi.ContainerEdits{Env: []string{"SIMULATED_DEVICES=1"}},
		})
		devices = append(devices, kubeletplugin.Device{
			Requests: []string{result.Request}, PoolName: result.Pool, DeviceName: device.Name, CDIDeviceIDs: []string{spec.Kind + "=" + name},
		})
	}
	if err := WriteJSON(d.specFile(claim.UID), spec); err != nil {
		return nil, err
	}
	d.prepared[claim.UID] = taken
	return devices, d.record(taken)
}

func (d *driver) specFile(claim types.UID) string {
	return filepath.Join(node.CDIDir, fmt.Sprintf("k8s.%s-claim_%s.json", d.name, claim))
}

// rival returns another claim that has the device, or some of its memory.
func (d *driver) rival(claim types.UID, device *resourcev1.Device) types.UID {
	for other, names := range d.prepared {
		if other != claim && slices.ContainsFunc(names, func(name string) bool { return overlap(device, dradevices.Find(d.published, d.name, name)) }) {
			return other
		}
	}
	return ""
}

func overlap(a, b *resourcev1.Device) bool {
	if len(a.ConsumesCounters) == 0 || dradevices.GPUOf(a) != dradevices.GPUOf(b) {
		return a.Name == b.Name
	}
	for counter := range a.ConsumesCounters[0].Counters {
		if _, both := b.ConsumesCounters[0].Counters[counter]; both && strings.HasPrefix(counter, "memory-slice-") {
			return true
		}
	}
	return false
}

func (d *driver) UnprepareResourceClaims(_ context.Context, claims []kubeletplugin.NamespacedObject) (map[types.UID]error, error) {
	results := map[types.UID]error{}
	for _, claim := range claims {
		freed := d.prepared[claim.UID]
		delete(d.prepared, claim.UID)
		results[claim.UID] = errors.Join(os.RemoveAll(d.specFile(claim.UID)), d.record(freed))
	}
	return results, nil
}

// record saves the prepared claims after some devices were taken or freed. A GPU that the driver
// partitions is in MIG mode for as long as a claim has one of its parts.
func (d *driver) record(changed []string) error {
	split := map[string]bool{}
	for _, names := range d.prepared {
		for _, name := range names {
			split[d.partOf(name)] = true
		}
	}
	uuids, err := simgpu.UUIDs(node.GPUsDir)
	for _, name := range changed {
		if gpu := d.partOf(name); gpu != "" {
			fault := simgpu.Fault{Kind: "mig-off", GPU: slices.Index(uuids, gpu)}
			if split[gpu] {
				fault.Kind = "mig-on"
			}
			err = errors.Join(err, simgpu.Inject(node.GPUsDir, fault))
		}
	}
	return errors.Join(err, WriteJSON(d.checkpoint, d.prepared))
}

// partOf returns the UUID of the GPU on which a device is made when it is claimed, or "".
func (d *driver) partOf(name string) string {
	if device := dradevices.Find(d.published, d.name, name); len(device.ConsumesCounters) > 0 {
		return dradevices.Text(device, "parentUUID")
	}
	return ""
}

func (*driver) HandleError(_ context.Context, err error, message string) { klog.ErrorS(err, message) }

// WatchHealthStatus is never called, since the service is off. NVIDIA's driver has none either.
func (*driver) WatchHealthStatus(context.Context, chan<- kubeletplugin.DeviceHealthReport) error {
	return errors.ErrUnsupported
}
