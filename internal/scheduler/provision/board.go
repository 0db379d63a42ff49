// Package provision asks an autoscaler for all the nodes of a gang at once, through a ProvisioningRequest.
// The scheduler says which gangs need nodes in a Board, which costs it no request to the API server. A Buyer
// makes the cluster agree with that in the background. The package does not know why a gang waits.
package provision

import (
	"fmt"
	"sync"
	"time"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
)

// These are the API's limits.
const mostParameters, longestParameter = 100, 255

// Settings are what every request says beside its pods.
type Settings struct {
	Class      string
	Parameters map[string]string
}

// Validate refuses settings with which the API server would refuse every request.
func (s Settings) Validate() error {
	if s.Class != "" && len(validation.IsDNS1123Subdomain(s.Class)) > 0 {
		return fmt.Errorf("provisioningClass is %q, and must be a name such as best-effort-atomic-scale-up.autoscaling.x-k8s.io", s.Class)
	}
	if len(s.Parameters) > mostParameters {
		return fmt.Errorf("provisioningParameters has %d entries, and may have %d", len(s.Parameters), mostParameters)
	}
	for key, value := range s.Parameters {
		if utf8.RuneCountInString(value) > longestParameter {
			return fmt.Errorf("the value of %q in provisioningParameters may have at most %d characters", key, longestParameter)
		}
	}
	return nil
}

// Board has the gangs that need nodes, by their keys. It is safe for concurrent use.
type Board struct {
	// notify is called when Changed has something to return.
	notify func()
	bell   chan struct{}

	// mu guards the rest, and the fields of each wish.
	mu     sync.Mutex
	wishes map[string]*wish
	// unserved is true while the cluster takes no requests. It is not assumed before the first look,
	// since pods that were marked Unschedulable in the meantime might be bought for twice.
	unserved bool
	changed  map[string]struct{}
}

type wish struct {
	order *Order
	// paused is true for a gang that keeps the request that it has, and makes none.
	paused bool
	// since is when its request or paused last changed.
	since time.Time
	// refused is true while the API server does not take its request.
	refused bool
}

// NewBoard returns an empty board. Notify is called, on any goroutine, when Changed has news.
func NewBoard(notify func()) *Board {
	return &Board{notify: notify, bell: make(chan struct{}, 1), wishes: map[string]*wish{}, changed: map[string]struct{}{}}
}

// Ask says which nodes a gang needs. It returns true if a request speaks for the gang, now or when
// its turn comes. Otherwise its pods have to.
func (b *Board) Ask(key string, o *Order, now time.Time) (requested bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	w := b.wishes[key]
	if w == nil || w.order.id != o.id {
		w = &wish{since: now}
		b.wishes[key] = w
	} else if w.paused {
		w.paused, w.since = false, now
	}
	w.order = o
	select {
	case b.bell <- struct{}{}:
	default:
	}
	return !w.refused && !b.unserved
}

// Pause keeps a gang's request, if it has one, while the gang's nodes are getting ready.
func (b *Board) Pause(key string, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if w := b.wishes[key]; w != nil && !w.paused {
		w.paused, w.since = true, now
	}
}

// Withdraw takes a gang off the board.
func (b *Board) Withdraw(key string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.wishes, key)
	delete(b.changed, key)
}

// Changed returns the gangs for which Ask would answer otherwise than it did.
func (b *Board) Changed() map[string]struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.changed) == 0 {
		return nil
	}
	keys := b.changed
	b.changed = map[string]struct{}{}
	return keys
}

// read returns the wishes by the names of their requests.
func (b *Board) read() map[types.NamespacedName]wish {
	b.mu.Lock()
	defer b.mu.Unlock()
	wishes := make(map[types.NamespacedName]wish, len(b.wishes))
	for _, w := range b.wishes {
		wishes[w.order.id] = *w
	}
	return wishes
}

// report records which requests cannot be made.
func (b *Board) report(unserved bool, refused func(types.NamespacedName) bool) {
	b.mu.Lock()
	for key, w := range b.wishes {
		was := w.refused || b.unserved
		w.refused = refused(w.order.id)
		if !w.paused && was != (w.refused || unserved) {
			b.changed[key] = struct{}{}
		}
	}
	b.unserved = unserved
	news := len(b.changed) > 0
	b.mu.Unlock()
	if news {
		b.notify()
	}
}
