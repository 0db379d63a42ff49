// Package filters lets the planner ask kube-scheduler's own plugins about the states that it tries.
// It knows a member only by its pod, and nothing of GPUs, gangs' phases or the queue.
package filters

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	kubecache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/internal/scheduler/dra"
	"gangline.dev/gangline/internal/scheduler/volumes"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
)

const unknownNode = "the node is not known yet"

// byShape lists the plugins that look at nothing of a pod but what its shape sums up.
var byShape = []string{names.NodeResourcesFit, names.TaintToleration, names.NodeAffinity, names.NodeUnschedulable, names.NodePorts}

// Profile is what all rounds have in common.
type Profile struct {
	Framework framework.Framework
	// Snapshot is kube-scheduler's, which nothing else reads between two scheduling cycles.
	Snapshot  *kubecache.Snapshot
	Informers informers.SharedInformerFactory
	// Evicted reports whether a pod was chosen as a victim, which the watch shows only later.
	Evicted func(types.UID) bool
	Storage *volumes.Listers
	// Placed returns where the pods of the gang with a key are, but for those that are ending.
	Placed func(key string) []gang.Place
	// LeftBehind returns the pods that would stay on their nodes if the gang with a key were moved, if it may be.
	LeftBehind func(key string) (pods []*corev1.Pod, movable bool)
	// Binding yields the pods that wait for their volumes in an attempt, each with its node.
	Binding iter.Seq2[*corev1.Pod, string]

	// Claims has the ResourceClaims, and SharedClaims returns those that tie a waiting member to the node of
	// the others that name them.
	Claims       *dra.Claims
	SharedClaims func(*gang.Member) []string

	sets    nodeSets
	shunned shunned
}

// NodesChanged says that the next round's snapshot may have other nodes, labels or taints.
func (p *Profile) NodesChanged() { p.sets.fresh = false }

// PoolOf returns the nodes of the snapshot that a member's selector, node affinity and tolerations allow.
func (p *Profile) PoolOf(m *gang.Member) *gang.Pool {
	p.sets.sync(p.Snapshot)
	return p.sets.poolOf(m)
}

// Left returns the CPUs, memory and pods that a node of the snapshot has room for.
func (p *Profile) Left(node string) corev1.ResourceList {
	info, err := p.Snapshot.Get(node)
	if err != nil {
		return nil
	}
	all, used := info.GetAllocatable(), info.GetRequested()
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(max(0, all.GetMilliCPU()-used.GetMilliCPU()), resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(max(0, all.GetMemory()-used.GetMemory()), resource.BinarySI),
		corev1.ResourcePods:   *resource.NewQuantity(int64(max(0, all.GetAllowedPodNumber()-len(info.GetPods()))), resource.DecimalSI),
	}
}

// Veto is a refusal of the scheduler's own, or "". There counts the members tried on the node so far.
type Veto func(m *gang.Member, node string, there int) string

// Round is the gang.Filters for one decision. Its tries are made on the snapshot.
type Round struct {
	ctx     context.Context
	profile *Profile
	veto    Veto

	// lifted has the occupants that are off their nodes, and added the waiting members that are on one.
	lifted map[string]*framework.PodInfo
	added  map[triedPod]*framework.PodInfo
	// there counts the added members on each node.
	there map[string]int
	// infos has what was parsed for each member that was ever added.
	infos map[triedPod]*framework.PodInfo
	// tries lists what was added and removed, for the cycles to catch up with when they are next used.
	tries  []try
	cycles map[cycleKey]*cycle
	// sawShunned is true once the profile's list of those labels is up to date.
	sawShunned bool
	// preferences says whether the cluster has any. It is nil until needed.
	preferences *bool
	demands     demands
	budgets     map[string][]disruptionBudget
	// storage is nil until needed. Mounted has the claims of each gang's placed members, by its key.
	storage *volumes.Ledger
	mounted map[string]volumes.Mounted
	sharers sharers
	// partial is set by a refusal that may rest on more than a member's shape.
	partial bool
	effort  time.Duration
}

// triedPod is a waiting member, with its GPUs or without them.
type triedPod struct {
	id      string
	devices gang.Devices
}

type try struct {
	pod   *framework.PodInfo
	node  fwk.NodeInfo
	added bool
}

// NewRound returns filters for the snapshot as it is now.
func (p *Profile) NewRound(ctx context.Context, veto Veto) *Round {
	p.sets.sync(p.Snapshot)
	return &Round{
		ctx: ctx, profile: p, veto: veto, lifted: map[string]*framework.PodInfo{}, added: map[triedPod]*framework.PodInfo{},
		there: map[string]int{}, infos: map[triedPod]*framework.PodInfo{}, cycles: map[cycleKey]*cycle{},
		demands: demands{}, sharers: sharers{of: p.SharedClaims}, budgets: map[string][]disruptionBudget{},
	}
}

// PodOf returns the pod that a member was made from.
func PodOf(m *gang.Member) *corev1.Pod { return m.Pod.(*corev1.Pod) }

// CopyOfPod returns a shallow copy of a member's pod that can be put on a node. Placeholders share a pod
// that has no name and no UID, so theirs get the member's ID for both.
func CopyOfPod(m *gang.Member) corev1.Pod {
	pod := *PodOf(m)
	if pod.UID == "" {
		pod.Name, pod.UID = m.ID, types.UID(m.ID)
	}
	return pod
}

// Phrase words a filter's answer to stand before a count of nodes.
func Phrase(answer string) string { return strings.ReplaceAll(answer, "node(s) ", "") }

// Impartial implements gang.Filters.
func (f *Round) Impartial() bool { return !f.partial }

// Effort implements gang.Filters.
func (f *Round) Effort() time.Duration { return f.effort }

// Fits implements gang.Filters.
func (f *Round) Fits(m *gang.Member, node string) string {
	info, err := f.profile.Snapshot.Get(node)
	if err != nil {
		return unknownNode
	}
	if refusal := f.veto(m, node, f.there[node]); refusal != "" {
		return refusal
	}
	if refusal := cmp.Or(f.sharers.refusal(m, node), f.volumesFit(m, info.Node())); refusal != "" {
		f.partial = true
		return refusal
	}
	c := f.cycleOf(m)
	if c.refusal != "" {
		f.partial = true
		return c.refusal
	}
	if !c.nodes.AllNodes() && !c.nodes.NodeNames.Has(node) {
		return "the pod's node affinity or volumes name other nodes"
	}
	status := f.profile.Framework.RunFilterPlugins(f.ctx, c.state, PodOf(m), info)
	f.partial = f.partial || !status.IsSuccess() && !slices.Contains(byShape, status.Plugin())
	if status.Code() == fwk.Error {
		klog.FromContext(f.ctx).V(2).Info("A filter failed", "pod", klog.KObj(PodOf(m)), "node", node, "err", status.AsError())
		return explain.FilterAnswer(status.Message())
	}
	return Phrase(status.Message())
}

// Capacity implements gang.Filters. It only explains and never admits: every place still passes Fits.
func (f *Round) Capacity(m *gang.Member, node string) (int, string) {
	info, err := f.profile.Snapshot.Get(node)
	if err != nil {
		return 0, unknownNode
	}
	return f.demands.of(m).Capacity(info.Node())
}

// Reopened implements gang.Filters.
func (f *Round) Reopened(m *gang.Member, node string) (int, string) {
	info, err := f.profile.Snapshot.Get(node)
	if err != nil {
		return 0, ""
	}
	return f.demands.of(m).Reopened(info.Node())
}

// demands has what each shape asks of a node.
type demands map[string]*workload.Demand

func (all demands) of(m *gang.Member) *workload.Demand {
	if all[m.Shape] == nil {
		all[m.Shape] = workload.NewDemand(PodOf(m), m.Charge)
	}
	return all[m.Shape]
}

// Add implements gang.Filters.
func (f *Round) Add(m *gang.Member, node string) {
	nodeInfo, err := f.profile.Snapshot.Get(node)
	if err != nil {
		return
	}
	if info, wasLifted := f.lifted[m.ID]; wasLifted {
		delete(f.lifted, m.ID)
		if info != nil {
			nodeInfo.AddPodInfo(info)
			f.record(try{info, nodeInfo, true})
		}
		return
	}
	key := triedPod{m.ID, m.Devices}
	if f.infos[key] == nil {
		f.infos[key] = infoOf(m)
	}
	info := f.infos[key]
	info.Pod.Spec.NodeName = node
	f.check(f.profile.Snapshot.AssumePod(info), node)
	f.added[key] = info
	f.there[node]++
	f.sharers.count(m, node, 1)
	if storage := f.storageOf(m); storage != nil {
		storage.Add(PodOf(m), nodeInfo.Node())
	}
	if wishesForNeighbours(info) {
		f.preferences = new(true)
	}
	f.record(try{info, nodeInfo, true})
}

// Remove implements gang.Filters.
func (f *Round) Remove(m *gang.Member, node string) {
	nodeInfo, err := f.profile.Snapshot.Get(node)
	if err != nil {
		return
	}
	log, key := klog.FromContext(f.ctx), triedPod{m.ID, m.Devices}
	if info := f.added[key]; info != nil {
		f.check(f.profile.Snapshot.ForgetPod(log, info.Pod), node)
		delete(f.added, key)
		f.there[node]--
		f.sharers.count(m, node, -1)
		if storage := f.storageOf(m); storage != nil {
			storage.Remove(PodOf(m))
		}
		f.record(try{info, nodeInfo, false})
		return
	}
	// kube-scheduler's cache may have seen the pod go before the planner has.
	f.lifted[m.ID] = nil
	if at := slices.IndexFunc(nodeInfo.GetPods(), func(p fwk.PodInfo) bool { return string(p.GetPod().UID) == m.ID }); at >= 0 {
		info := nodeInfo.GetPods()[at].(*framework.PodInfo)
		f.check(nodeInfo.RemovePod(log, info.Pod), node)
		f.lifted[m.ID] = info
		f.record(try{info, nodeInfo, false})
	}
}

func (f *Round) check(err error, node string) {
	if err != nil {
		klog.FromContext(f.ctx).Error(err, "A try on the snapshot failed", "node", node)
	}
}

// infoOf parses a copy of a waiting member's pod, which asks for GPUs only if the member does.
func infoOf(m *gang.Member) *framework.PodInfo {
	pod := CopyOfPod(m)
	if m.Devices == (gang.Devices{}) && request.UsesGPUs(&pod.Spec) {
		pod.Spec.InitContainers, pod.Spec.Containers = dropGPUs(pod.Spec.InitContainers), dropGPUs(pod.Spec.Containers)
	}
	// Fits has shown that the pod's affinity terms parse.
	info, _ := framework.NewPodInfo(&pod)
	return info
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
