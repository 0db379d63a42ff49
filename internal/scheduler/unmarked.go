package scheduler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
)

// unmarkedGang is a running gang that would be movable if it had said so.
type unmarkedGang struct {
	offer *gang.Movable
	// pods and parts have the members that the offer still lacks.
	pods  []*corev1.Pod
	parts []workload.Member
}

// unmarked implements defrag.Input.Unmarked for the gangs as they are now. The function that it returns does most
// of the work, and another goroutine may call it.
func (ms *moves) unmarked() func() []*gang.Movable {
	var all []unmarkedGang
	copier := cluster.NewCopier(ms.gangs.cluster)
	for _, g := range ms.gangs.byKey {
		pods := ms.podsIfUnmarked(g)
		if len(pods) == 0 {
			continue
		}
		var u unmarkedGang
		var members []*gang.Member
		// Only this goroutine may read the templates of claims.
		claims := slices.ContainsFunc(pods, func(p *podState) bool { return len(p.pod.Spec.ResourceClaims) > 0 })
		for _, p := range pods {
			if claims {
				members = append(members, ms.successorOf(p))
			} else {
				u.pods, u.parts = append(u.pods, p.pod), append(u.parts, p.part)
			}
		}
		if !slices.Contains(members, nil) {
			u.offer = &gang.Movable{Gang: copier.Gang(g.spec.Gang(g.key, g.name, members, len(pods))), Moved: g.life.Comeback.Moved}
			all = append(all, u)
		}
	}
	return func() (offers []*gang.Movable) {
		for _, u := range all {
			if u.complete() {
				offers = append(offers, u.offer)
			}
		}
		return offers
	}
}

// podsIfUnmarked returns a gang's pods by rank, or nil if the annotation would not make it movable.
func (ms *moves) podsIfUnmarked(g *gangState) (pods []*podState) {
	if terms, _ := ms.gangs.cluster.Terms.Of(g.key); !g.moving.whole || terms.Movable != nil {
		return nil
	}
	for _, o := range ms.gangs.cluster.Roster.Of(g.key) {
		p := g.pods[types.UID(o.Member.ID)]
		if p == nil {
			return nil
		}
		pods = append(pods, p)
	}
	if len(pods) == 0 || !ms.allComeBack(g, pods) || ms.takesOthersAlong(g, pods) {
		return nil
	}
	sortByRank(pods)
	return pods
}

// complete gives the offer its members, and reports whether a place can be planned for each.
func (u unmarkedGang) complete() bool {
	group := &u.offer.Gang.Groups[0]
	for i, pod := range u.pods {
		next := workload.Successor(pod)
		if next == nil {
			return false
		}
		m := workload.MemberOf(next, u.parts[i])
		m.ID = successorID(pod)
		group.Waiting = append(group.Waiting, m)
	}
	return true
}
