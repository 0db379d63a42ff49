package forecast

import (
	"slices"

	"gangline.dev/gangline/pkg/gang"
)

// asGuest returns those of a job's pods that may start on reserved GPUs, or nil if none would. Plan is what it gets
// beside them, or nil.
func (f *Forecast) asGuest(j *Job, plan *gang.Plan) *Job {
	switch {
	case !j.gang.Movable || !slices.ContainsFunc(f.holds, func(h *hold) bool { return h.waiting.Reservation.TakesGuests }):
		return nil
	case j.podsAlone:
		return j
	case plan == nil:
		// The extras of a gang that runs are never guests.
		return j.first(len(j.needed()))
	}
	return nil
}

// wouldBeGuest reports whether a job that waits behind a reservation would start if it said that it is movable.
func (f *Forecast) wouldBeGuest(j *Job, r *gang.Reason) bool {
	if r.Cause != gang.Reserved || j.gang.Movable || !j.comesBack {
		return false
	}
	movable := *j
	movable.gang.Movable = true
	return f.planOf(&movable) != nil
}

// hostsOf returns the UIDs of the gangs that take a plan as their guest.
func (f *Forecast) hostsOf(plan *gang.Plan) (uids []string) {
	for _, h := range f.holds {
		r := h.waiting.Reservation
		if r.TakesGuests && slices.ContainsFunc(plan.Assignments, func(a gang.Assignment) bool { return slices.Contains(r.Nodes, a.Node) }) {
			uids = append(uids, string(h.waiting.UID))
		}
	}
	return uids
}
