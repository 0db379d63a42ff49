package dradevices

import (
	"fmt"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// The DeviceClasses. All but CardClass come with NVIDIA's chart; dranet leaves that one to the administrator.
const (
	GPUClass     = "gpu.nvidia.com"
	MIGClass     = "mig.nvidia.com"
	ChannelClass = "compute-domain-default-channel.nvidia.com"
	DaemonClass  = "compute-domain-daemon.nvidia.com"
	CardClass    = "rdma.dra.net"
)

// Classes returns the DeviceClasses of all three drivers.
func Classes() []*resourcev1.DeviceClass {
	gpus := class(GPUClass, GPUDriver, "type == 'gpu'")
	gpus.Spec.ExtendedResourceName = new(string(v1alpha1.ResourceGPU))
	return []*resourcev1.DeviceClass{
		gpus,
		class(MIGClass, GPUDriver, "type == 'mig'"),
		class(ChannelClass, ChannelDriver, "type == 'channel'", "id == 0"),
		class(DaemonClass, ChannelDriver, "type == 'daemon'"),
		class(CardClass, CardDriver, "rdma == true"),
	}
}

// class selects the devices of a driver whose attributes pass every test.
func class(name, driver string, tests ...string) *resourcev1.DeviceClass {
	expression := fmt.Sprintf("device.driver == '%s'", driver)
	for _, test := range tests {
		expression += fmt.Sprintf(" && device.attributes['%s'].%s", driver, test)
	}
	return &resourcev1.DeviceClass{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       resourcev1.DeviceClassSpec{Selectors: []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: expression}}}},
	}
}
