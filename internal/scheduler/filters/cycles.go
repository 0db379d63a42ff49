package filters

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"gangline.dev/gangline/internal/scheduler/volumes"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
)

// planningKey marks the planner's own cycle states.
const planningKey fwk.StateKey = "gangline.dev/planning"

type planning struct{}

func (p planning) Clone() fwk.StateData { return p }

// IsPlanning reports whether a cycle state is the planner's, and not that of a scheduling cycle.
func IsPlanning(state fwk.CycleState) bool {
	_, err := state.Read(planningKey)
	return err == nil
}

// cycleKey is equal for the members that the PreFilter plugins would find alike.
type cycleKey struct {
	gang, role, shape, labels string
	// claims names the bound PersistentVolumeClaims, and late is true if there are others.
	claims string
	late   bool
	// member is the ID of one that has ResourceClaims which are not just counted.
	member string
}

// cycle is what the PreFilter plugins worked out for one kind of member.
type cycle struct {
	state   fwk.CycleState
	nodes   *fwk.PreFilterResult
	refusal string
	// seen is how many of the tries the state reflects.
	seen int
	// piled is how many pods the state has more than it began with, all on the node pile. That
	// matters only to a cycle with spread constraints.
	piled int
	pile  fwk.NodeInfo
}

// canFollow reports whether the cycle's state would still be exact once it had been told of a try.
func (c *cycle) canFollow(t try) bool {
	skipped := c.state.GetSkipFilterPlugins()
	// A plugin that found nothing to check keeps no state in which to note a new rule.
	if c.refusal != "" || t.added && len(t.pod.RequiredAntiAffinityTerms) > 0 && skipped.Has(names.InterPodAffinity) {
		return false
	}
	// The spread plugin remembers just the two emptiest domains, which is enough only while pods are
	// piled on one node and taken off it again.
	return skipped.Has(names.PodTopologySpread) || c.piled > 0 && t.node == c.pile || c.piled == 0 && t.added
}

// cycleOf returns a cycle for a member that reflects all tries so far.
func (f *Round) cycleOf(m *gang.Member) *cycle {
	pod := PodOf(m)
	key := cycleKey{gang: m.Gang, role: m.Role, shape: m.Shape, labels: f.shunned().of(pod)}
	if m.Entangled && len(pod.Spec.ResourceClaims) > 0 {
		key.member = m.ID
	}
	var late, bound []string
	if storage := f.storageOf(m); storage != nil {
		late, bound = storage.Claims(pod)
		key.claims, key.late = strings.Join(bound, " "), len(late) > 0
	}
	if c := f.cycles[key]; c != nil {
		f.catchUp(c, pod)
		if c.seen == len(f.tries) {
			return c
		}
	}
	c := &cycle{state: framework.NewCycleState(), seen: len(f.tries)}
	c.state.Write(planningKey, planning{})
	f.effort += f.preFilterEffort(pod)
	// The ledger answers for the late claims. VolumeBinding would search all volumes again for each node.
	nodes, status, _ := f.profile.Framework.RunPreFilterPlugins(f.ctx, c.state, volumes.Without(pod, late))
	if key.late {
		// The limit on a node's volumes keeps no state, and counts the claims of the pod that it is asked about.
		c.state.GetSkipFilterPlugins().Delete(names.NodeVolumeLimits)
	}
	c.nodes, c.refusal = nodes, Phrase(status.Message())
	f.cycles[key] = c
	return c
}

// preFilterEffort goes by the nodes whose pods the plugins look through. They check an anti-affinity
// that names the hostname on the one node, in Filter.
func (f *Round) preFilterEffort(pod *corev1.Pod) time.Duration {
	shunning, _ := f.profile.Snapshot.HavePodsWithRequiredNonHostScopedAntiAffinityList()
	nodes := len(shunning)
	isWide := func(term corev1.PodAffinityTerm) bool { return term.TopologyKey != corev1.LabelHostname }
	if wantsNeighbours(&pod.Spec) || slices.ContainsFunc(requiredAntiAffinity(pod), isWide) {
		nodes += len(f.profile.sets.nodes)
	}
	return 10*cluster.Question + time.Duration(nodes)*cluster.Weighing
}

// record has the cycles learn of a try when they are next used.
func (f *Round) record(t try) {
	f.tries = append(f.tries, t)
	if t.added {
		f.shunned().note(t.pod)
	}
}

// catchUp tells a cycle of the tries that it has not seen, as far as it can follow them.
func (f *Round) catchUp(c *cycle, pod *corev1.Pod) {
	for ; c.seen < len(f.tries) && c.canFollow(f.tries[c.seen]); c.seen++ {
		t := f.tries[c.seen]
		f.effort += cluster.Question
		tell, more := f.profile.Framework.RunPreFilterExtensionRemovePod, -1
		if t.added {
			tell, more = f.profile.Framework.RunPreFilterExtensionAddPod, 1
		}
		if status := tell(f.ctx, c.state, pod, t.pod, t.node); !status.IsSuccess() {
			return
		}
		c.pile, c.piled = t.node, c.piled+more
	}
}
