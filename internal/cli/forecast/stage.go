package forecast

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/place"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
)

// stage is the scheduler's cluster as the GangQueue tells of it, to try one owner's jobs on.
type stage struct {
	cluster *cluster.Cluster
	rules   *filters
	owner   string
	now     time.Time
}

// newStage leaves out the gangs that count as ended.
func (f *Forecast) newStage(owner quota.User, ended sets.Set[*v1alpha1.RunningGang]) *stage {
	q := &f.snapshot.Queue
	s := &stage{
		cluster: cluster.New(q.Levels), owner: owner.Name, now: f.snapshot.Now,
		rules: &filters{sight: f.sight, listed: f.listed, shapes: map[string]*shape{}, tried: map[string]quota.Resources{}},
	}
	for i := range f.nodes {
		s.cluster.SetNode(describe(&f.nodes[i], &q.Nodes[i]))
	}
	// A pod without GPUs may go to a node that has none, which the GangQueue does not list.
	for _, name := range slices.Sorted(maps.Keys(f.sight.Nodes)) {
		if f.listed[name].NodeUse == nil {
			s.cluster.SetNode(cluster.Node{Name: name})
		}
	}
	s.cluster.SetBookings(bookingsOf(f.snapshot))
	o := occupier{cluster: s.cluster}
	var gone []string
	for i := range q.Running {
		g := &q.Running[i]
		occupied, kept := o.putPlaces(view.Occupied(g), f.nodes, f.listed), o.putPlaces(g.KeptPlaces, f.nodes, f.listed)
		if ended.Has(g) {
			gone = append(append(gone, occupied...), kept...)
		} else if g == f.released {
			gone = append(gone, kept...)
		}
	}
	for i := range f.nodes {
		o.putUnlisted(&f.nodes[i], &q.Nodes[i])
	}
	for _, id := range gone {
		s.cluster.Remove(id)
	}
	for _, h := range f.holds {
		s.cluster.AddHold(h.places)
	}
	f.snapshot.Charge(s.cluster.Ledger(), owner)
	f.refund(s.cluster.Ledger(), owner)
	for _, p := range f.held {
		s.occupy(p)
	}
	return s
}

// refund takes the whole GPUs of the released places off their owner's use.
func (f *Forecast) refund(ledger *quota.Ledger, owner quota.User) {
	if f.released == nil {
		return
	}
	for _, p := range f.released.KeptPlaces {
		if use := f.listed[p.Node]; use.NodeUse != nil {
			// The published use may lag behind the queue.
			gpus := min(int64(len(p.GPUs)+int(p.Unnamed))*1000, ledger.Used(owner)[quota.GPU])
			ledger.Remove(quota.Charge{User: owner, Resources: quota.Resources{quota.GPU: gpus}, Model: f.nodes[use.index].Model})
		}
	}
}

func (s *stage) occupy(p *gang.Plan) {
	s.cluster.Occupy(p)
	for _, a := range p.Assignments {
		addLoad(s.rules.tried, a.Node, a.Member.Charge, 1)
	}
}

// fit places as many of a job's pods as would start, beside the bookings and the holds that the rules heed.
func (s *stage) fit(j *Job) *gang.Plan {
	txn := s.cluster.Begin(s.rules)
	txn.Rights = s.rules.holds.rights()
	txn.Rights.Stay = s.cluster.StayOf(j.whole(), s.now)
	plan, _ := place.Place(txn, place.Request{Gang: j.whole(), Patient: true, Extras: true})
	return plan
}

// preview is fit without holds and bookings, and says why there is no plan.
func (s *stage) preview(j *Job) (*gang.Plan, *gang.Reason) {
	return place.Preview(s.cluster, j.whole(), s.rules, true)
}

// withoutHeldOutExtras returns a job without the pods above its minimum that would wait for NVLink.
// The planner settles for less if all the pods could never be linked at once. But extras, and pods
// that stand alone, come to the scheduler one by one, and each holds out if it could be linked by itself.
func (s *stage) withoutHeldOutExtras(j *Job) *Job {
	needed := j.needed()
	at := slices.IndexFunc(j.group.Waiting[len(needed):], func(m *gang.Member) bool { return m.Devices.GPUs() > 1 })
	if j.gang.NVLink != gang.Preferred || at < 0 {
		return j
	}
	linked := *j
	linked.gang.NVLink = gang.Required
	if s.fit(&linked) != nil {
		return &linked
	}
	linked.group.Waiting, linked.group.Need = j.group.Waiting[len(needed)+at:][:1], 1
	if _, reason := s.preview(&linked); reason != nil && reason.Cause == gang.NeverLinked {
		return j
	}
	return j.first(len(needed))
}

// occupier puts what the GangQueue says is held into a cluster.
type occupier struct {
	cluster *cluster.Cluster
	count   int
}

func (o *occupier) put(node string, devices gang.Devices, gpus topology.Set) (id string) {
	o.count++
	id = strconv.Itoa(o.count)
	o.cluster.Put(cluster.Occupant{Place: gang.Place{Member: &gang.Member{ID: id, Devices: devices}, Node: node, UUIDs: namesOf(gpus)}})
	return id
}

func (o *occupier) putPlaces(places []v1alpha1.Place, nodes []view.Node, listed map[string]listedNode) (ids []string) {
	for _, p := range places {
		use := listed[p.Node]
		if use.NodeUse == nil {
			continue
		}
		n := &nodes[use.index]
		if n.Wiring == nil {
			if count := len(p.GPUs) + int(p.Unnamed); count > 0 {
				ids = append(ids, o.put(n.Name, gang.DevicesFor(count, 0), 0))
			}
			continue
		}
		// Unnamed GPUs of a node with a wiring are left to putUnlisted, since it is not known which they free.
		has := topology.FirstN(len(n.GPUs))
		if len(p.GPUs) > 0 {
			ids = append(ids, o.put(n.Name, gang.DevicesFor(len(p.GPUs), 0), view.SetOf(p.GPUs)&has))
		}
		for _, share := range p.Shares {
			ids = append(ids, o.put(n.Name, gang.DevicesFor(0, int(share.MemoryGiB)), view.SetOf([]int32{share.GPU})&has))
		}
	}
	return ids
}

// putUnlisted takes the GPUs of a node that are neither free nor held by a listed gang.
func (o *occupier) putUnlisted(n *view.Node, use *v1alpha1.NodeUse) {
	var unlisted topology.Set
	for _, gpu := range n.GPUs {
		if gpu.State == view.Held && !slices.ContainsFunc(gpu.Holders, func(h view.Holder) bool { return h.Running != nil }) {
			unlisted |= topology.SetOf(gpu.Index)
		}
	}
	if unlisted != 0 {
		o.put(n.Name, gang.DevicesFor(unlisted.Len(), 0), unlisted)
	}
	if surplus := o.cluster.Nodes.Get(n.Name).Stock().Count - int(use.FreeGPUs); surplus > 0 {
		o.put(n.Name, gang.DevicesFor(surplus, 0), 0)
	}
}

// namesOf gives GPUs their indexes for UUIDs.
func namesOf(gpus topology.Set) (names []string) {
	for i := range gpus.All() {
		names = append(names, strconv.Itoa(i))
	}
	return names
}

// describe names each GPU by its index.
func describe(n *view.Node, use *v1alpha1.NodeUse) cluster.Node {
	spec := cluster.Node{Name: n.Name, Allocatable: int(use.GPUs), Model: n.Model, Wiring: n.Wiring, Clique: n.Clique, Domains: use.Domains, MaxShares: int(use.MaxShares)}
	for _, gpu := range n.GPUs {
		spec.UUIDs, spec.MemoryGiB = append(spec.UUIDs, strconv.Itoa(gpu.Index)), append(spec.MemoryGiB, gpu.MemoryGiB)
		if slices.Contains(use.Split, int32(gpu.Index)) {
			spec.Split |= topology.SetOf(gpu.Index)
		}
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
