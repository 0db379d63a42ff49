package topology

import (
	"encoding/csv"
	"regexp"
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

// cellsOf splits a line at spaces, and at the marks of Markdown and spreadsheet tables.
func cellsOf(line string) []string {
	if commaSeparated.MatchString(line) {
		r := csv.NewReader(strings.NewReader(line))
		r.LazyQuotes, r.TrimLeadingSpace = true, true
		if fields, err := r.Read(); err == nil {
			line = strings.Join(fields, " ")
		}
	}
	return strings.FieldsFunc(line, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune("|;\"`*", r) })
}
