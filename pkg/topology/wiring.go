package topology

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"sync"
	"weak"
)

const (
	// DefaultLinkGBps is the speed assumed of an NVLink whose machine does not tell: that of NVLink 2 to 4.
	DefaultLinkGBps = 25
	// exactGPUs is the largest island of direct links that is searched in full.
	exactGPUs = 8
)

// Wiring ranks the GPU sets of one machine, and remembers its answers. It is safe for concurrent use.
// Its methods ignore the members of a set that the machine does not have.
type Wiring struct {
	all      Set
	linkGBps int
	gpus     []wiredGPU
	// switched holds the GPUs that have a link to the switch, and meshed those that have a direct one.
	switched, meshed Set
	// bounded holds the islands that are too large, or too mixed, to search in full.
	bounded Set
	islands []*island

	figures memo[Set, figures]
	shapes  memo[shape, figures]
	picks   memo[question, Set]
	rooms   memo[question, int]
	largest memo[question, int]
	packs   memo[packQuestion, []Set]
	worths  memo[Set, int]
}

// wiredGPU is a GPU's connections, in the forms that set arithmetic needs.
type wiredGPU struct {
	links       []int
	switchLinks int
	// direct holds the GPUs at the other end of a direct link; peers adds those behind the switch.
	direct, peers Set
	// within[p] holds the GPUs whose PCIe path from this one is p or nearer.
	within   [PathSys + 1]Set
	sameNUMA Set
	nicPath  Path
}

// NewWiring returns the ranking for m, which must be valid. It keeps no reference to m.
func NewWiring(m *Machine) *Wiring {
	w := &Wiring{all: FirstN(len(m.GPUs)), linkGBps: cmp.Or(m.LinkGBps, DefaultLinkGBps), gpus: make([]wiredGPU, len(m.GPUs))}
	for i, g := range m.GPUs {
		wired := wiredGPU{links: slices.Clone(g.Links), switchLinks: g.SwitchLinks, nicPath: nearestNIC(&g)}
		for j, other := range m.GPUs {
			if g.Links[j] > 0 {
				wired.direct |= SetOf(j)
				w.meshed |= SetOf(i)
			}
			if g.Links[j] > 0 || i != j && g.SwitchLinks > 0 && other.SwitchLinks > 0 {
				wired.peers |= SetOf(j)
			}
			if g.NUMA == other.NUMA {
				wired.sameNUMA |= SetOf(j)
			}
			for p := g.Paths[j]; p <= PathSys; p++ {
				wired.within[p] |= SetOf(j)
			}
		}
		if g.SwitchLinks > 0 {
			w.switched |= SetOf(i)
		}
		w.gpus[i] = wired
	}
	for _, s := range w.Islands(w.all) {
		if s&w.meshed != 0 && (s.Len() > exactGPUs || (s&w.switched).Len() > 1) {
			w.bounded |= s
		}
		if s.Len() > 1 {
			w.islands = append(w.islands, &island{gpus: s})
		}
	}
	return w
}

func nearestNIC(g *GPU) Path {
	if len(g.NICPaths) == 0 {
		return PathSys
	}
	return slices.Min(g.NICPaths)
}

// Islands splits free into its NVLink-connected parts, in the order of their lowest indexes. A GPU
// with no link to another free one is an island of its own.
func (w *Wiring) Islands(free Set) []Set {
	var islands []Set
	for free &= w.all; free != 0; {
		s := w.firstIsland(free)
		islands = append(islands, s)
		free &^= s
	}
	return islands
}

// firstIsland returns the GPUs of s that its lowest one reaches without leaving s.
func (w *Wiring) firstIsland(s Set) Set {
	reached := s & -s
	for frontier := reached; frontier != 0 && reached != s; {
		found := w.gpus[frontier.First()].peers & s &^ reached
		frontier = frontier&(frontier-1) | found
		reached |= found
	}
	return reached
}

func (w *Wiring) connected(s Set) bool { return w.firstIsland(s) == s }

// onSwitch reports whether the switch, and nothing else, joins all of s.
func (w *Wiring) onSwitch(s Set) bool {
	if s&^w.switched != 0 {
		return false
	}
	for i := range (s & w.meshed).All() {
		if w.gpus[i].direct&s != 0 {
			return false
		}
	}
	return true
}

// Wirings gives all machines of one wiring the same Wiring, and so one table of answers. It forgets a
// Wiring that no caller holds any more. The zero value is ready, and safe for concurrent use.
type Wirings struct {
	mu    sync.Mutex // guards known and sweepAt
	known map[string]weak.Pointer[Wiring]
	// sweepAt is the size of known at which its dead entries are next dropped.
	sweepAt int
}

// Of returns the Wiring of m, which must be valid. UUIDs, models, memory and the names of network cards
// make no difference.
func (ws *Wirings) Of(m *Machine) *Wiring {
	key := fingerprint(m)
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if w := ws.known[string(key)].Value(); w != nil {
		return w
	}
	if ws.known == nil {
		ws.known = map[string]weak.Pointer[Wiring]{}
	}
	if len(ws.known) >= ws.sweepAt {
		maps.DeleteFunc(ws.known, func(_ string, p weak.Pointer[Wiring]) bool { return p.Value() == nil })
		ws.sweepAt = 2*len(ws.known) + 16
	}
	w := NewWiring(m)
	ws.known[string(key)] = weak.Make(w)
	return w
}

// fingerprint encodes everything that NewWiring reads.
func fingerprint(m *Machine) []byte {
	n := len(m.GPUs)
	key := append(make([]byte, 0, 8+n*(2*n+4)), byte(n))
	key = binary.AppendVarint(key, int64(m.LinkGBps))
	for i := range m.GPUs {
		g := &m.GPUs[i]
		key = append(binary.AppendVarint(key, int64(g.NUMA)), byte(g.SwitchLinks), byte(nearestNIC(g)))
		for j := range i {
			key = append(key, byte(g.Links[j]), byte(g.Paths[j]))
		}
	}
	return key
}

// memoEntries is room for every question about an 8-GPU machine.
const memoEntries = 1 << 14

// memo is a table of answers that starts afresh when it is full. Answers are worked out outside the
// lock: they depend on the key alone, so two callers who race store the same one.
type memo[K comparable, V any] struct {
	mu      sync.RWMutex // guards answers
	answers map[K]V
}

func (m *memo[K, V]) get(key K, work func() V) V {
	m.mu.RLock()
	v, ok := m.answers[key]
	m.mu.RUnlock()
	if ok {
		return v
	}
	v = work()
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.answers == nil || len(m.answers) >= memoEntries {
		m.answers = map[K]V{}
	}
	m.answers[key] = v
	return v
}
