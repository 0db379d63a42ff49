package cluster

import (
	"gangline.dev/gangline/pkg/devices"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/topology"
)

// This file has what the allocators share about the devices of ResourceClaims.

// Why a node refuses a member for the way in which it asks for GPUs.
const (
	NoGPUsForClaims   = "no GPUs for ResourceClaims"
	GPUsOnlyForClaims = "GPUs only for ResourceClaims"
)

// roomsKept bounds the answers that a node remembers.
const roomsKept = 128

// claimed is the use of a node's inventory by its occupants, and the answers that follow from it.
type claimed struct {
	use   *devices.Use
	rooms map[roomQuestion]int
}

type roomQuestion struct {
	stock Stock
	ask   Ask
}

func (n *Node) claimed() *claimed {
	if n.state.claimed == nil {
		n.state.claimed = &claimed{use: n.Inventory.NewUse()}
		for _, o := range n.state.occupants {
			n.state.claimed.use.TakeIDs(o.Devices)
		}
	}
	return n.state.claimed
}

// remembered returns the room for an ask, which is worked out once for each state of a node.
func (s Stock) remembered(ask *Ask, workOut func() int) int {
	c, question := s.Node.claimed(), roomQuestion{s, *ask}
	room, known := c.rooms[question]
	if !known {
		if c.rooms == nil || len(c.rooms) >= roomsKept {
			c.rooms = map[roomQuestion]int{}
		}
		room = workOut()
		c.rooms[question] = room
	}
	return room
}

// refuses says why a node could never give a member its devices, because of how they are asked for.
func (n *Node) refuses(d gang.Devices) string {
	claimed := d.Claim.Count(devices.Whole) + d.Claim.Count(devices.Instance)
	switch {
	case claimed > 0 && n.Delivery == ByPlugin:
		return NoGPUsForClaims
	case claimed < d.Count && n.Delivery == ByClaim, claimed == 0 && d.Class == gang.SharedGPU && n.Delivery != ByPlugin:
		return GPUsOnlyForClaims
	case d.Claim == nil:
		return ""
	}
	return d.Claim.Select(n.Inventory).Refusal
}

// takesFromInventory reports whether a member needs devices of the node that its GPUs do not stand for.
func (n *Node) takesFromInventory(d gang.Devices) bool {
	return d.Claim != nil && n.Inventory != nil && (!d.Claim.Plain() || n.Wiring == nil)
}

// Serves reports whether a member can have all that it claims, with these GPUs of the node.
func (n *Node) Serves(d gang.Devices, gpus topology.Set) bool {
	if refusal := n.refuses(d); refusal != "" || d.Claim == nil || n.Inventory == nil {
		return refusal == ""
	}
	_, ok := d.Claim.Allocate(n.claimed().use, gpus)
	return ok
}

// Shortage says what keeps more members with a claim off a node that has GPUs for them.
func (n *Node) Shortage(d gang.Devices) string {
	if refusal := n.refuses(d); refusal != "" || d.Claim == nil || n.Inventory == nil {
		return refusal
	}
	_, scarcest := d.Claim.Most(n.claimed().use)
	if len(d.Claim.Constraints) > 0 {
		return "no free devices that meet the constraints of its claim"
	}
	return "too few free devices for the request " + scarcest.Name
}

func (o *Occupant) overbooked() bool {
	return len(o.Devices) > 0 && o.host.Inventory != nil && o.host.claimed().use.Overbooked(o.Devices)
}
