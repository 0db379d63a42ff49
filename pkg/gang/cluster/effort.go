package cluster

import (
	"time"

	"gangline.dev/gangline/pkg/gang"
)

// What the steps of a search cost, roughly, on a server's core. Effort is counted and not timed, so
// the same cluster leads to the same decisions on any machine, under any load.
const (
	// Glance is a look at one node or occupant.
	Glance = 30 * time.Nanosecond
	// Weighing is rating one node, member or victim, and sorting it among others.
	Weighing = 500 * time.Nanosecond
	// Question is asking the filters about one node.
	Question = 5 * time.Microsecond
	// Move is putting a member on a node, or taking it off.
	Move = 8 * time.Microsecond
)

// Allowance is how much effort a search may take.
type Allowance struct {
	Effort time.Duration
	// Persist has a search that is out of effort finish in the shortest way, which leaves out second
	// tries and improvements. Otherwise it stops with nothing.
	Persist bool
}

// Thorough is the allowance of a new Txn.
var Thorough = Allowance{Effort: 120 * time.Millisecond, Persist: true}

// Meter adds up the effort of a Txn.
type Meter struct {
	filters gang.Filters
	// own leaves out the filters' effort, of which base was spent before the allowance began.
	own, base time.Duration
	allowance Allowance
	cut       bool
	// overdrawn counts the calls of Overdraw since the effort was spent.
	overdrawn int
}

// Allow begins to count afresh.
func (m *Meter) Allow(a Allowance) {
	*m = Meter{filters: m.filters, base: m.filters.Effort(), allowance: a}
}

// Spend counts some steps.
func (m *Meter) Spend(steps int, each time.Duration) { m.own += time.Duration(steps) * each }

// Spent returns the effort since Allow.
func (m *Meter) Spent() time.Duration { return m.own + m.filters.Effort() - m.base }

// Skip tells a search whether to leave out a step that it could finish without.
func (m *Meter) Skip() bool {
	m.cut = m.cut || m.Spent() > m.allowance.Effort
	return m.cut
}

// Stop tells a search whether to end with nothing.
func (m *Meter) Stop() bool { return !m.allowance.Persist && m.Skip() }

// Overdraw tells a search whether to take a dear step that it cannot finish without. One that persists
// may take two such steps past its effort.
func (m *Meter) Overdraw() bool {
	if !m.Skip() {
		return true
	}
	m.overdrawn++
	return m.allowance.Persist && m.overdrawn <= 2
}

// Cut reports whether a search was told to skip or to stop.
func (m *Meter) Cut() bool { return m.cut }

// Stopped reports whether a search was told to stop, so that its outcome means nothing.
func (m *Meter) Stopped() bool { return m.cut && !m.allowance.Persist }
