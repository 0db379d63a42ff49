package cli

import (
	"encoding/csv"
	"errors"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
)

// sheetOutput is the value of -o for a command that can also print CSV.
type sheetOutput struct {
	listing listing
	csv     bool
}

func (o *sheetOutput) addFlag(cmd *cobra.Command) {
	cmd.Flags().VarP(o, "output", "o", "print json, yaml, csv, or a wide table")
	completeFlag(cmd, "output", "json", "yaml", "csv", "wide")
}

func (o *sheetOutput) String() string { return o.listing.String() }
func (o *sheetOutput) Type() string   { return o.listing.Type() }

func (o *sheetOutput) Set(value string) error {
	o.csv = strings.EqualFold(strings.TrimSpace(value), "csv")
	if !o.csv && o.listing.Set(value) != nil {
		return errors.New("expected json, yaml, csv or wide")
	}
	return nil
}

// print prints an answer, or for CSV a sheet whose first row has the names of the columns.
func (o *sheetOutput) print(cmd *cobra.Command, a *answer, sheet func() [][]string) error {
	if !o.csv {
		return a.print(cmd, o.listing.format)
	}
	rows := sheet()
	for _, row := range rows {
		for i, cell := range row {
			row[i] = inert(cell)
		}
	}
	err := csv.NewWriter(cmd.OutOrStdout()).WriteAll(rows)
	printNotes(cmd, a.notes)
	return err
}

// formula finds what a spreadsheet would work out. One that splits lines at semicolons begins a cell after each.
var formula = regexp.MustCompile(`(^|;)([\pZ\p{Cf}"]*[-=+@－＝＋＠])`)

// number is a cell that is safe although it may begin with a minus.
var number = regexp.MustCompile(`^-\d+$`)

// inert makes a cell plain text on one line, with an apostrophe before anything like a formula.
func inert(cell string) string {
	if number.MatchString(cell) {
		return cell
	}
	return formula.ReplaceAllString(printable(cell), "$1'$2")
}
