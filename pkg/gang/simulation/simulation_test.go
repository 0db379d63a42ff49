package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"
)

// The kinds of event that some seed must lead to, beside the phases, the holds and the evictions.
const (
	nodeDied              = "node died"
	nodeReturned          = "node returned"
	nodeRemoved           = "node removed"
	gpuFailed             = "GPU failed"
	refusedBeforePermit   = "bind refused before permit"
	refusedAfterPermit    = "bind refused after permit"
	currentRecord         = "leader died, records current"
	staleRecord           = "leader died, records stale"
	noRecord              = "leader died, records lost"
	longestBackoffReached = "controller backs off for ten minutes"
	plannedLater          = "planned a placeholder"
	plannedInKeptPlace    = "planned for a kept place"
	plannedShare          = "planned a share"
	plannedMixed          = "planned beside another shape"
	released              = "released"
	suspended             = "workload suspended"
	restarted             = "restarted for its hardware"
	repaired              = "member replaced for its hardware"
	writtenOff            = "pod written off"
	reservedQuota         = "hold: only quota"
	reservedTogether      = "hold: several reservations"
	stopFinished          = "stop finished by a new leader"

	// The excuses are the cases that the two liveness checks let pass. Each has a comment where it applies.
	excuseBare         = "excused: bare pods go on without a member"
	excuseFirstStage   = "excused: its first stage runs alone"
	excuseNoRecord     = "excused: edited workload without a record"
	excuseLaterVolumes = "excused: its later pods find no disk"
)

var mustHappen = []string{
	nodeDied, nodeReturned, nodeRemoved, gpuFailed, refusedBeforePermit, refusedAfterPermit, string(crashed), string(rejected),
	currentRecord, staleRecord, noRecord, longestBackoffReached, plannedLater, plannedInKeptPlace, plannedShare, plannedMixed, released, stopFinished,
	suspended, restarted, repaired, writtenOff, reservedQuota, reservedTogether,
	"Incomplete", "Queued", "Starting", "Running", "Degraded", "Stopping", "Succeeded", "Failed",
	"hold: Reservation", "hold: Eviction", "evicted: LowerPriority", "evicted: KeptPlace", "evicted: Extra", "evicted: Overrun", "evicted: Borrowed",
}

// simulate submits jobs for two hours of faults, waits for them without faults, and deletes what is left.
func simulate(t *testing.T, seed uint64) *history {
	const storm = 2 * time.Hour
	w := newWorld(t, seed)
	for range 20 + w.dice.IntN(20) {
		w.after(w.dice.between(0, storm), func() { w.submit(randomJob(w.dice)) })
	}
	w.faults.on = true
	w.faults.inject()
	for range storm / time.Minute {
		w.run(time.Minute)
		checkNoWakeUpWasLost(w)
	}

	w.faults.on = false
	w.run(longestOutage + toleration)
	checkAllStart(w)

	for _, j := range slices.Clone(w.jobs) {
		j.controller.delete()
	}
	for _, n := range slices.Clone(w.nodes) {
		if n.dead {
			w.faults.remove(n)
		}
	}
	w.run(5 * time.Minute)
	checkNothingIsLeft(w)
	return w.history
}

func TestGangsAreSafeAndLiveUnderFaults(t *testing.T) {
	const usualSeeds = 30
	seeds, err := strconv.Atoi(cmp.Or(os.Getenv("GANGLINE_SEEDS"), strconv.Itoa(usualSeeds)))
	if err != nil {
		t.Fatalf("GANGLINE_SEEDS: %v", err)
	}
	passed, seedsWith := 0, map[string]int{}
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			h := simulate(t, seed)
			passed++
			for kind := range h.counts {
				seedsWith[kind]++
			}
		})
	}
	for _, kind := range slices.Sorted(maps.Keys(seedsWith)) {
		t.Logf("%5d seeds: %s", seedsWith[kind], kind)
	}
	for _, kind := range mustHappen {
		if passed >= usualSeeds && seedsWith[kind] == 0 {
			t.Errorf("no seed led to %q", kind)
		}
	}
}

// A failure can be looked into only if its seed repeats it, so no decision may rest on the order of a map.
func TestASeedRepeatsItsHistory(t *testing.T) {
	first, again := simulate(t, 0).notes, simulate(t, 0).notes
	for i := range min(len(first), len(again)) {
		if first[i].String() != again[i].String() {
			t.Fatalf("one seed led to\n%s\nand then to\n%s", first[i], again[i])
		}
	}
}
