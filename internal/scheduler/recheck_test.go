package scheduler

import (
	"context"
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/features"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
	kubecache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/kubernetes/pkg/scheduler/metrics"

	"gangline.dev/gangline/pkg/gang"
)

// plannedOn stands for the plugin, and gives each pod a plan on one node.
type plannedOn string

func (plannedOn) Name() string                                 { return pluginName }
func (plannedOn) PreFilterExtensions() fwk.PreFilterExtensions { return nil }

func (node plannedOn) PreFilter(_ context.Context, state fwk.CycleState, _ *corev1.Pod, _ []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	state.Write(bindingKey, &binding{Assignment: gang.Assignment{Place: gang.Place{Node: string(node)}}})
	return nil, nil
}

// realFilters returns Kubernetes' plugins for nodes and pods, on a snapshot. Its informers never start.
func realFilters(t *testing.T, snapshot *kubecache.Snapshot, plan plannedOn) framework.Framework {
	metrics.Register()
	defaults, err := latest.Default()
	if err != nil {
		t.Fatal(err)
	}
	profile, registry := defaults.Profiles[0], plugins.NewInTreeRegistry()
	registry[pluginName] = func(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) { return plan, nil }
	profile.Plugins = &config.Plugins{}
	for _, name := range []string{
		names.PrioritySort, names.DefaultBinder, names.NodeUnschedulable, names.NodeAffinity, names.NodeResourcesFit, names.InterPodAffinity, pluginName,
	} {
		profile.Plugins.MultiPoint.Enabled = append(profile.Plugins.MultiPoint.Enabled, config.Plugin{Name: name, Weight: 1})
	}
	factory := informers.NewSharedInformerFactory(kubernetes.NewForConfigOrDie(&rest.Config{Host: "http://in-memory.invalid"}), 0)
	f, err := frameworkruntime.NewFramework(t.Context(), registry, &profile, frameworkruntime.WithSnapshotSharedLister(snapshot), frameworkruntime.WithInformerFactory(factory))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestRecheckRefusesAPlaceThatWasSpoiltAfterThePlan(t *testing.T) {
	NewCommand()
	if !utilfeature.DefaultFeatureGate.Enabled(features.InterPodAffinityHostnameFastPath) {
		t.Error("each cycle of a pod with anti-affinity scans all pods")
	}
	cpus := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("8"), corev1.ResourcePods: resource.MustParse("9")}
	node := func(name, rack string) *corev1.Node {
		labels := map[string]string{corev1.LabelHostname: name, "rack": rack, "pool": "a"}
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}, Status: corev1.NodeStatus{Allocatable: cpus}}
	}
	pod := func(app, node, cpu string, shunned map[string]string) *corev1.Pod {
		p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team", UID: "uid", Labels: map[string]string{"app": app}}}
		requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}
		p.Spec = corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: requests}}}}
		anti := &corev1.PodAntiAffinity{}
		for app, key := range shunned {
			term := corev1.PodAffinityTerm{LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}, TopologyKey: key}
			anti.RequiredDuringSchedulingIgnoredDuringExecution = append(anti.RequiredDuringSchedulingIgnoredDuringExecution, term)
		}
		p.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: anti}
		return p
	}
	log, planned := klog.Background(), node("planned", "r1")
	ours := pod("ours", "", "4", map[string]string{"noisy": corev1.LabelHostname, "hot": "rack"})
	ours.Spec.NodeSelector = map[string]string{"pool": "a"}
	lands := func(p *corev1.Pod) func(kubecache.Cache) error {
		return func(c kubecache.Cache) error { return c.AddPod(log, p) }
	}
	changes := func(edit func(*corev1.Node)) func(kubecache.Cache) error {
		return func(c kubecache.Cache) error {
			changed := planned.DeepCopy()
			edit(changed)
			c.UpdateNode(log, planned, changed)
			return nil
		}
	}
	for name, c := range map[string]struct {
		happens func(kubecache.Cache) error
		want    string
	}{
		"a shunned pod lands on another node": {lands(pod("noisy", "neighbour", "1", nil)), ""},
		"a shunned pod lands on the node":     {lands(pod("noisy", "planned", "1", nil)), "didn't match pod anti-affinity"},
		"a shunned pod lands in the rack":     {lands(pod("hot", "neighbour", "1", nil)), "didn't match pod anti-affinity"},
		"a shunning pod lands on the node":    {lands(pod("shy", "planned", "1", map[string]string{"ours": corev1.LabelHostname})), "existing pods anti-affinity"},
		"a shunning pod lands in the rack":    {lands(pod("shy", "neighbour", "1", map[string]string{"ours": "rack"})), "existing pods anti-affinity"},
		"a pod takes the CPUs":                {lands(pod("big", "planned", "6", nil)), "Insufficient cpu"},
		"the node is cordoned":                {changes(func(n *corev1.Node) { n.Spec.Unschedulable = true }), "unschedulable"},
		"the node changes its pool":           {changes(func(n *corev1.Node) { n.Labels["pool"] = "b" }), "affinity/selector"},
		"the node is deleted":                 {func(c kubecache.Cache) error { return c.RemoveNode(log, planned) }, "is gone"},
	} {
		snapshot := kubecache.NewEmptySnapshot()
		profile, cache := realFilters(t, snapshot, "planned"), kubecache.New(t.Context(), nil, false, false)
		cache.AddNode(log, planned)
		cache.AddNode(log, node("neighbour", "r1"))
		if err := errors.Join(cache.UpdateSnapshot(log, snapshot), c.happens(cache), cache.UpdateSnapshot(log, snapshot)); err != nil {
			t.Fatal(err)
		}
		result, err := recheck(t.Context(), profile, framework.NewCycleState(), &framework.QueuedPodInfo{PodInfo: &framework.PodInfo{Pod: ours}})
		fit, refused := errors.AsType[*framework.FitError](err)
		switch {
		case c.want == "" && (err != nil || result.SuggestedHost != "planned"):
			t.Errorf("%s: the pod goes to %q with the error %v, want its planned node", name, result.SuggestedHost, err)
		case c.want != "" && (!refused || !strings.Contains(fit.Diagnosis.PreFilterMsg, c.want)):
			t.Errorf("%s: the error is %v, want a refusal with %q", name, err, c.want)
		}
	}
}
