package trace

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const (
	// titleLines is how far down the header may be.
	titleLines = 30
	maxLineMiB = 1
)

// column is a column that means something here.
type column int

const (
	submitColumn column = iota
	startColumn
	endColumn
	durationColumn
	// gpusColumn has a job's GPUs in all, milliColumn the thousandths of its one GPU, and percentColumn
	// the hundredths of a GPU for each instance.
	gpusColumn
	milliColumn
	percentColumn
	instancesColumn
	nodesColumn
	allocTRESColumn
	allocGRESColumn
	reqTRESColumn
	reqGRESColumn
	idColumn
	nameColumn
	stateColumn
	partitionColumn
	userColumn
	accountColumn
	columns
)

// columnNames has the names that each column may have, without punctuation, the likeliest first.
var columnNames = [columns][]string{
	submitColumn:    {"timestamp", "submitted", "submittime", "submittedtime", "submit", "creationtime"},
	startColumn:     {"start", "starttime", "scheduledtime"},
	endColumn:       {"end", "endtime", "deletiontime"},
	durationColumn:  {"duration", "durations", "durationseconds", "durationsec", "runtime", "elapsedraw", "elapsed"},
	gpusColumn:      {"numgpus", "numgpu", "gpus", "gpunum", "ngpus"},
	milliColumn:     {"gpumilli"},
	percentColumn:   {"plangpu"},
	instancesColumn: {"instnum", "numinst"},
	nodesColumn:     {"nnodes", "allocnodes", "nodenum"},
	allocTRESColumn: {"alloctres"},
	allocGRESColumn: {"allocgres"},
	reqTRESColumn:   {"reqtres"},
	reqGRESColumn:   {"reqgres"},
	idColumn:        {"jobid", "jobidraw"},
	nameColumn:      {"jobname"},
	stateColumn:     {"state", "status", "podphase"},
	partitionColumn: {"partition"},
	userColumn:      {"user"},
	accountColumn:   {"account", "cluster", "vc"},
}

// row has the cells that count, and its line in the file.
type row struct {
	line  int
	cells [columns]string
}

// table is the part of a file from its header on.
type table struct {
	text  string
	comma rune
	// above counts the lines before the header. Of the header's cells, width counts those up to the last
	// with a name, and length all.
	above, width, length int
	// at has each column's position, or -1, and header its name as the file has it.
	at     [columns]int
	header [columns]string
}

// has reports whether the table has any of some columns.
func (t *table) has(some ...column) bool {
	return slices.ContainsFunc(some, func(c column) bool { return t.at[c] >= 0 })
}

func (t *table) bad(r *row, c column, err error) error {
	return fmt.Errorf("line %d: %.40s is %s: %w", r.line, t.header[c], quote(r.cells[c]), err)
}

func newReader(text string, comma rune) *csv.Reader {
	r := csv.NewReader(strings.NewReader(text))
	r.Comma, r.FieldsPerRecord, r.TrimLeadingSpace, r.ReuseRecord = comma, -1, comma != '\t', true
	return r
}

// checkLines keeps a line of millions of cells from taking many times its size in memory.
func checkLines(text string) error {
	number := 0
	for line := range strings.Lines(text) {
		number++
		if len(line) > maxLineMiB<<20 {
			return fmt.Errorf("line %d is over the limit of %d MiB for a row", number, maxLineMiB)
		}
	}
	return nil
}

// findTable takes for the header the first line that has the needed columns with some separator.
func findTable(text string) (*table, error) {
	missing, nearest := []string{"timestamp", "duration", "num_gpus"}, ""
	for above := 0; above < titleLines && text != ""; above++ {
		line, rest, _ := strings.Cut(text, "\n")
		for _, comma := range ",;\t|" {
			header, _ := newReader(line, comma).Read()
			t := &table{text: text, comma: comma, above: above}
			t.locate(header)
			lacks := t.lacks()
			if len(lacks) == 0 {
				return t, nil
			}
			if len(lacks) < len(missing) {
				missing, nearest = lacks, fmt.Sprintf(" in line %d", above+1)
			}
		}
		text = rest
	}
	return nil, fmt.Errorf("found no column %s%s: a trace is a CSV file whose header has timestamp, duration and num_gpus, and may have user. From Slurm, use %s",
		strings.Join(missing, " or "), nearest, sacctCommand)
}

var notAlphanumeric = regexp.MustCompile(`[^a-z0-9]`)

func (t *table) locate(header []string) {
	t.length = len(header)
	names := make([]string, len(header))
	for i, cell := range header {
		names[i] = notAlphanumeric.ReplaceAllString(strings.ToLower(cell), "")
		if clean(cell) != "" {
			t.width = i + 1
		}
	}
	for c := range columns {
		t.at[c] = -1
		for _, name := range columnNames[c] {
			if at := slices.Index(names, name); at >= 0 {
				t.at[c], t.header[c] = at, clean(header[at])
				break
			}
		}
	}
}

// lacks names what the columns do not tell, as a plain trace would call it.
func (t *table) lacks() (names []string) {
	if !t.has(submitColumn, startColumn) {
		names = append(names, "timestamp")
	}
	if !t.has(durationColumn) && (!t.has(startColumn) || !t.has(endColumn)) {
		names = append(names, "duration")
	}
	if !t.has(gpusColumn, percentColumn) && !t.fromSlurm() {
		names = append(names, "num_gpus")
	}
	return names
}

// clean takes off a cell the spaces, and the marks by which a spreadsheet keeps it text.
func clean(cell string) string {
	cell = strings.TrimFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || r == '\u200b' || r == '\x1a' })
	if inner, ok := strings.CutPrefix(cell, `="`); ok {
		return strings.TrimSuffix(inner, `"`)
	}
	return strings.TrimPrefix(cell, "'")
}

// records calls visit with the cells of each record, and its line counted from the header.
func (t *table) records(visit func(line int, cells []string) error) error {
	if header, _, _ := strings.Cut(t.text, "\n"); t.comma == '|' && t.fromSlurm() && !strings.Contains(header, `"`) {
		return t.sacctRecords(visit)
	}
	reader := newReader(t.text, t.comma)
	reader.LazyQuotes = true
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		line, _ := reader.FieldPos(0)
		for _, cell := range cells {
			// With LazyQuotes, a quotation mark that is never closed would swallow the rows after it.
			if _, next, broken := strings.Cut(cell, "\n"); broken && strings.Count(next, string(t.comma)) >= t.width-1 {
				return fmt.Errorf("line %d: a quotation mark is not closed", t.above+line)
			}
		}
		if err := visit(line, cells); err != nil {
			return err
		}
	}
}

// isRemark reports whether a line starts as a comment or a Markdown fence does.
func isRemark(first string) bool {
	return strings.HasPrefix(first, "#") || strings.HasPrefix(first, "```")
}

// rows calls visit for each row that is not empty, a comment or a header. The row is valid only during the call.
func (t *table) rows(visit func(*row) error) error {
	var r row
	return t.records(func(line int, cells []string) error {
		r = row{line: t.above + line}
		filled := 0
		for i, cell := range cells {
			cells[i] = clean(cell)
			if cells[i] != "" {
				filled = i + 1
			}
		}
		for c, at := range t.at {
			if at >= 0 && at < len(cells) {
				r.cells[c] = cells[at]
			}
		}
		switch {
		case line == 1 || filled == 0 || r.cells == t.header || isRemark(cells[0]) && filled < t.width:
			return nil
		case filled > t.width:
			return fmt.Errorf("line %d has %d cells, and the header has %d: put a value that contains %q in quotation marks", r.line, filled, t.width, t.comma)
		}
		// A value that is cut off must not pass for one that is empty.
		for c := range idColumn {
			if t.at[c] >= len(cells) {
				return fmt.Errorf("line %d is cut off: it ends before the column %.40s", r.line, t.header[c])
			}
		}
		return visit(&r)
	})
}
