package scheduler

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
)

const unknownNode = "the node is not known yet"

// filters gives the planner the profile's own plugins for one round. Tries are made on
// kube-scheduler's snapshot, which nothing else reads between two scheduling cycles.
type filters struct {
	*scheduler
	now    time.Time
	infos  map[string]*framework.PodInfo
	cycles map[cycleKey]*cycle
	// tries lists what was added and removed, for the cycles to catch up with when they are next used.
	tries []try
	// added counts the members on each node that are there only in the tried state.
	added  map[string]int
	choosy *bool
	// shunned has the keys of the labels that some pod's anti-affinity looks at. It is nil until needed.
	shunned sets.Set[string]
	demands map[string]*workload.Demand
	budgets map[string][]budget
	// partial is set by a refusal that may rest on more than a member's shape.
	partial bool
}

type try struct {
	pod   *framework.PodInfo
	node  fwk.NodeInfo
	added bool
}

// byShape lists the plugins that look at nothing of a pod but what its shape sums up.
var byShape = []string{names.NodeResourcesFit, names.TaintToleration, names.NodeAffinity, names.NodeUnschedulable, names.NodePorts}

func (s *scheduler) newFilters(now time.Time) *filters { return &filters{scheduler: s, now: now} }

// Impartial implements gang.Filters.
func (f *filters) Impartial() bool { return !f.partial }

// Fits implements gang.Filters.
func (f *filters) Fits(m *gang.Member, node string) string {
	info, err := f.snapshot.Get(node)
	if err != nil {
		return unknownNode
	}
	if n := f.nodes[node]; n.avoided(f.now) {
		return n.record.refusal
	}
	p := f.podOf(m)
	if refusal := p.gang.setback.refusal(m.ID, node, f.added[node], f.now); refusal != "" {
		return refusal
	}
	c := f.cycleOf(p)
	if c.refusal != "" {
		f.partial = true
		return c.refusal
	}
	if !c.nodes.AllNodes() && !c.nodes.NodeNames.Has(node) {
		return "the pod's node affinity or volumes name other nodes"
	}
	status := f.framework.RunFilterPlugins(f.ctx, c.state, p.pod, info)
	f.partial = f.partial || !status.IsSuccess() && !slices.Contains(byShape, status.Plugin())
	return phrase(status.Message())
}

// phrase words a filter's answer to stand before a count of nodes.
func phrase(answer string) string { return strings.ReplaceAll(answer, "node(s) ", "") }

// Add implements gang.Filters.
func (f *filters) Add(m *gang.Member, node string) { f.try(m, node, true) }

// Remove implements gang.Filters.
func (f *filters) Remove(m *gang.Member, node string) { f.try(m, node, false) }

func (f *filters) try(m *gang.Member, node string, add bool) {
	nodeInfo, err := f.snapshot.Get(node)
	if err != nil {
		return
	}
	if f.podOf(m).placed() {
		f.tryOccupant(m, nodeInfo, add)
		return
	}
	p, key := f.podOf(m), m.ID
	withoutGPUs := m.Devices != p.member.Devices
	if withoutGPUs {
		key += " without GPUs"
	}
	info := f.infos[key]
	if info == nil {
		pod := *p.pod
		if withoutGPUs {
			pod.Spec.InitContainers, pod.Spec.Containers = dropGPUs(pod.Spec.InitContainers), dropGPUs(pod.Spec.Containers)
		}
		// Fits has shown that the pod's affinity terms parse.
		info, _ = framework.NewPodInfo(&pod)
		put(&f.infos, key, info)
	}
	if add {
		info.Pod.Spec.NodeName = node
		err = f.snapshot.AssumePod(info)
		put(&f.added, node, f.added[node]+1)
	} else {
		err = f.snapshot.ForgetPod(f.log, info.Pod)
		f.added[node]--
	}
	if err != nil {
		f.log.Error(err, "A try on the snapshot failed", "node", node)
	}
	f.record(try{info, nodeInfo, add})
}

func dropGPUs(containers []corev1.Container) []corev1.Container {
	containers = slices.Clone(containers)
	for i := range containers {
		requests := &containers[i].Resources.Requests
		*requests = maps.Clone(*requests)
		delete(*requests, v1alpha1.ResourceGPU)
		delete(*requests, v1alpha1.ResourceGPUMemory)
	}
	return containers
}

// tryOccupant takes a pod that has a place off its node, or puts it back.
func (f *filters) tryOccupant(m *gang.Member, node fwk.NodeInfo, back bool) {
	info := f.infos[m.ID]
	if back && info != nil {
		node.AddPodInfo(info)
		delete(f.infos, m.ID)
	} else {
		// kube-scheduler's cache may have seen the pod go before this one has.
		at := slices.IndexFunc(node.GetPods(), func(p fwk.PodInfo) bool { return string(p.GetPod().UID) == m.ID })
		if back || at < 0 {
			return
		}
		info = node.GetPods()[at].(*framework.PodInfo)
		if err := node.RemovePod(f.log, info.Pod); err != nil {
			return
		}
		put(&f.infos, m.ID, info)
	}
	f.record(try{info, node, back})
}

// Score implements gang.Filters. Scoring every node costs more than all the rest of a plan, so it is
// left out where no preference could tell the nodes apart.
func (f *filters) Score(m *gang.Member, nodes []string) []int64 {
	p := f.podOf(m)
	if !workload.HasPreferences(&p.pod.Spec) && !f.clusterHasPreferences() {
		return nil
	}
	c := f.cycleOf(p)
	infos := make([]fwk.NodeInfo, 0, len(nodes))
	for _, name := range nodes {
		if info, err := f.snapshot.Get(name); err == nil {
			infos = append(infos, info)
		}
	}
	if c.refusal != "" || len(infos) < len(nodes) || !f.framework.RunPreScorePlugins(f.ctx, c.state, p.pod, infos).IsSuccess() {
		return nil
	}
	results, status := f.framework.RunScorePlugins(f.ctx, c.state, p.pod, infos)
	if !status.IsSuccess() {
		f.log.Error(status.AsError(), "Scoring failed, so preferences are ignored", "gang", p.gang.name)
		return nil
	}
	scores := make([]int64, len(results))
	for i, r := range results {
		scores[i] = r.TotalScore
	}
	return scores
}

// clusterHasPreferences reports whether any node would rather be avoided, or any pod has wishes about
// its neighbours.
func (f *filters) clusterHasPreferences() bool {
	if f.choosy == nil {
		all, _ := f.snapshot.List()
		f.choosy = new(slices.ContainsFunc(all, func(n fwk.NodeInfo) bool {
			return slices.ContainsFunc(n.Node().Spec.Taints, func(t corev1.Taint) bool { return t.Effect == corev1.TaintEffectPreferNoSchedule }) ||
				slices.ContainsFunc(n.GetPodsWithAffinity(), func(p fwk.PodInfo) bool {
					return len(p.GetPreferredAffinityTerms())+len(p.GetPreferredAntiAffinityTerms()) > 0
				})
		}))
	}
	return *f.choosy
}
