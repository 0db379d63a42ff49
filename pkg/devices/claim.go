package devices

import (
	"math"
	"slices"

	"gangline.dev/gangline/pkg/topology"
)

// Claim is all that one pod asks for through ResourceClaims. Pods that ask alike share one.
type Claim struct {
	Requests    []Request
	Constraints []Constraint
	// Select says which devices of an inventory the requests accept. It must be quick for one that it has seen.
	Select func(*Inventory) *Selection
}

// Request is a number of devices of one kind.
type Request struct {
	// Name is for people.
	Name string
	Kind Kind
	// Count is 0 in a request for all the devices that it accepts.
	Count int
}

// Constraint makes the devices of some requests agree in an attribute, or else all differ in it.
type Constraint struct {
	Requests []int
	Distinct bool
}

// Selection is a claim as it applies to one inventory.
type Selection struct {
	// Accepts has the devices that each request may get, in the inventory's order. A request that is
	// not for the planner to count, such as one for devices on the network, is marked in Skips.
	Accepts [][]int
	Skips   []bool
	// Values has, for each constraint, each device's value of its attribute, or "" for none.
	Values [][]string
	// Refusal says why the node can never serve the claim, or is empty.
	Refusal string
}

// Count adds up the devices of a kind that the claim asks for. The claim may be nil.
func (c *Claim) Count(kind Kind) (n int) {
	if c == nil {
		return 0
	}
	for _, r := range c.Requests {
		if r.Kind == kind {
			n += r.Count
		}
	}
	return n
}

// Plain reports whether the claim is for nothing but some of a node's GPUs, any of which will do.
func (c *Claim) Plain() bool {
	return len(c.Requests) == 1 && c.Requests[0].Kind == Whole && len(c.Constraints) == 0
}

func (c *Claim) wants(s *Selection, request int) int {
	switch r := c.Requests[request]; {
	case s.Skips[request]:
		return 0
	case r.Count == 0:
		return len(s.Accepts[request])
	default:
		return r.Count
	}
}

// GPUs returns the GPUs that the claim's requests of a kind could get. It leaves out those for which a
// constraint finds no free partner.
func (c *Claim) GPUs(use *Use, kind Kind) (gpus topology.Set) {
	s := c.Select(use.of)
	for i, r := range c.Requests {
		if r.Kind != kind || s.Refusal != "" {
			continue
		}
		for _, device := range s.Accepts[i] {
			if gpu := use.of.Devices[device].GPU; gpu != NoGPU && !gpus.Has(gpu) && use.Free(device) && c.hasPartners(s, use, i, device) {
				gpus |= topology.SetOf(gpu)
			}
		}
	}
	return gpus
}

func (c *Claim) hasPartners(s *Selection, use *Use, request, device int) bool {
	for i, rule := range c.Constraints {
		if rule.Distinct || !slices.Contains(rule.Requests, request) {
			continue
		}
		agrees := func(other int) bool { return s.Values[i][other] == s.Values[i][device] && use.Free(other) }
		for _, other := range rule.Requests {
			if !s.Skips[other] && !slices.ContainsFunc(s.Accepts[other], agrees) {
				return false
			}
		}
	}
	return true
}

// Most returns no less than how many pods with the claim the free devices would serve, and the request
// that sets this bound.
func (c *Claim) Most(use *Use) (pods int, scarcest Request) {
	s := c.Select(use.of)
	if s.Refusal != "" {
		return 0, c.Requests[0]
	}
	pods = math.MaxInt32
	for i, r := range c.Requests {
		want, free := c.wants(s, i), 0
		for _, device := range s.Accepts[i] {
			if use.Free(device) {
				free++
			}
		}
		// Of requests that are equally scarce, that for GPUs says least.
		if want > 0 && (free/want < pods || free/want == pods && r.Kind == Other) {
			pods, scarcest = free/want, r
		}
	}
	return pods, scarcest
}
