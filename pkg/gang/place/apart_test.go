package place_test

import (
	"fmt"
	"testing"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/place"
	. "gangline.dev/gangline/test/gangtest"
)

// racked keeps the members of a gang in different racks, and counts the questions about that.
type racked struct {
	*World
	rule      *gang.Apart
	inRack    map[string]int
	questions int
}

func newRacked(t *testing.T, racks, nodesEach int) *racked {
	r := &racked{World: NewWorld(t, "rack", "zone"), rule: &gang.Apart{Label: "rack", Values: map[string]string{}}, inRack: map[string]int{}}
	for rack := range racks {
		r.AddNodes(nodesEach, "hgx-h100", InDomains(fmt.Sprint("r", rack), fmt.Sprint("z", rack/5)))
	}
	for _, n := range r.Cluster.Nodes.All() {
		r.rule.Values[n.Name] = n.Domains[0]
	}
	return r
}

func (r *racked) Apart([]*gang.Member) *gang.Apart { return r.rule }
func (r *racked) Alike([]*gang.Member) bool        { return true }

func (r *racked) Add(_ *gang.Member, node string)    { r.inRack[r.rule.Values[node]]++ }
func (r *racked) Remove(_ *gang.Member, node string) { r.inRack[r.rule.Values[node]]-- }

func (r *racked) Fits(m *gang.Member, node string) string {
	r.questions++
	if r.inRack[r.rule.Values[node]] > 0 {
		return "anti-affinity"
	}
	return r.World.Fits(m, node)
}

func TestMembersThatKeepApartAreCountedAndNotTried(t *testing.T) {
	const racks, nodesEach = 20, 4
	for name, c := range map[string]struct {
		members, fullRacks int
		within             string
		// tainted has only the last node of each rack take pods.
		tainted bool
		// leader gives the first member another size.
		leader bool
		cause  gang.Cause
		fit    int
	}{
		"one for each rack":            {members: 20},
		"around refusals":              {members: 20, tainted: true},
		"within a zone":                {members: 5, fullRacks: 1, within: "zone"},
		"more than the racks":          {members: 21, cause: gang.NeverApart, fit: 20},
		"with a leader":                {members: 20, leader: true},
		"one too many with the leader": {members: 21, leader: true, cause: gang.NeverApart, fit: 20},
		"more than a zone's":           {members: 6, within: "zone", cause: gang.NeverApart, fit: 5},
		"more than have room now":      {members: 20, fullRacks: 2, cause: gang.NotApart, fit: 18},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRacked(t, racks, nodesEach)
			for i := range racks * nodesEach {
				r.Tainted[fmt.Sprint("n", i)] = c.tainted && i%nodesEach < nodesEach-1
				if i < c.fullRacks*nodesEach {
					r.Fill(fmt.Sprint("n", i), 8)
				}
			}
			g := r.Gang("g", c.members, 2, Within(c.within))
			for _, m := range g.Waiting() {
				m.Entangled = true
			}
			if c.leader {
				g.Waiting()[0].Devices = gang.DevicesFor(1, 0)
			}
			plan, reason := place.Preview(r.Cluster, g, r, true)
			if !c.leader && r.questions > 3*racks*nodesEach {
				t.Errorf("the filters got %d questions about %d nodes", r.questions, racks*nodesEach)
			}
			if c.cause != "" {
				if reason == nil || reason.Cause != c.cause || reason.Fit != c.fit || reason.Detail != "rack" || reason.GaveUp {
					t.Fatalf("the reason is %+v, want %s with %d", reason, c.cause, c.fit)
				}
				return
			}
			if plan == nil {
				t.Fatalf("there is no plan: %+v", reason)
			}
			used := map[string]bool{}
			for _, a := range plan.Assignments {
				used[r.rule.Values[a.Node]] = true
			}
			if len(used) != c.members {
				t.Errorf("%d members are in %d racks", c.members, len(used))
			}
		})
	}
}

// spread lets no node have two members more than another.
type spread struct {
	*World
	on map[string]int
}

func (s *spread) Add(_ *gang.Member, node string)    { s.on[node]++ }
func (s *spread) Remove(_ *gang.Member, node string) { s.on[node]-- }

func (s *spread) Fits(_ *gang.Member, node string) string {
	if s.on[node] > min(s.on["n0"], s.on["n1"]) {
		return "skew"
	}
	return ""
}

func TestTheReasonCountsMembersThatFitOnlyBesideEachOther(t *testing.T) {
	s := &spread{NewWorld(t), map[string]int{}}
	s.AddNodes(2, "hgx-h100")
	s.Occupy("busy", "n1", Span(0, 4))
	g := s.Gang("g", 8, 1)
	for _, m := range g.Waiting() {
		m.Entangled = true
	}
	if _, reason := place.Preview(s.Cluster, g, s, true); reason == nil || reason.Cause != gang.Refused || reason.Fit != 7 {
		t.Errorf("the reason is %+v, want that 7 fit", reason)
	}
}
