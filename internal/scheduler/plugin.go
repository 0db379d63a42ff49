package scheduler

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/internal/scheduler/filters"
	"gangline.dev/gangline/internal/scheduler/nodes"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/internal/scheduler/watch"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/topology"
)

const (
	pluginName = "Gangline"
	// bindingKey holds a pod's binding in its cycle's state. The planner's own cycle states have none.
	bindingKey fwk.StateKey = "gangline.dev/binding"
	// permitTimeout is a backstop: a gang's cycles follow each other with nothing in between.
	permitTimeout = 10 * time.Minute
	placeLost     = "its planned GPUs failed or were taken"
)

// plugin is the scheduler's face to the framework. It carries out what the planner decided.
type plugin struct {
	// binder, cluster and nodes belong to the scheduling goroutine, on which Bind and Unreserve may not run.
	binder  *binder
	cluster *cluster.Cluster
	nodes   *nodes.Set

	inbox    *watch.Inbox
	reporter *report.Reporter
	pods     corelisters.PodLister
	// binds has a token for each bind in flight.
	binds chan struct{}
}

func (s *scheduler) plugin() plugin {
	pods := s.binder.framework.SharedInformerFactory().Core().V1().Pods().Lister()
	return plugin{binder: s.binder, cluster: s.gangs.cluster, nodes: s.nodes, inbox: s.inbox, reporter: s.reporter, pods: pods, binds: make(chan struct{}, maxBinds)}
}

var (
	_ fwk.PreFilterPlugin = plugin{}
	_ fwk.FilterPlugin    = plugin{}
	_ fwk.ScorePlugin     = plugin{}
	_ fwk.ReservePlugin   = plugin{}
	_ fwk.PermitPlugin    = plugin{}
	_ fwk.BindPlugin      = plugin{}
)

func (b *binding) Clone() fwk.StateData { return b }

func bindingIn(state fwk.CycleState) *binding {
	data, _ := state.Read(bindingKey)
	b, _ := data.(*binding)
	return b
}

func refuse(why string) *fwk.Status { return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, why) }

func (plugin) Name() string                                 { return pluginName }
func (plugin) PreFilterExtensions() fwk.PreFilterExtensions { return nil }
func (plugin) ScoreExtensions() fwk.ScoreExtensions         { return nil }

// PreFilter looks up the pod's planned node.
func (p plugin) PreFilter(_ context.Context, state fwk.CycleState, pod *corev1.Pod, _ []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	if filters.IsPlanning(state) {
		if p.nodes.HasTwins() {
			return nil, nil
		}
		return nil, fwk.NewStatus(fwk.Skip)
	}
	b := p.binder.inCycle(pod)
	if b == nil {
		return nil, refuse("it has no plan")
	}
	state.Write(bindingKey, b)
	b.pin.WriteTo(state)
	return &fwk.PreFilterResult{NodeNames: sets.New(b.Node)}, nil
}

// Filter refuses every node but the planned one, since a nominated node is tried first whatever
// PreFilter said, and that one too if its GPUs were lost after the plan was made.
func (p plugin) Filter(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	if status := p.checkTwins(klog.FromContext(ctx), pod, node.Node().Name); status != nil || filters.IsPlanning(state) {
		return status
	}
	b := bindingIn(state)
	if node.Node().Name != b.Node {
		return refuse("the gang's plan puts it on " + b.Node)
	}
	if !p.cluster.Intact(b.Member.ID) {
		return refuse(placeLost)
	}
	return nil
}

// Score ranks a node by the best set of its free GPUs. The planner calls it with the profile's other
// Score plugins, so its weight sets how much links count against a pod's preferences.
func (p plugin) Score(_ context.Context, _ fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo) (int64, *fwk.Status) {
	// halfScoreGBps is the bandwidth that earns half the points, so that any other has a score too.
	const halfScoreGBps = 100
	wiring, gpus := p.nodes.Wiring(node.Node().Name), request.GPUs(&pod.Spec)
	if wiring == nil || gpus < 2 {
		return 0, nil
	}
	best, ok := wiring.Pick(p.cluster.Free(node.Node().Name), topology.Ask{GPUs: gpus})
	if !ok {
		return 0, nil
	}
	gbps := wiring.Rate(best).GBps
	return int64(float64(fwk.MaxScore) * gbps / (gbps + halfScoreGBps)), nil
}

// Reserve has nothing to take: the plan holds the GPUs from the moment that it is made.
func (plugin) Reserve(context.Context, fwk.CycleState, *corev1.Pod, string) *fwk.Status { return nil }

// Unreserve keeps the members that still wait from being permitted. The failure handler releases them.
func (plugin) Unreserve(_ context.Context, state fwk.CycleState, _ *corev1.Pod, _ string) {
	if b := bindingIn(state); b != nil {
		b.attempt.unreserved.Store(true)
	}
}

// Permit holds each member until the last is reserved, and then lets all go on.
func (p plugin) Permit(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) (*fwk.Status, time.Duration) {
	b := bindingIn(state)
	a := b.attempt
	a.prepares = a.prepares || !p.binder.framework.RunPreBindPreFlights(ctx, state, pod, node).IsSkip()
	if a.handed < len(a.bindings) {
		b.reserved = true
		return fwk.NewStatus(fwk.Wait), permitTimeout
	}
	waiting := make([]fwk.WaitingPod, 0, len(a.bindings))
	for _, other := range a.bindings[:len(a.bindings)-1] {
		w := p.binder.framework.GetWaitingPod(other.pod.UID)
		if w == nil || a.unreserved.Load() || !p.cluster.Intact(other.Member.ID) {
			return refuse("pod " + other.pod.Name + " lost its place"), 0
		}
		waiting = append(waiting, w)
	}
	b.reserved = true
	p.binder.permit(a)
	for _, w := range waiting {
		w.Allow(pluginName)
	}
	return nil, 0
}
