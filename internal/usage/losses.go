package usage

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

const (
	// News of a stop may come after its time has been written, so AccountedUntil cannot tell whether its loss
	// has been counted. The history lists the pods of the last stopsListedFor, and older stops are taken as counted.
	stopsListedFor = 10 * time.Minute
	// maxListedStops keeps that list to some 60 KiB, and to thrice that if no two pods stop in the same second.
	maxListedStops = 4000
	// tagLength is how much of the end of a pod's UID is listed.
	tagLength = 12
)

// loss is the run of a pod that was preempted, or stopped by a fault.
type loss struct {
	run
	stop accounting.Stop
}

func (l loss) tag() string { return string(l.pod[max(0, len(l.pod)-tagLength):]) }

// amounts returns the time that the pod had held when it was told to stop.
func (l loss) amounts(stopped time.Time) v1alpha1.UsageAmounts {
	lost := quota.Plus(0, l.gpus, max(0, stopped.Unix()-l.start.Unix()))
	if l.stop.Fault {
		return v1alpha1.UsageAmounts{Faulted: lost}
	}
	return v1alpha1.UsageAmounts{Preempted: lost}
}

// losses has those that may not have been written yet, by pod.
type losses map[types.UID]loss

// note takes in a pod that is being deleted, has ended or has gone. Until then a stop can be called off.
func (all losses) note(p *pod, at place) {
	if gpus := p.requests[quota.GPU]; gpus > 0 && p.node != "" && p.stop.At.Unix() > p.start.Unix() {
		all[p.UID] = loss{run{pod: p.UID, owner: p.owner, gpus: gpus, start: p.start, place: at, node: p.node}, p.stop}
	}
}

// uncounted drops the losses that the UserUsages have, and returns the others, oldest first.
func (all losses) uncounted(usages map[string]*v1alpha1.UserUsage, now time.Time) (left []loss) {
	listed := map[string]sets.Set[string]{}
	has := func(account string, l loss) bool {
		u := usages[account]
		if u == nil {
			return false
		}
		if listed[account] == nil {
			listed[account] = sets.New[string]()
			for _, stops := range u.Status.History.Stops {
				listed[account].Insert(stops.Pods...)
			}
		}
		countedUntil := later(u.Status.AccountedUntil.Add(-stopsListedFor), u.Status.History.StopsOmittedUntil.Time)
		return !l.stop.At.After(countedUntil) || listed[account].Has(l.tag())
	}
	for uid, l := range all {
		if l.stop.At.Before(accounting.FirstMonth(now)) || has(l.owner.Name, l) || has(family(l.owner.Name), l) {
			delete(all, uid)
		} else {
			left = append(left, l)
		}
	}
	slices.SortFunc(left, func(a, b loss) int { return cmp.Or(a.stop.At.Compare(b.stop.At), cmp.Compare(a.pod, b.pod)) })
	return left
}

// noteCounted lists some losses in a history that is written now, and drops the entries that it no longer needs.
func noteCounted(h *v1alpha1.UsageHistory, counted []loss, now time.Time) {
	for _, l := range counted {
		i, found := slices.BinarySearchFunc(h.Stops, l.stop.At, func(s v1alpha1.CountedStops, at time.Time) int { return s.At.Compare(at) })
		if !found {
			h.Stops = slices.Insert(h.Stops, i, v1alpha1.CountedStops{At: metav1.NewTime(l.stop.At)})
		}
		h.Stops[i].Pods = append(h.Stops[i].Pods, l.tag())
	}
	oldest, listed := now.Truncate(time.Second).Add(-stopsListedFor), 0
	for i, stops := range slices.Backward(h.Stops) {
		listed += len(stops.Pods)
		if listed > maxListedStops || !stops.At.After(oldest) {
			h.Stops, h.StopsOmittedUntil = h.Stops[i+1:], metav1.NewTime(later(stops.At.Time, h.StopsOmittedUntil.Time))
			break
		}
	}
	if !h.StopsOmittedUntil.After(oldest) {
		h.StopsOmittedUntil = metav1.Time{}
	}
}
