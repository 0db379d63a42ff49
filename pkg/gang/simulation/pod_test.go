package simulation

import (
	"fmt"
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/lifecycle"
)

// pod is one as the API server and its kubelet treat it.
type pod struct {
	w      *world
	job    *job
	role   *role
	member *gang.Member
	// node, uuids and bound are set by its bind.
	node           *node
	uuids          []string
	created, bound time.Time
	started, gone  bool
	// until is the end of its grace period, or zero if it has not been deleted.
	until time.Time
	// marked is the stop that a leader has written into its status.
	marked *lifecycle.Stop
	// uncounted is true if its controller does not count its end as a failure.
	uncounted bool
}

// ending is how a pod ended.
type ending string

const (
	succeeded ending = "pod succeeded"
	crashed   ending = "pod crashed"
	rejected  ending = "pod rejected by its kubelet"
	deleted   ending = "pod gone"
)

func (p *pod) active() bool { return p.until.IsZero() }
func (p *pod) runs() bool   { return p.started && p.active() && !p.node.dead }

// stuck reports whether the pod is being deleted on a node that will not confirm its end.
func (p *pod) stuck() bool { return !p.active() && p.node.dead }

// trouble reports whether a bound pod's hardware has failed, and when to stop waiting for that.
func (p *pod) trouble() (faulty bool, giveUpAt time.Time) {
	switch n := p.node; {
	case n == nil:
	case p.w.node(n.spec.Name) == nil || n.spec.SetOf(p.uuids)&n.spec.Unavailable != 0:
		return true, p.w.now
	case n.dead:
		return true, n.diedAt.Add(unreachableFor)
	}
	return false, time.Time{}
}

func (p *pod) place() gang.Place {
	return gang.Place{Member: p.member, Node: p.node.spec.Name, UUIDs: p.uuids}
}

func (w *world) createPod(j *job, r *role, rank int) {
	w.made++
	p := &pod{w: w, job: j, role: r, member: j.member(fmt.Sprintf("%s-%d-%d", j.key, rank, w.made), r, rank), created: w.now}
	j.pods = append(j.pods, p)
	slices.SortStableFunc(j.pods, func(a, b *pod) int { return a.member.Rank - b.member.Rank })
	w.history.note(j.key, "pod made", p.member.ID)
	w.watch(func(l *leader) { l.podChanged(p) })
}

func (p *pod) bind(n *node, uuids []string) {
	w := p.w
	p.node, p.uuids, p.bound = n, uuids, w.now.Truncate(time.Second)
	w.history.note(p.job.key, "pod bound", p.member.ID, n.spec.Name, uuids)
	w.watch(func(l *leader) { l.podChanged(p) })
	w.after(w.dice.between(time.Second, 5*time.Second), p.kubelet)
	if n.dead {
		w.faults.evictUnlessBack(p)
	}
}

// kubelet does what is due for a bound pod, if its node is alive.
func (p *pod) kubelet() {
	switch {
	case p.gone || p.node.dead:
	case !p.active():
		if !p.w.now.Before(p.until) {
			p.end(deleted)
		}
	case !p.started && p.w.faults.strikes(40):
		p.end(rejected)
	default:
		p.started = true
		p.job.controller.sync()
	}
}

// exit ends a pod's process, if it still runs.
func (p *pod) exit(how ending) {
	if !p.gone && p.runs() {
		p.end(how)
	}
}

func (p *pod) delete() {
	switch {
	case p.gone || !p.active():
	case p.node == nil:
		p.end(deleted)
	default:
		p.until = p.w.now.Add(p.job.grace)
		p.w.history.note(p.job.key, "pod deleted", p.member.ID)
		p.w.after(p.job.grace, p.kubelet)
		p.w.watch(func(l *leader) { l.podChanged(p) })
		if !p.job.controller.awaitsEnd && !p.uncounted {
			p.job.controller.noteFailure()
		}
		p.job.controller.sync()
	}
}

func (p *pod) end(how ending) {
	j := p.job
	p.gone, j.pods = true, slices.DeleteFunc(j.pods, func(other *pod) bool { return other == p })
	p.w.history.note(j.key, string(how), p.member.ID)
	if how == succeeded {
		p.role.succeeded++
	} else if j.controller.counts(p) && !p.uncounted {
		j.controller.noteFailure()
	}
	p.w.watch(func(l *leader) { l.podEnded(p, how) })
	j.controller.sync()
}
