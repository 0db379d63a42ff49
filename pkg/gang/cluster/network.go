package cluster

import (
	"slices"
	"strings"

	"gangline.dev/gangline/pkg/gang"
)

// A level is a step on the way out from a node: the node, its clique, then each level of the network.
const (
	NodeLevel   = 0
	CliqueLevel = 1
	firstLevel  = 2
	// Levels bounds their number.
	Levels = firstLevel + gang.MaxLevels
)

// Domain is a set of nodes that are close to each other at one level. Where a node's domain is not
// known it has one without a name, shared with the nodes of its domain one level in: nothing else
// can be assumed to be near.
type Domain struct {
	Level int
	Name  string
	// FreeCount counts the free GPUs of its nodes.
	FreeCount int
	key       string
	nodes     int
}

// Network knows the domains that the nodes are in.
type Network struct {
	// levels names each level as Group.Within does, and named counts its domains that have a name.
	levels  []string
	named   [Levels]int
	domains map[string]*Domain
}

func newNetwork(levels []string) Network {
	return Network{
		levels:  append([]string{gang.WithinNode, gang.WithinNVLink}, levels[:min(len(levels), gang.MaxLevels)]...),
		domains: map[string]*Domain{},
	}
}

func (w *Network) join(n *Node) {
	if !n.state.known {
		return
	}
	names := make([]string, len(w.levels))
	names[NodeLevel], names[CliqueLevel] = n.Name, n.Clique
	copy(names[firstLevel:], n.Domains)
	for level, name := range names {
		var key string
		switch {
		case name == "" && level > NodeLevel:
			key = "\x01" + n.state.path[level-1].key
		case level < firstLevel:
			key = name
		default:
			// Two zones may each have a rack-1. A clique's name is unique, and it may span racks.
			key = strings.Join(names[level:], "\x00")
		}
		key = w.levels[level] + "\x00" + key
		d := w.domains[key]
		if d == nil {
			d = &Domain{Level: level, Name: name, key: key}
			w.domains[key] = d
			if name != "" {
				w.named[level]++
			}
		}
		d.nodes++
		d.FreeCount += n.state.freeCount
		n.state.path[level] = d
	}
}

func (w *Network) leave(n *Node) {
	for _, d := range n.state.path {
		if d == nil {
			continue
		}
		d.FreeCount -= n.state.freeCount
		d.nodes--
		if d.nodes == 0 {
			delete(w.domains, d.key)
			if d.Name != "" {
				w.named[d.Level]--
			}
		}
	}
	n.state.path = [Levels]*Domain{}
}

// Top is the level past the last, which is the whole cluster.
func (w *Network) Top() int { return len(w.levels) }

// Name returns the scope that a level stands for.
func (w *Network) Name(level int) string { return w.levels[level] }

// Level returns the level of a scope. No scope, or an unknown one, is the whole cluster.
func (w *Network) Level(within string) int {
	if level := slices.Index(w.levels, within); level >= 0 {
		return level
	}
	return w.Top()
}

// Known reports whether any node has a named domain at a level.
func (w *Network) Known(level int) bool { return w.named[level] > 0 }

// Inside returns the next level in that tells any nodes apart.
func (w *Network) Inside(level int) int {
	level--
	for level > NodeLevel && !w.Known(level) {
		level--
	}
	return level
}
