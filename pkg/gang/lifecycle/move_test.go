package lifecycle

import (
	"slices"
	"testing"
	"time"

	"gangline.dev/gangline/pkg/gang"
)

func saysMovable(o *Observation) { o.Spec.Movable, o.Spec.Recreates = true, true }

func startedWith(p Promise) func(*Observation) {
	return func(o *Observation) {
		p.Gang, p.Minimum = o.Key, o.Spec.Min
		for i := range o.Placed {
			o.Placed[i].Promise = &p
		}
	}
}

func TestOnlyAWholeAndSoundGangThatStartedAsMovableMayMove(t *testing.T) {
	asMovable := startedWith(Promise{Movable: true})
	for name, tc := range map[string]struct {
		o    Observation
		want bool
	}{
		"it does all that":           {seen(2, "w0 w1", "", saysMovable, asMovable), true},
		"it has taken its word back": {seen(2, "w0 w1", "", asMovable), false},
		"it has said so only since":  {seen(2, "w0 w1", "", saysMovable, startedWith(Promise{})), false},
		"it was not placed by us":    {seen(2, "w0 w1", "", saysMovable), false},
		"it is short":                {seen(2, "w0", "", saysMovable, asMovable), false},
		"an extra waits":             {seen(2, "w0 w1", "w2x", saysMovable, asMovable), false},
		"a pod is ending":            {seen(2, "w0 w1", "", saysMovable, asMovable, withLeaving(1)), false},
		"its hardware has failed":    {seen(2, "w0 w1", "", saysMovable, asMovable, func(o *Observation) { o.Placed[0].Faulty = true }), false},
	} {
		if state, _ := Step(settings, State{}, tc.o, start); state.MayMove(tc.o) != tc.want {
			t.Errorf("%s: MayMove is %t", name, !tc.want)
		}
	}
}

func TestAGuestStaysOneWhateverItSays(t *testing.T) {
	state, _ := Step(settings, State{}, seen(1, "w0", "", startedWith(Promise{Movable: true, Hosts: []string{"host"}})), start)
	if want := []string{"host"}; !slices.Equal(state.Terms.Hosts, want) || !slices.Equal(state.Promise(true, false).Hosts, want) {
		t.Errorf("its terms are %+v, and a further pod is promised %+v", state.Terms, state.Promise(true, false))
	}
}

func TestAMoveIsRememberedThroughANewLeaderAndAnotherStop(t *testing.T) {
	movedAt, to := start.Add(time.Minute), &gang.Hold{Gang: "old key"}
	stopped := func(stop Stop) Observation { return seen(1, "", "", withLeaving(1), with(News{Stopped: &stop})) }
	state, _ := Step(settings, State{}, stopped(Stop{At: movedAt, Moves: true, To: to}), movedAt)
	state, do := Step(settings, state, seen(1, "", "w0b", saysMovable), movedAt)
	promise := state.Promise(false, false)
	if !do.Request.Movable || do.Request.MovedFrom != to.Gang || !promise.Movable || !promise.Moved.Equal(movedAt) {
		t.Fatalf("it asks as %+v, and is promised %+v", do.Request, promise)
	}

	now := movedAt.Add(time.Minute)
	state, _ = Step(settings, State{}, seen(1, "w0b", "", saysMovable, startedWith(promise)), now)
	state, _ = Step(settings, state, stopped(Stop{At: now}), now)
	state, do = Step(settings, state, seen(1, "", "w0c", saysMovable), now)
	if got := state.Promise(false, false).Moved; !got.Equal(movedAt) || do.Request.MovedFrom != "" {
		t.Errorf("after a preemption it was last moved at %v, and comes from %q", got, do.Request.MovedFrom)
	}
}

func TestAMovedGangThatIsStoppedAsItLandsKeepsNoPlaces(t *testing.T) {
	moved := State{Comeback: Comeback{Age: start, Due: true, Moved: start, To: &gang.Hold{Gang: "key"}}}
	for name, news := range map[string]News{
		"its attempt has ended": {Ended: &Attempt{Plan: plan("w0b")}},
		"it is preempted":       {Stopped: &Stop{At: start}},
	} {
		state, _ := Step(settings, moved, seen(1, "", "", withLeaving(1), with(news)), start)
		if c := state.Comeback; c.To != nil || !c.Moved.Equal(start) || !c.Age.Equal(start) {
			t.Errorf("%s, and its comeback is %+v", name, c)
		}
	}
}
