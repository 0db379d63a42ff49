package cli

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/spf13/cobra"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// historyFilter has the arguments of history that choose jobs. A job must pass them all, and one value of each list.
type historyFilter struct {
	names, owners, phases, reasons, nodes []string
	since, until                          moment
	last                                  int
}

func (f *historyFilter) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	// A user's name may have commas.
	flags.StringArrayVar(&f.owners, "owner", nil, "only the jobs that were charged to this user; may be repeated")
	flags.StringSliceVar(&f.phases, "phase", nil, "only the jobs that ended as Succeeded, or as Failed")
	flags.StringSliceVar(&f.reasons, "reason", nil, "only the jobs that failed for one of these reasons, such as Deleted")
	flags.StringSliceVar(&f.nodes, "node", nil, "only the jobs whose last run was on one of these nodes")
	flags.Var(&f.since, "since", "only the jobs that ended from this time on: an age like 36h or 7d, a day, or an RFC 3339 time")
	flags.Var(&f.until, "until", "only the jobs that ended up to this time, in the same forms")
	flags.IntVar(&f.last, "last", 0, "only so many of the latest jobs; 0 lists all")
	completeFlag(cmd, "phase", string(v1alpha1.GangSucceeded), string(v1alpha1.GangFailed))
}

func (f *historyFilter) check(now time.Time) error {
	for _, pattern := range f.names {
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("%q is neither a name nor a pattern like 'bert-*'", pattern)
		}
	}
	for _, phase := range f.phases {
		if !anyFold([]string{string(v1alpha1.GangSucceeded), string(v1alpha1.GangFailed)}, phase) {
			return fmt.Errorf("--phase is %q: a job ends as Succeeded or Failed, and queue --running lists the others", phase)
		}
	}
	switch {
	case f.last < 0:
		return fmt.Errorf("--last is %d: use a number above 0, or 0 for all", f.last)
	case f.since.text != "" && f.until.text != "" && f.since.first(now).After(f.until.last(now)):
		return fmt.Errorf("--since %s is later than --until %s", f.since.text, f.until.text)
	}
	return nil
}

// anyFold is true for an empty list too.
func anyFold(list []string, text string) bool {
	return len(list) == 0 || slices.ContainsFunc(list, func(s string) bool { return strings.EqualFold(s, text) })
}

func (f *historyFilter) passes(j *endedJob, now time.Time) bool {
	named := func(pattern string) bool {
		// The patterns have been checked.
		matches, _ := path.Match(pattern, j.Name)
		return matches || pattern == j.Record
	}
	return (len(f.names) == 0 || slices.ContainsFunc(f.names, named)) &&
		(len(f.owners) == 0 || slices.Contains(f.owners, j.Owner)) &&
		(len(f.nodes) == 0 || slices.ContainsFunc(j.Nodes, func(node string) bool { return slices.Contains(f.nodes, node) })) &&
		anyFold(f.phases, string(j.Phase)) && anyFold(f.reasons, j.Reason) &&
		(f.since.text == "" || !j.Ended.Before(f.since.first(now))) && (f.until.text == "" || !j.Ended.After(f.until.last(now)))
}

// choose returns the jobs that pass, in the order in which they ended.
func (f *historyFilter) choose(jobs []endedJob, now time.Time) *historyListing {
	chosen := slices.DeleteFunc(append([]endedJob{}, jobs...), func(j endedJob) bool { return !f.passes(&j, now) })
	slices.SortFunc(chosen, func(a, b endedJob) int {
		return cmp.Or(a.Ended.Compare(b.Ended), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Record, b.Record))
	})
	omitted := max(0, len(chosen)-cmp.Or(f.last, len(chosen)))
	return &historyListing{Jobs: chosen[omitted:], Omitted: omitted}
}

// moment is the value of --since or --until: a time, a whole day in UTC, or else an age.
type moment struct {
	text        string
	at          time.Time
	length, age time.Duration
}

func (m *moment) String() string { return m.text }
func (m *moment) Type() string   { return "time" }

func (m *moment) Set(text string) error {
	if age, err := model.ParseDuration(text); err == nil {
		*m = moment{text: text, age: time.Duration(age)}
	} else if day, err := time.Parse(time.DateOnly, text); err == nil {
		*m = moment{text: text, at: day, length: 24*time.Hour - time.Nanosecond}
	} else if at, err := time.Parse(time.RFC3339, text); err == nil {
		*m = moment{text: text, at: at}
	} else {
		return errors.New("expected an age like 36h or 7d, a day like 2026-11-03, or a time like 2026-11-03T18:00:00Z")
	}
	return nil
}

func (m *moment) first(now time.Time) time.Time { return cmp.Or(m.at, now.Add(-m.age)) }
func (m *moment) last(now time.Time) time.Time  { return m.first(now).Add(m.length) }
