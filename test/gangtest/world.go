// Package gangtest builds clusters and gangs for the tests of the packages below pkg/gang, and drives
// a queue on a clock of its own.
package gangtest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"gangline.dev/gangline/internal/machines"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/queue"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
)

// Epoch is when every World begins.
var Epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

var wirings topology.Wirings

const (
	// NodeCPUs is what each node has.
	NodeCPUs = 64
	// Milli is one GPU in a quota's unit.
	Milli = 1000
)

// World is a cluster and its queue, with a clock. It is their gang.Filters too, and counts CPUs.
type World struct {
	gang.NoFilters
	Cluster  *cluster.Cluster
	Queue    *queue.Queue
	Settings queue.Settings
	Now      time.Time
	// Taken has the CPUs of each node's occupants, and tried those that tries have added.
	Taken, tried      map[string]int64
	Tainted, Cordoned map[string]bool
	// Guarded has the disruption budget of a gang, and Reasons its last reason, by its key.
	Guarded map[string]gang.DisruptionBudget
	Reasons map[string]*gang.Reason
	// Stopped has the victims of the last Run.
	Stopped []gang.Victim
	// Made counts the gangs so far.
	Made int
	t    testing.TB
	// pools has each pool under the names of its nodes, and under each shape that selects it.
	pools map[string]*gang.Pool
	// movable has the movable gangs that have started, by key.
	movable map[string]*gang.Movable
}

// NewWorld returns one without nodes.
func NewWorld(t testing.TB, levels ...string) *World {
	w := &World{
		Cluster: cluster.New(levels), Now: Epoch, t: t, Taken: map[string]int64{}, tried: map[string]int64{},
		pools: map[string]*gang.Pool{}, Tainted: map[string]bool{}, Cordoned: map[string]bool{},
		Guarded: map[string]gang.DisruptionBudget{}, Reasons: map[string]*gang.Reason{}, movable: map[string]*gang.Movable{},
		Settings: queue.Settings{NVLinkWait: 10 * time.Minute, ReserveAfter: 5 * time.Minute, MaxGrace: 15 * time.Minute},
	}
	w.NewQueue()
	return w
}

// NewQueue replaces the queue with an empty one that has the world's Settings.
func (w *World) NewQueue() { w.Queue = queue.New(w.Cluster, w.Settings) }

// AddNodes names them n0, n1 and so on.
func (w *World) AddNodes(count int, machine string, edits ...func(*cluster.Node)) {
	for range count {
		n := NodeOf(fmt.Sprintf("n%d", len(w.Cluster.Nodes.All())), machine)
		for _, edit := range edits {
			edit(&n)
		}
		w.Cluster.SetNode(n)
	}
}

// Gang makes one group of members named key/0 and so on. Later gangs are a little younger.
func (w *World) Gang(key string, members, gpus int, options ...Option) *gang.Gang {
	w.Made++
	group := gang.Group{Need: members}
	for i := range members {
		m := &gang.Member{ID: fmt.Sprintf("%s/%d", key, i), Gang: key, Devices: gang.DevicesFor(gpus, 0), Owner: quota.User{Name: "user"}, Charge: quota.Resources{}}
		if gpus > 0 {
			m.Charge[quota.GPU] = int64(gpus) * Milli
		}
		group.Waiting = append(group.Waiting, m)
	}
	g := &gang.Gang{Key: key, Name: key, UID: key, Groups: []gang.Group{group}, Since: w.Now.Add(time.Duration(w.Made))}
	for _, o := range options {
		o(g)
	}
	return g
}

// Submit puts a new gang in line.
func (w *World) Submit(key string, members, gpus int, options ...Option) {
	w.Queue.Set(w.Gang(key, members, gpus, options...))
}

// Occupy starts a gang of one on exactly these GPUs.
func (w *World) Occupy(key, node string, gpus topology.Set, options ...Option) {
	g := w.Gang(key, 1, gpus.Len(), options...)
	p := gang.Place{Member: g.Waiting()[0], Node: node, UUIDs: w.Cluster.Nodes.Get(node).UUIDsOf(gpus)}
	w.Cluster.Start(&gang.Plan{Gang: g, Assignments: []gang.Assignment{{Place: p}}}, w.Now)
	w.Taken[node] += p.Member.Charge["cpu"]
	w.allowMoves(g)
}

// OccupyForeign puts a pod of another scheduler on exactly these GPUs. Its ID is the key.
func (w *World) OccupyForeign(key, node string, gpus topology.Set, options ...Option) {
	g := w.Gang(key, 1, gpus.Len(), options...)
	m := g.Waiting()[0]
	m.ID, m.Gang = key, ""
	place := gang.Place{Member: m, Node: node, UUIDs: w.Cluster.Nodes.Get(node).UUIDsOf(gpus)}
	w.Cluster.Put(cluster.Occupant{Place: place, Terms: &gang.Terms{Priority: g.Priority, Started: w.Now}})
	w.Taken[node] += m.Charge["cpu"]
}

// HeedAllHolds returns a transaction for a gang that may pass no hold but its own, and has the ledger
// count all reserved quota until done is called.
func HeedAllHolds(c *cluster.Cluster, filters gang.Filters, key string) (txn *cluster.Txn, done func()) {
	txn = c.Begin(filters)
	txn.Rights.Passes = func(h *gang.Hold) bool { return h.Gang == key }
	var outlook quota.Outlook
	for h := range c.Holds() {
		for _, p := range h.Places {
			if n := c.Nodes.Get(p.Node); n != nil && h.Kind == gang.Reservation && h.Gang != key {
				outlook.Reserved = append(outlook.Reserved, n.Charge(p.Member, n.SetOf(p.UUIDs)))
			}
		}
	}
	c.Ledger().Assume(outlook)
	return txn, func() { c.Ledger().Assume(quota.Outlook{}) }
}

// Fill starts gangs of one on all 8 GPUs of a node, named after the node and their first GPU.
func (w *World) Fill(node string, each int, options ...Option) {
	for i := 0; i < 8; i += each {
		w.Occupy(fmt.Sprintf("%s-%d", node, i), node, Span(i, i+each-1), options...)
	}
}

// Next is one round, after which the filters know of the plan, and members that are left over wait on.
func (w *World) Next() queue.Decision {
	d := w.Queue.Next(w.Now, w)
	for d.Unfinished {
		d = w.Queue.Next(w.Now, w)
	}
	for node, cpus := range w.tried {
		if cpus != 0 {
			w.t.Fatalf("a try left %d CPUs on %s", cpus, node)
		}
	}
	if d.Preemption != nil {
		w.noteStops(d.Preemption.Victims)
	}
	if d.Plan == nil {
		return d
	}
	w.allowMoves(d.Plan.Gang)
	for _, a := range d.Plan.Assignments {
		w.Taken[a.Node] += a.Member.Charge["cpu"]
	}
	rest := *d.Plan.Gang
	rest.Groups, rest.Resuming = nil, false
	for _, group := range d.Plan.Gang.Groups {
		group.Need, group.Waiting = 0, slices.DeleteFunc(slices.Clone(group.Waiting), func(m *gang.Member) bool { return w.Cluster.Roster.Get(m.ID) != nil })
		rest.Groups = append(rest.Groups, group)
	}
	w.Queue.Set(&rest)
	return d
}

// Run decides until nothing is left to decide. It returns the gangs that started, and with a minus
// the victims: a gang, or a member that goes alone. A gang that is moved has an arrow instead.
func (w *World) Run() string {
	var log []string
	w.Stopped = nil
	w.Pass(time.Second)
	for d := w.Next(); d != (queue.Decision{}); d = w.Next() {
		if d.Plan != nil {
			log = append(log, d.Plan.Gang.Key)
			continue
		}
		var victims []string
		for _, v := range d.Preemption.Victims {
			switch {
			case v.Grounds == gang.Extra || v.Grounds == gang.KeptPlace || v.Gang == "":
				victims = append(victims, "-"+v.Members[0].ID)
			case v.Grounds == gang.Moved:
				victims = append(victims, ">"+v.Gang)
			default:
				victims = append(victims, "-"+v.Gang)
			}
		}
		slices.Sort(victims)
		log = append(log, victims...)
	}
	for more := true; more; {
		var reasons map[string]*gang.Reason
		reasons, more = w.Queue.Explain(w.Now, w)
		maps.Copy(w.Reasons, reasons)
		if more && len(reasons) == 0 {
			w.t.Fatal("a gang that was left waiting fits")
		}
	}
	return strings.Join(log, " ")
}

// Expect fails the test unless Run returns this.
func (w *World) Expect(want string) {
	w.t.Helper()
	if got := w.Run(); got != want {
		w.t.Fatalf("the queue decided %q, want %q", got, want)
	}
}

// ExpectCause fails the test unless nothing is decided and a gang waits for this cause.
func (w *World) ExpectCause(key string, want gang.Cause) *gang.Reason {
	w.t.Helper()
	w.Expect("")
	if r := w.Reasons[key]; r == nil || r.Cause != want {
		w.t.Fatalf("%s waits for %+v, want %s", key, r, want)
	}
	return w.Reasons[key]
}

// Pass moves the clock on.
func (w *World) Pass(d time.Duration) { w.Now = w.Now.Add(d) }

// RemoveMember ends an occupant, if there is one with this ID.
func (w *World) RemoveMember(id string) {
	if o := w.Cluster.Roster.Get(id); o != nil {
		w.Taken[o.Node] -= o.Member.Charge["cpu"]
		w.Cluster.Remove(id)
	}
}

// Finish ends gangs, whether they run or wait.
func (w *World) Finish(keys ...string) {
	for _, key := range keys {
		for _, o := range slices.Clone(w.Cluster.Roster.Of(key)) {
			w.RemoveMember(o.Member.ID)
		}
		w.Queue.Delete(key)
	}
}

// Drain ends the occupants that are leaving.
func (w *World) Drain() {
	for o := range w.Cluster.Occupants() {
		if o.Leaving {
			w.RemoveMember(o.Member.ID)
		}
	}
}

// Where lists a gang's places, as in "n0:0-3 n1:4,5".
func (w *World) Where(key string) string {
	var places []string
	for _, o := range w.Cluster.Roster.Of(key) {
		places = append(places, o.Node+":"+o.GPUs().String())
	}
	return strings.Join(places, " ")
}

// NodeOf returns a node with the wiring of a built-in machine, and GPUs of 32 GiB.
func NodeOf(name, machine string) cluster.Node {
	m, _ := machines.BuiltIn(machine)
	n := cluster.Node{Name: name, Allocatable: len(m.GPUs), Model: m.GPUs[0].Model, Wiring: wirings.Of(m), MaxShares: 8, Resources: quota.Resources{"cpu": NodeCPUs}}
	for i := range m.GPUs {
		n.UUIDs, n.MemoryGiB = append(n.UUIDs, fmt.Sprintf("%s/%d", name, i)), append(n.MemoryGiB, 32)
	}
	return n
}

// InDomains is an edit for AddNodes.
func InDomains(names ...string) func(*cluster.Node) {
	return func(n *cluster.Node) { n.Domains = names }
}

// InClique is an edit for AddNodes.
func InClique(name string) func(*cluster.Node) { return func(n *cluster.Node) { n.Clique = name } }

// Span returns the GPUs from one index to another.
func Span(from, to int) topology.Set { return topology.FirstN(to+1) &^ topology.FirstN(from) }

// Guarantee returns so many GPUs for a quota's Guaranteed.
func Guarantee(gpus int64) *int64 { return new(gpus * Milli) }

// GPULimit returns a limit of so many GPUs.
func GPULimit(n int64) quota.Resources { return quota.Resources{quota.GPU: n * Milli} }

// OwnFloor returns the thousandths of a GPU that a user is guaranteed by themselves.
func OwnFloor(l *quota.Ledger, user string) int64 {
	if floors := l.Floors(quota.User{Name: user}); len(floors) > 0 && floors[0].Team == nil {
		return floors[0].GPUs
	}
	return 0
}
