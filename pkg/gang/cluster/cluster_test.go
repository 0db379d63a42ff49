package cluster_test

import (
	"testing"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
	. "gangline.dev/gangline/test/gangtest"
)

func oneNode(t *testing.T) (*World, *cluster.Node) {
	w := NewWorld(t)
	w.AddNodes(1, "hgx-h100")
	return w, w.Cluster.Nodes.Get("n0")
}

// holdOn returns a hold for a new gang, with one member on each set of n0's GPUs.
func holdOn(w *World, kind gang.HoldKind, key string, sets ...topology.Set) gang.Hold {
	h := gang.Hold{Kind: kind, Gang: key}
	for i, m := range w.Gang(key, len(sets), sets[0].Len(), CPUs(20)).Waiting() {
		h.Places = append(h.Places, gang.Place{Member: m, Node: "n0", UUIDs: w.Cluster.Nodes.Get("n0").UUIDsOf(sets[i])})
	}
	return h
}

func charged(w *World) int64 {
	return w.Cluster.Ledger().Used(quota.User{Name: "user"})[quota.GPU] / Milli
}

func TestHoldsStandSideBySide(t *testing.T) {
	w, n := oneNode(t)
	first, second := holdOn(w, gang.Reservation, "first", Span(0, 1)), holdOn(w, gang.Reservation, "second", Span(2, 3))
	evicted := holdOn(w, gang.Eviction, "evicted", Span(4, 4))
	for _, h := range []*gang.Hold{&first, &second, &evicted} {
		w.Cluster.AddHold(h)
	}
	none := func(*gang.Hold) bool { return false }
	for name, tc := range map[string]struct {
		rights  cluster.Rights
		free    topology.Set
		refusal string
	}{
		"no hold binds":        {cluster.Rights{}, Span(0, 7), ""},
		"all bind":             {cluster.Rights{Passes: none}, Span(5, 7), "Insufficient cpu"},
		"all but its own":      {cluster.Rights{Own: &second, Passes: none}, Span(2, 3) | Span(5, 7), ""},
		"it passes one of two": {cluster.Rights{Passes: func(h *gang.Hold) bool { return h == &first }}, Span(0, 1) | Span(5, 7), ""},
	} {
		txn := w.Cluster.Begin(w)
		txn.Rights = tc.rights
		stock, refusal := txn.Stock(n), txn.Ask(w.Gang("g", 1, 1, CPUs(20)).Waiting()[0], n)
		if stock.Free != tc.free || stock.Count != tc.free.Len() || refusal != tc.refusal {
			t.Errorf("%s: %d of GPUs %v are free and the refusal is %q, want %v and %q", name, stock.Count, stock.Free, refusal, tc.free, tc.refusal)
		}
	}
	if charged(w) != 1 {
		t.Errorf("%d GPUs are charged, want only the eviction's", charged(w))
	}
	w.Cluster.RemoveHold(&evicted)
	w.Cluster.RemoveHold(&evicted)
	if holds := n.Holds(); charged(w) != 0 || len(holds) != 2 {
		t.Errorf("without the eviction, %d GPUs are charged and the holds are %v", charged(w), holds)
	}
}

func TestKeepOpensOnlyWhenAPlaceIsGivenUp(t *testing.T) {
	w, _ := oneNode(t)
	c := w.Cluster
	w.Occupy("g", "n0", Span(7, 7))
	both := holdOn(w, gang.Kept, "g", Span(0, 1), Span(2, 3))
	both.Places[0].Member.ID = "g/kept"
	// A plan has placed the second placeholder already.
	c.Put(cluster.Occupant{Place: both.Places[1]})
	c.Keep("g", nil)
	if c.Roster.Get("g/1") == nil {
		t.Fatal("a placeholder that was never kept lost its place")
	}

	before := c.Changes
	c.Keep("g", []gang.Hold{both})
	if c.Free("n0") != Span(4, 6) || charged(w) != 5 || c.Changes.Openings != before.Openings {
		t.Fatalf("GPUs %v are free and %d charged, after %+v and then %+v", c.Free("n0"), charged(w), before, c.Changes)
	}
	before = c.Changes
	both.Places[0].Member = new(*both.Places[0].Member)
	c.Keep("g", []gang.Hold{both})
	if c.Changes.All != before.All {
		t.Errorf("keeping the same places again went from %+v to %+v", before, c.Changes)
	}

	both.Places = both.Places[:1]
	c.Keep("g", []gang.Hold{both})
	if c.Free("n0") != Span(2, 6) || c.Changes.Openings == before.Openings {
		t.Errorf("with one place given up, GPUs %v are free after %+v", c.Free("n0"), c.Changes)
	}
	c.Keep("g", nil)
	if got := w.Where("g"); got != "n0:7" || charged(w) != 1 {
		t.Errorf("the gang is left with %s and charged %d GPUs, want only its running member", got, charged(w))
	}
}

func TestAMemberTakesOverAKeptPlace(t *testing.T) {
	w, _ := oneNode(t)
	w.Cluster.Keep("g", []gang.Hold{holdOn(w, gang.Kept, "g", Span(4, 7))})
	w.Submit("other", 1, 8)
	w.ExpectCause("other", gang.TooFewGPUs)

	g := w.Gang("g", 1, 4)
	g.Waiting()[0].ID, g.Waiting()[0].Replaces = "g/again", "g/0"
	w.Queue.Set(g)
	w.Expect("g")
	w.Cluster.Keep("g", nil)
	if got := w.Where("g"); got != "n0:4-7" || charged(w) != 4 {
		t.Errorf("the gang has %s and is charged %d GPUs", got, charged(w))
	}
}

func TestTxnLeavesNoTrace(t *testing.T) {
	w, n := oneNode(t)
	w.Occupy("a", "n0", Span(0, 1))
	w.Occupy("b", "n0", Span(2, 3))
	stock, changes, txn := n.Stock(), w.Cluster.Changes, w.Cluster.Begin(w)
	b := w.Cluster.Roster.Get("b/0")

	txn.Lift(w.Cluster.Roster.Get("a/0"))
	txn.SetAside(b)
	txn.SetAside(b)
	txn.PutBack(b)
	txn.Add(w.Gang("share", 1, 0, Memory(16)).Waiting()[0], n, Span(7, 7))
	if s := n.Stock(); s.Free != Span(0, 6) || s.Shared != Span(7, 7) {
		t.Errorf("in the transaction the stock is %+v", s)
	}
	txn.PutBack(b)
	txn.RollBack(0)
	if n.Stock() != stock || w.Cluster.Changes.All != changes.All || charged(w) != 4 {
		t.Errorf("afterwards the stock is %+v, want %+v, and %d GPUs are charged", n.Stock(), stock, charged(w))
	}
}

func TestIntact(t *testing.T) {
	share, whole := gang.DevicesFor(0, 16), gang.DevicesFor(1, 0)
	for name, tc := range map[string]struct {
		on   []gang.Devices
		want bool
	}{
		"one whole GPU":           {[]gang.Devices{whole}, true},
		"given away twice":        {[]gang.Devices{whole, whole}, false},
		"shares that fill it":     {[]gang.Devices{share, share}, true},
		"one share too many":      {[]gang.Devices{share, share, gang.DevicesFor(0, 1)}, false},
		"a share on a whole one":  {[]gang.Devices{share, whole}, false},
		"a whole one with shares": {[]gang.Devices{whole, share}, false},
	} {
		w, n := oneNode(t)
		for i, m := range w.Gang("g", len(tc.on), 0).Waiting() {
			m.Devices = tc.on[i]
			w.Cluster.Put(cluster.Occupant{Place: gang.Place{Member: m, Node: "n0", UUIDs: n.UUIDs[:1]}})
		}
		if got := w.Cluster.Intact("g/0"); got != tc.want {
			t.Errorf("%s: intact is %t", name, got)
		}
	}
}
