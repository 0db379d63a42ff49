package simulate

import (
	"time"

	"gangline.dev/gangline/pkg/quota"
)

// Team is the jobs of one team, with those of the teams below it.
type Team struct {
	Team   string  `json:"team"`
	Parent string  `json:"parent,omitempty"`
	Weight float64 `json:"weight"`
	// Depth is 0 at the top.
	Depth int `json:"-"`
	Figures
	// Contested is nil if the team never waited beside a sibling.
	Contested *Contested `json:"contested"`
}

// Contested is about the time in which a team and some of its siblings all had jobs in line. Every job
// runs in the end, so only that time shows what the weights do.
type Contested struct {
	// Got is the team's part of the GPU time that they had between them, and Due what its weight entitled it to.
	Got float64 `json:"got"`
	Due float64 `json:"due"`
}

// contests follows how the teams share GPUs while they wait side by side.
type contests struct {
	// waiting counts each team's jobs in line, with those below it, and ofPeople those of its own people.
	waiting, ofPeople map[*quota.Team]int
	// The sums are in thousandths of a GPU-hour.
	got, due, all map[*quota.Team]float64
}

func newContests() *contests {
	return &contests{
		waiting: map[*quota.Team]int{}, ofPeople: map[*quota.Team]int{},
		got: map[*quota.Team]float64{}, due: map[*quota.Team]float64{}, all: map[*quota.Team]float64{},
	}
}

// count notes that a team has more or fewer jobs in line.
func (c *contests) count(t *quota.Team, by int) {
	c.ofPeople[t] += by
	for ; t != nil; t = t.Parent {
		c.waiting[t] += by
	}
}

// pass adds a time in which nothing changed.
func (c *contests) pass(root *quota.Team, d time.Duration) {
	for parent := range root.All() {
		var rivals, weights, held float64
		if c.ofPeople[parent] > 0 {
			rivals, weights, held = 1, quota.WeightOfPeople, float64(parent.HeldByPeople())
		}
		for _, t := range parent.Teams {
			if c.waiting[t] > 0 {
				rivals, weights, held = rivals+1, weights+t.Weight, held+float64(t.Held())
			}
		}
		for _, t := range parent.Teams {
			if rivals > 1 && c.waiting[t] > 0 {
				c.got[t] += float64(t.Held()) * d.Hours()
				c.due[t] += held * t.Weight / weights * d.Hours()
				c.all[t] += held * d.Hours()
			}
		}
	}
}

func (c *contests) of(t *quota.Team) *Contested {
	if c.all[t] == 0 {
		return nil
	}
	return &Contested{Got: c.got[t] / c.all[t], Due: c.due[t] / c.all[t]}
}
