package simulation

import (
	"fmt"
	"slices"
	"time"
)

// The back-off of Kubernetes' Job controller.
const firstBackoff, longestBackoff = 10 * time.Second, 10 * time.Minute

// controller makes a job's pods one by one, and ends the job when its work is done.
type controller struct {
	w   *world
	job *job

	// backsOff makes it wait after each pod that fails or is drained, as the Job controller does.
	backsOff bool
	// awaitsEnd makes it replace a pod only once that has gone, as podReplacementPolicy: Failed does.
	awaitsEnd bool
	// bare makes it replace no pod.
	bare bool
	// suspends is true if Gangline stops the whole gang by suspending its workload, and suspended while it does.
	suspends, suspended bool
	// stageDelay is how long the first stage runs before the second is made.
	stageDelay time.Duration

	// work is how long the job's minimum had still to run at workingSince, which is zero while it does not run.
	work         time.Duration
	workingSince time.Time
	// done is true once the work is, and deleted once the workload is.
	done, deleted bool

	made, failures int
	// makeAt is when it may make the next pod, and stageAt when one of the second stage, or zero.
	makeAt, stageAt time.Time
}

func (w *world) submit(j *job) {
	w.made++
	j.key, j.controller.w, j.controller.job = fmt.Sprint("j", w.made), w, j
	w.jobs = append(w.jobs, j)
	w.history.note(j.key, "submitted", j)
	j.controller.sync()
}

func (c *controller) over() bool { return c.done || c.deleted }

// sync follows every change to the job's pods.
func (c *controller) sync() {
	if !c.over() {
		c.trackWork()
	}
	if !c.over() {
		c.trackStage()
	}
	if !c.over() && !c.suspended {
		c.makePod()
	}
	if c.suspended {
		c.w.watch(func(l *leader) { l.resumeIfEnded(c.job) })
	}
	if c.deleted && len(c.job.pods) == 0 {
		c.w.jobs = slices.DeleteFunc(c.w.jobs, func(j *job) bool { return j == c.job })
	}
}

func (c *controller) trackWork() {
	now, working, wasWorking := c.w.now, c.job.hasMinimum((*pod).runs), !c.workingSince.IsZero()
	switch {
	case working && !wasWorking:
		c.workingSince = now
		c.w.after(c.work, c.sync)
	case wasWorking && !working:
		c.work, c.workingSince = c.work-now.Sub(c.workingSince), time.Time{}
	case working && now.Sub(c.workingSince) >= c.work:
		c.finish()
	}
}

func (c *controller) trackStage() {
	firstRuns := !slices.ContainsFunc(c.job.roles, func(r *role) bool { return !r.staged && c.job.lacks(r, (*pod).runs) > 0 })
	if !firstRuns {
		c.stageAt = time.Time{}
	} else if c.stageAt.IsZero() {
		c.stageAt = c.w.now.Add(c.stageDelay)
		c.w.after(c.stageDelay, c.sync)
	}
}

// counts reports whether the controller sees no need to replace a pod.
func (c *controller) counts(p *pod) bool { return p.active() || c.awaitsEnd }

func (c *controller) makePod() {
	w, j := c.w, c.job
	for _, r := range j.roles {
		free := j.freeRanks(r, c.counts)
		tooEarly := w.now.Before(c.makeAt) || r.staged && (c.stageAt.IsZero() || w.now.Before(c.stageAt))
		if len(free) == 0 || tooEarly || c.bare && c.made == r.first+r.pods {
			continue
		}
		rank := free[0]
		if c.bare {
			rank = c.made
		}
		if rank < r.first+r.pods {
			c.made++
			c.pause(w.dice.between(10*time.Millisecond, 2*time.Second))
			w.createPod(j, r, rank)
		}
	}
}

func (c *controller) pause(d time.Duration) {
	c.makeAt = c.w.now.Add(d)
	c.w.after(d, c.sync)
}

// noteFailure counts a pod that failed or was deleted.
func (c *controller) noteFailure() {
	if c.backsOff && !c.over() {
		delay := min(firstBackoff<<min(c.failures, 10), longestBackoff)
		c.failures++
		c.pause(delay)
		if delay == longestBackoff {
			c.w.history.note(c.job.key, longestBackoffReached)
		}
	}
}

// suspend deletes all pods, and makes no more until the workload is resumed.
func (c *controller) suspend() {
	c.w.history.note(c.job.key, suspended)
	pods := slices.Clone(c.job.pods)
	c.suspended = true
	for _, p := range pods {
		p.uncounted = true
	}
	for _, p := range pods {
		p.delete()
	}
	c.sync()
}

// finish has the running pods succeed one after another, and the workload deleted a little later.
func (c *controller) finish() {
	c.done = true
	c.w.history.note(c.job.key, "finished")
	for _, p := range slices.Clone(c.job.pods) {
		if p.runs() {
			c.w.after(c.w.dice.between(0, 5*time.Second), func() { p.exit(succeeded) })
		} else {
			p.delete()
		}
	}
	c.w.after(time.Minute, c.delete)
}

// delete removes the workload with all its pods.
func (c *controller) delete() {
	if c.deleted {
		return
	}
	c.deleted = true
	c.w.history.note(c.job.key, "deleted")
	for _, r := range c.job.roles {
		r.succeeded = 0
	}
	for _, p := range slices.Clone(c.job.pods) {
		p.delete()
	}
	c.w.watch(func(l *leader) { l.touch(c.job) })
	c.sync()
}
