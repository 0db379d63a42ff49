package cli

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode"

	"github.com/mitchellh/go-wordwrap"
	"github.com/rivo/uniseg"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/yaml"
)

// The colours of lines, as the terminal's codes.
const (
	inkPlain = ""
	inkBold  = "1"
	inkFaint = "2"
	inkRed   = "31"
	inkGreen = "32"
	inkAmber = "33"
)

// paragraphWidth is where long sentences are folded.
const paragraphWidth = 100

// page is text for a person. Whole lines are coloured, and only when it is printed, so colour
// never shifts a column.
type page struct{ lines, inks []string }

func (p *page) add(ink string, lines ...string) {
	for _, line := range lines {
		p.lines, p.inks = append(p.lines, line), append(p.inks, ink)
	}
}

// section adds lines after an empty one, if there are any.
func (p *page) section(lines []string) {
	if len(lines) > 0 {
		p.add(inkPlain, "")
		p.add(inkPlain, lines...)
	}
}

// paragraph folds a text. The prefix stands before the first line, and indents the others.
func (p *page) paragraph(ink, prefix, text string) {
	folded := wordwrap.WrapString(strings.Join(strings.Fields(text), " "), uint(paragraphWidth-len(prefix)))
	for line := range strings.SplitSeq(folded, "\n") {
		p.add(ink, prefix+line)
		prefix = strings.Repeat(" ", len(prefix))
	}
}

// table adds aligned rows. Inks, if given, has a colour for each row after the first.
func (p *page) table(indent string, rows [][]string, inks ...string) {
	first := len(p.lines)
	p.add(inkPlain, aligned(indent, rows)...)
	for i, ink := range inks {
		p.inks[first+1+i] = ink
	}
}

// aligned returns a line for each row. It goes by the columns of the terminal, of which a character
// may take two, or none.
func aligned(indent string, rows [][]string) []string {
	const gap = 2
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], uniseg.StringWidth(printable(cell)))
		}
	}
	lines := make([]string, len(rows))
	for at, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			cell = printable(cell)
			line.WriteString(cell + strings.Repeat(" ", widths[i]+gap-uniseg.StringWidth(cell)))
		}
		lines[at] = indent + line.String()
	}
	return lines
}

func (p *page) text(coloured bool) string {
	var b strings.Builder
	for i, line := range p.lines {
		line = printable(strings.TrimRight(line, " "))
		if coloured && p.inks[i] != inkPlain {
			line = "\x1b[" + p.inks[i] + "m" + line + "\x1b[0m"
		}
		b.WriteString(line + "\n")
	}
	return b.String()
}

// printable turns control characters into spaces, so that what others wrote in a file or an object
// can neither steer the terminal nor break a table.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if steers(r) {
			return ' '
		}
		return r
	}, text)
}

// steers also counts the characters that break a line or turn the direction of the rest of it.
func steers(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// escapedJSON escapes those characters that steer a terminal and that encoding/json leaves as they are.
func escapedJSON(data []byte) string {
	var b strings.Builder
	for _, r := range string(data) {
		if r != '\n' && steers(r) {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// ErrorText words an error for the terminal. It may repeat what another user put in an object.
func ErrorText(err error) string {
	var p page
	p.add(inkPlain, strings.Split("error: "+err.Error(), "\n")...)
	return p.text(false)
}

// answer is what a command has found out: a value for programs, and a page for people.
type answer struct {
	value any
	page
	// notes end the page. Beside JSON and YAML they go to standard error, so that programs can read the output.
	notes []string
}

func (a *answer) render(output format, coloured bool) (string, error) {
	if output == "" {
		return a.text(coloured), nil
	}
	data, err := json.MarshalIndent(a.value, "", "  ")
	text := escapedJSON(data) + "\n"
	if output == "json" || err != nil {
		return text, err
	}
	data, err = yaml.JSONToYAML([]byte(text))
	return string(data), err
}

func (a *answer) print(cmd *cobra.Command, output format) error {
	a.section(a.notes)
	text, err := a.render(output, printers.AllowsColorOutput(cmd.OutOrStdout()))
	if err == nil {
		_, err = fmt.Fprint(cmd.OutOrStdout(), text)
	}
	if output != "" {
		printNotes(cmd, a.notes)
	}
	return err
}

func printNotes(cmd *cobra.Command, notes []string) {
	for _, note := range notes {
		cmd.PrintErrln(printable(note))
	}
}
