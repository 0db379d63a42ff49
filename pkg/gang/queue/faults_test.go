package queue_test

import (
	"testing"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/victims"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
	. "gangline.dev/gangline/test/gangtest"
)

// setFaults makes these the only GPUs of an hgx-h100 that are out of use.
func setFaults(w *World, name string, gpus topology.Set) {
	n := NodeOf(name, "hgx-h100")
	n.Unavailable, n.Allocatable = gpus, n.Allocatable-gpus.Len()
	w.Cluster.SetNode(n)
}

func TestAKeptPlaceIsTakenOverOnlyWithinTheScope(t *testing.T) {
	for _, tc := range []struct {
		within, keptOn string
		want           string
	}{
		{"", "n2", "n0:0 n2:7"},
		{"rack", "n1", "n0:0 n1:7"},
		{"rack", "n2", "n0:0 n0:1"},
		{gang.WithinNode, "n0", "n0:0 n0:7"},
		{gang.WithinNode, "n1", "n0:0 n0:1"},
		{gang.WithinNVLink, "n0", "n0:0 n0:1"},
	} {
		w := NewWorld(t, "rack")
		w.AddNodes(2, "bridged-pairs", InDomains("near"))
		w.AddNodes(1, "bridged-pairs", InDomains("far"))
		w.Occupy("g", "n0", Span(0, 0))
		g := w.Gang("g", 1, 1, Within(tc.within))
		placeholder := *g.Waiting()[0]
		placeholder.ID = "kept"
		w.Cluster.Keep("g", []gang.Hold{{Kind: gang.Kept, Places: []gang.Place{{Member: &placeholder, Node: tc.keptOn, UUIDs: []string{tc.keptOn + "/7"}}}}})

		g.Waiting()[0].ID, g.Waiting()[0].Replaces = "g/again", "kept"
		w.Queue.Set(g)
		w.Expect("g")
		if got := w.Where("g"); got != tc.want {
			t.Errorf("within %q and with a place kept on %s, the gang has %s, want %s", tc.within, tc.keptOn, got, tc.want)
		}
	}
}

func TestNoRoomIsHeldForTheQuotaOfAVictimOnADeadNode(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(2, "hgx-h100")
	w.Cluster.Ledger().SetQuotas([]quota.Quota{{Name: "q", Users: []string{"user"}, PerUser: GPULimit(8)}})
	w.Occupy("stuck", "n0", Span(0, 7))
	w.Tainted["n0"] = true
	w.Submit("g", 1, 8, Priority(1))
	w.Expect("-stuck")
	w.Cluster.Roster.Get("stuck/0").Until = w.Now
	w.Submit("small", 1, 1, By("other"))
	w.ExpectCause("small", gang.Reserved)

	w.Pass(victims.StuckAfter)
	w.Expect("small")
}

func TestAGangTakesTheRoomOfItsVictimsThoughLinksHaveComeBack(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(1, "hgx-h100")
	w.AddNodes(1, "bridged-pairs")
	setFaults(w, "n0", Span(7, 7))
	w.Occupy("high", "n0", Span(0, 0), Priority(2))
	w.Occupy("low", "n1", Span(0, 7))
	w.Submit("g", 1, 8, Priority(1))
	w.Expect("-low")

	setFaults(w, "n0", 0)
	w.Drain()
	w.Expect("g")
}

func TestRoomThatNoLongerFitsIsGivenUpWhenTheVictimsHaveGone(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(1, "hgx-h100")
	w.Occupy("high", "n0", Span(0, 5), Priority(2))
	w.Occupy("low", "n0", Span(6, 6))
	w.Submit("g", 2, 0, Memory(20), Priority(1))
	w.Expect("-low")

	// The kubelet now offers one GPU fewer, so the planner opens only one of the two that are free.
	setFaults(w, "n0", Span(0, 0))
	w.Drain()
	w.Submit("small", 1, 1)
	w.Expect("small")
}

func TestAGangReservesThoughNotAllItsMembersCanHaveLinks(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(1, "hgx-h100")
	w.AddNodes(1, "bridged-pairs")
	w.Fill("n0", 1)
	w.Fill("n1", 1)
	w.Submit("g", 1, 8, And(w.Gang("head", 1, 4)))
	w.Pass(time.Hour)
	if w.ExpectCause("g", gang.TooFewGPUs).Hold == nil {
		t.Error("it has reserved nothing")
	}
}
