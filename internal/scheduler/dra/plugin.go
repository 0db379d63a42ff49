package dra

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/dynamic-resource-allocation/cel"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/dynamicresources"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
)

const (
	// PluginName is that of the plugin which takes the place of Kubernetes' DynamicResources in the profile.
	PluginName = "GanglineClaims"
	pinKey     = fwk.StateKey("gangline.dev/devices")
)

// Pin is the devices that a plan gives a pod.
type Pin struct {
	Node string
	// UUIDs has its whole GPUs, and Devices the IDs of the rest. ByCount is true if the plan does not say which GPUs.
	UUIDs, Devices []string
	ByCount        bool
}

// Clone implements fwk.StateData.
func (p *Pin) Clone() fwk.StateData { return p }

// WriteTo has a scheduling cycle allocate these devices. A cycle state without a pin is the planner's.
func (p *Pin) WriteTo(state fwk.CycleState) { state.Write(pinKey, p) }

// plugin is Kubernetes' DynamicResources, which is shown only some of the devices. So the rules of claims
// are enforced, and allocations are written, by Kubernetes' own code.
type plugin struct {
	fwk.ReservePlugin
	inner   *dynamicresources.DynamicResources
	catalog *Catalog
	view    *view
}

var (
	_ fwk.PreFilterPlugin   = plugin{}
	_ fwk.FilterPlugin      = plugin{}
	_ fwk.ReservePlugin     = plugin{}
	_ fwk.PreBindPlugin     = plugin{}
	_ fwk.EnqueueExtensions = plugin{}
)

// NewPlugin is the factory of the plugin. It also connects the catalog to the framework.
func (c *Catalog) NewPlugin(ctx context.Context, _ runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
	c.features = feature.NewSchedulerFeaturesFromGates(utilfeature.DefaultFeatureGate)
	v, args := &view{}, &config.DynamicResourcesArgs{}
	if c.features.EnableDRASchedulerFilterTimeout {
		args.FilterTimeout = &metav1.Duration{Duration: config.DynamicResourcesFilterTimeoutDefault}
	}
	if c.features.EnableDynamicResourceAllocation {
		resources := handle.SharedInformerFactory().Resource().V1()
		c.manager, c.templates = handle.SharedDRAManager(), resources.ResourceClaimTemplates().Lister()
		c.compiled = cel.NewCache(selectorsKept, cel.Features{
			EnableConsumableCapacity: c.features.EnableDRAConsumableCapacity, EnableListTypeAttributes: c.features.EnableDRAListTypeAttributes,
		})
		v.SharedDRAManager, v.claims = c.manager, resources.ResourceClaims().Lister()
	}
	made, err := dynamicresources.New(ctx, args, viewingHandle{handle, v}, c.features)
	if err != nil {
		return nil, err
	}
	inner := made.(*dynamicresources.DynamicResources)
	return plugin{ReservePlugin: inner, inner: inner, catalog: c, view: v}, nil
}

func (plugin) Name() string                                 { return PluginName }
func (plugin) PreFilterExtensions() fwk.PreFilterExtensions { return nil }

// EventsToRegister has kube-scheduler tell its queue of slices and classes, once its own caches have them.
func (p plugin) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	if p.catalog.manager == nil {
		return nil, nil
	}
	const always = fwk.Add | fwk.Update | fwk.Delete
	return []fwk.ClusterEventWithHint{
		{Event: fwk.ClusterEvent{Resource: fwk.ResourceSlice, ActionType: always}},
		{Event: fwk.ClusterEvent{Resource: fwk.DeviceClass, ActionType: always}},
	}, nil
}

// PreFilter decides what Kubernetes' plugin sees of the devices. The planner asks it only about pods whose
// claims need more than counting.
func (p plugin) PreFilter(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, nodes []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	wish := p.catalog.WishOf(pod, nil)
	open := wish.Unforeseeable() || len(p.catalog.otherCounts(pod)) > 0
	data, _ := state.Read(pinKey)
	pin, planned := data.(*Pin)
	switch {
	case planned:
		p.view.showPlanned(p.catalog, pin, open || pin.ByCount, wish.onlyLooks())
	case open && wish.Unready == "":
		p.view.showAll()
	default:
		return nil, fwk.NewStatus(fwk.Skip)
	}
	return p.inner.PreFilter(ctx, state, pod, nodes)
}

func (p plugin) Filter(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	return p.inner.Filter(ctx, state, pod, node)
}

func (p plugin) PreBindPreFlight(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) (*fwk.PreBindPreFlightResult, *fwk.Status) {
	return p.inner.PreBindPreFlight(ctx, state, pod, node)
}

func (p plugin) PreBind(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	return p.inner.PreBind(ctx, state, pod, node)
}
