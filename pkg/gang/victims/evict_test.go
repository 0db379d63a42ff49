package victims_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/place"
	"gangline.dev/gangline/pkg/gang/victims"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
	. "gangline.dev/gangline/test/gangtest"
)

func TestChoiceOfVictims(t *testing.T) {
	for _, tc := range []struct {
		name    string
		machine string
		given   func(w *World)
		want    string
	}{
		{"equal priority evicts nobody", "hgx-h100", func(w *World) {
			w.Fill("n0", 8)
			w.Fill("n1", 8)
			w.Submit("g", 1, 8)
		}, ""},
		{"nor does preemptionPolicy Never", "hgx-h100", func(w *World) {
			w.Fill("n0", 8)
			w.Fill("n1", 8)
			w.Submit("g", 1, 8, Priority(9), NeverPreempts)
		}, ""},
		{"nor a gang that would still not fit", "hgx-h100", func(w *World) {
			w.Fill("n0", 8)
			w.Fill("n1", 8, Priority(9))
			w.Submit("g", 2, 8, Priority(5))
		}, ""},
		{"nor one that is over its quota", "hgx-h100", func(w *World) {
			w.Cluster.Ledger().SetQuotas([]quota.Quota{{Name: "q", Users: []string{"b"}, PerUser: GPULimit(4)}})
			w.Fill("n0", 8)
			w.Fill("n1", 8)
			w.Submit("g", 1, 8, Priority(5), By("b"))
		}, ""},
		{"lowest priority before fewest GPUs", "hgx-h100", func(w *World) {
			w.Fill("n0", 1, Priority(2))
			w.Fill("n1", 8, Priority(1))
			w.Submit("g", 1, 1, Priority(9))
		}, "-n1-0"},
		{"fewest GPUs", "hgx-h100", func(w *World) {
			w.Fill("n0", 8)
			w.Occupy("three", "n1", Span(0, 2))
			w.Occupy("two", "n1", Span(3, 4))
			w.Occupy("one", "n1", Span(5, 5))
			w.Submit("g", 1, 4, Priority(9))
		}, "-two"},
		{"least work done", "hgx-h100", func(w *World) {
			w.Fill("n0", 8)
			w.Pass(time.Hour)
			w.Fill("n1", 8)
			w.Submit("g", 1, 8, Priority(9))
		}, "-n1-0"},
		{"a whole gang, also where it is not in the way", "hgx-h100", func(w *World) {
			w.Submit("wide", 2, 8)
			w.Run()
			w.Submit("g", 1, 1, Priority(9))
		}, "-wide"},
		{"extras before a gang of lower priority", "hgx-h100", func(w *World) {
			w.Fill("n0", 8)
			w.Submit("elastic", 4, 2, Minimum(2), Priority(1))
			w.Run()
			w.Submit("g", 1, 2, Priority(9))
		}, "-elastic/3"},
		{"extras yield to equal priority", "hgx-h100", func(w *World) {
			w.Fill("n0", 8)
			w.Submit("elastic", 4, 2, Minimum(3))
			w.Run()
			w.Submit("g", 1, 1)
		}, "-elastic/3"},
		{"never part of a minimum", "hgx-h100", func(w *World) {
			w.Fill("n0", 8, Priority(9))
			w.Submit("elastic", 4, 2, Minimum(3))
			w.Run()
			w.Submit("g", 1, 4, Priority(5))
		}, "-elastic"},
		{"an overrunning gang first", "hgx-h100", func(w *World) {
			w.Fill("n0", 8, Priority(2), Runtime(time.Minute))
			w.Fill("n1", 1, Priority(1))
			w.Pass(2 * time.Minute)
			w.Submit("g", 1, 1, Priority(9))
		}, "-n0-0"},
		{"those that leave a linked set", "dgx1-v100", func(w *World) {
			w.Fill("n0", 8, Priority(9))
			w.Occupy("kept", "n1", Span(4, 4), Priority(9))
			w.Occupy("lone", "n1", Span(5, 5))
			w.Occupy("kept-too", "n1", Span(7, 7), Priority(9))
			w.Occupy("pair", "n1", Span(2, 3))
			w.Submit("g", 1, 4, Priority(5), NVLink(gang.Required))
		}, "-pair"},
		{"inside one rack", "hgx-h100", func(w *World) {
			w.AddNodes(1, "hgx-h100", InDomains("other"))
			w.Fill("n0", 8)
			w.Fill("n1", 8)
			w.Submit("g", 2, 8, Priority(5), Within("rack"))
		}, "-n0-0 -n1-0"},
		{"for CPUs", "hgx-h100", func(w *World) {
			w.Fill("n0", 8, Priority(9))
			w.Occupy("modest", "n1", Span(0, 0), CPUs(1))
			w.Occupy("greedy", "n1", Span(1, 2), CPUs(60))
			w.Submit("g", 1, 1, Priority(5), CPUs(8))
		}, "-greedy"},
		{"not past a disruption budget", "hgx-h100", func(w *World) {
			w.Fill("n0", 8, Priority(1))
			w.Submit("guarded", 2, 4)
			w.Run()
			w.Guarded["guarded"] = gang.DisruptionBudget{Name: "pdb", Allowed: 1}
			w.Submit("g", 1, 4, Priority(9))
		}, "-n0-0"},
		{"not before the minimum run time", "hgx-h100", func(w *World) {
			w.Settings.MinRuntime = time.Hour
			w.NewQueue()
			w.Fill("n0", 8, Priority(1))
			w.Pass(time.Hour)
			w.Fill("n1", 8)
			w.Submit("g", 1, 8, Priority(9))
		}, "-n0-0"},
		{"not below a floor", "hgx-h100", func(w *World) {
			w.Cluster.Ledger().SetQuotas([]quota.Quota{{Name: "q", Users: []string{"a"}, Guaranteed: Guarantee(5)}})
			w.Fill("n0", 4, By("a"))
			w.Fill("n1", 8, Priority(1))
			w.Submit("g", 1, 4, Priority(9))
		}, "-n1-0"},
		{"a floor is taken back from any priority", "hgx-h100", func(w *World) {
			w.Cluster.Ledger().SetQuotas([]quota.Quota{{Name: "q", Default: true, Guaranteed: Guarantee(8)}})
			w.Fill("n0", 8, By("a"), Priority(9))
			w.Fill("n1", 8, By("a"), Priority(8))
			w.Submit("g", 1, 8, By("b"))
		}, "-n1-0"},
		{"but no more than the floor", "hgx-h100", func(w *World) {
			w.Cluster.Ledger().SetQuotas([]quota.Quota{{Name: "q", Default: true, Guaranteed: Guarantee(4)}})
			w.Fill("n0", 8, By("a"))
			w.Fill("n1", 8, By("a"))
			w.Submit("g", 1, 8, By("b"))
		}, ""},
		{"nobody, while room is coming free", "hgx-h100", func(w *World) {
			w.Fill("n0", 8)
			w.Fill("n1", 8, Priority(9))
			w.Cluster.Roster.Get("n1-0/0").Leaving = true
			w.Submit("g", 1, 8, Priority(5))
		}, ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			w := NewWorld(t, "rack")
			w.AddNodes(2, tc.machine, InDomains("ours"))
			tc.given(w)
			w.Expect(tc.want)
			if tc.want != "" {
				w.ExpectCause("g", gang.Preempting)
				w.Drain()
				w.Expect("g")
			}
		})
	}
}

func TestTakingBackDoesNotPingPong(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(1, "hgx-h100")
	w.Cluster.Ledger().SetQuotas([]quota.Quota{
		{Name: "a", Users: []string{"a"}, Guaranteed: Guarantee(3)}, {Name: "b", Users: []string{"b"}, Guaranteed: Guarantee(5)},
	})
	for i := range 4 {
		w.Pass(time.Second)
		w.Occupy(fmt.Sprint("a", i), "n0", Span(i, i), By("a"), Priority(9))
	}
	w.Occupy("b0", "n0", Span(4, 4), By("b"))
	w.Submit("b1", 1, 4, By("b"))
	w.Expect("-a3")
	w.Submit("again", 1, 1, By("a"), Priority(9))
	w.ExpectCause("again", gang.Reserved)
	w.Drain()
	w.Expect("b1")
	w.Pass(time.Hour)
	w.Expect("")
}

func TestStuckVictimCostsNoOther(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(2, "hgx-h100")
	w.Occupy("stuck", "n0", Span(0, 3))
	w.Occupy("next", "n1", Span(0, 5))
	w.Submit("g", 1, 8, Priority(1))
	w.Expect("-stuck")
	w.Cluster.Roster.Get("stuck/0").Until = w.Now
	w.Submit("small", 1, 2)
	w.Submit("four", 1, 4)
	w.Expect("small")
	w.ExpectCause("four", gang.Reserved)

	w.Pass(victims.StuckAfter)
	w.Expect("four")
	w.Pass(time.Hour)
	w.Submit("g", 1, 8, Priority(1))
	w.Expect("")
	w.Drain()
	w.Expect("-four")
}

func TestNobodyStartsOnlyToBeEvicted(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(1, "hgx-h100")
	w.Occupy("going", "n0", Span(0, 3), Priority(1))
	w.Cluster.Put(cluster.Occupant{Place: w.Cluster.Roster.Get("going/0").Place, Leaving: true})
	w.Submit("urgent", 1, 8, Priority(1))
	w.Expect("")
	w.Submit("lowly", 1, 4)
	w.Expect("")
	w.Drain()
	w.Expect("urgent")
}

func TestGangThatEvictedForLinksWaitsForThem(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(1, "dgx1-v100")
	w.Occupy("kept", "n0", Span(3, 6), Priority(9))
	for i := range 3 {
		w.Occupy(fmt.Sprint(i), "n0", Span(i, i))
	}
	w.Submit("g", 1, 3, Priority(1))
	w.Pass(time.Hour)
	w.Expect("-0 -1 -2")
	w.Finish("1", "2")
	w.Expect("")
	w.Drain()
	w.Expect("g")
}

// The planner, tried on every subset of the possible victims, is the brute force.
func TestPreemptionAgreesWithBruteForce(t *testing.T) {
	cases, least := 0, 0
	for seed := range uint64(1500) {
		r := rand.New(rand.NewPCG(seed, 3))
		w := NewWorld(t, "rack")
		for range 2 + r.IntN(2) {
			w.AddNodes(1, []string{"dgx1-v100", "hgx-h100"}[r.IntN(2)], InDomains(fmt.Sprint(r.IntN(2))))
		}
		for i := range 8 {
			w.Submit(fmt.Sprint(i), 1+r.IntN(2), 1+r.IntN(4), NVLink(gang.Any), CPUs(r.Int64N(20)), Priority(int32(r.IntN(4)/3*9)), NeverPreempts)
			w.Run()
			w.Queue.Delete(fmt.Sprint(i))
		}
		var lower []string
		for i := range 8 {
			if terms, ok := w.Cluster.Terms.Of(fmt.Sprint(i)); ok && terms.Priority == 0 {
				lower = append(lower, fmt.Sprint(i))
			}
		}
		g := w.Gang("g", 1+r.IntN(3), 1+r.IntN(6), Priority(5), CPUs(r.Int64N(30)),
			NVLink([]gang.Policy{gang.Any, gang.Required}[r.IntN(2)]), Within([]string{"", "", "rack"}[r.IntN(3)]))
		// gpusOf returns the GPUs of some gangs if evicting them is enough, and else -1.
		gpusOf := func(subset int) (gpus int) {
			txn := w.Cluster.Begin(w)
			defer txn.RollBack(0)
			for i := range topology.Set(subset).All() {
				for _, o := range slices.Clone(w.Cluster.Roster.Of(lower[i])) {
					txn.Lift(o)
					gpus += o.Member.Devices.GPUs()
				}
			}
			if plan, _ := place.Place(txn, place.Request{Gang: g}); plan == nil {
				return -1
			}
			return gpus
		}
		best := -1
		for subset := range 1 << len(lower) {
			if gpus := gpusOf(subset); gpus >= 0 && (best < 0 || gpus < best) {
				best = gpus
			}
		}
		if best == 0 {
			continue
		}
		w.Queue.Set(g)
		p := w.Next().Preemption
		if (p != nil) != (best > 0) {
			t.Fatalf("seed %d: evicting %d GPUs is enough, and the decision is %+v", seed, best, p)
		}
		if p == nil {
			continue
		}
		chosen := 0
		for _, v := range p.Victims {
			chosen |= 1 << slices.Index(lower, v.Gang)
		}
		cases++
		if gpusOf(chosen) == best {
			least++
		} else if gpusOf(chosen) < 0 {
			t.Fatalf("seed %d: the victims %+v are not enough", seed, p.Victims)
		}
		for i := range topology.Set(chosen).All() {
			if gpusOf(chosen&^(1<<i)) >= 0 {
				t.Fatalf("seed %d: gang %s is evicted for nothing", seed, lower[i])
			}
		}
	}
	// The choice is a covering problem, for which the search is a heuristic.
	t.Logf("%d of %d preemptions evicted the fewest GPUs possible", least, cases)
	if cases < 300 || least*100 < cases*90 {
		t.Error("that is too few")
	}
}

func TestAGangStartsWhenItsOwnVictimsAreGone(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(1, "hgx-h100")
	w.Occupy("quick", "n0", Span(0, 3), CPUs(24))
	w.Occupy("slow", "n0", Span(4, 7), CPUs(24), Priority(1))
	w.Submit("first", 1, 4, CPUs(40), Priority(5))
	w.Expect("-quick")
	w.Submit("second", 1, 4, CPUs(24), Priority(5))
	w.Expect("-slow")

	// The second gang's CPUs are those that its own victim still has.
	w.Finish("quick")
	w.Expect("first")
	w.Finish("slow")
	w.Expect("second")
}
