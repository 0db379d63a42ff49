package usage

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"gangline.dev/gangline/internal/people"
	"gangline.dev/gangline/pkg/quota"
)

// followPeople follows who works in which namespace.
func (b *Books) followPeople(factory informers.SharedInformerFactory) error {
	set := func(object any, exists bool) {
		if gone, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = gone.Obj
		}
		o, ok := object.(metav1.Object)
		if !ok {
			return
		}
		key := people.KeyOf(o)
		if !exists {
			o = nil
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		b.people.Set(key, o)
	}
	err := b.follow(factory.Core().V1().Namespaces().Informer(), on(b, b.setNamespace))
	for _, informer := range people.Informers(factory) {
		err = errors.Join(err, b.follow(informer, cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { set(object, true) },
			UpdateFunc: func(_, object any) { set(object, true) },
			DeleteFunc: func(object any) { set(object, false) },
		}))
	}
	return err
}

func (b *Books) setNamespace(old, current *corev1.Namespace) {
	if current == nil {
		delete(b.namespaces, old.Name)
	} else {
		b.namespaces[current.Name] = current.UID
		b.historian.uids.set(current.Name, current.UID)
	}
}

// updatePeople brings the namespaces' limits up to date. Whatever reads limits calls it first, so that
// a burst of RoleBindings is worked through once. The caller holds the lock.
func (b *Books) updatePeople() {
	if b.people.Update(b.ledger) {
		b.changed = true
	}
}

// Names reports whether a quota names a service account or its namespace.
func (b *Books) Names(u quota.User) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.ledger.Names(u)
}

// addHeld counts a holding against the totals that its namespace has from its people. The quotas do not
// list it among their users, since that would name the namespace.
func (b *Books) addHeld(covered map[string]*coverage, h *holding) {
	if len(b.ledger.Covering(h.owner)) > 0 {
		return
	}
	for _, a := range b.ledger.NamespaceLimits()[h.owner.Namespace()] {
		if a.Kind == quota.Total {
			limited := newSums()
			shift(limited.used, a.Name, h.used[a.Name])
			shift(limited.waiting, a.Name, h.waiting[a.Name])
			covered[a.Quota].add(limited)
		}
	}
}
