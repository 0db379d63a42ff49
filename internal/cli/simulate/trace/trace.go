// Package trace reads the jobs of a cluster's history from a table or from Philly's JSON log. It does
// no I/O, and knows nothing of how the jobs are replayed.
package trace

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"gangline.dev/gangline/pkg/quota"
)

// The limits of a trace. The four clusters of Helios have 3.4 million rows in 343 MB.
const (
	// MaxMiB is for the caller to enforce, as it reads the file.
	MaxMiB     = 512
	maxJobs    = 5_000_000
	maxJobGPUs = 1_000_000
	// maxSpan keeps sums of times far from the 292 years that a Duration holds.
	maxSpan = 50 * 365 * 24 * time.Hour
)

// soleUser owns the jobs that name nobody.
const soleUser = "(none)"

// Job is one job that used GPUs.
type Job struct {
	Submitted time.Time
	Duration  time.Duration
	// GPUs counts the whole GPUs of all its pods. It is 0 for a job of shares.
	GPUs int
	// Share is the thousandths of a GPU that each pod has, from 1 to 999, or else 0.
	Share int
	// Pods is 1 if the trace does not tell. It is at most GPUs, if there are any.
	Pods int
	User string
	// Group is the account that the job ran under, if the trace has that beside its user.
	Group string
}

// Size returns the job's GPUs, with a share as its fraction of one.
func (j *Job) Size() float64 { return float64(j.GPUs) + float64(j.Share*j.Pods)/1000 }

// Owner returns whom quotas see in the job.
func (j *Job) Owner() quota.User {
	if j.Group == "" {
		return quota.User{Name: j.User}
	}
	return quota.User{Name: j.User, Groups: []string{j.Group}}
}

// Skipped counts the rows that are not replayed, by their cause.
type Skipped struct {
	// Steps are the rows that Slurm adds for the parts of a job.
	Steps    int `json:"steps"`
	NeverRan int `json:"neverRan"`
	NoGPUs   int `json:"noGPUs"`
	// UnknownShare counts Slurm's shards and MPS slices, whose size only the cluster's settings tell.
	UnknownShare int `json:"unknownShare"`
	// NoRuntime counts the jobs that had not ended, or whose end is recorded before their start.
	NoRuntime int `json:"noRuntime"`
}

// String lists the counts that are not zero.
func (s Skipped) String() string {
	var parts []string
	for _, cause := range []struct {
		rows      int
		one, many string
	}{
		{s.Steps, "job step", "job steps"},
		{s.NeverRan, "job that never ran", "jobs that never ran"},
		{s.NoGPUs, "job without GPUs", "jobs without GPUs"},
		{s.UnknownShare, "job with a share of unknown size", "jobs with a share of unknown size"},
		{s.NoRuntime, "job with no known run time", "jobs with no known run time"},
	} {
		if cause.rows == 1 {
			parts = append(parts, "1 "+cause.one)
		} else if cause.rows > 1 {
			parts = append(parts, strconv.Itoa(cause.rows)+" "+cause.many)
		}
	}
	return strings.Join(parts, ", ")
}

// Trace is what a file holds.
type Trace struct {
	// Jobs has at least one job, and is in the order of submission.
	Jobs    []Job
	Skipped Skipped
	// FromStarts is true if the file does not tell when the jobs were submitted. Their starts stand in.
	FromStarts bool
}

// Read reads a trace whose lines end in "\n". An error names the line or the entry, and the cause.
func Read(text string, format TimeFormat) (*Trace, error) {
	c := &collector{users: map[string]string{}}
	read := readTable
	if phillyLog.MatchString(text) {
		read = readPhilly
	}
	switch err := read(text, format, c); {
	case err != nil:
		return nil, err
	case len(c.trace.Jobs) > 0:
	case c.trace.Skipped == Skipped{}:
		return nil, errors.New("it has no jobs")
	default:
		return nil, fmt.Errorf("it has no jobs to replay, only %s", c.trace.Skipped)
	}
	slices.SortStableFunc(c.trace.Jobs, func(a, b Job) int { return a.Submitted.Compare(b.Submitted) })
	return &c.trace, nil
}

// collector builds a trace within the limits.
type collector struct {
	trace       Trace
	first, last time.Time
	// users has one copy of each name, so that no job keeps its whole row in memory.
	users map[string]string
}

var errFarOff = errors.New("that is over 50 years from another job's")

func (c *collector) add(job Job) error {
	if len(c.trace.Jobs) == 0 || job.Submitted.Before(c.first) {
		c.first = job.Submitted
	}
	if len(c.trace.Jobs) == 0 || job.Submitted.After(c.last) {
		c.last = job.Submitted
	}
	switch {
	case c.last.Sub(c.first) > maxSpan:
		return errFarOff
	case len(c.trace.Jobs) == maxJobs:
		return fmt.Errorf("it has more than the limit of %d jobs with GPUs", maxJobs)
	}
	job.User, job.Group = c.intern(cmp.Or(job.User, soleUser)), c.intern(job.Group)
	c.trace.Jobs = append(c.trace.Jobs, job)
	return nil
}

// intern returns one copy of a name, which does not keep its row in memory.
func (c *collector) intern(name string) string {
	if _, known := c.users[name]; !known {
		name = strings.Clone(name)
		c.users[name] = name
	}
	return c.users[name]
}

// absent reports whether a value is one of the ways in which exports write that there is none.
func absent(value string) bool {
	return slices.ContainsFunc([]string{"", "unknown", "none", "invalid", "nan", "nat", "null", "(null)", "n/a"},
		func(word string) bool { return len(word) == len(value) && strings.EqualFold(word, value) })
}

func quote(text string) string {
	const most = 60
	if runes := []rune(text[:min(len(text), 5*most)]); len(runes) > most {
		text = string(runes[:most]) + "..."
	}
	return strconv.Quote(text)
}
