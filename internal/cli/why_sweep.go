package cli

import (
	"fmt"
	"slices"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// sweep counts the pods of a workload that are each a gang of their own.
type sweep struct {
	Running int `json:"running"`
	Waiting int `json:"waiting"`
	// FirstPosition is the place in line of the first that waits, or 0 if none is listed in line.
	FirstPosition int32 `json:"firstPosition,omitempty"`

	name string
}

// sweepOf returns the sweep that some gangs make, or nil, and the one of them to speak of.
func sweepOf(t whyTarget, gangs []foundGang, s *view.Snapshot) (*sweep, foundGang) {
	alone := func(g foundGang) bool { return len(g.census.Active) == 1 && g.census.Active[0].Gang.Alone() }
	if len(gangs) < 2 || slices.ContainsFunc(gangs, func(g foundGang) bool { return !alone(g) }) {
		return nil, gangs[0]
	}
	all, waiting := &sweep{name: t.namespace + "/" + t.name}, map[string]foundGang{}
	for _, g := range gangs {
		if g.placed() {
			all.Running++
		} else {
			all.Waiting++
			waiting[g.name] = g
		}
	}
	for i := range s.Queue.Waiting {
		w := &s.Queue.Waiting[i]
		if g, ours := waiting[view.GangName(&w.GangSummary)]; ours {
			all.FirstPosition = w.Position
			return all, g
		}
	}
	return all, gangs[0]
}

// sweepInQueue is sweepOf for a caller who may read a sweep's record, but not its pods.
func sweepInQueue(record *v1alpha1.Gang, s *view.Snapshot) *sweep {
	uid := record.Status.Workload.UID
	if uid == "" || len(s.Omissions()) > 0 {
		return nil
	}
	all := &sweep{name: record.Namespace + "/" + record.Status.Workload.Name}
	for _, g := range slices.Backward(s.Queue.Waiting) {
		if g.ArrayUID == uid {
			all.Waiting, all.FirstPosition = all.Waiting+1, g.Position
		}
	}
	for _, g := range s.Queue.Running {
		if g.ArrayUID == uid {
			all.Running++
		}
	}
	if all.Waiting+all.Running == 0 {
		return nil
	}
	return all
}

// addSweep speaks of the whole, and then of the first pod that waits.
func (w *whyAnswer) addSweep(c *whyCase) {
	first := w.Gang
	w.Gang, w.Sweep, w.Running = c.sweep.name, c.sweep, nil
	text := fmt.Sprintf("%s has %s that each start alone: %d running and %d waiting.",
		w.Gang, explain.Counted(c.sweep.Running+c.sweep.Waiting, "pod"), c.sweep.Running, c.sweep.Waiting)
	if c.sweep.FirstPosition > 0 {
		text += fmt.Sprintf(" The first that waits is number %d in line.", c.sweep.FirstPosition)
	}
	w.page.paragraph(inkBold, "", text)
	if w.Waiting != nil {
		w.page.add(inkPlain, "")
		w.addReason(first, false)
	} else if c.sweep.Waiting > 0 && c.record != nil {
		w.Message = w.snapshot.Names.Reveal(c.record.Status.Message)
		w.page.add(inkPlain, "")
		w.page.paragraph(inkPlain, "  ", w.Message)
	}
}
