package surveyor

import (
	"testing"
	"testing/synctest"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/defrag"
	"gangline.dev/gangline/test/gangtest"
)

type rules struct{ gang.NoFilters }

func (rules) Know(*gang.Member) bool { return true }
func (rules) Renew(*gang.Member)     {}

// rig has two nodes that are partly in use. Each survey calls during.
type rig struct {
	*gangtest.World
	surveyor Surveyor
	begun    int
	during   func()
}

func newRig(t *testing.T) *rig {
	r := &rig{World: gangtest.NewWorld(t), during: func() {}}
	r.AddNodes(2, "dgx1-v100")
	r.Occupy("a", "n0", gangtest.Span(0, 0))
	r.Occupy("b", "n1", gangtest.Span(0, 0))
	r.surveyor = Surveyor{Cluster: r.Cluster, Queue: r.Queue, Finished: func() {}, Freeze: func(time.Time) defrag.Input {
		r.begun++
		return defrag.Input{Rules: rules{}, Unmarked: func() []*gang.Movable { r.during(); return nil }}
	}}
	return r
}

// after asks twice once some time has passed, so that a survey which is due has ended by the second.
func (r *rig) after(t *testing.T, d time.Duration) *Survey {
	time.Sleep(d)
	r.surveyor.Update(t.Context(), nil, time.Now())
	time.Sleep(time.Second)
	synctest.Wait()
	return r.surveyor.Update(t.Context(), nil, time.Now())
}

func TestSurveysFollowChangesAndRestInBetween(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		expect := func(what string, s *Survey, begun, freeNodes int, outdated bool) {
			t.Helper()
			if r.begun != begun || s.Result.Pools[0].FreeNodes != freeNodes || s.Outdated != outdated {
				t.Fatalf("%s: %d surveys, the last %+v with %+v", what, r.begun, s, s.Result)
			}
		}
		expect("at first", r.after(t, 0), 1, 0, false)
		expect("without a change", r.after(t, 0), 1, 0, false)
		expect("as time passes", r.after(t, renewEvery), 2, 0, false)

		r.during = func() { time.Sleep(time.Second) }
		r.surveyor.Outdate()
		expect("after a change to a budget", r.after(t, 0), 3, 0, false)
		r.Finish("a")
		expect("while it rests", r.after(t, 0), 3, 0, true)
		expect("after its rest", r.after(t, longestRest), 4, 1, false)
	})
}

func TestAPanicEndsOnlyTheSurvey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.during = func() { panic("on purpose") }
		if s := r.after(t, 0); s.Result != nil {
			t.Fatalf("it has a result: %+v", s.Result)
		}
		r.during = func() {}
		if s := r.after(t, longestRest); s.Result == nil {
			t.Error("no further survey was made")
		}
	})
}
