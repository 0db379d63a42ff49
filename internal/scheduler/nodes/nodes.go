// Package nodes joins each Node to its GPUTopology, describes the two to the planner's cluster, and
// remembers how the node has treated the pods that were sent to it. It knows nothing of gangs.
package nodes

import (
	"maps"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/outage"
	"gangline.dev/gangline/pkg/topology"
)

// Settings say how nodes are read and judged.
type Settings struct {
	// LevelLabels has, for each level of the network, the labels that may name a node's domain.
	LevelLabels [][]string
	// CliqueLabels name a node's multi-node NVLink domain where its agent reports none.
	CliqueLabels []string
	// AvoidFor is how long a node that keeps rejecting pods is first avoided.
	AvoidFor time.Duration
	// UnreachableFor is how long a node is silent before its pods are given up. Zero is for ever.
	UnreachableFor time.Duration
	// TopologyWait is how long a new node's GPUs wait for its GPUTopology.
	TopologyWait time.Duration
}

// Teller records an event.
type Teller func(object corev1.ObjectReference, kind, reason, text string)

// Set is all the nodes. It belongs to the scheduling goroutine.
type Set struct {
	log      klog.Logger
	settings Settings
	cluster  *cluster.Cluster
	tell     Teller
	wirings  wirings
	byName   map[string]*node
	// silent has the nodes that cannot be reached.
	silent    map[string]outage.Silence
	hostnames hostnames
	// awaited has the new nodes whose GPUTopology is waited for.
	awaited map[string]*node
	// servesCounts is true if DRA also serves pods that ask for a number of GPUs.
	servesCounts bool
}

// node is a Node and its GPUTopology, either of which may be missing.
type node struct {
	object    *corev1.Node
	topology  *v1alpha1.GPUTopology
	wiring    *topology.Wiring
	claimable claimable
	// failed has the GPUs on which no work goes on.
	failed []v1alpha1.GPUFault
	// spec is what the cluster was last told.
	spec    cluster.Node
	strikes strikes
	arrival arrival
	// badMaxShares is the unreadable label that the Node was last told of.
	badMaxShares *string
}

// Changes are those that matter to the pods on some nodes.
type Changes struct {
	// Holders lists the pods whose GPUs an agent has named, or no longer names.
	Holders []types.UID
	// Faults has the new faults of each node.
	Faults map[string][]Fault
	// Troubled has the nodes for which TroubleWith may give another answer.
	Troubled map[string]bool
}

// NewSet returns a set that keeps the cluster's nodes up to date.
func NewSet(log klog.Logger, settings Settings, c *cluster.Cluster, tell Teller) *Set {
	return &Set{
		log: log, settings: settings, cluster: c, tell: tell, awaited: map[string]*node{},
		byName: map[string]*node{}, silent: map[string]outage.Silence{}, hostnames: hostnames{nodes: map[string][]string{}},
	}
}

// Absorb takes in the latest state of some objects, which is nil for those that are gone.
func (s *Set) Absorb(objects map[string]*corev1.Node, topologies map[string]*v1alpha1.GPUTopology, now time.Time) Changes {
	changes := Changes{Faults: map[string][]Fault{}, Troubled: map[string]bool{}}
	for name, t := range topologies {
		n := s.ensure(name)
		for _, h := range slices.Concat(holdersOf(n.topology), holdersOf(t)) {
			changes.Holders = append(changes.Holders, h.UID)
		}
		if faults := newFaults(n.topology, t); len(faults) > 0 {
			changes.Faults[name] = faults
		}
		if failed := failedGPUs(t); !slices.Equal(failed, n.failed) {
			n.failed, changes.Troubled[name] = failed, true
		}
		n.topology, n.wiring = t, s.wiringOf(t)
		s.sync(name, n)
	}
	for name, object := range objects {
		n := s.ensure(name)
		if s.noteReach(name, object, now) || (object == nil) != (n.object == nil) {
			changes.Troubled[name] = true
		}
		s.hostnames.move(name, hostnameOf(n.object), hostnameOf(object))
		n.object = object
		s.sync(name, n)
	}
	if len(changes.Troubled) > 0 {
		for _, name := range outage.Judge(s.silent, len(s.cluster.Nodes.All()), now) {
			changes.Troubled[name] = true
		}
	}
	return changes
}

func (s *Set) ensure(name string) *node {
	if s.byName[name] == nil {
		s.byName[name] = &node{}
	}
	return s.byName[name]
}

func (s *Set) wiringOf(t *v1alpha1.GPUTopology) *topology.Wiring {
	if t == nil || len(t.Spec.GPUs) == 0 {
		return nil
	}
	wiring, err := s.wirings.of(&t.Spec)
	if err != nil {
		s.log.Error(err, "A GPUTopology cannot be read, so its node's GPUs are used by count", "node", t.Name)
		return nil
	}
	return wiring
}

func (s *Set) sync(name string, n *node) {
	if n.object == nil {
		s.cluster.RemoveNode(name)
		n.spec = cluster.Node{}
		delete(s.awaited, name)
		if n.topology == nil && n.claimable.published == nil {
			delete(s.byName, name)
		}
		return
	}
	// Most updates of a node are heartbeats, which must not set the whole queue going.
	spec := n.describe(s.settings, s.tell)
	n.addDevices(&spec, s.servesCounts)
	spec.Awaited = s.awaits(name, n, spec.Allocatable, time.Now())
	a, b := spec, n.spec
	a.Wiring, b.Wiring, a.Inventory, b.Inventory = nil, nil, nil, nil
	if spec.Wiring != n.spec.Wiring || spec.Inventory != n.spec.Inventory || !reflect.DeepEqual(a, b) {
		n.spec = spec
		s.cluster.SetNode(spec)
	}
}

// Wiring returns a node's wiring, or nil if it is not known.
func (s *Set) Wiring(name string) *topology.Wiring {
	if n := s.byName[name]; n != nil {
		return n.wiring
	}
	return nil
}

func (n *node) hasTaint(key string) bool {
	return slices.ContainsFunc(n.object.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
}

func (n *node) reference() corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: n.object.Name, UID: n.object.UID}
}

// GPUsOf returns a bound pod's GPUs. The agent's word on them beats the scheduler's.
func (s *Set) GPUsOf(pod *corev1.Pod) []string {
	if n := s.byName[pod.Spec.NodeName]; n != nil {
		for _, h := range holdersOf(n.topology) {
			if h.UID == pod.UID && h.GPUs != nil {
				return h.GPUs
			}
		}
	}
	return request.Assigned(pod)
}

func holdersOf(t *v1alpha1.GPUTopology) []v1alpha1.GPUHolder {
	if t == nil {
		return nil
	}
	return t.Status.Holders
}

// Uses describes the nodes that have GPUs, by name.
func (s *Set) Uses(now time.Time) (uses []v1alpha1.NodeUse) {
	for _, name := range slices.Sorted(maps.Keys(s.byName)) {
		n := s.byName[name]
		if n.object == nil || n.spec.Allocatable+len(n.spec.UUIDs) == 0 {
			continue
		}
		use := v1alpha1.NodeUse{
			Name: name, GPUs: int32(n.spec.Allocatable), FreeGPUs: int32(s.cluster.FreeCount(name)), Free: Indexes(s.cluster.Free(name)),
			Clique: n.spec.Clique, Domains: n.spec.Domains, MaxShares: int32(n.spec.MaxShares),
		}
		n.addDelivery(&use)
		for len(use.Domains) > 0 && use.Domains[len(use.Domains)-1] == "" {
			use.Domains = use.Domains[:len(use.Domains)-1]
		}
		switch {
		case n.object.Spec.Unschedulable:
			use.Closed = "Cordoned"
		case n.hasTaint(corev1.TaintNodeNotReady) || n.hasTaint(corev1.TaintNodeUnreachable):
			use.Closed = "NotReady"
		case s.Avoided(name, now) != "":
			use.Closed = "Avoided"
		case n.spec.Awaited:
			use.Closed = "New"
		}
		use.Tainted = slices.ContainsFunc(n.object.Spec.Taints, func(t corev1.Taint) bool {
			return t.Effect != corev1.TaintEffectPreferNoSchedule && t.Key != v1alpha1.ResourceGPU
		})
		uses = append(uses, use)
	}
	return uses
}

// Indexes lists a set of GPUs as the API does.
func Indexes(gpus topology.Set) (list []int32) {
	for i := range gpus.All() {
		list = append(list, int32(i))
	}
	return list
}
