package booking

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/topology"
)

// chooser finds the GPUs of a request that asks for a number of them.
type chooser struct {
	cluster *cluster.Cluster
	request Request
	closed  map[string]bool
	now     time.Time
	// settled has the places of the earlier requests, and unsettled those that the later ones would like to keep.
	settled, unsettled taken
	// stopsNobody is true if only GPUs will do for which no work would be stopped.
	stopsNobody bool
}

// part is the GPUs that a booking has, or could have, on one node.
type part struct {
	node *cluster.Node
	gpus topology.Set
	// stops is the work that would be stopped for it, and busy how many of its GPUs are in use now.
	stops, busy int
}

// fill gives a result its places: those that are still good, and new ones for the rest. If there are not
// enough, it keeps what it has of the old ones, since their hardware may come back.
func (ch chooser) fill(result *Result) {
	b, hasAll := &ch.request.Booking, ch.hasRightToAll()
	// The GPUs or nodes of maintenance may be gone for the work.
	if hasAll && b.Maintenance() && b.Active(ch.now) {
		return
	}
	// A cordon or a fault must not stop other people's work, which could not have seen the booking coming.
	ch.stopsNobody = hasAll && !ch.now.Before(b.Closes)
	had, good := ch.partsSoFar()
	if count(good) == ch.request.GPUs {
		result.Booking.Places = placesOf(good)
		return
	}
	if count(had) != ch.request.GPUs {
		// The request has changed, or has lost a node. What is left of it may be too small a part of any choice.
		good = slices.DeleteFunc(good, func(p part) bool { return count(had) > ch.request.GPUs || p.gpus.Len() < widest(p.node) })
	}
	for _, avoided := range [][]taken{{ch.settled, ch.unsettled}, {ch.settled}} {
		parts := ch.choose(good, avoided)
		if parts == nil && len(good) > 0 {
			parts = ch.choose(nil, avoided)
		}
		if parts != nil {
			result.Booking.Places = placesOf(parts)
			return
		}
	}
	result.Short = true
	if ch.stopsNobody {
		return
	}
	result.Booking.Places = nil
	if count(had) <= ch.request.GPUs {
		result.Booking.Places = placesOf(had)
	}
	for _, p := range ch.choose(nil, nil) {
		for _, other := range ch.settled.during(result.Booking, p.node.Name) {
			if p.node.Booked(other.place)&p.gpus != 0 {
				result.Overlaps = cmp.Or(result.Overlaps, other.booking)
			}
		}
	}
}

// hasRightToAll reports whether the request has had all its GPUs, and has lost none to a change of labels or
// to another booking. They may not work, or be gone.
func (ch chooser) hasRightToAll() bool {
	b, gpus := &ch.request.Booking, 0
	for _, p := range b.Places {
		n := ch.cluster.Nodes.Get(p.Node)
		if n != nil && n.Known() && (ch.selected(p.Node) == nil || n.SetOf(p.UUIDs)&ch.settled.gpus(b, n) != 0) {
			return false
		}
		gpus += len(p.UUIDs)
	}
	return gpus == ch.request.GPUs
}

// selected returns the node with a name if the request selects it, and else nil.
func (ch chooser) selected(name string) *cluster.Node {
	at, found := slices.BinarySearchFunc(ch.request.Nodes, name, func(n *cluster.Node, name string) int { return strings.Compare(n.Name, name) })
	if !found {
		return nil
	}
	return ch.request.Nodes[at]
}

// partsSoFar returns the old places that the booking still has a right to, and those of them that work.
func (ch chooser) partsSoFar() (had, good []part) {
	b := &ch.request.Booking
	for _, p := range b.Places {
		n := ch.selected(p.Node)
		if n == nil {
			continue
		}
		old := part{node: n, gpus: n.SetOf(p.UUIDs)}
		if old.gpus == 0 || old.gpus&ch.settled.gpus(b, n) != 0 {
			continue
		}
		had = append(had, old)
		// Maintenance needs no GPUs that work, and its nodes may be drained before it begins.
		if old.gpus.Len() == len(p.UUIDs) && (b.Maintenance() || old.gpus&^ch.working(n) == 0) {
			good = append(good, old)
		}
	}
	return had, good
}

func (ch chooser) working(n *cluster.Node) topology.Set {
	if n.Wiring == nil || ch.closed[n.Name] {
		return 0
	}
	return n.Usable() &^ n.Split
}

// widest returns how many GPUs of a node count as linked: its largest island, or without NVLink all of them.
func widest(n *cluster.Node) int {
	if n.Wiring == nil {
		return 0
	}
	if island := n.Wiring.Largest(topology.FirstN(len(n.UUIDs)), topology.Connected); island > 1 {
		return island
	}
	return len(n.UUIDs)
}

func hasNVLink(n *cluster.Node) bool {
	return n.Wiring != nil && n.Wiring.Largest(topology.FirstN(len(n.UUIDs)), topology.Connected) > 1
}

// choose completes some parts with the GPUs that disturb running work least, or returns nil. They are on one
// node if any is large enough, and else in one clique if any is.
func (ch chooser) choose(kept []part, avoided []taken) (best []part) {
	nodes, want := ch.request.Nodes, ch.request.GPUs
	if want > 1 && slices.ContainsFunc(nodes, hasNVLink) {
		nodes = slices.DeleteFunc(slices.Clone(nodes), func(n *cluster.Node) bool { return !hasNVLink(n) })
	}
	if slices.ContainsFunc(nodes, func(n *cluster.Node) bool { return widest(n) >= want }) {
		return ch.spread(nil, slices.DeleteFunc(slices.Clone(nodes), func(n *cluster.Node) bool { return widest(n) < want }), avoided)
	}
	for _, pool := range cliquesFor(nodes, want) {
		if slices.ContainsFunc(kept, func(p part) bool { return !slices.Contains(pool, p.node) }) {
			continue
		}
		if parts := ch.spread(kept, pool, avoided); parts != nil && (best == nil || lessDisturbing(sum(parts), sum(best)) < 0) {
			best = parts
		}
	}
	return best
}

// cliquesFor returns the nodes of each clique that has so many GPUs, or all the nodes together if none has.
func cliquesFor(nodes []*cluster.Node, gpus int) (pools [][]*cluster.Node) {
	members, sizes := map[string][]*cluster.Node{}, map[string]int{}
	for _, n := range nodes {
		members[n.Clique], sizes[n.Clique] = append(members[n.Clique], n), sizes[n.Clique]+widest(n)
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if name != "" && sizes[name] >= gpus {
			pools = append(pools, members[name])
		}
	}
	if pools == nil {
		return [][]*cluster.Node{nodes}
	}
	return pools
}

// spread adds parts on as few of some nodes as it can, until there are enough GPUs, or returns nil.
func (ch chooser) spread(kept []part, nodes []*cluster.Node, avoided []taken) []part {
	parts, used := slices.Clone(kept), map[*cluster.Node]bool{}
	for _, p := range kept {
		used[p.node] = true
	}
	for missing := ch.request.GPUs - count(kept); missing > 0; {
		var offers []part
		for _, n := range nodes {
			if used[n] {
				continue
			}
			if offer, ok := ch.offer(n, min(missing, widest(n)), avoided); ok {
				offers = append(offers, offer)
			}
		}
		if len(offers) == 0 {
			return nil
		}
		slices.SortStableFunc(offers, func(a, b part) int { return cmp.Or(cmp.Compare(b.gpus.Len(), a.gpus.Len()), lessDisturbing(a, b)) })
		for _, p := range offers {
			if p.gpus.Len() > missing {
				break
			}
			parts, used[p.node], missing = append(parts, p), true, missing-p.gpus.Len()
		}
	}
	return parts
}

// offer returns so many linked GPUs of a node. It takes in the GPUs of more and more running work until they are enough.
func (ch chooser) offer(n *cluster.Node, size int, avoided []taken) (best part, found bool) {
	b, allowed := &ch.request.Booking, ch.working(n)
	for _, t := range avoided {
		allowed &^= t.gpus(b, n)
	}
	if size == 0 || allowed.Len() < size {
		return part{}, false
	}
	ask := topology.Ask{GPUs: size}
	if hasNVLink(n) {
		ask.Need = gang.Linked(size, n.Wiring.Room(topology.FirstN(len(n.UUIDs)), topology.Ask{GPUs: size, Need: topology.Ring}) > 0)
	}
	work := ch.workOn(n)
	for first := range len(work) + 1 {
		gpus, ok := pickSparing(n, allowed, work, first, ask)
		if !ok {
			continue
		}
		p := part{node: n, gpus: gpus}
		for _, w := range work {
			if w.gpus&gpus != 0 {
				p.stops, p.busy = p.stops+w.stops, p.busy+(w.gpus&gpus).Len()
			}
		}
		if (p.stops == 0 || !ch.stopsNobody) && (!found || lessDisturbing(p, best) < 0) {
			best, found = p, true
		}
	}
	return best, found
}

// pickSparing picks from the GPUs that are free or that the first of some work has. Then it spares as much of
// that work as it can, since the last to be taken may be enough by itself.
func pickSparing(n *cluster.Node, allowed topology.Set, work []part, first int, ask topology.Ask) (gpus topology.Set, ok bool) {
	for _, w := range work[first:] {
		allowed &^= w.gpus
	}
	gpus, ok = n.Wiring.Pick(allowed, ask)
	for i := first - 2; ok && i >= 0; i-- {
		if fewer, enough := n.Wiring.Pick(allowed&^work[i].gpus, ask); enough {
			gpus, allowed = fewer, allowed&^work[i].gpus
		}
	}
	return gpus, ok
}

// foreignWeight makes a pod of another scheduler the last thing to book over, since nothing stops it.
const foreignWeight = 1 << 20

// workOn returns what each gang has on a node, and what it would cost to stop it, the cheapest first.
func (ch chooser) workOn(n *cluster.Node) (work []part) {
	b, index := &ch.request.Booking, map[string]int{}
	for _, o := range n.Occupants() {
		key := cmp.Or(o.Member.Gang, o.Member.ID)
		at, listed := index[key]
		if !listed {
			at, index[key], work = len(work), len(work), append(work, part{})
		}
		work[at].gpus |= o.GPUs()
		terms, _ := ch.cluster.Terms.Of(o.Member.Gang)
		switch {
		case work[at].stops > 0 || o.Leaving || b.Admits(o.Member.Owner) || EndsInTime(terms, b, ch.now):
		case o.Member.Gang == "":
			work[at].stops = foreignWeight
		default:
			for _, member := range ch.cluster.Roster.Of(key) {
				work[at].stops += member.Member.Devices.Count
			}
		}
	}
	slices.SortFunc(work, func(a, b part) int { return cmp.Or(cmp.Compare(a.stops, b.stops), cmp.Compare(a.gpus, b.gpus)) })
	return work
}

func lessDisturbing(a, b part) int {
	return cmp.Or(cmp.Compare(a.stops, b.stops), cmp.Compare(a.busy, b.busy))
}

func sum(parts []part) (total part) {
	for _, p := range parts {
		total.stops, total.busy = total.stops+p.stops, total.busy+p.busy
	}
	return total
}

func count(parts []part) (gpus int) {
	for _, p := range parts {
		gpus += p.gpus.Len()
	}
	return gpus
}

func placesOf(parts []part) (places []gang.BookedPlace) {
	for _, p := range parts {
		places = append(places, gang.BookedPlace{Node: p.node.Name, UUIDs: p.node.UUIDsOf(p.gpus)})
	}
	slices.SortFunc(places, func(a, b gang.BookedPlace) int { return strings.Compare(a.Node, b.Node) })
	return places
}
