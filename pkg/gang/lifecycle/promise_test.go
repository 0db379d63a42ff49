package lifecycle

import (
	"reflect"
	"testing"
	"time"

	"gangline.dev/gangline/pkg/gang"
)

// promised gives the placed pods a GPU each, and these promises in order.
func promised(promises ...Promise) func(*Observation) {
	return func(o *Observation) {
		for i := range o.Placed {
			o.Placed[i].Promise, o.Placed[i].Member.Devices = &promises[i], gang.DevicesFor(1, 0)
		}
	}
}

func editedToTheMost(o *Observation) { o.Spec.Priority, o.Spec.Runtime = 1000, 8760*time.Hour }

func TestTermsAreThoseThatWerePromised(t *testing.T) {
	needed := Promise{Gang: "key", Minimum: 2, Priority: 7, Runtime: 5 * time.Second}
	extra, moved := needed, Promise{Gang: "other", Minimum: 2, Priority: 1, Runtime: time.Second}
	extra.Extra = true
	movedExtra := moved
	movedExtra.Extra = true
	ofStranger := func(o *Observation) { o.Placed[2].Member.Owner.Name = "stranger" }
	ends := func(seconds time.Duration) time.Time { return start.Add(seconds * time.Second) }
	for name, tc := range map[string]struct {
		seen Observation
		want gang.Terms
	}{
		"edits buy nothing":               {seen(2, "w0 w1", "", promised(needed, needed)), gang.Terms{Priority: 7, Ends: ends(6)}},
		"nor does a higher minimum":       {seen(3, "w0 w1 w2", "", promised(needed, needed, extra)), gang.Terms{Priority: 7, Ends: ends(6), Extras: []string{"w2"}}},
		"nor one that cannot be read":     {seen(0, "w0 w1 w2", "", promised(needed, needed, extra)), gang.Terms{Priority: 7, Ends: ends(6), Extras: []string{"w2"}}},
		"nor leaving the gang":            {seen(1, "w2", "", promised(movedExtra)), gang.Terms{Priority: 1, Ends: ends(2), Extras: []string{"w2"}}},
		"nor joining a better one":        {seen(3, "w0 w1 w2", "", promised(needed, needed, moved)), gang.Terms{Priority: 1, Ends: ends(2)}},
		"another's pod changes nothing":   {seen(3, "w0 w1 w2", "", promised(needed, needed, moved), ofStranger), gang.Terms{Priority: 7, Ends: ends(6)}},
		"an extra stands in for a member": {seen(2, "w0 w2", "", promised(needed, extra)), gang.Terms{Priority: 7, Ends: ends(6)}},
		"a gang that grew has no extras":  {seen(3, "w0 w1 w2", "", promised(needed, needed, needed)), gang.Terms{Priority: 7, Ends: ends(6)}},
	} {
		editedToTheMost(&tc.seen)
		state, _ := Step(settings, State{}, tc.seen, start.Add(time.Minute))
		tc.want.Started = start
		if !reflect.DeepEqual(state.Terms, tc.want) {
			t.Errorf("%s: the terms are %+v, want %+v", name, state.Terms, tc.want)
		}
	}
}

func TestLaterPodsJoinOnTheTermsOfTheStart(t *testing.T) {
	first := Promise{Gang: "key", Minimum: 2, Priority: 7, Runtime: time.Hour}
	state, actions := Step(settings, State{}, seen(2, "w0", "w1b", promised(first), editedToTheMost), start.Add(time.Minute))
	if r := actions.Request; r.Priority != 7 || r.Runtime != time.Hour {
		t.Errorf("it asks with the priority %d and the run time %s", r.Priority, r.Runtime)
	}

	// Replacing its pods one by one renews neither a gang's start nor its end.
	replacement := state.Promise(false, true)
	later := seen(2, "w1b", "", promised(replacement), editedToTheMost)
	later.Placed[0].Bound = start.Add(30 * time.Minute)
	if got, _ := Step(settings, State{}, later, start.Add(time.Hour)); !reflect.DeepEqual(got.Terms, state.Terms) {
		t.Errorf("the terms have become %+v from %+v", got.Terms, state.Terms)
	}

	if again, _ := Step(settings, state, seen(2, "", "w0b w1b", editedToTheMost), start.Add(time.Hour)); again.Promise(false, false).Priority != 1000 {
		t.Errorf("a new start is offered %+v", again.Promise(false, false))
	}
}

func TestHeadWithoutGPUsDoesNotFixItsWorkersPriority(t *testing.T) {
	o := seen(1, "h0", "w1", editedToTheMost)
	o.Placed[0].Promise, o.Waiting[0].Member.Devices = &Promise{Gang: "key", Minimum: 1}, gang.DevicesFor(1, 0)
	state, actions := Step(settings, State{}, o, start)
	if actions.Request.Priority != 1000 || state.Promise(true, false).Priority != 1000 {
		t.Errorf("the worker asks with %d and is offered %+v", actions.Request.Priority, state.Promise(true, false))
	}
}
