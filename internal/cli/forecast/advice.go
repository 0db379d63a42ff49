package forecast

import (
	"cmp"
	"maps"
	"slices"
	"sort"

	"k8s.io/apimachinery/pkg/util/sets"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
)

const (
	alternativesShown = 3
	// mostPruned bounds the plans that are spent on showing that each obstacle is needed.
	mostPruned = 32
)

// Alternative is a changed job that would start now.
type Alternative struct {
	// Change says what to ask for instead.
	Change string
	Plan   *gang.Plan
}

// Alternatives returns up to three changes with which a job would start now, those that give up
// least first. Each has been planned.
func (f *Forecast) Alternatives(j *Job) (found []Alternative) {
	offer := func(other *Job, change string) {
		if plan := f.planOf(other); plan != nil {
			found = append(found, Alternative{change, plan})
		}
	}
	unlinked, anywhere := *j, *j
	unlinked.gang.NVLink, anywhere.group.Within = gang.Any, ""
	both := unlinked
	both.group.Within = ""
	anyLinks, noScope := "with "+v1alpha1.AnnotationNVLink+": any", "without "+v1alpha1.AnnotationWithin
	if j.gang.NVLink != gang.Any {
		offer(&unlinked, "the same "+anyLinks)
	}
	if j.group.Within != "" {
		offer(&anywhere, "the same "+noScope)
		if len(found) == 0 {
			offer(&both, "the same "+anyLinks+" and "+noScope)
		}
	}
	for _, smaller := range f.resized(j) {
		if len(found) < alternativesShown {
			offer(smaller, explain.Demand(smaller.Demand()))
		}
	}
	return found
}

// resized varies the job's largest pods: the same GPUs in more pods, fewer pods, and smaller pods.
// It returns the best of each kind that starts, those with the most GPUs first.
func (f *Forecast) resized(j *Job) (jobs []*Job) {
	largest := slices.MaxFunc(j.Demand(), func(a, b gang.Demand) int { return cmp.Or(a.GPUs-b.GPUs, a.MemoryGiB-b.MemoryGiB) })
	pods, size := largest.Members, max(largest.GPUs, largest.MemoryGiB)
	starts := func(pods, size int) bool { return f.planOf(j.resize(largest, pods, size)) != nil }
	var shapes [][2]int
	for each := min(largest.GPUs-1, topology.MaxGPUs); each > 0; each-- {
		if split := pods * (size / each); size%each == 0 && split <= int(f.snapshot.Queue.FreeGPUs) && starts(split, each) {
			shapes = append(shapes, [2]int{split, each})
			break
		}
	}
	if n := sort.Search(pods-1, func(i int) bool { return !starts(i+1, size) }); n > 0 {
		shapes = append(shapes, [2]int{n, size})
	}
	if largest.MemoryGiB > 0 {
		if gib := sort.Search(size-1, func(i int) bool { return !starts(pods, i+1) }); gib > 0 {
			shapes = append(shapes, [2]int{pods, gib})
		}
	}
	// Linked sets come in some sizes only, so a size may start where a smaller one does not.
	for _, n := range slices.Compact([]int{pods, 1}) {
		for each := min(largest.GPUs-1, topology.MaxGPUs); each > 0 && (n == pods || len(shapes) == 0); each-- {
			if starts(n, each) {
				shapes = append(shapes, [2]int{n, each})
				break
			}
		}
	}
	slices.SortStableFunc(shapes, func(a, b [2]int) int { return b[0]*b[1] - a[0]*a[1] })
	for _, s := range shapes {
		jobs = append(jobs, j.resize(largest, s[0], s[1]))
	}
	return jobs
}

// resize replaces the pods of one size with pods of another, all of which must start.
func (j *Job) resize(old gang.Demand, pods, size int) *Job {
	other := *j
	other.group.Waiting = nil
	var like gang.Member
	for _, m := range j.group.Waiting {
		if m.Devices.GPUs() == old.GPUs && m.Devices.MemoryGiB == old.MemoryGiB {
			like = *m
		} else {
			other.add(*m)
		}
	}
	like.Charge = maps.Clone(like.Charge)
	if like.Devices.GPUs() > 0 {
		like.Devices.Count, like.Charge[quota.GPU] = size, int64(size)*1000
	} else {
		like.Devices.MemoryGiB, like.Charge[v1alpha1.ResourceGPUMemory] = size, int64(size)*1000
	}
	for range pods {
		other.add(like)
	}
	other.group.Need = len(other.group.Waiting)
	return &other
}

// Obstacles returns running gangs whose end would give a job its GPUs, preferring those that end
// soon and those that are small. It is empty if GPUs are not what the job lacks.
func (f *Forecast) Obstacles(j *Job) []*v1alpha1.RunningGang {
	order := f.running(func(g *v1alpha1.RunningGang) bool { return view.GangName(&g.GangSummary) != j.Name() })
	slices.SortStableFunc(order, func(a, b *v1alpha1.RunningGang) int { return cmp.Or(byEnd(a, b), cmp.Compare(a.GPUs, b.GPUs)) })
	least := *j
	least.group.Waiting = j.needed()
	without := func(gone []*v1alpha1.RunningGang) *gang.Plan {
		plan, _ := f.plan(&least, trial{ended: sets.New(gone...), unexplained: true})
		return plan
	}
	n := sort.Search(len(order)+1, func(n int) bool { return without(order[:n]) != nil })
	if n > len(order) {
		return nil
	}
	used := map[string]bool{}
	for _, a := range without(order[:n]).Assignments {
		used[a.Node] = true
	}
	gone := slices.DeleteFunc(order[:n], func(g *v1alpha1.RunningGang) bool {
		return !slices.ContainsFunc(g.Places, func(p v1alpha1.Place) bool { return used[p.Node] })
	})
	for at := min(len(gone), mostPruned) - 1; at >= 0; at-- {
		if rest := slices.Delete(slices.Clone(gone), at, at+1); without(rest) != nil {
			gone = rest
		}
	}
	return gone
}

// byEnd puts last the gangs that have not said when they end.
func byEnd(a, b *v1alpha1.RunningGang) int {
	switch {
	case a.Ends != nil && b.Ends != nil:
		return a.Ends.Compare(b.Ends.Time)
	case a.Ends != nil:
		return -1
	case b.Ends != nil:
		return 1
	}
	return 0
}

// Charged returns the running gangs that count against the quota which a job is over: its owner's,
// or for a total those of all the quota's users.
func (f *Forecast) Charged(j *Job) []*v1alpha1.RunningGang {
	owners := map[string]bool{f.snapshot.Standing(j.owner).Account: true}
	if total := f.overSharedLimit(j); total != nil && total.Kind == quota.Total {
		for _, a := range f.snapshot.Accounts() {
			owners[a.User] = owners[a.User] || slices.Contains(a.Quotas, total.Quota)
		}
	}
	return f.running(func(g *v1alpha1.RunningGang) bool { return owners[g.Owner] })
}

// running returns the running gangs that pass a test.
func (f *Forecast) running(test func(*v1alpha1.RunningGang) bool) (gangs []*v1alpha1.RunningGang) {
	for i := range f.snapshot.Queue.Running {
		if g := &f.snapshot.Queue.Running[i]; test(g) {
			gangs = append(gangs, g)
		}
	}
	return gangs
}
