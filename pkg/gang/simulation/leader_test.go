package simulation

import (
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
}

func newLeader(w *world, found records) *leader {
	l := &leader{w: w, cluster: w.emptyCluster(), gangs: map[string]*gangState{}, planned: map[*pod]gang.Place{}, evicted: map[*pod]time.Time{}}
	l.queue = queue.New(l.cluster, w.forQueue)
	for _, j := range w.jobs {
		l.touch(j)
		for _, p := range j.pods {
			l.podChanged(p)
			if p.marked != nil && p.active() {
				l.touch(j).stop([]*pod{p}, *p.marked)
			}
		}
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
		g = &gangState{leader: l, job: j}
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
	o := cluster.Occupant{Place: p.place(), Leaving: !l.active(p), Until: p.until}
	if o.Leaving && p.active() {
		o.Until = l.evicted[p].Add(p.job.grace)
	}
	l.cluster.Put(o)
}

func (l *leader) podEnded(p *pod, how ending) {
	g := l.touch(p.job)
	if g.attempt != nil {
		g.attempt.settle(p, "it was deleted")
	}
	l.cluster.Remove(p.member.ID)
	knownAtOnce := l.w.dice.oneIn(2)
	if p.node != nil && l.evicted[p].IsZero() && (how != succeeded || !knownAtOnce) {
		g.gone = append(g.gone, p)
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
		if g := l.gangs[j.key]; g != nil {
			all = append(all, g.placeholders...)
		}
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
			}
		}
		l.w.history.note(v.Gang, "evicted: "+string(v.Grounds), len(v.Members), "for", p.Gang.Key)
		if v.Grounds == gang.KeptPlace {
			l.touch(g.job)
			continue
		}
		g.stop(victims, lifecycle.Stop{Reason: "Preempted", At: l.w.now})
	}
	l.w.history.note(p.Gang.Key, "preempted")
	l.gangs[p.Gang.Key].news.Preempted = true
}
