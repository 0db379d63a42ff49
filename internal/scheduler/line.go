package scheduler

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/topology"
)

const (
	messagesShown = 300
	// busyDelay is how long the GangQueue may be put off while pods are being bound.
	busyDelay = 10 * time.Second
)

// line says when the GangQueue is due.
type line struct {
	changed   bool
	notBefore time.Time
	// dueSince is when it was first put off.
	dueSince time.Time
}

// publishLine hands the publisher a new view if one is due, or returns when to ask again.
func (s *scheduler) publishLine(now time.Time) time.Time {
	l := &s.line
	if !l.changed {
		return time.Time{}
	}
	if now.Before(l.notBefore) {
		return l.notBefore
	}
	if l.dueSince.IsZero() {
		l.dueSince = now
	}
	if at := l.dueSince.Add(busyDelay); s.attempts > 0 && now.Before(at) {
		return at
	}
	view := &v1alpha1.GangQueueStatus{Levels: s.levels, Waiting: s.waitingGangs(), Running: s.runningGangs()}
	view.WaitingGangs, view.RunningGangs = int32(len(view.Waiting)), int32(len(view.Running))
	s.addNodes(view, now)
	// The larger the view, the more each write costs the API server and everyone who watches.
	items := len(view.Waiting) + len(view.Running) + len(view.Nodes)
	*l = line{notBefore: now.Add(min(time.Second+time.Duration(items)*4*time.Millisecond, 30*time.Second))}
	s.takeCensus(view)
	s.publisher.offer(view)
	return time.Time{}
}

func (s *scheduler) summary(name string, pod *corev1.Pod, m *gang.Member) v1alpha1.GangSummary {
	_, name, _ = strings.Cut(name, "/")
	return v1alpha1.GangSummary{Namespace: pod.Namespace, Name: name, Owner: s.cluster.Ledger().Account(m.Owner), Priority: corev1helpers.PodPriority(pod)}
}

func count(sum *v1alpha1.GangSummary, m *gang.Member) {
	sum.Pods, sum.GPUs, sum.MemoryGiB = sum.Pods+1, sum.GPUs+int32(m.Devices.GPUs()), sum.MemoryGiB+int32(m.Devices.MemoryGiB)
}

func (s *scheduler) waitingGangs() (all []v1alpha1.WaitingGang) {
	inLine := map[string]bool{}
	for _, queued := range s.queue.Line() {
		g := s.gangs[queued.Key]
		if len(g.waiting) == 0 {
			continue
		}
		w := s.waitingGang(g)
		w.Position, w.Priority, w.Since = int32(len(all)+1), queued.Priority, metav1.NewTime(queued.Since)
		all, inLine[queued.Key] = append(all, w), true
	}
	for key, g := range s.gangs {
		if !inLine[key] && g.attempt == nil && len(g.waiting) > 0 {
			all = append(all, s.waitingGang(g))
		}
	}
	slices.SortFunc(all[len(inLine):], func(a, b v1alpha1.WaitingGang) int { return bySince(a.GangSummary, b.GangSummary) })
	for i := messagesShown; i < len(all); i++ {
		all[i].Message = ""
	}
	return all
}

func bySince(a, b v1alpha1.GangSummary) int {
	return cmp.Or(a.Since.Compare(b.Since.Time), strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
}

func (s *scheduler) waitingGang(g *gangState) v1alpha1.WaitingGang {
	first := g.waiting[0]
	w := v1alpha1.WaitingGang{GangSummary: s.summary(g.name, first.pod, first.member), Cause: g.why.cause, Message: g.why.message}
	w.Kind, w.Since = g.object.Kind, first.pod.CreationTimestamp
	for _, p := range g.waiting {
		count(&w.GangSummary, p.member)
	}
	if c := g.why.claim; c != nil {
		w.Reservation = &v1alpha1.Reservation{Nodes: c.Nodes, Start: timeOrNil(c.Start), Preempted: c.Evicted}
	}
	return w
}

func timeOrNil(t time.Time) *metav1.Time {
	if t.IsZero() {
		return nil
	}
	return &metav1.Time{Time: t}
}

func (s *scheduler) runningGangs() (all []v1alpha1.RunningGang) {
	type holding struct {
		v1alpha1.RunningGang
		whole  map[string]topology.Set
		shares map[string][]v1alpha1.GPUShare
	}
	holdings := map[string]*holding{}
	for o, gpus := range s.cluster.Occupants() {
		p, key := s.podOf(o.Member), cmp.Or(o.Member.Gang, o.Member.ID)
		h := holdings[key]
		if h == nil {
			h = &holding{RunningGang: s.runningGang(p)}
			holdings[key] = h
		}
		if count(&h.GangSummary, o.Member); o.Member.Devices.MemoryGiB > 0 {
			for i := range gpus.All() {
				put(&h.shares, o.Node, append(h.shares[o.Node], v1alpha1.GPUShare{GPU: int32(i), MemoryGiB: int32(o.Member.Devices.MemoryGiB)}))
			}
			gpus = 0
		}
		put(&h.whole, o.Node, h.whole[o.Node]|gpus)
	}
	for _, h := range holdings {
		for _, node := range slices.Sorted(maps.Keys(h.whole)) {
			slices.SortFunc(h.shares[node], func(a, b v1alpha1.GPUShare) int { return int(cmp.Or(a.GPU-b.GPU, a.MemoryGiB-b.MemoryGiB)) })
			h.Places = append(h.Places, v1alpha1.Place{Node: node, GPUs: indexes(h.whole[node]), Shares: h.shares[node]})
		}
		all = append(all, h.RunningGang)
	}
	slices.SortFunc(all, func(a, b v1alpha1.RunningGang) int {
		return cmp.Or(cmp.Compare(b.GPUs, a.GPUs), bySince(a.GangSummary, b.GangSummary))
	})
	return all
}

func (s *scheduler) runningGang(p *podState) (r v1alpha1.RunningGang) {
	g := p.gang
	if g == nil {
		r.GangSummary = s.summary("/"+p.pod.Name, p.pod, p.member)
		r.Foreign, r.Since = true, metav1.NewTime(boundAt(p.pod))
		return r
	}
	r.GangSummary = s.summary(g.name, p.pod, p.member)
	r.Kind, r.Priority, r.Since, r.Ends = g.object.Kind, g.tenure.Priority, metav1.NewTime(g.tenure.Started), timeOrNil(g.tenure.Ends)
	return r
}

func indexes(gpus topology.Set) (list []int32) {
	for i := range gpus.All() {
		list = append(list, int32(i))
	}
	return list
}

func (s *scheduler) addNodes(view *v1alpha1.GangQueueStatus, now time.Time) {
	for _, name := range slices.Sorted(maps.Keys(s.nodes)) {
		n := s.nodes[name]
		if n.node == nil || n.spec.Allocatable+len(n.spec.UUIDs) == 0 {
			continue
		}
		use := v1alpha1.NodeUse{
			Name: name, GPUs: int32(n.spec.Allocatable), FreeGPUs: int32(s.cluster.FreeCount(name)), Free: indexes(s.cluster.Free(name)),
			Clique: n.spec.Clique, Domains: n.spec.Domains, MaxShares: int32(n.spec.MaxShares),
		}
		for len(use.Domains) > 0 && use.Domains[len(use.Domains)-1] == "" {
			use.Domains = use.Domains[:len(use.Domains)-1]
		}
		switch {
		case n.node.Spec.Unschedulable:
			use.Closed = "Cordoned"
		case slices.ContainsFunc(n.node.Spec.Taints, func(t corev1.Taint) bool {
			return t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable
		}):
			use.Closed = "NotReady"
		case n.avoided(now):
			use.Closed = "Avoided"
		}
		view.Nodes = append(view.Nodes, use)
		view.GPUNodes, view.GPUs, view.FreeGPUs = view.GPUNodes+1, view.GPUs+use.GPUs, view.FreeGPUs+use.FreeGPUs
	}
}
