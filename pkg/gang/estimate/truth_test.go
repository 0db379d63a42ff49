package estimate_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/estimate"
	"gangline.dev/gangline/pkg/gang/fair"
	"gangline.dev/gangline/pkg/gang/queue"
	"gangline.dev/gangline/pkg/quota"
	. "gangline.dev/gangline/test/gangtest"
)

// randomSite has teams, quotas, floors, bookings and movable jobs in some of its seeds, and jobs that came over some hours.
func randomSite(t testing.TB, r *rand.Rand, nodes, jobs int, over time.Duration) *site {
	s := newSite(t, nodes, func(s *queue.Settings) {
		s.ReserveFor, s.HalfLife = []time.Duration{time.Hour, 12 * time.Hour}[r.IntN(2)], []time.Duration{0, 6 * time.Hour, fair.DefaultHalfLife}[r.IntN(3)]
	})
	var quotas []quota.Quota
	if r.IntN(3) > 0 {
		quotas = append(quotas,
			quota.Quota{Name: "lab", Weight: 2, Total: GPULimit(int64(6 * nodes))},
			quota.Quota{Name: "vision", Parent: "lab", Weight: 3, Users: []string{"u0", "u1"}, TotalGuaranteed: Guarantee(int64(8 * r.IntN(2)))},
			quota.Quota{Name: "speech", Parent: "lab", Users: []string{"u2"}},
			quota.Quota{Name: "robots", Weight: 1, Users: []string{"u3", "u4"}})
	}
	if r.IntN(2) > 0 {
		quotas = append(quotas, quota.Quota{Name: "each", Users: []string{"u0", "u3", "u5"}, PerUser: GPULimit(int64(4 * nodes)), Guaranteed: Guarantee(int64(4 * r.IntN(2)))})
	}
	s.Cluster.Ledger().SetQuotas(quotas)
	if r.IntN(3) == 0 {
		start := s.Now.Add(over + time.Duration(r.IntN(180))*time.Minute)
		s.Cluster.SetBookings([]*gang.Booking{
			{Name: "repair", Start: start, End: start.Add(2 * time.Hour), Places: []gang.BookedPlace{{Node: "n0"}}},
			{Name: "course", Start: start.Add(-time.Hour), End: start.Add(time.Hour), Users: map[string]bool{"u1": true}, Places: []gang.BookedPlace{{Node: "n1"}}},
		})
	}
	s.Queue.Retry()
	for i := range jobs {
		members := []int{1, 1, 1, 2, 2, 4}[r.IntN(6)]
		options := []Option{
			By(fmt.Sprint("u", r.IntN(7))), Priority([]int32{0, 0, 0, 0, 1, 2}[r.IntN(6)]), CPUs(1 + r.Int64N(20)), Grace(30 * time.Second),
			Runtime(time.Duration(300+r.IntN([]int{1800, 20_000}[r.IntN(2)])) * time.Second), NVLink(gang.Policy(r.IntN(3))),
		}
		switch r.IntN(10) {
		case 0:
			options = append(options, On("n0", "n1", "n2", "n3"))
		case 1:
			options = append(options, Within("rack"))
		case 2:
			options = append(options, Minimum((members+1)/2))
		case 3:
			options = append(options, NeverPreempts)
		}
		if jobs%3 == 0 && i%4 > 0 {
			options = append(options, Movable)
		}
		s.submit(fmt.Sprintf("g%04d", i), members, 1<<r.IntN(4), options...)
		s.runFor(time.Duration(r.Int64N(2 * int64(over) / int64(jobs))))
	}
	return s
}

// forecast is a result, with the number of starts that each gang had had by then.
type forecast struct {
	estimate.Result
	had map[string]int
}

func (s *site) forecast(effort estimate.Effort) forecast {
	f := forecast{s.estimate(effort), map[string]int{}}
	for key := range f.ByGang {
		f.had[key] = len(s.starts[key])
	}
	return f
}

// nextStart returns a gang's first start after a forecast, or zero.
func (s *site) nextStart(f forecast, key string) time.Time {
	if starts := s.starts[key]; len(starts) > f.had[key] {
		return starts[f.had[key]]
	}
	return time.Time{}
}

const forEver = 1000 * time.Hour

func TestWithTrueRunTimesEachEstimateIsRightWithinAMinute(t *testing.T) {
	var checked, evictions int
	var worst time.Duration
	for seed := range uint64(30) {
		r := rand.New(rand.NewPCG(seed, 1))
		s := randomSite(t, r, 4+r.IntN(3), 25+r.IntN(20), time.Hour)
		var forecasts []forecast
		for range 4 {
			forecasts = append(forecasts, s.forecast(estimate.DefaultEffort))
			// Counting events, and not time, also catches victims that are still leaving.
			for range r.IntN(60) {
				s.step(s.Now.Add(forEver))
			}
		}
		s.runFor(forEver)
		evictions += s.evictions
		for i, f := range forecasts {
			for key, e := range f.ByGang {
				started := s.nextStart(f, key)
				if started.IsZero() && e.Start.IsZero() {
					continue
				}
				off := e.Start.Sub(started).Abs()
				checked, worst = checked+1, max(worst, off)
				if off > time.Minute || e.Bound != "" || e.Cause != "" && e.Cause != estimate.Overtaken {
					t.Fatalf("seed %d, forecast %d: %s started at %s, and its estimate was %+v", seed, i, key, started, e)
				}
			}
		}
	}
	t.Logf("%d estimates, off by %s at most, among %d evictions", checked, worst, evictions)
	if checked < 500 || evictions < 50 {
		t.Errorf("only %d estimates were checked, among %d evictions", checked, evictions)
	}
}

func TestARunThatIsCutShortClaimsOnlyWhatHolds(t *testing.T) {
	bounds := map[estimate.Bound]int{}
	for seed := range uint64(8) {
		r := rand.New(rand.NewPCG(seed, 2))
		s := randomSite(t, r, 4, 40, time.Hour)
		f := s.forecast(estimate.Effort{Exact: 20 * time.Millisecond, Most: 40 * time.Millisecond})
		s.runFor(forEver)
		for key, e := range f.ByGang {
			started := s.nextStart(f, key)
			wrong := e.Cause == "" && e.Start.Sub(started).Abs() > time.Minute
			switch e.Bound {
			case estimate.Earliest:
				wrong = !started.IsZero() && started.Before(e.Start)
			case estimate.Latest:
				wrong = started.Sub(e.Start) > time.Minute
			}
			if wrong {
				t.Errorf("seed %d: %s started at %s, and its estimate was %+v", seed, key, started, e)
			}
			bounds[e.Bound]++
		}
	}
	if bounds[estimate.Earliest] < 50 {
		t.Errorf("too few runs were cut short: %v", bounds)
	}
}

// backlog is a full cluster with a line of gangs that all differ, and have waited long enough to reserve.
func backlog(t testing.TB, nodes, gangs int) *site {
	r := rand.New(rand.NewPCG(1, 1))
	s := newSite(t, nodes, func(s *queue.Settings) { s.ReserveFor, s.HalfLife = 12*time.Hour, fair.DefaultHalfLife })
	options := func() []Option {
		return []Option{By(fmt.Sprint("u", r.IntN(50))), CPUs(1 + r.Int64N(8)), Runtime(time.Duration(600+r.IntN(30_000)) * time.Second)}
	}
	for _, n := range s.Cluster.Nodes.All() {
		for first, each := 0, 2<<r.IntN(3); first < 8; first += each {
			s.Occupy(fmt.Sprint(n.Name, "-", first), n.Name, Span(first, first+each-1), options()...)
		}
	}
	for i := range gangs {
		s.Submit(fmt.Sprint("g", i), []int{1, 1, 1, 2, 2, 4, 8}[r.IntN(7)], 1<<r.IntN(4), options()...)
	}
	s.Pass(6 * time.Minute)
	s.decide()
	return s
}

// BenchmarkLongLine copies a queue of 2,000 gangs on 1,000 nodes, and runs it forward. It reports how many
// estimates have a time, and how many of those are exact.
func BenchmarkLongLine(b *testing.B) {
	s := backlog(b, 1000, 2000)
	b.Run("Copy", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			queue.CopyOf(s.Queue)
		}
	})
	b.Run("Forward", func(b *testing.B) {
		var result estimate.Result
		for b.Loop() {
			result = s.estimate(estimate.DefaultEffort)
		}
		var exact, timed float64
		for _, e := range result.ByGang {
			if e.Cause == "" {
				exact++
			}
			if !e.Start.IsZero() && e.Bound != estimate.Earliest {
				timed++
			}
		}
		b.ReportMetric(exact, "exact")
		b.ReportMetric(timed, "timed")
	})
}
