package forecast

import (
	"fmt"
	"maps"
	"slices"
	"sort"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
)

const alternativesShown = 3

// Alternative is a changed job that has room now.
type Alternative struct {
	// Change says what to ask for instead.
	Change string
	Plan   *gang.Plan
	// Condition says what must hold of the job for the change to make sense, or is empty.
	Condition string
}

// planOf returns a plan that holds with every doubt about nodes and holds decided against the job, or nil.
func (f *Forecast) planOf(j *Job) *gang.Plan {
	if request.CheckGangSize(j.group.Need) != nil || len(j.group.Waiting) < j.group.Need {
		return nil
	}
	return f.plan(j, trial{}, new(doubts))
}

// Alternatives returns up to three changes with which a job would start now, those that give up
// least first, and then that its pods start alone. Each has been planned. If there are doubts, the changed job only has room, and may yet wait.
func (f *Forecast) Alternatives(j *Job) (found []Alternative, doubts []string) {
	if j.claimed.unplanned {
		return nil, j.doubts
	}
	offer := func(other *Job, change string) {
		if plan := f.planOf(other); plan != nil {
			found = append(found, Alternative{Change: change, Plan: plan})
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
	if j.group.Segments.Size > 0 && len(found) < alternativesShown {
		uncut := *j
		uncut.group.Segments = gang.Segments{}
		offer(&uncut, "the same without segments")
	}
	for _, smaller := range f.resized(j) {
		if len(found) < alternativesShown {
			offer(smaller, explain.Demand(smaller.Demand()))
		}
	}
	return append(found, f.asArray(j)...), j.doubts
}

// asArray plans a Job whose pods are a gang only by default with each pod as a gang by itself.
func (f *Forecast) asArray(j *Job) []Alternative {
	if j.kind != "Job" && j.kind != "CronJob" || j.group.Need < 2 || j.group.Within != "" || j.group.Segments.Size > 0 {
		return nil
	}
	if pod := podOf(j.group.Waiting[0]); request.NamesGang(&pod.ObjectMeta, &pod.Spec) {
		return nil
	}
	array := *j
	array.group.Need = 1
	plan := f.planOf(&array)
	if plan == nil {
		return nil
	}
	return []Alternative{{
		Change: "the same with " + v1alpha1.AnnotationGangSize + `: "1"`, Plan: plan,
		Condition: fmt.Sprintf("only if its pods do not need each other: %d of %d would start now", len(plan.Assignments), j.Pods()),
	}}
}

// resized varies the job's largest pods: the same GPUs in more pods, fewer pods, and smaller pods.
// It returns the best of each kind that starts, those with the most GPUs first.
func (f *Forecast) resized(j *Job) (jobs []*Job) {
	largest := j.largest()
	pods, size := largest.Members, max(largest.GPUs, largest.MemoryGiB)
	if j.asksForLinks && j.gang.NVLink == gang.Preferred && largest.GPUs > 1 {
		// A smaller job must not start only because it has given up on the links.
		strict := *j
		strict.gang.NVLink = gang.Required
		j = &strict
	}
	// A GPU that is alone in its pod, or in the job, has nothing to be linked to.
	keepsLinks := func(pods, size int) bool {
		return !j.asksForLinks || largest.GPUs == 0 || size > 1 || largest.GPUs == 1 && pods > 1
	}
	starts := func(pods, size int) bool {
		return keepsLinks(pods, size) && f.planOf(j.resize(largest, pods, size)) != nil
	}
	var shapes [][2]int
	for each := min(largest.GPUs-1, topology.MaxGPUs); each > 0; each-- {
		if split := pods * (size / each); size%each == 0 && split <= int(f.snapshot.Queue.FreeGPUs)+f.releasedGPUs() && starts(split, each) {
			shapes = append(shapes, [2]int{split, each})
			break
		}
	}
	if n := sort.Search(pods-1, func(i int) bool { return f.planOf(j.resize(largest, i+1, size)) == nil }); n > 0 && keepsLinks(n, size) {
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
	// The new pods have no ranks, so their order makes the segments.
	other.group.Waiting, other.group.Segments.Unranked = nil, true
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
