package dra

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/claims"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/devices"
	"gangline.dev/gangline/pkg/gang"
)

// Wish is what a pod without a node wants through its ResourceClaims.
type Wish struct {
	ask *ask
	// Unready says which of its claims cannot be used yet, or is empty.
	Unready string
	// Shared names its claims that other pods can name too and that are not allocated, and Allocated those that are.
	Shared, Allocated []string
	// Local has those of Shared whose devices will be on one node.
	Local []string
	// Channel is true if it claims an IMEX channel.
	Channel bool
	// alias is a plain request of its own that DRA would serve with GPUs, other than nvidia.com/gpu.
	alias corev1.ResourceName
}

// WishOf reads a pod's claims, or their templates if the pod is still to be made. It leaves out of the ask
// the claims that another pod will have allocated.
func (c *Catalog) WishOf(pod *corev1.Pod, leftToOthers []string) (w Wish) {
	for name, class := range c.otherCounts(pod) {
		if claims.KindOf(class.Name, class, nil) != devices.Other {
			w.alias = max(w.alias, name)
		}
	}
	var specs []*resourcev1.DeviceClaim
	for i := range pod.Spec.ResourceClaims {
		entry := &pod.Spec.ResourceClaims[i]
		claim, unready := c.claimOf(pod, entry)
		if w.Unready == "" {
			w.Unready = unready
		}
		if claim == nil {
			continue
		}
		spec := &claim.Spec.Devices
		w.Channel = w.Channel || slices.ContainsFunc(spec.Requests, func(r resourcev1.DeviceRequest) bool {
			return r.Exactly != nil && r.Exactly.DeviceClassName == claims.ChannelClass
		})
		if claim.Status.Allocation != nil {
			w.Allocated = append(w.Allocated, claim.Name)
			continue
		}
		if entry.ResourceClaimName != nil {
			w.Shared = append(w.Shared, claim.Name)
			if c.askOf([]*resourcev1.DeviceClaim{spec}).local() {
				w.Local = append(w.Local, claim.Name)
			}
		}
		if !slices.Contains(leftToOthers, claim.Name) {
			specs = append(specs, spec)
		}
	}
	if len(specs) > 0 {
		w.ask = c.askOf(specs)
	}
	return w
}

// local reports whether some device of an ask is sure to be on one node.
func (a *ask) local() bool {
	return len(a.choices) > 0 && (!a.uncounted || a.choices[0].thousandths > 0)
}

// claimOf returns one of a pod's claims, and says why if it cannot be used. For a claim that has not been
// made, it returns one like it.
func (c *Catalog) claimOf(pod *corev1.Pod, entry *corev1.PodResourceClaim) (_ *resourcev1.ResourceClaim, unready string) {
	if c.manager == nil {
		return nil, explain.ClaimsOff
	}
	name, mustOwn, err := resourceclaim.Name(pod, entry)
	if err == nil && name == nil {
		return nil, ""
	}
	var claim *resourcev1.ResourceClaim
	if err == nil {
		claim = c.Claims.Get(pod.Namespace, *name)
	}
	switch {
	case claim != nil && claim.DeletionTimestamp != nil:
		return claim, explain.ClaimIsGoing(claim.Name)
	case claim != nil && (!mustOwn || resourceclaim.IsForPod(pod, claim, false) == nil):
		return claim, ""
	case entry.ResourceClaimTemplateName == nil:
		return nil, explain.ClaimMissing("ResourceClaim", ptr.Deref(name, entry.Name))
	}
	template, err := c.templates.ResourceClaimTemplates(pod.Namespace).Get(*entry.ResourceClaimTemplateName)
	if err != nil {
		return nil, explain.ClaimMissing("ResourceClaimTemplate", *entry.ResourceClaimTemplateName)
	}
	return &resourcev1.ResourceClaim{Spec: template.Spec.Spec}, explain.ClaimNotMade(template.Name)
}

// Equal reports whether two wishes make the same member.
func (w Wish) Equal(other Wish) bool {
	return w.ask == other.ask && w.alias == other.alias && w.Unready == other.Unready && slices.Equal(w.Shared, other.Shared) && slices.Equal(w.Allocated, other.Allocated)
}

// onlyLooks reports whether the claims have admin access, and no GPU of their own.
func (w Wish) onlyLooks() bool {
	return w.ask != nil && w.ask.admin && !slices.ContainsFunc(w.ask.choices, func(c choice) bool { return c.thousandths > 0 })
}

// Unforeseeable reports whether the planner's counts do not show all that the claims depend on.
func (w Wish) Unforeseeable() bool { return len(w.Allocated) > 0 || w.ask != nil && w.ask.uncounted }

// Apply gives a member the devices of the wish, beside those that its containers ask for. An error says
// why it cannot be planned.
func (w Wish) Apply(m *gang.Member) error {
	m.Entangled = m.Entangled || len(w.Shared) > 0 || w.Unforeseeable()
	if w.alias != "" {
		return fmt.Errorf("it asks for GPUs as %s: use %s or a ResourceClaim", w.alias, v1alpha1.ResourceGPU)
	}
	if w.ask == nil {
		return nil
	}
	if w.ask.problem != nil {
		return w.ask.problem
	}
	m.Shape += w.ask.key
	choices := make([]gang.Choice, len(w.ask.choices))
	for i, one := range w.ask.choices {
		choices[i] = gang.Choice{Devices: m.Devices, Charge: m.Charge}
		if err := one.apply(&choices[i]); err != nil {
			return err
		}
	}
	if len(choices) > 0 {
		m.Devices, m.Charge, m.Otherwise = choices[0].Devices, choices[0].Charge, choices[1:]
	}
	return nil
}

func (c choice) apply(m *gang.Choice) error {
	whole, instances := c.claim.Count(devices.Whole), c.claim.Count(devices.Instance)
	switch {
	case m.Devices.Class == gang.SharedGPU && whole+instances > 0:
		return fmt.Errorf("a pod can ask for %s or claim GPUs, but not both", v1alpha1.ResourceGPUMemory)
	case instances > 0 && m.Devices.Count > 0:
		return errInstancesAndGPUs
	case instances > 0:
		m.Devices = gang.Devices{Class: gang.SharedGPU, Count: 1, MemoryGiB: c.gib}
	case whole > 0:
		m.Devices = gang.DevicesFor(m.Devices.Count+whole, 0)
	}
	m.Devices.Claim, m.Charge = c.claim, accounting.WithGPUs(m.Charge, c.thousandths)
	return nil
}
