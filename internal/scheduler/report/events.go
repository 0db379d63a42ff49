package report

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// events has those that are still to be written. An object has one event for each reason, so all its
// texts share one task: with a task each, a slow or repeated write could replace a newer text.
type events struct {
	mu        sync.Mutex
	unwritten map[eventKey]*event
}

type eventKey struct {
	object corev1.ObjectReference
	reason string
}

type event struct {
	task       task
	kind, text string
}

// Tell records an event.
func (r *Reporter) Tell(object corev1.ObjectReference, kind, reason, text string) {
	all, key := &r.events, eventKey{object, reason}
	all.mu.Lock()
	defer all.mu.Unlock()
	e := all.unwritten[key]
	if e == nil {
		e = &event{}
		e.task = task{made: time.Now(), write: func(ctx context.Context) error { return r.writeEvent(ctx, key, e) }}
		all.unwritten[key] = e
	}
	e.kind, e.text = kind, text
	r.work.Add(&e.task)
}

// writeEvent writes an event's latest text, and forgets the event unless another has come meanwhile.
func (r *Reporter) writeEvent(ctx context.Context, key eventKey, e *event) error {
	all := &r.events
	all.mu.Lock()
	kind, text, wanted := e.kind, e.text, all.unwritten[key] == e
	all.mu.Unlock()
	if !wanted {
		return nil
	}
	err := r.record(ctx, key.object, kind, key.reason, text)
	all.mu.Lock()
	defer all.mu.Unlock()
	if e.text == text && (err == nil || e.task.onLastTry()) {
		delete(all.unwritten, key)
	}
	return err
}
