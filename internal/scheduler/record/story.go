package record

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	// A history keeps its first and its latest events.
	firstEvents, mostEvents = 4, 32
	// mostStopped bounds the comebacks in a shared record whose new pods never come.
	mostStopped = 256
	// refreshEvery is how often the GPU-hours of a running gang are written.
	refreshEvery = 10 * time.Minute
)

// The reasons that the record finds by itself.
const (
	reasonNoPods   = "NoPods"
	reasonPodsLost = "PodsLost"
	// ReasonVanished is that of a gang whose pods went while no scheduler ran.
	ReasonVanished = "Vanished"
)

// story folds the notes of the gangs that belong to one record. It has no clock and does no I/O.
type story struct {
	// status has what accumulates. The rest is worked out from the parts when the record is written.
	status v1alpha1.GangStatus
	// countedTo is the time up to which status.GPUHours is counted.
	countedTo time.Time
	// parts has the gangs that have pods, by key: one, unless the record is shared.
	parts map[string]*part
	// members and phases add up the parts.
	members v1alpha1.GangMembers
	phases  map[v1alpha1.GangPhase]int
	// most and lastPlaces are shown once there are no pods.
	most       v1alpha1.GangMembers
	lastPlaces []Place
	// podsEnded is how the last pods ended.
	podsEnded Ending
	// stopped has the comebacks of the gangs that have no pods left, until other gangs take them up.
	stopped []v1alpha1.GangProgress
	// inherited is the status that an earlier leader wrote, or nil.
	inherited *v1alpha1.GangStatus
}

// part is one gang in a story.
type part struct {
	Note
	// started is true from a Started event until the Stopped event, and degraded from a Degraded
	// event until the Recovered event.
	started, degraded bool
}

func newStory(now time.Time) *story {
	return &story{countedTo: now, parts: map[string]*part{}, phases: map[v1alpha1.GangPhase]int{}}
}

// inheritedStory goes on with a record that has not ended.
func inheritedStory(status v1alpha1.GangStatus) *story {
	s := newStory(status.Updated.Time)
	s.status, s.inherited, s.most = status, &status, status.Members
	s.status.Progress = nil
	for _, p := range status.Progress {
		s.awaitComeback(p.Key, p.Comeback)
	}
	if status.Reason != reasonNoPods {
		s.podsEnded = Ending{Phase: v1alpha1.GangFailed, Reason: ReasonVanished, Message: "Its pods went while no scheduler ran, so how they ended is not known."}
	}
	s.podsEnded.Guess = true
	return s
}

func (s *story) awaitComeback(key string, c v1alpha1.GangComeback) {
	if c.Series != "" {
		s.stopped = append(s.stopped[max(0, len(s.stopped)+1-mostStopped):], v1alpha1.GangProgress{Key: key, Comeback: c})
	}
}

// set takes a gang's note, and returns the lane in which the change is to be written.
func (s *story) set(key string, n Note, now time.Time) lane {
	p := s.parts[key]
	if p == nil {
		p = s.join(key, n, now)
	} else {
		s.count(now)
		s.add(p.Note, -1)
	}
	s.stopped = slices.DeleteFunc(s.stopped, func(g v1alpha1.GangProgress) bool { return g.Comeback.Age == n.Progress.Comeback.Age })
	before, told := p.Note, s.events()
	s.tellOfPhase(p, n, now)
	p.Note = n
	s.add(n, 1)
	s.describe(n, now)
	return laneOf(before, n, s.events() > told)
}

// join adds a part, as far on as the stored record shows it to be, so that nothing is counted twice.
func (s *story) join(key string, n Note, now time.Time) *part {
	p, counted := &part{}, false
	switch stored := s.inherited; {
	case stored == nil:
	case !stored.Shared:
		if len(n.Places) == 0 {
			s.countVanished(now)
		}
		p.Phase, p.degraded = stored.Phase, stored.Phase == v1alpha1.GangDegraded
		p.started = p.degraded || stored.Phase == v1alpha1.GangRunning
		counted, s.inherited = stored.HeldGPUs > 0, nil
	case len(n.Places) > 0 && !n.Started.After(stored.Updated.Time):
		p.Phase, p.started, counted = n.Phase, n.Phase != v1alpha1.GangStopping, true
	}
	s.count(now)
	if len(s.parts) == 0 {
		s.status.HeldGPUs = 0
	}
	if !counted && len(n.Places) > 0 {
		s.status.GPUHours += n.HeldGPUs * now.Sub(n.Started).Hours()
	}
	s.parts[key] = p
	return p
}

// tellOfPhase adds the events that lead from a part's last note to the next.
func (s *story) tellOfPhase(p *part, n Note, now time.Time) {
	switch n.Phase {
	case v1alpha1.GangRunning, v1alpha1.GangDegraded:
		s.start(p, n, now)
		degraded := n.Phase == v1alpha1.GangDegraded
		if degraded && !p.degraded {
			s.tell(v1alpha1.EventDegraded, n.Reason, n.Message, now)
		} else if p.degraded && !degraded {
			s.tell(v1alpha1.EventRecovered, "", n.Placed, now)
		}
		p.degraded = degraded
	case v1alpha1.GangStopping:
		if p.Phase == "" || p.Phase == v1alpha1.GangStarting {
			s.start(p, n, now)
		}
		if p.started {
			s.stop(p, n.Reason, n.Message, now)
		}
	default:
		if p.started && len(n.Places) == 0 {
			s.stop(p, reasonPodsLost, "All its running pods failed or were deleted.", now)
		}
	}
}

func (s *story) start(p *part, n Note, now time.Time) {
	if p.started {
		return
	}
	p.started, s.lastPlaces = true, nil
	s.status.Starts++
	s.tell(v1alpha1.EventStarted, "", cmp.Or(n.Placed, foundOn(n.Places)), cmp.Or(n.Started, now))
}

func (s *story) stop(p *part, reason, message string, now time.Time) {
	p.started, p.degraded = false, false
	s.status.Stops++
	s.tell(v1alpha1.EventStopped, reason, message, now)
}

func (s *story) tell(event v1alpha1.GangEventType, reason, message string, at time.Time) {
	s.extend(v1alpha1.GangEvent{At: metav1.NewTime(at), Event: event, Reason: reason, Message: explain.Clip(message)})
}

func (s *story) extend(events ...v1alpha1.GangEvent) {
	// A status that is being written shares the old list.
	history := slices.Concat(s.status.History, events)
	if over := len(history) - mostEvents; over > 0 {
		history = slices.Delete(history, firstEvents, firstEvents+over)
		s.status.OmittedEvents += int32(over)
	}
	s.status.History = history
}

// events counts all that have been told.
func (s *story) events() int { return len(s.status.History) + int(s.status.OmittedEvents) }

// count brings the GPU-hours up to now.
func (s *story) count(now time.Time) {
	if now.After(s.countedTo) {
		s.status.GPUHours += s.status.HeldGPUs * now.Sub(s.countedTo).Hours()
		s.countedTo = now
	}
}

// countVanished ends the count for pods that went while no scheduler ran. The last leader would
// have written again within refreshEvery had it seen them for longer.
func (s *story) countVanished(now time.Time) {
	s.count(slices.MinFunc([]time.Time{now, s.countedTo.Add(refreshEvery)}, time.Time.Compare))
	s.status.HeldGPUs = 0
}

// add adds a note to the sums, or with a sign of -1 takes it out.
func (s *story) add(n Note, sign int32) {
	s.members.Pods += sign * n.Members.Pods
	s.members.GPUs += sign * n.Members.GPUs
	s.members.MemoryGiB += sign * n.Members.MemoryGiB
	s.status.HeldGPUs += float64(sign) * n.HeldGPUs
	s.phases[n.Phase] += int(sign)
}

// describe takes from a note what holds for the whole record.
func (s *story) describe(n Note, now time.Time) {
	t := &s.status
	t.Shared, t.Owner, t.Priority = n.Subject.Shared, n.Owner, n.Priority
	// A new leader that finds only pods which are ending does not read their workload.
	if n.Subject.Workload.Kind != "" || t.Workload.Kind == "" {
		t.Workload, t.EndsWithPods = n.Subject.Workload, n.Subject.EndsWithPods
	}
	t.Minimum, t.Reason, t.Message = cmp.Or(n.Minimum, t.Minimum), "", ""
	if t.Submitted.IsZero() || n.Submitted.Before(t.Submitted.Time) {
		t.Submitted = metav1.NewTime(n.Submitted)
	}
	if s.members.Pods >= s.most.Pods {
		s.most = s.members
	}
	if len(n.Places) >= max(len(s.lastPlaces), 1) {
		s.lastPlaces = n.Places
	}
	s.enterLeadingPhase(now)
}

// leadingPhases orders the phases: a shared record has the first that one of its pods has.
var leadingPhases = []v1alpha1.GangPhase{
	v1alpha1.GangRunning, v1alpha1.GangDegraded, v1alpha1.GangStopping, v1alpha1.GangStarting, v1alpha1.GangQueued, v1alpha1.GangIncomplete,
}

func (s *story) enterLeadingPhase(now time.Time) {
	if i := slices.IndexFunc(leadingPhases, func(p v1alpha1.GangPhase) bool { return s.phases[p] > 0 }); i >= 0 {
		s.enter(leadingPhases[i], now)
	}
}

func (s *story) enter(phase v1alpha1.GangPhase, now time.Time) {
	if s.status.Phase != phase {
		s.status.Phase, s.status.Since = phase, metav1.NewTime(now)
	}
}

// leave takes out a gang that has no pods left. Without a part, it only tells how they ended.
func (s *story) leave(key string, how Ending, now time.Time) {
	p := s.parts[key]
	if p != nil || s.podsEnded.Guess {
		s.podsEnded = how
	}
	if p == nil {
		return
	}
	s.count(now)
	succeeded := how.Phase == v1alpha1.GangSucceeded
	if succeeded && p.Phase == v1alpha1.GangStarting {
		// Its pods ended before the scheduler saw them run.
		s.start(p, p.Note, now)
	} else if !succeeded && p.started {
		s.stop(p, how.Reason, how.Message, now)
	}
	s.add(p.Note, -1)
	delete(s.parts, key)
	s.awaitComeback(key, how.Comeback)
	s.enterLeadingPhase(now)
	if len(s.parts) == 0 {
		s.status.HeldGPUs = 0
		if s.status.Phase == v1alpha1.GangStopping {
			s.status.Reason, s.status.Message = p.Reason, explain.Clip(p.Message)
		}
	}
}

// settle gives a story without pods the phase that follows from its workload, and reports whether that is news.
func (s *story) settle(how Ending, now time.Time) bool {
	at := cmp.Or(s.podsEnded.At, how.At)
	if s.inherited != nil && !at.IsZero() && at.Before(now) {
		// It ended while no scheduler ran.
		s.count(at)
		s.status.HeldGPUs, at = 0, s.countedTo
	} else {
		s.countVanished(now)
		at = now
	}
	s.inherited = nil
	if how.Phase.Ended() {
		s.stopped = nil
		s.tell(v1alpha1.EventEnded, cmp.Or(how.Reason, string(how.Phase)), how.Message, at)
	} else {
		how = Ending{Phase: v1alpha1.GangIncomplete, Reason: reasonNoPods, Message: cmp.Or(how.Message, "It has no pods, and its workload has not ended.")}
	}
	if s.status.Phase == how.Phase && s.status.Reason == how.Reason && s.status.Message == explain.Clip(how.Message) {
		return false
	}
	s.enter(how.Phase, now)
	s.status.Reason, s.status.Message = how.Reason, explain.Clip(how.Message)
	return true
}

// follow puts the story after that of a stored record of the same name, whose gang has come back.
func (s *story) follow(earlier v1alpha1.GangStatus) {
	t := &s.status
	if earlier.Submitted.Unix() == t.Submitted.Unix() {
		// It is this very story: a write took effect although its answer was lost.
		return
	}
	later := t.History
	t.Submitted, t.History = earlier.Submitted, earlier.History
	t.Starts, t.Stops, t.GPUHours = t.Starts+earlier.Starts, t.Stops+earlier.Stops, t.GPUHours+earlier.GPUHours
	t.OmittedEvents += earlier.OmittedEvents
	s.extend(later...)
}

// laneOf says how soon the step from one note to the next must be written.
func laneOf(before, after Note, told bool) lane {
	a, b := before.Progress, after.Progress
	switch {
	case a.Shortfall != b.Shortfall || !a.ShortSince.Equal(&b.ShortSince) || a.Stop != b.Stop || !reflect.DeepEqual(a.Comeback, b.Comeback) ||
		!a.Warned.Equal(&b.Warned) || !slices.EqualFunc(a.Kept, b.Kept, sameKept):
		return laneUrgent
	case told || before.HeldGPUs != after.HeldGPUs || !slices.Equal(before.Places, after.Places):
		return laneEvents
	case before.Phase != after.Phase || a.Wait != b.Wait || before.Reason == "" && after.Reason != "":
		return laneWaits
	case before.Reason != after.Reason || before.Members != after.Members || before.Minimum != after.Minimum ||
		before.Owner != after.Owner || before.Priority != after.Priority || before.Subject != after.Subject:
		return laneReasons
	case before.Message != after.Message:
		return laneFigures
	}
	return noLane
}

func sameKept(a, b v1alpha1.KeptPlace) bool { return reflect.DeepEqual(a, b) }
