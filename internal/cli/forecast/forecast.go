// Package forecast asks the scheduler's planner what would happen to a job, on a cluster rebuilt
// from a view.Snapshot. It submits nothing and promises nothing: it sees less than the scheduler.
package forecast

import (
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/sets"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/lifecycle"
	"gangline.dev/gangline/pkg/gang/place"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
)

// Forecast tries jobs on one snapshot. It is not safe for concurrent use.
type Forecast struct {
	snapshot *view.Snapshot
	sight    Sight
	nodes    []view.Node
	byName   map[string]*view.Node
	// largestGPU is in GiB, and closed says why a node takes no pod.
	largestGPU int
	closed     map[string]string
	// held has the plans that later jobs must go round, and heldCharge the least that they are charged.
	held       []*gang.Plan
	heldCharge quota.Resources
	// today is kept from one try to the next, which leaves it as it was. It is nil until needed.
	today *stage
	jobs  int
}

// stage is a cluster to try an owner's jobs on.
type stage struct {
	cluster *cluster.Cluster
	rules   *filters
	owner   string
}

func (s *stage) occupy(p *gang.Plan) {
	s.cluster.Occupy(p)
	for _, a := range p.Assignments {
		s.rules.Add(a.Member, a.Node)
	}
}

func (s *stage) plan(j *Job, t trial) (*gang.Plan, *gang.Reason) {
	s.rules.kept = t.kept
	if !t.unexplained || len(j.group.Waiting) == 0 {
		return place.Preview(s.cluster, j.whole(), s.rules, true)
	}
	plan, _ := place.Place(s.cluster.Begin(s.rules), place.Request{Gang: j.whole(), Patient: true, Extras: true})
	return plan, nil
}

// New needs a snapshot of view.Everything, after Join.
func New(s *view.Snapshot, sight Sight) *Forecast {
	nodes := s.Nodes()
	f := &Forecast{snapshot: s, sight: sight, nodes: nodes, byName: view.ByName(nodes), closed: map[string]string{}, heldCharge: quota.Resources{}}
	for i := range nodes {
		f.closed[nodes[i].Name] = closures[nodes[i].Closed]
		for _, gpu := range nodes[i].GPUs {
			f.largestGPU = max(f.largestGPU, gpu.MemoryGiB)
		}
	}
	return f
}

// Outcome is a plan or the reason that there is none.
type Outcome struct {
	Plan           *gang.Plan
	Cause, Message string
}

// Try says whether a job would start now.
func (f *Forecast) Try(j *Job) Outcome {
	return f.try(j, trial{})
}

// planOf is Try for a caller that needs no reason, which costs more to find than a plan.
func (f *Forecast) planOf(j *Job) *gang.Plan { return f.try(j, trial{unexplained: true}).Plan }

func (f *Forecast) try(j *Job, t trial) Outcome {
	if err := request.CheckGangSize(j.group.Need); err != nil {
		return Outcome{Cause: string(lifecycle.Blocked), Message: explain.Blocked(j.Name(), err)}
	}
	if have := len(j.group.Waiting); have < j.group.Need {
		return Outcome{Cause: "Incomplete", Message: explain.Incomplete(j.Name(), have, j.group.Need, 0)}
	}
	plan, reason := f.plan(j, t)
	if plan != nil {
		plan, reason = f.avoidReserved(j, plan)
	}
	if plan != nil || t.unexplained {
		return Outcome{Plan: plan}
	}
	return Outcome{Cause: string(reason.Cause), Message: f.snapshot.Names.Reveal(explain.Waiting(j.Name(), reason, f.snapshot.Now))}
}

// Hold keeps a plan's places from the jobs that are tried afterwards.
func (f *Forecast) Hold(p *gang.Plan) {
	f.held = append(f.held, p)
	for _, a := range p.Assignments {
		f.heldCharge.Add(a.Member.Devices.Charge(a.Member.Charge, f.largestGPU), 1)
	}
	if f.today != nil {
		f.today.occupy(p)
	}
}

// avoidReserved plans again if the plan uses a node that is kept for another gang.
func (f *Forecast) avoidReserved(j *Job, plan *gang.Plan) (*gang.Plan, *gang.Reason) {
	kept := map[string]string{}
	var hold *gang.HoldSummary
	for i := range f.snapshot.Queue.Waiting {
		w := &f.snapshot.Queue.Waiting[i]
		if !keepsFrom(w, j) {
			continue
		}
		for _, node := range w.Reservation.Nodes {
			kept[node] = "reserved"
		}
		if hold == nil && slices.ContainsFunc(plan.Assignments, func(a gang.Assignment) bool { return kept[a.Node] != "" && a.Member.Devices.Count > 0 }) {
			hold = &gang.HoldSummary{Gang: w.Namespace + "/" + w.Name, UID: string(w.UID), Nodes: w.Reservation.Nodes, Evicted: w.Reservation.Preempted}
			if start := w.Reservation.Start; start != nil {
				hold.Start = start.Time
			}
		}
	}
	if hold == nil {
		return plan, nil
	}
	if plan, _ := f.plan(j, trial{kept: kept, unexplained: true}); plan != nil {
		return plan, nil
	}
	return nil, &gang.Reason{Cause: gang.Reserved, Demand: j.Demand(), Hold: hold}
}

// trial is a change to the cluster that a job is tried on.
type trial struct {
	// ended has the running gangs that count as gone. With it, other pods' CPUs and memory and
	// the quotas are left out, since it is not known how much of them would come free.
	ended sets.Set[*v1alpha1.RunningGang]
	kept  map[string]string
	// unexplained is true if a failure needs no reason.
	unexplained bool
}

var closures = map[string]string{"Cordoned": "cordoned", "NotReady": "not ready", "Avoided": "avoided after failures"}

func (f *Forecast) plan(j *Job, t trial) (*gang.Plan, *gang.Reason) {
	if t.ended != nil {
		s := f.newStage(t.ended)
		s.rules.Load = nil
		return s.plan(j, t)
	}
	if refusal := f.overSharedLimit(j); refusal != nil {
		return nil, &gang.Reason{Cause: gang.OverQuota, Quota: refusal}
	}
	if f.today == nil || f.today.owner != j.owner.Name {
		f.today = f.newStage(nil)
		f.today.owner = j.owner.Name
		f.snapshot.Charge(f.today.cluster.Ledger(), j.owner)
	}
	return f.today.plan(j, t)
}

func (f *Forecast) newStage(ended sets.Set[*v1alpha1.RunningGang]) *stage {
	s := &stage{
		cluster: f.cluster(ended),
		rules:   &filters{Sight: f.sight, demands: map[string]*workload.Demand{}, closed: f.closed, tried: map[string]quota.Resources{}},
	}
	for _, p := range f.held {
		s.occupy(p)
	}
	return s
}

// overSharedLimit checks the limits that the owner shares with others or with a reservation, whose
// use the planner is not given.
func (f *Forecast) overSharedLimit(j *Job) *quota.Refusal {
	ask := quota.Resources{}
	// A share counts as the least that it could, which is on the largest GPU.
	for _, m := range j.needed() {
		ask.Add(m.Devices.Charge(m.Charge, f.largestGPU), 1)
	}
	for _, l := range f.snapshot.Standing(j.owner).Limits {
		a := l.Allowance
		a.Reserved = f.reservedOf(a, j)
		if a.Kind == quota.Total || a.Reserved > 0 {
			a.Used += f.heldCharge[a.Name] + a.Reserved
			if refusal := a.Check(ask); refusal != nil {
				return refusal
			}
		}
	}
	return nil
}

// reservedOf returns what other waiting gangs have reserved of a limit. The GangQueue tells only of
// their whole GPUs.
func (f *Forecast) reservedOf(a quota.Allowance, j *Job) (reserved int64) {
	if a.Name != quota.GPU {
		return 0
	}
	for i := range f.snapshot.Queue.Waiting {
		w := &f.snapshot.Queue.Waiting[i]
		if !keepsFrom(w, j) {
			continue
		}
		if w.Owner == a.Account || a.Kind == quota.Total && f.snapshot.Covers(a.Quota, w.Owner) {
			reserved += int64(w.GPUs) * 1000
		}
	}
	return reserved
}

// keepsFrom reports whether a waiting gang has a reservation that is in force, and is not the job itself.
func keepsFrom(w *v1alpha1.WaitingGang, j *Job) bool {
	return w.Reservation != nil && w.Reservation.From == nil && view.GangName(&w.GangSummary) != j.Name()
}

// cluster rebuilds the scheduler's state, without the gangs that have ended.
func (f *Forecast) cluster(ended sets.Set[*v1alpha1.RunningGang]) *cluster.Cluster {
	q := &f.snapshot.Queue
	c := cluster.New(q.Levels)
	occupants := 0
	occupy := func(n *view.Node, devices gang.Devices, gpus topology.Set) {
		occupants++
		o := cluster.Occupant{Place: gang.Place{Member: &gang.Member{ID: strconv.Itoa(occupants), Devices: devices}, Node: n.Name}}
		for i := range (gpus & topology.FirstN(len(n.GPUs))).All() {
			o.UUIDs = append(o.UUIDs, strconv.Itoa(i))
		}
		c.Put(o)
	}
	for i := range f.nodes {
		n, use := &f.nodes[i], &q.Nodes[i]
		c.SetNode(describe(n, use))
		// What is neither free nor held by a listed gang is held by one that is not listed.
		var unlisted topology.Set
		for _, gpu := range n.GPUs {
			if gpu.State == view.Held && !slices.ContainsFunc(gpu.Holders, func(h view.Holder) bool { return h.Running != nil }) {
				unlisted |= topology.SetOf(gpu.Index)
			}
		}
		if n.Wiring == nil && use.GPUs > use.FreeGPUs {
			occupy(n, gang.DevicesFor(int(use.GPUs-use.FreeGPUs), 0), 0)
		} else if unlisted != 0 {
			occupy(n, gang.DevicesFor(unlisted.Len(), 0), unlisted)
		}
	}
	for i := range q.Running {
		for _, p := range q.Running[i].Places {
			n := f.byName[p.Node]
			if ended.Has(&q.Running[i]) || n == nil || n.Wiring == nil {
				continue
			}
			if len(p.GPUs) > 0 {
				occupy(n, gang.DevicesFor(len(p.GPUs), 0), view.SetOf(p.GPUs))
			}
			for _, share := range p.Shares {
				occupy(n, gang.DevicesFor(0, int(share.MemoryGiB)), view.SetOf([]int32{share.GPU}))
			}
		}
	}
	// A pod without GPUs may go to a node that has none, which the GangQueue does not list.
	for _, name := range slices.Sorted(maps.Keys(f.sight.Nodes)) {
		if f.byName[name] == nil {
			c.SetNode(cluster.Node{Name: name})
		}
	}
	return c
}

// describe names each GPU by its index.
func describe(n *view.Node, use *v1alpha1.NodeUse) cluster.Node {
	spec := cluster.Node{Name: n.Name, Allocatable: int(use.GPUs), Model: n.Model, Wiring: n.Wiring, Clique: n.Clique, Domains: use.Domains, MaxShares: int(use.MaxShares)}
	for _, gpu := range n.GPUs {
		spec.UUIDs, spec.MemoryGiB = append(spec.UUIDs, strconv.Itoa(gpu.Index)), append(spec.MemoryGiB, gpu.MemoryGiB)
		if gpu.State == view.Unavailable {
			spec.Unavailable |= topology.SetOf(gpu.Index)
			spec.Fault = "GPU " + strconv.Itoa(gpu.Index) + " cannot be used (" + gpu.Fault + ")"
		}
	}
	if spec.Fault == "" {
		spec.Fault = "the kubelet offers " + strconv.Itoa(spec.Allocatable) + " of its " + strconv.Itoa(n.TotalGPUs) + " GPUs"
	}
	return spec
}
