package cluster

import (
	"slices"
	"strings"

	"gangline.dev/gangline/pkg/devices"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
)

// Delivery is how a node's GPUs reach pods.
type Delivery uint8

const (
	// ByPlugin is through a device plugin, to pods that ask for a number of GPUs.
	ByPlugin Delivery = iota
	// ByClaim is through DRA, and only to pods with ResourceClaims.
	ByClaim
	// ByClaimOrCount is through DRA, which also serves pods that ask for a number of GPUs.
	ByClaimOrCount
)

// Node is a machine as the planner sees it.
type Node struct {
	Name string
	// Allocatable is how many GPUs the kubelet offers.
	Allocatable int
	Model       string
	// Wiring is nil if it is not known. Such a node's GPUs are used by count, and last.
	Wiring *topology.Wiring
	// Awaited is true for a new node whose wiring is expected soon. No member gets its GPUs meanwhile.
	Awaited bool
	// UUIDs names each GPU of the wiring.
	UUIDs []string
	// Unavailable are the GPUs that no new member may get, and Fault says why.
	Unavailable topology.Set
	Fault       string
	// Clique names the node's multi-node NVLink domain, if it has one.
	Clique string
	// Domains names the node's domain at each network level, or has "" where that is not known.
	Domains []string
	// MemoryGiB has each GPU's memory, and MaxShares is how many members may share one GPU. Where
	// that is 0, none may.
	MemoryGiB []int
	MaxShares int
	// Inventory is the devices that the node offers to ResourceClaims, or nil.
	Inventory *devices.Inventory
	// Delivery says how its GPUs are asked for. Split has those that are only offered as MIG instances.
	Delivery Delivery
	Split    topology.Set
	// Resources are those beside GPUs in which users' shares of the cluster are measured.
	Resources quota.Resources

	state nodeState
}

// nodeState is what a cluster knows of its own copy of a node.
type nodeState struct {
	known bool
	// free is the usable GPUs without an occupant, and freeCount how many of them the kubelet admits.
	// shared is the usable GPUs that only shares are on.
	free, shared topology.Set
	freeCount    int
	held         []heldPlace
	booked       []bookedPlace
	occupants    []*Occupant
	path         [Levels]*Domain
	// claimed is worked out when it is first needed after a change. Bare is the node without occupants.
	claimed *claimed
	bare    *Node
}

// Known is false for a node that occupants or holds name, but that was never set or has been removed.
func (n *Node) Known() bool { return n.state.known }

// Domain returns the node's domain at a level, or nil if the node is not known.
func (n *Node) Domain(level int) *Domain { return n.state.path[level] }

// Installed counts the node's GPUs, whether they work or not.
func (n *Node) Installed() int {
	if n.Wiring == nil {
		return n.Allocatable
	}
	return len(n.UUIDs)
}

// Usable returns the GPUs that are not out of use.
func (n *Node) Usable() topology.Set { return topology.FirstN(len(n.UUIDs)) &^ n.Unavailable }

// Connected reports whether NVLink joins all of some GPUs.
func (n *Node) Connected(gpus topology.Set) bool {
	return n.Wiring != nil && n.Wiring.Rate(gpus).Linkage != topology.Unlinked
}

// Stock returns the node's free devices, whether they are held or not.
func (n *Node) Stock() Stock {
	return Stock{Node: n, Free: n.state.free, Shared: n.state.shared, Count: n.state.freeCount}
}

// Emptied returns the node's stock as if it had no occupants.
func (n *Node) Emptied() Stock {
	if n.Inventory == nil {
		return Stock{Node: n, Free: n.Usable(), Count: n.Allocatable}
	}
	if n.state.bare == nil {
		bare := *n
		bare.state = nodeState{known: true}
		bare.recount()
		n.state.bare = &bare
	}
	return n.state.bare.Stock()
}

// Full reports whether the node has no device left for anybody. On a busy cluster most have none.
func (n *Node) Full() bool { return n.state.freeCount == 0 && n.state.shared == 0 }

// Charge returns what a member counts as on some GPUs of the node, or the least if none are given.
func (n *Node) Charge(m *gang.Member, gpus topology.Set) quota.Charge {
	return quota.Charge{User: m.Owner, Resources: n.allocator(m.Devices.Class).charge(n, m, gpus), Model: n.Model}
}

// SetOf returns those of the named GPUs that the node has.
func (n *Node) SetOf(uuids []string) (gpus topology.Set) {
	for _, uuid := range uuids {
		if i := slices.Index(n.UUIDs, uuid); i >= 0 {
			gpus |= topology.SetOf(i)
		}
	}
	return gpus
}

// UUIDsOf names some of the node's GPUs.
func (n *Node) UUIDsOf(gpus topology.Set) (uuids []string) {
	for i := range gpus.All() {
		uuids = append(uuids, n.UUIDs[i])
	}
	return uuids
}

func (n *Node) recount() {
	free, used, unnamed := n.Usable()&^n.Split, 0, 0
	var whole topology.Set
	for _, o := range n.state.occupants {
		free &^= o.gpus
		if d := &o.Member.Devices; d.Class != gang.SharedGPU {
			whole |= o.gpus
			used += max(d.Count, o.gpus.Len())
			unnamed += max(0, d.Count-o.gpus.Len())
		}
	}
	n.state.shared = n.Usable() &^ free &^ whole
	count := max(0, n.Allocatable-used)
	if n.Wiring != nil {
		if unnamed > 0 {
			// The agent gives a pod without named GPUs the best free set, so keep clear of that one.
			guess, ok := n.Wiring.Pick(free, topology.Ask{GPUs: unnamed})
			if !ok {
				guess = free
			}
			free &^= guess
		}
		count = min(count, free.Len())
	}
	for _, d := range n.state.path {
		if d != nil {
			d.FreeCount += count - n.state.freeCount
		}
	}
	n.state.free, n.state.freeCount, n.state.claimed = free, count, nil
}

// Nodes is the nodes of a cluster.
type Nodes struct {
	byName map[string]*Node
	sorted []*Node
	// capacity adds up their GPUs and Resources.
	capacity quota.Resources
}

// All returns the known nodes, by name.
func (ns *Nodes) All() []*Node { return ns.sorted }

// Get returns a node, known or not, or nil.
func (ns *Nodes) Get(name string) *Node { return ns.byName[name] }

// DominantShare returns the largest part that some usage is of any of the nodes' resources.
func (ns *Nodes) DominantShare(used quota.Resources) (share float64) {
	for name, all := range ns.capacity {
		if all > 0 {
			share = max(share, float64(used[name])/float64(all))
		}
	}
	return share
}

// ShareOfGPUs returns the part that so many GPUs are of the nodes'.
func (ns *Nodes) ShareOfGPUs(gpus float64) float64 {
	return 1000 * gpus / float64(max(ns.capacity[quota.GPU], 1000))
}

func (ns *Nodes) ensure(name string) *Node {
	n := ns.byName[name]
	if n == nil {
		n = &Node{Name: name}
		ns.byName[name] = n
	}
	return n
}

func (ns *Nodes) forgetIfUnused(n *Node) {
	if !n.state.known && len(n.state.occupants) == 0 && len(n.state.held) == 0 {
		delete(ns.byName, n.Name)
	}
}

func (ns *Nodes) replace(n *Node, spec Node, known bool) {
	at, listed := slices.BinarySearchFunc(ns.sorted, n.Name, func(n *Node, name string) int { return strings.Compare(n.Name, name) })
	if known && !listed {
		ns.sorted = slices.Insert(ns.sorted, at, n)
	} else if listed && !known {
		ns.sorted = slices.Delete(ns.sorted, at, at+1)
	}
	ns.capacity.Add(n.Resources, -1)
	ns.capacity.Add(spec.Resources, 1)
	ns.capacity[quota.GPU] += int64(spec.Allocatable-n.Allocatable) * 1000
	spec.state = n.state
	spec.state.known, spec.state.bare = known, nil
	*n = spec
}
