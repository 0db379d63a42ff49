package lifecycle

import (
	"errors"
	"reflect"
	"slices"
	"testing"
	"time"

	"gangline.dev/gangline/pkg/gang"
)

const minute, second = time.Minute, time.Second

var running = moment{0, seen(3, "w0 w1 w2", ""), "Running"}

func TestStories(t *testing.T) {
	preempted := News{Stopped: &Stop{Reason: "Preempted", At: start.Add(minute)}}
	for name, story := range map[string][]moment{
		"a job from its first pod to its end": {
			{0, seen(0, "", "", func(o *Observation) { o.Loading = true }), ""},
			{0, seen(2, "", "w0"), "Incomplete has 1 of 2"},
			{0, seen(2, "", "w0 w1"), "Queued needs 2 of [w0 w1]"},
			{0, seen(0, "", "", attempting, with(News{Began: plan("w0 w1")})), "Starting"},
			{0, seen(2, "w0 w1", "", with(News{Ended: bound("w0 w1").Ended})), "Running"},
			{minute, seen(1, "w0", "", withSucceeded(1)), "Running"},
			{minute, seen(0, "", "", withSucceeded(2)), "Succeeded"},
			{minute, seen(0, "", ""), "Succeeded"},
		},
		"gated pods do not count": {
			{0, seen(2, "", "", func(o *Observation) { o.Gated = 2 }), "Incomplete"},
			{0, seen(2, "", "w0", func(o *Observation) { o.Gated = 1 }), "Incomplete has 1 of 2"},
		},
		"a problem keeps a gang out of the queue": {
			{0, seen(1, "", "w0", func(o *Observation) { o.Problem = errors.New("bad annotation") }), "Incomplete Blocked"},
		},
		"extras come after the needed pods": {
			{0, seen(2, "", "w0x w1 w2"), "Queued needs 2 of [w1 w2 w0x]"},
		},
		"growing leaves a gang running": {
			{0, seen(2, "w0 w1", "w2x"), "Running needs 0 of [w2x]"},
			{0, seen(0, "", "", attempting), "Running"},
		},
		"a gang that is scaled up is left to run": {
			running,
			{0, seen(5, "w0 w1 w2", "w3b w4b"), "Running needs 2 of [w3b w4b]"},
			{time.Hour, seen(5, "w0 w1 w2", "w3b w4b"), "Running needs 2 of [w3b w4b]"},
		},
		"a lost member's replacement takes its place": {
			running,
			{0, seen(3, "w0 w2", "", with(News{Lost: lost("w1")})), "Degraded keeps:w1 wake:2m0s"},
			{minute, seen(3, "w0 w2", "w1b"), "Degraded keeps:w1 needs 1 of [w1b>w1] resuming wake:2m0s"},
			{minute, seen(0, "", "", attempting, with(News{Began: plan("w1b>w1")})), "Degraded wake:6m0s"},
			{minute, seen(3, "w0 w1b w2", "", with(News{Ended: bound("w1b>w1").Ended})), "Running"},
		},
		"places go by rank first, then by role": {
			running,
			{0, seen(4, "w0", "w1b w5b p1b", with(News{Lost: lost("w2 w1")})), "Degraded keeps:w1 keeps:w2 needs 3 of [w1b>w1 p1b w5b>w2] resuming wake:2m0s"},
		},
		"one replacement need not wait for another": {
			running,
			{0, seen(3, "w0", "w2b", with(News{Lost: lost("w1 w2")})), "Degraded keeps:w1 keeps:w2 needs 1 of [w2b>w2] resuming wake:2m0s"},
		},
		"a kept place ends, and a workload may go on without the member": {
			running,
			{0, seen(3, "w0 w2", "", with(News{Lost: lost("w1")})), "Degraded keeps:w1 wake:2m0s"},
			{2 * minute, seen(3, "w0 w2", ""), "Degraded"},
			{time.Hour, seen(3, "w0 w2", "w7x"), "Degraded needs 1 of [w7x] resuming"},
		},
		"a gang whose replacement finds no place is released": {
			running,
			{0, seen(3, "w0 w2", "w1b", with(News{Lost: lost("w1")})), "Degraded keeps:w1 needs 1 of [w1b>w1] resuming wake:2m0s"},
			{2 * minute, seen(3, "w0 w2", "w1b"), "Degraded needs 1 of [w1b] resuming wake:5m0s"},
			{5 * minute, seen(3, "w0 w2", "w1b"), "Stopping release"},
			{5 * minute, seen(3, "", "w1b", withLeaving(2), with(News{Stopped: &Stop{}})), "Stopping has 1 of 3"},
			{6 * minute, seen(3, "", "w1b"), "Incomplete has 1 of 3"},
			{7 * minute, seen(3, "", "w0b w1b w2b"), "Queued needs 3 of [w0b w1b w2b]"},
		},
		"a member that turns out to have succeeded is not missed": {
			running,
			{0, seen(3, "w0 w2", "", with(News{Lost: lost("w1")})), "Degraded keeps:w1 wake:2m0s"},
			{0, seen(3, "w0 w2", "w3b", withSucceeded(1), with(News{Succeeded: []string{PlaceholderID("w1")}})), "Running needs 1 of [w3b]"},
		},
		"a replacement does not wait with the next wave": {
			running,
			{0, seen(3, "w0", "w1b p3b", withSucceeded(1), with(News{Lost: lost("w1")})), "Degraded keeps:w1 needs 1 of [w1b>w1] resuming wake:2m0s"},
		},
		"no place is kept above the minimum": {
			running,
			{0, seen(2, "w0", "", with(News{Lost: lost("w2 w1")})), "Degraded keeps:w1 wake:2m0s"},
		},
		"a gang that loses every member queues like any other": {
			running,
			{0, seen(3, "w0", "", with(News{Lost: lost("w1 w2")})), "Degraded keeps:w1 keeps:w2 wake:2m0s"},
			{0, seen(3, "", "w0b w1b w2b"), "Queued needs 3 of [w0b w1b w2b]"},
		},
		"a kept place can be taken": {
			running,
			{0, seen(3, "w0 w2", "", with(News{Lost: lost("w1")})), "Degraded keeps:w1 wake:2m0s"},
			{0, seen(3, "w0 w2", "", with(News{Taken: []string{PlaceholderID("w1")}})), "Degraded"},
		},
		"a member on a dead node degrades its gang": {
			running,
			{0, seen(3, "w0 w1 w2", "", func(o *Observation) { o.Placed[1].Faulty = true }), "Degraded"},
			running,
		},
		"a gang that starts in stages has all its places from the first": {
			{0, seen(3, "", "l0", withLater("w1 w2")), "Queued needs 3 of [l0 +w1 +w2]"},
			{0, seen(3, "l0", "", withLater("w1 w2"), with(bound("l0 +w1 +w2"))), "Starting keeps:w1 keeps:w2 wake:2m0s"},
			{minute, seen(3, "l0", "w1b", withLater("w2")), "Starting keeps:w1 keeps:w2 needs 1 of [w1b>w1] resuming wake:2m0s"},
			{minute, seen(3, "l0 w1b w2b", "", with(bound("w1b>w1 w2b>w2"))), "Running"},
		},
		"an attempt that is refused keeps nothing, and backs off": {
			{0, seen(2, "", "l0", withLater("w1")), "Queued needs 2 of [l0 +w1]"},
			{0, seen(2, "", "l0", withLater("w1"), with(refused("l0 +w1", false))), "Queued Retrying wake:100ms"},
			{second, seen(2, "", "l0", withLater("w1")), "Queued needs 2 of [l0 +w1]"},
			{second, seen(2, "", "l0", withLater("w1"), with(refused("l0 +w1", false))), "Queued Retrying wake:1.15s"},
		},
		"a half-bound gang is released even if no pod waits": {
			{0, seen(2, "", "w0 w1"), "Queued needs 2 of [w0 w1]"},
			{0, seen(2, "w1", "w0", with(refused("w0 w1", true))), "Degraded Retrying wake:100ms"},
			{minute, seen(2, "w1", ""), "Degraded wake:5m0s"},
			{5 * minute, seen(2, "w1", ""), "Stopping release"},
		},
		"so is one whose pod a node rejected": {
			running,
			{0, seen(3, "w0 w2", "", with(News{Failed: true, Rejected: true})), "Degraded wake:5m0s"},
		},
		"an eviction that did not help is not repeated at once": {
			{0, seen(1, "", "w0"), "Queued needs 1 of [w0]"},
			{0, seen(1, "", "w0", with(refused("w0", false)), func(o *Observation) { o.News.Preempted = true }), "Queued Retrying wake:100ms"},
			{second, seen(1, "", "w0"), "Queued needs 1 of [w0] never-preempts wake:1m0s"},
			{minute, seen(1, "", "w0"), "Queued needs 1 of [w0]"},
			{minute, seen(1, "", "w0", with(refused("w0", false)), func(o *Observation) { o.News.Preempted = true }), "Queued Retrying wake:1m0.15s"},
			{2 * minute, seen(1, "", "w0"), "Queued needs 1 of [w0] never-preempts wake:3m0s"},
		},
		"being preempted is not failing": {
			running,
			{minute, seen(0, "", "", withLeaving(3), with(preempted)), "Stopping"},
			{minute, seen(0, "", ""), "Incomplete"},
		},
		"one failed pod fails a gang": {
			running,
			{0, seen(3, "w0 w1", "", with(News{Failed: true})), "Running"},
			{0, seen(0, "", "", withSucceeded(2)), "Failed"},
			{0, seen(1, "", "w2b", withSucceeded(2)), "Queued needs 1 of [w2b]"},
			{0, seen(0, "", "", withSucceeded(3), with(bound("w2b"))), "Succeeded"},
		},
		"an extra does not stand for a later pod": {
			{0, seen(2, "", "w1 w2x", byRole, withLater("l0")), "Queued needs 2 of [+l0 w1 w2x]"},
		},
		"an extra does not renew the place of a later pod": {
			{0, seen(2, "", "w1", byRole, withLater("l0")), "Queued needs 2 of [+l0 w1]"},
			{0, seen(2, "w1", "w2x", byRole, withLater("l0"), with(bound("+l0 w1"))), "Starting keeps:l0 needs 0 of [w2x] resuming wake:2m0s"},
			{2 * minute, seen(2, "w1", "w2x", byRole, withLater("l0")), "Starting has 1 of 2"},
		},
		"a member that was replaced before it had gone takes no place from a later pod": {
			{0, seen(2, "", "l0b", byRole, withLater("w1")), "Queued needs 2 of [l0b +w1]"},
			{0, seen(2, "l0b", "", byRole, withLater("w1"), with(bound("l0b +w1"))), "Starting keeps:w1 wake:2m0s"},
			{minute, seen(2, "l0b", "", byRole, withLater("w1"), with(News{Lost: lost("l0")})), "Degraded keeps:w1 wake:2m0s"},
		},
		"a gang whose first stage is bound at the second try still starts in stages": {
			{0, seen(2, "", "l0", withLater("w1")), "Queued needs 2 of [l0 +w1]"},
			{0, seen(2, "", "l0", withLater("w1"), with(refused("l0 +w1", true))), "Queued keeps:w1 Retrying wake:100ms"},
			{second, seen(2, "l0", "", withLater("w1"), with(bound("l0"))), "Starting keeps:w1 wake:2m0s"},
			{3 * minute, seen(2, "l0", "w1b"), "Starting needs 1 of [w1b] resuming wake:8m0s"},
		},
		"a new leader finds a half-bound gang": {
			{minute, seen(2, "w0", "w1"), "Degraded needs 1 of [w1] resuming wake:6m0s"},
		},
		"a new leader finds a loss where the workload was never edited": {
			{minute, seen(2, "w0", "w1b", neverEdited), "Degraded needs 1 of [w1b] resuming wake:6m0s"},
		},
		"a new leader releases no gang that may have been scaled up": {
			{minute, seen(2, "w0", "w1b"), "Running needs 1 of [w1b] resuming"},
		},
		"a new leader does not take a next wave for a loss": {
			{minute, seen(2, "w0", "w1", neverEdited, withSucceeded(1)), "Running needs 1 of [w1]"},
		},
		"a new leader without a record asks again for the places of later pods": {
			{minute, seen(2, "l0", "", neverEdited, withLater("w1")), "Starting needs 1 of [+w1] resuming never-preempts wake:3m0s"},
			{3 * minute, seen(2, "l0", "", neverEdited, withLater("w1")), "Starting"},
		},
		"a new leader does not take a loss in the first stage for a late second": {
			{minute, seen(4, "w1", "", neverEdited, replaces, withLater("l0")), "Degraded has 2 of 4 wake:3m0s"},
			{6 * minute, seen(4, "w1", "", neverEdited, replaces, withLater("l0")), "Stopping release"},
		},
		"a new leader finishes a stop that was cut short": {
			{2 * minute, seen(3, "w0 w1", "", withLeaving(1), with(preempted)), "Stopping finish:Preempted"},
		},
		"a new leader leaves a gang alone whose extra was stopped": {
			{2 * minute, seen(2, "w0 w1", "", withLeaving(1), with(preempted)), "Running"},
		},
		"a new leader stops no pods that began after the stop": {
			{0, seen(3, "w0 w1", "", with(News{Stopped: &Stop{At: start.Add(-minute)}})), "Running"},
		},
	} {
		t.Run(name, func(t *testing.T) { tell(t, settings, State{}, story) })
	}
}

func TestZeroSettingsKeepNothingAndReleaseNobody(t *testing.T) {
	tell(t, Settings{}, State{}, []moment{
		running,
		{0, seen(3, "w0 w2", "w1b", with(News{Lost: lost("w1")})), "Degraded needs 1 of [w1b] resuming"},
		{1000 * time.Hour, seen(3, "w0 w2", "w1b"), "Degraded needs 1 of [w1b] resuming"},
	})
}

func TestNewLeaderGoesOnFromARecord(t *testing.T) {
	recorded := State{
		Phase: Degraded, Shortfall: Shortfall{Cause: Lost, Since: start},
		Holds: []gang.Hold{{Kind: gang.Kept, Places: lost("w1"), End: start.Add(2 * minute)}},
	}
	tell(t, settings, recorded, []moment{
		{minute, seen(2, "w0", "w1b"), "Degraded keeps:w1 needs 1 of [w1b>w1] resuming wake:2m0s"},
		{5 * minute, seen(2, "w0", "w1b"), "Stopping release"},
	})
}

func TestNewLeaderDoesNotRenewARecordedPlace(t *testing.T) {
	recorded := State{Phase: Starting, Holds: []gang.Hold{{Kind: gang.Kept, Places: lost("w1"), End: start.Add(2 * minute)}}}
	staged := seen(2, "l0", "", withLater("w1"))
	tell(t, settings, recorded, []moment{{minute, staged, "Starting keeps:w1 wake:2m0s"}, {2 * minute, staged, "Starting"}})
	tell(t, settings, recorded, []moment{{3 * minute, staged, "Starting"}})
}

func TestNewLeaderIgnoresAShortfallFromBeforeTheLastStart(t *testing.T) {
	stale := State{Phase: Degraded, Shortfall: Shortfall{Cause: Lost, Since: start.Add(-time.Hour)}}
	tell(t, settings, stale, []moment{{minute, seen(2, "w0", "w1"), "Degraded needs 1 of [w1] resuming wake:6m0s"}})
}

func TestAgeAndClocksLastAsLongAsTheWait(t *testing.T) {
	old := State{Phase: Queued, WaitingSince: start.Add(-time.Hour), Wait: gang.Wait{Lapses: 2}}
	state, _ := Step(settings, old, seen(1, "", "w0", with(refused("w0", false))), start)
	state, actions := Step(settings, state, seen(1, "", "w0"), start.Add(second))
	if r := actions.Request; !r.Since.Equal(old.WaitingSince) || r.Wait != old.Wait {
		t.Errorf("after a failed attempt it waits since %s with %+v", r.Since, r.Wait)
	}
	_, actions = Step(settings, state, seen(1, "w0", "w1x", with(bound("w0"))), start.Add(minute))
	if r := actions.Request; !r.Since.Equal(start.Add(second)) || r.Wait != (gang.Wait{}) {
		t.Errorf("after its start its extra waits since %s with %+v", r.Since, r.Wait)
	}
}

func TestAgeCountsFromTheLastNeededPod(t *testing.T) {
	for minimum, want := range map[int]time.Duration{1: -minute, 2: second} {
		_, actions := Step(settings, State{}, seen(minimum, "", "w0 w1b"), start.Add(time.Hour))
		if got := actions.Request.Since.Sub(start); got != want {
			t.Errorf("with a minimum of %d it waits since %s, want %s", minimum, got, want)
		}
	}
}

func TestTerms(t *testing.T) {
	for name, c := range map[string]struct {
		spec   Spec
		placed string
		want   gang.Terms
	}{
		"the last ranks are extras":  {Spec{Min: 1, Priority: 7}, "w0 w1 w2", gang.Terms{Priority: 7, Extras: []string{"w2", "w1"}}},
		"roles name their extras":    {Spec{Min: 2, ByRole: true}, "w0 w1x p2", gang.Terms{Extras: []string{"w1x"}}},
		"no minimum means no extras": {Spec{}, "w0 w1x", gang.Terms{}},
		"a run time":                 {Spec{Runtime: time.Hour}, "w0", gang.Terms{Ends: start.Add(time.Hour + second)}},
		"an earlier deadline":        {Spec{Runtime: time.Hour, Deadline: start.Add(minute)}, "w0", gang.Terms{Ends: start.Add(minute)}},
	} {
		state, _ := Step(settings, State{}, seen(0, c.placed, "", func(o *Observation) { o.Spec = c.spec }), start.Add(minute))
		c.want.Started = start
		if !reflect.DeepEqual(state.Terms, c.want) {
			t.Errorf("%s: the terms are %+v, want %+v", name, state.Terms, c.want)
		}
	}
}

func TestFailuresThatAPlanCannotForeseeAreAvoided(t *testing.T) {
	var before, after Backoff
	for _, f := range []Failure{
		{Member: member("w0"), Node: "plain", Cause: "ports"},
		{Member: member("w0"), Node: "other-zone", Cause: "zone", Unforeseeable: true},
		{Member: member("w2"), Node: "two-disks", Cause: "disks", Unforeseeable: true, Beside: 2},
	} {
		before, after = after, after.after(&Attempt{Plan: plan("w0"), Failure: &f}, start)
	}
	for _, c := range []struct {
		member, node string
		there        int
		at           time.Duration
		want         string
	}{
		{"w0", "plain", 0, 0, ""},
		{"w0", "other-zone", 0, 0, "zone"},
		{"w1", "other-zone", 0, 0, ""},
		{"w1", "two-disks", 1, 0, ""},
		{"w1", "two-disks", 2, 0, "disks"},
		{"w1", "two-disks", 2, minute, ""},
	} {
		if got := after.Refusal(c.member, c.node, c.there, start.Add(c.at)); got != c.want {
			t.Errorf("%+v: the refusal is %q", c, got)
		}
	}
	if got := before.Refusal("w1", "two-disks", 2, start); got != "" {
		t.Errorf("a later failure changed the earlier state, which now refuses with %q", got)
	}
}

func TestEverySituationHasARowForEveryPhase(t *testing.T) {
	for on := lacking; on <= failed; on++ {
		var rows [][]Phase
		for _, row := range transitions {
			if row.on == on {
				rows = append(rows, row.from)
			}
		}
		if i := slices.IndexFunc(rows, func(from []Phase) bool { return from == nil }); i < 0 || i != len(rows)-1 {
			t.Errorf("situation %d has the rows %v: the last, and only that, must match every phase", on, rows)
		}
	}
}
