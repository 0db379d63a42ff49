package record

import (
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

func backlog(w *world, n int) (all []testGang) {
	for i := range n {
		all = append(all, job("waiting-"+strconv.Itoa(i), 2).queued("TooFewGPUs"))
		w.set(all[i])
	}
	return all
}

// binding binds a pod every few milliseconds for that long.
func binding(w *world, d time.Duration) {
	for range d / (20 * time.Millisecond) {
		w.recorder.Bound()
		w.pass(20 * time.Millisecond)
	}
}

func TestChangesAreCoalesced(t *testing.T) {
	inWorld(t, func(w *world) {
		g := job("a", 2)
		w.set(g.in(v1alpha1.GangIncomplete, "Incomplete"))
		w.set(g.queued(""))
		w.set(g.in(v1alpha1.GangStarting, ""))
		g = g.running()
		for range 100 {
			w.set(g)
			w.pass(time.Second)
		}
		if w.writes() != 1 {
			w.Errorf("it took %d writes", w.writes())
		}
	})
}

func TestFiguresOfABacklogCauseNoStorm(t *testing.T) {
	inWorld(t, func(w *world) {
		all := backlog(w, 10000)
		w.pass(10 * time.Second)
		if n := w.writes(); n > 300 {
			w.Errorf("there were %d writes in the first 10 seconds", n)
		}
		w.pass(10 * time.Minute)
		if n := w.writes(); n != len(all) {
			w.Fatalf("%d gangs took %d writes", len(all), n)
		}
		for round := range 12 {
			for _, g := range all {
				g.Message = fmt.Sprintf("%d GPUs are free", round)
				w.set(g)
			}
			w.pass(10 * time.Second)
		}
		if n := w.writes() - len(all); n == 0 || n > 70 {
			w.Errorf("new figures took %d writes in two minutes", n)
		}
	})
}

func TestProgressPassesABacklogAndABurstOfBinds(t *testing.T) {
	now := metav1.NewTime(time.Unix(1e9, 0))
	for name, progress := range map[string]v1alpha1.GangProgress{
		"a kept place": {Kept: []v1alpha1.KeptPlace{{Role: "worker", Rank: 1, Node: "node-1", UUIDs: []string{"GPU-1"}, Until: now}}},
		"a shortfall":  {Shortfall: "Lost", ShortSince: now},
		"a stop":       {Stop: v1alpha1.GangStop{Reason: "Preempted", Message: "for another"}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				backlog(w, 2000)
				binding(w, time.Second)
				g := job("a", 2).running()
				g.Progress = progress
				w.set(g)
				binding(w, 100*time.Millisecond)

				progress.Key, progress.Phase = g.key, g.Phase
				w.lead(func(loaded map[string]v1alpha1.GangProgress) {
					if !equality.Semantic.DeepEqual(loaded[g.key], progress) {
						w.Errorf("the new leader has %+v", loaded)
					}
				})
			})
		})
	}
}

func TestWaitsOfAllGangsReachANewLeader(t *testing.T) {
	inWorld(t, func(w *world) {
		all := backlog(w, pageSize+1)
		w.pass(time.Minute)
		wait := v1alpha1.GangWait{Since: "2000-01-01T00:00:00.000000123Z", CrowdedOut: true}
		for _, g := range all {
			g.Progress.Wait = wait
			w.set(g)
		}
		w.pass(30 * time.Second)
		w.lead(func(loaded map[string]v1alpha1.GangProgress) {
			for _, g := range all {
				if loaded[g.key].Wait != wait {
					w.Fatalf("the new leader has %+v for %s", loaded[g.key], g.key)
				}
			}
		})
	})
}

func TestRecordsGiveWayToBindsForAWhile(t *testing.T) {
	inWorld(t, func(w *world) {
		first := job("first", 2).running()
		w.set(first)
		binding(w, giveWayFor-time.Second)
		if w.writes() > 0 {
			w.Error("a record was written during the burst")
		}
		second := job("second", 2).running()
		w.set(second)
		binding(w, 3*time.Second)
		if !w.has(first) || w.has(second) {
			w.Errorf("in a long burst, the old record exists: %v, and the new one: %v", w.has(first), w.has(second))
		}
		w.pass(time.Second)
		w.expect(second, "Running 2 pods, 8 GPUs 0h: Started")
	})
}

func TestRefusedRecordsStopNoOthers(t *testing.T) {
	inWorld(t, func(w *world) {
		w.change(func() {
			w.fail = func(_, namespace string) error {
				if namespace == "full" {
					return apierrors.NewForbidden(gangs, "", errDown)
				}
				return nil
			}
		})
		var refused []testGang
		for i := range 50 {
			g := job("refused-"+strconv.Itoa(i), 1).running()
			g.Subject.Namespace = "full"
			refused = append(refused, g)
			w.set(g)
		}
		w.pass(time.Minute)
		g := job("a", 2).running()
		w.set(g)
		w.pass(time.Second)
		w.expect(g, "Running 2 pods, 8 GPUs 0h: Started")

		// Those that end are given up, and the one that runs is written once it can be.
		for _, g := range refused[1:] {
			w.leave(g, succeeded)
		}
		w.pass(time.Hour)
		before := w.writes()
		w.pass(time.Hour)
		if n := w.writes() - before; n > 20 {
			w.Errorf("there were still %d writes in an hour", n)
		}
		w.change(func() { w.fail = w.lose })
		w.pass(slowestRetry)
		if !w.has(refused[0]) || w.has(refused[1]) {
			w.Errorf("the running gang has a record: %v, and the ended one: %v", w.has(refused[0]), w.has(refused[1]))
		}
	})
}

func TestStorySurvivesTheServersFaults(t *testing.T) {
	failing := func(verb string) func(string, string) error {
		return func(v, _ string) error {
			if v == verb {
				return errDown
			}
			return nil
		}
	}
	for name, fault := range map[string]func(*server){
		"creates fail":                   func(s *server) { s.fail = failing("create") },
		"patches fail":                   func(s *server) { s.fail = failing("patch") },
		"the answer to a create is lost": func(s *server) { s.lose = failing("create") },
		"someone deletes the record": func(s *server) {
			s.lose = func(string, string) error {
				clear(s.stored)
				return nil
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.change(func() { fault(w.server) })
				g := job("a", 2).running()
				w.set(g)
				w.pass(time.Hour)
				w.change(func() { w.lose = failing("") })
				w.leave(g, succeeded)
				w.pass(time.Minute)
				w.change(func() { w.fail = failing("") })
				w.pass(slowestRetry)
				w.expect(g, "Succeeded 2 pods, 8 GPUs 8h: Started Ended/Succeeded")
			})
		})
	}
}

func TestLeaderThatCouldNotLoadStillEndsVanishedGangs(t *testing.T) {
	inWorld(t, func(w *world) {
		g := job("a", 2)
		w.set(g)
		w.pass(time.Second)
		working := w.fail
		w.change(func() { w.fail = func(string, string) error { return errDown } })
		w.lead(nil)
		w.pass(time.Second)
		w.change(func() { w.fail = working })
		w.pass(tidyEvery + time.Second)
		w.expect(g, "Failed/Vanished 2 pods, 8 GPUs 0h: Ended/Vanished")
	})
}

func TestEndedRecordsExpireByAgeAndNumber(t *testing.T) {
	inWorld(t, func(w *world) {
		w.settings = Settings{KeepFor: 10 * time.Hour, MostEnded: 3}
		w.lead(nil)
		var all []testGang
		left := func(want string) {
			w.Helper()
			got := ""
			for _, g := range all {
				if w.has(g) {
					got += g.key
				}
			}
			if got != want {
				w.Errorf("the records of %q are left, want %q", got, want)
			}
		}
		live := job("z", 1).running()
		for i, name := range []string{"e", "d", "c", "b", "a"} {
			if i%2 == 0 {
				w.lead(func(map[string]v1alpha1.GangProgress) { w.set(live) })
			}
			all = append(all, job(name, 1).running())
			w.set(all[i])
			w.leave(all[i], succeeded)
			w.pass(time.Hour)
		}
		all = append(all, live)
		left("cbaz")
		w.pass(7*time.Hour + 2*tidyEvery)
		left("baz")
		w.pass(2 * time.Hour)
		left("z")
		w.recorder.edit(func() {
			if n := len(w.recorder.book.entries); n != 1 {
				w.Errorf("%d records are still in memory", n)
			}
		})
	})
}

func TestNotesFromManyGoroutinesAllArrive(t *testing.T) {
	inWorld(t, func(w *world) {
		const writers, rounds = 8, 40
		var all sync.WaitGroup
		for i := range writers {
			all.Go(func() {
				for round := range rounds {
					// The pauses make records end, be written and come back at every stage of a write.
					for _, g := range []testGang{job("own-"+strconv.Itoa(i), 1).running(), lonePod("sweep", i*rounds+round).running()} {
						w.set(g)
						w.recorder.Bound()
						time.Sleep(time.Second + time.Duration(i*round)*3*time.Millisecond)
						w.leave(g, succeeded)
					}
				}
			})
		}
		all.Wait()
		w.pass(time.Minute)
		want := map[*testGang]int32{new(lonePod("sweep", 0)): writers * rounds}
		for i := range writers {
			want[new(job("own-"+strconv.Itoa(i), 1))] = rounds
		}
		for g, starts := range want {
			if s := w.status(*g); s.Starts != starts || s.Phase != v1alpha1.GangSucceeded {
				w.Errorf("%s is %s after %d starts, want %d", g.key, s.Phase, s.Starts, starts)
			}
		}
	})
}
