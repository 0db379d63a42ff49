package queue_test

import (
	"fmt"
	"testing"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/place"
	"gangline.dev/gangline/pkg/gang/queue"
	. "gangline.dev/gangline/test/gangtest"
)

// fleet is a cluster in racks of 8 nodes, leaves of 32 and spines of 512.
func fleet(t testing.TB, nodes int) *World {
	w := NewWorld(t, "rack", "leaf", "spine")
	spec := NodeOf("", "dgx1-v100")
	for i := range nodes {
		spec.Name, spec.Domains = fmt.Sprintf("n%05d", i), []string{fmt.Sprint(i / 8), fmt.Sprint(i / 32), fmt.Sprint(i / 512)}
		w.Cluster.SetNode(spec)
	}
	return w
}

// fillWithPairs gives each node four gangs of one pod with two GPUs.
func fillWithPairs(w *World) {
	for i, n := range w.Cluster.Nodes.All() {
		for pair := range 4 {
			w.Occupy(fmt.Sprintf("%s-%d", n.Name, pair), n.Name, Span(2*pair, 2*pair+1), By(fmt.Sprint("user-", i%10)))
		}
	}
}

// atSizes runs a benchmark on clusters of which each is ten times the last, to show how the cost grows.
func atSizes(b *testing.B, middle int, run func(b *testing.B, n int)) {
	for _, n := range []int{middle / 10, middle, middle * 10} {
		b.Run(fmt.Sprint(n), func(b *testing.B) { run(b, n) })
	}
}

func benchPlan(b *testing.B, w *World, g *gang.Gang) {
	b.ReportAllocs()
	for b.Loop() {
		if plan, reason := place.Preview(w.Cluster, g, gang.NoFilters{}, true); plan == nil {
			b.Fatalf("no plan: %+v", reason)
		}
	}
}

// BenchmarkPlanGiant plans 2,048 pods of 8 GPUs for every 5,000 nodes.
func BenchmarkPlanGiant(b *testing.B) {
	atSizes(b, 5000, func(b *testing.B, nodes int) {
		w := fleet(b, nodes)
		benchPlan(b, w, w.Gang("giant", nodes*2048/5000, 8))
	})
}

// BenchmarkPlanSmall plans 8 pods of 2 GPUs.
func BenchmarkPlanSmall(b *testing.B) {
	atSizes(b, 1000, func(b *testing.B, nodes int) {
		w := fleet(b, nodes)
		benchPlan(b, w, w.Gang("small", 8, 2))
	})
}

// BenchmarkPreempt chooses victims for 8 pods of 8 GPUs on a full cluster.
func BenchmarkPreempt(b *testing.B) {
	atSizes(b, 1000, func(b *testing.B, nodes int) {
		w := fleet(b, nodes)
		fillWithPairs(w)
		w.Pass(time.Hour)
		urgent := w.Gang("urgent", 8, 8, Priority(1))
		b.ReportAllocs()
		for b.Loop() {
			w.Pass(time.Minute)
			w.Queue.Set(urgent)
			d := w.Next()
			if d.Preemption == nil || len(d.Preemption.Victims) != 32 {
				b.Fatalf("the queue decided %+v", d)
			}
			w.Queue.Delete(urgent.Key)
			for _, v := range d.Preemption.Victims {
				w.Cluster.Roster.Get(v.Members[0].ID).Leaving = false
			}
		}
	})
}

// BenchmarkFinish ends a gang on 1,000 full nodes, and starts the next of this many that wait.
func BenchmarkFinish(b *testing.B) {
	atSizes(b, 10000, func(b *testing.B, waiting int) {
		w := fleet(b, 1000)
		fillWithPairs(w)
		submit := func() { w.Submit(fmt.Sprint("g", w.Made), 1, 2, By(fmt.Sprint("user-", w.Made%10))) }
		for range waiting {
			submit()
		}
		running := "n00000-0"
		b.ReportAllocs()
		for b.Loop() {
			w.Finish(running)
			running = w.Next().Plan.Gang.Key
			if d := w.Next(); d != (queue.Decision{}) {
				b.Fatalf("the full cluster had room: %+v", d)
			}
			submit()
		}
	})
}

// BenchmarkFinishByPod is BenchmarkFinish for gangs of 8 pods that end one pod at a time, and have
// waited long enough to reserve.
func BenchmarkFinishByPod(b *testing.B) {
	atSizes(b, 1000, func(b *testing.B, nodes int) {
		w := fleet(b, nodes)
		var running []*gang.Gang
		submit := func() { w.Submit(fmt.Sprint("g", w.Made), 8, 2, By(fmt.Sprint("user-", w.Made%10))) }
		decide := func() {
			for d := w.Next(); d.Plan != nil; d = w.Next() {
				running = append(running, d.Plan.Gang)
				submit()
			}
		}
		for range 1250 {
			submit()
		}
		decide()
		w.Pass(time.Hour)
		b.ReportAllocs()
		for b.Loop() {
			w.Pass(time.Minute)
			for _, m := range running[0].Waiting() {
				w.Cluster.Remove(m.ID)
				decide()
			}
			running = running[1:]
		}
	})
}

// BenchmarkMixedBacklog ends a gang ten times a second on 1,000 nodes in four pools, while this many
// gangs wait that all differ, of 50 users with limits and of three priorities. It includes their reasons.
func BenchmarkMixedBacklog(b *testing.B) { mixedBacklog(b, func(*mixed) {}) }

// BenchmarkMixedBacklogOfTeams is the same with 50 teams.
func BenchmarkMixedBacklogOfTeams(b *testing.B) { mixedBacklog(b, (*mixed).inTeams) }

func mixedBacklog(b *testing.B, prepare func(*mixed)) {
	atSizes(b, 2000, func(b *testing.B, waiting int) {
		m := newMixed(b, 1000, waiting)
		prepare(m)
		m.Pass(time.Hour)
		for range 20 {
			m.step()
		}
		b.ReportAllocs()
		for b.Loop() {
			m.step()
		}
	})
}
