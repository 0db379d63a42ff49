package scheduler

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"gangline.dev/gangline/internal/workload"
)

// cycleKey is equal for the members that the PreFilter plugins would find alike.
type cycleKey struct{ gang, role, shape, labels, member string }

// cycle is what the PreFilter plugins worked out for one kind of member.
type cycle struct {
	state   fwk.CycleState
	nodes   *fwk.PreFilterResult
	refusal string
	// seen is how many of the tries the state reflects.
	seen int
	// piled is how many pods the state has more than it began with, all on pile. Only a cycle with
	// spread constraints keeps count.
	piled int
	pile  fwk.NodeInfo
}

// follows reports whether the cycle's state is still exact once it has been told of a try.
func (c *cycle) follows(t try) bool {
	skipped := c.state.GetSkipFilterPlugins()
	// A plugin that found nothing to check keeps no state in which to note a new rule.
	if c.refusal != "" || t.added && len(t.pod.RequiredAntiAffinityTerms) > 0 && skipped.Has(names.InterPodAffinity) {
		return false
	}
	if skipped.Has(names.PodTopologySpread) {
		return true
	}
	// The spread plugin remembers just the two emptiest domains, which is enough only while pods are
	// piled on one node and taken off it again.
	if c.piled > 0 && t.node != c.pile || c.piled == 0 && !t.added {
		return false
	}
	if c.pile = t.node; t.added {
		c.piled++
	} else {
		c.piled--
	}
	return true
}

func (f *filters) cycleOf(p *podState) *cycle {
	key := cycleKey{gang: p.gang.key, role: p.part.Role, shape: p.member.Shape, labels: f.shunnedLabels(p.pod)}
	if workload.HasOwnStorage(&p.pod.Spec) {
		key.member = p.id()
	}
	c := f.cycles[key]
	if c == nil || !f.catchUp(c, p.pod) {
		c = &cycle{state: framework.NewCycleState(), seen: len(f.tries)}
		c.state.Write(planningKey, planning{})
		var status *fwk.Status
		c.nodes, status, _ = f.framework.RunPreFilterPlugins(f.ctx, c.state, p.pod)
		c.refusal = phrase(status.Message())
		put(&f.cycles, key, c)
	}
	return c
}

// shunnedLabels sums up those of a pod's labels for which other pods may keep it away.
func (f *filters) shunnedLabels(pod *corev1.Pod) string {
	if f.shunned == nil {
		f.shunned = sets.New[string]()
		nodes, _ := f.snapshot.HavePodsWithRequiredAntiAffinityList()
		for _, n := range nodes {
			for _, other := range n.GetPodsWithRequiredAntiAffinity() {
				f.noteShunned(other)
			}
		}
	}
	if len(f.shunned) == 0 {
		return ""
	}
	found := labels.Set(maps.Clone(pod.Labels))
	maps.DeleteFunc(found, func(key, _ string) bool { return !f.shunned.Has(key) })
	return found.String()
}

func (f *filters) noteShunned(by fwk.PodInfo) {
	for _, term := range by.GetRequiredAntiAffinityTerms() {
		rules, _ := term.Selector.Requirements()
		for i := range rules {
			f.shunned.Insert(rules[i].Key())
		}
	}
}

// record has the cycles learn of a try when they are next used.
func (f *filters) record(t try) {
	if f.tries = append(f.tries, t); t.added && f.shunned != nil {
		f.noteShunned(t.pod)
	}
}

// catchUp tells a cycle of the tries that it has not seen, and reports whether that was enough.
func (f *filters) catchUp(c *cycle, pod *corev1.Pod) bool {
	for ; c.seen < len(f.tries); c.seen++ {
		t := f.tries[c.seen]
		if !c.follows(t) {
			return false
		}
		tell := f.framework.RunPreFilterExtensionRemovePod
		if t.added {
			tell = f.framework.RunPreFilterExtensionAddPod
		}
		if !tell(f.ctx, c.state, pod, t.pod, t.node).IsSuccess() {
			return false
		}
	}
	return true
}
