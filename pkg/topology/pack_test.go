package topology

import (
	"math"
	"slices"
	"testing"
)

func checkPacking(t *testing.T, w *Wiring, free Set, asks []Ask, joined bool, sets []Set) {
	t.Helper()
	if len(sets) != len(asks) || joined && len(w.Islands(unionOf(sets))) > 1 {
		t.Fatalf("%+v of %v, joined %v: got %v", asks, free, joined, sets)
	}
	left := free
	for i, s := range sets {
		if s&^left != 0 || s.Len() != asks[i].GPUs || w.Rate(s).Linkage < asks[i].Need {
			t.Fatalf("%+v of %v: got %v", asks, free, sets)
		}
		left &^= s
	}
}

func TestPackEqualsBruteForce(t *testing.T) {
	found := 0
	for seed := range 300 {
		r := seeded(seed)
		m := randomMachine(r, 11)
		w, b := NewWiring(m), newBrute(m)
		// score returns the worst set of two or more GPUs, and the rings of all.
		score := func(sets []Set) (worst figures, rings int) {
			worst.rings = math.MaxInt
			for _, s := range sets {
				if s.Len() > 1 && worst.beats(b.rate(s)) {
					worst = b.rate(s)
				}
				rings += b.rate(s).rings
			}
			return worst, rings
		}
		for range 8 {
			free, joined := FirstN(len(m.GPUs))&^Set(r.Uint64()&r.Uint64()&r.Uint64()), r.IntN(4) == 0
			asks := make([]Ask, 1+r.IntN(4))
			for i := range asks {
				asks[i] = Ask{r.IntN(5), Linkage(r.IntN(3)), r.IntN(2) == 0}
				if seed%2 == 0 {
					asks[i] = asks[0]
				}
			}
			sets, ok := w.Pack(free, asks, joined)
			if ok {
				checkPacking(t, w, free, asks, joined, sets)
				found++
			}
			worst, rings := score(sets)
			b.packings(free, asks, nil, func(other []Set) bool {
				if joined && !b.meets(unionOf(other), Connected) {
					return true
				}
				if !ok {
					t.Fatalf("seed %d: %+v of %v, joined %v: found nothing, but %v would do", seed, asks, free, joined, other)
				}
				if free.Len() > exactGPUs {
					return false
				}
				if otherWorst, otherRings := score(other); otherWorst.beats(worst) || otherWorst == worst && otherRings > rings {
					t.Fatalf("seed %d: %+v of %v: got %v, but %v is better", seed, asks, free, sets, other)
				}
				return true
			})
		}
	}
	if found < 500 {
		t.Errorf("only %d cases had a packing", found)
	}
}

func TestRoomAgreesWithPack(t *testing.T) {
	machines := []*Machine{hypercube(16), cubeMeshes(8), pairs(64), switched(64, 0, 3, 17)}
	for seed := range 60 {
		machines = append(machines, randomMachine(seeded(seed), 10))
	}
	for i, m := range machines {
		w, b := NewWiring(m), newBrute(m)
		free := FirstN(len(m.GPUs)) &^ SetOf(i%7)
		for _, ask := range []Ask{{1, Ring, true}, {2, Ring, true}, {3, Ring, false}, {3, Connected, false}, {3, Unlinked, false}, {4, Ring, true}} {
			room := w.Room(free, ask)
			asks := slices.Repeat([]Ask{ask}, room+1)
			sets, ok := w.Pack(free, asks[:room], false)
			if !ok {
				t.Fatalf("machine %d: room for %d of %+v, but no packing", i, room, ask)
			}
			checkPacking(t, w, free, asks[:room], false, sets)
			if _, ok := w.Pack(free, asks, false); ok {
				t.Fatalf("machine %d: room for %d of %+v, but one more packs", i, room, ask)
			}
			if len(m.GPUs) <= 10 && ask.GPUs > 1 && !b.packings(free, asks, nil, func([]Set) bool { return false }) {
				t.Fatalf("machine %d: room for %d of %+v, but one more fits", i, room, ask)
			}
		}
	}
}

func TestPackWhereGreedFails(t *testing.T) {
	// Chains of four whose middle link is the best: taking it strands both ends.
	chains := meshOf(64, func(i, j int) int { return linkIf(i/4 == j/4 && j == i+1, 1+i%2) })
	// Islands of 8 and 7 in turn, which only 3+5 and 3+4 fill.
	uneven := meshOf(60, func(i, j int) int { return linkIf(i/15 == j/15 && (i%15 < 8) == (j%15 < 8), 1) })
	for name, tc := range map[string]struct {
		m    *Machine
		asks []Ask
	}{
		"one chain":      {meshOf(4, func(i, j int) int { return chains.GPUs[i].Links[j] }), slices.Repeat([]Ask{{2, Ring, false}}, 2)},
		"sixteen chains": {chains, slices.Repeat([]Ask{{2, Ring, false}}, 32)},
		"uneven islands": {uneven, slices.Repeat([]Ask{{3, Ring, false}, {4, Ring, false}, {0, Ring, false}, {5, Connected, false}, {3, Connected, false}}, 4)},
	} {
		w, free := NewWiring(tc.m), FirstN(len(tc.m.GPUs))
		sets, ok := w.Pack(free, tc.asks, false)
		if !ok {
			t.Fatalf("%s: found no packing", name)
		}
		checkPacking(t, w, free, tc.asks, false, sets)
	}
}

func TestPackRanksTheUnionSecond(t *testing.T) {
	w := NewWiring(cubeMeshes(2))
	for _, free := range []Set{FirstN(8) &^ SetOf(1), FirstN(16) &^ SetOf(1, 9)} {
		for _, asks := range [][]Ask{slices.Repeat([]Ask{{GPUs: 1}}, 4), {{GPUs: 2}, {GPUs: 2}}} {
			sets, _ := w.Pack(free, asks, false)
			if w.Rate(unionOf(sets)).Rings != 4 || asks[0].GPUs == 2 && w.Rate(sets[0]).Rings+w.Rate(sets[1]).Rings != 4 {
				t.Errorf("%+v of %v: got %v, want double links inside one quad", asks, free, sets)
			}
		}
	}
}
