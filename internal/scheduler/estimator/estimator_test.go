package estimator

import (
	"testing"
	"testing/synctest"
	"time"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/estimate"
	. "gangline.dev/gangline/test/gangtest"
)

// slowRules makes a run take some time, or fail.
type slowRules struct {
	gang.NoFilters
	of *fixture
}

func (slowRules) Renew(*gang.Member) {}

func (r slowRules) Know(*gang.Member) bool {
	if r.of.broken {
		panic("a flaw in the queue")
	}
	time.Sleep(r.of.perGang)
	return true
}

// fixture has one node, which is taken, and the gang "waiting".
type fixture struct {
	*World
	t         *testing.T
	estimator *Estimator
	runs      int
	perGang   time.Duration
	broken    bool
}

func inFixture(t *testing.T, stated time.Duration, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{World: NewWorld(t), t: t}
		f.Settings.ReserveAfter = 100 * time.Hour
		f.NewQueue()
		f.AddNodes(1, "hgx-h100")
		f.Occupy("running", "n0", Span(0, 7), Runtime(stated))
		f.Submit("waiting", 1, 8)
		f.estimator = New(Sources{Cluster: f.Cluster, Queue: f.Queue, Finished: func() {}, Freeze: func(time.Time) (estimate.Rules, map[string]estimate.Rerun) {
			f.runs++
			return slowRules{of: f}, nil
		}})
		test(t, f)
	})
}

// view lets some time pass, and returns the estimate that a view has once any run has ended.
func (f *fixture) view(after time.Duration) *v1alpha1.StartEstimate {
	f.Pass(after)
	line := f.Queue.Line()
	f.estimator.Update(f.t.Context(), line, f.Now)
	time.Sleep(time.Hour)
	f.estimator.Update(f.t.Context(), line, f.Now)
	if len(line) == 0 {
		return nil
	}
	return f.estimator.Of(line[0], nil, f.Now)
}

func TestNothingIsCopiedWithoutARunTimeOrAWaitingGang(t *testing.T) {
	inFixture(t, 0, func(t *testing.T, f *fixture) {
		if e := f.view(0); e != nil || f.runs > 0 {
			t.Errorf("without a run time, %d runs gave %+v", f.runs, e)
		}
	})
	inFixture(t, time.Hour, func(t *testing.T, f *fixture) {
		f.Finish("waiting")
		f.view(0)
		if f.runs > 0 {
			t.Errorf("%d runs were made for no gang", f.runs)
		}
	})
}

func TestAQuietClusterKeepsItsEstimatesUntilAnEndIsMissed(t *testing.T) {
	inFixture(t, time.Hour, func(t *testing.T, f *fixture) {
		for range 7 {
			if e := f.view(8 * time.Minute); e == nil || !e.Start.Time.Equal(Epoch.Add(time.Hour)) || f.runs != 1 || f.estimator.AsOf(f.Now) != nil {
				t.Fatalf("at %s, %d runs gave %+v", f.Now, f.runs, e)
			}
		}
		if e := f.view(8 * time.Minute); e == nil || f.runs != 2 || e.Cause != string(estimate.NoRunTime) {
			t.Errorf("behind a gang that has overrun, the estimate is %+v", e)
		}
	})
}

func TestRunsRestAndOldEstimatesGiveTheirAge(t *testing.T) {
	inFixture(t, time.Hour, func(t *testing.T, f *fixture) {
		f.perGang = time.Second
		f.view(0)
		f.Submit("second", 1, 8)
		if e, asOf := f.view(19*time.Second), f.estimator.AsOf(f.Now); e == nil || f.runs != 1 || asOf == nil || !asOf.Time.Equal(Epoch) {
			t.Errorf("during the rest, %d runs gave %+v as of %v", f.runs, e, asOf)
		}
		first := f.Queue.Line()[0]
		changed := *first
		changed.Priority++
		if e := f.estimator.Of(&changed, nil, f.Now); e != nil {
			t.Errorf("a gang that has changed keeps %+v", e)
		}
		if e := f.estimator.Of(first, &gang.HoldSummary{Start: Epoch.Add(30 * time.Minute)}, f.Now); e != nil {
			t.Errorf("%+v is given beside a newer reservation that starts sooner", e)
		}
		if e := f.estimator.Of(first, nil, Epoch.Add(keptFor+time.Second)); e != nil {
			t.Errorf("%+v is kept for ever", e)
		}
		if e := f.view(time.Second); e == nil || f.runs != 2 || f.estimator.AsOf(f.Now) != nil {
			t.Errorf("after the rest, %d runs gave %+v", f.runs, e)
		}
	})
}

func TestARunThatFailsCostsOnlyItsEstimates(t *testing.T) {
	inFixture(t, time.Hour, func(t *testing.T, f *fixture) {
		f.broken = true
		if e := f.view(0); e != nil {
			t.Errorf("the run gave %+v", e)
		}
		f.broken = false
		f.Submit("second", 1, 8)
		if f.view(oneIn*longestRun) == nil {
			t.Error("no further run was made")
		}
	})
}
