package topology

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// table is the matrix that nvidia-smi topo -m prints. Its devices are the GPUs, then the network cards.
type table struct {
	names []string
	gpus  int
	rows  []row
	// notes names the columns after the matrix, by their first letters.
	notes []string
	// wrapped is true if the header takes several lines.
	wrapped bool
}

type row struct {
	// line is 0 until the row is found.
	line  int
	cells []cell
	notes []string
}

// cell shows NVLinks or a PCIe path, never both.
type cell struct {
	links int
	path  Path
}

func (c cell) String() string {
	if c.links > 0 {
		return "NV" + strconv.Itoa(c.links)
	}
	return c.path.String()
}

func parseCell(word string) (cell, bool) {
	if count, ok := strings.CutPrefix(strings.ToUpper(word), "NV"); ok {
		links, err := strconv.ParseUint(count, 10, 8)
		return cell{links: int(links)}, err == nil && links > 0
	}
	path, ok := ParsePath(word)
	return cell{path: path}, ok
}

const (
	noteCPUs = "C"
	noteNUMA = "N"
)

var (
	deviceName = regexp.MustCompile(`^[A-Za-z][\w.-]*\d[\w.-]*$`)
	linkWord   = regexp.MustCompile(`(?i)^NV\d+$`)
	gpuName    = regexp.MustCompile(`(?i)^GPU\d+$`)
	gpuColumn  = regexp.MustCompile(`(?i)GPU\d+`)
	firstGPU   = regexp.MustCompile(`(?i)GPU0(\D|$)`)
	// nextCard finds a network card's name that has run into the name before it.
	nextCard  = regexp.MustCompile(`(?i)(\d)(NIC|mlx)`)
	noteName  = regexp.MustCompile(`(?i)CPU[ _-]?Affinity|NUMA[ _-]?Affinity|GPU[ _-]?NUMA[ _-]?ID`)
	nicLegend = regexp.MustCompile(`(?i)\b(NIC\d+):\s*([\w.-]+)`)
)

func lineError(line int, format string, args ...any) error {
	return fmt.Errorf("line %d: %s", line, fmt.Sprintf(format, args...))
}

// parseTable finds the one matrix among lines, whatever stands around it or before each line.
func parseTable(lines []string) (*table, error) {
	cells := make([][]string, len(lines))
	for i, line := range lines {
		cells[i] = cellsOf(line)
	}
	other := dropOtherMatrices(cells)
	header, first, last := locate(cells)
	switch {
	case first < 0 && other != nil:
		return nil, other
	case last < 0:
		return nil, errors.New("the text is empty; expected the output of nvidia-smi topo -m")
	case header < 0 && first >= 0:
		return nil, lineError(first+1, "the header that names the columns (GPU0 GPU1 ...) is missing above this row")
	case header < 0:
		at := slices.IndexFunc(cells, func(c []string) bool { return len(c) > 0 })
		return nil, lineError(at+1, "%.60q is not the output of nvidia-smi topo -m: no line names the columns GPU0 GPU1 ...", strings.TrimSpace(lines[at]))
	case first < 0:
		return nil, lineError(header+1, "no row such as \"GPU0 X NV2 SYS\" follows: the text is cut off, or is not the output of nvidia-smi topo -m")
	}

	names, wrapped := unwrapHeader(lines[header], lines[header+1:first])
	t := &table{wrapped: wrapped}
	if err := t.readHeader(strings.Join(cellsOf(names), " ")); err != nil {
		return nil, lineError(header+1, "%v", err)
	}
	end, err := t.readRows(lines, cells, first)
	if err == nil {
		err = t.check(end + 1)
	}
	if err != nil {
		return nil, err
	}
	for _, line := range lines[end+1:] {
		if m := nicLegend.FindStringSubmatch(line); m != nil && t.device(m[1]) >= t.gpus {
			t.names[t.device(m[1])] = m[2]
		}
	}
	return t, nil
}

// locate returns the indexes of the header, of the first row and of the last line with words. Each
// is -1 if there is no such line.
func locate(cells [][]string) (header, first, last int) {
	header, first, last = -1, -1, -1
	for i, words := range cells {
		if len(words) == 0 {
			continue
		}
		last = i
		switch {
		case first >= 0:
		case slices.ContainsFunc(words, gpuName.MatchString) && rowStart(words) >= 0:
			first = i
		case slices.ContainsFunc(words, firstGPU.MatchString):
			header = i
		}
	}
	return header, first, last
}

// readRows reads from the first row on, and returns the index of the matrix's last line.
func (t *table) readRows(lines []string, cells [][]string, first int) (end int, err error) {
	end = first
	for i := first; i < len(lines); i++ {
		at := rowStart(cells[i])
		if at < 0 && i == end+1 {
			// Straight after a row, a device's name starts another, whatever follows it.
			at = slices.IndexFunc(cells[i], func(word string) bool { d := t.device(word); return d >= 0 && t.rows[d].line == 0 })
		}
		// After a gap, only the name of one of the table's own devices starts a row.
		if at < 0 || i > end+1 && t.device(cells[i][at]) < 0 && !gpuName.MatchString(cells[i][at]) {
			continue
		}
		d, words := t.device(cells[i][at]), cells[i][at+1:]
		if d < 0 {
			return 0, lineError(i+1, "there is a row for %.20q, but the header has no such column", cells[i][at])
		}
		end = i
		if pieces, taken := t.piecesAfter(lines[i+1:]); taken > 0 && (t.wrapped || t.misfit(d, words) > 0) {
			start := strings.Join(words, " ")
			if strings.TrimRightFunc(lines[i], unicode.IsSpace) != lines[i] {
				start += " "
			}
			words, err = t.unwrapRow(d, start, pieces)
			end += taken
		}
		if err == nil {
			err = t.readRow(i+1, d, words)
		}
		if err != nil {
			return 0, lineError(i+1, "%v", err)
		}
		i = end
	}
	return end, nil
}

// rowStart returns the position of the device's name if the words are a row, or else -1. The name is
// followed by a cell, which sets it apart from the legend and from a log's prefix.
func rowStart(words []string) int {
	for i := 0; i+1 < len(words); i++ {
		if _, ok := parseCell(words[i+1]); ok && deviceName.MatchString(words[i]) && !linkWord.MatchString(words[i]) {
			return i
		}
	}
	return -1
}

func (t *table) device(name string) int {
	return slices.IndexFunc(t.names, func(n string) bool { return strings.EqualFold(n, name) })
}

func (t *table) readHeader(line string) error {
	// A prompt or a log's prefix may name a host gpu0.
	if all := firstGPU.FindAllStringIndex(line, -1); all != nil {
		line = line[all[len(all)-1][0]:]
	}
	for _, name := range noteName.FindAllString(line, -1) {
		t.notes = append(t.notes, strings.ToUpper(name[:1]))
	}
	if at := noteName.FindStringIndex(line); at != nil {
		line = line[:at[0]]
	}
	// Some pastes lose the tabs between the names.
	t.names = strings.Fields(gpuColumn.ReplaceAllString(nextCard.ReplaceAllString(line, "$1 $2"), " $0 "))
	for i, name := range t.names {
		if !gpuName.MatchString(name) {
			continue
		}
		if want := "GPU" + strconv.Itoa(i); !strings.EqualFold(name, want) || i != t.gpus {
			return fmt.Errorf("column %d is %.20s, but the header must start with GPU0, GPU1, ... in order", i+1, name)
		}
		t.gpus++
	}
	switch nics := len(t.names) - t.gpus; {
	case t.gpus == 0:
		return errors.New("the header names no GPU")
	case t.gpus > MaxGPUs:
		return fmt.Errorf("the header names %d GPUs, and the limit is %d", t.gpus, MaxGPUs)
	case nics > maxNICs:
		return fmt.Errorf("the header names %d network cards, and the limit is %d", nics, maxNICs)
	}
	t.rows = make([]row, len(t.names))
	return nil
}

func (t *table) readRow(line, d int, words []string) error {
	name, n := t.names[d], len(t.names)
	if t.rows[d].line != 0 {
		return fmt.Errorf("a second row for %s follows the one on line %d; give the output of one machine, once", name, t.rows[d].line)
	}
	r := row{line: line}
	for _, word := range words {
		c, ok := parseCell(word)
		if !ok {
			break
		}
		r.cells = append(r.cells, c)
	}
	r.notes = words[len(r.cells):]
	switch got := len(r.cells); {
	case got < n && len(r.notes) > 0 && linksAndCPUs.MatchString(r.notes[0]):
		return fmt.Errorf("%s has %.20q, where a count of NVLinks has run into the list of CPUs: put a space between them", name, r.notes[0])
	case got < n && len(r.notes) > 0 && !strings.ContainsAny(r.notes[0][:1], "0123456789"):
		return fmt.Errorf("%s has %.20q in the column %s; expected X, NV1, NV2, ..., PIX, PXB, PHB, NODE or SYS, as nvidia-smi topo -m prints",
			name, r.notes[0], t.names[got])
	case got < n:
		return fmt.Errorf("the row of %s is cut off: it has %d cells, and the header names %d devices", name, got, n)
	case got > n:
		return fmt.Errorf("the row of %s has %d cells, but the header names only %d devices", name, got, n)
	}
	for j, c := range r.cells {
		switch {
		case j == d && c != cell{}:
			return fmt.Errorf("%s has %s in its own column, where X belongs", name, c)
		case j != d && c == cell{}:
			return fmt.Errorf("%s has X in the column %s; X belongs only in its own", name, t.names[j])
		case c.links > 0 && max(j, d) >= t.gpus:
			return fmt.Errorf("%s has %s in the column %s, but only GPUs have NVLinks", name, c, t.names[j])
		}
	}
	t.rows[d] = r
	return nil
}

// check looks for missing rows and for rows that disagree. The matrix ends on the given line.
func (t *table) check(end int) error {
	// The cards' rows only repeat their columns, and people often leave all of them out.
	needed := t.gpus
	if slices.ContainsFunc(t.rows[t.gpus:], func(r row) bool { return r.line != 0 }) {
		needed = len(t.rows)
	}
	for i, r := range t.rows[:needed] {
		if r.line == 0 {
			return lineError(end, "the table is cut off or incomplete: the header names %s, which has no row", t.names[i])
		}
		for j, other := range t.rows[:min(i, t.gpus)] {
			if r.cells[j] != other.cells[i] {
				return lineError(r.line, "the table is not symmetric: %s to %s is %s, but %s to %s on line %d is %s",
					t.names[i], t.names[j], r.cells[j], t.names[j], t.names[i], other.line, other.cells[i])
			}
		}
	}
	return t.checkNotes()
}

// checkNotes looks for a row that lacks the NUMA affinity which another has.
func (t *table) checkNotes() error {
	full := slices.IndexFunc(t.rows[:t.gpus], func(r row) bool { return len(r.notes) >= len(t.notes) })
	if full < 0 || t.note(full, noteNUMA) == "" {
		return nil
	}
	for g, r := range t.rows[:t.gpus] {
		if len(r.notes) < len(t.notes) && t.note(g, noteNUMA) == "" && (len(r.notes) == 0 || r.notes[0] != "N/A") {
			return lineError(r.line, "the row of %s is cut off before its NUMA affinity, or that has run into the list of CPUs", t.names[g])
		}
	}
	return nil
}

// note returns what a GPU has in one of the columns after the matrix, or "".
func (t *table) note(gpu int, name string) string {
	notes := t.rows[gpu].notes
	// A GPU near none of the caller's CPUs has an empty CPU list, and its other notes move up.
	if len(notes) > 0 && len(notes) == len(t.notes)-1 && t.notes[0] == noteCPUs {
		if _, err := strconv.Atoi(notes[0]); err == nil {
			notes = append([]string{""}, notes...)
		}
	}
	if at := slices.Index(t.notes, name); at >= 0 && at < len(notes) && !strings.EqualFold(notes[at], "N/A") {
		return notes[at]
	}
	return ""
}
