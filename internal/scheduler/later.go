package scheduler

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/lifecycle"
)

// laterMembers has the placeholders for a gang's pods that are still to be made, by role and then by rank.
type laterMembers map[string][]*gang.Member

type memberMaker func(*corev1.Pod, workload.Member) *gang.Member

// renew returns a placeholder for each later pod. Those that are alike share one pod, shape and charge,
// and one whose pod is as it was stays the same.
func (known *laterMembers) renew(of workload.Gang, later []workload.Later, memberOf memberMaker) []*gang.Member {
	old := *known
	*known = nil
	if len(later) == 0 {
		return nil
	}
	*known = laterMembers{}
	if old == nil {
		old = laterMembers{}
	}
	members := make([]*gang.Member, 0, len(later))
	for len(later) > 0 {
		alike := 1
		for alike < len(later) && later[alike].Role == later[0].Role && later[alike].Pod == later[0].Pod {
			alike++
		}
		role, first := later[0].Role, len(members)
		members, old[role] = appendAlike(members, of, later[:alike], old[role], memberOf)
		(*known)[role] = append((*known)[role], members[first:]...)
		later = later[alike:]
	}
	return members
}

// appendAlike adds the placeholders for later pods of one role and one pod. It takes them from the old
// ones of that role where it can, and also returns the old ones of higher ranks.
func appendAlike(members []*gang.Member, of workload.Gang, later []workload.Later, old []*gang.Member, memberOf memberMaker) (_, rest []*gang.Member) {
	role, pod := later[0].Role, later[0].Pod
	for len(old) > 0 && old[0].Rank < later[0].Rank {
		old = old[1:]
	}
	var like *gang.Member
	if len(old) > 0 && equality.Semantic.DeepEqual(old[0].Pod, pod) {
		like = old[0]
	} else {
		like = memberOf(pod, workload.Member{Gang: of, Role: role})
	}
	for _, l := range later {
		for len(old) > 0 && old[0].Rank < l.Rank {
			old = old[1:]
		}
		if len(old) > 0 && old[0].Rank == l.Rank && old[0].Pod == like.Pod {
			members = append(members, old[0])
			continue
		}
		m := *like
		m.ID, m.Rank = lifecycle.PlaceholderID(of.Key+"/"+role+"/"+strconv.Itoa(l.Rank)), l.Rank
		members = append(members, &m)
	}
	return members, old
}
