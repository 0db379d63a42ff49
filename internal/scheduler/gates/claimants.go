package gates

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/claims"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/internal/scheduler/dra"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/pkg/gang/lifecycle"
)

// claimants prices the pods at the gate that have ResourceClaims. Their own scheduler chooses the devices,
// so each is charged the most that it could get.
type claimants struct {
	gates   *Gates
	catalog *dra.Catalog
	byUID   map[types.UID]*claimant
	// unpriced is true if a pod was found past the gate, and must be charged before anything is decided.
	unpriced bool
}

type claimant struct {
	pod *corev1.Pod
	// passed is true before the watch shows it, and told while the pod has a reason about its claims.
	passed, told bool
}

func (all *claimants) add(pod *corev1.Pod) {
	c := cmp.Or(all.byUID[pod.UID], &claimant{})
	if !c.passed && !request.AtGate(&pod.Spec) {
		c.passed, all.unpriced = true, true
	}
	c.pod, all.byUID[pod.UID] = pod, c
}

func (all *claimants) remove(uid types.UID) {
	if c := all.byUID[uid]; c != nil {
		all.tell(c, "")
		delete(all.byUID, uid)
	}
}

// pass notes that the gate lets a pod through, and reports whether that pod has claims.
func (all *claimants) pass(pod *corev1.Pod) bool {
	c := all.byUID[pod.UID]
	if c != nil {
		c.passed = true
	}
	return c != nil
}

// awaitsAllocation reports whether a pod that has passed is seen bound before its claims are seen reserved
// for it. Until they are, nothing else charges their GPUs.
func (all *claimants) awaitsAllocation(pod *corev1.Pod) bool {
	return all.byUID[pod.UID] != nil && pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil &&
		len(all.catalog.Claims.For(pod.UID)) < len(claims.RefsOf(pod))
}

// price tells the gate what each pod costs now. A shared claim is charged to one of those that have passed.
func (all *claimants) price(now time.Time) {
	g, paid := all.gates, map[types.NamespacedName]bool{}
	anyModel, largestNode := sync.OnceValue(g.allModels), sync.OnceValue(all.largestNode)
	for _, c := range slices.SortedFunc(maps.Values(all.byUID), passedFirst) {
		if c.pod.Spec.NodeName != "" && !all.awaitsAllocation(c.pod) {
			g.remove(c.pod.UID)
			continue
		}
		price, unready := all.priceOf(c, paid), all.unready(c)
		all.tell(c, unready)
		if unready != "" {
			g.gate.Remove(string(c.pod.UID))
			continue
		}
		if !request.UsesGPUs(&c.pod.Spec) && !all.catalog.ClaimsGPUs(c.pod.Namespace, c.pod) {
			// Its claims have turned out to be for other devices, so no quota applies to it.
			if !c.passed {
				g.reporter.OpenGate(c.pod)
			}
			c.passed = true
			continue
		}
		p := describe(c.pod, anyModel)
		p.Charge.Resources = accounting.WithGPUs(p.Charge.Resources, max(price.Least, min(price.Most, cmp.Or(largestNode(), price.Most))))
		g.gate.Set(p, now)
	}
	all.unpriced = false
}

func passedFirst(a, b *claimant) int {
	switch {
	case a.passed == b.passed:
		return cmp.Compare(a.pod.UID, b.pod.UID)
	case a.passed:
		return -1
	}
	return 1
}

// priceOf leaves out the claims that another pod pays for.
func (all *claimants) priceOf(c *claimant, paid map[types.NamespacedName]bool) (sum claims.Price) {
	for _, ref := range claims.RefsOf(c.pod) {
		name := types.NamespacedName{Namespace: c.pod.Namespace, Name: ref.Name}
		if ref.Shared() && paid[name] || slices.ContainsFunc(dra.PodsOf(all.catalog.Claim(name.Namespace, name.Name)), all.runs) {
			continue
		}
		sum, paid[name] = sum.Plus(ref.Price(c.pod.Namespace, all.catalog)), c.passed
	}
	return sum
}

// runs reports whether a pod is in the cluster, which then charges the claims that it has reserved.
func (all *claimants) runs(pod types.UID) bool {
	return all.gates.cluster.Roster.Get(string(pod)) != nil
}

// unready says why the price of a pod behind the gate is not certain yet. Only a claim that exists is: a
// template can be replaced until the claim is made.
func (all *claimants) unready(c *claimant) string {
	if c.passed {
		return ""
	}
	why := all.catalog.WishOf(c.pod, nil).Unready
	if why == "" && claims.PriceOf(c.pod.Namespace, c.pod, all.catalog).Unknown {
		return explain.ClassMissing
	}
	return why
}

func (all *claimants) tell(c *claimant, unready string) {
	key := "claims/" + string(c.pod.UID)
	if unready != "" {
		all.gates.reasons.Set(key, report.Message{Cause: string(lifecycle.TooFewPods), Pods: []*corev1.Pod{c.pod}, Text: explain.ClaimAtGate(unready, c.pod.Spec.SchedulerName)})
	} else if c.told {
		all.gates.reasons.Forget(key)
	}
	c.told = unready != ""
}

// largestNode returns the most GPUs that one pod can get, in thousandths, or 0 if no node has any.
func (all *claimants) largestNode() (most int64) {
	for _, n := range all.gates.cluster.Nodes.All() {
		most = max(most, int64(n.Installed())*1000)
	}
	return most
}
