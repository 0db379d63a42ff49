package scheduler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/interpodaffinity"
)

// checkTwins applies anti-affinity by hostname to the other nodes that have a node's hostname label.
// InterPodAffinity's fast path takes that label to be unique, which nothing in Kubernetes ensures.
func (p plugin) checkTwins(log klog.Logger, pod *corev1.Pod, node string) *fwk.Status {
	twins := p.nodes.Twins(node)
	if len(twins) == 0 {
		return nil
	}
	handle := p.binder.framework
	namespaces := handle.SharedInformerFactory().Core().V1().Namespaces().Lister()
	shuns := func(by fwk.PodInfo, other *corev1.Pod) bool {
		return slices.ContainsFunc(by.GetRequiredAntiAffinityTerms(), func(term fwk.AffinityTerm) bool {
			return term.TopologyKey == corev1.LabelHostname && term.Matches(other, interpodaffinity.GetNamespaceLabelsSnapshot(log, other.Namespace, namespaces))
		})
	}
	incoming, err := framework.NewPodInfo(pod)
	if err != nil {
		return refuse(err.Error())
	}
	for _, twin := range twins {
		info, err := handle.SnapshotSharedLister().NodeInfos().Get(twin)
		if err != nil {
			continue
		}
		for _, there := range info.GetPods() {
			if shuns(incoming, there.GetPod()) {
				return fwk.NewStatus(fwk.Unschedulable, interpodaffinity.ErrReasonAntiAffinityRulesNotMatch)
			}
			if shuns(there, pod) {
				return fwk.NewStatus(fwk.Unschedulable, interpodaffinity.ErrReasonExistingAntiAffinityRulesNotMatch)
			}
		}
	}
	return nil
}
