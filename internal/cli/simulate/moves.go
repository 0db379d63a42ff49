package simulate

import (
	"math/rand/v2"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
)

// Movable says which jobs resume from a checkpoint.
type Movable struct {
	// Fraction is their part of the jobs of at most MaxGPUs.
	Fraction float64
	MaxGPUs  int
	// Cost is how much longer a job runs each time that it is moved, or stopped on reserved GPUs.
	Cost time.Duration
}

// choose draws the movable jobs. The draw is always the same, and a larger fraction only adds to it.
func (m Movable) choose(runs []run) {
	random := rand.New(rand.NewPCG(1, 1))
	for i := range runs {
		runs[i].moves.allowed = random.Float64() < m.Fraction && runs[i].Size() <= float64(m.MaxGPUs)
	}
}

// moves is what being movable has meant for one job.
type moves struct {
	allowed       bool
	last          time.Time
	moved, yields int
	lost          time.Duration
}

// allow lets the queue move a job that has just started, if that is movable.
func (m *moves) allow(c *cluster.Cluster, g *gang.Gang) {
	if m.allowed {
		terms, _ := c.Terms.Of(g.Key)
		terms.Movable = &gang.Movable{Gang: g, Moved: m.last}
		c.SetTerms(g.Key, terms)
	}
}

func (m *moves) note(grounds gang.Grounds, now time.Time, cost time.Duration) {
	m.lost += cost
	if grounds == gang.Moved {
		m.moved, m.last = m.moved+1, now
	} else {
		m.yields++
	}
}

// Moves describes the movable jobs among some.
type Moves struct {
	Jobs int `json:"jobs"`
	// Moves counts their moves, and GuestStops how often one was stopped on reserved GPUs.
	Moves      int `json:"moves"`
	GuestStops int `json:"guestStops"`
	// LostGPUHours is what both cost. It is no part of other GPU-hours, nor of the utilization.
	LostGPUHours float64 `json:"lostGPUHours"`
}

func (sum *Moves) add(job *run) {
	if m := job.moves; m.allowed {
		sum.Jobs, sum.Moves, sum.GuestStops = sum.Jobs+1, sum.Moves+m.moved, sum.GuestStops+m.yields
		sum.LostGPUHours += job.Size() * m.lost.Hours()
	}
}
