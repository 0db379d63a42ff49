package filters

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/claims"
	"gangline.dev/gangline/internal/scheduler/dra"
	"gangline.dev/gangline/pkg/gang"
)

// sharers keeps the waiting members that share a ResourceClaim on one node.
type sharers struct {
	of    func(*gang.Member) []string
	tried map[types.NamespacedName]triedOn
}

type triedOn struct {
	node    string
	members int
}

func (s *sharers) claimsOf(m *gang.Member) (names []types.NamespacedName) {
	if !m.Entangled || len(PodOf(m).Spec.ResourceClaims) == 0 {
		return nil
	}
	for _, name := range s.of(m) {
		names = append(names, types.NamespacedName{Namespace: PodOf(m).Namespace, Name: name})
	}
	return names
}

func (s *sharers) count(m *gang.Member, node string, more int) {
	for _, name := range s.claimsOf(m) {
		if s.tried == nil {
			s.tried = map[types.NamespacedName]triedOn{}
		}
		s.tried[name] = triedOn{node, s.tried[name].members + more}
	}
}

func (s *sharers) refusal(m *gang.Member, node string) string {
	for _, name := range s.claimsOf(m) {
		if on := s.tried[name]; on.members > 0 && on.node != node {
			return "the pods that share the ResourceClaim " + name.Name + " must be on one node"
		}
	}
	return ""
}

// allocatedOn returns the one node that has the devices of one of a pod's claims, or "".
func allocatedOn(all *dra.Claims, pod *corev1.Pod) string {
	for _, name := range claims.NamesOf(pod) {
		if claim := all.Get(pod.Namespace, name); claim != nil && claims.NodeOf(claim) != "" {
			return claims.NodeOf(claim)
		}
	}
	return ""
}
