package place_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"gangline.dev/gangline/internal/machines"
	"gangline.dev/gangline/pkg/devices"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/place"
	"gangline.dev/gangline/pkg/topology"
	. "gangline.dev/gangline/test/gangtest"
)

// withCards has DRA serve a node's GPUs. Each run of so many GPUs shares a PCIe root with one card.
func withCards(gpusPerCard int) func(*cluster.Node) {
	return func(n *cluster.Node) {
		var all []devices.Device
		for i := range n.UUIDs {
			root := fmt.Sprint(i / gpusPerCard)
			all = append(all, devices.Device{ID: fmt.Sprint("gpu", i), Kind: devices.Whole, GPU: i, Root: root})
			if i%gpusPerCard == 0 {
				all = append(all, devices.Device{ID: "card" + root, GPU: devices.NoGPU, Root: root})
			}
		}
		n.Inventory, n.Delivery = devices.NewInventory(all, nil, nil), cluster.ByClaim
	}
}

// claiming turns each member's GPUs into a claim that accepts only some, and adds cards. With oneRoot, all
// its devices must share a PCIe root.
func claiming(accepted topology.Set, cards int, oneRoot bool) Option {
	return func(g *gang.Gang) {
		claim := &devices.Claim{Requests: []devices.Request{{Name: "gpus", Kind: devices.Whole, Count: g.Waiting()[0].Devices.Count}}}
		if cards > 0 {
			claim.Requests = append(claim.Requests, devices.Request{Name: "cards", Count: cards})
		}
		if oneRoot {
			claim.Constraints = []devices.Constraint{{Requests: []int{0, 1}[:len(claim.Requests)]}}
		}
		claim.Select = func(inv *devices.Inventory) *devices.Selection {
			s := &devices.Selection{Accepts: make([][]int, 2), Skips: make([]bool, 2), Values: make([][]string, 1)}
			for i, d := range inv.Devices {
				if d.Kind == devices.Other {
					s.Accepts[1] = append(s.Accepts[1], i)
				} else if accepted.Has(d.GPU) {
					s.Accepts[0] = append(s.Accepts[0], i)
				}
				s.Values[0] = append(s.Values[0], d.Root)
			}
			return s
		}
		for _, m := range g.Waiting() {
			m.Devices.Claim = claim
		}
	}
}

func takeCard(w *World, node string, root int) {
	id := fmt.Sprint("card", root)
	w.Cluster.Put(cluster.Occupant{Place: gang.Place{Member: &gang.Member{ID: node + id}, Node: node, Devices: []string{id}}})
}

func TestAClaimGetsWhatBruteForceFinds(t *testing.T) {
	for seed := range uint64(3000) {
		random, w := rand.New(rand.NewPCG(seed, 19)), NewWorld(t)
		perCard := 1 << random.IntN(3)
		w.AddNodes(1, machines.Names()[random.IntN(len(machines.Names()))], withCards(perCard))
		n := w.Cluster.Nodes.Get("n0")
		if busy := n.Usable() & topology.Set(random.IntN(256)&random.IntN(256)); busy != 0 {
			w.Occupy("busy", "n0", busy)
		}
		freeCards := map[int]bool{}
		for root := range (len(n.UUIDs) + perCard - 1) / perCard {
			freeCards[root] = true
			if random.IntN(4) == 0 {
				takeCard(w, "n0", root)
				delete(freeCards, root)
			}
		}
		gpus, cards, oneRoot := 1+random.IntN(4), random.IntN(3), random.IntN(4) == 0
		accepted := topology.Set(random.IntN(256) | random.IntN(256) | random.IntN(256))

		// rate returns a set's bandwidth and its cards that are near, or false if the claim rules it out.
		rate := func(set topology.Set) (gbps float64, near int, ok bool) {
			roots := map[int]bool{}
			for gpu := range set.All() {
				if !roots[gpu/perCard] && freeCards[gpu/perCard] {
					near++
				}
				roots[gpu/perCard] = true
			}
			ok = cards <= len(freeCards) && (!oneRoot || len(roots) == 1 && near >= cards)
			return n.Wiring.Rate(set).GBps, min(near, cards), ok
		}
		bestGBps, bestNear := -1.0, 0
		for set := range (w.Cluster.Free("n0") & accepted).Subsets(gpus) {
			if gbps, near, ok := rate(set); ok && cmp.Or(cmp.Compare(gbps, bestGBps), cmp.Compare(near, bestNear)) > 0 {
				bestGBps, bestNear = gbps, near
			}
		}

		plan, reason := place.Preview(w.Cluster, w.Gang("g", 1, gpus, NVLink(gang.Any), claiming(accepted, cards, oneRoot)), w, false)
		if plan == nil {
			if bestGBps >= 0 {
				t.Fatalf("seed %d: no plan (%+v), though there is a set", seed, reason)
			}
			continue
		}
		a := plan.Assignments[0]
		gbps, near, ok := rate(a.GPUs)
		if !ok || a.GPUs&^(accepted&w.Cluster.Free("n0")) != 0 || gbps != bestGBps || near != bestNear || a.NearCards != near || len(a.Devices) != cards {
			t.Fatalf("seed %d: got GPUs %v and %v, with %v GB/s and %d cards near; the best has %v and %d", seed, a.GPUs, a.Devices, gbps, a.NearCards, bestGBps, bestNear)
		}
	}
}

func TestMembersOnOneNodeShareNoCard(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(2, "hgx-h100", withCards(4))
	plan, reason := place.Preview(w.Cluster, w.Gang("g", 4, 2, claiming(Span(0, 7), 1, true)), w, true)
	if plan == nil {
		t.Fatalf("no plan: %+v", reason)
	}
	var got []string
	for _, a := range plan.Assignments {
		got = append(got, fmt.Sprint(a.Node, a.Devices, a.GPUs.First()/4))
	}
	if slices.Sort(got); fmt.Sprint(got) != "[n0[card0] 0 n0[card1] 1 n1[card0] 0 n1[card1] 1]" {
		t.Errorf("the places are %v", got)
	}
	_, reason = place.Preview(w.Cluster, w.Gang("g", 5, 2, claiming(Span(0, 7), 1, true)), w, true)
	if reason.Cause != gang.NeverFits || reason.Fit != 4 || !reason.BeyondGPUs {
		t.Errorf("five members wait for %+v", reason)
	}
}

func TestAGangEvictsOrReservesForACard(t *testing.T) {
	given := func() *World {
		w := NewWorld(t)
		w.AddNodes(1, "hgx-h100", withCards(8))
		w.Submit("holder", 1, 1, claiming(Span(0, 7), 1, false), Runtime(time.Hour))
		w.Submit("bystander", 1, 1, claiming(Span(0, 7), 0, false))
		w.Expect("holder bystander")
		return w
	}
	w := given()
	w.Submit("urgent", 1, 2, claiming(Span(0, 7), 1, false), Priority(9))
	w.Expect("-holder")
	w.Drain()
	w.Expect("urgent")

	w = given()
	w.Submit("patient", 1, 2, claiming(Span(0, 7), 1, false))
	w.Pass(6 * time.Minute)
	if r := w.ExpectCause("patient", gang.Refused); r.Hold == nil || r.Hold.Awaited != 1 {
		t.Errorf("it has reserved %+v, and should wait for the card's holder", r.Hold)
	}
	w.Submit("small", 1, 1, claiming(Span(0, 7), 1, false), By("other"))
	w.Finish("holder")
	w.Expect("patient")
}

func TestAGangTakesItsNextChoiceOfDevices(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(1, "hgx-h100", withCards(8))
	w.Occupy("busy", "n0", Span(0, 3))
	orElse := func(gpus int) Option {
		other := w.Gang("", 1, gpus, claiming(Span(0, 7), 0, false)).Waiting()[0]
		return func(g *gang.Gang) {
			g.Waiting()[0].Otherwise = []gang.Choice{{Devices: other.Devices, Charge: other.Charge}}
		}
	}
	w.Submit("now", 1, 8, claiming(Span(0, 7), 0, false), orElse(2))
	w.Expect("now")
	if used := w.Cluster.Roster.Get("now/0").Charge().Resources; used["nvidia.com/gpu"] != 2*Milli {
		t.Errorf("it is charged %v", used)
	}
	// Its first choice could never fit, so it evicts for its second.
	w.Submit("urgent", 1, 16, claiming(Span(0, 7), 0, false), orElse(4), Priority(9))
	w.Expect("-now")
	w.Drain()
	w.Expect("urgent")
}

func TestOnlyASecondHolderOversellsADevice(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(1, "hgx-h100", withCards(8))
	put := func(id string, devices ...string) {
		w.Cluster.Put(cluster.Occupant{Place: gang.Place{Member: &gang.Member{ID: id}, Node: "n0", Devices: devices}})
	}
	put("first", "card0", "not in the inventory")
	if w.Cluster.Oversold("first") || w.Cluster.Intact("first") {
		t.Error("a place with an unknown device should be neither oversold nor intact")
	}
	put("second", "card0")
	if !w.Cluster.Oversold("first") {
		t.Error("a card with two holders is not oversold")
	}
}
