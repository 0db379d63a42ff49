package queue_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/queue"
	"gangline.dev/gangline/pkg/quota"
	. "gangline.dev/gangline/test/gangtest"
)

// growing is a world whose nodes an autoscaler may add to.
type growing struct {
	*World
	growth queue.Growth
	// all is said of every gang, and unready has those that lack a volume.
	all     queue.Waiter
	unready map[string]bool
}

func (w *growing) Unready(m *gang.Member) string {
	if w.unready[m.Gang] {
		return "its claim does not exist"
	}
	return ""
}

func (w *growing) needs() map[string]queue.NodeNeed {
	w.Run()
	return w.growth.Needs(w.Queue, w, func(g *gang.Gang) queue.Waiter {
		waiter := w.all
		if r := w.Reasons[g.Key]; r != nil {
			waiter.Cause = r.Cause
		}
		return waiter
	})
}

// wanted lists the gangs with how many members more nodes would start, or with "quota".
func (w *growing) wanted() string {
	var list []string
	for key, need := range w.needs() {
		if need.OverQuota {
			list = append(list, key+":quota")
		} else {
			list = append(list, fmt.Sprint(key, ":", len(need.Members)))
		}
	}
	slices.Sort(list)
	return strings.Join(list, " ")
}

func (w *growing) limit(q quota.Quota) {
	q.Name, q.Users = "q", []string{"user", "other"}
	w.Cluster.Ledger().SetQuotas([]quota.Quota{q})
}

func TestWhichGangsMoreNodesWouldStart(t *testing.T) {
	fourV100 := quota.Quota{Models: map[string]int64{"V100": 4 * Milli}}
	full := func(w *growing) {
		w.AddNodes(1, "dgx1-v100")
		w.Fill("n0", 8, By("third"))
	}
	for name, c := range map[string]struct {
		set  func(*growing)
		want string
	}{
		"no nodes":   {func(w *growing) { w.Submit("a", 4, 8) }, "a:4"},
		"full nodes": {func(w *growing) { full(w); w.Submit("a", 1, 8) }, "a:1"},
		"over quota": {func(w *growing) {
			full(w)
			w.limit(quota.Quota{PerUser: GPULimit(4)})
			w.Submit("a", 1, 8)
		}, ""},
		"over quota, and too large for the nodes": {func(w *growing) {
			w.AddNodes(1, "dgx1-v100")
			w.limit(quota.Quota{PerUser: GPULimit(16)})
			w.Occupy("runs", "n0", Span(0, 0))
			w.Submit("a", 2, 8)
		}, "a:quota"},
		"within quota one by one": {func(w *growing) {
			w.limit(quota.Quota{PerUser: GPULimit(18)})
			w.Submit("a", 1, 8)
			w.Submit("b", 1, 8)
			w.Submit("c", 1, 8)
			w.Submit("small", 1, 2)
			w.Submit("urgent", 1, 8, Priority(1))
		}, "a:1 b:quota c:quota small:1 urgent:1"},
		"users take turns at a total": {func(w *growing) {
			full(w)
			w.limit(quota.Quota{Total: GPULimit(16)})
			w.Submit("a", 1, 8)
			w.Submit("b", 1, 8)
			w.Submit("theirs", 1, 8, By("other"))
		}, "a:1 b:quota theirs:1"},
		"another gang has reserved its quota": {func(w *growing) {
			w.AddNodes(1, "dgx1-v100")
			w.limit(quota.Quota{PerUser: GPULimit(8)})
			w.Occupy("runs", "n0", Span(0, 0))
			w.Submit("large", 1, 8)
			w.Pass(time.Hour)
			w.Run()
			w.Submit("a", 1, 4, On("absent"))
		}, "a:quota"},
		"a share that no GPU prices yet": {func(w *growing) {
			w.limit(quota.Quota{PerUser: GPULimit(1)})
			w.Submit("a", 2, 0, Memory(8))
		}, "a:2"},
		"a limit on the only model": {func(w *growing) { full(w); w.limit(fourV100); w.Submit("a", 1, 8) }, "a:quota"},
		"a limit on one of two models": {func(w *growing) {
			full(w)
			w.AddNodes(1, "hgx-h100")
			w.Fill("n1", 8, By("third"))
			w.limit(fourV100)
			w.Submit("a", 1, 8)
		}, "a:1"},
		"a limit on the model that it selects": {func(w *growing) { w.all.Model = "Tesla-V100"; w.limit(fourV100); w.Submit("a", 1, 8) }, "a:quota"},
		"a limit on a model that never came":   {func(w *growing) { w.limit(fourV100); w.Submit("a", 1, 8) }, "a:1"},
		"a limit on a model that came and went": {func(w *growing) {
			w.AddNodes(1, "dgx1-v100")
			w.limit(fourV100)
			w.Submit("a", 1, 8)
			w.needs()
			w.Cluster.RemoveNode("n0")
			w.Queue.Retry()
			w.ExpectCause("a", gang.NoEligibleNode)
		}, "a:quota"},
		"a volume is missing": {func(w *growing) {
			g := w.Gang("a", 1, 8)
			g.Waiting()[0].Entangled, w.unready = true, map[string]bool{"a": true}
			w.Queue.Set(g)
		}, ""},
		"it was idle":             {func(w *growing) { w.Submit("a", 1, 8, func(g *gang.Gang) { g.NeverReserves = true }) }, ""},
		"new nodes are booked":    {func(w *growing) { w.all.Barred = true; w.Submit("a", 1, 8) }, ""},
		"it waits for its victim": {func(w *growing) { full(w); w.Submit("a", 1, 8, Priority(1)) }, ""},
		"elastic":                 {func(w *growing) { w.Submit("a", 4, 8, Minimum(2)) }, "a:2"},
		"extras":                  {func(w *growing) { w.AddNodes(1, "dgx1-v100"); w.Submit("a", 4, 8, Minimum(1)) }, ""},
		"extras on demand": {func(w *growing) {
			w.all.GrowsOnDemand = true
			w.AddNodes(1, "dgx1-v100")
			w.limit(quota.Quota{PerUser: GPULimit(24)})
			w.Submit("a", 4, 8, Minimum(1))
		}, "a:2"},
		"its nodes have come, and its quota goes first": {func(w *growing) {
			w.AddNodes(1, "dgx1-v100", justJoined)
			w.limit(quota.Quota{PerUser: GPULimit(16)})
			w.Submit("a", 1, 8)
			w.Submit("b", 2, 8)
		}, "b:quota"},
	} {
		t.Run(name, func(t *testing.T) {
			w := &growing{World: NewWorld(t)}
			c.set(w)
			// A second look finds the ledger as the first did.
			for range 2 {
				if got := w.wanted(); got != c.want {
					t.Fatalf("got %q, want %q", got, c.want)
				}
			}
		})
	}
}

func TestNewNodesStartExactlyTheGangsThatAskedForThem(t *testing.T) {
	for seed := range uint64(100) {
		w, random := &growing{World: NewWorld(t)}, rand.New(rand.NewPCG(seed, 0))
		w.limit(quota.Quota{PerUser: GPULimit(8 + random.Int64N(40))})
		for i := range 12 {
			w.Submit(fmt.Sprint("g", i), 1+random.IntN(3), 1<<random.IntN(4), By([]string{"user", "other", "third"}[random.IntN(3)]), Priority(random.Int32N(2)))
		}
		needs := w.needs()
		maps.DeleteFunc(needs, func(_ string, need queue.NodeNeed) bool { return need.OverQuota })
		for _, need := range needs {
			w.AddNodes(len(need.Members), "hgx-h100")
		}
		started := strings.Fields(w.Run())
		if slices.Sort(started); !slices.Equal(started, slices.Sorted(maps.Keys(needs))) {
			t.Fatalf("seed %d: nodes were added for %v, and %v started", seed, slices.Sorted(maps.Keys(needs)), started)
		}
	}
}

func justJoined(n *cluster.Node) {
	*n = cluster.Node{Name: n.Name, Allocatable: n.Allocatable, Awaited: true}
}

func TestAGangWaitsForTheTopologyOfANewNode(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(1, "dgx1-v100")
	w.AddNodes(1, "dgx1-v100", justJoined)
	w.Submit("linked", 2, 8, NVLink(gang.Required))
	w.Submit("plain", 2, 8)
	w.Submit("huge", 3, 8)
	w.Submit("cpu", 1, 0, On("n1"))
	w.Expect("cpu")
	for _, key := range []string{"linked", "plain"} {
		if r := w.ExpectCause(key, gang.NoTopology); !slices.Equal(r.Awaited, []string{"n1"}) {
			t.Errorf("%s waits for %v", key, r.Awaited)
		}
	}
	w.ExpectCause("huge", gang.NeverFits)

	w.Cluster.SetNode(cluster.Node{Name: "n1", Allocatable: 8})
	w.Expect("plain")
	w.ExpectCause("linked", gang.NeverLinked)
}

func BenchmarkNodeNeedsOfALongLine(b *testing.B) {
	w := NewWorld(b)
	w.Cluster.Ledger().SetQuotas([]quota.Quota{{Name: "q", Default: true, PerUser: GPULimit(64)}})
	for i := range 10_000 {
		w.Submit(fmt.Sprint("g", i), 1, 1<<(i%4), By(fmt.Sprint("user-", i%50)))
	}
	var growth queue.Growth
	for b.Loop() {
		growth.Needs(w.Queue, w, func(*gang.Gang) queue.Waiter { return queue.Waiter{Cause: gang.TooFewGPUs} })
	}
}

func TestNoNodesAreAddedForAReservationWhoseOccupantsAreAboutToGo(t *testing.T) {
	for grace, want := range map[time.Duration]string{10 * time.Minute: "", 24 * time.Hour: "big:1"} {
		w := &growing{World: NewWorld(t)}
		w.AddNodes(1, "dgx1-v100")
		w.Occupy("old", "n0", Span(0, 0))
		o := *w.Cluster.Roster.Get("old/0")
		o.Leaving, o.Until = true, w.Now.Add(grace)
		w.Cluster.Put(o)
		w.Submit("big", 1, 8)
		w.Pass(w.Settings.ReserveAfter)
		if got := w.wanted(); got != want {
			t.Errorf("with a grace period of %s nodes are wanted for %q, want %q", grace, got, want)
		}
	}
}
