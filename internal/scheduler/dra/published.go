// Package dra puts Dynamic Resource Allocation into the planner's terms. It turns ResourceSlices into
// inventories and ResourceClaims into asks, and has Kubernetes' own plugin allocate exactly what was planned.
//
// It must not know of gangs or of the queue. But for the plugin's work in binding cycles, all of it belongs
// to the scheduling goroutine.
package dra

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"gangline.dev/gangline/internal/claims"
	"gangline.dev/gangline/pkg/devices"
	"gangline.dev/gangline/pkg/topology"
)

const pcieRoot = "resource.kubernetes.io/pcieRoot"

// Published is the ResourceSlices of one node. It never changes, but for what it remembers of selectors.
type Published struct {
	slices []*resourcev1.ResourceSlice
	// devices has those that one claim at a time can have, by ID, and shared the others.
	devices map[string]*device
	shared  []*device
}

// device is one entry of a slice.
type device struct {
	*resourcev1.Device
	driver, pool string
	// matches has what each selector has said of it.
	matches map[string]verdict
}

func deviceID(driver, pool, name string) string { return driver + "/" + pool + "/" + name }

// newPublished takes slices in the order of their names. It leaves out pools that are being rewritten, as
// Kubernetes' allocator does.
func newPublished(all []*resourcev1.ResourceSlice) *Published {
	p := &Published{slices: all, devices: map[string]*device{}}
	for _, slice := range complete(all) {
		for i := range slice.Spec.Devices {
			d := &device{Device: &slice.Spec.Devices[i], driver: slice.Spec.Driver, pool: slice.Spec.Pool.Name}
			if ptr.Deref(d.AllowMultipleAllocations, false) && d.driver != claims.GPUDriver {
				p.shared = append(p.shared, d)
			} else {
				p.devices[deviceID(d.driver, d.pool, d.Name)] = d
			}
		}
	}
	return p
}

// complete returns the slices of each pool's latest generation, if all of those are there.
func complete(all []*resourcev1.ResourceSlice) []*resourcev1.ResourceSlice {
	type pool struct{ generation, slices int64 }
	pools := map[string]pool{}
	nameOf := func(s *resourcev1.ResourceSlice) string { return s.Spec.Driver + "/" + s.Spec.Pool.Name }
	for _, s := range all {
		switch p := pools[nameOf(s)]; {
		case s.Spec.Pool.Generation > p.generation:
			pools[nameOf(s)] = pool{s.Spec.Pool.Generation, 1}
		case s.Spec.Pool.Generation == p.generation:
			pools[nameOf(s)] = pool{p.generation, p.slices + 1}
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(s *resourcev1.ResourceSlice) bool {
		return pools[nameOf(s)] != pool{s.Spec.Pool.Generation, s.Spec.Pool.ResourceSliceCount}
	})
}

// attribute returns the value of an attribute with its type, or "". A name without a domain has the driver's.
func (d *device) attribute(name string) string {
	a, found := d.Attributes[resourcev1.QualifiedName(name)]
	if short, ours := strings.CutPrefix(name, d.driver+"/"); !found && ours {
		a = d.Attributes[resourcev1.QualifiedName(short)]
	}
	switch {
	case a.StringValue != nil:
		return *a.StringValue
	case a.IntValue != nil:
		return fmt.Sprint("int ", *a.IntValue)
	case a.BoolValue != nil:
		return fmt.Sprint("bool ", *a.BoolValue)
	case a.VersionValue != nil:
		return "version " + *a.VersionValue
	}
	return ""
}

func (d *device) kind() devices.Kind {
	kind, _ := claims.Allocated(&resourcev1.DeviceRequestAllocationResult{Driver: d.driver, Device: d.Name})
	return kind
}

// uuid returns that of the GPU which the device is or is part of, or "".
func (d *device) uuid() string {
	return cmp.Or(d.attribute(claims.GPUDriver+"/parentUUID"), d.attribute(claims.GPUDriver+"/uuid"))
}

// taint returns the first that keeps a request with these tolerations away, or nil.
func (d *device) taint(tolerations []resourcev1.DeviceToleration) *resourcev1.DeviceTaint {
	for i, t := range d.Taints {
		repels := t.Effect == resourcev1.DeviceTaintEffectNoSchedule || t.Effect == resourcev1.DeviceTaintEffectNoExecute
		if repels && !slices.ContainsFunc(tolerations, func(o resourcev1.DeviceToleration) bool { return resourceclaim.ToleratesTaint(o, t) }) {
			return &d.Taints[i]
		}
	}
	return nil
}

// Offer is a node's devices, joined to its GPUs.
type Offer struct {
	Inventory *devices.Inventory
	// Joined is false if none of the GPUs that are published has one of the node's UUIDs.
	Joined bool
	// GPUs counts the whole GPUs that are published and not tainted, and Published all devices of NVIDIA's driver.
	GPUs, Published int
	// Tainted has the GPUs that a taint takes out of use, and Taint names one.
	Tainted topology.Set
	Taint   string
}

// source is what an inventory was made from.
type source struct {
	*Published
	joined     bool
	selections map[*devices.Claim]*devices.Selection
}

// Offer joins the devices to the GPUs with these UUIDs. A node without slices offers nothing.
func (p *Published) Offer(uuids []string) (o Offer) {
	if p == nil {
		return o
	}
	counters, indexes := p.counters()
	var all []devices.Device
	for _, id := range slices.Sorted(maps.Keys(p.devices)) {
		d := p.devices[id]
		one := devices.Device{ID: id, Kind: d.kind(), GPU: devices.NoGPU, Root: d.attribute(pcieRoot)}
		if uuid := d.uuid(); uuid != "" && one.Kind != devices.Other {
			one.GPU = slices.Index(uuids, uuid)
		}
		for _, draw := range d.ConsumesCounters {
			for name, counter := range draw.Counters {
				if i, known := indexes[deviceID(d.driver, d.pool, draw.CounterSet+"/"+name)]; known {
					one.Draws = append(one.Draws, devices.Draw{Counter: i, Amount: counter.Value.Value()})
				}
			}
		}
		all = append(all, one)
		o.count(one, d.taint(nil))
	}
	o.Inventory = devices.NewInventory(all, counters, &source{Published: p, joined: o.Joined})
	return o
}

func (o *Offer) count(d devices.Device, taint *resourcev1.DeviceTaint) {
	if d.Kind == devices.Other {
		return
	}
	o.Published, o.Joined = o.Published+1, o.Joined || d.GPU != devices.NoGPU
	switch {
	case d.Kind != devices.Whole:
	case taint == nil:
		o.GPUs++
	case d.GPU != devices.NoGPU:
		o.Tainted |= topology.SetOf(d.GPU)
		o.Taint = fmt.Sprintf("GPU %d has the device taint %s", d.GPU, taint.Key)
	}
}

// counters numbers the counters of all pools, and returns their amounts.
func (p *Published) counters() (amounts []int64, indexes map[string]int) {
	indexes = map[string]int{}
	for _, slice := range complete(p.slices) {
		for _, set := range slice.Spec.SharedCounters {
			for name, counter := range set.Counters {
				indexes[deviceID(slice.Spec.Driver, slice.Spec.Pool.Name, set.Name+"/"+name)] = len(amounts)
				amounts = append(amounts, counter.Value.Value())
			}
		}
	}
	return amounts, indexes
}
