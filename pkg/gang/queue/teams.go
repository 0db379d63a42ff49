package queue

import (
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/place"
	"gangline.dev/gangline/pkg/quota"
)

// A team may reserve out of turn, for one gang at a time. These are how long after its last such gang.
const (
	// pastServed holds while each gang of the teams ahead has its reservation, or is too young for one.
	pastServed = 12 * time.Hour
	// pastUnserved lets a team start gangs even if jobs that never end keep it over its share for good.
	pastUnserved = 7 * 24 * time.Hour
)

// teamTurns has teams reserve in the order of their shares. In a backlog nearly every GPU goes through a
// reservation. Were those made by age, each team would get GPUs by the number of its gangs.
type teamTurns struct {
	// lastOutOfTurn has, by team, when a gang of it was last let reserve out of turn.
	lastOutOfTurn map[string]time.Time
}

// want is what a waiting class would reserve.
type want struct {
	// places is true if it is GPUs on nodes. Total names the quota if it is a team's total.
	places bool
	total  string
}

// noteWant notes what the gang's class competes for with other teams.
func (t *turn) noteWant(failure *place.Failure) {
	c := t.entry.class
	c.want = want{}
	if len(t.queue.cluster.Ledger().Teams().Teams) == 0 || t.entry.gpus == 0 || t.entry.gang.NeverReserves {
		return
	}
	if refusal, over := failure.OverQuota(); !over {
		c.want.places = !failure.Hopeless(t.txn) && !failure.OverModelLimit(t.txn)
	} else if refusal.Kind == quota.Total && !refusal.Never {
		c.want.total = refusal.Quota
	}
}

// noteShutOut follows a turn that came to no reservation. If a booking may be why, other teams need not wait for the gang.
func (t *turn) noteShutOut() {
	if c := t.entry.class; c.want.places && place.AlsoBooked(t.txn, t.entry.gang, t.txn.Rights.Stay, gang.TooFewGPUs) != nil {
		c.want = want{}
	}
}

// noteWhetherFutile follows a search for a reservation. A gang may fit the empty cluster and never this one, as
// when it needs a neighbour that does not exist.
func (r reserver) noteWhetherFutile(found *gang.Hold) {
	txn, c := r.turn.txn, r.turn.entry.class
	c.futile = false
	if found != nil || !c.want.places {
		return
	}
	passes, nodes := txn.Rights.Passes, txn.Nodes
	txn.Rights.Passes, txn.Nodes = nil, txn.Cluster.Nodes.All()
	c.futile = r.request.Reserve() == nil && !txn.Meter.Stopped()
	txn.Rights.Passes, txn.Nodes = passes, nodes
}

// competes reports whether a class has a reservation, or would take one.
func (c *class) competes(now time.Time) bool {
	e := c.entries[0]
	return c.want != (want{}) && !c.futile && e.deferred == nil && !now.Before(e.wait.RestsUntil)
}

// narrow keeps the turn to the nodes that the gang may reserve, and reports whether it may reserve at all.
func (tt *teamTurns) narrow(t *turn) bool {
	e := t.entry
	if e.class.want == (want{}) || e.gang.Resuming || e.outOfTurn || t.rights.floor.Exists() {
		return true
	}
	left, unserved := t.leftByTeamsAhead()
	if len(left) == len(t.txn.Nodes) || tt.letOutOfTurn(t, unserved) {
		return true
	}
	own := e.least.Pool(t.txn.Filters)
	if !slices.ContainsFunc(left, func(n *cluster.Node) bool { return own.Has(n.Name) }) {
		return false
	}
	t.txn.Nodes = left
	return true
}

// leftByTeamsAhead returns the nodes that no gang of a team ahead competes for, and whether any of those gangs
// has waited in vain for a reservation.
func (t *turn) leftByTeamsAhead() (left []*cluster.Node, unserved bool) {
	e, now, seen := t.entry, t.timer.Now, map[*gang.Pool]bool{}
	ours, left := e.class, t.txn.Nodes
	for _, c := range t.queue.line.order.all() {
		t.txn.Meter.Spend(1, cluster.Glance)
		other := c.entries[0]
		// The classes of the teams ahead all come before ours, which has no hold.
		if c == ours || unserved && len(left) == 0 {
			break
		}
		if c.want != ours.want || !c.competes(now) || other.gang.Priority != e.gang.Priority || c.rank.share.CompareTeams(ours.rank.share) >= 0 {
			continue
		}
		unserved = unserved || other.hold == nil && now.Sub(other.gang.Since) > t.queue.settings.ReserveAfter
		if pool := other.least.Pool(t.txn.Filters); !seen[pool] {
			seen[pool] = true
			t.txn.Meter.Spend(len(left), cluster.Glance)
			left = slices.DeleteFunc(slices.Clone(left), func(n *cluster.Node) bool { return !c.want.places || pool.Has(n.Name) })
		}
	}
	return left, unserved
}

// letOutOfTurn reports whether the gang is its team's oldest, and the team has waited for so long that it may
// reserve all the same.
func (tt *teamTurns) letOutOfTurn(t *turn, unserved bool) bool {
	e, ledger := t.entry, t.queue.cluster.Ledger()
	team := ledger.TeamOf(e.gang.Owner())
	at := tt.lastOutOfTurn[team.Name].Add(pastServed)
	if unserved {
		at = slices.MaxFunc([]time.Time{tt.lastOutOfTurn[team.Name], e.gang.Since}, time.Time.Compare).Add(pastUnserved)
	}
	if t.timer.Now.Before(at) {
		t.timer.Set(at)
		return false
	}
	for _, c := range t.queue.line.order.all() {
		t.txn.Meter.Spend(1, cluster.Glance)
		first := c.entries[0]
		goesFirst := first.hold != nil || c.competes(t.timer.Now) && byAge(first, e) < 0
		if goesFirst && first.gang.Priority == e.gang.Priority && ledger.TeamOf(first.gang.Owner()) == team {
			return false
		}
	}
	tt.lastOutOfTurn[team.Name], e.outOfTurn = t.timer.Now, true
	return true
}
