package queue_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/booking"
	"gangline.dev/gangline/pkg/topology"
	. "gangline.dev/gangline/test/gangtest"
)

// book adds a booking of some GPUs of a node, or with none of all of it. Its times count from the Epoch.
func book(w *World, name, node string, gpus topology.Set, start, end time.Duration, users ...string) *gang.Booking {
	b := &gang.Booking{
		Name: name, Start: Epoch.Add(start), End: Epoch.Add(end), Closes: Epoch.Add(start - 12*time.Hour), Users: map[string]bool{},
		Places: []gang.BookedPlace{{Node: node, UUIDs: w.Cluster.Nodes.Get(node).UUIDsOf(gpus)}},
	}
	for _, user := range users {
		b.Users[user] = true
	}
	w.Cluster.SetBookings(append(slices.Clone(w.Cluster.Bookings.All()), b))
	w.Queue.Retry()
	return b
}

func TestWhoStartsOnABookedNode(t *testing.T) {
	const h = time.Hour
	for name, c := range map[string]struct {
		at      time.Duration
		gpus    int
		options []Option
		starts  bool
	}{
		"it ends in time":                 {20 * h, 8, []Option{Runtime(3 * h)}, true},
		"it would run into it":            {0, 8, []Option{Runtime(25 * h)}, false},
		"unknown length, long before":     {11 * h, 8, nil, true},
		"unknown length, shortly before":  {12 * h, 8, nil, false},
		"during it":                       {25 * h, 8, []Option{Runtime(time.Minute)}, false},
		"after it":                        {30 * h, 8, nil, true},
		"a high priority":                 {25 * h, 8, []Option{Priority(1000)}, false},
		"a share":                         {25 * h, 0, []Option{Memory(4)}, false},
		"no GPUs":                         {25 * h, 0, []Option{CPUs(1)}, false},
		"its own people, before it":       {23 * h, 8, []Option{By("named")}, true},
		"its own people, and for longer":  {25 * h, 8, []Option{By("named"), Runtime(99 * h)}, true},
		"a service account of its people": {25 * h, 8, []Option{By("system:serviceaccount:lab:ci")}, true},
	} {
		t.Run(name, func(t *testing.T) {
			w := NewWorld(t)
			w.AddNodes(1, "hgx-h100")
			b := book(w, "b", "n0", 0, 24*h, 30*h, "named", "namespace:lab")
			w.Pass(c.at)
			w.Submit("g", 1, c.gpus, c.options...)
			if c.starts {
				w.Expect("g")
				return
			}
			r := w.ExpectCause("g", gang.Booked)
			if advised := r.Remedy != nil && r.Remedy.EndsBy.Equal(b.Start); r.Booking != b || advised != (c.at < 24*h) {
				t.Errorf("it waits for %+v, with the remedy %+v", r.Booking, r.Remedy)
			}
		})
	}
}

func TestQueueWakesAtABookingsEndAndAtItsDeletion(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(2, "hgx-h100")
	first := book(w, "first", "n0", 0, 0, time.Hour)
	book(w, "second", "n1", 0, 0, 99*time.Hour)
	w.Submit("a", 1, 8)
	w.Submit("b", 1, 8)
	w.ExpectCause("b", gang.Booked)
	for w.Next().Plan == nil {
		if w.Queue.Due().IsZero() {
			t.Fatal("the queue would never wake")
		}
		w.Now = w.Queue.Due()
	}
	if !w.Now.Equal(first.End) || w.Where("a") != "n0:0-7" {
		t.Fatalf("at %v the first gang is on %q", w.Now, w.Where("a"))
	}
	w.Cluster.SetBookings(nil)
	w.Queue.Retry()
	w.Expect("b")
}

func TestBookedGPUsGoToTheirPeopleFirstAndTheRestToAnybody(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(2, "hgx-h100")
	book(w, "b", "n1", Span(4, 7), 0, time.Hour, "named")
	w.Submit("theirs", 1, 2, By("named"))
	w.Expect("theirs")
	w.Submit("node", 1, 8)
	w.Submit("rest", 1, 4)
	w.Submit("late", 1, 2)
	w.Expect("node rest")
	if gpus := w.Cluster.Roster.Of("theirs")[0].GPUs(); gpus&^Span(4, 7) != 0 || w.Where("rest") != "n1:0-3" {
		t.Errorf("its people are on %s, and the others on %s", w.Where("theirs"), w.Where("rest"))
	}
	w.ExpectCause("late", gang.Booked)
	w.Submit("large", 1, 8)
	if r := w.ExpectCause("large", gang.TooFewGPUs); r.Booking == nil {
		t.Error("a gang that lacks GPUs is not told of the booking")
	}
}

func TestNextBookingDoesNotMakeOneUseless(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(1, "hgx-h100")
	book(w, "ours", "n0", Span(0, 3), time.Hour, 2*time.Hour, "named")
	book(w, "next", "n0", 0, 2*time.Hour, 3*time.Hour)
	w.Submit("open-ended", 1, 4, By("named"))
	w.Submit("beside", 1, 4, By("named"))
	w.Expect("")
	w.Pass(time.Hour)
	w.Expect("open-ended")
	if where := w.Where("open-ended"); where != "n0:0-3" {
		t.Errorf("it runs on %s", where)
	}
}

func TestNobodyIsEvictedForAStartThatABookingForbids(t *testing.T) {
	for _, runtime := range []time.Duration{2 * time.Hour, 55 * time.Minute} {
		w := NewWorld(t)
		w.AddNodes(2, "hgx-h100")
		w.Occupy("cheap", "n0", Span(0, 0))
		w.Occupy("dear", "n1", Span(0, 7))
		book(w, "b", "n0", 0, time.Hour, 9*time.Hour)
		w.Submit("urgent", 1, 8, Priority(1), Runtime(runtime))
		w.Expect("-dear")
	}
}

func TestReservationGoesRoundABookingThatItWouldRunInto(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(2, "hgx-h100")
	w.Occupy("soon", "n0", Span(0, 3), Runtime(2*time.Hour))
	w.Occupy("later", "n1", Span(0, 7), Runtime(5*time.Hour))
	w.Submit("large", 1, 8, Runtime(2*time.Hour))
	wantReserved := func(node string) {
		t.Helper()
		w.Pass(10 * time.Minute)
		w.Run()
		if h := w.ExpectCause("large", gang.TooFewGPUs).Hold; h == nil || !slices.Equal(h.Nodes, []string{node}) {
			t.Fatalf("it has reserved %+v, want %s", h, node)
		}
	}
	wantReserved("n0")
	// It could start there now, but no longer when the node comes free.
	book(w, "b", "n0", 0, 3*time.Hour, 9*time.Hour)
	wantReserved("n1")
	w.Submit("small", 1, 4, By("b"), Runtime(150*time.Minute))
	w.Expect("small")
}

func TestGangThatLostAMember(t *testing.T) {
	for name, c := range map[string]struct {
		rest    string
		options []Option
		want    string
	}{
		"the booking will stop it anyway": {"n0", nil, "g"},
		"the booking would not stop it":   {"n1", nil, ""},
		"it ends in time":                 {"n1", []Option{Runtime(10 * time.Hour)}, "g"},
	} {
		t.Run(name, func(t *testing.T) {
			w := NewWorld(t)
			w.AddNodes(2, "hgx-h100")
			w.Occupy("g", c.rest, Span(0, 3), c.options...)
			w.Occupy("other", "n1", Span(4, 7))
			book(w, "b", "n0", 0, 11*time.Hour, 20*time.Hour)
			w.Pass(9 * time.Hour)
			w.Submit("g", 1, 4, append(c.options, func(g *gang.Gang) { g.Resuming, g.Waiting()[0].ID = true, "g/1" })...)
			w.Expect(c.want)
		})
	}
}

func TestWorkThatKeepsItsWordIsNeverInABookingsWay(t *testing.T) {
	for seed := range uint64(20) {
		random, w := rand.New(rand.NewPCG(seed, 0)), NewWorld(t)
		w.AddNodes(3, "hgx-h100")
		for i := range 4 {
			start := time.Duration(1+3*i) * time.Hour
			book(w, fmt.Sprint("b", i), fmt.Sprint("n", random.IntN(3)), topology.FirstN(4*random.IntN(2)), start, start+2*time.Hour, "user0")
		}
		const gangs = 30
		for i := range gangs {
			w.Submit(fmt.Sprint("g", i), 1+random.IntN(2), 1<<random.IntN(4), By(fmt.Sprint("user", i%3)), Runtime(time.Duration(1+random.IntN(8))*20*time.Minute))
		}
		for ended := 0; ended < gangs; w.Pass(10 * time.Minute) {
			for i := range gangs {
				if terms, runs := w.Cluster.Terms.Of(fmt.Sprint("g", i)); runs && !terms.Ends.After(w.Now) {
					w.Finish(fmt.Sprint("g", i))
					ended++
				}
			}
			w.Run()
			for _, b := range w.Cluster.Bookings.All() {
				victims, _ := booking.Victims(w.Cluster, b)
				for _, v := range victims {
					if terms, _ := w.Cluster.Terms.Of(v.Gang); terms.Ends.After(b.Start) && terms.Started.Before(b.End) {
						t.Fatalf("seed %d: %s runs on %s into %+v", seed, v.Gang, w.Where(v.Gang), b)
					}
				}
			}
			if w.Now.Sub(Epoch) > 100*time.Hour {
				t.Fatalf("seed %d: only %d gangs have run", seed, ended)
			}
		}
	}
}
