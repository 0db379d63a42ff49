package simulation

import (
	"maps"
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/lifecycle"
	"gangline.dev/gangline/pkg/gang/queue"
)

// leader is the loop of internal/scheduler, and its pods.go. Its watches have no lag, except that it
// may learn how a pod ended after it has seen the pod go.
type leader struct {
	w       *world
	cluster *cluster.Cluster
	queue   *queue.Queue
	gangs   map[string]*gangState
	stale   []*gangState
	// planned has the places of the pods that are being bound, and evicted when each victim was chosen.
	planned map[*pod]gang.Place
	evicted map[*pod]time.Time
	// keepsPlace has the pods that are ended for a restart, and writtenOff those that outstay their grace periods.
	keepsPlace, writtenOff map[*pod]bool
	// restored has the IDs of the placeholders that it took from records.
	restored map[string]bool
	// comebacks has what the stopped gangs keep while they have no pods.
	comebacks map[string]lifecycle.Comeback
}

// reportingTime is how long after its grace period a pod is written off.
const reportingTime = 5 * time.Second

func newLeader(w *world, found records) *leader {
	l := &leader{
		w: w, cluster: w.emptyCluster(), gangs: map[string]*gangState{}, planned: map[*pod]gang.Place{}, evicted: map[*pod]time.Time{},
		keepsPlace: map[*pod]bool{}, writtenOff: map[*pod]bool{}, restored: map[string]bool{}, comebacks: map[string]lifecycle.Comeback{},
	}
	l.queue = queue.New(l.cluster, w.forQueue)
	for _, j := range w.jobs {
		l.touch(j)
		var marked []*pod
		for _, p := range j.pods {
			if p.marked != nil && p.active() {
				marked = append(marked, p)
			}
			if l.isOverdue(p) {
				// This leader has never seen it as a member.
				l.writtenOff[p] = true
			}
			l.podChanged(p)
		}
		if len(marked) > 0 {
			l.touch(j).stop(marked, *marked[0].marked)
		}
		l.after(apiDelay, j.controller.sync)
	}
	for _, g := range l.stale {
		g.restore(found[g.job.key])
	}
	return l
}

// after does something later, unless this leader has died by then.
func (l *leader) after(d time.Duration, do func()) {
	l.w.after(d, func() {
		if l.w.leader == l {
			do()
		}
	})
}

func (l *leader) active(p *pod) bool { return p.active() && l.evicted[p].IsZero() }
func (l *leader) placed(p *pod) bool { return p.node != nil || l.planned[p].Member != nil }

// staying reports whether a pod has a place and is not leaving it, and settled whether it is bound too.
func (l *leader) staying(p *pod) bool { return l.active(p) && l.placed(p) }
func (l *leader) settled(p *pod) bool { return l.active(p) && p.node != nil }

// touch has a job's gang reviewed, and returns it.
func (l *leader) touch(j *job) *gangState {
	g := l.gangs[j.key]
	if g == nil {
		g = &gangState{leader: l, job: j, life: lifecycle.State{Comeback: l.comebacks[j.key]}}
		l.gangs[j.key] = g
	}
	if !slices.Contains(l.stale, g) {
		l.stale = append(l.stale, g)
	}
	return g
}

func (l *leader) podChanged(p *pod) {
	l.touch(p.job)
	if p.node == nil {
		return
	}
	delete(l.planned, p)
	o := cluster.Occupant{Place: p.place(), Leaving: !l.active(p), Until: p.until, Uncharged: l.writtenOff[p]}
	if l.writtenOff[p] {
		o.Member = new(*p.member)
		o.Member.Gang = ""
	} else if !p.active() {
		l.after(p.until.Add(reportingTime).Sub(l.w.now), func() { l.writeOff(p) })
	}
	if o.Leaving && p.active() {
		o.Until = l.evicted[p].Add(p.job.grace)
	}
	l.cluster.Put(o)
}

func (l *leader) isOverdue(p *pod) bool {
	return !p.active() && !l.w.now.Before(p.until.Add(reportingTime))
}

// writeOff takes a pod that has not ended out of its gang and its owner's quota.
func (l *leader) writeOff(p *pod) {
	if p.gone || l.writtenOff[p] {
		return
	}
	l.w.history.note(p.job.key, writtenOff, p.member.ID)
	l.lose(p)
	l.writtenOff[p] = true
	l.podChanged(p)
}

// lose has a pod's place kept, unless the pod was evicted for good.
func (l *leader) lose(p *pod) {
	if p.node != nil && !l.writtenOff[p] && (l.evicted[p].IsZero() || l.keepsPlace[p]) {
		g := l.touch(p.job)
		g.gone = append(g.gone, p)
	}
}

// resumeIfEnded resumes a suspended workload once its pods have ended, or never will.
func (l *leader) resumeIfEnded(j *job) {
	if j.count(func(p *pod) bool { return !p.stuck() }) > 0 {
		return
	}
	l.after(apiDelay, func() {
		if c := &j.controller; c.suspended {
			c.suspended = false
			c.sync()
		}
	})
}

func (l *leader) podEnded(p *pod, how ending) {
	g := l.touch(p.job)
	if g.attempt != nil {
		g.attempt.settle(p, "it was deleted")
	}
	l.cluster.Remove(p.member.ID)
	knownAtOnce := l.w.dice.oneIn(2)
	if how != succeeded || !knownAtOnce {
		l.lose(p)
	}
	delete(l.evicted, p)
	learn := func() {
		news := &l.touch(p.job).news
		if how == succeeded {
			news.Succeeded = append(news.Succeeded, lifecycle.PlaceholderID(p.member.ID))
		} else {
			news.Failed, news.Rejected = true, news.Rejected || how == rejected
		}
	}
	switch {
	case how == deleted:
	case knownAtOnce:
		learn()
	default:
		l.after(apiDelay, learn)
	}
}

func (l *leader) nodeChanged(n *node) {
	if l.w.node(n.spec.Name) == nil {
		l.cluster.RemoveNode(n.spec.Name)
	} else {
		l.cluster.SetNode(n.spec)
	}
	l.queue.Retry()
	for _, p := range l.w.podsOn(n) {
		l.touch(p.job)
	}
}

// places returns those of all pods and placeholders, from other books than the cluster's.
func (l *leader) places() (all []gang.Place) {
	for _, j := range l.w.jobs {
		for _, p := range j.pods {
			if p.node != nil {
				all = append(all, p.place())
			} else if l.placed(p) {
				all = append(all, l.planned[p])
			}
		}
	}
	// A restarting gang's places may outlast its workload.
	for _, g := range l.gangs {
		all = append(all, g.placeholders...)
	}
	return all
}

func (l *leader) filters() *filters {
	f := newFilters(l.w, l.places())
	f.veto = func(m *gang.Member, node string, there int) string {
		return l.gangs[m.Gang].life.Backoff.Refusal(m.ID, node, there, l.w.now)
	}
	return f
}

// work reviews and decides until nothing is left to do now.
func (l *leader) work() {
	for range 1000 {
		for len(l.stale) > 0 {
			g := l.stale[0]
			l.stale = l.stale[1:]
			g.review()
		}
		if !l.decide() {
			return
		}
	}
	l.w.history.fail("", "the leader never stops deciding")
}

func (l *leader) decide() (busy bool) {
	f := l.filters()
	d := l.queue.Next(l.w.now, f)
	switch {
	case d.Plan != nil:
		checkPlan(l.w, d.Plan)
		l.w.held.notePlan(l.w, d.Plan)
		l.gangs[d.Plan.Gang.Key].begin(d.Plan)
		busy = true
	case d.Preemption != nil:
		checkPreemption(l.w, d.Preemption)
		l.preempt(d.Preemption)
		busy = true
	case d.Unfinished:
		busy = true
	default:
		reasons, more := l.queue.Explain(l.w.now, f)
		for key, reason := range reasons {
			l.gangs[key].reason = reason
		}
		busy = more
	}
	if len(f.added)+len(f.lifted) > 0 {
		l.w.history.fail("", "a try was left in the filters: added %v, lifted %v", f.added, f.lifted)
	}
	return busy
}

func (l *leader) preempt(p *gang.Preemption) {
	for _, v := range p.Victims {
		g := l.gangs[v.Gang]
		var victims []*pod
		for _, m := range v.Members {
			if pod := g.job.pod(m.ID); pod != nil {
				victims = append(victims, pod)
			} else {
				g.news.Taken = append(g.news.Taken, m.ID)
				maps.DeleteFunc(l.w.held.kept, func(place keptPlace, _ time.Time) bool { return place.id == m.ID })
			}
		}
		l.w.history.note(v.Gang, "evicted: "+string(v.Grounds), len(v.Members), "for", p.Gang.Key)
		if len(victims) == 0 {
			l.touch(g.job)
			continue
		}
		g.stop(victims, lifecycle.Stop{Reason: "Preempted", At: l.w.now})
		l.gangs[p.Gang.Key].news.Preempted = true
	}
	l.w.history.note(p.Gang.Key, "preempted")
}
