package claims

import (
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"gangline.dev/gangline/pkg/devices"
)

// Objects finds what a pod's claims rest on. Each method returns nil for an object that is not known.
type Objects interface {
	Claim(namespace, name string) *resourcev1.ResourceClaim
	Template(namespace, name string) *resourcev1.ResourceClaimTemplate
	Class(name string) *resourcev1.DeviceClass
}

// Ref is one of a pod's claims. Name is empty until the claim has been made from its template.
type Ref struct{ Name, Template string }

// Shared reports whether other pods can name the claim too.
func (r Ref) Shared() bool { return r.Template == "" }

// RefsOf returns a pod's claims, each once.
func RefsOf(pod *corev1.Pod) (refs []Ref) {
	named := map[string]bool{}
	for i := range pod.Spec.ResourceClaims {
		entry := &pod.Spec.ResourceClaims[i]
		name, _, err := resourceclaim.Name(pod, entry)
		ref := Ref{ptr.Deref(name, ""), ptr.Deref(entry.ResourceClaimTemplateName, "")}
		if unneeded := err == nil && name == nil; unneeded || ref.Name != "" && named[ref.Name] {
			continue
		}
		refs, named[ref.Name] = append(refs, ref), true
	}
	return refs
}

// Find returns what the claim asks for, and the claim itself if it exists. Both are nil if neither it nor
// its template does.
func (r Ref) Find(namespace string, from Objects) (*resourcev1.DeviceClaim, *resourcev1.ResourceClaim) {
	if r.Name != "" {
		if claim := from.Claim(namespace, r.Name); claim != nil {
			return &claim.Spec.Devices, claim
		}
	}
	if !r.Shared() {
		if template := from.Template(namespace, r.Template); template != nil {
			return &template.Spec.Spec.Devices, nil
		}
	}
	return nil, nil
}

// Price is what claims count as, in thousandths of a GPU. Least and Most differ while the scheduler has a choice.
type Price struct {
	Least, Most int64
	// Allocated is true for one claim whose devices have been chosen.
	Allocated bool
	// Unknown is true if a claim, a template or a class does not exist, so that the price may yet be anything.
	Unknown bool
}

// Plus returns the price of both.
func (p Price) Plus(other Price) Price {
	return Price{Least: p.Least + other.Least, Most: p.Most + other.Most, Unknown: p.Unknown || other.Unknown}
}

// MayBeGPUs is false only for claims that are sure to get none.
func (p Price) MayBeGPUs() bool { return p.Most > 0 || p.Unknown }

// Price goes by the claim's allocation if it has one, and else by what it asks for.
func (r Ref) Price(namespace string, from Objects) Price {
	spec, claim := r.Find(namespace, from)
	switch {
	case spec == nil:
		return Price{Unknown: true}
	case claim == nil || claim.Status.Allocation == nil:
		return Asked(spec, from)
	}
	var sum int64
	for i := range claim.Status.Allocation.Devices.Results {
		_, thousandths := Allocated(&claim.Status.Allocation.Devices.Results[i])
		sum += thousandths
	}
	return Price{Least: sum, Most: sum, Allocated: true}
}

// PriceOf adds up all of a pod's claims, whoever else has them too.
func PriceOf(namespace string, pod *corev1.Pod, from Objects) (sum Price) {
	for _, ref := range RefsOf(pod) {
		sum = sum.Plus(ref.Price(namespace, from))
	}
	return sum
}

// Asked returns the price of a claim that is not allocated.
func Asked(spec *resourcev1.DeviceClaim, from Objects) (sum Price) {
	for _, request := range spec.Requests {
		if request.Exactly != nil && ptr.Deref(request.Exactly.AdminAccess, false) {
			continue
		}
		var either Price
		for i, r := range Alternatives(request) {
			p := priceOfRequest(r, from.Class(r.DeviceClassName))
			if i == 0 {
				either = p
			}
			either = Price{Least: min(either.Least, p.Least), Most: max(either.Most, p.Most), Unknown: either.Unknown || p.Unknown}
		}
		sum = sum.Plus(either)
	}
	return sum
}

// Alternatives returns the ways to serve a request, the best first. That of an exact request has no name.
func Alternatives(request resourcev1.DeviceRequest) []resourcev1.DeviceSubRequest {
	r := request.Exactly
	if r == nil {
		return request.FirstAvailable
	}
	return []resourcev1.DeviceSubRequest{{
		DeviceClassName: r.DeviceClassName, Selectors: r.Selectors, AllocationMode: r.AllocationMode, Count: r.Count, Tolerations: r.Tolerations, Capacity: r.Capacity,
	}}
}

// CountOf returns how many devices a request for an exact number asks for, as a number that is safe to add up.
func CountOf(r resourcev1.DeviceSubRequest) int { return int(min(max(r.Count, 1), 1<<20)) }

func priceOfRequest(r resourcev1.DeviceSubRequest, class *resourcev1.DeviceClass) Price {
	least, most := int64(CountOf(r)), int64(CountOf(r))
	if r.AllocationMode == resourcev1.DeviceAllocationModeAll {
		least, most = 1, resourcev1.AllocationResultsMaxSize
	}
	switch KindOf(r.DeviceClassName, class, r.Selectors) {
	case devices.Whole:
		return Price{Least: least * 1000, Most: most * 1000}
	case devices.Instance:
		smallest, largest := instanceSizes(Expressions(class, r.Selectors))
		return Price{Least: least * smallest, Most: most * largest}
	case devices.Other:
	}
	if class != nil && len(class.Spec.Selectors) == 0 {
		// Such a class has every device, and so the GPUs too.
		return Price{Most: most * 1000}
	}
	return Price{Unknown: class == nil}
}

// instanceSizes returns the least and the most that a MIG instance with some selectors counts as. A selector
// that names a profile may also be there to avoid it, so only one that is a plain comparison bounds the most.
func instanceSizes(expressions []string) (smallest, largest int64) {
	for _, expression := range expressions {
		if found := exactProfile.FindStringSubmatch(expression); found != nil {
			profile, _ := ProfileIn(found[1])
			return profile.Thousandths(), profile.Thousandths()
		}
	}
	return Profile{Slices: 1}.Thousandths(), 1000
}
