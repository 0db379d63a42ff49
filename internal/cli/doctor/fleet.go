package doctor

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/kubectl/pkg/util/podutils"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	presentLabel = "nvidia.com/gpu.present"
	agentLabel   = "gangline.dev/agent"
	// startTime is longer than a sound agent takes to get ready.
	startTime = 2 * time.Minute
	// A kubelet reports its GPUs every ten seconds, so doctor waits for a new agent's GPUs to show.
	reportWait, reportPoll = 25 * time.Second, 2 * time.Second
)

// fleet is the nodes that have GPUs, or are said to.
type fleet struct {
	// namespace is Gangline's.
	namespace string
	nodes     []gpuNode
	// agents is nil if the cluster has no such DaemonSet.
	agents *appsv1.DaemonSet
	// noCRD is set where nothing can be known of the agents' work.
	noCRD bool
}

// gpuNode is a node with its GPUTopology and its agent's pod. Either may be nil.
type gpuNode struct {
	*corev1.Node
	topology *v1alpha1.GPUTopology
	agent    *corev1.Pod
	dra      published
	// avoided is set while the scheduler sends the node no pods, because its kubelet has rejected some.
	avoided bool
}

func (n gpuNode) ready() bool {
	return slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// offered counts the GPUs that the kubelet offers.
func (n gpuNode) offered() int {
	gpus := n.Status.Allocatable[v1alpha1.ResourceGPU]
	return int(gpus.Value())
}

// usable counts the GPUs that new pods can be sent to, whether or not they are free.
func (n gpuNode) usable() int {
	switch {
	case !n.ready() || n.Spec.Unschedulable || n.avoided:
		return 0
	case n.dra != nil && n.offered() == 0:
		return n.usableByDRA()
	case n.topology == nil:
		return n.offered()
	}
	return min(n.offered(), int(n.topology.Status.Healthy))
}

// agentStarts reports whether the agent's pod has only just been made, or stopped being ready.
func (n gpuNode) agentStarts() bool {
	if n.agent == nil || podutils.IsPodReady(n.agent) {
		return false
	}
	since := n.agent.CreationTimestamp
	for _, c := range n.agent.Status.Conditions {
		if c.Type == corev1.PodReady {
			since = c.LastTransitionTime
		}
	}
	return time.Since(since.Time) < startTime
}

// unreported is true while a working agent knows of something that the node does not show yet.
func (n gpuNode) unreported() bool {
	return n.ready() && n.agent != nil && podutils.IsPodReady(n.agent) && (n.topology == nil || n.unoffered() || n.leftToDRA() && n.offered() > 0)
}

// unoffered is true if the node has healthy GPUs, and neither the kubelet nor a DRA driver offers any.
func (n gpuNode) unoffered() bool {
	return n.offered() == 0 && n.dra == nil && n.topology.Status.Healthy > 0
}

// leftToDRA is true if the agent says that NVIDIA's DRA driver alone hands out the GPUs.
func (n gpuNode) leftToDRA() bool {
	plugins := meta.FindStatusCondition(n.topology.Status.Conditions, v1alpha1.ConditionPluginConflict)
	return plugins != nil && plugins.Reason == v1alpha1.ReasonDRADriver
}

func (e *exam) readSettledFleet(ctx context.Context) (f *fleet, err error) {
	began := time.Now()
	err = wait.PollUntilContextCancel(ctx, reportPoll, true, func(ctx context.Context) (bool, error) {
		f, err = e.readFleet(ctx)
		return err != nil || f.noCRD || !slices.ContainsFunc(f.nodes, gpuNode.unreported) || time.Since(began) > reportWait, err
	})
	return f, err
}

func (e *exam) readFleet(ctx context.Context) (*fleet, error) {
	var (
		nodes      corev1.NodeList
		topologies v1alpha1.GPUTopologyList
		agents     appsv1.DaemonSet
		queue      v1alpha1.GangQueue
	)
	if err := e.api.List(ctx, &nodes); err != nil {
		return nil, err
	}
	f := &fleet{namespace: e.namespace}
	if err := e.api.List(ctx, &topologies); meta.IsNoMatchError(err) {
		f.noCRD = true
	} else if err != nil {
		return nil, err
	}
	if found, err := e.get(ctx, e.namespace, agent, &agents); err != nil {
		return nil, err
	} else if found {
		f.agents = &agents
	}
	if _, err := e.get(ctx, "", v1alpha1.GangQueueName, &queue); err != nil && !meta.IsNoMatchError(err) {
		return nil, err
	}
	avoided := map[string]bool{}
	for _, use := range queue.Status.Nodes {
		avoided[use.Name] = use.Closed == "Avoided"
	}
	dra, err := e.readPublished(ctx)
	if err != nil {
		return nil, err
	}
	pods, err := e.podsOf(ctx, agent)
	topologyOf, agentOn := map[string]*v1alpha1.GPUTopology{}, map[string]*corev1.Pod{}
	for i := range topologies.Items {
		topologyOf[topologies.Items[i].Name] = &topologies.Items[i]
	}
	for i := range pods {
		agentOn[pods[i].Spec.NodeName] = &pods[i]
	}
	for i := range nodes.Items {
		node := &nodes.Items[i]
		n := gpuNode{node, topologyOf[node.Name], agentOn[node.Name], dra[node.Name], avoided[node.Name]}
		if capacity := node.Status.Capacity[v1alpha1.ResourceGPU]; n.topology != nil || n.dra != nil || !capacity.IsZero() || node.Labels[presentLabel] == "true" {
			f.nodes = append(f.nodes, n)
		}
	}
	return f, err
}
