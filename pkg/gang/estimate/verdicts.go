package estimate

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/queue"
)

// verdicts turns what happens in a run into estimates.
type verdicts struct {
	world *world
	// pending has the gangs that have no estimate yet.
	pending map[string]queue.Waiting
	byGang  map[string]Estimate
	// exactUntil is when the run turned coarse, or zero.
	exactUntil time.Time
}

func newVerdicts(line *queue.Copy, w *world) *verdicts {
	return &verdicts{world: w, pending: maps.Clone(line.Waiting), byGang: make(map[string]Estimate, len(line.Waiting))}
}

// blindTo says why the run cannot tell when a gang starts, or returns "".
func (v *verdicts) blindTo(g *gang.Gang) Cause {
	switch {
	case slices.ContainsFunc(g.Waiting(), func(m *gang.Member) bool { return !v.world.rules.Know(m) }):
		return OwnRules
	case v.world.hours.mayBeSpent(g.Owner()):
		return GPUHours
	}
	return ""
}

// noteStart gives a gang its estimate, if this is its first start. Call it before the plan is carried out.
func (v *verdicts) noteStart(plan *gang.Plan) {
	w, g := v.world, plan.Gang
	blind := v.blindTo(g)
	if waiting, first := v.pending[g.Key]; first {
		delete(v.pending, g.Key)
		v.byGang[g.Key] = Estimate{Cause: blind}
		if blind == "" {
			v.byGang[g.Key] = v.startsNow(waiting)
		}
	}
	if blind == "" {
		return
	}
	for _, a := range plan.Assignments {
		w.doubts.add(a.Place, OthersUnknown)
	}
}

func (v *verdicts) startsNow(waiting queue.Waiting) Estimate {
	w := v.world
	cause := w.doubts.about(waiting.Gang)
	if !v.exactUntil.IsZero() {
		cause = cmp.Or(cause, LongLine)
	}
	switch {
	case v.overtaken(waiting):
		return Estimate{Start: w.now, Cause: Overtaken}
	case cause != "" && !waiting.Reserved.IsZero() && !waiting.Deferred:
		return Estimate{Start: waiting.Reserved, Bound: Latest, Cause: cause}
	}
	return Estimate{Start: w.now, Cause: cause}
}

func (v *verdicts) overtaken(waiting queue.Waiting) bool {
	return !waiting.Reserved.IsZero() && v.world.now.Sub(waiting.Reserved) > Tolerance
}

// conclude gives the gangs that have not started their estimates. Cut is true if the run was ended early.
func (v *verdicts) conclude(cut bool) Result {
	w := v.world
	for key, waiting := range v.pending {
		blind, doubt := v.blindTo(waiting.Gang), w.doubts.about(waiting.Gang)
		e := Estimate{Cause: cmp.Or(blind, doubt, NoRoom)}
		switch exactUntil := cmp.Or(v.exactUntil, w.now); {
		case blind != "":
		case v.overtaken(waiting):
			e.Cause = Overtaken
		case cut && doubt == "" && exactUntil.Sub(w.began) > Tolerance:
			e = Estimate{Start: exactUntil, Bound: Earliest, Cause: LongLine}
		case cut:
			e.Cause = LongLine
		}
		v.byGang[key] = e
	}
	return Result{ByGang: v.byGang, FirstEvent: w.firstEvent}
}
