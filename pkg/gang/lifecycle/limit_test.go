package lifecycle

import (
	"testing"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
)

const hour = time.Hour

func limitedTo(d time.Duration) func(*Observation) {
	return func(o *Observation) { o.Spec.Limits.MaxRuntime = quota.TimeLimit{Length: d, Quota: "team"} }
}

// runningUnder is a gang that started under one limit, and whose owner has another now.
func runningUnder(then, now time.Duration) Observation {
	p := seen(2, "", "w0 w1", limitedTo(then)).asked()
	return seen(2, "w0 w1", "", promised(p, p), limitedTo(now))
}

func TestGangIsEndedAtItsLimitAfterAWarning(t *testing.T) {
	const second = time.Second
	usual, withoutPromise := runningUnder(48*hour, 48*hour), seen(2, "w0 w1", "", limitedTo(hour))
	for name, story := range map[string][]moment{
		"on time": {
			{hour, usual, "Running wake:47h0m1s"},
			{47*hour + second, usual, "Running warn wake:48h0m1s"},
			{48 * hour, usual, "Running wake:48h0m1s"},
			{48*hour + second, usual, "Stopping expire"},
		},
		"with the whole notice after an outage": {
			{100 * hour, usual, "Running warn wake:101h0m0s"},
			{101 * hour, usual, "Stopping expire"},
		},
		"a new limit leaves it alone":            {{700 * hour, runningUnder(0, hour), "Running"}},
		"also if its pods have no terms":         {{700 * hour, withoutPromise, "Running"}},
		"a lower one does not shorten it":        {{30 * hour, runningUnder(48*hour, hour), "Running wake:47h0m1s"}},
		"one that is taken away ends it no more": {{47*hour + second, usual, "Running warn wake:48h0m1s"}, {49 * hour, runningUnder(48*hour, 0), "Running"}},
		"a higher one extends it, and warns again": {
			{47*hour + second, usual, "Running warn wake:48h0m1s"},
			{49 * hour, runningUnder(48*hour, 72*hour), "Running wake:71h0m1s"},
			{71*hour + second, runningUnder(48*hour, 72*hour), "Running warn wake:72h0m1s"},
		},
	} {
		t.Run(name, func(t *testing.T) { tell(t, settings, State{}, story) })
	}
	t.Run("a new leader does not warn again", func(t *testing.T) {
		tell(t, settings, State{Expiry: Expiry{Warned: start.Add(47*hour + second)}}, []moment{{48*hour + second, usual, "Stopping expire"}})
	})
}

func TestLimitIsTheRunTimeThatOthersCountOn(t *testing.T) {
	for stated, want := range map[time.Duration]time.Duration{0: 48 * hour, hour: hour, 99 * hour: 48 * hour} {
		o := seen(2, "", "w0 w1", limitedTo(48*hour))
		o.Spec.Runtime = stated
		state, actions := Step(settings, State{}, o, start)
		p := state.Promise(false, false)
		state, _ = Step(settings, state, seen(2, "w0 w1", "", promised(p, p), limitedTo(48*hour)), start.Add(2*hour))
		if actions.Request.Runtime != want || !state.Terms.Ends.Equal(start.Add(want+time.Second)) || !state.Expiry.At.Equal(start.Add(48*hour+time.Second)) {
			t.Errorf("stating %s, it asks for %s, overruns at %s and is ended at %s", stated, actions.Request.Runtime, state.Terms.Ends, state.Expiry.At)
		}
	}
	if state, _ := Step(settings, State{}, runningUnder(48*hour, 48*hour), start.Add(100*hour)); !state.Terms.Ends.Equal(start.Add(101 * hour)) {
		t.Errorf("after a late warning it overruns at %s, and could be evicted before its notice is over", state.Terms.Ends)
	}
}

func TestReplacementsGetOnlyTheTimeThatIsLeft(t *testing.T) {
	state, _ := Step(settings, State{}, runningUnder(48*hour, 48*hour), start.Add(40*hour))
	for resumes, want := range map[bool]time.Duration{true: 48 * hour, false: 88 * hour} {
		o := seen(1, "w1b", "", promised(state.Promise(false, resumes)), limitedTo(48*hour))
		o.Placed[0].Bound = start.Add(40 * hour)
		if got, _ := Step(settings, State{}, o, start.Add(41*hour)); !got.Expiry.At.Equal(start.Add(want + time.Second)) {
			t.Errorf("with resumes %t, it is ended at %s", resumes, got.Expiry.At)
		}
	}
}

func TestWhatAStopTakesFromTheNewPods(t *testing.T) {
	stopped := func(cause gang.Cause) moment {
		return moment{hour, seen(2, "", "", withLeaving(2), with(News{Stopped: &Stop{Cause: cause, At: start.Add(hour)}})), "Stopping"}
	}
	halted := func(o *Observation) { o.Halted = true }
	byController := func(o *Observation) { o.Spec.Recreates = true }
	for name, story := range map[string][]moment{
		"after a time-out they wait until one is deleted": {
			stopped(TimedOut),
			{hour, seen(2, "", "w0b", byController, withLeaving(1)), "Stopping TimedOut"},
			{hour, seen(2, "", "", withLeaving(1)), "Stopping"},
			{hour, seen(2, "", "w0c w1c", byController), "Incomplete TimedOut"},
			{99 * hour, seen(2, "", "w0c w1c", byController), "Incomplete TimedOut"},
			{99 * hour, seen(2, "", "w0d w1c", byController), "Queued needs 2 of [w0d w1c]"},
		},
		"but not if their controller deletes them at once": {
			stopped(TimedOut),
			{hour, seen(2, "", "w0b", byController), "Incomplete TimedOut"},
			{hour + time.Second, seen(2, "", ""), "Incomplete"},
			{hour + 50*time.Second, seen(2, "", "w0c w1c", byController), "Incomplete TimedOut"},
			{hour + 100*time.Second, seen(2, "", "w0d w1d", byController), "Incomplete TimedOut"},
			{2 * hour, seen(2, "", "w0e w1d", byController), "Queued needs 2 of [w0e w1d]"},
		},
		"or until the workload has been suspended and resumed": {
			stopped(TimedOut),
			{hour, seen(2, "", "", halted), "Failed"},
			{2 * hour, seen(2, "", "w0b w1b", byController), "Queued needs 2 of [w0b w1b]"},
		},
		"bare pods that are submitted again start": {
			stopped(TimedOut),
			{hour, seen(2, "", ""), "Incomplete"},
			{2 * hour, seen(2, "", "w0b w1b"), "Queued needs 2 of [w0b w1b]"},
		},
		"after idling they take only what is free": {
			stopped(Idle),
			{hour, seen(2, "", "", halted), "Incomplete"},
			{hour, seen(2, "", "w0b w1b", byController), "Queued needs 2 of [w0b w1b] never-preempts never-reserves"},
			{2 * hour, seen(2, "", "w0c w1b", byController), "Queued needs 2 of [w0c w1b]"},
		},
	} {
		t.Run(name, func(t *testing.T) { tell(t, settings, State{}, story) })
	}
	state := tell(t, settings, State{}, []moment{stopped(Idle)})
	if _, actions := Step(settings, state, seen(2, "", "w0b w1b", byController), start.Add(hour)); !actions.Request.Since.Equal(start.Add(hour)) {
		t.Errorf("an idle gang is back in line as of %s", actions.Request.Since)
	}
}
