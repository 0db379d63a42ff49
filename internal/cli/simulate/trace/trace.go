package simulate

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"gangline.dev/gangline/internal/textfile"
)

// The limits of a trace.
const (
	maxTraceMiB = 256
	maxJobs     = 2_000_000
	maxJobGPUs  = 1_000_000
	// maxSpan keeps sums of times far from the 292 years that a Duration holds.
	maxSpan = 50 * 365 * 24 * time.Hour
	// titleLines is how far down the header may be.
	titleLines = 30
)

// soleUser owns the jobs that name nobody.
const soleUser = "(none)"

// Job is one row of a trace.
type Job struct {
	Submitted time.Time
	Duration  time.Duration
	GPUs      int
	User      string
}

// The columns, in the order of a row's cells.
const (
	timeColumn = iota
	durationColumn
	gpusColumn
	userColumn
)

// columnNames has the names that each column may have, without punctuation, the likeliest first.
var columnNames = [...][]string{
	timeColumn:     {"timestamp", "submitted", "submittime", "submittedtime", "submit"},
	durationColumn: {"duration", "durations", "durationseconds", "durationsec", "runtime", "elapsed"},
	gpusColumn:     {"numgpus", "numgpu", "gpus", "gpunum", "ngpus"},
	userColumn:     {"user", "cluster", "vc"},
}

// neededColumns names the columns that a trace must have, as messages do.
var neededColumns = []string{"timestamp", "duration", "num_gpus"}

// row has the cells that count, and its line in the file.
type row struct {
	line  int
	cells [len(columnNames)]string
}

func (r *row) bad(column int, err error) error {
	return fmt.Errorf("line %d: %s is %s: %w", r.line, neededColumns[column], quote(r.cells[column]), err)
}

func quote(text string) string {
	const most = 60
	if runes := []rune(text); len(runes) > most {
		text = string(runes[:most]) + "..."
	}
	return strconv.Quote(text)
}

// ReadTrace reads a CSV file of jobs, and returns them in the order of their submission.
func ReadTrace(r io.Reader, format TimeFormat) ([]Job, error) {
	text, err := textfile.Read(r, maxTraceMiB)
	if err != nil {
		return nil, err
	}
	t, err := findTable(text)
	if err != nil {
		return nil, err
	}
	rows, err := t.rows()
	if err != nil {
		return nil, err
	}
	times, lengths := newTimes(rows, format, t.comma), newNumbers(rows, durationColumn, t.comma)
	counts := newNumbers(rows, gpusColumn, t.comma)
	jobs := make([]Job, len(rows))
	var first, last time.Time
	for i := range rows {
		r, job := &rows[i], &jobs[i]
		job.Submitted, err = times.parse(r.cells[timeColumn])
		if err != nil {
			return nil, r.bad(timeColumn, err)
		}
		if i == 0 || job.Submitted.Before(first) {
			first = job.Submitted
		}
		if i == 0 || job.Submitted.After(last) {
			last = job.Submitted
		}
		if last.Sub(first) > maxSpan {
			return nil, r.bad(timeColumn, errors.New("that is over 50 years from another job's"))
		}
		job.Duration, err = lengths.duration(r.cells[durationColumn])
		if err != nil {
			return nil, r.bad(durationColumn, err)
		}
		gpus, err := counts.parse(r.cells[gpusColumn])
		job.GPUs = int(gpus)
		if err != nil || gpus < 1 || gpus > maxJobGPUs || gpus != float64(job.GPUs) {
			return nil, r.bad(gpusColumn, fmt.Errorf("use a whole number from 1 to %d", maxJobGPUs))
		}
		job.User = cmp.Or(r.cells[userColumn], soleUser)
	}
	slices.SortStableFunc(jobs, func(a, b Job) int { return a.Submitted.Compare(b.Submitted) })
	return jobs, nil
}

// table is the part of a file from its header on.
type table struct {
	text  string
	comma rune
	// above counts the lines before the header, and width the header's cells up to the last with a name.
	above, width int
	// columns has each column's position, or -1.
	columns [len(columnNames)]int
}

func newReader(text string, comma rune) *csv.Reader {
	r := csv.NewReader(strings.NewReader(text))
	r.Comma, r.FieldsPerRecord, r.TrimLeadingSpace, r.ReuseRecord = comma, -1, comma != '\t', true
	return r
}

// findTable takes for the header the first line that has the needed columns with some separator.
func findTable(text string) (*table, error) {
	missing, nearest := neededColumns, ""
	for above := 0; above < titleLines && text != ""; above++ {
		line, rest, _ := strings.Cut(text, "\n")
		for _, comma := range ",;\t|" {
			header, _ := newReader(line, comma).Read()
			t := &table{text: text, comma: comma, above: above}
			lacks := t.locate(header)
			if len(lacks) == 0 {
				return t, nil
			}
			if len(lacks) < len(missing) {
				missing, nearest = lacks, fmt.Sprintf(" in line %d", above+1)
			}
		}
		text = rest
	}
	return nil, fmt.Errorf("found no column %s%s: a trace is a CSV file whose header has timestamp, duration and num_gpus, and may have user",
		strings.Join(missing, " or "), nearest)
}

var notAlphanumeric = regexp.MustCompile(`[^a-z0-9]`)

// locate finds the columns in a header, and returns those that it needs and lacks.
func (t *table) locate(header []string) (lacks []string) {
	for i, cell := range header {
		header[i] = notAlphanumeric.ReplaceAllString(strings.ToLower(cell), "")
		if clean(cell) != "" {
			t.width = i + 1
		}
	}
	for column, names := range columnNames {
		t.columns[column] = -1
		for _, name := range names {
			t.columns[column] = slices.Index(header, name)
			if t.columns[column] >= 0 {
				break
			}
		}
		if t.columns[column] < 0 && column != userColumn {
			lacks = append(lacks, neededColumns[column])
		}
	}
	return lacks
}

// clean takes off a cell the spaces, and the marks by which a spreadsheet keeps it text.
func clean(cell string) string {
	cell = strings.TrimFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || r == '\u200b' })
	if inner, ok := strings.CutPrefix(cell, `="`); ok {
		return strings.TrimSuffix(inner, `"`)
	}
	return strings.TrimPrefix(cell, "'")
}

func (t *table) rows() (rows []row, err error) {
	reader := newReader(t.text, t.comma)
	reader.LazyQuotes = true
	var header row
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		line, _ := reader.FieldPos(0)
		r, filled := row{line: t.above + line}, 0
		for i, cell := range cells {
			cells[i] = clean(cell)
			if cells[i] != "" {
				filled = i + 1
			}
			// With LazyQuotes, a quotation mark that is never closed would swallow the rows after it.
			if _, next, broken := strings.Cut(cell, "\n"); broken && strings.Count(next, string(t.comma)) >= t.width-1 {
				return nil, fmt.Errorf("line %d: a quotation mark is not closed", r.line)
			}
		}
		for column, at := range t.columns {
			if at >= 0 && at < len(cells) {
				r.cells[column] = cells[at]
			}
		}
		switch {
		case line == 1:
			header = r
		case filled == 0 || r.cells == header.cells || strings.HasPrefix(cells[0], "#") && filled < t.width:
		case filled > t.width:
			return nil, fmt.Errorf("line %d has %d cells, and the header has %d: put a value that contains %q in quotation marks", r.line, filled, t.width, t.comma)
		case len(rows) == maxJobs:
			return nil, fmt.Errorf("it has more than the limit of %d jobs", maxJobs)
		default:
			rows = append(rows, r)
		}
	}
	if len(rows) == 0 {
		return nil, errors.New("it has a header but no jobs")
	}
	return rows, nil
}
