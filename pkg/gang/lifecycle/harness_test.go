package lifecycle

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"gangline.dev/gangline/pkg/gang"
)

var (
	start    = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	settings = Settings{HoldFor: 2 * time.Minute, ReleaseAfter: 5 * time.Minute}
)

// member returns the member with an ID such as "w3", whose role is "w" and whose rank is 3. A
// replacement is called "w3b".
func member(id string) *gang.Member {
	return &gang.Member{ID: id, Gang: "key", Role: id[:1], Rank: int(id[1] - '0')}
}

func later(ids string) (members []*gang.Member) {
	for id := range strings.FieldsSeq(ids) {
		m := member(id)
		m.ID = PlaceholderID(id)
		members = append(members, m)
	}
	return members
}

func lost(ids string) (places []gang.Place) {
	for _, m := range later(ids) {
		places = append(places, gang.Place{Member: m, Node: "node"})
	}
	return places
}

// seen returns an observation of a gang with this minimum. Its placed pods were bound at the start.
// A waiting pod is older than that unless it is a replacement, and one whose ID ends in "x" is an extra.
func seen(minimum int, placed, waiting string, changes ...func(*Observation)) Observation {
	o := Observation{Key: "key", Name: "ns/job", Spec: Spec{Min: minimum}}
	for id := range strings.FieldsSeq(placed) {
		o.Placed = append(o.Placed, Pod{Member: member(id), Created: start.Add(-time.Minute), Bound: start, Extra: strings.HasSuffix(id, "x")})
	}
	for id := range strings.FieldsSeq(waiting) {
		p := Pod{Member: member(id), Created: start.Add(-time.Minute), Extra: strings.HasSuffix(id, "x")}
		if len(id) > 2 {
			p.Created = start.Add(time.Second)
		}
		o.Waiting = append(o.Waiting, p)
	}
	for _, change := range changes {
		change(&o)
	}
	return o
}

func with(news News) func(*Observation) { return func(o *Observation) { o.News = news } }
func withLater(ids string) func(*Observation) {
	return func(o *Observation) { o.Spec.Later = later(ids) }
}
func withLeaving(n int) func(*Observation)   { return func(o *Observation) { o.Leaving = n } }
func withSucceeded(n int) func(*Observation) { return func(o *Observation) { o.Succeeded = n } }
func attempting(o *Observation)              { o.Attempting = true }
func byRole(o *Observation)                  { o.Spec.ByRole = true }
func neverEdited(o *Observation)             { o.Spec.NeverEdited = true }

// plan returns a plan for members written as summary writes them.
func plan(members string) *gang.Plan {
	p := &gang.Plan{}
	for id := range strings.FieldsSeq(members) {
		id, replaces, _ := strings.Cut(id, ">")
		m := member(strings.TrimPrefix(id, "+"))
		if strings.HasPrefix(id, "+") {
			m.ID = PlaceholderID(m.ID)
		}
		if replaces != "" {
			m.Replaces = PlaceholderID(replaces)
		}
		p.Assignments = append(p.Assignments, gang.Assignment{Place: gang.Place{Member: m, Node: "node"}})
	}
	return p
}

func bound(members string) News {
	return News{Began: plan(members), Ended: &Attempt{Plan: plan(members), Permitted: true}}
}

func refused(members string, permitted bool) News {
	p := plan(members)
	return News{Began: p, Ended: &Attempt{Plan: p, Permitted: permitted, Failure: &Failure{Member: p.Assignments[0].Member, Node: "node", Cause: "no"}}}
}

// summary puts a step's result in one line. A placeholder is "+w1", and a member that takes over a
// kept place is "w1b>w1".
func summary(s State, a Actions) string {
	short := func(id string) string { return strings.TrimPrefix(id, placeholderPrefix) }
	words := []string{string(s.Phase)}
	for _, h := range s.Holds {
		words = append(words, "keeps:"+short(keptFor(h).ID))
	}
	if r := a.Request; r != nil {
		var members []string
		for _, m := range r.Waiting() {
			id := strings.Replace(m.ID, placeholderPrefix, "+", 1)
			if m.Replaces != "" {
				id += ">" + short(m.Replaces)
			}
			members = append(members, id)
		}
		words = append(words, fmt.Sprintf("needs %d of %v", r.Need(), members))
		if r.Resuming {
			words = append(words, "resuming")
		}
		if r.NeverPreempts {
			words = append(words, "never-preempts")
		}
		if r.NeverReserves {
			words = append(words, "never-reserves")
		}
	}
	if r := a.Reason; r != nil && r.Cause == TooFewPods {
		words = append(words, fmt.Sprintf("has %d of %d", r.Have, r.Need))
	} else if r != nil {
		words = append(words, string(r.Cause))
	}
	if a.Warn {
		words = append(words, "warn")
	}
	if a.Expire {
		words = append(words, "expire")
	}
	if a.Release {
		words = append(words, "release")
	}
	if r := a.Recover; r != nil && r.Restart {
		words = append(words, "restart")
	} else if r != nil {
		for _, p := range r.Failed {
			words = append(words, "replace:"+p.Member.ID)
		}
	}
	if a.Finish != nil {
		words = append(words, "finish:"+a.Finish.Reason)
	}
	if !a.Wake.IsZero() {
		words = append(words, "wake:"+a.Wake.Sub(start).String())
	}
	return strings.Join(words, " ")
}

// moment is one step of a story, at some time after the start.
type moment struct {
	at   time.Duration
	seen Observation
	want string
}

func tell(t *testing.T, settings Settings, state State, story []moment) State {
	t.Helper()
	for i, m := range story {
		var actions Actions
		state, actions = Step(settings, state, m.seen, start.Add(m.at))
		if got := summary(state, actions); got != m.want {
			t.Fatalf("step %d, at %s:\n got %s\nwant %s", i, m.at, got, m.want)
		}
	}
	return state
}
