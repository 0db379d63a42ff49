package scheduler

import (
	"math"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang/fair"
	"gangline.dev/gangline/pkg/quota"
)

// mostTeamsListed bounds what the GangQueue's teams take of it.
const mostTeamsListed = 1000

// describeShares returns the teams' part of the GangQueue.
func describeShares(ledger *quota.Ledger, shares *fair.Shares) (s v1alpha1.FairShares) {
	s.HalfLife.Duration = shares.HalfLife()
	for t := range ledger.Teams().All() {
		all, ofPeople := shares.RecentHoursOf(t)
		reserved, reservedForPeople := shares.ReservedFor(t)
		var people v1alpha1.Had
		if len(t.Teams) > 0 {
			people = had(t.HeldByPeople(), reservedForPeople, ofPeople)
		}
		if t.Parent == nil {
			s.NoTeam = people
		} else if len(s.Teams) < mostTeamsListed {
			s.Teams = append(s.Teams, v1alpha1.TeamShare{
				Name: t.Name, Parent: t.Parent.Name, Weight: t.Weight, GuaranteedGPUs: int32(t.Floor / 1000), Had: had(t.Held(), reserved, all), People: people,
			})
		}
	}
	return s
}

// describeOwner fills in where a waiting gang's owner stands.
func describeOwner(w *v1alpha1.WaitingGang, owner quota.User, ledger *quota.Ledger, shares *fair.Shares) {
	w.Team, w.OwnerHas = ledger.TeamOf(owner).Name, had(ledger.Used(owner)[quota.GPU], 0, shares.RecentHours(owner))
}

// had takes GPUs in thousandths.
func had(held, reserved int64, hours float64) v1alpha1.Had {
	return v1alpha1.Had{GPUs: float64(held) / 1000, ReservedGPUs: float64(reserved) / 1000, RecentGPUHours: math.Round(10*hours) / 10}
}
