package filters

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	fwk "k8s.io/kube-scheduler/framework"
	kubecache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
)

// shunned has the keys of the labels that some pod's anti-affinity looks at, or has looked at lately.
// A key too many costs only time.
type shunned struct {
	keys map[string]bool
	// read has the generation at which each node's pods were last read, and rounds counts the calls of catchUp.
	read   map[string]int64
	rounds int
}

// forgetShunnedEvery is after how many rounds all keys are collected afresh.
const forgetShunnedEvery = 1000

// catchUp reads the pods of the nodes that have changed.
func (s *shunned) catchUp(snapshot *kubecache.Snapshot) {
	if s.rounds%forgetShunnedEvery == 0 {
		s.keys, s.read = map[string]bool{}, map[string]int64{}
	}
	s.rounds++
	nodes, _ := snapshot.HavePodsWithRequiredAntiAffinityList()
	for _, n := range nodes {
		if name := n.Node().Name; s.read[name] != n.GetGeneration() {
			s.read[name] = n.GetGeneration()
			for _, pod := range n.GetPodsWithRequiredAntiAffinity() {
				s.note(pod)
			}
		}
	}
}

func (s *shunned) note(by fwk.PodInfo) {
	for _, term := range by.GetRequiredAntiAffinityTerms() {
		rules, _ := term.Selector.Requirements()
		for i := range rules {
			s.keys[rules[i].Key()] = true
		}
	}
}

// of sums up those of a pod's labels for which other pods may keep it away.
func (s *shunned) of(pod *corev1.Pod) string {
	if len(s.keys) == 0 {
		return ""
	}
	found := labels.Set(maps.Clone(pod.Labels))
	maps.DeleteFunc(found, func(key, _ string) bool { return !s.keys[key] })
	return found.String()
}

// shunned returns the keys as of this round.
func (f *Round) shunned() *shunned {
	if !f.sawShunned {
		f.profile.shunned.catchUp(f.profile.Snapshot)
		f.sawShunned = true
	}
	return &f.profile.shunned
}
