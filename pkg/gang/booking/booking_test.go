package booking_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/booking"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/topology"
	. "gangline.dev/gangline/test/gangtest"
)

// ask is for the user "named", on all nodes, between two hours after the Epoch.
func ask(w *World, name string, gpus int, start, end time.Duration) booking.Request {
	b := gang.Booking{Name: name, Start: Epoch.Add(start * time.Hour), End: Epoch.Add(end * time.Hour), Users: map[string]bool{"named": true}}
	b.Closes = b.Start.Add(-time.Hour)
	return booking.Request{Booking: b, Nodes: w.Cluster.Nodes.All(), GPUs: gpus}
}

// assign gives the requests their places, and describes those, as in "n0:0-3; n1 short of a".
func assign(w *World, requests ...*booking.Request) string {
	var list []booking.Request
	for _, r := range requests {
		list = append(list, *r)
	}
	var all []string
	for i, result := range booking.Assign(w.Cluster, list, w.Cordoned, w.Now) {
		requests[i].Booking.Places = result.Booking.Places
		var words []string
		for _, p := range result.Booking.Places {
			if p.Whole() {
				words = append(words, p.Node)
			} else {
				words = append(words, p.Node+":"+w.Cluster.Nodes.Get(p.Node).Booked(p).String())
			}
		}
		if result.Short {
			words = append(words, "short")
		}
		if result.Overlaps != nil {
			words = append(words, "of "+result.Overlaps.Name)
		}
		all = append(all, strings.Join(words, " "))
	}
	return strings.Join(all, "; ")
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestChosenGPUsDisturbLeast(t *testing.T) {
	for name, c := range map[string]struct {
		gpus int
		fill func(w *World)
		want string
	}{
		"free ones": {4, func(w *World) { w.Fill("n0", 8); w.Fill("n1", 8); w.Occupy("g", "n2", Span(0, 3)) }, "n2:4-7"},
		"work that ends in time": {8, func(w *World) {
			w.Occupy("a", "n0", Span(0, 0))
			w.Fill("n1", 8, Runtime(time.Hour))
			w.Occupy("b", "n2", Span(0, 0), Runtime(3*time.Hour))
		}, "n1:0-7"},
		"its own people's work": {8, func(w *World) { w.Fill("n0", 1); w.Fill("n1", 1); w.Fill("n2", 8, By("named")) }, "n2:0-7"},
		"the smallest gang": {2, func(w *World) {
			w.Fill("n0", 8)
			w.Fill("n1", 4)
			w.Occupy("a", "n2", Span(0, 5))
			w.Occupy("b", "n2", Span(6, 7))
		}, "n2:6,7"},
		"one large gang, and not the small ones too": {4, func(w *World) {
			w.Fill("n0", 8)
			w.Fill("n1", 8)
			w.Occupy("a", "n2", Span(0, 0))
			w.Occupy("b", "n2", Span(1, 1))
			w.Occupy("c", "n2", Span(2, 7))
		}, "n2:4-7"},
		"not another scheduler's pod": {8, func(w *World) {
			w.OccupyForeign("a", "n0", Span(0, 0))
			w.OccupyForeign("b", "n1", Span(0, 0))
			w.Fill("n2", 8)
		}, "n2:0-7"},
		"as few nodes as can be": {12, func(w *World) { w.Fill("n0", 8); w.Occupy("a", "n1", Span(0, 3)) }, "n1:4-7 n2:0-7"},
		"more than there are":    {25, func(*World) {}, "short"},
	} {
		t.Run(name, func(t *testing.T) {
			w := NewWorld(t)
			w.AddNodes(3, "hgx-h100")
			c.fill(w)
			expect(t, assign(w, new(ask(w, "b", c.gpus, 2, 4))), c.want)
		})
	}
}

func TestChosenGPUsAreLinked(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(1, "dgx1-v100")
	w.Occupy("middle", "n0", Span(2, 5))
	r, n := ask(w, "b", 4, 2, 4), w.Cluster.Nodes.Get("n0")
	assign(w, &r)
	if gpus := n.Booked(r.Booking.Places[0]); gpus.Len() != 4 || n.Wiring.Rate(gpus).Linkage != topology.Ring {
		t.Errorf("the booking has the GPUs %s, which are no ring of 4", gpus)
	}

	w = NewWorld(t)
	for _, clique := range []string{"a", "b", "a", "b"} {
		w.AddNodes(1, "hgx-h100", InClique(clique))
	}
	w.Fill("n0", 8)
	w.Occupy("small", "n3", Span(0, 0))
	expect(t, assign(w, new(ask(w, "b", 16, 2, 4))), "n1:0-7 n3:0-7")
}

func TestPlacesStayUntilTheirHardwareGoes(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(4, "hgx-h100")
	r := ask(w, "b", 16, 2, 4)
	expect(t, assign(w, &r), "n0:0-7 n1:0-7")
	w.Fill("n1", 8)
	expect(t, assign(w, &r), "n0:0-7 n1:0-7")

	faulty := NodeOf("n0", "hgx-h100")
	faulty.Unavailable = Span(3, 3)
	w.Cluster.SetNode(faulty)
	expect(t, assign(w, &r), "n1:0-7 n2:0-7")
	w.Cluster.RemoveNode("n2")
	r.Nodes = w.Cluster.Nodes.All()
	expect(t, assign(w, &r), "n1:0-7 n3:0-7")
	w.Cordoned["n3"] = true
	expect(t, assign(w, &r), "n1:0-7 n3:0-7 short")

	w.Cordoned["n3"], r.GPUs = false, 8
	expect(t, assign(w, &r), "n3:0-7")
	// Maintenance that has begun stays with the hardware that it takes out of service.
	w.Cordoned["n3"], r.Booking.Users = true, nil
	w.Pass(3 * time.Hour)
	expect(t, assign(w, &r), "n3:0-7")
}

func TestMaintenanceStaysWithTheHardwareThatIsServiced(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(2, "hgx-h100")
	w.Fill("n1", 8)
	r := ask(w, "b", 8, 2, 4)
	r.Booking.Users = nil
	nodes := func() (names string) {
		r.Nodes = w.Cluster.Nodes.All()
		r.Booking.Places = booking.Assign(w.Cluster, []booking.Request{r}, w.Cordoned, w.Now)[0].Booking.Places
		for _, p := range r.Booking.Places {
			names += fmt.Sprint(p.Node, " with ", len(p.UUIDs))
		}
		return names
	}
	expect(t, nodes(), "n0 with 8")
	w.Cordoned["n0"] = true
	expect(t, nodes(), "n0 with 8")

	w.Pass(3 * time.Hour)
	swapped := NodeOf("n0", "hgx-h100")
	swapped.UUIDs = append([]string{"GPU-new"}, swapped.UUIDs[1:]...)
	for _, service := range []func(){
		func() { w.Cluster.SetNode(swapped) },
		func() { w.Cluster.SetNode(cluster.Node{Name: "n0"}) },
		func() { w.Cluster.RemoveNode("n0") },
	} {
		service()
		expect(t, nodes(), "n0 with 8")
	}

	w.Cluster.SetNode(NodeOf("n0", "hgx-h100"))
	r.Nodes = w.Cluster.Nodes.All()[1:]
	expect(t, assign(w, &r), "n1:0-7")
}

func TestBookingThatIsNearMovesOnlyWhereItStopsNobody(t *testing.T) {
	for name, lose := range map[string]func(*World){
		"a cordon":       func(w *World) { w.Cordoned["n0"] = true },
		"a lost wiring":  func(w *World) { w.Cluster.SetNode(cluster.Node{Name: "n0"}) },
		"a deleted node": func(w *World) { w.Cluster.RemoveNode("n0") },
	} {
		w := NewWorld(t)
		w.AddNodes(2, "hgx-h100")
		w.Fill("n1", 8)
		r := ask(w, "b", 8, 2, 4)
		expect(t, assign(w, &r), "n0:0-7")
		w.Pass(90 * time.Minute)
		lose(w)
		r.Nodes = w.Cluster.Nodes.All()
		for range 2 {
			result := booking.Assign(w.Cluster, []booking.Request{r}, w.Cordoned, w.Now)[0]
			r.Booking.Places = result.Booking.Places
			if !result.Short || len(r.Booking.Places) != 1 || r.Booking.Places[0].Node != "n0" {
				t.Fatalf("after %s the booking has %v, and short is %v", name, r.Booking.Places, result.Short)
			}
		}
		w.Finish("n1-0")
		expect(t, assign(w, &r), "n1:0-7")
	}
}

func TestEarlierBookingHolds(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(2, "hgx-h100")
	on := func(r booking.Request, node string) *booking.Request {
		r.Nodes = []*cluster.Node{w.Cluster.Nodes.Get(node)}
		return &r
	}
	expect(t, assign(w, on(ask(w, "a", 0, 1, 3), "n0"), new(ask(w, "b", 0, 2, 4))), "n0; n1 short of a")
	expect(t, assign(w, new(ask(w, "a", 0, 1, 2)), new(ask(w, "b", 0, 2, 4))), "n0 n1; n0 n1")
	expect(t, assign(w, on(ask(w, "a", 4, 1, 3), "n0"), on(ask(w, "b", 4, 2, 4), "n0"), on(ask(w, "c", 1, 2, 4), "n0")), "n0:0-3; n0:4-7; short of a")
	expect(t, assign(w, on(ask(w, "a", 1, 1, 3), "n0"), on(ask(w, "b", 0, 2, 4), "n0")), "n0:0; short of a")
	// An earlier one that has to choose leaves a later one alone if it can.
	expect(t, assign(w, new(ask(w, "a", 8, 1, 3)), on(ask(w, "b", 0, 2, 4), "n0")), "n1:0-7; n0")
}

func TestVictimsAreWholeGangsUnlessTheyHaveExtras(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(3, "hgx-h100")
	w.Submit("elastic", 2, 6, Minimum(1), On("n0", "n1"))
	w.Expect("elastic")
	w.Submit("rigid", 2, 2, On("n0", "n1"))
	w.Expect("rigid")
	w.Occupy("named", "n2", Span(0, 1), By("named"))
	w.OccupyForeign("foreign", "n2", Span(2, 3))
	w.Occupy("beside", "n2", Span(4, 7))
	b := ask(w, "b", 0, 0, 1).Booking
	b.Places = []gang.BookedPlace{{Node: w.Cluster.Roster.Get("elastic/0").Node}, {Node: "n2", UUIDs: w.Cluster.Nodes.Get("n2").UUIDsOf(Span(0, 3))}, {Node: "gone"}}
	victims, foreign := booking.Victims(w.Cluster, &b)
	got := fmt.Sprint(foreign, " foreign")
	for _, v := range victims {
		got += fmt.Sprintf(", %d of %s as %s", len(v.Members), v.Gang, v.Grounds)
	}
	expect(t, got, "1 foreign, 1 of elastic as Extra, 2 of rigid as InBooking")
}

// BenchmarkAssign gives places to 100 bookings on 5,000 busy nodes, for the first time and once more.
func BenchmarkAssign(b *testing.B) {
	w := NewWorld(b)
	w.AddNodes(5000, "hgx-h100")
	for _, n := range w.Cluster.Nodes.All() {
		w.Fill(n.Name, 4)
	}
	var fresh []booking.Request
	for i := range time.Duration(100) {
		fresh = append(fresh, ask(w, fmt.Sprint("b", i), []int{0, 4, 8, 60}[i%4], i, i+1))
	}
	placed := slices.Clone(fresh)
	for i, result := range booking.Assign(w.Cluster, fresh, nil, w.Now) {
		placed[i].Booking = *result.Booking
	}
	for name, requests := range map[string][]booking.Request{"first": fresh, "again": placed} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				booking.Assign(w.Cluster, requests, nil, w.Now)
			}
		})
	}
}
