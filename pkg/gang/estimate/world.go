package estimate

import (
	"cmp"
	"maps"
	"slices"
	"sort"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/booking"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/queue"
)

// horizon is how far ahead the line is run.
const horizon = 2 * 365 * 24 * time.Hour

// world does for the copy of a queue what pods and their controllers do for the real one.
type world struct {
	line       *queue.Copy
	rules      Rules
	reruns     map[string]Rerun
	began, now time.Time
	// departures are in order.
	departures []departure
	// left has the members that have gone so far of each gang that is being stopped.
	left map[string][]*gang.Member
	// kept has the kept places, by the ID of their placeholders.
	kept   map[string]gang.Place
	doubts *doubts
	hours  hours
	// firstEvent is as in Result, and spent is the effort that the queue's turns do not count.
	firstEvent time.Time
	spent      time.Duration
}

// departure is the stated end of a gang, or else that of one member which is leaving.
type departure struct {
	at           time.Time
	gang, member string
}

func newWorld(line *queue.Copy, rules Rules, reruns map[string]Rerun, now time.Time) *world {
	c := line.Cluster
	w := &world{
		line: line, rules: rules, reruns: map[string]Rerun{}, began: now, now: now, left: map[string][]*gang.Member{},
		kept: map[string]gang.Place{}, doubts: newDoubts(c.Ledger(), rules), hours: newHours(line),
	}
	maps.Copy(w.reruns, reruns)
	for key, occupants := range c.Roster.Gangs() {
		terms, _ := c.Terms.Of(key)
		if terms.Ends.After(now) {
			w.departures = append(w.departures, departure{at: terms.Ends, gang: key})
		}
		for _, o := range occupants {
			if o.Kept() {
				w.kept[o.Member.ID] = o.Place
			}
			until := cmp.Or(o.Until, now.Add(w.graceOf(o)))
			if o.Leaving && now.Before(until.Add(Tolerance)) {
				w.departures = append(w.departures, departure{at: until, member: o.Member.ID})
			} else if o.Leaving || !terms.Ends.After(now) {
				w.doubts.add(o.Place, NoRunTime)
			}
		}
	}
	slices.SortFunc(w.departures, func(a, b departure) int {
		return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.gang, b.gang), cmp.Compare(a.member, b.member))
	})
	return w
}

// graceOf returns how long a victim takes to end, which is all the time that it may.
func (w *world) graceOf(o *cluster.Occupant) time.Duration {
	if o.Kept() {
		return 0
	}
	return min(o.Member.Grace, cmp.Or(w.line.Settings.MaxGrace, o.Member.Grace))
}

func (w *world) expect(d departure) {
	at := sort.Search(len(w.departures), func(i int) bool { return w.departures[i].at.After(d.at) })
	w.departures = slices.Insert(w.departures, at, d)
}

// noteEvent counts what the queue does after a change before it gives any gang a turn.
func (w *world) noteEvent(members int) {
	w.firstEvent = cmp.Or(w.firstEvent, w.now)
	w.spent += time.Duration(members)*cluster.Move + time.Duration(len(w.line.Waiting)+len(w.line.Cluster.Nodes.All()))*cluster.Weighing/2
}

// start carries out a plan.
func (w *world) start(plan *gang.Plan) {
	g, c := plan.Gang, w.line.Cluster
	w.noteEvent(len(plan.Assignments))
	terms, _ := c.Terms.Of(g.Key)
	for _, a := range plan.Assignments {
		if old, replaced := w.kept[a.Member.Replaces]; replaced {
			w.rules.Remove(old.Member, old.Node)
			delete(w.kept, old.Member.ID)
		}
		w.rules.Add(a.Member, a.Node)
		if !terms.Ends.After(w.now) {
			w.doubts.add(a.Place, NoRunTime)
		}
	}
	if terms.Ends.After(w.now) {
		w.expect(departure{at: terms.Ends, gang: g.Key})
	}
	if g.Movable && c.Roster.Staying(g.Key) == len(g.Waiting()) && len(plan.Assignments) == len(g.Waiting()) {
		terms.Movable = &gang.Movable{Gang: g, Moved: w.reruns[g.Key].Moved}
		c.SetTerms(g.Key, terms)
	}
	rest := *g
	rest.Groups, rest.Resuming = slices.Clone(g.Groups), false
	isPlaced := func(m *gang.Member) bool { return c.Roster.Get(m.ID) != nil }
	for i, group := range g.Groups {
		rest.Groups[i].Waiting, rest.Groups[i].Need = slices.DeleteFunc(slices.Clone(group.Waiting), isPlaced), 0
	}
	w.line.Queue.Set(&rest)
}

// evict has victims leave when their grace periods are over.
func (w *world) evict(victims []gang.Victim) {
	c := w.line.Cluster
	for _, v := range victims {
		for _, m := range v.Members {
			o := *c.Roster.Get(m.ID)
			o.Until = w.now.Add(w.graceOf(&o))
			c.Put(o)
			w.expect(departure{at: o.Until, member: m.ID})
		}
		if v.Gang == "" || v.Grounds == gang.Terminating || c.Roster.Staying(v.Gang) > 0 {
			continue
		}
		w.line.Queue.Delete(v.Gang)
		if r, comesBack := w.reruns[v.Gang]; comesBack {
			r.Stopped = true
			if v.Grounds == gang.Moved {
				r.Moved = w.now
			}
			if v.Grounds == gang.Idle {
				r.AfterIdle(w.now)
			}
			w.reruns[v.Gang] = r
		}
	}
}

// advance moves the clock on to the next thing that happens, and reports whether anything does.
func (w *world) advance() bool {
	edge := w.line.Cluster.Bookings.NextEdge(w.now)
	at := gang.Earlier(w.line.Queue.Due(), edge)
	if len(w.departures) > 0 {
		at = gang.Earlier(at, w.departures[0].at)
	}
	if at.IsZero() || at.Sub(w.began) > horizon {
		return false
	}
	w.spent += cluster.Move
	if at.After(w.now) {
		w.hours.pass(at.Sub(w.now))
		w.now = at
	}
	for len(w.departures) > 0 && !w.departures[0].at.After(w.now) {
		d := w.departures[0]
		w.departures = w.departures[1:]
		if d.member != "" {
			w.leave(d.member)
		} else {
			w.end(d)
		}
	}
	if w.now.Equal(edge) {
		w.clearBookings()
	}
	return true
}

// clearBookings stops what is in the way of the bookings that have started.
func (w *world) clearBookings() {
	c := w.line.Cluster
	for _, b := range c.Bookings.All() {
		if b.Active(w.now) {
			victims, _ := booking.Victims(c, b)
			c.Evict(victims)
			w.evict(victims)
			w.spent += time.Duration(len(b.Places)) * cluster.Weighing
		}
	}
}

// end ends a gang, unless it has been stopped since it stated that end.
func (w *world) end(d departure) {
	c := w.line.Cluster
	if terms, _ := c.Terms.Of(d.gang); !terms.Ends.Equal(d.at) || c.Roster.Staying(d.gang) == 0 {
		return
	}
	w.noteEvent(len(c.Roster.Of(d.gang)))
	for _, o := range slices.Clone(c.Roster.Of(d.gang)) {
		w.remove(o)
	}
	w.line.Queue.Delete(d.gang)
}

func (w *world) remove(o *cluster.Occupant) {
	w.rules.Remove(o.Member, o.Node)
	w.line.Cluster.Remove(o.Member.ID)
	delete(w.kept, o.Member.ID)
}

// leave removes a member that is leaving. After the last of a gang that was stopped, the gang waits again.
func (w *world) leave(id string) {
	roster := &w.line.Cluster.Roster
	o := roster.Get(id)
	if o == nil {
		return
	}
	w.noteEvent(1)
	w.remove(o)
	key := o.Member.Gang
	r := w.reruns[key]
	if !r.Stopped {
		return
	}
	m := new(*o.Member)
	m.ID, m.Group, m.Replaces = m.ID+"+", 0, ""
	w.rules.Renew(m)
	w.left[key] = append(w.left[key], m)
	if len(roster.Of(key)) > 0 {
		return
	}
	g, group := r.Gang, r.Gang.Groups[0]
	group.Waiting = slices.SortedFunc(slices.Values(w.left[key]), func(a, b *gang.Member) int {
		return cmp.Or(cmp.Compare(a.Rank, b.Rank), cmp.Compare(a.ID, b.ID))
	})
	group.Need = min(group.Need, len(group.Waiting))
	g.Groups = []gang.Group{group}
	w.line.Queue.Set(&g)
	w.reruns[key] = Rerun{Gang: r.Gang, Moved: r.Moved}
	delete(w.left, key)
}
