package simulation

import (
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/lifecycle"
)

// apiDelay is the longest that a write to the API server takes.
const apiDelay = 300 * time.Millisecond

// gangState is one gang as gangs.go, observe.go, stop.go, recovery.go and placeholders.go of
// internal/scheduler treat it.
type gangState struct {
	leader *leader
	job    *job
	life   lifecycle.State
	// news and gone are for the next review. Gone has the pods that left a place and may not have succeeded.
	news    lifecycle.News
	gone    []*pod
	attempt *attempt
	// placeholders has the places that the filters count.
	placeholders []gang.Place
	wakeAt       time.Time
	// reviewed is true once this leader has stepped the gang.
	reviewed bool
	// reason is the last that the queue gave.
	reason *gang.Reason
}

func (g *gangState) review() {
	l, j, o := g.leader, g.job, g.observe()
	life, do := checkedStep(l.w, g.life, o, !g.reviewed)
	g.life, g.reviewed = life, true
	g.keep(life.Holds)
	if !do.Wake.IsZero() && !do.Wake.Equal(g.wakeAt) {
		g.wakeAt = do.Wake
		l.after(do.Wake.Sub(l.w.now), func() { l.touch(j) })
	}
	if o.Attempting {
		return
	}
	l.comebacks[j.key] = lifecycle.Comeback{}
	if life.Comeback.Due {
		l.comebacks[j.key] = life.Comeback
	}
	if len(o.Placed)+len(life.Holds) > 0 && life.HasTerms() {
		l.cluster.SetTerms(j.key, life.Terms)
	}
	if do.Request != nil {
		l.queue.Set(do.Request)
		return
	}
	l.queue.Delete(j.key)
	placed := slices.DeleteFunc(slices.Clone(j.pods), func(p *pod) bool { return !l.staying(p) })
	switch {
	case do.Release:
		j.releases, j.releasedAt = j.releases+1, l.w.now
		l.w.history.note(j.key, released)
		l.w.held.checkRelease(l.w, j)
		g.stop(placed, lifecycle.Stop{Reason: "Released", At: l.w.now})
	case do.Finish != nil:
		l.w.history.note(j.key, stopFinished)
		checkFinish(l.w, j)
		g.stop(placed, *do.Finish)
	case do.Recover != nil:
		g.recover(placed, do.Recover)
	}
	if j.count(func(p *pod) bool { return !l.writtenOff[p] })+o.Succeeded+len(life.Holds) == 0 {
		delete(l.gangs, j.key)
	}
}

func (g *gangState) recover(placed []*pod, r *lifecycle.Recovery) {
	l, victims := g.leader, placed
	if r.Restart {
		l.w.history.note(g.job.key, restarted)
		for _, p := range placed {
			faulty, _ := p.trouble()
			l.keepsPlace[p] = !faulty
		}
	} else {
		l.w.history.note(g.job.key, repaired)
		victims = nil
		for _, failed := range r.Failed {
			victims = append(victims, g.job.pod(failed.Member.ID))
		}
	}
	g.stop(victims, lifecycle.Stop{Reason: "Recovered", At: l.w.now, ForHardware: true})
}

func (g *gangState) observe() lifecycle.Observation {
	j := g.job
	o := lifecycle.Observation{Key: j.key, Name: j.key, News: g.news, Attempting: g.attempt != nil}
	for _, r := range j.roles {
		o.Succeeded += r.succeeded
	}
	if !o.Attempting {
		g.observePods(&o)
	}
	for _, p := range g.gone {
		if o.Attempting || len(o.Placed) > 0 || g.leader.keepsPlace[p] {
			lost := p.place()
			if p.node.dead {
				lost = gang.Place{}
			}
			lost.Member = j.member(lifecycle.PlaceholderID(p.member.ID), p.role, p.member.Rank)
			o.News.Lost = append(o.News.Lost, lost)
		}
	}
	g.news, g.gone = lifecycle.News{}, nil
	return o
}

func (g *gangState) observePods(o *lifecycle.Observation) {
	l := g.leader
	spec, extras := g.job.describe(l.active, l.placed)
	for _, p := range g.job.pods {
		seen := lifecycle.Pod{Member: p.member, Created: p.created, Bound: p.bound, Extra: extras[p]}
		seen.Faulty, seen.GiveUpAt = p.trouble()
		seen.Rejoins = seen.Faulty && g.job.rejoins
		switch {
		case l.staying(p):
			o.Placed, o.Spec = append(o.Placed, seen), spec
		case l.active(p):
			o.Waiting, o.Spec = append(o.Waiting, seen), spec
		case l.placed(p) && !l.writtenOff[p]:
			o.Leaving++
			o.LeavingMade = gang.Earlier(o.LeavingMade, p.created)
		}
	}
}

// keep makes these the only places that are kept for the gang.
func (g *gangState) keep(holds []gang.Hold) {
	g.leader.cluster.Keep(g.job.key, holds)
	var kept []gang.Place
	for _, h := range holds {
		kept = append(kept, h.Places...)
	}
	for _, old := range g.placeholders {
		if !slices.ContainsFunc(kept, func(p gang.Place) bool { return p.Member.ID == old.Member.ID }) {
			g.leader.cluster.Remove(old.Member.ID)
		}
	}
	g.placeholders = kept
}

func (g *gangState) dropPlaceholder(id string) {
	g.leader.cluster.Remove(id)
	g.placeholders = slices.DeleteFunc(g.placeholders, func(p gang.Place) bool { return p.Member.ID == id })
}

// stop marks each victim, and then deletes it or suspends the workload. The leader may die between
// any two of those writes.
func (g *gangState) stop(victims []*pod, why lifecycle.Stop) {
	l, j, d := g.leader, g.job, g.leader.w.dice
	for _, p := range victims {
		l.evicted[p] = l.w.now
		l.podChanged(p)
	}
	suspends := j.controller.suspends && j.count(l.staying) == 0
	for _, p := range victims {
		l.after(d.between(0, apiDelay), func() {
			p.marked, p.uncounted = &why, true
			if !suspends {
				l.after(d.between(0, apiDelay), p.delete)
			}
		})
	}
	if suspends {
		for _, p := range j.pods {
			if l.active(p) {
				l.evicted[p] = l.w.now
			}
		}
		l.after(apiDelay+d.between(0, apiDelay), j.controller.suspend)
	}
	l.touch(j).news.Stopped = &why
	l.w.faults.interrupt()
}
