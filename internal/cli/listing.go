package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/cli-runtime/pkg/printers"

	"gangline.dev/gangline/internal/cli/view"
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

// page is text for a person, with a colour for each line.
type page struct{ lines, inks []string }

func (p *page) add(ink string, lines ...string) {
	for _, line := range lines {
		p.lines, p.inks = append(p.lines, line), append(p.inks, ink)
	}
}

// paragraph folds a text under an indent.
func (p *page) paragraph(ink, indent, text string) {
	line := indent
	for word := range strings.FieldsSeq(text) {
		if len(line)+len(word) > paragraphWidth && strings.TrimSpace(line) != "" {
			p.add(ink, line)
			line = strings.Repeat(" ", len(indent))
		}
		line += word + " "
	}
	p.add(ink, line)
}

// table adds aligned rows. Inks, if given, has a colour for each row after the first.
func (p *page) table(indent string, rows [][]string, inks ...string) {
	for i, line := range aligned(indent, rows) {
		if i > 0 && i <= len(inks) {
			p.add(inks[i-1], line)
		} else {
			p.add(inkPlain, line)
		}
	}
}

func (p *page) text(coloured bool) string {
	var b strings.Builder
	for i, line := range p.lines {
		if line = linesOf([]string{line}); coloured && p.inks[i] != inkPlain {
			line = "\x1b[" + p.inks[i] + "m" + strings.TrimSuffix(line, "\n") + "\x1b[0m\n"
		}
		b.WriteString(line)
	}
	return b.String()
}

// answer is what a command has found out, for programs and for people.
type answer struct {
	value any
	page
}

func (a *answer) render(output format, coloured bool) (string, error) {
	if output == "" {
		return a.text(coloured), nil
	}
	var b bytes.Buffer
	err := output.print(&b, a.value)
	return b.String(), err
}

func (a *answer) print(w io.Writer, output format) error {
	text, err := a.render(output, printers.AllowsColorOutput(w))
	if err == nil {
		_, err = io.WriteString(w, text)
	}
	return err
}

// listing has the flags of a command that prints a table of the cluster's state.
type listing struct {
	format
	wide, watch bool
}

func (l *listing) addFlags(cmd *cobra.Command) {
	cmd.Flags().VarP(l, "output", "o", "print json, yaml, or a wide table")
	cmd.Flags().BoolVarP(&l.watch, "watch", "w", false, "print again whenever something changes")
	completeFlag(cmd, "output", "json", "yaml", "wide")
}

func (l *listing) Set(value string) error {
	if l.wide = strings.EqualFold(strings.TrimSpace(value), "wide"); l.wide {
		l.format = ""
	} else if l.format.Set(value) != nil {
		return errors.New("expected json, yaml or wide")
	}
	return nil
}

func completeFlag(cmd *cobra.Command, flag string, values ...string) {
	// This fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
}

// run prints what describe makes of the sources: once, or with --watch at each change.
func (l *listing) run(cmd *cobra.Command, c *cluster, describe func(*view.Snapshot) (*answer, error), sources ...view.Source) error {
	api, err := c.watchingClient(nil)
	if err != nil {
		return err
	}
	if l.watch {
		live, err := view.Watch(cmd.Context(), api, sources...)
		if err != nil {
			return err
		}
		return l.follow(cmd, live, describe)
	}
	s, err := view.Read(cmd.Context(), api, sources...)
	if err != nil {
		return err
	}
	a, err := describe(s)
	if err != nil {
		return err
	}
	return a.print(cmd.OutOrStdout(), l.format)
}

// follow redraws a terminal in place. Elsewhere it prints one answer after another, and only when
// more than the ages has changed.
func (l *listing) follow(cmd *cobra.Command, live *view.Live, describe func(*view.Snapshot) (*answer, error)) error {
	out := cmd.OutOrStdout()
	coloured := printers.AllowsColorOutput(out)
	redraws := coloured && l.format == ""
	var version uint64
	var last, trouble, between string
	for ; cmd.Context().Err() == nil; time.Sleep(250 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
		var s *view.Snapshot
		s, version = live.After(ctx, version)
		cancel()
		a, err := describe(s)
		if s.Err() != nil {
			// Like kubectl, it gives up only on what is wrong from the start, and will stay so.
			if err = s.Err(); trouble == "" && last == "" && s.Problems[0].Cause != view.Unpublished {
				return err
			}
		}
		if err != nil {
			if err.Error() != trouble {
				cmd.PrintErr(linesOf([]string{"Still watching, but " + err.Error()}))
			}
			trouble, last = err.Error(), ""
			continue
		}
		content, err := a.render("json", false)
		if err != nil {
			return err
		}
		if content == last && !redraws {
			continue
		}
		text, err := a.render(l.format, coloured)
		if redraws {
			between = "\x1b[H\x1b[2J"
		}
		if err == nil {
			_, err = fmt.Fprint(out, between, text)
		}
		if err != nil {
			return err
		}
		last, trouble, between = content, "", map[format]string{"": "\n", "yaml": "---\n"}[l.format]
	}
	return nil
}

// ageAt writes a time since as kubectl does.
func ageAt(now, since time.Time) string {
	if since.IsZero() {
		return "-"
	}
	return duration.HumanDuration(max(0, now.Sub(since)))
}

// completeFrom completes an argument with names from the cluster.
func completeFrom(c *cluster, source view.Source, names func(s *view.Snapshot, args []string) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), 5*time.Second)
		defer cancel()
		if api, err := c.client(); err == nil {
			if s, err := view.Read(ctx, api, source); err == nil {
				return names(s, args), cobra.ShellCompDirectiveNoFileComp
			}
		}
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
}

func completeNodes(c *cluster) cobra.CompletionFunc {
	return completeFrom(c, view.Queue, func(s *view.Snapshot, _ []string) (names []string) {
		for _, n := range s.Queue.Nodes {
			names = append(names, n.Name)
		}
		return names
	})
}
