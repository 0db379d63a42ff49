package request

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"gangline.dev/gangline/internal/claims"
	"gangline.dev/gangline/pkg/quota"
)

const (
	// instancePrefix begins the resources of NVIDIA's device plugin in its mixed strategy, as in nvidia.com/mig-1g.10gb.
	instancePrefix = "nvidia.com/mig-"
	// Kubernetes gives each DeviceClass a resource, which asks for its devices without a claim.
	gpusOfClass      = resourcev1.ResourceDeviceClassPrefix + claims.GPUDriver
	instancesOfClass = resourcev1.ResourceDeviceClassPrefix + claims.MIGClass
)

// InstancePart returns the thousandths of a GPU that one of a resource is, or 0 if it is no MIG instance.
// An instance whose size is not told counts as the largest.
func InstancePart(resource string) int64 {
	if !strings.HasPrefix(resource, instancePrefix) && resource != instancesOfClass {
		return 0
	}
	if profile, told := claims.ProfileIn(resource); told {
		return profile.Thousandths()
	}
	return 1000
}

// Instances returns the thousandths of a GPU that a pod's containers ask for as MIG instances.
func Instances(spec *corev1.PodSpec) (thousandths int64) {
	for _, name := range instanceResources(spec) {
		most := peak(spec, func(c *corev1.Container) int { return max(0, count(quantityOf(c, name))) })
		thousandths += int64(most) * InstancePart(string(name))
	}
	return thousandths
}

// InstanceGiB adds up the memory of the MIG instances among some requests, as far as their names tell it.
func InstanceGiB(requests quota.Resources) (gib int) {
	for name, amount := range requests {
		if InstancePart(name) > 0 {
			profile, _ := claims.ProfileIn(name)
			gib += profile.GiB * int(amount/1000)
		}
	}
	return gib
}

func instanceResources(spec *corev1.PodSpec) (names []corev1.ResourceName) {
	note := func(list corev1.ResourceList) {
		for name := range list {
			if InstancePart(string(name)) > 0 && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			note(containers[i].Resources.Limits)
			note(containers[i].Resources.Requests)
		}
	}
	return names
}
