package simulate

import (
	"fmt"
	"html"
	"strings"
)

// Span writes a number of seconds in the two largest units that it has.
func Span(seconds float64) string {
	s := int64(seconds + 0.5)
	const minute, hour, day = 60, 3600, 86400
	switch {
	case s < minute:
		return fmt.Sprintf("%ds", s)
	case s < hour:
		return fmt.Sprintf("%dm%02ds", s/minute, s%minute)
	case s < 2*day:
		return fmt.Sprintf("%dh%02dm", s/hour, s%hour/minute)
	}
	return fmt.Sprintf("%dd%02dh", s/day, s%day/hour)
}

func percent(part float64) string { return fmt.Sprintf("%.1f%%", 100*part) }

// Measure is one figure by which policies are compared.
type Measure struct {
	Title string
	// Value is nil where the trace has no job that the figure is about.
	Value  func(*Result) *float64
	format func(float64) string
	// full is what a whole bar stands for, or 0 for the largest value.
	full float64
}

// Text writes the figure of one result.
func (m Measure) Text(r *Result) string {
	if value := m.Value(r); value != nil {
		return m.format(*value)
	}
	return "-"
}

// Measures are the figures of the summary and of the chart.
var Measures = []Measure{
	{"Jobs of 2-8 GPUs on an NVLink ring", func(r *Result) *float64 { return r.RingShare }, percent, 1},
	{"Their mean all-reduce (estimate)", func(r *Result) *float64 { return r.MeanGBps }, func(v float64) string { return fmt.Sprintf("%.0f GB/s", v) }, 0},
	{"Mean wait", func(r *Result) *float64 { return &r.Wait.Mean }, Span, 0},
	{"p95 wait", func(r *Result) *float64 { return &r.Wait.P95 }, Span, 0},
	{"Mean wait of multi-GPU jobs", func(r *Result) *float64 { return &r.MultiGPU.Wait.Mean }, Span, 0},
	{"p95 wait of multi-GPU jobs", func(r *Result) *float64 { return &r.MultiGPU.Wait.P95 }, Span, 0},
	{"Utilization", func(r *Result) *float64 { return &r.Utilization }, percent, 1},
	{"Fairness (Jain's index)", func(r *Result) *float64 { return &r.Fairness }, func(v float64) string { return fmt.Sprintf("%.3f", v) }, 1},
}

// Chart draws an SVG image with a panel for each measure, and in it a bar for each result.
func Chart(title string, results []*Result) string {
	const margin, top, panelWidth, labelWidth, barWidth, rowHeight = 24, 64, 400, 70, 240, 24
	panelHeight := 44 + rowHeight*len(results)
	width, height := 2*margin+2*panelWidth, top+(len(Measures)+1)/2*panelHeight
	title = html.EscapeString(strings.ToValidUTF8(title, "?"))
	var b strings.Builder
	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" role="img" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>%[3]s</title>
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="%d" y="34" font-size="17" font-weight="bold">%[3]s</text>
`, width, height, title, margin)
	for i, m := range Measures {
		x, y := margin+i%2*panelWidth, top+i/2*panelHeight
		fmt.Fprintf(&b, "<text x=\"%d\" y=\"%d\" font-weight=\"bold\">%s</text>\n", x, y+10, html.EscapeString(m.Title))
		values, full := make([]float64, len(results)), max(m.full, 1e-9)
		for row, r := range results {
			if value := m.Value(r); value != nil {
				values[row], full = *value, max(full, *value)
			}
		}
		for row, r := range results {
			colour, at, length := "#8c959f", y+20+row*rowHeight, barWidth*values[row]/full
			if r.Policy == Gangline {
				colour = "#0969da"
			}
			fmt.Fprintf(&b, "<text x=\"%d\" y=\"%d\">%s</text><rect x=\"%d\" y=\"%d\" width=\"%.1f\" height=\"18\" fill=\"%s\"/><text x=\"%.1f\" y=\"%[2]d\">%[9]s</text>\n",
				x, at+14, r.Policy, x+labelWidth, at, max(length, 1), colour, float64(x+labelWidth+6)+length, m.Text(r))
		}
	}
	return b.String() + "</svg>\n"
}
