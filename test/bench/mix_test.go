package main

import (
	"math/rand/v2"
	"testing"
)

func TestTheMixIsAFullClusterWithRoomForProbesAlone(t *testing.T) {
	m := &mix{nodes: 1000, random: rand.New(rand.NewPCG(1, 0))}
	running, line := m.settled(2000)
	gpus, runs := 0, map[priority]int{}
	for _, g := range running {
		gpus += g.members * g.gpus
		runs[g.priority]++
	}
	if gpus < 7700 || gpus > 8000 {
		t.Errorf("%d of 8,000 GPUs are in use", gpus)
	}
	shapes, waits, apart := map[[2]int]bool{}, map[priority]int{}, 0
	for _, g := range line {
		shapes[[2]int{g.milliCPU, g.memoryMiB}] = true
		waits[g.priority]++
		if g.apart != "" {
			apart++
		}
		if g.gpus == 1 && (g.pool == general || g.pool.name == "") {
			t.Errorf("%s could take a probe's GPU", g.name)
		}
	}
	if len(shapes) != 2000 || apart < 350 || apart > 500 {
		t.Errorf("the line has %d different requests, and %d gangs with anti-affinity", len(shapes), apart)
	}
	if len(runs) != 3 || min(waits[low], waits[normal], waits[high]) < 50 {
		t.Errorf("by priority, %v run and %v wait", runs, waits)
	}
}
