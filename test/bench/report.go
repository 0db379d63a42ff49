package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"
)

// blank is a figure that does not apply.
var blank = math.NaN()

// report prints each run as it ends, and the medians at the end, as Markdown tables.
type report struct {
	out   io.Writer
	began time.Time
	rows  []*row
}

// column is a figure's title and format.
type column struct{ title, format string }

func (c column) show(figure float64) string {
	if math.IsNaN(figure) {
		return ""
	}
	return fmt.Sprintf(c.format, figure)
}

// row has the figures of each run of one scheduler on one workload.
type row struct {
	workload, scheduler string
	columns             []column
	runs                [][]float64
}

func (r *row) median(column int) float64 {
	var figures []float64
	for _, run := range r.runs {
		figures = append(figures, run[column])
	}
	return percentile(figures, 50)
}

// percentile goes by the nearest rank.
func percentile(values []float64, percent int) float64 {
	if len(values) == 0 {
		return blank
	}
	return slices.Sorted(slices.Values(values))[(len(values)*percent+99)/100-1]
}

func (r *report) say(format string, args ...any) {
	_, _ = fmt.Fprintf(r.out, "[%4.0fs] %s\n", time.Since(r.began).Seconds(), fmt.Sprintf(format, args...))
}

func (r *report) find(workload, scheduler string) *row {
	for _, row := range r.rows {
		if row.workload == workload && row.scheduler == scheduler {
			return row
		}
	}
	return nil
}

func (r *report) add(workload, scheduler string, columns []column, figures []float64) {
	to := r.find(workload, scheduler)
	if to == nil {
		to = &row{workload: workload, scheduler: scheduler, columns: columns}
		r.rows = append(r.rows, to)
	}
	to.runs = append(to.runs, figures)
	r.sayFigures(workload+", "+scheduler, columns, figures)
}

func (r *report) sayFigures(what string, columns []column, figures []float64) {
	var parts []string
	for i, c := range columns {
		if figure := c.show(figures[i]); figure != "" {
			parts = append(parts, c.title+" "+figure)
		}
	}
	r.say("%s: %s", what, strings.Join(parts, "; "))
}

// summarize prints a table for each kind of workload, and one of the ratios between their medians.
func (r *report) summarize() {
	var text string
	for i, row := range r.rows {
		if i == 0 || !slices.Equal(row.columns, r.rows[i-1].columns) {
			text += "\n| Workload | Scheduler | Runs |"
			for _, c := range row.columns {
				text += " " + c.title + " |"
			}
			text += "\n|---|---|---:|" + strings.Repeat("---:|", len(row.columns)) + "\n"
		}
		text += fmt.Sprintf("| %s | %s | %d |", row.workload, row.scheduler, len(row.runs))
		for i, c := range row.columns {
			text += " " + c.show(row.median(i)) + " |"
		}
		text += "\n"
	}
	if ratios := r.ratios(); ratios != "" {
		text += "\n| Gangline's medians | Ratio |\n|---|---:|\n" + ratios
	}
	_, _ = io.WriteString(r.out, text)
}

// ratios compares the first columns of rows.
func (r *report) ratios() (text string) {
	for _, ratio := range []struct {
		title  string
		of, to *row
	}{
		{"Fill's rate to that of plain binds", r.find(fill, gangline), r.find(fill, limit)},
		{"The rate through claims to kube-scheduler's without gangs", r.find(claimed, gangline), r.find(claimed, noGangs)},
		{"The rate through claims to kube-scheduler's with gangs", r.find(claimed, gangline), r.find(claimed, native)},
		{"Giant's rate to that of plain binds", r.find(giant, gangline), r.find(giant, limit)},
		{"Apart's rate to Fill's", r.find(apart, gangline), r.find(fill, gangline)},
		{"Submit's rate to that without the webhook and policies", r.find(submit, gangline), r.find(submit, limit)},
		{"Mixed's CPU for each pod that ends to that with a tenth of the line", r.find(mixed, gangline), r.find(short, gangline)},
	} {
		if ratio.of != nil && ratio.to != nil {
			text += fmt.Sprintf("| %s | %.2f |\n", ratio.title, ratio.of.median(0)/ratio.to.median(0))
		}
	}
	return text
}
