// Package gates opens the scheduling gate of other schedulers' pods once they fit their owners'
// quotas, and tells the others why they wait. Package gate decides; this one reads the pods and writes
// to the API. All but the writes run on the scheduling goroutine.
package gates

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/internal/scheduler/dra"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/internal/scheduler/watch"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/gate"
	"gangline.dev/gangline/pkg/gang/queue"
)

// decideEvery keeps a long line at the gate from slowing Gangline's own gangs.
const decideEvery = 250 * time.Millisecond

// Gates follows the pods that are behind the gate, or have passed it and have no node yet.
type Gates struct {
	cluster  *cluster.Cluster
	queue    *queue.Queue
	reporter *report.Reporter
	reasons  *report.Reasons
	gate     *gate.Gate
	claims   *claimants

	pods map[types.UID]*corev1.Pod
	// told has the jobs that have a reason.
	told map[string]gate.Wait
	// decided is when the gate last decided. Stale is true if anything has happened since.
	decided, due time.Time
	stale        bool
}

// New returns gates that charge to a cluster's ledger, and heed a queue's reservations.
func New(c *cluster.Cluster, q *queue.Queue, reporter *report.Reporter, catalog *dra.Catalog) *Gates {
	g := &Gates{cluster: c, queue: q, reporter: reporter, reasons: report.NewReasons(reporter), gate: gate.New(c.Ledger()), pods: map[types.UID]*corev1.Pod{}}
	g.claims = &claimants{gates: g, catalog: catalog, byUID: map[types.UID]*claimant{}}
	return g
}

// Absorb takes in news of pods. The cluster must know of the nodes in it already.
func (g *Gates) Absorb(n *watch.News, now time.Time) {
	g.stale = true
	anyModel := sync.OnceValue(g.allModels)
	for uid, pod := range n.Pods {
		switch {
		case pod != nil && request.AtGate(&pod.Spec) && pod.Spec.SchedulerName == v1alpha1.SchedulerName:
			// It was copied from another pod. The queue holds this one to its quota.
			g.reporter.OpenGate(pod)
		case pod != nil && (inLine(pod) || request.PassedGate(pod) || g.claims.awaitsAllocation(pod)):
			g.pods[uid] = pod
			if len(pod.Spec.ResourceClaims) > 0 {
				g.claims.add(pod)
			} else {
				g.gate.Set(describe(pod, anyModel), now)
			}
		case g.pods[uid] != nil:
			g.remove(uid)
		}
	}
	if g.claims.unpriced {
		g.claims.price(now)
	}
}

func (g *Gates) remove(uid types.UID) {
	delete(g.pods, uid)
	g.claims.remove(uid)
	if g.gate.Remove(string(uid)) {
		g.cluster.Changes.Open()
	}
}

// inLine reports whether a pod waits for nothing but its quota. Behind another gate it would be charged
// though no scheduler may bind it. Volcano opens its own gate only once that is the last.
func inLine(pod *corev1.Pod) bool {
	comesFirst := func(g corev1.PodSchedulingGate) bool {
		return g.Name != v1alpha1.GateQuota && !strings.Contains(g.Name, "volcano.sh/")
	}
	return pod.DeletionTimestamp == nil && request.AtGate(&pod.Spec) && !slices.ContainsFunc(pod.Spec.SchedulingGates, comesFirst)
}

// allModels names every model in the cluster, as a node with several models does.
func (g *Gates) allModels() string {
	models := map[string]bool{}
	for _, n := range g.cluster.Nodes.All() {
		models[n.Model] = true
	}
	return strings.Join(slices.Sorted(maps.Keys(models)), ", ")
}

func describe(pod *corev1.Pod, anyModel func() string) gate.Pod {
	p := gate.Pod{ID: string(pod.UID), Job: jobOf(pod), Created: watch.CreatedAt(pod), Passed: !request.AtGate(&pod.Spec)}
	p.Charge.User, p.Charge.Resources = accounting.Owner(pod), accounting.Requests(pod)
	p.Charge.Model = pod.Spec.NodeSelector[request.ModelLabel]
	if p.Charge.Model == "" {
		p.Charge.Model = anyModel()
	}
	return p
}

// jobOf goes by the names that Volcano, KAI, scheduler-plugins and YuniKorn give a gang, and else by the
// pod's controller. Two owners never share a job.
func jobOf(pod *corev1.Pod) string {
	name := cmp.Or(pod.Annotations["scheduling.k8s.io/group-name"], pod.Annotations["pod-group-name"], pod.Labels[request.PodGroupLabel], pod.Labels["applicationId"])
	if controller := metav1.GetControllerOfNoCopy(pod); name == "" && controller != nil {
		name = string(controller.UID)
	}
	if name == "" {
		return string(pod.UID)
	}
	return pod.Namespace + "/" + name + "/" + accounting.Owner(pod).Name
}

// Decide opens the gates that may be opened. It returns when to call it again, or zero if only news matters.
func (g *Gates) Decide(now time.Time) time.Time {
	switch {
	case len(g.pods)+len(g.told) == 0:
		return time.Time{}
	case g.stale:
		g.due = g.decided.Add(decideEvery)
	}
	if now.Before(g.due) {
		return g.due
	}
	g.claims.price(now)
	d := g.gate.Decide(now, g.queue.Outlook)
	for _, id := range d.Pass {
		pod := g.pods[types.UID(id)]
		if g.claims.pass(pod) {
			// Those that share a claim with it have become cheaper.
			d.Due = now.Add(decideEvery)
		}
		g.reporter.OpenGate(pod)
		g.reporter.Tell(report.PodReference(pod), corev1.EventTypeNormal, "QuotaGranted", explain.PassedGate(pod.Spec.SchedulerName))
	}
	for job := range g.told {
		if _, waits := d.Waits[job]; !waits {
			g.reasons.Forget(job)
		}
	}
	for job, wait := range d.Waits {
		g.tell(job, wait)
	}
	// A reservation may lapse and a budget's period may turn without any news.
	g.told, g.stale, g.decided, g.due = d.Waits, false, now, cmp.Or(d.Due, now.Add(10*time.Second))
	return g.due
}

func (g *Gates) tell(job string, wait gate.Wait) {
	m := report.Message{Cause: string(wait.Behind.Kind)}
	for _, id := range wait.Pods {
		m.Pods = append(m.Pods, g.pods[types.UID(id)])
	}
	m.Text = explain.AtGate(wait, m.Pods[0].Spec.SchedulerName)
	g.reasons.Set(job, m)
}
