package defrag

import (
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
)

const (
	// mostTurns is how many turns a gang gets in one pass. The last is at the horizon.
	mostTurns = 6
	// mostClasses bounds the kinds of gangs that one survey looks at, so that the first get whole answers.
	mostClasses = 32
)

// inquiry is the search for one waiting gang's outcome.
type inquiry struct {
	gang      *gang.Gang
	class     any
	scattered bool
	// outcome has no verdict until one is found.
	outcome Outcome
	// gaveUp is true if any of its searches was cut short.
	gaveUp bool
	// otherwise is when it was found to start without moves, or zero.
	otherwise time.Time

	// These are of one pass: the time of its next turn, and how many it has had.
	at    time.Time
	turns int
	// leaps is true if some times before that one were left out.
	leaps bool
}

// inquire gives the gangs their outcomes, as far as the effort goes. They are in the order of the line.
func (s *stage) inquire(all []*inquiry) {
	// Behind a gang that no moves start, those of its class need no turns.
	var firsts []*inquiry
	behind := map[any][]*inquiry{}
	for _, c := range all {
		if rest, seen := behind[c.class]; seen {
			behind[c.class] = append(rest, c)
		} else if len(firsts) < mostClasses {
			firsts, behind[c.class] = append(firsts, c), nil
		}
	}
	// Half the effort is kept for saying why some get no moves.
	kept := s.in.Effort / 2
	s.in.Effort -= kept
	left := s.pass(firsts, s.in.Rules, Moves, behind)
	s.in.Effort += kept
	for _, c := range left {
		s.explain(c)
		shared := c.outcome
		if shared.Verdict == NotNeeded {
			// There may be room for only the first.
			shared = Outcome{Verdict: None}
		}
		for _, other := range behind[c.class] {
			other.outcome = shared
		}
	}
}

// explain finds out why the queue makes no moves for a gang.
func (s *stage) explain(c *inquiry) {
	only := []*inquiry{c}
	if s.line.Cluster.Terms.AnyMovable() {
		s.pass(only, unguarded{s.in.Rules}, Budget, nil)
	}
	if c.outcome.Verdict == "" && !s.spent() {
		undo := s.markAll()
		s.pass(only, s.in.Rules, IfMovable, nil)
		undo()
	}
	switch {
	case c.outcome.Verdict != "", s.spent():
	case c.gaveUp:
		c.outcome.Verdict = Unknown
	case !c.otherwise.IsZero():
		c.outcome = Outcome{Verdict: NotNeeded, At: s.unlessNow(c.otherwise)}
	default:
		c.outcome.Verdict = None
	}
}

// pass gives gangs their turns in the order of time, until each has moves or has none to wait for. It returns those
// that have none. With the verdict Moves it carries out what it finds, and the next gang of that class steps in.
func (s *stage) pass(gangs []*inquiry, rules gang.Filters, verdict Verdict, behind map[any][]*inquiry) (left []*inquiry) {
	due := slices.Clone(gangs)
	for _, c := range due {
		c.at, c.turns, c.leaps = s.in.Now, 0, false
	}
	for len(due) > 0 && !s.spent() {
		c := slices.MinFunc(due, func(a, b *inquiry) int { return a.at.Compare(b.at) })
		at := slices.Index(due, c)
		r := s.rehearse(c.gang.Key, c.at, rules)
		c.gaveUp = c.gaveUp || r.GaveUp
		switch {
		case makesMoves(r):
			c.outcome = s.outcomeOf(verdict, r)
			c.outcome.At, c.outcome.Latest = s.unlessNow(c.at), c.leaps
		case r.Plan != nil && verdict == Moves && c.at.Equal(s.in.Now):
			c.outcome.Verdict = NotNeeded
		case r.Plan == nil && c.advance(r.Wake, s.horizon):
			continue
		default:
			if r.Plan != nil && verdict == Moves {
				c.otherwise = c.at
			}
			due, left = slices.Delete(due, at, at+1), append(left, c)
			continue
		}
		if verdict == Moves {
			s.carryOut(r, c.at)
		}
		if rest := behind[c.class]; len(rest) > 0 {
			// It is younger, so it gets no moves any sooner.
			rest[0].at, rest[0].leaps = c.at, c.leaps
			due[at], behind[c.class] = rest[0], rest[1:]
		} else {
			due = slices.Delete(due, at, at+1)
		}
	}
	return left
}

// advance sets the time of the gang's next turn, and reports whether it gets one.
func (c *inquiry) advance(wake, horizon time.Time) bool {
	if wake.IsZero() || wake.After(horizon) {
		return false
	}
	c.at, c.turns = wake, c.turns+1
	if c.turns == mostTurns-1 {
		c.at, c.leaps = horizon, c.leaps || wake.Before(horizon)
	}
	return true
}

// unguarded is rules without disruption budgets.
type unguarded struct{ gang.Filters }

// Budgets implements gang.Filters.
func (unguarded) Budgets(*gang.Member) []gang.DisruptionBudget { return nil }
