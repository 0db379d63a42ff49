package trainingjob

import (
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// memo is what is known of a job outside the API server. Losing it costs an early retry at most.
type memo struct {
	uid types.UID
	// disrupted is kept from the watch, because a preempted pod may be gone before its job's turn.
	disrupted time.Time
	// generation is that of the spec at the last attempt to create, which failed if retryAt is set.
	generation int64
	delay      time.Duration
	retryAt    time.Time
}

func (m *memo) noteAttempt(job *Job, o *obstacle, now time.Time) {
	m.generation = job.Generation
	switch {
	case o == nil:
		m.delay, m.retryAt = 0, time.Time{}
		return
	case o.reason == reasonNamesake:
		// The namesake's parts will soon be gone, and looking for them costs no writes.
		m.delay = firstRetry
	default:
		m.delay = min(max(2*m.delay, firstRetry), longestRetry)
	}
	m.retryAt = now.Add(m.delay)
}

type memos struct {
	mu  sync.Mutex // guards all
	all map[types.NamespacedName]memo
}

func keyOf(job metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: job.GetNamespace(), Name: job.GetName()}
}

func (s *memos) get(job metav1.Object) memo {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.find(job)
}

func (s *memos) find(job metav1.Object) memo {
	if m := s.all[keyOf(job)]; m.uid == job.GetUID() {
		return m
	}
	return memo{uid: job.GetUID()}
}

func (s *memos) update(job metav1.Object, change func(*memo)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.find(job)
	change(&m)
	s.all[keyOf(job)] = m
}

func (s *memos) forget(key types.NamespacedName) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.all, key)
}
