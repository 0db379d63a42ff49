package explain

import (
	"fmt"
	"strings"

	"gangline.dev/gangline/pkg/devices"
	"gangline.dev/gangline/pkg/gang"
)

// This file has the words for ResourceClaims.

// ClaimsOff is why no claim can be used.
const ClaimsOff = "the scheduler's feature gate DynamicResourceAllocation is off"

// ClaimMissing is why a pod cannot use a claim or a template that it names.
func ClaimMissing(kind, name string) string { return "its " + kind + " " + name + " does not exist" }

// ClaimNotMade is why a pod cannot use a claim that is to be made from a template.
func ClaimNotMade(template string) string {
	return "Kubernetes has not made its ResourceClaim from the template " + template + " yet"
}

// ClaimIsGoing is why a pod cannot use a claim that has been deleted.
func ClaimIsGoing(name string) string { return "its ResourceClaim " + name + " is being deleted" }

// ClaimIsBusy is why a pod cannot use a claim that is between two states.
func ClaimIsBusy(name string) string {
	return "its ResourceClaim " + name + " is being allocated for another pod, or freed"
}

// ClaimUnready says that a gang waits because one of its pods cannot use a claim.
func ClaimUnready(name, pod, why string) string {
	return sentences("Waiting for a claim: pod", pod, "of gang", name, "cannot be placed, since", why+".")
}

// ClaimTooShared says that more pods name a claim than Kubernetes allows.
func ClaimTooShared(name string, most int) error {
	return fmt.Errorf("more than %d of its pods name the ResourceClaim %s, which is the most that Kubernetes allows: use a ResourceClaimTemplate", most, name)
}

// NoComputeDomain warns a gang whose pods share an NVLink clique but cannot use it.
func NoComputeDomain(name string) string {
	return sentences("Gang", name, "is on several nodes of one NVLink clique, but its pods claim no IMEX channel, so NVLink will not be used between them.",
		"Create a ComputeDomain, and name its ResourceClaimTemplate in the pods' resourceClaims.")
}

// claimedDevices names what a place has beside whole GPUs, as a clause, or is empty.
func claimedDevices(a gang.Assignment, kind devices.Kind) string {
	var names []string
	for _, id := range a.Devices {
		if isInstance := strings.Contains(id, "-mig-"); isInstance == (kind == devices.Instance) {
			names = append(names, id[strings.LastIndex(id, "/")+1:])
		}
	}
	return First(8, names)
}

// besides says which other devices a place has, and how near its cards are to its GPUs.
func besides(a gang.Assignment) string {
	names := claimedDevices(a, devices.Other)
	switch {
	case names == "" || a.GPUs == 0 && a.Member.Devices.Count > 0:
		return ""
	case a.NearCards > 0 && a.FarCards == 0:
		return fmt.Sprintf(", with %s (%s on the PCIe root of %s)", names, Counted(a.NearCards, "card"), agree(a.NearCards, "its GPU", "their GPUs"))
	case a.FarCards > 0:
		return fmt.Sprintf(", with %s (%d of %s on the PCIe root of a GPU)", names, a.NearCards, Counted(a.NearCards+a.FarCards, "card"))
	}
	return ", with " + names
}
