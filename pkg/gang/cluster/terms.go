package cluster

import (
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
)

// Terms has the terms of the running gangs, and counts by which most waiting gangs can tell at once
// that they have nobody to evict.
type Terms struct {
	byGang     map[string]gang.Terms
	priorities map[int32]int
	// elastic counts the gangs that have extras, and timedPods the occupants whose own terms have an end.
	elastic, timedPods int
	// movable counts the gangs that may be moved, and guests those of each host.
	movable int
	guests  map[string]int
	// formerHosts has, by the key of a guest, those of its hosts that have started since. It is their guest no more.
	formerHosts map[string][]string
	// firstEnd is the earliest that any gang has stated, unless it is stale.
	firstEnd      time.Time
	firstEndStale bool
	// idle has the IDs of the occupants that may be evicted for their idle GPUs.
	idle map[string]bool
}

// Of returns a gang's terms, if it has any.
func (ts *Terms) Of(key string) (gang.Terms, bool) {
	t, ok := ts.byGang[key]
	return t, ok
}

// AnyExtras reports whether any gang has members above its minimum.
func (ts *Terms) AnyExtras() bool { return ts.elastic > 0 }

// AnyMovable reports whether any gang may be moved.
func (ts *Terms) AnyMovable() bool { return ts.movable > 0 }

// AnyGuestOf reports whether any gang started on a reservation of the gang with this UID.
func (ts *Terms) AnyGuestOf(host string) bool { return ts.guests[host] > 0 }

// AnyIdle reports whether any occupant may be evicted for its idle GPUs.
func (ts *Terms) AnyIdle() bool { return len(ts.idle) > 0 }

// Idle reports whether the occupant with an ID may be.
func (ts *Terms) Idle(id string) bool { return ts.idle[id] }

// SetIdle says whether it may be. Whoever sets that calls the queue's Retry, and clears it again.
func (ts *Terms) SetIdle(id string, idle bool) {
	if !idle {
		delete(ts.idle, id)
		return
	}
	if ts.idle == nil {
		ts.idle = map[string]bool{}
	}
	ts.idle[id] = true
}

// MayHaveOverrun reports whether any gang or pod may be past its stated end. It sets the timer to when a gang will be.
func (ts *Terms) MayHaveOverrun(timer *gang.Timer) bool {
	if ts.firstEndStale {
		ts.firstEnd, ts.firstEndStale = time.Time{}, false
		for _, t := range ts.byGang {
			ts.firstEnd = gang.Earlier(ts.firstEnd, t.Ends)
		}
	}
	timer.Set(ts.firstEnd)
	return ts.timedPods > 0 || !ts.firstEnd.IsZero() && !timer.Now.Before(ts.firstEnd)
}

// AnyBelow reports whether any gang, or pod of another scheduler, has a lower priority than this.
func (ts *Terms) AnyBelow(priority int32) bool {
	for p := range ts.priorities {
		if p < priority {
			return true
		}
	}
	return false
}

func (ts *Terms) end(key string) {
	if t, had := ts.byGang[key]; had {
		ts.count(t, -1)
		delete(ts.byGang, key)
		ts.firstEndStale = ts.firstEndStale || !t.Ends.IsZero() && t.Ends.Equal(ts.firstEnd)
	}
}

// countOwn counts the terms that an occupant has by itself, if any.
func (ts *Terms) countOwn(t *gang.Terms, by int) {
	if t == nil {
		return
	}
	ts.count(*t, by)
	if !t.Ends.IsZero() {
		ts.timedPods += by
	}
}

func (ts *Terms) count(t gang.Terms, by int) {
	ts.priorities[t.Priority] += by
	if ts.priorities[t.Priority] == 0 {
		delete(ts.priorities, t.Priority)
	}
	if len(t.Extras) > 0 {
		ts.elastic += by
	}
	if t.Movable != nil {
		ts.movable += by
	}
	for _, host := range t.Hosts {
		ts.guests[host] += by
		if ts.guests[host] == 0 {
			delete(ts.guests, host)
		}
	}
}

// SetTerms records the terms of a gang that has occupants, until the last of them is removed.
func (c *Cluster) SetTerms(key string, t gang.Terms) {
	if key == "" || len(c.Roster.Of(key)) == 0 {
		return
	}
	if former := c.Terms.formerHosts[key]; len(former) > 0 {
		t.Hosts = slices.DeleteFunc(slices.Clone(t.Hosts), func(host string) bool { return slices.Contains(former, host) })
	}
	old, had := c.Terms.Of(key)
	if !had || old.Priority != t.Priority || !old.Ends.Equal(t.Ends) || !slices.Equal(old.Extras, t.Extras) ||
		(old.Movable == nil) != (t.Movable == nil) || !slices.Equal(old.Hosts, t.Hosts) {
		c.Changes.All++
	}
	c.Terms.end(key)
	c.Terms.byGang[key], c.Terms.firstEnd = t, gang.Earlier(c.Terms.firstEnd, t.Ends)
	c.Terms.count(t, 1)
}

// Start occupies a plan's places. A gang that is not running yet gets the terms that it asked for. No
// gang may be moved until the caller has set its terms again.
func (c *Cluster) Start(p *gang.Plan, now time.Time) {
	g := p.Gang
	t, running := c.Terms.Of(g.Key)
	runs := func(o *Occupant) bool { return !o.Leaving && !o.kept }
	if !running || !slices.ContainsFunc(c.Roster.Of(g.Key), runs) {
		delete(c.Terms.formerHosts, g.Key)
		t = gang.Terms{Priority: g.Priority, Started: now}
		if g.Runtime > 0 {
			t.Ends = now.Add(g.Runtime)
		}
	}
	c.Occupy(p)
	var extras []string
	for _, group := range g.Groups {
		placed := 0
		for _, m := range group.Waiting {
			if c.Roster.Get(m.ID) == nil {
				continue
			}
			placed++
			if placed > group.Need {
				extras = append(extras, m.ID)
			}
		}
	}
	slices.Reverse(extras)
	t.Extras, t.Movable = append(extras, t.Extras...), nil
	t.Hosts = slices.Compact(slices.Sorted(slices.Values(slices.Concat(t.Hosts, p.Hosts))))
	c.SetTerms(g.Key, t)
	c.releaseGuests(g.UID)
}

// releaseGuests follows the start of a host. Those who were not in its way must not be stopped if it ever waits again.
func (c *Cluster) releaseGuests(host string) {
	if !c.Terms.AnyGuestOf(host) {
		return
	}
	for key, t := range c.Terms.byGang {
		if slices.Contains(t.Hosts, host) {
			c.Terms.formerHosts[key] = append(slices.Clip(c.Terms.formerHosts[key]), host)
			c.SetTerms(key, t)
		}
	}
}
