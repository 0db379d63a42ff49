package cli

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// marked puts remarks behind a name: "sweep (array, 2 degraded)".
func marked(name string, marks ...string) string {
	if len(marks) == 0 {
		return name
	}
	return name + " (" + strings.Join(marks, ", ") + ")"
}

func (q *queueListing) addWaiting(p *page, s *view.Snapshot, entries []view.WaitingEntry) {
	rows := [][]string{{"POSITION", "GANG", "OWNER", "SIZE", "WAITED", "REASON"}}
	if q.wide {
		rows[0] = append(rows[0][:5], "KIND", "PRIORITY", "RESERVED", "REASON")
	}
	estimated := slices.ContainsFunc(entries, func(e view.WaitingEntry) bool { return e.Estimate != nil })
	if estimated {
		rows[0] = slices.Insert(rows[0], 5, "STARTS")
	}
	var inks []string
	for i := range entries {
		e := &entries[i]
		name, ink, reason := q.nameOf(&e.GangSummary), inkPlain, headlines(e)
		if e.Array {
			name = marked(name, "array")
		}
		if e.Reservation != nil {
			ink, reason = inkGreen, reason+"; has reserved "+explain.Reservation(e.Reservation, s.Now)
		} else if explain.NeedsChange(e.Cause) {
			ink = inkRed
		}
		row := []string{positions(e), name, cmp.Or(e.Owner, "-"), explain.Size(&e.GangSummary), ageAt(s.Now, e.Since.Time)}
		if estimated {
			row = append(row, cmp.Or(explain.Starts(e.Estimate, s.Now), "-"))
		}
		if q.wide {
			row = append(row, cmp.Or(e.Kind, "-"), strconv.Itoa(int(e.Priority)), cmp.Or(explain.Reservation(e.Reservation, s.Now), "-"))
			reason = wholeReason(e)
		}
		rows, inks = append(rows, append(row, reason)), append(inks, ink)
	}
	p.table("", rows, inks...)
	if asOf := s.Queue.EstimatesAsOf; estimated && asOf != nil {
		p.add(inkFaint, "The starts were worked out "+explain.EstimateAge(asOf.Time, s.Now))
	}
}

// positions gives an entry's places in line: "3", "3-177", or "3,5,...,180" if others stand between its gangs.
func positions(e *view.WaitingEntry) string {
	var all []string
	var last int32
	for _, g := range e.Gangs {
		if g.Position > 0 {
			all, last = append(all, strconv.Itoa(int(g.Position))), g.Position
		}
	}
	switch n := len(all); {
	case n > 1 && int(last-e.Position) == n-1:
		return all[0] + "-" + all[n-1]
	case n > 3:
		all = []string{all[0], all[1], "...", all[n-1]}
	}
	return cmp.Or(strings.Join(all, ","), "-")
}

// headlines says for how many of an array's gangs each cause holds, if they differ.
func headlines(e *view.WaitingEntry) string {
	if len(e.Causes) == 1 {
		return explain.Headline(e.Cause)
	}
	parts := make([]string, len(e.Causes))
	for i, c := range e.Causes {
		parts[i] = marked(explain.Headline(c.Cause), strconv.Itoa(c.Gangs))
	}
	return strings.Join(parts, ", ")
}

func wholeReason(e *view.WaitingEntry) string {
	if len(e.Gangs) > 1 && e.Message != "" {
		return headlines(e) + ". Its first pod: " + e.Message
	}
	return cmp.Or(e.Message, headlines(e))
}

func (q *queueListing) addStopped(p *page, s *view.Snapshot) {
	if len(q.Stopped) == 0 {
		return
	}
	rows := [][]string{{"NOT IN LINE", "OWNER", "STATE", "FOR", "REASON"}}
	for i := range q.Stopped {
		g := &q.Stopped[i]
		state := explain.Headline(string(g.Phase))
		if g.Phase == v1alpha1.GangStopping {
			state = "Being stopped"
		} else if g.Pods == 0 {
			state = "Has no pods"
		}
		rows = append(rows, []string{q.nameOf(&g.GangSummary), cmp.Or(g.Owner, "-"), state, ageAt(s.Now, g.Since.Time), cmp.Or(g.Message, "-")})
	}
	p.section(aligned("", rows))
}

func (q *queueListing) addRunning(p *page, s *view.Snapshot, entries []view.RunningEntry) {
	rows, inks := runningRows(s, nil, "RUNNING", q.nameOf), make([]string, len(entries))
	for i := range entries {
		e := &entries[i]
		var marks []string
		if e.Array {
			marks = append(marks, "array")
		}
		if e.Degraded {
			inks[i], marks = inkAmber, append(marks, degradedPart(e))
		}
		if e.Guest {
			marks = append(marks, "guest")
		}
		if e.Kept > 0 {
			inks[i], marks = inkAmber, append(marks, view.KeptMark(&e.RunningGang))
		}
		if !e.Moving && slices.ContainsFunc(q.Stopped, func(g view.StoppedGang) bool { return g.Namespace == e.Namespace && g.Name == e.Name }) {
			marks = append(marks, "being stopped")
		}
		rows = append(rows, runningRow(s, &e.RunningGang, marked(q.nameOf(&e.GangSummary), marks...), view.SizeOf(e.Gangs...)))
	}
	p.add(inkPlain, "")
	p.table("", rows, inks...)
}

func degradedPart(e *view.RunningEntry) string {
	if !e.Array {
		return "degraded"
	}
	degraded := slices.DeleteFunc(slices.Clone(e.Gangs), func(g *v1alpha1.RunningGang) bool { return !g.Degraded })
	return strconv.Itoa(len(degraded)) + " degraded"
}

func runningRows(s *view.Snapshot, gangs []*v1alpha1.RunningGang, title string, nameOf func(*v1alpha1.GangSummary) string) [][]string {
	rows := [][]string{{title, "OWNER", "SIZE", "AGE", "ENDS", "ON"}}
	for _, g := range gangs {
		var marks []string
		if g.Degraded {
			marks = append(marks, "degraded")
		}
		if g.Kept > 0 {
			marks = append(marks, view.KeptMark(g))
		}
		rows = append(rows, runningRow(s, g, marked(nameOf(&g.GangSummary), marks...), view.SizeOf(g)))
	}
	return rows
}

func runningRow(s *view.Snapshot, g *v1alpha1.RunningGang, name, size string) []string {
	var nodes []string
	for _, place := range g.Places {
		nodes = append(nodes, place.Node)
	}
	return []string{name, cmp.Or(g.Owner, "-"), size, ageAt(s.Now, g.Since.Time), endsAt(s.Now, g), explain.Nodes(nodes)}
}
