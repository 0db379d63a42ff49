package provision

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/gang"
)

const (
	// mostPodSets is the API's limit. It has none on the pods of a set.
	mostPodSets = 32
	// longestStem leaves room for a hash in a name that fits a label's value.
	longestStem = 40
)

// consuming has the annotations, the current one and its forerunner, by which a pod says that someone has
// made a request for it. cluster-autoscaler buys nothing for such a pod.
var consuming = []string{"autoscaling.x-k8s.io/consume-provisioning-request", "cluster-autoscaler.kubernetes.io/consume-provisioning-request"}

// Order is the nodes that one gang needs. It never changes.
type Order struct {
	// id names its request. It is made from all that the request says, whose spec cannot be changed: so
	// a gang that changes gets another request, and a new leader knows those that still hold.
	id types.NamespacedName
	// owner gets the events, and takes the request with it if it goes while Gangline is not running.
	owner corev1.ObjectReference
	since time.Time
	sets  []podSet
}

// podSet is a number of pods that ask the same of a node.
type podSet struct {
	like  *corev1.Pod
	count int
}

// Gang is one that more nodes would start.
type Gang struct {
	Key, Name string
	// Owner is its workload, or else one of its pods.
	Owner corev1.ObjectReference
	// Since is when it began to wait.
	Since time.Time
	// Members are all that are to start, since the autoscaler itself counts the room that is free. Their Pods are pods.
	Members []*gang.Member
}

// NewOrder returns a gang's order, or nil if its pods had better speak for themselves.
func (s Settings) NewOrder(g Gang) *Order {
	sets := map[string]*podSet{}
	for _, m := range g.Members {
		pod := m.Pod.(*corev1.Pod)
		if speaksForItself(pod) {
			return nil
		}
		key := fmt.Sprintf("%x %d %d %q", m.Shape, m.Devices.Count, m.Devices.MemoryGiB, claimNames(pod))
		if sets[key] == nil {
			sets[key] = &podSet{like: pod}
		}
		sets[key].count++
		if len(sets) > mostPodSets {
			return nil
		}
	}
	if len(sets) == 0 {
		return nil
	}
	o := &Order{owner: g.Owner, since: g.Since}
	said := fmt.Appendf(nil, "%q %q %q %q", g.Key, g.Owner.UID, s.Class, s.Parameters)
	for _, key := range slices.Sorted(maps.Keys(sets)) {
		o.sets = append(o.sets, *sets[key])
		said = fmt.Appendf(said, " %s %d", key, sets[key].count)
	}
	sum := sha256.Sum256(said)
	o.id = types.NamespacedName{Namespace: g.Owner.Namespace, Name: fmt.Sprintf("%s-%x", stemOf(g.Name), sum[:6])}
	return o
}

// speaksForItself is true for a pod that did not name Gangline, for one that has another's request, and for
// one with ResourceClaims, which the pods that an autoscaler makes up from a template would lack.
func speaksForItself(pod *corev1.Pod) bool {
	return request.Routed(pod.Annotations) || len(pod.Spec.ResourceClaims) > 0 ||
		slices.ContainsFunc(consuming, func(key string) bool { return pod.Annotations[key] != "" })
}

func claimNames(pod *corev1.Pod) (names []string) {
	for _, v := range pod.Spec.Volumes {
		if v.PersistentVolumeClaim != nil {
			names = append(names, v.PersistentVolumeClaim.ClaimName)
		}
	}
	return names
}

// stemOf returns as much of a gang's name as may begin an object's.
func stemOf(name string) string {
	stem := path.Base(name)
	stem = strings.TrimRight(stem[:min(len(stem), longestStem)], "-")
	if len(validation.IsDNS1123Label(stem)) > 0 {
		return "gang"
	}
	return stem
}

func (o *Order) pods() (n int) {
	for _, set := range o.sets {
		n += set.count
	}
	return n
}
