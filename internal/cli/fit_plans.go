package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/internal/cli/forecast"
	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/gang"
)

// This file prints what the forecast has found, for both fit and why.

// rowsShown cuts the tables inside an answer. JSON has all rows.
const rowsShown = 16

type plannedPod struct {
	Role          string          `json:"role,omitempty"`
	Node          string          `json:"node"`
	GPUs          []int           `json:"gpus,omitempty"`
	MemoryGiB     int             `json:"memoryGiB,omitempty"`
	Rings         int             `json:"rings"`
	EstimatedGBps float64         `json:"estimatedGBps"`
	Segment       *plannedSegment `json:"segment,omitempty"`
}

type plannedSegment struct {
	Number int    `json:"number"`
	Scope  string `json:"scope"`
	Domain string `json:"domain,omitempty"`
}

type plannedChange struct {
	Change    string       `json:"change"`
	Pods      []plannedPod `json:"pods"`
	Condition string       `json:"condition,omitempty"`
}

// suggestions are the changes to a job that were planned. The possible ones have room, but depend on
// something that is not known.
type suggestions struct {
	Alternatives []plannedChange `json:"alternatives,omitempty"`
	Possible     []plannedChange `json:"possibleAlternatives,omitempty"`
}

func plannedPods(plan *gang.Plan) []plannedPod {
	pods := make([]plannedPod, len(plan.Assignments))
	for i, a := range plan.Assignments {
		pods[i] = plannedPod{a.Member.Role, a.Node, slices.Collect(a.GPUs.All()), a.Member.Devices.MemoryGiB, a.Quality.Rings, a.Quality.GBps, (*plannedSegment)(a.Segment)}
	}
	return pods
}

func addPlan(p *page, job *forecast.Job, plan *gang.Plan) {
	rows := [][]string{{"POD", "NODE", "GPUS", "LINKS"}}
	if slices.ContainsFunc(plan.Assignments, func(a gang.Assignment) bool { return a.Segment != nil }) {
		rows[0] = append(rows[0], "SEGMENT")
	}
	numbers := map[string]int{}
	for _, a := range plan.Assignments {
		role, gpus := a.Member.Role, cmp.Or(a.GPUs.String(), "-")
		if a.Member.Devices.MemoryGiB > 0 {
			gpus = fmt.Sprintf("%d GiB of %s", a.Member.Devices.MemoryGiB, gpus)
		} else if a.GPUs == 0 && a.Member.Devices.GPUs() > 0 {
			gpus = fmt.Sprintf("%d by count", a.Member.Devices.GPUs())
		}
		segment := "-"
		if a.Segment != nil {
			segment = strings.TrimPrefix(explain.Segment(a.Segment), "segment ")
		}
		row := []string{strings.TrimSpace(fmt.Sprintf("%s %d", role, numbers[role])), a.Node, gpus, cmp.Or(explain.Links(a.Quality), "-"), segment}
		rows = append(rows, row[:len(rows[0])])
		numbers[role]++
	}
	addFirstRows(p, rows)
	if len(plan.Hosts) > 0 {
		p.add(inkPlain, "")
		p.paragraph(inkAmber, "  ", "As it is movable, it would be a guest on GPUs that are reserved for another gang, and be stopped if that gang needs them.")
	}
	if plan.Extent.Members > 1 && plan.Gang.Need() == 1 {
		p.add(inkPlain, "", "  Its pods need not start together.")
	} else if plan.Extent.Members > 1 {
		extent := explain.Extent(plan, job.Has(func(spec *corev1.PodSpec) bool { return len(spec.ResourceClaims) > 0 }))
		p.add(inkPlain, "")
		p.paragraph(inkPlain, "  ", strings.ToUpper(extent[:1])+extent[1:]+".")
	}
}

func addFirstRows(p *page, rows [][]string) {
	p.table("  ", rows[:min(len(rows), 1+rowsShown)])
	if more := len(rows) - 1 - rowsShown; more > 0 {
		p.add(inkFaint, fmt.Sprintf("  and %d more, which -o json lists", more))
	}
}

// addAlternatives takes whether they are sure to start, and not only to have room.
func addAlternatives(p *page, found []forecast.Alternative, sure bool) suggestions {
	if len(found) == 0 {
		return suggestions{}
	}
	var changes []plannedChange
	var rows [][]string
	for _, other := range found {
		var nodes []string
		seen := map[string]bool{}
		worst := other.Plan.Assignments[0].Quality
		for _, a := range other.Plan.Assignments {
			if !seen[a.Node] {
				nodes, seen[a.Node] = append(nodes, a.Node), true
			}
			if a.Quality.GPUs > 1 && (worst.GPUs < 2 || a.Quality.GBps < worst.GBps) {
				worst = a.Quality
			}
		}
		where := "on " + explain.Nodes(nodes)
		if worst.GPUs > 1 && worst.GBps > 0 {
			where += fmt.Sprintf("; about %.0f GB/s inside a pod (estimate)", worst.GBps)
		} else if worst.GPUs > 1 {
			where += "; a pod's GPUs would talk over PCIe"
		}
		rows = append(rows, []string{other.Change, where})
		changes = append(changes, plannedChange{other.Change, plannedPods(other.Plan), other.Condition})
		if other.Condition != "" {
			rows = append(rows, []string{"", other.Condition})
		}
	}
	title, all := "This would start now:", suggestions{Alternatives: changes}
	if !sure {
		title, all = "There are GPUs for this now, though it may wait for something else:", suggestions{Possible: changes}
	}
	p.add(inkBold, "", title)
	p.add(inkPlain, aligned("  ", rows)...)
	return all
}

const noAlternative = "No smaller or less demanding form of it was found that would start now."

// addDoubts lists what an answer depends on, and cannot be seen from here.
func addDoubts(p *page, doubts []string) {
	if len(doubts) > 0 {
		p.add(inkBold, "", "Not known:")
	}
	for _, doubt := range doubts {
		p.paragraph(inkPlain, "  - ", doubt)
	}
}

// addOutdated begins an answer with a warning if the scheduler has stopped reporting, and returns that.
func addOutdated(p *page, s *view.Snapshot) string {
	warning := s.Outdated()
	if warning != "" {
		p.paragraph(inkRed, "", warning)
		p.add(inkPlain, "")
	}
	return warning
}
