// Package watch tells the scheduling goroutine what has changed in the cluster. Informers and binds
// post to an inbox from any goroutine, and the scheduler takes all the news at once. The package
// does not interpret what it passes on.
package watch

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/people"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// News is what has happened since the scheduling goroutine last looked. Each map has an object's
// latest state, or nil if it is gone.
type News struct {
	// Pods has unfinished pods that use Gangline, GPUs or ResourceClaims, and Finished has Gangline's pods that ended.
	Pods, Finished map[types.UID]*corev1.Pod
	Nodes          map[string]*corev1.Node
	Topologies     map[string]*v1alpha1.GPUTopology
	Quotas         map[string]*v1alpha1.UserQuota
	Bookings       map[string]*v1alpha1.GPUReservation
	// Usages has the last state of one that is gone, since its hours go on binding.
	Usages map[string]*v1alpha1.UserUsage
	// GPUUsages are by node. There are none before FollowGPUUsages.
	GPUUsages map[string]*v1alpha1.GPUUsage
	// Access has RoleBindings and their roles.
	Access map[people.Key]metav1.Object
	// Objects has the workloads that changed: true if in more than their status. A Ref without a
	// name stands for all of its kind.
	Objects  map[workload.Ref]bool
	Outcomes []Outcome
	Claims   map[types.NamespacedName]*resourcev1.ResourceClaim
	// Templates has the namespaces in which a ResourceClaimTemplate has changed.
	Templates                     map[string]bool
	SlicesChanged, ClassesChanged bool
	// NodesChanged and OthersChanged say that the filters may answer differently now.
	NodesChanged, OthersChanged bool
}

// Outcome is how a pod's scheduling ended: bound to a node, or with a failure.
type Outcome struct {
	Pod           types.UID
	Node, Failure string
}

// Inbox carries news to the scheduling goroutine. It is safe for concurrent use.
type Inbox struct {
	// mu guards news, which is nil while there is none.
	mu   sync.Mutex
	news *News
	bell chan struct{}
}

// NewInbox returns an empty inbox.
func NewInbox() *Inbox { return &Inbox{bell: make(chan struct{}, 1)} }

// Post lets add change the news, and wakes whoever waits.
func (i *Inbox) Post(add func(*News)) {
	i.mu.Lock()
	if i.news == nil {
		i.news = &News{}
	}
	add(i.news)
	i.mu.Unlock()
	select {
	case i.bell <- struct{}{}:
	default:
	}
}

// PostOutcome adds one outcome to the news.
func (i *Inbox) PostOutcome(o Outcome) {
	i.Post(func(n *News) { n.Outcomes = append(n.Outcomes, o) })
}

// Take empties the inbox. It returns nil if there is no news.
func (i *Inbox) Take() *News {
	i.mu.Lock()
	defer i.mu.Unlock()
	n := i.news
	i.news = nil
	return n
}

// Wait returns when there may be news, or at the first of the times that are not zero.
func (i *Inbox) Wait(ctx context.Context, times ...time.Time) {
	longest := time.Hour
	for _, at := range times {
		if !at.IsZero() {
			longest = min(longest, time.Until(at))
		}
	}
	timer := time.NewTimer(longest)
	defer timer.Stop()
	select {
	case <-i.bell:
	case <-timer.C:
	case <-ctx.Done():
	}
}

func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
