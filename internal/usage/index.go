package usage

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// index finds pods by a key. It keeps no empty sets.
type index[K comparable] map[K]sets.Set[types.UID]

func (i index[K]) insert(key K, uid types.UID) {
	if i[key] == nil {
		i[key] = sets.New[types.UID]()
	}
	i[key].Insert(uid)
}

func (i index[K]) delete(key K, uid types.UID) {
	delete(i[key], uid)
	if len(i[key]) == 0 {
		delete(i, key)
	}
}

// enter puts a priced pod that has not ended into the books.
func (b *Books) enter(p *pod) {
	b.pods[p.UID] = p
	if p.node != "" || p.memoryGiB > 0 {
		b.onNode.insert(p.node, p.UID)
	}
	if !p.countsUntil.IsZero() {
		b.deleted.insert(p.countsUntil.UTC(), p.UID)
	}
	b.claims.list(p)
	b.historian.count(p, 1)
	if p.exempt() {
		return
	}
	b.holdings.count(p, b.models[p.node], b.historian.placeOf(p), 1)
	if p.charged() {
		b.ledger.Add(b.charge(p))
	}
}

// leave undoes enter. The model of the pod's node must not have changed since.
func (b *Books) leave(p *pod) {
	delete(b.pods, p.UID)
	b.onNode.delete(p.node, p.UID)
	b.deleted.delete(p.countsUntil.UTC(), p.UID)
	b.claims.unlist(p)
	b.historian.count(p, -1)
	if p.exempt() {
		return
	}
	b.holdings.count(p, b.models[p.node], b.historian.placeOf(p), -1)
	if p.charged() {
		b.ledger.Remove(b.charge(p))
	}
}

// podsOn returns the pods on a node, or for "" the shares that have none.
func (b *Books) podsOn(node string) (pods []*pod) {
	for uid := range b.onNode[node] {
		pods = append(pods, b.pods[uid])
	}
	return pods
}
