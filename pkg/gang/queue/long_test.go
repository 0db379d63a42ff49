package queue_test

import (
	"testing"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/queue"
	. "gangline.dev/gangline/test/gangtest"
)

// knotty has a rule for the gang "odd" that only trying can find out: no more than most of its members fit
// together. Each question about it takes a millisecond.
type knotty struct {
	*World
	most, tried int
	effort      time.Duration
}

func (k *knotty) Effort() time.Duration { return k.effort }

func (k *knotty) Fits(m *gang.Member, node string) string {
	if m.Gang == "odd" {
		k.effort += time.Millisecond
		if k.tried >= k.most {
			return "too many"
		}
	}
	return k.World.Fits(m, node)
}

func (k *knotty) Add(m *gang.Member, _ string) {
	if m.Gang == "odd" {
		k.tried++
	}
}

func (k *knotty) Remove(m *gang.Member, _ string) {
	if m.Gang == "odd" {
		k.tried--
	}
}

func newKnotty(t *testing.T) *knotty {
	k := &knotty{World: fleet(t, 16), most: 7}
	k.Submit("odd", 8, 8, Priority(1), func(g *gang.Gang) {
		for _, m := range g.Waiting() {
			m.Entangled = true
		}
	})
	return k
}

// next decides until something comes of it or nothing is left.
func (k *knotty) next() queue.Decision {
	for {
		if d := k.Queue.Next(k.Now, k); !d.Unfinished {
			return d
		}
	}
}

func TestALongSearchIsNeverAheadOfAGangThatFits(t *testing.T) {
	k := newKnotty(t)
	k.Submit("small", 1, 1)
	if d := k.next(); d.Plan == nil || d.Plan.Gang.Key != "small" || k.effort > 100*time.Millisecond {
		t.Fatalf("after an effort of %v the queue decided %+v", k.effort, d)
	}
}

func TestALongSearchGivesUpSaysSoAndRests(t *testing.T) {
	k := newKnotty(t)
	if d := k.next(); d != (queue.Decision{}) || k.effort > time.Second {
		t.Fatalf("after an effort of %v the queue decided %+v", k.effort, d)
	}
	reasons, _ := k.Queue.Explain(k.Now, k)
	if r := reasons["odd"]; r == nil || !r.GaveUp {
		t.Fatalf("the reason is %+v", r)
	}

	began, before := k.Now, k.effort
	for range 600 {
		k.Pass(time.Second)
		k.Occupy("brief", "n00000", Span(0, 0))
		k.Finish("brief")
		k.next()
	}
	if spent, passed := k.effort-before, k.Now.Sub(began); spent == 0 || spent > passed/50 {
		t.Errorf("in %v of openings the gang took %v", passed, spent)
	}

	k.most = 8
	k.Queue.RetryRefused()
	for d := k.next(); d.Plan == nil; d = k.next() {
		if k.Now = k.Queue.Due(); k.Now.IsZero() {
			t.Fatal("the gang fits, and the queue would never wake")
		}
	}
}
