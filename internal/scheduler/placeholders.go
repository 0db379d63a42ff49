package scheduler

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	kubecache "k8s.io/kubernetes/pkg/scheduler/backend/cache"

	"gangline.dev/gangline/internal/scheduler/filters"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
)

// placeholders makes kept places real. The cluster keeps their GPUs and quota. Their CPUs, ports and
// the like are kept by pods that exist only in kube-scheduler's cache.
type placeholders struct {
	log     klog.Logger
	cluster *cluster.Cluster
	cache   kubecache.Cache
	// shown has the pods in the cache, by the key of their gang and then by ID.
	shown map[string]map[string]*corev1.Pod
}

func newPlaceholders(log klog.Logger, c *cluster.Cluster) *placeholders {
	return &placeholders{log: log, cluster: c, shown: map[string]map[string]*corev1.Pod{}}
}

// keep makes these the only places that are kept for a gang.
func (k *placeholders) keep(key string, holds []gang.Hold) {
	if len(holds)+len(k.shown[key]) == 0 {
		return
	}
	k.cluster.Keep(key, holds)
	places := 0
	for i := range holds {
		for _, place := range holds[i].Places {
			places++
			k.show(place)
		}
	}
	if len(k.shown[key]) == places {
		return
	}
	kept := make(sets.Set[string], places)
	for i := range holds {
		for _, place := range holds[i].Places {
			kept.Insert(place.Member.ID)
		}
	}
	for id := range k.shown[key] {
		if !kept.Has(id) {
			k.drop(key, id)
		}
	}
}

// show makes a place count for kube-scheduler's filters.
func (k *placeholders) show(place gang.Place) {
	key, id := place.Member.Gang, place.Member.ID
	if k.shown[key][id] != nil {
		return
	}
	pod := filters.CopyOfPod(place.Member)
	pod.Spec.NodeName = place.Node
	if err := k.cache.AssumePod(k.log, &pod); err != nil {
		k.log.Error(err, "Only the GPUs of a place can be kept", "placeholder", id, "node", place.Node)
	}
	if k.shown[key] == nil {
		k.shown[key] = map[string]*corev1.Pod{}
	}
	k.shown[key][id] = &pod
}

// drop frees a placeholder's place, if it has one.
func (k *placeholders) drop(key, id string) {
	k.cluster.Remove(id)
	pod := k.shown[key][id]
	if pod == nil {
		return
	}
	if err := k.cache.ForgetPod(k.log, pod); err != nil {
		k.log.Error(err, "A kept place could not be given up", "placeholder", id)
	}
	delete(k.shown[key], id)
	if len(k.shown[key]) == 0 {
		delete(k.shown, key)
	}
}
