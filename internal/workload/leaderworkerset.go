package workload

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

const (
	lwsAPI = "leaderworkerset.x-k8s.io/v1"

	lwsNameLabel      = "leaderworkerset.sigs.k8s.io/name"
	lwsIndexLabel     = "leaderworkerset.sigs.k8s.io/worker-index"
	lwsSizeAnnotation = "leaderworkerset.sigs.k8s.io/size"
	// With this annotation the workers are made only once their leader has a node.
	lwsExclusive = "leaderworkerset.sigs.k8s.io/exclusive-topology"
)

// leaderWorkerSet makes a gang of each leader and its workers. Their StatefulSet belongs to the
// leader's pod, so its UID tells a group from the one that it replaces.
func leaderWorkerSet(pod *corev1.Pod, l lineage, objects Objects) (*Member, error) {
	ref := Ref{lwsAPI, "LeaderWorkerSet", pod.Namespace, pod.Labels[lwsNameLabel]}
	if ref.Name == "" || !l.parent.is(appsAPI, "StatefulSet") {
		return nil, nil
	}
	m, leader := &Member{Role: "leader", hasRank: true}, owner{Ref{"v1", "Pod", pod.Namespace, pod.Name}, pod.UID}
	if pod.Labels[lwsIndexLabel] != "0" {
		workers, err := l.parent.get(objects)
		if err != nil {
			return nil, err
		}
		leader = ownerOf(workers)
		if !leader.is("v1", "Pod") {
			return nil, nil
		}
		m.Role, m.Rank = "worker", index(pod.Labels[lwsIndexLabel])
	}
	// A group keeps the size that it was made with while a new one is rolled out.
	size := index(pod.Annotations[lwsSizeAnnotation])
	m.Gang = leader.gang(func(objects Objects, _ Census) (layout, error) { return readGroup(objects, ref, size) })
	m.Gang.Key, m.Gang.Series = "leader/"+m.Gang.Key, "leader/"+m.Gang.Name
	return m, nil
}

func readGroup(objects Objects, ref Ref, size int) (layout, error) {
	set, err := objects.Get(ref)
	if err != nil {
		return layout{}, err
	}
	if set == nil {
		return layout{}, fmt.Errorf("its %s %s is not found", ref.Kind, ref.Name)
	}
	return layout{object: reference(set), roles: leaderAndWorkers(set.Object, size)}, halted(set)
}

// leaderAndWorkers reads one group of a set. With a size of 0 it has the size that new groups get.
func leaderAndWorkers(set fields, size int) roles {
	group := field[fields](set, "spec", "leaderWorkerTemplate")
	if size == 0 {
		size = number(group, 1, "size")
	}
	leader := role{name: "leader", template: field[fields](group, "leaderTemplate"), pods: 1}
	workers := role{name: "worker", template: field[fields](group, "workerTemplate"), pods: max(0, size-1)}
	if leader.template == nil {
		leader.template = workers.template
	}
	workers.staged = field[string](set, "spec", "startupPolicy") == "LeaderReady" ||
		field[any](set, "metadata", "annotations", lwsExclusive) != nil
	return roles{leader, workers}
}
