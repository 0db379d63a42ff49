package scheduler

import (
	"time"

	"gangline.dev/gangline/internal/scheduler/surveyor"
	"gangline.dev/gangline/internal/scheduler/watch"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/defrag"
)

// mostMoves bounds the moves that are listed for one room.
const mostMoves = 64

// defragView makes the part of the GangQueue that says what moves would open.
type defragView struct {
	view     *view
	surveyor surveyor.Surveyor
}

func newDefragView(s *scheduler) *defragView {
	freeze := func(now time.Time) defrag.Input {
		closed := s.nodes.OutOfService()
		rules := s.filters.Freeze(func(node string) string {
			refusal := s.nodes.Avoided(node, now)
			closed[node] = closed[node] || refusal != ""
			return refusal
		})
		return defrag.Input{Rules: rules, Closed: closed, Unmarked: s.gangs.moves.unmarked()}
	}
	return &defragView{s.view, surveyor.Surveyor{
		Cluster: s.gangs.cluster, Queue: s.queue, Freeze: freeze, Finished: func() { s.inbox.Post(func(*watch.News) {}) },
	}}
}

// describe returns nil until there is a survey. It leaves out each answer that speaks of a gang which has gone.
func (d *defragView) describe(now time.Time) *v1alpha1.Defrag {
	all, causes := d.view.gangs, map[string]gang.Cause{}
	for key, g := range all.byKey {
		if _, inLine := all.queue.Wait(key); inLine && len(g.waiting) > 0 {
			causes[key] = g.why.cause
		}
	}
	survey := d.surveyor.Update(all.ctx, causes, now)
	if survey == nil || survey.Result == nil {
		return nil
	}
	described, answered := &v1alpha1.Defrag{}, map[string]bool{}
	if survey.Outdated {
		described.AsOf = timeOrNil(survey.Made)
	}
	for _, a := range survey.Result.Answers {
		outcome, stands := d.outcome(a.Outcome)
		if _, waits := causes[a.Gang]; !waits || !stands {
			continue
		}
		w := d.view.waitingGang(all.byKey[a.Gang])
		listed := v1alpha1.DefragGang{GangSummary: w.GangSummary, Cause: w.Cause, DefragOutcome: outcome}
		answered[a.Gang] = true
		for _, key := range a.Alike {
			if _, waits := causes[key]; waits {
				listed.Alike, answered[key] = listed.Alike+1, true
			}
		}
		described.Gangs = append(described.Gangs, listed)
	}
	for key, cause := range causes {
		if defrag.Scattered(cause) && !answered[key] {
			described.Unexamined++
		}
	}
	for i := 0; i < len(survey.Result.Pools) && described.Unexamined == 0; i++ {
		described.Pools = append(described.Pools, d.pool(&survey.Result.Pools[i]))
	}
	return described
}

func (d *defragView) pool(p *defrag.Pool) v1alpha1.DefragPool {
	pool := v1alpha1.DefragPool{Model: p.Model, NodeGPUs: int32(p.NodeGPUs), Nodes: int32(p.Nodes), FreeNodes: int32(p.FreeNodes), LargestLinked: int32(p.LargestLinked)}
	for _, o := range p.Openings {
		outcome, stands := d.outcome(o)
		if !stands {
			pool.Openings = append(pool.Openings, v1alpha1.DefragOutcome{Outcome: string(defrag.Unknown)})
			break
		}
		pool.Openings = append(pool.Openings, outcome)
	}
	return pool
}

// outcome also reports whether all the gangs that it moves still run.
func (d *defragView) outcome(o defrag.Outcome) (_ v1alpha1.DefragOutcome, stands bool) {
	described := v1alpha1.DefragOutcome{
		Outcome: string(o.Verdict), At: timeOrNil(o.At), Latest: o.Latest, Unchecked: o.Unchecked,
		Opens: defragPlaces(o.Opens), MoreMoves: int32(max(0, len(o.Moves)-mostMoves)),
	}
	for i, m := range o.Moves {
		g, occupants := d.view.gangs.byKey[m.Gang], d.view.gangs.cluster.Roster.Of(m.Gang)
		if g == nil || len(occupants) == 0 {
			return described, false
		}
		if i >= mostMoves {
			continue
		}
		move := v1alpha1.DefragMove{GangSummary: d.view.summary(g, occupants[0].Member), Movable: m.Movable, From: defragPlaces(m.From), To: defragPlaces(m.To)}
		for _, occupant := range occupants {
			count(&move.GangSummary, occupant.Member)
		}
		described.Moves = append(described.Moves, move)
	}
	return described, true
}

func defragPlaces(places []defrag.Place) []v1alpha1.Place {
	held := holding{}
	for _, p := range places {
		held.add(p.Node, p.Devices, p.GPUs)
	}
	return held.places()
}
