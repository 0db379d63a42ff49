package usage

import (
	"maps"
	"math"
	"time"

	"gangline.dev/gangline/pkg/quota"
)

// sums is what some pods hold and wait for.
type sums struct {
	used, waiting quota.Resources
	waitingPods   int32
}

func newSums() sums { return sums{used: quota.Resources{}, waiting: quota.Resources{}} }

// add stops at the largest amount. A running sum that has passed it is negative until some of its pods go.
func (s *sums) add(other sums) {
	capped := func(amounts quota.Resources) quota.Resources {
		amounts = maps.Clone(amounts)
		for name, amount := range amounts {
			if amount < 0 {
				amounts[name] = math.MaxInt64
			}
		}
		return amounts
	}
	s.used.Add(capped(other.used), 1)
	s.waiting.Add(capped(other.waiting), 1)
	s.waitingPods += other.waitingPods
}

// holding is the running sums over the pods that have one stamp. The webhook waits for the books'
// lock, so whatever holds that reads these sums, and never the pods.
type holding struct {
	sums
	owner quota.User
	pods  int
	// newest is the newest pod that it has had.
	newest *pod
	// models has the GPUs that it holds of each model.
	models quota.Resources
	starts map[place]*starts
}

// holdings has those with pods, by their stamps.
type holdings map[string]*holding

// count adds a pod on a node of some GPU model, or with a sign of -1 takes it out again.
func (all holdings) count(p *pod, model string, at place, sign int64) {
	key := stampOf(p.owner)
	h := all[key]
	if h == nil {
		h = &holding{sums: newSums(), owner: p.owner, newest: p, models: quota.Resources{}, starts: map[place]*starts{}}
		all[key] = h
	}
	h.pods += int(sign)
	if h.pods == 0 {
		delete(all, key)
		return
	}
	if newer(p, h.newest) {
		h.newest = p
	}
	amounts := h.used
	if !p.charged() {
		amounts = h.waiting
		h.waitingPods += int32(sign)
	}
	for name, amount := range p.requests {
		shift(amounts, name, sign*amount)
	}
	if gpus := sign * p.requests[quota.GPU]; gpus != 0 && p.node != "" {
		if h.starts[at] == nil {
			h.starts[at] = newStarts()
		}
		h.starts[at].add(p.start.Unix(), gpus)
		if h.starts[at].total == 0 {
			delete(h.starts, at)
		}
		if model != "" {
			shift(h.models, model, gpus)
		}
	}
}

// shift adds to one amount, and keeps no zeros.
func shift[M ~map[K]int64, K comparable](amounts M, key K, by int64) {
	amounts[key] += by
	if amounts[key] == 0 {
		delete(amounts, key)
	}
}

// starts has the GPUs of some running pods by the Unix second in which those were bound.
type starts struct {
	all   map[int64]int64
	total int64
	// recent has the entries from a second on. The GPU time before that has been written.
	recent map[int64]int64
	from   int64
}

func newStarts() *starts {
	return &starts{all: map[int64]int64{}, recent: map[int64]int64{}, from: math.MinInt64}
}

func (s *starts) add(second, gpus int64) {
	s.total += gpus
	shift(s.all, second, gpus)
	if second >= s.from {
		shift(s.recent, second, gpus)
	}
}

// runs returns an owner's runs in a place up to now. The pods from before a time count alike, and so make one run.
func (s *starts) runs(owner quota.User, at place, accountedUntil, now time.Time) (runs []run) {
	from := accountedUntil.Unix()
	if from < s.from {
		s.recent = maps.Clone(s.all)
	}
	s.from = from
	older := s.total
	for second, gpus := range s.recent {
		if second < from {
			delete(s.recent, second)
			continue
		}
		older -= gpus
		runs = append(runs, run{owner: owner, gpus: gpus, start: time.Unix(second, 0), end: now, place: at})
	}
	if older > 0 {
		runs = append(runs, run{owner: owner, gpus: older, end: now, place: at})
	}
	return runs
}
