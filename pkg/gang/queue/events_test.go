package queue_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/place"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
	. "gangline.dev/gangline/test/gangtest"
)

var users = []string{"a", "b", "c"}

// history drives a world at random, and keeps what an API server would: enough to start afresh.
type history struct {
	*World
	r        *rand.Rand
	specs    []cluster.Node
	quotas   []quota.Quota
	jobs     map[string]*gang.Gang
	keys     []string
	stored   map[string]cluster.Occupant
	outcomes map[string]int
}

func TestRulesHoldThroughRandomEvents(t *testing.T) {
	const rounds, events = 20, 5000
	outcomes := map[string]int{}
	for seed := range uint64(rounds) {
		h := &history{World: NewWorld(t, "rack"), r: rand.New(rand.NewPCG(seed, 4)), jobs: map[string]*gang.Gang{}, stored: map[string]cluster.Occupant{}, outcomes: outcomes}
		for i, machine := range []string{"dgx1-v100", "hgx-h100", "bridged-pairs"} {
			h.specs = append(h.specs, NodeOf(fmt.Sprint("n", i), machine))
			h.specs[i].Domains = []string{fmt.Sprint("r", i/2)}
		}
		h.restart()
		for event := range events {
			h.happen()
			if err := cmp.Or(h.comeToRest(), h.checkState()); err != nil {
				t.Fatalf("seed %d, event %d: %v", seed, event, err)
			}
		}
	}
	t.Log(outcomes)
	for _, outcome := range []string{"started", "reserved", "restart", string(gang.Extra), string(gang.Overrun), string(gang.LowerPriority), string(gang.Borrowed)} {
		if outcomes[outcome] < 20 {
			t.Errorf("only %d events led to %q", outcomes[outcome], outcome)
		}
	}
}

func (h *history) happen() {
	r := h.r
	h.Pass(time.Duration(r.IntN(60)) * time.Second)
	switch n := r.IntN(100); {
	case n < 40 && len(h.keys) < 10:
		h.submitAtRandom()
	case n < 72 && len(h.keys) > 0:
		// A running gang finishes, and a waiting one is deleted.
		at := r.IntN(len(h.keys))
		h.Finish(h.keys[at])
		maps.DeleteFunc(h.stored, func(_ string, o cluster.Occupant) bool { return o.Member.Gang == h.keys[at] })
		delete(h.jobs, h.keys[at])
		h.keys = slices.Delete(h.keys, at, at+1)
	case n < 90:
		h.endVictims()
	case n < 94:
		h.quotas = nil
		for _, user := range users[:r.IntN(4)] {
			h.quotas = append(h.quotas, quota.Quota{Name: user, Users: []string{user}, PerUser: GPULimit(r.Int64N(20)), Guaranteed: Guarantee(r.Int64N(9))})
		}
		h.quotas = append(h.quotas, quota.Quota{Name: "team", Users: users[1:], Total: GPULimit(8 + r.Int64N(16)), Models: map[string]int64{"H100": r.Int64N(12) * Milli}})
		h.Cluster.Ledger().SetQuotas(h.quotas)
		h.Queue.Retry()
	case n < 98:
		spec := &h.specs[r.IntN(len(h.specs))]
		spec.Unavailable = topology.Set(r.Uint32()&r.Uint32()&r.Uint32()) & topology.FirstN(8)
		spec.Allocatable = 8 - spec.Unavailable.Len()
		h.Cluster.SetNode(*spec)
	default:
		h.restart()
		h.outcomes["restart"]++
	}
}

func (h *history) submitAtRandom() {
	r, key := h.r, fmt.Sprint("g", h.Made)
	members, gpus, gib := 1+r.IntN(4), []int{1, 1, 2, 4, 8, 0}[r.IntN(6)], 0
	if gpus == 0 {
		gib = r.IntN(24)
	}
	g := h.Gang(key, members, gpus, Memory(gib), By(users[r.IntN(3)]), Priority(int32(r.IntN(3))), CPUs(r.Int64N(16)), NVLink(gang.Policy(r.IntN(3))),
		Runtime(time.Duration(r.IntN(3))*10*time.Minute), Within([]string{"", "", "", "rack", gang.WithinNode, gang.WithinNVLink}[r.IntN(6)]))
	if r.IntN(3) == 0 {
		g.Groups[0].Need = 1 + r.IntN(members)
	}
	h.jobs[key], h.keys = g, append(h.keys, key)
	h.requeue(key)
}

// requeue does the scheduler's part: it tells the core what a gang has and lacks. A victim is made
// again once it has ended.
func (h *history) requeue(key string) {
	whole := *h.jobs[key]
	whole.Groups = slices.Clone(whole.Groups)
	g := &whole.Groups[0]
	var placed []string
	g.Waiting = slices.DeleteFunc(slices.Clone(g.Waiting), func(m *gang.Member) bool {
		o, has := h.stored[m.ID]
		if has && !o.Leaving {
			placed = append(placed, m.ID)
		}
		return has
	})
	if terms, ok := h.Cluster.Terms.Of(key); ok {
		terms.Extras = placed[min(g.Need, len(placed)):]
		h.Cluster.SetTerms(key, terms)
	}
	g.Need = max(0, g.Need-len(placed))
	if g.Need > len(g.Waiting) {
		g.Waiting = nil
	}
	h.Queue.Set(&whole)
}

func (h *history) endVictims() {
	for _, id := range slices.Sorted(maps.Keys(h.stored)) {
		if o := h.stored[id]; o.Leaving && h.r.IntN(4) > 0 {
			h.RemoveMember(id)
			delete(h.stored, id)
			h.requeue(o.Member.Gang)
		}
	}
}

func (h *history) rebuild() *cluster.Cluster {
	c := cluster.New([]string{"rack"})
	c.Ledger().SetQuotas(h.quotas)
	// The order of a gang's occupants breaks ties between victims, so it must follow from the seed.
	for _, id := range slices.Sorted(maps.Keys(h.stored)) {
		c.Put(h.stored[id])
	}
	for _, spec := range h.specs {
		c.SetNode(spec)
	}
	return c
}

func (h *history) restart() {
	old := h.Cluster
	h.Cluster = h.rebuild()
	h.NewQueue()
	for _, key := range h.keys {
		if terms, ok := old.Terms.Of(key); ok {
			h.Cluster.SetTerms(key, terms)
		}
		h.requeue(key)
	}
}

var errSettled = fmt.Errorf("nothing is left to decide")

// comeToRest decides until the queue has no refresh ahead, which takes few unless holds undo each other.
func (h *history) comeToRest() error {
	for range 20 {
		for err := h.decide(); err != errSettled; err = h.decide() {
			if err != nil {
				return err
			}
		}
		at := h.Queue.NextRefresh()
		if at.IsZero() {
			return nil
		}
		h.Pass(max(0, at.Sub(h.Now)))
	}
	return fmt.Errorf("the queue does not come to rest")
}

func (h *history) decide() error {
	before := h.usage(false)
	switch d := h.Next(); {
	case d.Plan != nil:
		h.outcomes["started"]++
		for _, a := range d.Plan.Assignments {
			h.stored[a.Member.ID] = cluster.Occupant{Place: a.Place}
		}
		defer h.requeue(d.Plan.Gang.Key)
		return h.checkPlan(d.Plan)
	case d.Preemption != nil:
		err := h.checkEvictions(d.Preemption)
		for _, v := range d.Preemption.Victims {
			h.outcomes[string(v.Grounds)]++
			for _, m := range v.Members {
				o := h.stored[m.ID]
				o.Leaving = true
				h.stored[m.ID] = o
			}
		}
		for _, v := range d.Preemption.Victims {
			h.requeue(v.Gang)
		}
		after := h.usage(false)
		for _, user := range users {
			floor := OwnFloor(h.Cluster.Ledger(), user)
			if user != d.Preemption.Gang.Waiting()[0].Owner.Name && after[user] < min(floor, before[user]) {
				err = fmt.Errorf("%s was pushed from %d to %d, below the floor of %d", user, before[user], after[user], floor)
			}
		}
		return err
	}
	for hold := range h.Cluster.Holds() {
		if hold.Kind == gang.Reservation {
			h.outcomes["reserved"]++
		}
	}
	return errSettled
}

// usage adds up each user's thousandths of a GPU, and under "USER H100" those on that model.
func (h *history) usage(withLeaving bool) map[string]int64 {
	used := map[string]int64{}
	for _, o := range h.stored {
		if amount := int64(o.Member.Devices.GPUs()*Milli + o.Member.Devices.MemoryGiB*Milli/32); withLeaving || !o.Leaving {
			used[o.Member.Owner.Name] += amount
			if o.Node == "n1" {
				used[o.Member.Owner.Name+" H100"] += amount
			}
		}
	}
	return used
}

func (h *history) checkPlan(p *gang.Plan) error {
	if len(p.Assignments) < p.Gang.Need() {
		return fmt.Errorf("%s starts with %d of %d", p.Gang.Key, len(p.Assignments), p.Gang.Need())
	}
	m, used, onH100 := p.Gang.Waiting()[0], h.usage(true), false
	for _, a := range p.Assignments {
		onH100 = onH100 || a.Node == "n1"
		if a.GPUs&h.Cluster.Nodes.Get(a.Node).Unavailable != 0 || h.Taken[a.Node] > NodeCPUs || p.Gang.NVLink == gang.Required && m.Devices.GPUs() > 0 && a.Quality.Linkage == topology.Unlinked {
			return fmt.Errorf("%+v is no place for it", a)
		}
	}
	for _, q := range h.quotas {
		if user := m.Owner.Name; m.Devices.Count > 0 && slices.Contains(q.Users, user) {
			if q.PerUser != nil && used[user] > q.PerUser[quota.GPU] || q.Total != nil && used["b"]+used["c"] > q.Total[quota.GPU] ||
				q.Models != nil && onH100 && used[user+" H100"] > q.Models["H100"] {
				return fmt.Errorf("with %s, %v passes %+v", p.Gang.Key, used, q)
			}
		}
	}
	return nil
}

// checkEvictions asks a cluster built from scratch whether the victims are enough, and the planner
// with the holds of others whether each is needed.
func (h *history) checkEvictions(p *gang.Preemption) error {
	var own *gang.Hold
	for hold := range h.Cluster.Holds() {
		if hold.Gang == p.Gang.Key {
			own = hold
		}
	}
	fits := func(c *cluster.Cluster, patient bool, except int) bool {
		txn, done := HeedAllHolds(c, h.World, p.Gang.Key)
		defer done()
		defer txn.RollBack(0)
		victims := map[string]bool{}
		for i, v := range p.Victims {
			for _, m := range v.Members {
				victims[m.ID] = victims[m.ID] || i != except
			}
		}
		for id, o := range h.stored {
			if victims[id] || o.Leaving && (except < 0 || slices.Contains(own.Awaited, id)) {
				txn.Lift(c.Roster.Get(id))
			}
		}
		plan, _ := place.Place(txn, place.Request{Gang: p.Gang, Patient: patient})
		return plan != nil
	}
	if !fits(h.rebuild(), false, -1) {
		return fmt.Errorf("%+v of %+v does not fit without %+v", p.Gang, p.Gang.Waiting()[0], p.Victims)
	}
	h.Cluster.RemoveHold(own)
	defer h.Cluster.AddHold(own)
	for i, v := range p.Victims {
		if len(v.Members) < h.placedOf(v.Gang) && v.Grounds != gang.Extra {
			return fmt.Errorf("part of %s is evicted", v.Gang)
		}
		if fits(h.Cluster, true, i) {
			return fmt.Errorf("%s would fit with %+v left running", p.Gang.Key, v)
		}
	}
	return nil
}

func (h *history) placedOf(key string) (n int) {
	for _, o := range h.stored {
		if o.Member.Gang == key && !o.Leaving {
			n++
		}
	}
	return n
}

func (h *history) checkState() error {
	gib := map[string]int{}
	for _, o := range h.stored {
		for _, uuid := range o.UUIDs {
			gib[uuid] += o.Member.Devices.MemoryGiB + 32*min(1, o.Member.Devices.GPUs())
			if gib[uuid] > 32 {
				return fmt.Errorf("GPU %s is given away twice", uuid)
			}
		}
	}
	for _, key := range h.keys {
		if placed := h.placedOf(key); placed > 0 && placed < h.jobs[key].Need() {
			return fmt.Errorf("%s runs with %d of %d", key, placed, h.jobs[key].Need())
		}
	}
	fresh := h.rebuild()
	for hold, charges := range h.Cluster.Holds() {
		if _, waits := h.Queue.Wait(hold.Gang); !waits {
			return fmt.Errorf("%s has a hold and does not wait", hold.Gang)
		}
		for _, charge := range charges {
			fresh.Ledger().Add(charge)
		}
	}
	rack := fresh.Network.Level("rack")
	for _, n := range fresh.Nodes.All() {
		kept := h.Cluster.Nodes.Get(n.Name)
		if a, b := kept.Stock(), n.Stock(); a.Free != b.Free || a.Count != b.Count || a.Shared != b.Shared || kept.Domain(rack).FreeCount != n.Domain(rack).FreeCount {
			return fmt.Errorf("%s is kept as %+v and rebuilt as %+v", n.Name, kept, n)
		}
	}
	occupants := 0
	for range h.Cluster.Occupants() {
		occupants++
	}
	for o, gpus := range fresh.Occupants() {
		id := o.Member.ID
		if kept := h.Cluster.Roster.Get(id); kept == nil || kept.GPUs() != gpus || kept.Node != o.Node || kept.Leaving != o.Leaving || occupants != len(h.stored) {
			return fmt.Errorf("%s is kept as %+v and rebuilt as %+v", id, kept, o)
		}
	}
	for _, name := range users {
		user := quota.User{Name: name}
		if !maps.Equal(h.Cluster.Ledger().Used(user), fresh.Ledger().Used(user)) || !slices.Equal(h.Cluster.Ledger().Models(user), fresh.Ledger().Models(user)) {
			return fmt.Errorf("%s's usage is kept as %v and rebuilt as %v", name, h.Cluster.Ledger().Used(user), fresh.Ledger().Used(user))
		}
	}
	return nil
}
