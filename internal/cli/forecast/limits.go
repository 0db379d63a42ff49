package forecast

import (
	"math"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
)

// sharedLimits are the limits that an owner shares with others or with a reservation. The planner
// is not given their use.
type sharedLimits struct {
	allowances []quota.Allowance
	// largestGPU is in GiB. A share counts as the least that it could, which is on that GPU.
	largestGPU int
}

// sharedLimitsOf takes the holds that keep quota from the owner's job.
func (f *Forecast) sharedLimitsOf(owner quota.User, holds []*hold) sharedLimits {
	limits := sharedLimits{largestGPU: f.largestGPU}
	for _, l := range f.snapshot.Standing(owner).Limits {
		a := l.Allowance
		a.Reserved = reservedOf(f.snapshot, a, holds)
		if a.Kind == quota.Total || a.Reserved > 0 {
			a.Used += f.heldCharge[a.Name] + a.Reserved
			limits.allowances = append(limits.allowances, a)
		}
	}
	return limits
}

// reservedOf returns what some holds keep of a limit. The GangQueue tells only of their whole GPUs.
func reservedOf(s *view.Snapshot, a quota.Allowance, holds []*hold) (reserved int64) {
	if a.Name != quota.GPU {
		return 0
	}
	for _, h := range holds {
		if w := h.waiting; w.Owner == a.Account || a.Kind == quota.Total && s.Covers(a.Quota, w.Owner) {
			reserved += int64(w.GPUs) * 1000
		}
	}
	return reserved
}

// check returns the limit that some members would pass together, or nil.
func (l sharedLimits) check(members []*gang.Member) *quota.Refusal {
	if len(l.allowances) == 0 {
		return nil
	}
	ask := quota.Resources{}
	for _, m := range members {
		ask.Add(m.Devices.LeastCharge(m.Charge, l.largestGPU), 1)
	}
	for _, a := range l.allowances {
		if refusal := a.Check(ask); refusal != nil {
			return refusal
		}
	}
	return nil
}

// entitlement is the nearest floor that a job's owner would still be within with it, if any.
type entitlement struct {
	floor quota.Floor
	// teams has the names of the floor's team and of those below it.
	teams map[string]bool
}

func entitlementOf(s *view.Snapshot, ledger *quota.Ledger, j *Job, largestGPU int) entitlement {
	floors := ledger.Floors(j.owner)
	if len(floors) == 0 {
		return entitlement{}
	}
	for i, f := range floors {
		// The ledger has only the owner's use.
		for _, t := range s.Queue.Shares.Teams {
			if f.Team != nil && f.Team.Name == t.Name {
				floors[i].Used = int64(math.Round(t.GPUs * 1000))
			}
		}
	}
	var asked int64
	for _, m := range j.needed() {
		asked += m.Devices.LeastCharge(m.Charge, largestGPU)[quota.GPU]
	}
	e := entitlement{floors.Holding(asked), map[string]bool{}}
	if e.floor.Team != nil {
		for t := range e.floor.Team.All() {
			e.teams[t.Name] = true
		}
	}
	return e
}

// toPlacesOf reports whether the job may pass a waiting gang's reservation.
func (e entitlement) toPlacesOf(w *v1alpha1.WaitingGang) bool {
	return e.floor.Exists() && !e.teams[w.Team]
}

// toQuotaOf is the same for the quota that it keeps, which an owner's floor does not open to that owner.
func (e entitlement) toQuotaOf(w *v1alpha1.WaitingGang) bool {
	return e.toPlacesOf(w) && (e.floor.Team != nil || w.Owner != e.floor.Account)
}
