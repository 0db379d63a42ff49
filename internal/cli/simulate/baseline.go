package simulate

import (
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/topology"
)

// exactGPUs is the most free GPUs of which a baseline tries every set.
const exactGPUs = 16

// baseline places pods as kube-scheduler and a device plugin do between them. The core is not told
// the nodes' wiring, so it counts GPUs and follows Score; the node then hands out GPUs by itself.
type baseline struct {
	gang.NoFilters
	cluster *cluster.Cluster
	spread  bool
	links   *linkCounts
	taken   map[string]topology.Set
}

// Score prefers the fullest node, or for spreading the emptiest.
func (b *baseline) Score(_ *gang.Member, nodes []string) []int64 {
	scores := make([]int64, len(nodes))
	for i, name := range nodes {
		scores[i] = int64(b.cluster.FreeCount(name))
		if !b.spread {
			scores[i] = -scores[i]
		}
	}
	return scores
}

func (b *baseline) take(node string, gpus int) topology.Set {
	set := b.links.most(topology.FirstN(len(b.links.machine.GPUs))&^b.taken[node], gpus)
	b.taken[node] |= set
	return set
}

func (b *baseline) release(node string, gpus topology.Set) { b.taken[node] &^= gpus }

// linkCounts finds the sets with the most NVLinks inside them.
type linkCounts struct {
	machine *topology.Machine
	known   map[[2]topology.Set]topology.Set
}

// from counts the links between one GPU and the others of a set.
func (l *linkCounts) from(i int, set topology.Set) (links int) {
	gpus := l.machine.GPUs
	for j := range (set &^ topology.SetOf(i)).All() {
		links += gpus[i].Links[j] + min(gpus[i].SwitchLinks, gpus[j].SwitchLinks)
	}
	return links
}

// most returns the k free GPUs with the most links, and of equals those with the lowest indexes.
func (l *linkCounts) most(free topology.Set, k int) topology.Set {
	key := [2]topology.Set{free, topology.Set(k)}
	if set, ok := l.known[key]; ok {
		return set
	}
	for free.Len() > max(k, exactGPUs) {
		loneliest := free.First()
		for i := range free.All() {
			if l.from(i, free) <= l.from(loneliest, free) {
				loneliest = i
			}
		}
		free &^= topology.SetOf(loneliest)
	}
	best, most := topology.Set(0), -1
	for set := range free.Subsets(k) {
		links := 0
		for i := range set.All() {
			links += l.from(i, set)
		}
		if links > most {
			best, most = set, links
		}
	}
	l.known[key] = best
	return best
}
