// Package gate holds the pods of other schedulers to their owners' quotas. It says which of the pods
// behind a scheduling gate may pass, and keeps those charged until they have a node. It knows nothing
// of nodes or Kubernetes, and reads no clock.
package gate

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
)

// arrivalGap is how long after a job's last pod another may be on its way.
const arrivalGap = 2 * time.Second

// Pod is a pod that has no node.
type Pod struct {
	ID string
	// Job is equal for pods that their scheduler may want to start together. It is the ID for a pod
	// that has no others.
	Job     string
	Created time.Time
	// Charge has all the models that the pod may get as its model.
	Charge quota.Charge
	// Passed is true once the gate is open.
	Passed bool

	seen time.Time
}

// Wait is why some pods of one job stay behind the gate.
type Wait struct {
	Pods []string
	// Refusal is for the first of them. If they fit it is nil, and Behind is the limit for which an
	// older job waits.
	Refusal *quota.Refusal
	Behind  quota.Allowance
}

// Decision is the result of one pass over the waiting pods.
type Decision struct {
	Pass []string
	// Waits is keyed by job.
	Waits map[string]Wait
	// Due is when to decide again though nothing has changed, or zero.
	Due time.Time
}

// Gate has the pods that wait, and those that have passed and have no node yet.
type Gate struct {
	ledger *quota.Ledger
	pods   map[string]*Pod
}

// New returns a gate that charges to a ledger.
func New(ledger *quota.Ledger) *Gate { return &Gate{ledger: ledger, pods: map[string]*Pod{}} }

// Set adds or replaces a pod. One that has passed stays so, since the watch shows that only later.
func (g *Gate) Set(p Pod, now time.Time) {
	p.seen = now
	if old := g.pods[p.ID]; old != nil {
		p.Created, p.seen, p.Passed = old.Created, old.seen, p.Passed || old.Passed
	}
	g.Remove(p.ID)
	g.pods[p.ID] = &p
	if p.Passed {
		g.ledger.Add(p.Charge)
	}
}

// Remove forgets a pod that has a node or has gone. It reports whether the pod was charged.
func (g *Gate) Remove(id string) (charged bool) {
	p := g.pods[id]
	delete(g.pods, id)
	if p == nil || !p.Passed {
		return false
	}
	g.ledger.Remove(p.Charge)
	return true
}

// Decide lets through the pods that fit, and charges them. Outlook says what waiting gangs have
// reserved of an owner's quota.
//
// Jobs go in order of age, and none takes from a limit for which an older one waits. Otherwise two
// gangs of another scheduler could each get half of a quota, and neither would ever start.
func (g *Gate) Decide(now time.Time, outlook func(quota.User) quota.Outlook) Decision {
	d, kept := Decision{Waits: map[string]Wait{}}, map[quota.Pool]bool{}
	defer g.ledger.Assume(quota.Outlook{})
	for _, job := range g.jobs() {
		g.ledger.Assume(outlook(job[0].Charge.User))
		wait := g.admit(job, kept, &d)
		if len(wait.Pods) > 0 {
			d.Waits[job[0].Job] = wait
		}
		if r := wait.Refusal; r != nil && !r.Never {
			kept[r.Pool()] = true
		}
		if whole := wholeAt(job); now.Before(whole) && len(wait.Pods) == 0 {
			for _, a := range g.allowances(job[0]) {
				kept[a.Pool()] = true
			}
			d.Due = gang.Earlier(d.Due, whole)
		}
	}
	return d
}

// admit lets a job's pods pass as far as they fit, and returns the others.
func (g *Gate) admit(job []*Pod, kept map[quota.Pool]bool, d *Decision) (wait Wait) {
	for _, p := range job {
		if p.Passed {
			continue
		}
		// A pod that can never fit holds up no other.
		if len(wait.Pods) == 0 || wait.Refusal != nil && wait.Refusal.Never {
			why, fits := g.check(p, kept)
			if fits {
				p.Passed, d.Pass = true, append(d.Pass, p.ID)
				g.ledger.Add(p.Charge)
				continue
			}
			wait.Refusal, wait.Behind = why.Refusal, why.Behind
		}
		wait.Pods = append(wait.Pods, p.ID)
	}
	return wait
}

func (g *Gate) check(p *Pod, kept map[quota.Pool]bool) (why Wait, fits bool) {
	fits = true
	for _, a := range g.allowances(p) {
		r := a.Check(p.Charge.Resources)
		if r != nil && (why.Refusal == nil || r.Never) {
			why.Refusal, fits = r, false
		}
		if kept[a.Pool()] {
			why.Behind, fits = a, false
		}
	}
	return why, fits
}

// allowances returns the limits that a pod would count against.
func (g *Gate) allowances(p *Pod) []quota.Allowance {
	return slices.DeleteFunc(g.ledger.Allowances(p.Charge.User), func(a quota.Allowance) bool {
		return a.Kind == quota.Model && !quota.MatchModel(a.Name, p.Charge.Model)
	})
}

// jobs returns the pods of each job, oldest first.
func (g *Gate) jobs() (jobs [][]*Pod) {
	index := map[string]int{}
	byAge := func(a, b *Pod) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) }
	for _, p := range slices.SortedFunc(maps.Values(g.pods), byAge) {
		i, known := index[p.Job]
		if !known {
			i, index[p.Job], jobs = len(jobs), len(jobs), append(jobs, nil)
		}
		jobs[i] = append(jobs[i], p)
	}
	return jobs
}

// wholeAt returns from when a job is taken to have all its pods.
func wholeAt(job []*Pod) time.Time {
	last := job[len(job)-1]
	if last.Job == last.ID {
		return time.Time{}
	}
	return last.seen.Add(arrivalGap)
}
