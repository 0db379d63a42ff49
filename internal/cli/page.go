package cli

import (
	"encoding/json"
	"fmt"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/mitchellh/go-wordwrap"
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

// aligned returns a line for each row.
func aligned(indent string, rows [][]string) []string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		line := indent
		for _, cell := range row {
			line += printable(cell) + "\t"
		}
		_, _ = fmt.Fprintln(table, line) // Writing to a strings.Builder cannot fail.
	}
	_ = table.Flush()
	return strings.Split(text.String(), "\n")[:len(rows)]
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
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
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
	switch output {
	case "":
		return a.text(coloured), nil
	case "yaml":
		data, err := yaml.Marshal(a.value)
		return string(data), err
	}
	data, err := json.MarshalIndent(a.value, "", "  ")
	return string(data) + "\n", err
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
