// Package gpuslices reads the devices that NVIDIA's DRA driver publishes in ResourceSlices. It does no I/O.
package gpuslices

import (
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"gangline.dev/gangline/internal/claims"
)

// Driver is the name of NVIDIA's driver for GPUs.
const Driver = claims.GPUDriver

// GPUOf returns the UUID of the GPU that a device is, or is a MIG instance of. It is empty for any
// other device, such as a GPU that is passed through to a virtual machine.
func GPUOf(device *resourcev1.Device) (uuid string, mig bool) {
	text := func(name resourcev1.QualifiedName) string { return ptr.Deref(device.Attributes[name].StringValue, "") }
	switch text("type") {
	case "gpu":
		return text("uuid"), false
	case "mig":
		return text("parentUUID"), true
	}
	return "", false
}
