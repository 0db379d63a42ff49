// Package cluster is the agent's side of the API server: this node's pods, its GPUTopology and
// GPUUsage, and events. Nothing in it may hold up the kubelet for long, since pods start without the API server.
package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	component      = "gangline-agent"
	topologies     = "gputopologies"
	requestTimeout = 3 * time.Second
	patchTries     = 3
	patchPause     = 200 * time.Millisecond
	syncPause      = 10 * time.Millisecond
	syncTimeout    = 2 * time.Second
)

// Cluster is the API server as one node sees it. Its methods may be called from any goroutine.
type Cluster struct {
	// DRA has the node's slices and claims.
	DRA *DRA

	node     string
	log      *slog.Logger
	core     coreclient.CoreV1Interface
	gangline rest.Interface
	recorder record.EventRecorder

	livePods              fields.Selector
	pods, topology, nodes cache.SharedInformer
	// changed has a token when a pod, a slice or the GPUTopology has changed.
	changed chan struct{}
	// reported is the GPUUsage that was last written, or nil after a failure. Only Report uses it.
	reported *v1alpha1.GPUUsage
}

// Connect starts to watch the Node, its pods, its slices and its GPUTopology until ctx ends. It does not wait for
// the API server.
func Connect(ctx context.Context, config *rest.Config, node string, log *slog.Logger) (*Cluster, error) {
	scheme := runtime.NewScheme()
	if err := (&runtime.SchemeBuilder{corev1.AddToScheme, v1alpha1.AddToScheme}).AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.AddUserAgent(rest.CopyConfig(config), component)
	// The kubelet's own limit on pod-resources is 100 calls a second, and each may need one of ours.
	config.QPS, config.Burst = 150, 300
	custom := rest.CopyConfig(config)
	custom.APIPath, custom.GroupVersion = "/apis", &v1alpha1.GroupVersion
	custom.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()

	core, coreErr := coreclient.NewForConfig(config)
	resources, resourcesErr := resourceclient.NewForConfig(config)
	gangline, ganglineErr := rest.RESTClientFor(custom)
	if err := errors.Join(coreErr, resourcesErr, ganglineErr); err != nil {
		return nil, err
	}
	c := &Cluster{DRA: newDRA(resources, node), node: node, log: log, core: core, gangline: gangline, changed: make(chan struct{}, 1)}
	events := record.NewBroadcaster(record.WithContext(ctx))
	events.StartRecordingToSink(&coreclient.EventSinkImpl{Interface: c.core.Events("")})
	c.recorder = events.NewRecorder(scheme, corev1.EventSource{Component: component, Host: node})

	c.livePods = fields.AndSelectors(fields.OneTermEqualSelector("spec.nodeName", node),
		fields.OneTermNotEqualSelector("status.phase", string(corev1.PodSucceeded)),
		fields.OneTermNotEqualSelector("status.phase", string(corev1.PodFailed)))
	c.pods = cache.NewSharedInformer(cache.NewListWatchFromClient(c.core.RESTClient(), "pods", "", c.livePods), &corev1.Pod{}, 0)
	named := fields.OneTermEqualSelector("metadata.name", node)
	c.topology = cache.NewSharedInformer(cache.NewListWatchFromClient(c.gangline, topologies, "", named), &v1alpha1.GPUTopology{}, 0)
	c.nodes = cache.NewSharedInformer(cache.NewListWatchFromClient(c.core.RESTClient(), "nodes", "", named), &corev1.Node{}, 0)
	go c.nodes.RunWithContext(ctx)
	for _, informer := range []cache.SharedInformer{c.pods, c.topology, c.DRA.slices} {
		if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: c.wake, DeleteFunc: c.wake, UpdateFunc: func(_, object any) { c.wake(object) },
		}); err != nil {
			return nil, err
		}
		go informer.RunWithContext(ctx)
	}
	return c, nil
}

// AwaitWatches gives the watches a moment to fill. It then returns even if they have not,
// because pods must start while the API server is away.
func (c *Cluster) AwaitWatches(ctx context.Context) {
	_ = wait.PollUntilContextTimeout(ctx, syncPause, syncTimeout, true, func(context.Context) (bool, error) {
		return c.synced() && c.nodes.HasSynced() && c.DRA.slices.HasSynced(), nil
	})
}

func (c *Cluster) synced() bool { return c.pods.HasSynced() && c.topology.HasSynced() }

// NodeLabels returns the Node's labels, or none while they are not known. They must not be changed.
func (c *Cluster) NodeLabels() map[string]string {
	if object, ok, _ := c.nodes.GetStore().GetByKey(c.node); ok {
		return object.(*corev1.Node).Labels
	}
	return nil
}

func (c *Cluster) wake(any) {
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

// Pods returns the unfinished pods that are bound to this node. It asks the API server, because the
// watch may lag behind the kubelet's, and settles for the watch when that fails.
func (c *Cluster) Pods(ctx context.Context) ([]*corev1.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	list, err := c.core.Pods("").List(ctx, metav1.ListOptions{FieldSelector: c.livePods.String()})
	if err != nil {
		if c.pods.HasSynced() {
			return c.watchedPods(), nil
		}
		return nil, fmt.Errorf("listing the node's pods: %w", err)
	}
	pods := make([]*corev1.Pod, len(list.Items))
	for i := range list.Items {
		pods[i] = &list.Items[i]
	}
	return pods, nil
}

// BoundPods returns all pods of this node, finished or not, as the API server has them now.
func (c *Cluster) BoundPods(ctx context.Context) ([]corev1.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	list, err := c.core.Pods("").List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", c.node).String()})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

func (c *Cluster) watchedPods() []*corev1.Pod {
	var pods []*corev1.Pod
	for _, object := range c.pods.GetStore().List() {
		pods = append(pods, object.(*corev1.Pod))
	}
	return pods
}

// Assign replaces the GPUs and the placement that a pod records.
func (c *Cluster) Assign(ctx context.Context, pod *corev1.Pod, uuids []string, placement string) error {
	// The UID makes the patch fail on a later pod of the same name.
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{
		"uid":         pod.UID,
		"annotations": map[string]string{v1alpha1.AnnotationGPUs: strings.Join(uuids, ","), v1alpha1.AnnotationPlacement: placement},
	}})
	if err != nil {
		return err
	}
	for try := 1; ; try++ {
		attempt, cancel := context.WithTimeout(ctx, requestTimeout)
		_, err = c.core.Pods(pod.Namespace).Patch(attempt, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		cancel()
		if err == nil || try == patchTries || apierrors.IsNotFound(err) || apierrors.IsInvalid(err) || apierrors.IsForbidden(err) {
			return err
		}
		time.Sleep(patchPause)
	}
}

// Warn shows a warning among a pod's events.
func (c *Cluster) Warn(pod *corev1.Pod, reason, message string) {
	c.log.Warn(message, "pod", pod.Namespace+"/"+pod.Name)
	c.recorder.Event(pod, corev1.EventTypeWarning, reason, message)
}
