package view

import (
	"cmp"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// An array is the pods of one workload that are each a gang by itself, such as those of a sweep.
// People submitted it as one thing, so it is shown as one.

// WaitingEntry is a waiting gang, or all the waiting gangs of an array.
type WaitingEntry struct {
	// For an array, WaitingGang has the UID, name and kind of the workload, the total size and the
	// longest wait. Its position, cause, message and PodUID are those of the first in line, and its
	// reservation is that of the first that has one.
	v1alpha1.WaitingGang
	// Array is true also where only one of an array's gangs waits, and the others run.
	Array bool `json:"array,omitempty"`
	// Causes says how many of the gangs wait for each cause, in the order of the line.
	Causes []CauseCount `json:"causes"`
	// Gangs points into the snapshot's queue, in its order.
	Gangs []*v1alpha1.WaitingGang `json:"-"`
}

// CauseCount is the number of gangs that wait for one cause.
type CauseCount struct {
	Cause string `json:"cause"`
	Gangs int    `json:"gangs"`
}

// RunningEntry is a running gang, or all the running gangs of an array.
type RunningEntry struct {
	// For an array, RunningGang has the UID, name and kind of the workload, the total size, all the
	// places, the first start and the last end. It is degraded if any of the gangs is.
	v1alpha1.RunningGang
	// Array is true also where only one of an array's gangs runs, and the others wait.
	Array bool `json:"array,omitempty"`
	// Gangs points into the snapshot's queue, in its order.
	Gangs []*v1alpha1.RunningGang `json:"-"`
}

// WaitingEntries returns Queue.Waiting with each array as one entry, where its first gang stood.
func (s *Snapshot) WaitingEntries() (entries []WaitingEntry) {
	sizes, indexes := s.arraySizes(), map[types.UID]int{}
	for i := range s.Queue.Waiting {
		g := &s.Queue.Waiting[i]
		if at, seen := indexes[g.ArrayUID]; seen {
			entries[at].add(g)
			continue
		}
		e := WaitingEntry{WaitingGang: *g, Array: sizes[g.ArrayUID] > 1, Causes: []CauseCount{{g.Cause, 1}}, Gangs: []*v1alpha1.WaitingGang{g}}
		if e.Array {
			indexes[g.ArrayUID], e.GangSummary = len(entries), s.arrayOf(g.GangSummary)
		}
		entries = append(entries, e)
	}
	return entries
}

func (e *WaitingEntry) add(g *v1alpha1.WaitingGang) {
	addUp(&e.GangSummary, &g.GangSummary)
	e.Gangs, e.Reservation = append(e.Gangs, g), cmp.Or(e.Reservation, g.Reservation)
	if at := slices.IndexFunc(e.Causes, func(c CauseCount) bool { return c.Cause == g.Cause }); at >= 0 {
		e.Causes[at].Gangs++
	} else {
		e.Causes = append(e.Causes, CauseCount{g.Cause, 1})
	}
}

// RunningEntries returns Queue.Running with each array as one entry, largest first.
func (s *Snapshot) RunningEntries() (entries []RunningEntry) {
	sizes, indexes := s.arraySizes(), map[types.UID]int{}
	for i := range s.Queue.Running {
		g := &s.Queue.Running[i]
		if at, seen := indexes[g.ArrayUID]; seen {
			entries[at].add(g)
			continue
		}
		e := RunningEntry{RunningGang: *g, Array: sizes[g.ArrayUID] > 1, Gangs: []*v1alpha1.RunningGang{g}}
		if e.Array {
			indexes[g.ArrayUID], e.GangSummary = len(entries), s.arrayOf(g.GangSummary)
		}
		entries = append(entries, e)
	}
	for _, at := range indexes {
		entries[at].Places = placesOfAll(entries[at].Gangs)
	}
	slices.SortStableFunc(entries, func(a, b RunningEntry) int { return cmp.Compare(b.GPUs, a.GPUs) })
	return entries
}

func (e *RunningEntry) add(g *v1alpha1.RunningGang) {
	addUp(&e.GangSummary, &g.GangSummary)
	e.Gangs, e.Degraded, e.Kept = append(e.Gangs, g), e.Degraded || g.Degraded, e.Kept+g.Kept
	e.Guest, e.Moving = e.Guest && g.Guest, e.Moving && g.Moving
	e.KeptPlaces = append(slices.Clip(e.KeptPlaces), g.KeptPlaces...)
	// If one gang has not said when it ends, the array's end is not known.
	if g.Ends == nil || e.Ends != nil && e.Ends.Before(g.Ends) {
		e.Ends = g.Ends
	}
}

// placesOfAll joins the places of gangs of one pod each, by node.
func placesOfAll(gangs []*v1alpha1.RunningGang) (places []v1alpha1.Place) {
	byNode := map[string]v1alpha1.Place{}
	for _, g := range gangs {
		for _, p := range g.Places {
			all := byNode[p.Node]
			all.Node, all.Unnamed = p.Node, all.Unnamed+p.Unnamed
			all.GPUs, all.Shares = append(all.GPUs, p.GPUs...), append(all.Shares, p.Shares...)
			if len(p.GPUs) > 0 {
				all.ByPod = append(all.ByPod, p.GPUs)
			}
			byNode[p.Node] = all
		}
	}
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		place := byNode[node]
		slices.Sort(place.GPUs)
		if len(place.ByPod) == 1 {
			place.ByPod = nil
		}
		places = append(places, place)
	}
	return places
}

func addUp(sum, g *v1alpha1.GangSummary) {
	sum.Pods, sum.GPUs, sum.MemoryGiB = sum.Pods+g.Pods, sum.GPUs+g.GPUs, sum.MemoryGiB+g.MemoryGiB
	if sum.Since.IsZero() || !g.Since.IsZero() && g.Since.Before(&sum.Since) {
		sum.Since = g.Since
	}
}

// arraySizes counts the gangs of each array, whether they wait or run.
func (s *Snapshot) arraySizes() map[types.UID]int {
	sizes := map[types.UID]int{}
	for i := range s.Queue.Waiting {
		sizes[s.Queue.Waiting[i].ArrayUID]++
	}
	for i := range s.Queue.Running {
		sizes[s.Queue.Running[i].ArrayUID]++
	}
	delete(sizes, "")
	return sizes
}

// arrayOf turns the summary of an array's gang into that of the array.
func (s *Snapshot) arrayOf(g v1alpha1.GangSummary) v1alpha1.GangSummary {
	g.UID, g.Kind = g.ArrayUID, ""
	if record := s.Names.records[g.ArrayUID]; record != nil {
		g.Namespace, g.Name, g.Kind = record.Namespace, record.Status.Workload.Name, record.Status.Workload.Kind
		g.Owner = cmp.Or(g.Owner, record.Status.Owner)
		return g
	}
	pod := s.Names.Pods[g.PodUID]
	if pod == nil {
		return g
	}
	if deployment := workload.DeploymentOf(pod); deployment != "" {
		g.Name, g.Kind = deployment, "Deployment"
	} else if controller := metav1.GetControllerOfNoCopy(pod); controller != nil {
		g.Name, g.Kind = controller.Name, controller.Kind
	}
	return g
}
