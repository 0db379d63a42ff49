package victims_test

import (
	"testing"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
	. "gangline.dev/gangline/test/gangtest"
)

func idle(w *World, ids ...string) {
	for _, id := range ids {
		w.Cluster.Terms.SetIdle(id, true)
	}
	w.Queue.Retry()
}

func TestIdleGPUsAreReclaimedForAGangThatThenStarts(t *testing.T) {
	halves := func(w *World, options ...Option) {
		w.Fill("n0", 4, options...)
		idle(w, "n0-0/0")
	}
	pair := func(w *World, options ...Option) {
		w.Submit("pair", 2, 4, options...)
		w.Run()
	}
	for name, tc := range map[string]struct {
		given func(w *World)
		want  string
	}{
		"by an equal":                       {func(w *World) { halves(w); w.Submit("g", 1, 4) }, "-n0-0"},
		"and by a lower priority":           {func(w *World) { halves(w, Priority(9)); w.Submit("g", 1, 4) }, "-n0-0"},
		"not if nobody waits":               {func(w *World) { halves(w) }, ""},
		"nor if the gang still has no room": {func(w *World) { halves(w); w.Submit("g", 1, 8) }, ""},
		"nor for one that never preempts":   {func(w *World) { halves(w); w.Submit("g", 1, 4, NeverPreempts) }, ""},
		"nor from the system's priority":    {func(w *World) { halves(w, Priority(2_000_001_000)); w.Submit("g", 1, 4) }, ""},
		"nor against a disruption budget":   {func(w *World) { halves(w); guard(w, "n0-0"); w.Submit("g", 1, 4) }, ""},
		"nor before minRuntime": {func(w *World) {
			w.Settings.MinRuntime = time.Hour
			w.NewQueue()
			halves(w)
			w.Submit("g", 1, 4)
		}, ""},
		"before work of a lower priority": {func(w *World) {
			w.Occupy("notebook", "n0", Span(0, 5), Priority(5))
			w.Occupy("work", "n0", Span(6, 7))
			idle(w, "notebook/0")
			w.Submit("g", 1, 1, Priority(3))
		}, "-notebook"},
		"a gang with one idle member stays":  {func(w *World) { pair(w); idle(w, "pair/1"); w.Submit("g", 1, 4) }, ""},
		"one that is idle throughout goes":   {func(w *World) { pair(w); idle(w, "pair/0", "pair/1"); w.Submit("g", 1, 4) }, "-pair"},
		"a busy extra of a higher one stays": {func(w *World) { pair(w, Minimum(1), Priority(9)); idle(w, "pair/0"); w.Submit("g", 1, 4) }, ""},
		"a guarantee does not protect them":  {func(w *World) { guaranteeEightToB(w); halves(w, By("b")); w.Submit("g", 1, 4) }, "-n0-0"},
		"but still protects those at work": {func(w *World) {
			w.Cluster.Ledger().SetQuotas([]quota.Quota{{Name: "b", Users: []string{"b"}, Guaranteed: Guarantee(4)}})
			halves(w, By("b"))
			w.Submit("g", 1, 8, Priority(9))
		}, ""},
		"a pod of another scheduler": {func(w *World) {
			w.OccupyForeign("hub", "n0", Span(0, 7))
			idle(w, "hub")
			w.Submit("g", 1, 4)
		}, "-hub"},
		"a share, for another": {func(w *World) {
			w.Occupy("work", "n0", Span(0, 6))
			w.Submit("notebook", 1, 0, Memory(20))
			w.Run()
			idle(w, "notebook/0")
			w.Submit("g", 1, 0, Memory(20))
		}, "-notebook"},
	} {
		t.Run(name, func(t *testing.T) {
			w := NewWorld(t)
			w.AddNodes(1, "hgx-h100")
			tc.given(w)
			w.Expect(tc.want)
			if tc.want != "" {
				w.Drain()
				w.Expect("g")
			}
		})
	}
}

func TestIdleExtraGoesAlone(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(1, "hgx-h100")
	w.Submit("pair", 2, 4, Minimum(1), Priority(9))
	w.Run()
	idle(w, "pair/1")
	w.Submit("g", 1, 4)
	p := w.Next().Preemption
	if p == nil || len(p.Victims) != 1 || p.Victims[0].Grounds != gang.Idle || len(p.Victims[0].Members) != 1 || p.Victims[0].Members[0].ID != "pair/1" {
		t.Errorf("the preemption is %+v", p)
	}
}

func TestNotebookThatComesBackKeepsNobodyFromIdleGPUs(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(1, "hgx-h100")
	w.Fill("n0", 8)
	idle(w, "n0-0/0")
	w.Submit("back", 1, 8, Priority(9), NeverPreempts, func(g *gang.Gang) { g.NeverReserves = true })
	w.Pass(time.Hour)
	w.Expect("")
	w.Submit("g", 1, 8)
	w.Expect("-n0-0")
	w.Drain()
	w.Expect("g")
}
