package victims_test

import (
	"testing"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/quota"
	. "gangline.dev/gangline/test/gangtest"
)

const day = 24 * time.Hour

func guard(w *World, keys ...string) {
	for _, key := range keys {
		w.Guarded[key] = gang.DisruptionBudget{Name: "ns/" + key}
	}
}

func guaranteeEightToB(w *World, others ...quota.Quota) {
	w.Cluster.Ledger().SetQuotas(append(others, quota.Quota{Name: "b", Users: []string{"b"}, Guaranteed: Guarantee(8)}))
}

// deleted has an occupant leave by some time from now, as if its owner had deleted it.
func deleted(w *World, id string, grace time.Duration) {
	w.Cluster.Put(cluster.Occupant{Place: w.Cluster.Roster.Get(id).Place, Leaving: true, Until: w.Now.Add(grace)})
}

// hurriable is deleted, for a pod whose grace period the agent can cut.
func hurriable(w *World, id string, grace time.Duration) {
	o := w.Cluster.Roster.Get(id)
	terms, _ := w.Cluster.Terms.Of(o.Member.Gang)
	w.Cluster.Put(cluster.Occupant{Place: o.Place, Leaving: true, Until: w.Now.Add(grace), Hurriable: true, Terms: &terms})
}

func TestDeletingAPodSlowlyIsNoEscape(t *testing.T) {
	for name, tc := range map[string]struct {
		grace    time.Duration
		guarded  []string
		deleted  []Option
		newcomer []Option
		want     string
	}{
		"a lower priority is hurried":      {grace: day, newcomer: []Option{Priority(2)}, want: "-n0-0"},
		"before a running gang is taken":   {grace: day, deleted: []Option{Priority(6)}, newcomer: []Option{Priority(9)}, want: "-n0-0"},
		"also with less than an hour":      {grace: 50 * time.Minute, newcomer: []Option{Priority(2)}, want: "-n0-0"},
		"whatever its budget says":         {grace: day, guarded: []string{"n0-0"}, newcomer: []Option{Priority(2)}, want: "-n0-0"},
		"so is a borrower":                 {grace: day, deleted: []Option{Priority(1)}, newcomer: []Option{By("b")}, want: "-n0-0"},
		"and a pod that has overrun":       {grace: day, deleted: []Option{Runtime(5 * time.Second)}, want: "-n0-0"},
		"but not one that goes soon":       {grace: 15 * time.Minute, newcomer: []Option{Priority(2)}},
		"nor an equal":                     {grace: day},
		"nor a higher priority":            {grace: day, deleted: []Option{Priority(3)}, newcomer: []Option{Priority(2)}},
		"nor one in its owner's guarantee": {grace: day, deleted: []Option{By("b")}, newcomer: []Option{Priority(2)}},
	} {
		t.Run(name, func(t *testing.T) {
			w := NewWorld(t)
			w.AddNodes(2, "hgx-h100")
			guaranteeEightToB(w)
			w.Fill("n0", 8, tc.deleted...)
			w.Fill("n1", 8, Priority(5))
			guard(w, tc.guarded...)
			w.Submit("g", 1, 8, tc.newcomer...)
			w.Pass(10 * time.Minute)
			hurriable(w, "n0-0/0", tc.grace)
			w.Expect(tc.want)
			w.Pass(time.Minute)
			w.Expect("")
			w.Drain()
			w.Expect("g")
		})
	}
}

func TestNoEscapeFromPreemption(t *testing.T) {
	for name, tc := range map[string]struct {
		given func(w *World)
		want  string
	}{
		"a budget does not shield borrowed GPUs": {func(w *World) {
			guaranteeEightToB(w)
			w.Fill("n0", 8, Priority(1))
			w.Fill("n1", 8)
			guard(w, "n0-0", "n1-0")
			w.Submit("g", 1, 8, By("b"))
		}, "-n1-0"},
		"also from a gang that has a higher priority as well": {func(w *World) {
			guaranteeEightToB(w)
			w.Fill("n0", 8, Priority(1))
			w.Fill("n1", 8)
			guard(w, "n0-0", "n1-0")
			w.Submit("g", 1, 8, By("b"), Priority(9))
		}, "-n1-0"},
		"but it is kept while another borrower will do": {func(w *World) {
			guaranteeEightToB(w)
			w.Fill("n0", 8, Priority(1))
			w.Fill("n1", 8)
			guard(w, "n1-0")
			w.Submit("g", 1, 8, By("b"))
		}, "-n0-0"},
		"and a floor holds with or without one": {func(w *World) {
			guaranteeEightToB(w, quota.Quota{Name: "a", Default: true, Guaranteed: Guarantee(16)})
			w.Fill("n0", 8)
			w.Fill("n1", 8)
			guard(w, "n0-0", "n1-0")
			w.Submit("g", 1, 8, By("b"))
		}, ""},
		"nor does a budget shield a gang that has overrun": {func(w *World) {
			w.Fill("n0", 8)
			w.Fill("n1", 8, Runtime(5*time.Second))
			guard(w, "n1-0")
			w.Submit("g", 1, 8)
			w.Pass(time.Hour)
		}, "-n1-0"},
		"another scheduler shields no limited owner's borrowed GPUs": {func(w *World) {
			guaranteeEightToB(w, quota.Quota{Name: "a", Users: []string{"a"}, PerUser: GPULimit(8)})
			w.OccupyForeign("unlimited", "n0", Span(0, 7))
			w.OccupyForeign("limited", "n1", Span(0, 7), By("a"), Priority(9))
			w.Submit("g", 1, 8, By("b"))
		}, "-limited"},
		"but the system's pods stay": {func(w *World) {
			guaranteeEightToB(w, quota.Quota{Name: "a", Default: true, PerUser: GPULimit(8)})
			w.OccupyForeign("system", "n0", Span(0, 7), Priority(2_000_000_000))
			w.Occupy("own", "n1", Span(0, 0), By("b"))
			w.OccupyForeign("system-too", "n1", Span(1, 7), Priority(2_000_000_000))
			w.Submit("g", 1, 4, By("b"))
		}, ""},
		"a victim that goes at once before one with a day of grace": {func(w *World) {
			w.Fill("n0", 8)
			w.Pass(time.Hour)
			w.Occupy("slow", "n1", Span(0, 3), Grace(day))
			w.Submit("g", 1, 8, Priority(9))
		}, "-n0-0"},
		"seconds of grace do not outweigh work": {func(w *World) {
			w.Fill("n0", 8)
			w.Pass(time.Hour)
			w.Fill("n1", 8, Grace(30*time.Second))
			w.Submit("g", 1, 8, Priority(9))
		}, "-n1-0"},
		"a day counts only as what a victim gets": {func(w *World) {
			w.Fill("n0", 8, Grace(5*time.Minute))
			w.Occupy("slow", "n1", Span(0, 0), Grace(day))
			w.Submit("g", 1, 8, Priority(9))
		}, "-slow"},
		"a pod with a day of grace left that cannot be hurried is not waited for": {func(w *World) {
			w.Fill("n0", 8)
			w.Fill("n1", 8)
			deleted(w, "n0-0/0", day)
			w.Submit("g", 1, 8, Priority(9))
		}, "-n1-0"},
		"nor a victim whose owner got in first with that": {func(w *World) {
			w.Fill("n0", 8)
			w.Fill("n1", 8, Priority(1))
			w.Submit("g", 1, 8, Priority(9))
			w.Expect("-n0-0")
			deleted(w, "n0-0/0", day)
		}, "-n1-0"},
		"but that victim is hurried if it can be": {func(w *World) {
			w.Fill("n0", 8)
			w.Fill("n1", 8, Priority(1))
			w.Submit("g", 1, 8, Priority(9))
			w.Expect("-n0-0")
			hurriable(w, "n0-0/0", 50*time.Minute)
			w.Pass(time.Minute)
		}, "-n0-0"},
	} {
		t.Run(name, func(t *testing.T) {
			w := NewWorld(t)
			w.AddNodes(2, "hgx-h100")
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

func TestReasonNamesTheBudgetThatHoldsAgainstAPriority(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(2, "hgx-h100")
	w.Fill("n0", 8, Priority(9))
	w.Fill("n1", 8)
	guard(w, "n0-0", "n1-0")
	w.Submit("g", 1, 8, Priority(5))
	w.Submit("too-large", 2, 8, Priority(5))
	w.Submit("equal", 1, 8)
	for key, want := range map[string]string{"g": "ns/n1-0", "too-large": "", "equal": ""} {
		if got := w.ExpectCause(key, gang.TooFewGPUs).Budget; got != want {
			t.Errorf("%s blames the budget %q, want %q", key, got, want)
		}
	}
}
