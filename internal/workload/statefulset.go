package workload

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const appsAPI = "apps/v1"

// statefulSet makes a gang of a Parallel StatefulSet. An ordered one makes each pod only when the
// last is ready, so it is a staged gang, and only on request.
func statefulSet(pod *corev1.Pod, l lineage, objects Objects) (*Member, error) {
	if !l.parent.is(appsAPI, "StatefulSet") {
		return nil, nil
	}
	set, err := l.parent.get(objects)
	if err != nil {
		return nil, err
	}
	gang := l.parent.plainGang(func(set *unstructured.Unstructured, c Census) layout {
		r := replicatedRole(field[fields](set.Object, "spec"))
		r.done = oldPodsElsewhere(field[fields](set.Object, "status"), c)
		return layout{roles: roles{r}, rollout: stalledUpdate(set, c)}
	})
	gang.onRequest = replicatedRole(field[fields](set.Object, "spec")).staged
	return &Member{Gang: gang, Rank: max(0, ordinal(pod.Name)-number(set.Object, 0, "spec", "ordinals", "start")), hasRank: true}, nil
}

// replicatedRole reads a StatefulSet, or the like spec of a Deployment. Only the policy Parallel
// promises that all pods are made at once.
func replicatedRole(spec fields) role {
	return role{template: field[fields](spec, "template"), pods: number(spec, 1, "replicas"), staged: spec["podManagementPolicy"] != string(appsv1.ParallelPodManagement)}
}

// oldPodsElsewhere counts the pods that a rolling update has yet to bring into the gang, as when it
// changes schedulerName. The update replaces them only after the new pods run, so the new pods must
// not wait for them.
func oldPodsElsewhere(status fields, c Census) int {
	old := field[string](status, "currentRevision")
	if old == field[string](status, "updateRevision") {
		return 0
	}
	count := number(status, 0, "currentReplicas")
	for _, p := range c.Active {
		if p.Labels[appsv1.StatefulSetRevisionLabel] == old {
			count--
		}
	}
	return max(0, count)
}

// stalledUpdate returns the waiting pods that an update has yet to replace, or nil if there are none.
// A StatefulSet may replace a pod only while all others run, and a gang's pods run only together.
func stalledUpdate(set *unstructured.Unstructured, c Census) *Rollout {
	status, strategy := field[fields](set.Object, "status"), field[fields](set.Object, "spec", "updateStrategy")
	newest := field[string](status, "updateRevision")
	if newest == "" || field[int64](status, "observedGeneration") != set.GetGeneration() {
		return nil
	}
	r := &Rollout{Kind: set.GetKind(), Name: set.GetName()}
	// Without the field rollingUpdate, a pod may be made again from the old template.
	r.Replaceable = strategy["type"] == string(appsv1.RollingUpdateStatefulSetStrategyType) && strategy["rollingUpdate"] != nil
	for _, p := range c.Active {
		revision := p.Labels[appsv1.StatefulSetRevisionLabel]
		waits := p.Spec.NodeName == "" && !c.Binding.Has(p.UID)
		if waits && revision != "" && revision != newest && p.Rank >= number(strategy, 0, "rollingUpdate", "partition") {
			r.Outdated = append(r.Outdated, p.UID)
		}
	}
	if len(r.Outdated) == 0 {
		return nil
	}
	return r
}
