package lifecycle

import (
	"slices"
	"testing"
	"time"

	"gangline.dev/gangline/pkg/gang"
)

// failing gives a gang a workload that makes its pods again, and puts one member on hardware that is
// given up at some time.
func failing(id string, giveUp time.Duration) func(*Observation) {
	return func(o *Observation) {
		p := &o.Placed[slices.IndexFunc(o.Placed, func(p Pod) bool { return p.Member.ID == id })]
		p.Faulty, p.GiveUpAt, o.Spec.Recreates = true, start.Add(giveUp), true
	}
}

func replaces(o *Observation) { o.Spec.ReplacesLost = true }

var forHardware = News{Stopped: &Stop{ForHardware: true}}

func TestRecoveryStories(t *testing.T) {
	restarted := []moment{
		running,
		{0, seen(3, "w0 w1 w2", "", failing("w1", minute)), "Degraded wake:1m0s"},
		{minute, seen(3, "w0 w1 w2", "", failing("w1", minute)), "Degraded restart"},
		{minute, seen(0, "", "", withLeaving(3), with(forHardware)), "Stopping"},
		{minute, seen(0, "", "", withLeaving(2), with(News{Lost: lost("w0")})), "Stopping keeps:w0 wake:2m0s"},
		{2 * minute, seen(0, "", "", withLeaving(2)), "Stopping keeps:w0 wake:3m0s"},
		{4 * minute, seen(0, "", "", with(News{Lost: lost("w2")})), "Incomplete keeps:w0 keeps:w2 wake:5m0s"},
	}
	then := func(rest ...moment) []moment { return slices.Concat(restarted, rest) }
	for name, story := range map[string][]moment{
		"a gang restarts whole, first in line and on the places of its survivors": then(
			moment{4 * minute, seen(3, "", "p1b"), "Incomplete keeps:w0 keeps:w2 has 1 of 3 wake:5m0s"},
			moment{4 * minute, seen(3, "", "w0b p1b w2b"), "Queued keeps:w0 keeps:w2 needs 3 of [w0b>w0 p1b w2b>w2] resuming wake:5m0s"},
			moment{4 * minute, seen(3, "w0b p1b w2b", "w3x", with(bound("w0b>w0 p1b w2b>w2"))), "Running needs 0 of [w3x]"},
		),
		"a restarting gang that finds no room gives up those places, but not its turn": then(
			moment{5 * minute, seen(0, "", ""), "Incomplete"},
			moment{6 * minute, seen(3, "", "w0b w1b w2b"), "Queued needs 3 of [w0b w1b w2b] resuming"},
		),
		"the later pods of a restarting gang take over places too": then(
			moment{4 * minute, seen(3, "", "l1b", withLater("w3 w4")), "Queued keeps:w0 keeps:w2 needs 3 of [l1b +w3>w0 +w4>w2] resuming wake:5m0s"},
		),
		"a node that comes back in time stops nothing": {
			{0, seen(3, "w0 w1 w2", "", failing("w1", minute)), "Degraded wake:1m0s"},
			{minute, seen(3, "w0 w1 w2", ""), "Running"},
		},
		"a gang has not recovered while somebody else deletes its pod on a dead node": {
			{0, seen(3, "w0 w1 w2", "", failing("w1", minute)), "Degraded wake:1m0s"},
			{second, seen(3, "w0 w2", "", withLeaving(1), func(o *Observation) { o.FaultyLeaves = true }), "Degraded"},
		},
		"a member that can rejoin is replaced, and the gang is released if it finds no room": {
			{0, seen(2, "w0 w1", "", failing("w1", 0), func(o *Observation) { o.Placed[1].Rejoins = true }), "Degraded replace:w1"},
			{0, seen(2, "w0", "w1b", withLeaving(1), with(forHardware)), "Degraded needs 1 of [w1b] resuming wake:5m0s"},
			{5 * minute, seen(2, "w0", "w1b"), "Stopping release"},
			{5 * minute, seen(2, "", "w0b w1b", withLeaving(1), with(News{Stopped: &Stop{}})), "Queued needs 2 of [w0b w1b] resuming"},
		},
		"any member of an elastic role is replaced": {
			{0, seen(2, "l0 w1 w2x", "", byRole, failing("w1", 0)), "Degraded replace:w1"},
			{0, seen(2, "l0 w2", "w1x", byRole, withLeaving(1), with(forHardware)), "Running needs 0 of [w1x]"},
		},
		"an elastic gang restarts for its master": {{0, seen(2, "l0 w1 w2x", "", byRole, failing("l0", 0)), "Degraded restart"}},
		"a single pod restarts":                   {{0, seen(1, "w0", "", failing("w0", 0)), "Degraded restart"}},
		"a pod that nothing would make again is left alone": {
			{0, seen(1, "w0", "", failing("w0", 0), func(o *Observation) { o.Spec.Recreates = false }), "Degraded"},
		},
		"a place on a dead node is not kept": {
			running,
			{0, seen(3, "w0 w2", "w1b", with(News{Lost: []gang.Place{{Member: later("w1")[0]}}})), "Degraded needs 1 of [w1b] resuming wake:5m0s"},
		},
		"survivors are freed if the replacements are not made": {
			running,
			{0, seen(3, "w0", "", replaces, with(News{Lost: lost("w1 w2")})), "Degraded keeps:w1 keeps:w2 wake:2m0s"},
			{2 * minute, seen(3, "w0", "", replaces), "Degraded wake:5m0s"},
			{5 * minute, seen(3, "w0", "", replaces), "Stopping release"},
		},
		"a replacement that comes late gets its whole wait": {
			running,
			{0, seen(3, "w0 w2", "", replaces, with(News{Lost: lost("w1")})), "Degraded keeps:w1 wake:2m0s"},
			{4 * minute, seen(3, "w0 w2", "w1b", replaces), "Degraded needs 1 of [w1b] resuming wake:9m0s"},
		},
	} {
		t.Run(name, func(t *testing.T) { tell(t, settings, State{}, story) })
	}
}

func TestSurvivorsStayWhileTheLostPlacesAreKept(t *testing.T) {
	tell(t, Settings{HoldFor: time.Hour, ReleaseAfter: minute}, State{}, []moment{
		running,
		{0, seen(3, "w0 w2", "", replaces, with(News{Lost: lost("w1")})), "Degraded keeps:w1 wake:1h0m0s"},
		{time.Hour, seen(3, "w0 w2", "", replaces), "Stopping release"},
	})
}

func TestGangKeepsItsAgeThroughStopsButNotThroughItsOwnFailure(t *testing.T) {
	var state State
	step := func(o Observation) (actions Actions) {
		state, actions = Step(settings, state, o, start.Add(time.Hour))
		return actions
	}
	first := start.Add(-minute)
	for _, made := range []time.Time{first, start.Add(second)} {
		step(seen(1, "w0", ""))
		step(seen(0, "", "", withLeaving(1), with(News{Stopped: &Stop{}}), func(o *Observation) { o.LeavingMade = made }))
		step(seen(0, "", ""))
		if r := step(seen(1, "", "w0b")).Request; !r.Since.Equal(first) || r.Resuming {
			t.Errorf("after a stop it waits since %s, want %s; resuming: %t", r.Since, first, r.Resuming)
		}
	}
	step(seen(1, "w0b", ""))
	step(seen(0, "", "", with(News{Failed: true})))
	if r := step(seen(1, "", "w0c")).Request; !r.Since.Equal(start.Add(second)) {
		t.Errorf("after its own failure it waits since %s", r.Since)
	}
}
