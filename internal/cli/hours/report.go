package hours

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// Dimension is something that a report tells apart.
type Dimension string

// The dimensions.
const (
	ByTeam      Dimension = "team"
	ByUser      Dimension = "user"
	ByNamespace Dimension = "namespace"
	ByModel     Dimension = "model"
)

// These stand in a report where there is no name. No team or namespace can be called so.
const (
	NoTeam  = "(in no team)"
	Unknown = "(unknown)"
	Others  = "(others)"
)

// Report is the GPU-hours of one month.
type Report struct {
	Month string      `json:"month"`
	By    []Dimension `json:"by"`
	// Rows add up to Total. Those that held the most come first.
	Rows []Row `json:"rows"`
	// Teams is there in a report by team. Each sum includes the teams below, which follow it.
	Teams []Row   `json:"teams,omitempty"`
	Total Figures `json:"total"`
	// CarriedOver is the part of what was held of which only the user is known.
	CarriedOver float64 `json:"carriedOver,omitempty"`
}

// Labels has the dimensions that were asked for.
type Labels struct {
	Team      string `json:"team,omitempty"`
	TeamPath  string `json:"teamPath,omitempty"`
	User      string `json:"user,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Model     string `json:"model,omitempty"`
}

// Of returns the label of one dimension.
func (l Labels) Of(d Dimension) string {
	return map[Dimension]string{ByTeam: l.Team, ByUser: l.User, ByNamespace: l.Namespace, ByModel: l.Model}[d]
}

// Row is a line of a report.
type Row struct {
	Labels
	Figures
}

// Figures are in GPU-hours.
type Figures struct {
	Held float64 `json:"held"`
	// Busy and Idle are nil if nothing was measured. With Unmeasured they add up to Held.
	Busy       *float64 `json:"busy"`
	Idle       *float64 `json:"idle"`
	Unmeasured float64  `json:"unmeasured"`
	// Lost is the sum of the next two.
	Lost             float64 `json:"lost"`
	LostToPreemption float64 `json:"lostToPreemption"`
	LostToFaults     float64 `json:"lostToFaults"`
}

func figuresOf(a v1alpha1.UsageAmounts) Figures {
	f := Figures{
		Held: InHours(a.Held), Unmeasured: InHours(a.Held - a.Measured),
		Lost: InHours(quota.Plus(a.Preempted, a.Faulted, 1)), LostToPreemption: InHours(a.Preempted), LostToFaults: InHours(a.Faulted),
	}
	if a.Measured > 0 {
		f.Busy, f.Idle = new(InHours(a.Busy)), new(InHours(a.Measured-a.Busy))
	}
	return f
}

// ParseMonth reads a month like 2026-11, or "this" or "last". It refuses one that is not kept.
func ParseMonth(text string, now time.Time) (time.Time, error) {
	current, first := accounting.PeriodStart(quota.Month, now), accounting.FirstMonth(now)
	switch text {
	case "this":
		return current, nil
	case "last":
		return current.AddDate(0, -1, 0), nil
	}
	latest := current.Format(accounting.MonthLayout)
	month, err := time.Parse(accounting.MonthLayout, text)
	switch {
	case err != nil:
		return month, fmt.Errorf("%q is no month: use one like %s, or this or last", text, latest)
	case month.After(current):
		return month, fmt.Errorf("%s has not begun: it is %s in UTC", text, latest)
	case month.Before(first):
		return month, fmt.Errorf("%s is not kept: GPU-hours go back %d months, to %s", text, accounting.KeptMonths, first.Format(accounting.MonthLayout))
	}
	return month, nil
}

// ParseDimensions reads the names of dimensions. The team comes first, and the others keep their order.
func ParseDimensions(names []string) (by []Dimension, err error) {
	const choice = "team, user, namespace or model, or several with commas"
	for _, name := range names {
		switch d := Dimension(strings.ToLower(strings.TrimSpace(name))); {
		case slices.Contains(by, d):
		case d == ByTeam:
			by = slices.Insert(by, 0, d)
		case d == ByUser || d == ByNamespace || d == ByModel:
			by = append(by, d)
		default:
			return nil, fmt.Errorf("a report cannot be by %q: use %s", name, choice)
		}
	}
	if len(by) == 0 {
		return nil, fmt.Errorf("a report must be by something: use %s", choice)
	}
	return by, nil
}

// NewReport adds up the entries of the month that begins at some time. Namespaces that nameOf calls alike share their rows.
func NewReport(entries []Entry, month time.Time, by []Dimension, nameOf func(types.UID) string) *Report {
	var total, carried v1alpha1.UsageAmounts
	rows, teams := sums{}, sums{}
	for _, e := range entries {
		if !e.Start.Equal(month) {
			continue
		}
		labels := labelsOf(e, by, nameOf)
		rows.add(labels, e.Amounts)
		for _, above := range Lineage(labels.TeamPath) {
			teams.add(Labels{Team: path.Base(above), TeamPath: above}, e.Amounts)
		}
		accounting.AddAmounts(&total, e.Amounts)
		if e.Key.CarriedOver {
			accounting.AddAmounts(&carried, e.Amounts)
		}
	}
	return &Report{
		Month: month.Format(accounting.MonthLayout), By: by, Rows: rows.sorted(), Teams: asTree(teams.sorted()),
		Total: figuresOf(total), CarriedOver: InHours(carried.Held),
	}
}

func labelsOf(e Entry, by []Dimension, nameOf func(types.UID) string) (l Labels) {
	label := func(stored, absent string) string {
		switch {
		case stored == v1alpha1.UsageOthers:
			return Others
		case e.Key.CarriedOver:
			return Unknown
		}
		return cmp.Or(stored, absent)
	}
	for _, d := range by {
		switch d {
		case ByTeam:
			l.TeamPath = label(e.Key.Team, NoTeam)
			l.Team = path.Base(l.TeamPath)
		case ByUser:
			l.User = e.User
		case ByNamespace:
			l.Namespace = label(string(e.Key.NamespaceUID), Unknown)
			if l.Namespace == string(e.Key.NamespaceUID) {
				l.Namespace = nameOf(e.Key.NamespaceUID)
			}
		case ByModel:
			l.Model = label(e.Key.Model, Unknown)
		}
	}
	return l
}

type sums map[Labels]v1alpha1.UsageAmounts

func (s sums) add(l Labels, more v1alpha1.UsageAmounts) {
	sum := s[l]
	accounting.AddAmounts(&sum, more)
	s[l] = sum
}

func (s sums) sorted() []Row {
	rows := []Row{}
	for _, l := range slices.SortedFunc(maps.Keys(s), func(a, b Labels) int {
		return cmp.Or(cmp.Compare(s[b].Held, s[a].Held),
			cmp.Compare(a.TeamPath, b.TeamPath), cmp.Compare(a.User, b.User), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Model, b.Model))
	}) {
		rows = append(rows, Row{l, figuresOf(s[l])})
	}
	return rows
}

// asTree puts each team right before those below it. Siblings keep their order.
func asTree(teams []Row) (ordered []Row) {
	below := map[string][]Row{}
	for _, t := range teams {
		parent, _ := path.Split(t.TeamPath)
		below[parent] = append(below[parent], t)
	}
	var visit func(parent string)
	visit = func(parent string) {
		for _, t := range below[parent] {
			ordered = append(ordered, t)
			visit(t.TeamPath + "/")
		}
	}
	visit("")
	return ordered
}
