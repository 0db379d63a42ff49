package scheduler

import (
	"math"
	"time"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/workload"
)

const (
	firstBackOff   = 100 * time.Millisecond
	longestBackOff = 30 * time.Second
	// lessonsLast is how long a gang's plans keep clear of a choice that failed.
	lessonsLast = time.Minute
)

// setback is what a gang has learned from the attempts that failed since its last success.
//
// Volumes and device claims cannot be tried out, so a plan may give a node more pods than it has
// disks for. That shows only when the pods are reserved.
type setback struct {
	failures int
	retryAt  time.Time
	message  string

	// evicted is true if the gang has preempted for its next attempt. Wasted counts those that failed
	// all the same, after each of which it leaves others alone for longer.
	evicted       bool
	wasted        int
	evictsAgainAt time.Time

	until time.Time
	// most has the number of members that a node took before it failed one.
	most map[string]lesson
	// barred has the nodes on which a member failed as the first.
	barred map[choice]lesson
}

type choice struct{ member, node string }

type lesson struct {
	members int
	refusal string
}

func (s *scheduler) setBack(failed *seat, failure string) {
	a, now := failed.attempt, time.Now()
	g, b := a.gang, &a.gang.setback
	s.log.Info("A plan was dropped", "gang", g.name, "pod", failed.pod.Name, "node", failed.Node, "cause", failure)
	b.retryAt = now.Add(time.Duration(min(float64(firstBackOff)*math.Pow(1.5, float64(b.failures)), float64(longestBackOff))))
	b.failures++
	b.message = explain.Retrying(g.name, failed.pod.Name, failed.Node, failure)
	s.reviewAt(b.retryAt, g)
	if b.evicted {
		b.evictsAgainAt = now.Add(lessonsLast << min(b.wasted, mostDoublings))
		b.evicted, b.wasted = false, b.wasted+1
		s.reviewAt(b.evictsAgainAt, g)
	}

	// For any other member, the planner's next look at the filters finds what went wrong.
	if !workload.HasOwnStorage(&failed.pod.Spec) || a.permitted {
		return
	}
	if now.After(b.until) {
		b.most, b.barred = nil, nil
	}
	l := lesson{refusal: phrase(failure)}
	for _, st := range a.seats {
		if st != failed && st.reserved && st.Node == failed.Node {
			l.members++
		}
	}
	if l.members > 0 {
		put(&b.most, failed.Node, l)
	} else {
		put(&b.barred, choice{failed.Member.ID, failed.Node}, l)
	}
	b.until = now.Add(lessonsLast)
	s.reviewAt(b.until, g)
}

// refusal says why a member should not join the given number of its gang on a node, if it should not.
func (b *setback) refusal(member, node string, there int, now time.Time) string {
	if !now.Before(b.until) {
		return ""
	}
	if l, ok := b.most[node]; ok && there >= l.members {
		return l.refusal
	}
	return b.barred[choice{member, node}].refusal
}
