package scheduler

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"

	"gangline.dev/gangline/pkg/gang/lifecycle"
)

// comebackKeptFor is how long a stopped gang's turn waits for its new pods.
const comebackKeptFor = 24 * time.Hour

// ofLonePods begins the series of pods that stand alone. Any other series has one gang at a time.
const ofLonePods = "alone/"

// comebacks passes on what a stopped gang keeps to the gang of its new pods. That may be the same
// gang after a time without pods, or another of its series.
type comebacks struct {
	// bySeries has a list of stoppedGang for each series.
	bySeries *cache.Expiring
}

func newComebacks() comebacks { return comebacks{cache.NewExpiring()} }

type stoppedGang struct {
	key      string
	comeback lifecycle.Comeback
}

// seriesOf returns what a pod's gang has in common with the one that follows it, or "" if none can.
func seriesOf(p *podState) string {
	if of := p.part.Gang; !of.Alone() {
		return cmp.Or(of.Series, of.Key)
	}
	if controller := controllerOf(p); controller != "" {
		return ofLonePods + string(controller)
	}
	return ""
}

func (c comebacks) of(series string) []stoppedGang {
	list, _ := c.bySeries.Get(series)
	stopped, _ := list.([]stoppedGang)
	return stopped
}

func (c comebacks) set(series string, stopped []stoppedGang) {
	if len(stopped) == 0 {
		c.bySeries.Delete(series)
	} else {
		c.bySeries.Set(series, stopped, comebackKeptFor)
	}
}

// note lists a gang for as long as its comeback is due.
func (c comebacks) note(series, key string, comeback lifecycle.Comeback) {
	stopped := c.of(series)
	if series == "" || len(stopped) == 0 && !comeback.Due {
		return
	}
	stopped = slices.DeleteFunc(stopped, func(s stoppedGang) bool { return s.key == key })
	if comeback.Due {
		stopped = append(stopped, stoppedGang{key, comeback})
	}
	c.set(series, stopped)
}

// take returns the stopped gang of a series that has the best claim to be followed, the first of equals, and
// unlists it. One with a claim of 0 is not taken.
func (c comebacks) take(series string, claimOf func(stoppedGang) int) (stoppedGang, bool) {
	stopped := c.of(series)
	i, best := -1, 0
	for at, s := range stopped {
		if claim := claimOf(s); claim > best {
			i, best = at, claim
		}
	}
	if i < 0 {
		return stoppedGang{}, false
	}
	first := stopped[i]
	c.set(series, slices.Delete(stopped, i, i+1))
	return first, true
}

// succeed gives a gang that is new to this leader the turn of the stopped gang that it follows, if any.
func (all *gangs) succeed(g *gangState) {
	if g.life.Phase != "" || g.life.Comeback.Due || len(all.comebacks.of(g.series)) == 0 {
		return
	}
	if len(g.pods) == 0 {
		// News that a stopped pod has ended well may come after its gang was forgotten, and brings that back.
		for _, stopped := range all.comebacks.of(g.series) {
			if stopped.key == g.key {
				g.life.Comeback = stopped.comeback
			}
		}
		return
	}
	if g.oldestPod().placed() {
		return
	}
	before, found := all.comebacks.take(g.series, func(s stoppedGang) int { return all.claimOf(s, g) })
	if !found {
		if !strings.HasPrefix(g.series, ofLonePods) {
			// The stopped gang's controller may go on making pods for a moment after it has been replaced.
			g.life.Comeback = all.comebacks.of(g.series)[0].comeback
		}
		return
	}
	if old := all.byKey[before.key]; old != nil && old != g {
		old.series = ""
	}
	g.life.Comeback = before.comeback
}

// claimOf says how well a new gang fits as the one that follows a stopped gang. New places must not stand idle, and
// those of a namesake were chosen for its volumes.
func (all *gangs) claimOf(s stoppedGang, next *gangState) int {
	switch old, to := all.byKey[s.key], s.comeback.To; {
	case old != nil && len(old.waiting) > 0:
		// It has new pods of its own.
		return 0
	case to == nil || all.queue.Moves.Of(to.Gang) == nil:
		return 1
	case to.Name != next.name:
		return 2
	}
	return 3
}

// noteComeback follows a step of a gang. Once a series of whole gangs has come back, none of them is due.
func (all *gangs) noteComeback(g *gangState, wasDue bool) {
	all.comebacks.note(g.series, g.key, g.life.Comeback)
	if !wasDue || g.life.Comeback.Due || strings.HasPrefix(g.series, ofLonePods) {
		return
	}
	for _, stopped := range all.comebacks.of(g.series) {
		if old := all.byKey[stopped.key]; old != nil {
			old.series = ""
		}
	}
	all.comebacks.set(g.series, nil)
}
