package usage

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// sweepEvery is the least time for which a value outlasts what it describes.
const sweepEvery = time.Hour

// lastKnown has a value for each of some objects, by name, also for a while after the object has gone.
type lastKnown[V any] struct {
	values map[string]V
	// missed has the names that the last sweep did not find.
	missed sets.Set[string]
	swept  time.Time
}

func (k *lastKnown[V]) set(name string, value V) {
	if k.values == nil {
		k.values = map[string]V{}
	}
	k.values[name] = value
	k.missed.Delete(name)
}

// sweep drops the values that two sweeps in a row have found no use for.
func (k *lastKnown[V]) sweep(now time.Time, inUse func(name string) bool) {
	if now.Sub(k.swept) < sweepEvery {
		return
	}
	missed := sets.New[string]()
	for name := range k.values {
		switch {
		case inUse(name):
		case k.missed.Has(name):
			delete(k.values, name)
		default:
			missed.Insert(name)
		}
	}
	k.missed, k.swept = missed, now
}
