package simulation

import (
	"slices"

	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/lifecycle"
)

// records has, by key, the part of each gang's state that its Gang object carries.
type records map[string]lifecycle.State

func (l *leader) records() records {
	all := records{}
	for key, comeback := range l.comebacks {
		all[key] = lifecycle.State{Comeback: comeback}
	}
	for key, g := range l.gangs {
		s := g.life
		wait, _ := l.queue.Wait(key)
		recorded := lifecycle.State{Phase: s.Phase, WaitingSince: s.WaitingSince, Wait: wait, Holds: s.Holds, Comeback: s.Comeback}
		recorded.Shortfall = lifecycle.Shortfall{Cause: s.Shortfall.Why(), Lost: s.Shortfall.Lost, Since: s.Shortfall.Since}
		if s.Phase == lifecycle.Stopping {
			recorded.Stop = s.Stop
		}
		all[key] = recorded
	}
	return all
}

// restore gives a gang its recorded state, without the kept places whose GPUs have been given away since.
func (g *gangState) restore(s lifecycle.State) {
	c := g.leader.cluster
	g.life = s
	g.life.Holds, g.life.Shortfall.Lost = nil, nil
	for _, h := range s.Holds {
		id := h.Places[0].Member.ID
		c.Put(cluster.Occupant{Place: h.Places[0]})
		vacant := c.Intact(id)
		c.Remove(id)
		if !vacant {
			continue
		}
		g.leader.restored[id] = true
		g.life.Holds = append(g.life.Holds, h)
		if slices.Contains(s.Shortfall.Lost, id) {
			g.life.Shortfall.Lost = append(g.life.Shortfall.Lost, id)
		}
	}
	g.keep(g.life.Holds)
}
