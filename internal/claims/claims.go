// Package claims says which GPUs a ResourceClaim stands for: those that it asks for, and those that it
// was allocated. The scheduler, the controller and the plugin all count through it, so that they agree.
// It does no I/O, and knows nothing of the devices that nodes publish.
package claims

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"gangline.dev/gangline/pkg/devices"
)

const (
	// GPUDriver is NVIDIA's DRA driver for GPUs, and also its class for whole ones.
	GPUDriver = "gpu.nvidia.com"
	// ChannelClass is the class of the IMEX channel, without which NVLink does not reach other nodes.
	ChannelClass = "compute-domain-default-channel.nvidia.com"
	// MIGClass is NVIDIA's class for MIG instances.
	MIGClass = "mig.nvidia.com"
)

var (
	// A device's name has the profile 1g.5gb as 1g5gb.
	migProfile = regexp.MustCompile(`\b([1-7])g\.?(\d{1,4})gb`)
	// exactProfile matches a whole selector that accepts one profile, and may test other attributes as well.
	exactProfile = regexp.MustCompile(`^(?:[^|!?()]*&&)?\s*device\.attributes\[['"]gpu\.nvidia\.com['"]\]\.profile\s*==\s*['"]([1-7]g\.\d{1,4}gb)[\w+.-]*['"]\s*(?:&&[^|?]*)?$`)
	migType      = regexp.MustCompile(`==\s*['"]mig['"]`)
)

// Profile is the size of a MIG instance.
type Profile struct {
	// Slices counts its compute slices. GiB is 0 if it is not known.
	Slices, GiB int
}

// ProfileIn finds a profile such as 1g.10gb in a selector, or in the name of a device or a resource.
func ProfileIn(text string) (Profile, bool) {
	found := migProfile.FindStringSubmatch(text)
	if found == nil {
		return Profile{}, false
	}
	// The pattern allows only small numbers.
	count, _ := strconv.Atoi(found[1])
	gib, _ := strconv.Atoi(found[2])
	return Profile{count, gib}, true
}

// Thousandths returns the part of its GPU that an instance is. A GPU has seven slices, but an A30 has
// four, of 6 GiB each.
func (p Profile) Thousandths() int64 {
	if p.GiB == 6*p.Slices {
		return int64(p.Slices) * 1000 / 4
	}
	return int64(p.Slices) * 1000 / 7
}

// KindOf says what a request with some selectors of its own asks for. The class is nil if it does not exist.
// A class stands for GPUs if it has the name of one of NVIDIA's, or if a selector names NVIDIA's driver.
func KindOf(className string, class *resourcev1.DeviceClass, own []resourcev1.DeviceSelector) devices.Kind {
	text := strings.Join(Expressions(class, own), "\n")
	_, hasProfile := ProfileIn(text)
	switch {
	case className == MIGClass || strings.Contains(text, GPUDriver) && (hasProfile || migType.MatchString(text)):
		return devices.Instance
	case className == GPUDriver || strings.Contains(text, GPUDriver):
		return devices.Whole
	}
	return devices.Other
}

// Expressions returns the selectors of a class, which may be nil, and then those of a request.
func Expressions(class *resourcev1.DeviceClass, own []resourcev1.DeviceSelector) (all []string) {
	if class != nil {
		own = slices.Concat(class.Spec.Selectors, own)
	}
	for _, s := range own {
		if s.CEL != nil {
			all = append(all, s.CEL.Expression)
		}
	}
	return all
}

// Allocated says what a device in a claim's allocation is, and how many thousandths of a GPU it counts as.
// A device that is only looked at, through admin access, is nothing.
func Allocated(d *resourcev1.DeviceRequestAllocationResult) (kind devices.Kind, thousandths int64) {
	if d.Driver != GPUDriver || d.AdminAccess != nil && *d.AdminAccess {
		return devices.Other, 0
	}
	if profile, isInstance := ProfileIn(d.Device); isInstance {
		return devices.Instance, profile.Thousandths()
	}
	return devices.Whole, 1000
}

// ForExtendedResource reports whether a claim says that a scheduler made it for a pod's plain requests, which
// are counted already. Anybody can write that, so it means nothing on a claim that a pod names.
func ForExtendedResource(claim *resourcev1.ResourceClaim) bool {
	return claim.Annotations[resourcev1.ExtendedResourceClaimAnnotation] == "true"
}

// NamesOf returns the names of a pod's ResourceClaims, as far as they have been made.
func NamesOf(pod *corev1.Pod) (names []string) {
	for i := range pod.Spec.ResourceClaims {
		if name, _, err := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[i]); err == nil && name != nil {
			names = append(names, *name)
		}
	}
	return names
}

// NodeOf returns the one node that has a claim's devices, or "".
func NodeOf(claim *resourcev1.ResourceClaim) string {
	a := claim.Status.Allocation
	if a == nil || a.NodeSelector == nil {
		return ""
	}
	// The allocator names a single node in this way.
	if terms := a.NodeSelector.NodeSelectorTerms; len(terms) == 1 && len(terms[0].MatchFields) == 1 {
		if rule := terms[0].MatchFields[0]; rule.Operator == corev1.NodeSelectorOpIn && len(rule.Values) == 1 {
			return rule.Values[0]
		}
	}
	return ""
}
