package scheduler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	schedulinglisters "k8s.io/client-go/listers/scheduling/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/pkg/quota"
)

const reasonPriorityNotAllowed = "PriorityNotAllowed"

// priorities says which priority each pod has a right to. It has the last word, since the webhook sees
// neither the pods that controllers make nor a later change of the quotas.
type priorities struct {
	ledger  *quota.Ledger
	classes schedulinglisters.PriorityClassLister
	// systemNamespaces have the cluster's own pods, which may name any class.
	systemNamespaces []string
}

// of implements workload.Census.PriorityOf.
func (ps *priorities) of(pod, owned *corev1.Pod) int32 {
	class, stated := pod.Spec.PriorityClassName, corev1helpers.PodPriority(pod)
	if class == "" && stated <= 0 || slices.Contains(ps.systemNamespaces, owned.Namespace) {
		return stated
	}
	return accounting.Priority(ps.ledger.PriorityClasses(accounting.Owner(owned)), class, stated, ps.byDefault)
}

func (ps *priorities) byDefault() int32 {
	// A lister's only error is for a selector.
	all, _ := ps.classes.List(labels.Everything())
	return accounting.DefaultPriority(all)
}

// tell has a gang's waiting pods, and their workload, know once if they do not get the priority that they name.
func (ps *priorities) tell(reporter *report.Reporter, g *gangState) {
	var told []*podState
	var text string
	for _, p := range g.waiting {
		if p.toldOfPriority || p.priority == corev1helpers.PodPriority(p.pod) {
			continue
		}
		p.toldOfPriority, told = true, append(told, p)
		text = explain.PriorityLowered(ps.ledger.Account(p.member.Owner), p.pod.Spec.PriorityClassName, ps.ledger.PriorityClasses(p.member.Owner), p.priority)
		reporter.Tell(report.PodReference(p.pod), corev1.EventTypeWarning, reasonPriorityNotAllowed, text)
	}
	if len(told) > 0 {
		reporter.Announce(g.message(text, told), corev1.EventTypeWarning, reasonPriorityNotAllowed)
	}
}

// reconsider follows a change of the quotas. A running gang keeps its terms.
func (ps *priorities) reconsider(all *gangs, pods map[types.UID]*podState) {
	for _, p := range pods {
		before := p.priority
		p.priority = ps.of(p.pod, p.pod)
		switch {
		case p.priority == before:
		case p.gang != nil:
			all.markStale(p.gang)
		case p.pod.Spec.NodeName != "" && all.cluster.Roster.Get(p.id()) != nil:
			all.cluster.Put(p.occupant())
		}
	}
}
