package record

import (
	"container/list"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	// endsWithin is how long a workload is given to say that it has ended, or to make more pods.
	endsWithin = 3 * time.Second
	// slowestLook is the longest time between two looks at a workload that has no pods.
	slowestLook = 30 * time.Second
)

// entry is one record.
type entry struct {
	id types.NamespacedName
	// story is nil once the record has ended and been written.
	story *story
	// due has the time of the entry's next turn in each lane, or zero.
	due [laneCount]time.Time
	// podlessSince is when its last pod went, and endedAt when it ended. Ended is its element in book.ended.
	podlessSince, endedAt time.Time
	ended                 *list.Element
	// exists is true if the API server may have the record, and known if the story includes all that it has.
	exists, known bool
	// busy is true while a request for the record is in flight.
	busy     bool
	failures int
}

// book has all the records, and says when each is to be written or deleted.
type book struct {
	settings Settings
	lanes    *lanes
	entries  map[types.NamespacedName]*entry
	// gangs has the entry of each gang that has pods.
	gangs map[string]*entry
	// ended lists the entries that have ended and not expired, oldest first.
	ended list.List
}

// set takes a gang's note.
func (b *book) set(key string, n Note, now time.Time) {
	e := b.gangs[key]
	if e == nil {
		e = b.open(n.Subject.id(), now)
		b.gangs[key] = e
	}
	if l := e.story.set(key, n, now); l != noLane {
		b.plan(e, l, now.Add(paces[l].delay))
	}
}

// open returns the entry for a gang that has got its first pods, and brings it back if it had ended.
func (b *book) open(id types.NamespacedName, now time.Time) *entry {
	e := b.entries[id]
	if e == nil {
		e = &entry{id: id}
		b.entries[id] = e
	}
	if e.ended != nil {
		b.ended.Remove(e.ended)
	}
	if e.story == nil {
		e.story, e.known = newStory(now), false
	}
	e.ended, e.due[laneExpiry], e.due[laneOutcome] = nil, time.Time{}, time.Time{}
	return e
}

func (b *book) shrunk(key, reason, message string, now time.Time) {
	if e := b.gangs[key]; e != nil {
		e.story.tell(v1alpha1.EventShrunk, reason, message, now)
		b.plan(e, laneEvents, now.Add(paces[laneEvents].delay))
	}
}

// leave takes out a gang that has no pods left.
func (b *book) leave(key string, subject Subject, how Ending, now time.Time) {
	e, had := b.gangs[key]
	if !had {
		e = b.entries[subject.id()]
	}
	if e == nil || e.story == nil || e.story.status.Phase.Ended() {
		return
	}
	delete(b.gangs, key)
	e.story.leave(key, how, now)
	switch {
	case !had:
	case len(e.story.parts) > 0:
		b.plan(e, laneEvents, now.Add(paces[laneEvents].delay))
	default:
		b.watch(e, now)
	}
}

// watch begins to look at the workload of a record that has no pods.
func (b *book) watch(e *entry, now time.Time) {
	e.podlessSince = now
	b.plan(e, laneOutcome, now.Add(paces[laneOutcome].delay))
}

// look ends a record without pods if its workload has ended, and else plans the next look.
func (b *book) look(e *entry, outcome Outcome, now time.Time) {
	how, waited := e.story.podsEnded, now.Sub(e.podlessSince)
	if status := &e.story.status; !status.EndsWithPods {
		how = outcome(e.id.Namespace, status.Workload, how)
	} else if how.Phase != v1alpha1.GangSucceeded && waited < endsWithin {
		// A controller that the scheduler does not read may be about to replace the pods.
		how = Ending{}
	}
	if how.Phase.Ended() {
		e.endedAt, e.ended = now, b.ended.PushBack(e)
	} else {
		b.plan(e, laneOutcome, now.Add(min(waited/4+paces[laneOutcome].delay, slowestLook)))
	}
	if how.Phase.Ended() || waited >= endsWithin {
		changed := e.story.settle(how, now)
		if changed {
			b.plan(e, laneEvents, now)
		}
	}
	b.expire(now)
}

// expire has the ended records deleted that are too old or too many.
func (b *book) expire(now time.Time) {
	for b.ended.Len() > 0 {
		e := b.ended.Front().Value.(*entry)
		if b.ended.Len() <= b.settings.MostEnded && now.Sub(e.endedAt) < b.settings.KeepFor {
			return
		}
		b.ended.Remove(e.ended)
		e.ended, e.story, e.due = nil, nil, [laneCount]time.Time{}
		if e.exists {
			b.plan(e, laneExpiry, now)
		} else {
			delete(b.entries, e.id)
		}
	}
}

// inherit adds the records of earlier leaders, except those whose gangs this one has seen already.
// Of those that have ended it needs only the name, the phase and its time.
func (b *book) inherit(records []v1alpha1.Gang, now time.Time) {
	slices.SortFunc(records, func(a, b v1alpha1.Gang) int { return b.Status.Since.Compare(a.Status.Since.Time) })
	for _, r := range records {
		id := types.NamespacedName{Namespace: r.Namespace, Name: r.Name}
		if e := b.entries[id]; e != nil {
			e.exists = true
			continue
		}
		e := &entry{id: id, exists: true, known: true}
		b.entries[id] = e
		if r.Status.Phase.Ended() {
			e.endedAt, e.ended = r.Status.Since.Time, b.ended.PushFront(e)
		} else {
			e.story = inheritedStory(r.Status)
			b.watch(e, now)
		}
	}
	b.expire(now)
}

// plan gives an entry a turn in a lane, unless it has an earlier one.
func (b *book) plan(e *entry, l lane, at time.Time) {
	if e.due[l].IsZero() || at.Before(e.due[l]) {
		e.due[l] = at
		b.lanes.queues[l].AddAfter(e, time.Until(at))
	}
}

// planned reports whether the entry has changes that are still to be written.
func (e *entry) planned() bool {
	return slices.ContainsFunc(e.due[:laneExpiry], func(t time.Time) bool { return !t.IsZero() })
}
