package simulate

import (
	"fmt"
	"math"
	"testing"
	"time"
)

func withMovable(c Config, fraction float64) Config {
	c.Movable = Movable{Fraction: fraction, MaxGPUs: 4, Cost: 5 * time.Minute}
	return c
}

func TestAMoveStartsALargeJobAndCostsTheMovedOneItsTime(t *testing.T) {
	// The short job leaves each of two nodes with one long job.
	jobs := jobsOf(t, "0,36000,1,long", "1,10,7,short", "2,36000,2,long", "20,100,8,big")
	expectWaits(t, mustRun(t, jobs, dgx1(2, Gangline)), map[string]float64{"long": 0, "short": 0, "big": 35980})
	expectWaits(t, mustRun(t, jobs, withMovable(dgx1(2, Binpack), 1)), map[string]float64{"long": 0, "short": 0, "big": 35980})

	r := mustRun(t, jobs, withMovable(dgx1(2, Gangline), 1))
	expectWaits(t, r, map[string]float64{"long": 0, "short": 0, "big": 300})
	if m := r.Movable; m.Jobs != 2 || m.Moves != 1 || r.Evictions != 0 || math.Abs(m.LostGPUHours-1.0/12) > 1e-9 {
		t.Errorf("the moves are %+v, beside %d evictions", m, r.Evictions)
	}
	if want := r.GPUHours / 16 / (36300.0 / 3600); math.Abs(r.Utilization-want) > 1e-9 {
		t.Errorf("the utilization is %v, want %v for a job that ends five minutes late", r.Utilization, want)
	}
}

func TestAGuestGivesWayAndFinishesLater(t *testing.T) {
	r := mustRun(t, jobsOf(t, "0,1000,5,first", "1,100,8,big", "400,2000,1,guest"), withMovable(dgx1(1, Gangline), 1))
	expectWaits(t, r, map[string]float64{"first": 0, "big": 999, "guest": 100})
	if m := r.Movable; m.Moves != 0 || m.GuestStops != 1 {
		t.Errorf("the moves are %+v", m)
	}
}

func TestTheFractionIsOfTheSmallJobs(t *testing.T) {
	var rows []string
	for i := range 2000 {
		rows = append(rows, fmt.Sprintf("%d,1,%d,u", 2*i, 1+i%2*7))
	}
	if got := mustRun(t, jobsOf(t, rows...), withMovable(dgx1(1, Gangline), 0.3)).Movable.Jobs; got < 250 || got > 350 {
		t.Errorf("%d of 1,000 small jobs are movable, want about 300", got)
	}
}
