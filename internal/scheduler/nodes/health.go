package nodes

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
)

const (
	// strikesToAvoid is how many times in a row a kubelet may reject pods before its node is avoided.
	strikesToAvoid = 3
	// mostDoublings bounds the wait that doubles with each further strike.
	mostDoublings = 5
	// rejectedPrefix begins the status of every pod that a kubelet did not admit, whatever the reason.
	rejectedPrefix = "Pod was rejected"
)

var nameLike = regexp.MustCompile(`[a-z0-9.-]+`)

// strikes is how a node's kubelet has treated the pods sent to it since one last started there.
type strikes struct {
	count int
	// sent has the pods since the last strike. A burst that meets one short outage is one strike.
	sent sets.Set[types.UID]
	// avoidedUntil is when the node gets another chance, and rejection is the last one in words.
	avoidedUntil time.Time
	rejection    string
}

func (k *strikes) refusal(now time.Time) string {
	return explain.Avoided(k.count, k.avoidedUntil, now, k.rejection)
}

// WasRejected reports whether a pod's kubelet did not admit it.
func WasRejected(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed && strings.HasPrefix(pod.Status.Message, rejectedPrefix)
}

// Sent notes that a pod is about to be bound to a node.
func (s *Set) Sent(pod types.UID, name string) {
	n := s.byName[name]
	if n == nil {
		return
	}
	if n.strikes.sent == nil {
		n.strikes.sent = sets.New[types.UID]()
	}
	n.strikes.sent.Insert(pod)
}

// Started clears the strikes of a running pod's node. One whose device plugin is broken still starts
// pods that have no GPUs, so those prove nothing.
func (s *Set) Started(pod *corev1.Pod) {
	n := s.byName[pod.Spec.NodeName]
	if n == nil || !n.strikes.sent.Has(pod.UID) {
		return
	}
	n.strikes.sent.Delete(pod.UID)
	if request.MayUseGPUs(&pod.Spec) || n.spec.Allocatable == 0 {
		n.strikes = strikes{}
	}
}

// Rejected counts a strike against the node that rejected a pod. If the node is avoided from now
// on, it returns until when.
func (s *Set) Rejected(pod *corev1.Pod, now time.Time) (avoidedUntil time.Time) {
	n := s.byName[pod.Spec.NodeName]
	if n == nil || n.object == nil || !n.strikes.sent.Has(pod.UID) || request.RefusedForItsSpec(pod) {
		return time.Time{}
	}
	k := &n.strikes
	k.sent, k.count = nil, k.count+1
	if k.count < strikesToAvoid || s.settings.AvoidFor == 0 {
		return time.Time{}
	}
	k.avoidedUntil = now.Add(s.settings.AvoidFor << min(k.count-strikesToAvoid, mostDoublings))
	k.rejection = publicRejection(pod)
	s.log.Info("Avoiding a node", "node", n.object.Name, "until", k.avoidedUntil, "rejection", pod.Status.Message)
	s.tell(n.reference(), corev1.EventTypeWarning, "Avoided", k.refusal(now))
	return k.avoidedUntil
}

// publicRejection says why a kubelet rejected a pod, for the node's events and for gangs of any
// namespace. A message that names the pod, its namespace or a container gives way to its one-word reason.
func publicRejection(pod *corev1.Pod) string {
	message := strings.TrimPrefix(pod.Status.Message, rejectedPrefix+": ")
	words := sets.New[string]()
	for _, word := range nameLike.FindAllString(message, -1) {
		words.Insert(strings.Trim(word, "."))
	}
	isNamed := func(c corev1.Container) bool { return words.Has(c.Name) }
	if words.HasAny(pod.Namespace, pod.Name) || slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), isNamed) {
		return cmp.Or(pod.Status.Reason, "see the scheduler's log")
	}
	return message
}

// Avoided says why a node gets no pods for now, or returns "".
func (s *Set) Avoided(name string, now time.Time) string {
	if _, silent := s.silent[name]; silent {
		return explain.Unreachable
	}
	if n := s.byName[name]; n != nil && now.Before(n.strikes.avoidedUntil) {
		return n.strikes.refusal(now)
	}
	return ""
}
