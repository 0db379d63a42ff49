package topology

import (
	"encoding/csv"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// escapeCode matches terminal colours, also after a clipboard or a log has lost or spelt out the ESC.
var escapeCode = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]|(?:\^\[|\\e|\\033|\\x1b|\\u001b|\x{241b}|\x{fffd})?\[[0-9;]+m`)

// plainLines splits a text into lines without colours, zero-width spaces and Markdown's escapes.
func plainLines(text string) []string {
	text = escapeCode.ReplaceAllString(text, "")
	return strings.Split(strings.NewReplacer("\u200b", "", `\_`, "_").Replace(text), "\n")
}

// commaSeparated matches a row or header that a spreadsheet saved. Elsewhere commas belong to CPU lists.
var commaSeparated = regexp.MustCompile(`[A-Za-z]\w*[" ]*,[" ]*[A-Za-z]`)

// cellsOf splits a line at spaces, at the marks of Markdown and spreadsheet tables, and where cells
// have run together.
func cellsOf(line string) (cells []string) {
	if commaSeparated.MatchString(line) {
		r := csv.NewReader(strings.NewReader(line))
		r.LazyQuotes, r.TrimLeadingSpace = true, true
		if fields, err := r.Read(); err == nil {
			line = strings.Join(fields, " ")
		}
	}
	for word := range strings.FieldsFuncSeq(line, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune("|;\"`*", r) }) {
		cells = append(cells, pullApart(word)...)
	}
	return cells
}

const cellPattern = `X|NV\d+|PIX|PXB|PHB|NODE|SYS|SOC`

var (
	anyCell = regexp.MustCompile(cellPattern)
	// runTogether has the parts of a row in their order: its name, cells, a list of numbers and N/A.
	runTogether = regexp.MustCompile(`^((?:GPU|NIC|mlx\d_(?:bond_)?)\d+)?((?:` + cellPattern + `)*)(\d[\d,-]*)?(N/A)?$`)
	// linksAndCPUs is a word such as NV1864-127, which does not show where the links end and the CPUs begin.
	linksAndCPUs = regexp.MustCompile(`NV\d\d+[,-]`)
)

// pullApart splits a word whose tabs were lost. A terminal drops the tab at its right edge.
func pullApart(word string) []string {
	parts := runTogether.FindStringSubmatch(word)
	if parts == nil || linksAndCPUs.MatchString(word) {
		return []string{word}
	}
	words := slices.Concat(parts[1:2], anyCell.FindAllString(parts[2], -1), parts[3:])
	return slices.DeleteFunc(words, func(w string) bool { return w == "" })
}

var (
	// peerRow is a row of nvidia-smi topo -p2p, whose cells say whether two GPUs reach each other.
	peerRow = regexp.MustCompile(`(?i)(^| )GPU\d+ (X ?)?(OK|CNS|GNS|TNS|NS|DR|U)( ?(X|OK|CNS|GNS|TNS|NS|DR|U))*\b`)
	// pcieCommand is the end of a prompt's line that asks for the matrix without NVLinks.
	pcieCommand = regexp.MustCompile(`nvidia-smi topo (-mp|--matrix_pci)$`)
)

// dropOtherMatrices empties the lines of the matrices that look like that of topo -m, and are not. It
// returns the error for a text that has nothing else, or nil if it has none of them.
func dropOtherMatrices(cells [][]string) (other error) {
	header, withoutLinks := -1, false
	for i, words := range cells {
		line := strings.Join(words, " ")
		if strings.Contains(line, "nvidia-smi") {
			withoutLinks = pcieCommand.MatchString(line)
			continue
		}
		switch isRow := rowStart(words) >= 0; {
		case peerRow.MatchString(line):
			other = lineError(i+1, "this is the matrix of nvidia-smi topo -p2p, which shows no links: give that of nvidia-smi topo -m")
			if header >= 0 {
				cells[header], header = nil, -1
			}
			cells[i] = nil
		case withoutLinks && firstGPU.MatchString(line) && !isRow:
			other = lineError(i+1, "this is the output of nvidia-smi topo -mp, which leaves out the NVLinks: give that of nvidia-smi topo -m")
			cells[i] = nil
		case withoutLinks:
			cells[i] = nil
		case isRow:
			header = -1
		case firstGPU.MatchString(line):
			header = i
		}
	}
	return other
}
