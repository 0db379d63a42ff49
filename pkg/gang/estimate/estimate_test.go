package estimate_test

import (
	"testing"
	"time"

	"gangline.dev/gangline/pkg/gang"
	. "gangline.dev/gangline/pkg/gang/estimate"
	"gangline.dev/gangline/pkg/quota"
	. "gangline.dev/gangline/test/gangtest"
)

func entangled(g *gang.Gang) { g.Waiting()[0].Entangled = true }

func TestWhatAnEstimateClaims(t *testing.T) {
	hours := func(n time.Duration) Option { return Runtime(n * time.Hour) }
	after := func(d time.Duration) time.Time { return Epoch.Add(d) }
	// Each case has two nodes, of which n0 is taken for two hours, and asks about the gang "asked".
	for name, c := range map[string]struct {
		prepare func(*site)
		want    Estimate
	}{
		"behind another that waits": {func(s *site) {
			s.submit("ahead", 1, 8, On("n0"), hours(1))
			s.submit("asked", 1, 8, On("n0"))
		}, Estimate{Start: after(3 * time.Hour)}},
		"a job without a run time is in another pool": {func(s *site) {
			s.submit("open", 1, 8, On("n1"))
			s.submit("asked", 1, 8, On("n0"))
		}, Estimate{Start: after(2 * time.Hour)}},
		"a job without a run time may end first": {func(s *site) {
			s.submit("open", 1, 8)
			s.submit("asked", 1, 8)
		}, Estimate{Start: after(2 * time.Hour), Cause: NoRunTime}},
		"a reservation bounds that": {func(s *site) {
			s.submit("open", 1, 8)
			s.submit("asked", 1, 8)
			s.runFor(10 * time.Minute)
		}, Estimate{Start: after(2 * time.Hour), Bound: Latest, Cause: NoRunTime}},
		"it needs the GPUs of a job without a run time": {func(s *site) {
			s.submit("open", 1, 8)
			s.submit("asked", 2, 8)
		}, Estimate{Cause: NoRunTime}},
		"it needs those of a job that has overrun": {func(s *site) {
			s.Occupy("late", "n1", Span(0, 7), Runtime(time.Minute), Priority(1))
			s.Pass(2 * time.Minute)
			s.submit("asked", 2, 8)
		}, Estimate{Cause: NoRunTime}},
		"behind one that states no run time": {func(s *site) {
			s.submit("ahead", 1, 8, On("n0"))
			s.submit("asked", 1, 8, On("n0"))
		}, Estimate{Cause: NoRunTime}},
		"it never fits":           {func(s *site) { s.submit("asked", 3, 8) }, Estimate{Cause: NoRoom}},
		"it has rules of its own": {func(s *site) { s.submit("asked", 2, 8, entangled) }, Estimate{Cause: OwnRules}},
		"behind such a gang": {func(s *site) {
			s.submit("ahead", 1, 8, On("n0"), hours(1), entangled)
			s.submit("asked", 1, 8, On("n0"))
		}, Estimate{Start: after(3 * time.Hour), Cause: OthersUnknown}},
		"its owner's hours will be spent": {func(s *site) {
			s.Cluster.Ledger().SetQuotas([]quota.Quota{{Name: "q", Default: true, Hours: &quota.HoursLimit{Limit: 15 * Milli, Per: quota.Day}}})
			s.submit("asked", 2, 8)
		}, Estimate{Cause: GPUHours}},
		"its owner's hours will last": {func(s *site) {
			s.Cluster.Ledger().SetQuotas([]quota.Quota{{Name: "q", Default: true, Hours: &quota.HoursLimit{Limit: 17 * Milli, Per: quota.Day}}})
			s.submit("asked", 2, 8)
		}, Estimate{Start: after(2 * time.Hour)}},
		"a higher priority will take what it has reserved": {func(s *site) {
			s.submit("asked", 1, 8, On("n0"))
			s.runFor(10 * time.Minute)
			s.submit("urgent", 1, 8, On("n0"), hours(1), Priority(1), NeverPreempts)
		}, Estimate{Start: after(3 * time.Hour), Cause: Overtaken}},
		"a victim comes back before it": {func(s *site) {
			s.submit("urgent", 1, 8, On("n0"), hours(1), Priority(1))
			s.submit("asked", 1, 8, On("n0"))
		}, Estimate{Start: after(3 * time.Hour)}},
		"it would run into maintenance": {func(s *site) {
			s.Cluster.SetBookings([]*gang.Booking{{Start: after(3 * time.Hour), End: after(5 * time.Hour), Places: []gang.BookedPlace{{Node: "n0"}}}})
			s.submit("asked", 2, 8, hours(2))
		}, Estimate{Start: after(5 * time.Hour)}},
		"its owner's booking stops the job in its way": {func(s *site) {
			s.Cluster.SetBookings([]*gang.Booking{{Start: after(time.Hour), End: after(5 * time.Hour), Users: map[string]bool{"ann": true}, Places: []gang.BookedPlace{{Node: "n0"}}}})
			s.submit("asked", 2, 8, By("ann"))
		}, Estimate{Start: after(time.Hour)}},
	} {
		s := newSite(t, 2, nil)
		s.submit("running", 1, 8, On("n0"), hours(2))
		c.prepare(s)
		if got := s.estimate(DefaultEffort).ByGang["asked"]; got != c.want {
			t.Errorf("%s: the estimate is %+v, want %+v", name, got, c.want)
		}
	}
}
