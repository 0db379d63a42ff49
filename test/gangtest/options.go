package gangtest

import (
	"crypto/sha256"
	"fmt"
	"time"

	"gangline.dev/gangline/pkg/gang"
)

// Option changes a gang that has just been made.
type Option func(*gang.Gang)

func eachMember(edit func(*gang.Member)) Option {
	return func(g *gang.Gang) {
		for _, m := range g.Waiting() {
			edit(m)
		}
	}
}

// By sets the owner.
func By(user string, groups ...string) Option {
	return eachMember(func(m *gang.Member) { m.Owner.Name, m.Owner.Groups = user, groups })
}

// CPUs sets those of each member.
func CPUs(n int64) Option {
	return eachMember(func(m *gang.Member) { m.Charge["cpu"], m.Shape = n, fmt.Sprint(n, " ", m.Shape) })
}

// On keeps each member to some nodes, as a node selector does.
func On(nodes ...string) Option {
	selector := fmt.Sprintf("%x", sha256.Sum256([]byte(fmt.Sprint(nodes))))
	return eachMember(func(m *gang.Member) { m.Pod, m.Shape = nodes, m.Shape+selector })
}

// Memory makes each member without GPUs ask for a share.
func Memory(gib int) Option {
	return eachMember(func(m *gang.Member) { m.Devices = gang.DevicesFor(m.Devices.GPUs(), gib) })
}

// Grace sets how long each member may take to end.
func Grace(d time.Duration) Option { return eachMember(func(m *gang.Member) { m.Grace = d }) }

// Priority sets the gang's.
func Priority(p int32) Option { return func(g *gang.Gang) { g.Priority = p } }

// NVLink sets the gang's policy.
func NVLink(p gang.Policy) Option { return func(g *gang.Gang) { g.NVLink = p } }

// Within sets the scope of the first group.
func Within(scope string) Option { return func(g *gang.Gang) { g.Groups[0].Within = scope } }

// Minimum sets that of the first group.
func Minimum(n int) Option { return func(g *gang.Gang) { g.Groups[0].Need = n } }

// Runtime sets the gang's.
func Runtime(d time.Duration) Option { return func(g *gang.Gang) { g.Runtime = d } }

// NeverPreempts is an Option.
func NeverPreempts(g *gang.Gang) { g.NeverPreempts = true }

// Movable is an Option.
func Movable(g *gang.Gang) { g.Movable = true }

// And adds the members of another gang as a further group, and numbers them on.
func And(other *gang.Gang) Option {
	return func(g *gang.Gang) {
		for i, m := range other.Waiting() {
			m.ID, m.Gang, m.Group = fmt.Sprintf("%s/%d", g.Key, len(g.Waiting())+i), g.Key, len(g.Groups)
		}
		g.Groups = append(g.Groups, other.Groups[0])
	}
}

// Segments gives the members of the first group ranks in their order, and cuts them into segments.
func Segments(size int, within string) Option {
	return func(g *gang.Gang) {
		g.Groups[0].Segments, g.Groups[0].Ranked = gang.Segments{Size: size, Within: within}, true
		for rank, m := range g.Groups[0].Waiting {
			m.Rank = rank
		}
	}
}
