package gangtest

import (
	"maps"
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
)

// allowMoves lets the queue move a movable gang that has started with all its members.
func (w *World) allowMoves(g *gang.Gang) {
	if !g.Movable || w.Cluster.Roster.Staying(g.Key) != len(g.Waiting()) {
		return
	}
	w.MakeMovable(&gang.Movable{Gang: g, Moved: w.LastMove(g.Key)})
}

// MakeMovable lets the queue move a gang that runs.
func (w *World) MakeMovable(m *gang.Movable) {
	g := m.Gang
	terms, _ := w.Cluster.Terms.Of(g.Key)
	terms.Movable, w.movable[g.Key] = m, m
	w.Cluster.SetTerms(g.Key, terms)
}

func (w *World) noteStops(victims []gang.Victim) {
	w.Stopped = append(w.Stopped, victims...)
	for _, v := range victims {
		if v.Grounds == gang.Moved {
			w.movable[v.Gang] = &gang.Movable{Gang: w.movable[v.Gang].Gang, Moved: w.Now}
		}
	}
}

// ComeBack ends the occupants that are leaving, and puts the movable gangs among them in line again.
func (w *World) ComeBack() {
	left := map[string]bool{}
	for o := range w.Cluster.Occupants() {
		if o.Leaving && w.movable[o.Member.Gang] != nil {
			left[o.Member.Gang] = true
		}
	}
	w.Drain()
	for _, key := range slices.Sorted(maps.Keys(left)) {
		w.Queue.Set(w.movable[key].Gang)
	}
}

// LastMove returns when a gang was last moved, or zero.
func (w *World) LastMove(key string) time.Time {
	if m := w.movable[key]; m != nil {
		return m.Moved
	}
	return time.Time{}
}
