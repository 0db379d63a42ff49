package simulation

import (
	"fmt"
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/lifecycle"
	"gangline.dev/gangline/pkg/gang/place"
	"gangline.dev/gangline/test/gangtest"
)

const (
	// The owners of the stream. The teammate shares a total with two of the users.
	teammate, outsider = "dee", "eve"
	// patience is how long the jobs get to finish. From reliefAfter on, what is excused is taken out of their way.
	patience, reliefAfter = 24 * time.Hour, 4 * time.Hour
)

// checkAllStart runs the world until every job that can fit has started and done its work. Meanwhile a
// stream of small jobs takes each GPU that comes free, so a large gang starts only if the queue sees to it.
func checkAllStart(w *world) {
	owed, began, owner := slices.Clone(w.jobs), w.now, pick(w.dice, teammate, outsider, outsider)
	for {
		owed = slices.DeleteFunc(owed, func(j *job) bool { return j.controller.over() })
		at := slices.IndexFunc(owed, func(j *job) bool { return canFinish(w, j) })
		if at < 0 {
			return
		}
		if w.now.Sub(began) > patience {
			w.history.fail(owed[at].key, "can fit and has not finished. These are left:\n%s", describeJobs(w))
		}
		if w.now.Sub(began) > reliefAfter {
			relieve(w, owed)
		}
		for range 10 {
			feedStream(w, owner)
			w.run(time.Minute)
		}
		checkNoWakeUpWasLost(w)
	}
}

// relieve deletes the jobs whose later pods find no disk. A placeholder has no volumes, so such a gang
// may start in a domain without one, be released, and start there again. It also deletes those
// that are stranded in one domain because their record was lost. All other jobs must finish.
func relieve(w *world, jobs []*job) {
	for _, j := range jobs {
		laterVolumes := slices.ContainsFunc(j.roles, func(r *role) bool { return r.staged && r.volume })
		if laterVolumes && w.now.Sub(j.releasedAt) < reliefAfter {
			w.history.note(j.key, excuseLaterVolumes)
			j.controller.delete()
		} else if j.wishes.Within != "" && w.held.unrecorded[j] && !j.wishes.NeverEdited {
			// It is never released, so its members tie it to a domain that may be too small for the rest.
			w.history.note(j.key, excuseNoRecord)
			j.controller.delete()
		}
	}
}

// describeJobs says what each job has and waits for, except for those of the stream.
func describeJobs(w *world) (text string) {
	for _, j := range w.jobs {
		if g := w.leader.gangs[j.key]; g != nil && slices.Contains(users, j.owner) {
			wait, _ := w.leader.queue.Wait(j.key)
			text += fmt.Sprintf("%s %s: %s, %d placed, %d stuck, %d lapses, last reason %+v\n", j.key, j, g.life.Phase, j.count(w.leader.staying), j.count((*pod).stuck), wait.Lapses, g.reason)
		}
	}
	return text
}

// feedStream submits a small job, unless two of its owner's wait already.
func feedStream(w *world, owner string) {
	waiting := 0
	for _, j := range w.jobs {
		if j.owner == owner {
			waiting += j.count(func(p *pod) bool { return p.node == nil })
		}
	}
	if waiting < 2 {
		w.submit(&job{
			owner: owner, grace: time.Second, roles: []*role{{name: "worker", pods: 1, gpus: 2, cpus: 4}},
			wishes: lifecycle.Spec{NVLink: gang.Any, NeverEdited: true}, controller: controller{work: w.dice.between(15*time.Minute, 40*time.Minute)},
		})
	}
}

// neverComplete reports whether a job's controller will never make the pods that it lacks.
func neverComplete(j *job) bool {
	c := &j.controller
	if c.bare {
		last := j.roles[len(j.roles)-1]
		return c.made == last.first+last.pods && !j.hasMinimum((*pod).active)
	}
	// A pod on a dead node stays terminating, and a controller that awaits its end never replaces it.
	return c.awaitsEnd && slices.ContainsFunc(j.roles, func(r *role) bool {
		return r.pods-j.count(func(p *pod) bool { return p.role == r && p.stuck() }) < r.need()
	})
}

// staysForEver reports whether a pod can never end, or is left in place by a policy in heldClocks.excuse.
func staysForEver(w *world, p *pod) bool {
	j := p.job
	// A pod of the second stage that is never made looks like one that is still to come.
	staged := slices.ContainsFunc(j.roles, func(r *role) bool { return r.staged })
	neverReleased := neverComplete(j) && (j.controller.bare || staged || w.held.unrecorded[j] && !j.wishes.NeverEdited)
	return p.stuck() || p.active() && neverReleased && isShort(w.leader, j)
}

// canFinish reports whether a job's minimum fits once all has gone that ever will.
func canFinish(w *world, j *job) bool {
	if neverComplete(j) {
		return false
	}
	c := w.emptyCluster()
	var taken []gang.Place
	stays := func(p *pod) bool { return p.node != nil && staysForEver(w, p) }
	for _, other := range w.jobs {
		for _, p := range other.pods {
			if stays(p) {
				c.Put(cluster.Occupant{Place: p.place(), Leaving: !p.active(), Uncharged: !p.active()})
				taken = append(taken, p.place())
			}
		}
	}
	group := gang.Group{Within: j.wishes.Within, Segments: j.wishes.Segments}
	for _, r := range j.roles {
		for i := range j.lacks(r, func(p *pod) bool { return stays(p) && p.active() }) {
			group.Waiting = append(group.Waiting, j.member(fmt.Sprint(r.name, i), r, r.first+i))
			group.Need++
		}
	}
	f := newFilters(w, taken)
	plan, _ := place.Preview(c, &gang.Gang{Key: j.key, Groups: []gang.Group{group}, NVLink: j.wishes.NVLink}, f, false)
	return plan != nil
}

// checkNoWakeUpWasLost fails if the queue sleeps on a gang that fits beside all holds.
func checkNoWakeUpWasLost(w *world) {
	l := w.leader
	if l == nil {
		return
	}
	for _, g := range l.queue.Line() {
		// Extras wait while those of another gang are being bound.
		if g.Need() == 0 {
			continue
		}
		txn, done := gangtest.HeedAllHolds(l.cluster, l.filters(), g.Key)
		plan, _ := place.Place(txn, place.Request{Gang: g, Patient: true})
		done()
		if plan != nil {
			w.history.fail(g.Key, "fits, and the queue leaves it waiting")
		}
	}
}
