package cli

import (
	"cmp"
	"slices"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// addBookings lists the bookings that have not ended. With names, it lists only those of these nodes.
func addBookings(p *page, s *view.Snapshot, names []string) {
	if s.Calendar.Hidden {
		p.add(inkFaint, "Bookings are not shown: you may not read "+string(view.Bookings)+".")
	}
	rows := [][]string{{"BOOKING", "FOR", "START", "END", "BOOKED"}}
	var problems []string
	for _, r := range s.Calendar.Unended(s.Now) {
		if len(names) > 0 && !slices.ContainsFunc(r.Status.Places, func(p v1alpha1.BookedPlace) bool { return slices.Contains(names, p.Node) }) {
			continue
		}
		whom := slices.Clone(r.Spec.Users)
		for _, group := range r.Spec.Groups {
			whom = append(whom, "group "+group)
		}
		start := "started"
		if s.Now.Before(r.Spec.Start.Time) {
			start = explain.BookingStart(r.Spec.Start.Time, s.Now)
		}
		rows = append(rows, []string{r.Name, cmp.Or(explain.First(3, whom), "maintenance"), start, explain.When(r.Spec.End.Time, s.Now), cmp.Or(r.Status.Summary, "nothing")})
		if r.Status.Problem != "" {
			problems = append(problems, r.Name+": "+r.Status.Problem)
		}
	}
	if len(rows) > 1 {
		p.add(inkPlain, "")
		p.table("", rows)
	}
	for _, problem := range problems {
		p.paragraph(inkAmber, "", problem)
	}
}
