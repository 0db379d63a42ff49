package usage

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	endedPods = "status.phase!=Pending,status.phase!=Running,status.phase!=Unknown"
	// watchesAgreeWithin is how long one watch's news of a pod is kept for the other's. GPU time is
	// written long before that, and time that has been written is never counted again.
	watchesAgreeWithin = 5 * time.Minute
)

// splitPods feeds the books from two watches, so that they can share one that leaves out the pods that
// have ended. A pod that ends is deleted from the first and added to the second, in either order.
// The books' lock guards it.
type splitPods struct {
	books *Books
	// unfinished has the pods that the first watch shows.
	unfinished sets.Set[types.UID]
	// gone has a departure for each pod that has lately left the first watch, and ended has the pods
	// that have lately joined the second. Both are keyed by UID.
	gone, ended *cache.Expiring
}

// departure is a pod as the books last had it, or nil if it had left them already.
type departure struct {
	last *pod
	at   time.Time
}

func newSplitPods(b *Books) *splitPods {
	return &splitPods{books: b, unfinished: sets.New[types.UID](), gone: cache.NewExpiring(), ended: cache.NewExpiring()}
}

// withUID stands for a pod's older state, which setPod looks up in the books.
func withUID(uid types.UID) *pod { return &pod{ObjectMeta: metav1.ObjectMeta{UID: uid}} }

// setUnfinished takes a change from the first watch. A pod that leaves it counts as deleted, unless
// and until the second shows that it has ended.
func (s *splitPods) setUnfinished(old, current *corev1.Pod, now time.Time) {
	if old != nil && (current == nil || current.UID != old.UID) && s.unfinished.Has(old.UID) {
		s.unfinished.Delete(old.UID)
		s.gone.Set(old.UID, departure{s.books.pods[old.UID], now}, watchesAgreeWithin)
		s.books.setPod(withUID(old.UID), nil, now)
	}
	if current == nil {
		return
	}
	p := slimmed(current)
	if _, over := s.ended.Get(p.UID); over || !p.counts {
		return
	}
	if s.unfinished.Has(p.UID) {
		s.books.setPod(withUID(p.UID), p, now)
		return
	}
	s.unfinished.Insert(p.UID)
	s.books.setPod(nil, p, now)
}

// setEnded takes a change from the second watch, of which only a pod's first matters.
func (s *splitPods) setEnded(old, current *pod, now time.Time) {
	if current == nil || !current.counts || old != nil && old.UID == current.UID {
		return
	}
	b, uid := s.books, current.UID
	s.ended.Set(uid, nil, watchesAgreeWithin)
	entry, isGone := s.gone.Get(uid)
	left, _ := entry.(departure)
	switch {
	case s.unfinished.Has(uid):
		b.setPod(withUID(uid), current, now)
	case !isGone:
		b.setPod(nil, current, now)
	case left.last != nil && !left.last.sharesClaim():
		// It was taken to be deleted. Its status knows better when it ended.
		b.runs = slices.DeleteFunc(b.runs, func(r run) bool { return r.pod == uid })
		b.enter(left.last)
		b.setPod(left.last, current, left.at)
	}
}
