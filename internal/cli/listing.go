package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/cli-runtime/pkg/printers"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// listing has the flags of a command that prints a table of the cluster's state.
type listing struct {
	format
	wide, watch bool
	// local is set if only the names of the caller's namespace are shown.
	local bool
}

func (l *listing) addFlags(cmd *cobra.Command) {
	l.addOutputFlag(cmd)
	cmd.Flags().BoolVarP(&l.watch, "watch", "w", false, "print again whenever something changes")
}

func (l *listing) addOutputFlag(cmd *cobra.Command) {
	cmd.Flags().VarP(l, "output", "o", "print json, yaml, or a wide table")
	completeFlag(cmd, "output", "json", "yaml", "wide")
}

// acceptAllNamespaces lets a list of things that have no namespace take -A, as kubectl get nodes does.
func acceptAllNamespaces(cmd *cobra.Command) {
	cmd.Flags().BoolP("all-namespaces", "A", false, "changes nothing, since the list is always of the whole cluster")
}

// expiry is the part of a listing's JSON that tells of a scheduler that has stopped reporting. It is
// empty until then, so that the scheduler's renewals are no change to a watch.
type expiry struct {
	Outdated   bool      `json:"outdated,omitempty"`
	LastReport time.Time `json:"lastReport,omitzero"`
}

// warnIfOutdated begins a page with the notice that the queue has expired, if it has.
func warnIfOutdated(p *page, s *view.Snapshot) expiry {
	notice := s.Outdated()
	if notice == "" {
		return expiry{}
	}
	p.paragraph(inkRed, "Out of date: ", notice)
	p.add(inkPlain, "")
	return expiry{true, s.Queue.Updated.UTC()}
}

func (l *listing) Set(value string) error {
	l.format, l.wide = "", strings.EqualFold(strings.TrimSpace(value), "wide")
	if l.wide {
		return nil
	}
	if err := l.format.Set(value); err != nil {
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
	reach := c.reach()
	if l.local {
		reach = view.Reach{Namespaces: []string{c.namespace}, Only: true}
	}
	if l.watch {
		live, err := view.Watch(cmd.Context(), c.api, reach, sources...)
		if err != nil {
			return err
		}
		return l.follow(cmd, live.After, describe)
	}
	s, err := view.Read(cmd.Context(), c.api, sources...)
	if err == nil && slices.Contains(sources, view.Queue) {
		err = s.Join(cmd.Context(), c.api, reach)
	}
	if err != nil {
		return err
	}
	a, err := describe(s)
	if err != nil {
		return err
	}
	return a.print(cmd, l.format)
}

// follow redraws a terminal in place. Elsewhere it prints one answer after another, and only when
// more than the ages has changed. It also looks when nothing has happened, since a view may expire.
func (l *listing) follow(cmd *cobra.Command, after func(context.Context, uint64) (*view.Snapshot, uint64), describe func(*view.Snapshot) (*answer, error)) error {
	out := cmd.OutOrStdout()
	coloured := printers.AllowsColorOutput(out)
	redraws := coloured && l.format == ""
	var version uint64
	var last, trouble, between string
	for ; cmd.Context().Err() == nil; time.Sleep(250 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
		var s *view.Snapshot
		s, version = after(ctx, version)
		cancel()
		a, err := describe(s)
		if s.Err() != nil {
			err = s.Err()
			// Like kubectl, give up only if the very first read fails. A queue may be published later.
			if trouble == "" && last == "" && s.Problems[0].Cause != view.Unpublished {
				return err
			}
		}
		if err != nil {
			if err.Error() != trouble {
				cmd.PrintErrln("Still watching, but", printable(err.Error()))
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
		a.section(a.notes)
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

// endsAt says when a running gang has said that it ends.
func endsAt(now time.Time, g *v1alpha1.RunningGang) string {
	switch {
	case g.Ends == nil:
		return "unknown"
	case g.Ends.After(now):
		return explain.Distance(g.Ends.Sub(now))
	}
	return ageAt(now, g.Ends.Time) + " overdue"
}

// unnamedNote tells what stands for the jobs that the caller may not read.
const unnamedNote = "A name like other-3f2a1b9c stands for a job of a namespace that was not read. If you may read it, add --names-from NAMESPACE."

// completeFrom completes an argument with names from the cluster.
func completeFrom(c *cluster, source view.Source, names func(s *view.Snapshot, args []string) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), 5*time.Second)
		defer cancel()
		if err := c.connect(cmd, args); err == nil {
			if s, err := view.Read(ctx, c.api, source); err == nil {
				if source == view.Queue {
					// Without the names, nodes still complete.
					_ = s.Join(ctx, c.api, view.Reach{Namespaces: []string{c.namespace}, Only: true})
				}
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
