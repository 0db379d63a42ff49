package scheduler

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/gang"
)

// A stand-in is a pod that exists only in the scheduler's memory. It keeps a place, with its CPUs,
// ports and quota, for a member whose pod is still to be made.

// standInsFor makes stand-ins, not yet placed, for up to n of the later pods that have none. They
// belong to the owner of a pod that exists.
func (s *scheduler) standInsFor(g *gangState, later []workload.Later, n int, sibling *podState) (made []*podState) {
	kept := map[string]int{}
	for _, p := range g.standIns {
		kept[p.part.Role]++
	}
	for _, l := range later {
		if kept[l.Role]--; kept[l.Role] >= 0 || len(made) >= n {
			continue
		}
		made = append(made, s.addStandIn(g, l.Pod, workload.Member{Gang: sibling.part.Gang, Role: l.Role, Rank: l.Rank}, sibling.pod))
	}
	return made
}

// addStandIn takes over a pod's labels and spec, but for its volumes and claims: those may not exist
// yet, and one that only one pod may use must stay free for the real one.
func (s *scheduler) addStandIn(g *gangState, like *corev1.Pod, part workload.Member, owned *corev1.Pod) *podState {
	uid := uuid.NewUUID()
	pod := workload.Placeholder(like, owned)
	pod.Name, pod.UID = "stand-in-"+string(uid), uid
	p := &podState{pod: pod, part: part, gang: g}
	p.member = workload.MemberOf(pod, part)
	s.standIns[uid], g.standIns = p, append(g.standIns, p)
	return p
}

// placeStandIn shows a stand-in's place to kube-scheduler's filters, and starts its time.
func (s *scheduler) placeStandIn(p *podState, node string, now time.Time) {
	p.pod.Spec.NodeName, p.until = node, now.Add(s.settings.HoldFor.Duration)
	if err := s.cache.AssumePod(s.log, p.pod); err != nil {
		s.log.Error(err, "Only the GPUs of a place can be kept", "gang", p.gang.name, "node", node)
	}
	s.reviewAt(p.until, p.gang)
}

// pruneStandIns drops the stand-ins that have no place or whose time is up, and all past the n of the lowest ranks.
func (s *scheduler) pruneStandIns(g *gangState, n int, now time.Time) {
	for _, p := range slices.SortedStableFunc(slices.Values(g.standIns), func(a, b *podState) int { return cmp.Compare(a.part.Rank, b.part.Rank) }) {
		if now.Before(p.until) && n > 0 {
			n--
		} else {
			s.dropStandIn(p)
		}
	}
}

func (s *scheduler) dropStandIn(p *podState) {
	if s.standIns[p.pod.UID] == nil {
		return
	}
	if s.cluster.Remove(p.id()); p.placed() {
		if err := s.cache.ForgetPod(s.log, p.pod); err != nil {
			s.log.Error(err, "A kept place could not be given up", "gang", p.gang.name)
		}
	}
	delete(s.standIns, p.pod.UID)
	p.gang.standIns = slices.DeleteFunc(p.gang.standIns, func(other *podState) bool { return other == p })
}

// claimStandIns returns the waiting pods as members, each with the place that is kept for its rank,
// or else one for its role. Unclaimed counts the places that are left over.
func (g *gangState) claimStandIns(waiting []*podState) (members []*gang.Member, unclaimed int) {
	members = make([]*gang.Member, len(waiting))
	for i, p := range waiting {
		members[i] = p.member
	}
	free := slices.Clone(g.standIns)
	for _, anyRank := range []bool{false, true} {
		for i, p := range waiting {
			at := slices.IndexFunc(free, func(kept *podState) bool {
				return kept.part.Role == p.part.Role && (anyRank || kept.part.Rank == p.part.Rank)
			})
			if at >= 0 && members[i].Replaces == "" {
				claiming := *p.member
				claiming.Replaces = free[at].id()
				members[i], free = &claiming, slices.Delete(free, at, at+1)
			}
		}
	}
	return members, len(free)
}
