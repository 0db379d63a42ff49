package dra

import (
	"context"
	"fmt"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"

	"gangline.dev/gangline/internal/claims"
	"gangline.dev/gangline/pkg/devices"
)

// remembered bounds the selectors whose verdicts a device keeps, and the claims whose selections an inventory keeps.
const remembered = 256

// selector says which devices a request accepts.
type selector struct {
	devices.Request
	expressions []string
	tolerations []resourcev1.DeviceToleration
	// slices is the size of the MIG instances that it accepts. All is true if it wants every device that it selects.
	slices int
	all    bool
	// missing names its class if that does not exist.
	missing string
	// uncounted is true if the request is left to Kubernetes' plugin.
	uncounted bool
}

// verdict is what an expression says of a device. One that fails does not match.
type verdict struct {
	matches bool
	err     error
}

// selects reports whether all of some expressions match a device.
func (c *Catalog) selects(expressions []string, d *device) verdict {
	for _, expression := range expressions {
		v, known := d.matches[expression]
		if !known {
			if d.matches == nil || len(d.matches) >= remembered {
				d.matches = map[string]verdict{}
			}
			v = c.evaluate(expression, d)
			d.matches[expression] = v
		}
		if !v.matches {
			return v
		}
	}
	return verdict{matches: true}
}

func (c *Catalog) evaluate(expression string, d *device) verdict {
	compiled := c.compiled.GetOrCompile(expression)
	if compiled.Error != nil {
		return verdict{err: compiled.Error}
	}
	// The API server has bounded the expression's cost.
	matches, _, err := compiled.DeviceMatches(context.Background(), cel.Device{
		Driver: d.driver, AllowMultipleAllocations: d.AllowMultipleAllocations, Attributes: d.Attributes, Capacity: d.Capacity,
	})
	return verdict{matches && err == nil, err}
}

// newClaim returns the planner's claim for some requests. Attributes has that of each constraint.
func (c *Catalog) newClaim(requests []selector, constraints []devices.Constraint, attributes []string) *devices.Claim {
	claim := &devices.Claim{Constraints: constraints}
	for _, r := range requests {
		claim.Requests = append(claim.Requests, r.Request)
	}
	nowhere := c.selection(devices.NewInventory(nil, nil, &source{}), requests, attributes)
	claim.Select = func(inv *devices.Inventory) *devices.Selection {
		if inv == nil {
			return nowhere
		}
		from := inv.Source.(*source)
		if from.selections[claim] == nil {
			if from.selections == nil || len(from.selections) >= remembered {
				from.selections = map[*devices.Claim]*devices.Selection{}
			}
			from.selections[claim] = c.selection(inv, requests, attributes)
		}
		return from.selections[claim]
	}
	return claim
}

func (c *Catalog) selection(inv *devices.Inventory, requests []selector, attributes []string) *devices.Selection {
	s, from := &devices.Selection{}, inv.Source.(*source)
	for _, r := range requests {
		accepted, refusal := c.accepted(inv, r)
		s.Accepts, s.Skips = append(s.Accepts, accepted), append(s.Skips, r.uncounted)
		if s.Refusal == "" {
			s.Refusal = refusal
		}
	}
	for _, name := range attributes {
		values := make([]string, len(inv.Devices))
		for i, d := range inv.Devices {
			values[i] = from.devices[d.ID].attribute(name)
		}
		s.Values = append(s.Values, values)
	}
	return s
}

// accepted returns the devices that a request may get, or why they are too few even when all are free.
func (c *Catalog) accepted(inv *devices.Inventory, r selector) (found []int, refusal string) {
	if r.missing != "" {
		return nil, "the DeviceClass " + r.missing + " does not exist"
	}
	if r.uncounted {
		return nil, ""
	}
	from, tainted := inv.Source.(*source), 0
	refusal = "no device that the request " + r.Name + " selects"
	for i, one := range inv.Devices {
		d := from.devices[one.ID]
		// A GPU that the node's wiring lacks could not be told from the others.
		unplaced := one.GPU == devices.NoGPU && (one.Kind == devices.Instance || one.Kind == devices.Whole && from.joined)
		if profile, _ := claims.ProfileIn(d.Name); one.Kind != r.Kind || unplaced || r.Kind == devices.Instance && profile.Slices != r.slices {
			continue
		}
		switch v := c.selects(r.expressions, d); {
		case v.err != nil:
			refusal = fmt.Sprintf("a selector of the request %s fails: %v", r.Name, v.err)
		case !v.matches:
		case one.Kind == devices.Whole && one.GPU != devices.NoGPU:
			// A taint takes the GPU out of use, which is another cause of waiting than this one.
			found = append(found, i)
		case d.taint(r.tolerations) != nil:
			tainted++
		default:
			found = append(found, i)
		}
	}
	switch {
	case tainted > 0 && (r.all || len(found) < r.Count):
		return nil, "tainted devices for the request " + r.Name
	case len(found) == 0:
		return nil, refusal
	case r.all && r.Count > 0 && len(found) != r.Count:
		return nil, "another number of devices for the request " + r.Name
	}
	return found, ""
}

// mayGetUncounted reports whether some expressions select a device that the planner does not count.
func (c *Catalog) mayGetUncounted(expressions []string) bool {
	return slices.ContainsFunc(c.uncounted, func(d *device) bool { return c.selects(expressions, d).matches })
}
