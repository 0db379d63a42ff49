package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/gputopology"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
)

// The states of a GPU.
const (
	Free        = "Free"
	Held        = "Held"
	Shared      = "Shared"
	Unavailable = "Unavailable"
	// Idle is a GPU that works and that nothing holds, but that no pod can get now. Its Note says why.
	Idle = "Idle"
)

// Node is a machine, and who holds its GPUs.
type Node struct {
	Name   string `json:"name"`
	Model  string `json:"model,omitempty"`
	Fabric string `json:"fabric,omitempty"`
	Clique string `json:"clique,omitempty"`
	// Domains names the node's domain at each level of the network that is known.
	Domains map[string]string `json:"domains,omitempty"`
	// Closed is Cordoned, NotReady or Avoided if no pod is sent there now.
	Closed string `json:"closed,omitempty"`
	// Tainted is true if only pods with a toleration of their own may go there.
	Tainted bool `json:"tainted,omitempty"`
	// Delivery is as in the GangQueue: empty unless DRA serves the node.
	Delivery string `json:"delivery,omitempty"`
	// TotalGPUs counts the GPUs whether they work or not.
	TotalGPUs int `json:"totalGPUs"`
	// FreeGPUs and IdleGPUs count those in the states Free and Idle. A closed node has no free ones.
	FreeGPUs int `json:"freeGPUs"`
	IdleGPUs int `json:"idleGPUs,omitempty"`
	// LargestLinked is the largest set of free GPUs that NVLink connects.
	LargestLinked []int `json:"largestLinked,omitempty"`
	// GPUs is empty where the wiring is not known. Unplaced has the gangs that hold GPUs by count.
	GPUs     []GPU    `json:"gpus,omitempty"`
	Unplaced []Holder `json:"unplaced,omitempty"`
	// Bookings are those that have not ended, the first to start first. A booked GPU counts as free.
	Bookings []Booking `json:"bookings,omitempty"`

	// Machine and Wiring are nil where GPUs is empty.
	Machine *topology.Machine `json:"-"`
	Wiring  *topology.Wiring  `json:"-"`
}

// GPU is one GPU of a node.
type GPU struct {
	Index     int    `json:"index"`
	State     string `json:"state"`
	MemoryGiB int    `json:"memoryGiB,omitempty"`
	// Split is true of a shared GPU whose parts are MIG instances. It may have no holders.
	Split bool `json:"split,omitempty"`
	// Holders may be empty for a held GPU, where the GangQueue has no room to list its gang.
	Holders []Holder `json:"holders,omitempty"`
	// Fault is also set for a usable GPU that has lost links.
	Fault string `json:"fault,omitempty"`
	// Note says why the GPU is idle, or why it is held though it has no holders.
	Note string `json:"note,omitempty"`
	// ReservedFor names the waiting gangs for which the GPU is kept, like Holder.Gang.
	ReservedFor []string `json:"reservedFor,omitempty"`
}

// Holder is a gang, or a pod of another scheduler, that holds a GPU.
type Holder struct {
	// Gang is named like "train/bert", or like "other-3f2a1b9c" if the caller may not read it.
	Gang  string `json:"gang"`
	Owner string `json:"owner,omitempty"`
	// Running is the gang's entry in the queue. It is nil for a pod that only the node's agent lists.
	Running *v1alpha1.RunningGang `json:"-"`
	// MemoryGiB is the size of a share, or 0 for the whole GPU.
	MemoryGiB int `json:"memoryGiB,omitempty"`
	// Kept is true if no pod of the gang is there, and the place is only kept for one.
	Kept bool `json:"kept,omitempty"`
}

// SetOf returns the set of those indexes that a machine can have.
func SetOf[T int | int32](indexes []T) (s topology.Set) {
	for _, i := range indexes {
		if i >= 0 && i < topology.MaxGPUs {
			s |= topology.SetOf(int(i))
		}
	}
	return s
}

// Nodes returns the nodes of Queue.Nodes, in the same order. It needs Queue and Topologies.
func (s *Snapshot) Nodes() []Node {
	nodes := make([]Node, len(s.Queue.Nodes))
	for i := range nodes {
		nodes[i] = s.node(&s.Queue.Nodes[i])
	}
	byName := ByName(nodes)
	s.Calendar.addTo(byName, s.Now)
	for i := range s.Queue.Running {
		g := &s.Queue.Running[i]
		occupied := Occupied(g)
		for at, place := range slices.Concat(occupied, g.KeptPlaces) {
			if n := byName[place.Node]; n != nil {
				n.addHolder(g, place, at >= len(occupied))
			}
		}
	}
	for i := range s.Queue.Waiting {
		if g := &s.Queue.Waiting[i]; g.Reservation != nil {
			for _, place := range g.Reservation.Places {
				if n := byName[place.Node]; n != nil {
					n.reserve(GangName(&g.GangSummary), place)
				}
			}
		}
	}
	for i := range nodes {
		nodes[i].addAgentsHolders(s.Topologies[nodes[i].Name], s.Names)
		nodes[i].noteUnknownHolders()
	}
	return nodes
}

func (s *Snapshot) node(use *v1alpha1.NodeUse) Node {
	n := Node{Name: use.Name, Clique: use.Clique, Closed: use.Closed, Delivery: use.Delivery, TotalGPUs: int(use.GPUs), FreeGPUs: int(use.FreeGPUs), Domains: map[string]string{}}
	// Kubernetes taints a node when it is cordoned or not ready, which need not be said twice.
	n.Tainted = use.Tainted && use.Closed == ""
	if n.Closed != "" {
		n.FreeGPUs, n.IdleGPUs = 0, n.FreeGPUs
	}
	for i, domain := range use.Domains {
		if domain != "" && i < len(s.Queue.Levels) {
			n.Domains[s.Queue.Levels[i]] = domain
		}
	}
	t := s.Topologies[n.Name]
	if t == nil || len(t.Spec.GPUs) == 0 {
		return n
	}
	m, err := gputopology.Machine(&t.Spec)
	if err != nil || int(use.FreeGPUs) > len(use.Free) {
		// The scheduler cannot read the wiring or has not seen it yet, and uses the node's GPUs by count.
		return n
	}
	n.Machine, n.Wiring, n.TotalGPUs = m, s.wirings.Of(m), len(m.GPUs)
	n.Model, n.Fabric = cmp.Or(t.Status.Model, m.GPUs[0].Model), m.Fabric()
	for i, g := range m.GPUs {
		n.GPUs = append(n.GPUs, GPU{Index: i, State: Held, MemoryGiB: gputopology.WholeGiB(g.MemoryMiB)})
	}
	// The agent may have reported a fault since the scheduler listed the GPU as free.
	unavailable := n.markFaults(t, SetOf(use.Split))
	unavailable |= n.markOffer(use)
	n.markFree(SetOf(use.Free)&topology.FirstN(len(m.GPUs))&^unavailable, use)
	return n
}

// markFaults returns the GPUs that are unavailable. MIG mode is no fault of a GPU whose instances are offered.
func (n *Node) markFaults(t *v1alpha1.GPUTopology, split topology.Set) (unavailable topology.Set) {
	for i, g := range t.Spec.GPUs {
		if g.UUID == "" {
			n.GPUs[i].Fault, unavailable = "its UUID is not known", unavailable|topology.SetOf(i)
		}
	}
	for at, f := range slices.Concat(t.Status.Degraded, t.Status.Unavailable) {
		if gpu := n.gpu(f.Index); gpu != nil && (f.Reason != v1alpha1.ReasonMIG || !split.Has(gpu.Index)) {
			gpu.Fault = f.Message
			if !strings.HasPrefix(f.Message, f.Reason) {
				gpu.Fault = strings.TrimSuffix(f.Reason+": "+f.Message, ": ")
			}
			if at >= len(t.Status.Degraded) {
				unavailable |= topology.SetOf(gpu.Index)
			}
		}
	}
	for i := range unavailable.All() {
		n.GPUs[i].State = Unavailable
	}
	return unavailable
}

// markOffer returns the further GPUs that no pod can get whole.
func (n *Node) markOffer(use *v1alpha1.NodeUse) (marked topology.Set) {
	split, tainted := SetOf(use.Split), SetOf(use.TaintedGPUs)
	marked = (split | tainted | SetOf(use.Unoffered)) & topology.FirstN(len(n.GPUs))
	for i := range marked.All() {
		switch gpu := &n.GPUs[i]; {
		case gpu.State == Unavailable:
		case split.Has(i):
			gpu.State, gpu.Split = Shared, true
		case tainted.Has(i):
			gpu.State, gpu.Fault = Unavailable, "Tainted: it has a device taint"
		default:
			gpu.State, gpu.Fault = Unavailable, "Not offered: the node's ResourceSlices lack it"
		}
	}
	return marked
}

// markFree divides the GPUs that nothing holds into free and idle ones, and counts them. Where the
// kubelet admits fewer than there are, any of them may be taken, so the best linked are called free.
func (n *Node) markFree(unheld topology.Set, use *v1alpha1.NodeUse) {
	free := unheld
	if n.FreeGPUs <= 0 {
		free = 0
	} else if n.FreeGPUs < unheld.Len() {
		free, _ = n.Wiring.Pick(unheld, topology.Ask{GPUs: n.FreeGPUs})
	}
	n.FreeGPUs, n.IdleGPUs = free.Len(), (unheld &^ free).Len()
	for i := range free.All() {
		n.GPUs[i].State = Free
	}
	for i := range (unheld &^ free).All() {
		n.GPUs[i].State, n.GPUs[i].Note = Idle, explain.WhyIdle(n.Closed, int(use.GPUs), n.TotalGPUs)
	}
	if size := n.Wiring.Largest(free, topology.Connected); size > 0 {
		best, _ := n.Wiring.Pick(free, topology.Ask{GPUs: size, Need: topology.Connected})
		n.LargestLinked = slices.Collect(best.All())
	}
}

func (n *Node) gpu(index int32) *GPU {
	if index < 0 || int(index) >= len(n.GPUs) {
		return nil
	}
	return &n.GPUs[index]
}

func (n *Node) addHolder(g *v1alpha1.RunningGang, place v1alpha1.Place, kept bool) {
	holder := Holder{Gang: GangName(&g.GangSummary), Owner: g.Owner, Running: g, Kept: kept}
	if place.Unnamed > 0 || n.Wiring == nil && len(place.GPUs)+len(place.Shares) > 0 {
		n.Unplaced = append(n.Unplaced, holder)
	}
	for _, i := range place.GPUs {
		if gpu := n.gpu(i); gpu != nil {
			gpu.Holders = append(gpu.Holders, holder)
		}
	}
	for _, share := range place.Shares {
		if gpu := n.gpu(share.GPU); gpu != nil {
			holder.MemoryGiB = int(share.MemoryGiB)
			gpu.Holders = append(gpu.Holders, holder)
			if gpu.State == Held {
				gpu.State, gpu.Split = Shared, n.Delivery != ""
			}
		}
	}
}

func (n *Node) reserve(gang string, place v1alpha1.Place) {
	kept := SetOf(place.GPUs)
	for _, share := range place.Shares {
		kept |= SetOf([]int32{share.GPU})
	}
	for i := range (kept & topology.FirstN(len(n.GPUs))).All() {
		n.GPUs[i].ReservedFor = append(n.GPUs[i].ReservedFor, gang)
	}
}

// noteUnknownHolders explains the held GPUs that have no holders. For a pod whose GPUs are not named,
// the scheduler keeps clear of those that the pod most likely has.
func (n *Node) noteUnknownHolders() {
	note := "a pod that is not listed"
	if len(n.Unplaced) > 0 {
		note = "probably a pod whose GPUs are not known"
	}
	for i := range n.GPUs {
		if gpu := &n.GPUs[i]; gpu.State == Held && len(gpu.Holders) == 0 {
			gpu.Note = note
		}
	}
}

// addAgentsHolders names the pods that only the kubelet knows, such as static ones.
func (n *Node) addAgentsHolders(t *v1alpha1.GPUTopology, names *Names) {
	for i := range n.GPUs {
		for _, h := range t.Status.Holders {
			if gpu := &n.GPUs[i]; gpu.State == Held && len(gpu.Holders) == 0 && slices.Contains(h.GPUs, n.Machine.GPUs[i].UUID) {
				gpu.Holders = []Holder{{Gang: Unnamed(h.UID)}}
				if pod := names.Pods[h.UID]; pod != nil {
					gpu.Holders[0].Gang = pod.Namespace + "/" + pod.Name
				}
			}
		}
	}
}

// Omissions has a sentence on the lists of the GangQueue that were too long to publish whole, if any was.
func (s *Snapshot) Omissions() []string {
	var parts []string
	note := func(listed int, all int32, what string) {
		if listed < int(all) {
			parts = append(parts, fmt.Sprintf("%d of %d %s", listed, all, what))
		}
	}
	note(len(s.Queue.Waiting), s.Queue.WaitingGangs, "waiting gangs")
	note(len(s.Queue.Running), s.Queue.RunningGangs, "running gangs")
	note(len(s.Queue.Nodes), s.Queue.GPUNodes, "nodes")
	if len(parts) == 0 {
		return nil
	}
	return []string{"The scheduler has room to publish only " + strings.Join(parts, " and ") + "."}
}
