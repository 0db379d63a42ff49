package scheduler

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	kubecache "k8s.io/kubernetes/pkg/scheduler/backend/cache"

	"gangline.dev/gangline/internal/scheduler/filters"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/lifecycle"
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

// placeholder returns a member for a pod that does not exist. The name must tell it from all others.
func placeholder(like *corev1.Pod, name string, part workload.Member) *gang.Member {
	pod := *like
	pod.Name = lifecycle.PlaceholderID(name)
	pod.UID = types.UID(pod.Name)
	return workload.MemberOf(&pod, part)
}

// keep makes these the only places that are kept for a gang.
func (k *placeholders) keep(key string, holds []gang.Hold) {
	if len(holds)+len(k.shown[key]) == 0 {
		return
	}
	k.cluster.Keep(key, holds)
	kept := sets.New[string]()
	for _, h := range holds {
		for _, place := range h.Places {
			kept.Insert(place.Member.ID)
			k.show(place)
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
	pod := *filters.PodOf(place.Member)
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
