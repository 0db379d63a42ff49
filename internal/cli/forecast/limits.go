package forecast

import (
	"gangline.dev/gangline/internal/cli/view"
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
		ask.Add(m.Devices.Charge(m.Charge, l.largestGPU), 1)
	}
	for _, a := range l.allowances {
		if refusal := a.Check(ask); refusal != nil {
			return refusal
		}
	}
	return nil
}

// withinGuarantee reports whether a job's owner, or one of their teams, would hold no more than is guaranteed, with the job.
func withinGuarantee(ledger *quota.Ledger, j *Job, largestGPU int) bool {
	var asked int64
	for _, m := range j.needed() {
		asked += m.Devices.Charge(m.Charge, largestGPU)[quota.GPU]
	}
	return ledger.Floors(j.owner).Holding(asked).Exists()
}
