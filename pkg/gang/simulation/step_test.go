package simulation

import (
	"hash/maphash"
	"reflect"
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/lifecycle"
)

// successors has the phases that may follow each phase under one leader. It is written out here, so
// that a slip in the life cycle's own table shows.
var successors = map[lifecycle.Phase][]lifecycle.Phase{
	lifecycle.Incomplete: {lifecycle.Queued, lifecycle.Stopping, lifecycle.Succeeded, lifecycle.Failed},
	lifecycle.Queued:     {lifecycle.Incomplete, lifecycle.Starting, lifecycle.Stopping, lifecycle.Failed},
	lifecycle.Starting:   {lifecycle.Incomplete, lifecycle.Queued, lifecycle.Running, lifecycle.Degraded, lifecycle.Stopping, lifecycle.Failed},
	lifecycle.Running:    {lifecycle.Incomplete, lifecycle.Queued, lifecycle.Degraded, lifecycle.Stopping, lifecycle.Succeeded, lifecycle.Failed},
	lifecycle.Degraded:   {lifecycle.Incomplete, lifecycle.Queued, lifecycle.Starting, lifecycle.Running, lifecycle.Stopping, lifecycle.Succeeded, lifecycle.Failed},
	lifecycle.Stopping:   {lifecycle.Incomplete, lifecycle.Queued, lifecycle.Succeeded, lifecycle.Failed},
}

// checkedStep is lifecycle.Step, with the rules that hold for every call of it.
func checkedStep(w *world, state lifecycle.State, o lifecycle.Observation, first bool) (lifecycle.State, lifecycle.Actions) {
	arguments := reflect.ValueOf([]any{state, o})
	before := fingerprint(arguments)
	next, do := lifecycle.Step(w.forLifecycle, state, o, w.now)
	if fingerprint(arguments) != before {
		w.history.fail(o.Key, "had its arguments changed by Step")
	}
	if next.Phase != state.Phase {
		w.history.note(o.Key, string(next.Phase))
		if !first && !slices.Contains(successors[state.Phase], next.Phase) {
			w.history.fail(o.Key, "went from %s to %s", state.Phase, next.Phase)
		}
	}
	if !o.Attempting && !describes(next.Phase, o, do) {
		w.history.fail(o.Key, "is %s with %d placed, %d waiting and %d leaving", next.Phase, len(o.Placed), len(o.Waiting), o.Leaving)
	}
	return next, do
}

// describes reports whether a phase is true of a gang that is not in an attempt.
func describes(phase lifecycle.Phase, o lifecycle.Observation, do lifecycle.Actions) bool {
	placed, waiting := len(o.Placed) > 0, len(o.Waiting) > 0
	switch phase {
	case lifecycle.Incomplete:
		return !placed && do.Request == nil
	case lifecycle.Queued:
		return !placed && waiting
	case lifecycle.Starting, lifecycle.Running:
		return placed && !slices.ContainsFunc(o.Placed, func(p lifecycle.Pod) bool { return p.Faulty })
	case lifecycle.Degraded:
		return placed
	case lifecycle.Stopping:
		return do.Release || do.Finish != nil || !placed && o.Leaving > 0
	}
	return !placed && !waiting && o.Leaving == 0
}

var (
	hashSeed   = maphash.MakeSeed()
	memberType = reflect.TypeFor[gang.Member]()
)

// fingerprint sums up all that a value reaches, unexported fields and the spare room of slices included.
func fingerprint(v reflect.Value) (sum uint64) {
	const prime = 1099511628211
	switch v.Kind() {
	case reflect.Invalid:
	case reflect.Pointer, reflect.Interface:
		return fingerprint(v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			// The maps of the members would take most of the test's time.
			if field := v.Field(i); field.Kind() != reflect.Map || v.Type() != memberType {
				sum = (sum + fingerprint(field)) * prime
			}
		}
	case reflect.Slice:
		if v.Cap() > v.Len() {
			v = v.Slice(0, v.Cap())
		}
		for i := range v.Len() {
			sum = (sum + fingerprint(v.Index(i))) * prime
		}
	case reflect.Map:
		for key, value := range v.Seq2() {
			sum += fingerprint(key)*prime ^ fingerprint(value)
		}
	case reflect.String:
		return maphash.String(hashSeed, v.String())
	case reflect.Bool:
		return maphash.Comparable(hashSeed, v.Bool())
	case reflect.Float64:
		return maphash.Comparable(hashSeed, v.Float())
	default:
		if v.CanInt() {
			return uint64(v.Int())
		}
		return v.Uint()
	}
	return sum
}
