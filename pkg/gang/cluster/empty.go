package cluster

// Empty has copies of a cluster without its occupants, holds and quotas, which show what a gang could
// ever get. They are made when first asked for, and then follow the cluster's nodes.
type Empty struct {
	nodes            *Nodes
	levels           []string
	asItIs, repaired *Cluster
}

// Cluster returns one of the copies. In the mended one, no GPU is out of use.
func (e *Empty) Cluster(mended bool) *Cluster {
	if e.asItIs == nil {
		e.asItIs, e.repaired = New(e.levels), New(e.levels)
		for _, n := range e.nodes.All() {
			e.setNode(*n)
		}
	}
	if mended {
		return e.repaired
	}
	return e.asItIs
}

func (e *Empty) setNode(spec Node) {
	if e.asItIs == nil {
		return
	}
	spec.Awaited = false
	e.asItIs.SetNode(spec)
	spec.Unavailable, spec.Allocatable = 0, spec.Installed()-spec.Split.Len()
	e.repaired.SetNode(spec)
}

func (e *Empty) removeNode(name string) {
	if e.asItIs != nil {
		e.asItIs.RemoveNode(name)
		e.repaired.RemoveNode(name)
	}
}
