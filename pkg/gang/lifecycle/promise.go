package lifecycle

import (
	"cmp"
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
)

// Promise is the terms on which one pod got its place. The caller stores it with the pod's bind, so
// that no later edit of the pod or its workload changes them.
type Promise struct {
	// Gang is the key of the gang that the pod was placed for, and Minimum that gang's at its start.
	Gang     string
	Minimum  int
	Priority int32
	// Started is when the gang started, or zero if that was with this pod.
	Started time.Time
	// Runtime counts from the pod's bind, and ends at the Deadline if that is sooner. Either may be zero.
	Runtime  time.Duration
	Deadline time.Time
	// Limit is the maxRuntime that its owner had. It counts from LimitFrom, or if that is zero from the pod's bind.
	Limit     quota.TimeLimit
	LimitFrom time.Time
	// Extra is true if the pod was placed above the gang's minimum.
	Extra bool
	// Expendable is true of a pod whose loss would not have failed its workload then. It counts once the pod
	// is an extra, as a worker becomes that was placed before its master. The caller sets it.
	Expendable bool
	// Movable is true if the gang was movable at its start, and Moved is when it had last been moved, or zero.
	Movable bool
	Moved   time.Time
	// Hosts has the gangs that may stop it as their guest. The caller sets it from the plan.
	Hosts []string
}

// Ends returns when the pod has overrun, given the time of its bind, or zero if it stated no run time.
func (p Promise) Ends(bound time.Time) time.Time {
	if p.Runtime <= 0 {
		return time.Time{}
	}
	// The time of a bind is rounded down to the second, which must not make a gang overrun.
	return gang.Earlier(bound.Add(p.Runtime+time.Second), p.Deadline)
}

// offer is what the gang's next pods are promised.
type offer struct {
	promise Promise
	// ends is that of the run which they join, or zero.
	ends time.Time
	// limitFrom is when the time limit of that run began to count, or zero.
	limitFrom time.Time
}

// Promise returns the terms for a member that is given a place now. One that resumes the gang's work
// gets no more time than the others have left: it has passed the reservations that count on their end.
func (s State) Promise(extra, resumes bool) Promise {
	p := s.offer.promise
	p.Extra = extra
	if resumes {
		p.Deadline, p.LimitFrom = gang.Earlier(p.Deadline, s.offer.ends), s.offer.limitFrom
	}
	return p
}

// stated returns the terms that the gang's workload and pods ask for now.
func (o Observation) stated() Promise {
	return Promise{Gang: o.Key, Minimum: o.Spec.Min, Priority: o.Spec.Priority, Runtime: o.Spec.Runtime, Deadline: o.Spec.Deadline}
}

// asked returns the terms that the gang would start on now.
func (o Observation) asked() Promise {
	p := o.stated()
	p.Movable = o.Spec.Movable
	if limits := o.Spec.Limits; limits.MaxRuntime.Length > 0 {
		p.Runtime, p.Limit = limits.Runtime(p.Runtime), limits.MaxRuntime
	}
	return p
}

// promiseOf gives no time limit to a pod without a promise, which may have run since before there was one.
func (o Observation) promiseOf(p Pod) Promise {
	if p.Promise == nil {
		return o.stated()
	}
	return *p.Promise
}

// usesGPUs is also true of a MIG instance from a device plugin, which shows only in the charge.
func usesGPUs(p Pod) bool { return p.Member.Devices.Count > 0 || p.Member.Charge[quota.GPU] > 0 }

// deciding returns the placed pods that set the gang's terms. A pod that has come over from another gang
// counts only if it has the same owner, and one without GPUs only if no other has any.
func (o Observation) deciding() []Pod {
	owners := map[string]bool{}
	for _, p := range o.Placed {
		if o.promiseOf(p).Gang == o.Key {
			owners[p.Member.Owner.Name] = true
		}
	}
	pods := except(o.Placed, func(p Pod) bool { return len(owners) > 0 && !owners[p.Member.Owner.Name] })
	if slices.ContainsFunc(pods, usesGPUs) {
		pods = except(pods, func(p Pod) bool { return !usesGPUs(p) })
	}
	return pods
}

// terms returns those on which the gang holds its places, and what it offers to further pods. Where the
// promises of its pods differ, the least counts, so that moving a pod between gangs buys nothing.
func (o Observation) terms(keepsPlaces bool, now time.Time) (gang.Terms, offer) {
	if len(o.Placed) == 0 {
		return gang.Terms{Priority: o.Spec.Priority, Started: now}, offer{promise: o.asked()}
	}
	deciding := o.deciding()
	run, ends := o.promiseOf(deciding[0]), time.Time{}
	run.Gang, run.Started, run.Deadline, run.LimitFrom = o.Key, now, o.Spec.Deadline, time.Time{}
	for _, pod := range deciding {
		p, bound := o.promiseOf(pod), cmp.Or(pod.Bound, now)
		run.Priority, run.Minimum = min(run.Priority, p.Priority), min(run.Minimum, p.Minimum)
		run.Movable, run.Moved, run.Hosts = run.Movable && p.Movable, latest(run.Moved, p.Moved), union(run.Hosts, p.Hosts)
		run.Started = gang.Earlier(gang.Earlier(run.Started, bound), p.Started)
		if p.Runtime > 0 {
			run.Runtime = min(cmp.Or(run.Runtime, p.Runtime), p.Runtime)
			ends = gang.Earlier(ends, p.Ends(bound))
		}
	}
	if !ends.IsZero() {
		// A workload's deadline may be known only after its pods were placed.
		ends = gang.Earlier(ends, o.Spec.Deadline)
	}
	terms, next := gang.Terms{Priority: run.Priority, Started: run.Started, Ends: ends, Extras: o.extras(run.Minimum), Hosts: run.Hosts}, offer{promise: run, ends: ends}
	if !slices.ContainsFunc(deciding, usesGPUs) && slices.ContainsFunc(o.Waiting, usesGPUs) {
		// A head or a launcher does not settle the terms of workers that no place was kept for.
		next.promise.Priority = o.Spec.Priority
		if !keepsPlaces {
			next = offer{promise: o.asked()}
		}
	}
	return terms, next
}

// extras returns the placed pods that the gang can do without, the highest ranks first. A pod that was
// placed as an extra stays one if the minimum is raised, or if it leaves its gang. It stops being one
// only to stand in for a member of the first minimum.
func (o Observation) extras(firstMinimum int) (ids []string) {
	surplus := -firstMinimum
	for i, p := range o.Placed {
		if !o.isExtra(i, p) {
			surplus++
		}
	}
	for i, pod := range slices.Backward(o.Placed) {
		switch p := o.promiseOf(pod); {
		case o.isExtra(i, pod):
		case p.Extra && (surplus > 0 || p.Gang != o.Key):
			surplus--
		default:
			continue
		}
		ids = append(ids, pod.Member.ID)
	}
	return ids
}
