package topology

import (
	"math"
	"slices"
)

// Room returns the most disjoint sets of free GPUs that each meet ask: Pack succeeds for that many such
// asks, and for no more. For an ask of no GPUs it is math.MaxInt32.
func (w *Wiring) Room(free Set, ask Ask) int {
	free &= w.all
	ask = Ask{GPUs: ask.GPUs, Need: ask.Need}.normal()
	switch {
	case ask.GPUs == 0:
		return math.MaxInt32
	case ask.GPUs < 0 || ask.GPUs > free.Len():
		return 0
	case ask.Need == Unlinked:
		return free.Len() / ask.GPUs
	}
	return w.rooms.get(questionOf(free, ask), func() (room int) {
		for _, part := range w.Islands(free) {
			room += w.roomIn(part, ask)
		}
		return room
	})
}

// roomIn is Room for one connected part of the machine.
func (w *Wiring) roomIn(part Set, ask Ask) (room int) {
	switch {
	case w.onSwitch(part):
		return part.Len() / ask.GPUs
	case part.Len() <= exactGPUs:
		lowest := part & -part
		room = w.Room(part&^lowest, ask)
		for others := range (part &^ lowest).Subsets(ask.GPUs - 1) {
			if s := lowest | others; w.meets(s, ask.Need) {
				room = max(room, 1+w.Room(part&^s, ask))
			}
		}
		return room
	}
	for {
		s, ok := w.Pick(part, ask)
		if !ok {
			return room
		}
		room, part = room+1, part&^s
	}
}

// anyPacking returns sets that meet the asks, whatever their rank, or nil.
func (w *Wiring) anyPacking(free Set, asks []Ask) []Set {
	f := filler{w: w, sets: make([]Set, len(asks)), failed: map[fillState]bool{}}
	wanted := 0
	for i, a := range asks {
		if a.Need == Unlinked {
			continue
		}
		a.NearNIC = false
		at := slices.IndexFunc(f.kinds, func(k askKind) bool { return k.ask == a })
		if at < 0 {
			at, f.kinds = len(f.kinds), append(f.kinds, askKind{ask: a})
		}
		f.kinds[at].waiting |= SetOf(i)
		wanted += a.GPUs
	}
	var small Set
	for _, part := range w.Islands(free) {
		if part.Len() > exactGPUs {
			f.large = append(f.large, part)
			f.largeGPUs |= part
		} else if part.Len() > 1 {
			f.small = append(f.small, part)
			small |= part
		}
	}
	if !f.fill(small, wanted) {
		return nil
	}
	free &^= unionOf(f.sets)
	for i, a := range asks {
		if a.Need == Unlinked {
			f.sets[i], _ = w.Pick(free, a)
			free &^= f.sets[i]
		}
	}
	return f.sets
}

// filler searches for linked sets. It works through the small islands one after another, so that many
// routes lead to the same state, and remembers the states that failed.
type filler struct {
	w            *Wiring
	kinds        []askKind
	small, large []Set
	largeGPUs    Set
	sets         []Set
	failed       map[fillState]bool
}

// askKind is the asks that are equal, as a set of their positions.
type askKind struct {
	ask     Ask
	waiting Set
}

type fillState struct{ free, waiting Set }

// fill places the waiting asks, which want that many GPUs in all, on the free GPUs of the small islands
// and on the large ones.
func (f *filler) fill(free Set, wanted int) bool {
	if wanted == 0 {
		return true
	}
	state := fillState{free: free}
	for _, k := range f.kinds {
		state.waiting |= k.waiting
	}
	if wanted > (free|f.largeGPUs).Len() || f.failed[state] {
		return false
	}
	f.failed[state] = true
	for _, k := range f.kinds {
		if k.waiting != 0 && f.w.Room(free|f.largeGPUs, k.ask) < k.waiting.Len() {
			return false
		}
	}
	if free == 0 {
		return f.fillLarge()
	}
	part := free & f.small[slices.IndexFunc(f.small, func(s Set) bool { return s&free != 0 })]
	lowest := part & -part
	for i := range f.kinds {
		k := &f.kinds[i]
		waiting := k.waiting
		if waiting == 0 {
			continue
		}
		k.waiting &= waiting - 1
		for others := range (part &^ lowest).Subsets(k.ask.GPUs - 1) {
			if s := lowest | others; f.w.meets(s, k.ask.Need) && f.fill(free&^s, wanted-k.ask.GPUs) {
				f.sets[waiting.First()] = s
				return true
			}
		}
		k.waiting = waiting
	}
	return f.fill(free&^lowest, wanted)
}

// fillLarge is greedy, which is enough behind a switch, where any GPUs make a ring.
func (f *filler) fillLarge() bool {
	parts := slices.Clone(f.large)
	found := make([]Set, len(f.sets))
	for _, k := range f.kinds {
		waiting := k.waiting
		for i := 0; i < len(parts) && waiting != 0; {
			s, ok := f.w.Pick(parts[i], k.ask)
			if !ok {
				i++
				continue
			}
			found[waiting.First()] = s
			parts[i] &^= s
			waiting &= waiting - 1
		}
		if waiting != 0 {
			return false
		}
	}
	copy(f.sets, found)
	return true
}
