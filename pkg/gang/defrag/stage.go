package defrag

import (
	"cmp"
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/queue"
	"gangline.dev/gangline/pkg/gang/victims"
)

// stage is the copy of the queue that a survey tries things on.
type stage struct {
	line *queue.Copy
	in   Input
	// horizon is when every wait that keeps a move from being made now is over.
	horizon time.Time
	effort  time.Duration
	// ending has the places of the pods that are about to end, which are taken off the stage.
	ending []gang.Place
	// marked has the terms that Unmarked gangs would have, once those were needed.
	marked map[string]*gang.Movable
}

func newStage(line *queue.Copy, in Input) *stage {
	s := &stage{line: line, in: in, horizon: in.Now.Add(max(gang.MoveEvery, line.Settings.MinRuntime, line.Settings.ReserveAfter))}
	// A pod that is about to end would seem stuck in a later turn.
	var ending []*cluster.Occupant
	for o := range line.Cluster.Occupants() {
		if o.Leaving && !o.Until.IsZero() && o.Until.Sub(in.Now).Abs() < victims.StuckAfter {
			ending = append(ending, line.Cluster.Roster.Get(o.Member.ID))
			s.ending = append(s.ending, o.Place)
		}
	}
	s.remove(ending)
	return s
}

func (s *stage) spent() bool { return s.effort > s.in.Effort || s.in.Stop() }

func (s *stage) unlessNow(at time.Time) time.Time {
	if at.Equal(s.in.Now) {
		return time.Time{}
	}
	return at
}

func (s *stage) rehearse(key string, at time.Time, rules gang.Filters) queue.Rehearsal {
	r := s.line.Rehearse(key, at, rules)
	s.effort += r.Effort + cluster.Move
	return r
}

// underWay returns the keys of the gangs for which others are being moved.
func (s *stage) underWay() map[string]bool {
	keys := map[string]bool{}
	for h := range s.line.Cluster.Holds() {
		keys[h.Gang] = keys[h.Gang] || h.Moves
	}
	return keys
}

// makesMoves reports whether a turn moves some gangs. It then evicts none, but may stop guests.
func makesMoves(r queue.Rehearsal) bool {
	return slices.ContainsFunc(r.Victims, func(v gang.Victim) bool { return v.Grounds == gang.Moved })
}

func (s *stage) outcomeOf(verdict Verdict, r queue.Rehearsal) Outcome {
	o := Outcome{Verdict: verdict}
	planned := func(p gang.Place) Place {
		o.Unchecked = o.Unchecked || p.Member.Gang != probeKey && !s.in.Rules.Know(p.Member)
		return s.placeOf(p)
	}
	for _, a := range r.Plan.Assignments {
		o.Opens = append(o.Opens, planned(a.Place))
	}
	for _, v := range r.Victims {
		m := Move{Gang: v.Gang, Movable: v.To == nil || s.marked[v.Gang] == nil}
		for _, old := range s.line.Cluster.Roster.Of(v.Gang) {
			m.From = append(m.From, Place{old.Node, old.Member.Devices, old.GPUs()})
		}
		for _, p := range cmp.Or(v.To, &gang.Hold{}).Places {
			m.To = append(m.To, planned(p))
		}
		o.Moves = append(o.Moves, m)
	}
	slices.SortFunc(o.Moves, func(a, b Move) int {
		return cmp.Or(cmp.Compare(a.From[0].Node, b.From[0].Node), cmp.Compare(a.From[0].GPUs, b.From[0].GPUs), cmp.Compare(a.Gang, b.Gang))
	})
	return o
}

func (s *stage) placeOf(p gang.Place) Place {
	return Place{p.Node, p.Member.Devices, s.line.Cluster.Nodes.Get(p.Node).SetOf(p.UUIDs)}
}

// carryOut starts a gang, and has those that it moves run in their new places. None of them is moved again.
func (s *stage) carryOut(r queue.Rehearsal, at time.Time) {
	c, plans := s.line.Cluster, []*gang.Plan{r.Plan}
	for _, v := range r.Victims {
		if terms, _ := c.Terms.Of(v.Gang); v.To != nil {
			moved := &gang.Plan{Gang: terms.Movable.Gang}
			for _, p := range v.To.Places {
				moved.Assignments = append(moved.Assignments, gang.Assignment{Place: p})
			}
			plans = append(plans, moved)
		}
		for _, m := range v.Members {
			s.remove(c.Roster.Find([]string{m.ID}))
		}
	}
	s.line.Queue.Delete(r.Plan.Gang.Key)
	for _, p := range plans {
		c.Start(p, at)
		for _, a := range p.Assignments {
			s.in.Rules.Add(a.Member, a.Node)
		}
		s.effort += time.Duration(len(p.Assignments)) * cluster.Move
	}
}

func (s *stage) remove(occupants []*cluster.Occupant) {
	for _, o := range occupants {
		s.in.Rules.Remove(o.Member, o.Node)
		s.line.Cluster.Remove(o.Member.ID)
	}
}

// markAll makes the Unmarked gangs movable, until undo is called.
func (s *stage) markAll() (undo func()) {
	if s.marked == nil {
		s.marked = map[string]*gang.Movable{}
		for _, movable := range s.in.Unmarked() {
			s.marked[movable.Gang.Key] = movable
		}
	}
	set := func(marked bool) {
		for key, movable := range s.marked {
			if terms, runs := s.line.Cluster.Terms.Of(key); runs {
				terms.Movable = nil
				if marked {
					terms.Movable = movable
				}
				s.line.Cluster.SetTerms(key, terms)
			}
		}
		s.effort += time.Duration(len(s.marked)) * cluster.Weighing
	}
	set(true)
	return func() { set(false) }
}
