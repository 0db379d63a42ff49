// Package defrag says what moving gangs would open. It rehearses the turns of waiting gangs on a copy of the
// queue, in which no other gang starts or ends.
//
// It must not know when the queue moves a gang, nor whom: a rule that is repeated here would come to differ.
package defrag

import (
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/estimate"
	"gangline.dev/gangline/pkg/gang/queue"
	"gangline.dev/gangline/pkg/topology"
)

// DefaultEffort bounds a survey, in the unit of cluster.Meter.
const DefaultEffort = 500 * time.Millisecond

// Verdict says whether moves would open some room.
type Verdict string

const (
	// Moves means that the queue makes these moves.
	Moves Verdict = "Moves"
	// UnderWay means that it has made them, and the gang waits for pods to end.
	UnderWay Verdict = "UnderWay"
	// Budget means that it would make them, but for a disruption budget.
	Budget Verdict = "Budget"
	// IfMovable means that it would make them if all these gangs were movable.
	IfMovable Verdict = "IfMovable"
	// NotNeeded means that the gang gets its places in another way first.
	NotNeeded Verdict = "NotNeeded"
	// NeverPreempts is a gang for which no other is stopped.
	NeverPreempts Verdict = "NeverPreempts"
	// None means that no moves would do.
	None Verdict = "None"
	// Unknown means that the search was cut short.
	Unknown Verdict = "Unknown"
)

// Outcome is the moves that would open some room, or why there are none.
type Outcome struct {
	Verdict Verdict
	// At is when the moves are due, or when the gang starts without any. It is zero for now. Latest is true if
	// it may be sooner.
	At     time.Time
	Latest bool
	Opens  []Place
	Moves  []Move
	// Unchecked is true if one of the gangs has rules that the Rules do not know.
	Unchecked bool
}

// Place is what one member has on a node.
type Place struct {
	Node    string
	Devices gang.Devices
	GPUs    topology.Set
}

// Move is a running gang that goes elsewhere. A guest is only stopped, and has no To.
type Move struct {
	Gang     string
	Movable  bool
	From, To []Place
}

// Answer is the outcome for a waiting gang.
type Answer struct {
	Gang string
	// Alike has the keys of the gangs behind it that fit or fail as it does, and have the same outcome.
	Alike []string
	Outcome
}

// Result is the outcome of a survey.
type Result struct {
	// Answers are in the order of the line. Gangs that the effort was not enough for have none.
	Answers []Answer
	// Pools is empty if any gang has an answer, or waits for scattered GPUs.
	Pools []Pool
}

// Input is what a survey works from, beside the queue.
type Input struct {
	Rules estimate.Rules
	// Causes has those of the waiting gangs, by key.
	Causes map[string]gang.Cause
	// Unmarked returns how the running gangs would come back that would be movable if they had said so. It is called
	// at most once.
	Unmarked func() []*gang.Movable
	// Closed has the nodes that get no pod now.
	Closed map[string]bool
	Now    time.Time
	Effort time.Duration
	// Stop has the survey end as if its effort were spent.
	Stop func() bool
}

// Scattered reports whether a cause says that enough is free, but not in one piece.
func Scattered(c gang.Cause) bool {
	return c == gang.Fragmented || c == gang.NoLinkedSet || c == gang.NoDomain || c == gang.TooFewSegments
}

// mayYield reports whether moves could ever remove a cause.
func mayYield(c gang.Cause) bool {
	return Scattered(c) || slices.Contains([]gang.Cause{gang.NotApart, gang.NotTogether, gang.NoShare, gang.Refused, gang.Reserved, gang.Booked}, c)
}

// Survey uses up a copy of the queue. The moves for one gang count as made for those after it. Moves that the queue
// would not make are each worked out as if they were the only ones.
func Survey(line *queue.Copy, in Input) (r Result) {
	s := newStage(line, in)
	var cases, open []*inquiry
	underWay, scattered := s.underWay(), false
	for _, g := range line.Queue.Line() {
		c := &inquiry{gang: g, class: line.Class(g.Key), scattered: Scattered(in.Causes[g.Key])}
		scattered = scattered || c.scattered
		switch {
		case underWay[g.Key]:
			c.outcome.Verdict = UnderWay
		case g.Need() == 0 && c.scattered, g.NeverPreempts && c.scattered:
			c.outcome.Verdict = NeverPreempts
		case g.Need() > 0 && !g.NeverPreempts && mayYield(in.Causes[g.Key]):
			open = append(open, c)
		default:
			continue
		}
		cases = append(cases, c)
	}
	s.inquire(open)
	r.Answers = answersOf(cases)
	if len(r.Answers) == 0 && !scattered {
		r.Pools = s.pools()
	}
	return r
}

// answersOf leaves out a gang that does not wait for scattered GPUs, unless moves would start it.
func answersOf(cases []*inquiry) (answers []Answer) {
	firstOf := map[any]int{}
	for _, c := range cases {
		o := c.outcome
		at, repeats := firstOf[c.class]
		switch {
		case o.Verdict == "", !c.scattered && len(o.Moves) == 0 && o.Verdict != UnderWay:
		case repeats && answers[at].Verdict == o.Verdict && o.Verdict != Moves && o.Verdict != NotNeeded:
			answers[at].Alike = append(answers[at].Alike, c.gang.Key)
		default:
			firstOf[c.class], answers = len(answers), append(answers, Answer{Gang: c.gang.Key, Outcome: o})
		}
	}
	return answers
}
