package view

import (
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// joinDefrag gives the snapshot a Defrag of its own, and has each gang in it filled in.
func joinDefrag(q *v1alpha1.GangQueueStatus, fill func(*v1alpha1.GangSummary)) {
	if q.Defrag == nil {
		return
	}
	q.Defrag = q.Defrag.DeepCopy()
	for i := range q.Defrag.Gangs {
		fill(&q.Defrag.Gangs[i].GangSummary)
	}
	for _, o := range Outcomes(q.Defrag) {
		for i := range o.Moves {
			fill(&o.Moves[i].GangSummary)
		}
	}
}

// Outcomes lists those of the waiting gangs and of the pools.
func Outcomes(d *v1alpha1.Defrag) (all []*v1alpha1.DefragOutcome) {
	for i := range d.Gangs {
		all = append(all, &d.Gangs[i].DefragOutcome)
	}
	for _, p := range d.Pools {
		for i := range p.Openings {
			all = append(all, &p.Openings[i])
		}
	}
	return all
}

// PlacesText names the first few of some places: "node-a (GPUs 0-3), node-b (GPU 2)".
func PlacesText(places []v1alpha1.Place) string {
	parts := make([]string, len(places))
	for i, p := range places {
		parts[i] = p.Node
		if len(p.GPUs)+len(p.Shares) > 0 || p.Unnamed > 0 {
			parts[i] += " (" + heldAt(p) + ")"
		}
	}
	return explain.First(3, parts)
}
