package view

import (
	"fmt"
	"slices"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// Occupied returns a gang's places without those that are only kept for it. They lack ByPod if any is kept.
func Occupied(g *v1alpha1.RunningGang) (places []v1alpha1.Place) {
	if len(g.KeptPlaces) == 0 {
		return g.Places
	}
	keptOn := map[string]v1alpha1.Place{}
	for _, p := range g.KeptPlaces {
		keptOn[p.Node] = p
	}
	for _, p := range g.Places {
		kept := keptOn[p.Node]
		rest := v1alpha1.Place{Node: p.Node, Unnamed: p.Unnamed - kept.Unnamed, Shares: slices.Clone(p.Shares)}
		rest.GPUs = slices.DeleteFunc(slices.Clone(p.GPUs), func(gpu int32) bool { return slices.Contains(kept.GPUs, gpu) })
		for _, share := range kept.Shares {
			if at := slices.Index(rest.Shares, share); at >= 0 {
				rest.Shares = slices.Delete(rest.Shares, at, at+1)
			}
		}
		places = append(places, rest)
	}
	return places
}

// SizeOf says how large some running gangs are together. One that is being moved has both its old places and its new
// ones, and only the new ones count.
func SizeOf(gangs ...*v1alpha1.RunningGang) string {
	var sum v1alpha1.GangSummary
	for _, g := range gangs {
		if !g.Moving || g.Kept == 0 {
			addUp(&sum, &g.GangSummary)
			continue
		}
		sum.Pods += g.Kept
		for _, p := range g.KeptPlaces {
			sum.GPUs += int32(len(p.GPUs)) + p.Unnamed
			for _, share := range p.Shares {
				sum.MemoryGiB += share.MemoryGiB
			}
		}
	}
	return explain.Size(&sum)
}

// KeptMark says in a few words how much of a gang does not run, or is empty if all of it does.
func KeptMark(g *v1alpha1.RunningGang) string {
	switch {
	case g.Kept == 0:
		return ""
	case g.Moving:
		return "being moved, new places kept"
	case g.OnlyKept():
		return "no pod runs, places kept"
	}
	return fmt.Sprintf("%d of %s only kept", g.Kept, explain.Counted(int(g.Pods), "place"))
}

// GangCounts says how many gangs wait and run in the cluster: "2 waiting, 5 running".
func (s *Snapshot) GangCounts() string {
	q := &s.Queue
	counts := fmt.Sprintf("%d waiting, %d running", q.WaitingGangs, q.RunningGangs-q.KeptGangs)
	if q.KeptGangs > 0 {
		counts += fmt.Sprintf(", %d with only kept places", q.KeptGangs)
	}
	return counts
}
