// Package devices chooses a node's devices for the claims of one pod: its GPUs' network cards, MIG
// instances, an IMEX channel and the like.
//
// It must not know how devices are published or selected. Its caller says which devices each request
// accepts. Nor does it rank GPUs: it is told which ones the pod has.
package devices

import (
	"cmp"
	"slices"

	"gangline.dev/gangline/pkg/topology"
)

// Kind says what a device is, or what a request asks for.
type Kind uint8

const (
	// Other is any device that is no GPU, such as a network card.
	Other Kind = iota
	// Whole is a GPU.
	Whole
	// Instance is a MIG instance: a part of a GPU, which may be made only when it is allocated.
	Instance
)

// NoGPU is the GPU of a device that is not known to be part of one.
const NoGPU = -1

// Device is one thing that a claim can be allocated.
type Device struct {
	ID   string
	Kind Kind
	// GPU is the index of the GPU that it is or is part of, or NoGPU.
	GPU int
	// Root names its PCIe root, if that is known.
	Root string
	// Draws is what it takes of the inventory's counters while it is allocated.
	Draws []Draw
}

// Draw is an amount of one counter.
type Draw struct {
	Counter int
	Amount  int64
}

// Inventory is the devices of one node. It never changes.
type Inventory struct {
	Devices []Device
	// counters are what devices that overlap, such as the instances of one GPU, draw on together.
	counters []int64
	byID     map[string]int
	// Source is what the caller made the inventory from.
	Source any
}

// NewInventory sorts the devices so that, of some that overlap, those that shut out fewest come first.
func NewInventory(all []Device, counters []int64, source any) *Inventory {
	inv := &Inventory{Devices: slices.Clone(all), counters: counters, byID: make(map[string]int, len(all)), Source: source}
	shutsOut := map[string]int{}
	for i, d := range all {
		if d.Kind != Instance || len(d.Draws) == 0 {
			continue
		}
		use := inv.NewUse()
		use.Take(i)
		for j := range all {
			if all[j].GPU == d.GPU && !use.Free(j) {
				shutsOut[d.ID]++
			}
		}
	}
	slices.SortStableFunc(inv.Devices, func(a, b Device) int { return cmp.Compare(shutsOut[a.ID], shutsOut[b.ID]) })
	for i, d := range inv.Devices {
		inv.byID[d.ID] = i
	}
	return inv
}

// Find returns the device with an ID, or nil. The inventory may be nil.
func (inv *Inventory) Find(id string) *Device {
	if inv == nil {
		return nil
	}
	if i, known := inv.byID[id]; known {
		return &inv.Devices[i]
	}
	return nil
}

// GPUs returns the GPUs that have a device of a kind.
func (inv *Inventory) GPUs(kind Kind) (gpus topology.Set) {
	for _, d := range inv.Devices {
		if d.Kind == kind && d.GPU != NoGPU {
			gpus |= topology.SetOf(d.GPU)
		}
	}
	return gpus
}

// Use is which of an inventory's devices are allocated.
type Use struct {
	of *Inventory
	// taken counts the allocations of each device, and left is what remains of each counter.
	taken []uint8
	left  []int64
}

// NewUse returns a use in which all devices are free.
func (inv *Inventory) NewUse() *Use {
	return &Use{inv, make([]uint8, len(inv.Devices)), slices.Clone(inv.counters)}
}

// Clone returns a copy that can be changed by itself.
func (u *Use) Clone() *Use { return &Use{u.of, slices.Clone(u.taken), slices.Clone(u.left)} }

// Free reports whether a device can be allocated.
func (u *Use) Free(device int) bool {
	return u.taken[device] == 0 && !slices.ContainsFunc(u.of.Devices[device].Draws, func(d Draw) bool { return d.Amount > u.left[d.Counter] })
}

// Take allocates devices, whether they are free or not.
func (u *Use) Take(devices ...int) {
	for _, device := range devices {
		u.taken[device]++
		for _, d := range u.of.Devices[device].Draws {
			u.left[d.Counter] -= d.Amount
		}
	}
}

func (u *Use) release(device int) {
	u.taken[device]--
	for _, d := range u.of.Devices[device].Draws {
		u.left[d.Counter] += d.Amount
	}
}

// TakeIDs allocates those of some devices that the inventory has.
func (u *Use) TakeIDs(ids []string) {
	for _, id := range ids {
		if i, known := u.of.byID[id]; known {
			u.Take(i)
		}
	}
}

// Overbooked reports whether any of some devices is allocated twice, or overlaps another that is allocated.
func (u *Use) Overbooked(ids []string) bool {
	return slices.ContainsFunc(ids, func(id string) bool {
		i, known := u.of.byID[id]
		return known && (u.taken[i] > 1 || slices.ContainsFunc(u.of.Devices[i].Draws, func(d Draw) bool { return u.left[d.Counter] < 0 }))
	})
}

// FreeOn counts the instances of a GPU that can still be allocated.
func (u *Use) FreeOn(gpu int) (n int) {
	for i, d := range u.of.Devices {
		if d.GPU == gpu && d.Kind == Instance && u.Free(i) {
			n++
		}
	}
	return n
}
