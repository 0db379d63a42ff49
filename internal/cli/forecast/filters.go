package forecast

import (
	"cmp"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
)

var closures = map[string]string{"Cordoned": "cordoned", "NotReady": "not ready", "Avoided": "avoided after failures", "New": "new, and its GPUTopology is awaited"}

// listedNode is a node's entry in the GangQueue, and its place there.
type listedNode struct {
	*v1alpha1.NodeUse
	index int
}

// filters applies the rules that the GangQueue and a Sight can decide, and notes a doubt where they
// cannot. The scheduler's own are kube-scheduler's plugins, which this program cannot hold.
type filters struct {
	gang.NoFilters
	sight  Sight
	listed map[string]listedNode
	shapes map[string]*shape
	// tried is the load of the members that were planned, and of those that places are kept for.
	tried map[string]quota.Resources

	// The fields below are set by begin, for one try.
	job        *Job
	trial      trial
	holds      heededHolds
	neighbours *neighbours
	doubts     *doubts
}

// shape is what the members of one shape ask of a node.
type shape struct {
	demand *workload.Demand
	// resources names those that they request, without GPUs.
	resources []string
	// selects and tolerates are true if they have a selector or a node affinity, and tolerations of their own.
	selects, tolerates, hostPorts bool
	// countsGPUs is true if their containers ask for a number of GPUs.
	countsGPUs bool
}

func newShape(m *gang.Member) *shape {
	pod := podOf(m)
	s := &shape{demand: workload.NewDemand(pod, m.Charge), selects: len(pod.Spec.NodeSelector) > 0, hostPorts: workload.HasHostPorts(&pod.Spec)}
	s.countsGPUs = request.GPUs(&pod.Spec) > 0
	if a := pod.Spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		s.selects = true
	}
	s.tolerates = slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
		return t.Key != v1alpha1.ResourceGPU && t.Key != corev1.TaintNodeNotReady && t.Key != corev1.TaintNodeUnreachable
	})
	s.resources = slices.DeleteFunc(slices.Sorted(maps.Keys(m.Charge)), func(name string) bool {
		return name == quota.GPU || name == v1alpha1.ResourceGPUMemory
	})
	return s
}

func podOf(m *gang.Member) *corev1.Pod { return m.Pod.(*corev1.Pod) }

func (f *filters) begin(j *Job, t trial, holds heededHolds, met *doubts) {
	f.job, f.trial, f.holds, f.neighbours, f.doubts = j, t, holds, newNeighbours(j, f.sight.Nodes), met
}

func (f *filters) shapeOf(m *gang.Member) *shape {
	if f.shapes[m.Shape] == nil {
		f.shapes[m.Shape] = newShape(m)
	}
	return f.shapes[m.Shape]
}

func (f *filters) closure(name string) string {
	if use := f.listed[name]; use.NodeUse != nil {
		return closures[use.Closed]
	}
	return ""
}

// Capacity counts a node in doubt as eligible, so that nothing is wrongly said never to fit.
func (f *filters) Capacity(m *gang.Member, name string) (int, string) {
	n, refusal, doubt := f.eligible(m, name)
	f.doubts.add(doubt)
	return n, refusal
}

// Reopened gives the best case for a node that the caller cannot read.
func (f *filters) Reopened(m *gang.Member, name string) (int, string) {
	s, closure := f.shapeOf(m), f.closure(name)
	if f.wrongDelivery(m, f.listed[name]) != "" {
		return 0, ""
	}
	if node := f.sight.Nodes[name]; node != nil {
		if n, outage := s.demand.Reopened(node); outage != "" || closure == "" {
			return n, outage
		}
		n, _ := s.demand.Capacity(node)
		return n, closure
	}
	if closure == "" {
		return 0, ""
	}
	if s.selects {
		// The scheduler's pools have no closed nodes.
		f.doubts.add(doubtSelector)
	}
	return math.MaxInt32, closure
}

// eligible returns how many such members the node could take at most if it were empty.
func (f *filters) eligible(m *gang.Member, name string) (n int, refusal, doubt string) {
	s, node, use := f.shapeOf(m), f.sight.Nodes[name], f.listed[name]
	// The scheduler's pool is that of the pods with GPUs.
	pooled := f.job.pool != nil && m.Devices != (gang.Devices{})
	switch {
	case f.closure(name) != "":
		return 0, f.closure(name), ""
	case f.wrongDelivery(m, use) != "":
		return 0, f.wrongDelivery(m, use), ""
	case node != nil:
		if lacking := s.demand.Lacks(node); lacking != "" {
			return 0, "Insufficient " + lacking, ""
		}
		n, refusal = s.demand.Capacity(node)
		return n, refusal, ""
	case pooled && !f.job.pool.Has(use.index):
		return 0, "no match for the pod's node selector, node affinity or tolerations", ""
	case pooled:
	case use.Tainted && !s.tolerates:
		return 0, "untolerated taint", ""
	case s.selects:
		doubt = doubtSelector
	case use.Tainted:
		doubt = doubtTaints
	}
	if s.hostPorts {
		return 1, "", doubt
	}
	return math.MaxInt32, "", doubt
}

func (f *filters) Fits(m *gang.Member, name string) string {
	_, refusal, doubt := f.eligible(m, name)
	if refusal := cmp.Or(refusal, f.neighbours.refusal(m, name)); refusal != "" {
		return refusal
	}
	lacking, loadDoubt := f.lacks(m, name)
	switch {
	case f.trial.ended != nil:
		// It is not known how much the gangs that end would free.
		loadDoubt = ""
	case lacking == podCount:
		return "Too many pods"
	case lacking != "":
		return "Insufficient " + lacking
	}
	doubt = cmp.Or(doubt, loadDoubt, f.holds.doubtOn(name, m, f.trial.ended == nil && len(f.shapeOf(m).resources) > 0))
	f.doubts.add(doubt)
	if f.trial.atBest {
		return ""
	}
	return doubt
}

// lacks returns a resource of which a node has too little left for a member, or else any doubt of that.
func (f *filters) lacks(m *gang.Member, name string) (lacking, doubt string) {
	s, node, tried := f.shapeOf(m), f.sight.Nodes[name], f.tried[name]
	if node != nil {
		load := f.sight.Load[name]
		if load[podCount]+tried[podCount] >= node.Status.Allocatable.Pods().Value() {
			return podCount, ""
		}
		if lacking := s.demand.Lacks(node, load, tried); lacking != "" || f.sight.Load != nil {
			return lacking, ""
		}
	}
	use := f.listed[name]
	if use.NodeUse == nil || use.Left == nil {
		return "", doubtLoad
	}
	if tried[podCount] >= use.Left.Pods().Value() {
		return podCount, ""
	}
	for _, resource := range s.resources {
		left, published := use.Left[corev1.ResourceName(resource)]
		if !published {
			doubt = cmp.Or(doubt, doubtResource(resource))
		} else if accounting.Amount(resource, left)-tried[resource] < m.Charge[resource] {
			return resource, ""
		}
	}
	return "", doubt
}

// roomBesideEveryone reports whether a plan has its CPUs, memory and the like even if no other pod ends.
func (f *filters) roomBesideEveryone(p *gang.Plan) bool {
	room := true
	for _, a := range p.Assignments {
		lacking, doubt := f.lacks(a.Member, a.Node)
		_, besideHold := f.holds.unsized[a.Node]
		if lacking != "" || (doubt != "" || besideHold) && len(f.shapeOf(a.Member).resources) > 0 {
			room = false
		}
		addLoad(f.tried, a.Node, a.Member.Charge, 1)
	}
	for _, a := range p.Assignments {
		addLoad(f.tried, a.Node, a.Member.Charge, -1)
	}
	return room
}

func (f *filters) Apart(members []*gang.Member) *gang.Apart {
	return f.neighbours.apart(members, f.listed)
}

func (f *filters) Alike(members []*gang.Member) bool { return f.neighbours.alike(members) }

func (f *filters) Add(m *gang.Member, node string) {
	addLoad(f.tried, node, m.Charge, 1)
	f.neighbours.count(m, node, 1)
}

func (f *filters) Remove(m *gang.Member, node string) {
	addLoad(f.tried, node, m.Charge, -1)
	f.neighbours.count(m, node, -1)
}
