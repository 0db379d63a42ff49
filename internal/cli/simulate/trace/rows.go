package trace

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
)

// rowReader turns the rows of a table into jobs.
type rowReader struct {
	table *table
	times *times
	// lengths reads the durations, and counts the GPUs, instances and nodes.
	lengths, counts *numbers
	into            *collector
}

func readTable(text string, format TimeFormat, into *collector) error {
	if err := checkLines(text); err != nil {
		return err
	}
	t, err := findTable(text)
	if err != nil {
		return err
	}
	if t.fromSlurm() && !t.has(idColumn, userColumn, partitionColumn) {
		return fmt.Errorf("it has no column JobID, which tells a job from its steps: use %s", sacctCommand)
	}
	into.trace.FromStarts = !t.has(submitColumn)
	rr := &rowReader{table: t, times: newTimes(format, t.comma), lengths: newNumbers(t.comma), counts: newNumbers(t.comma), into: into}
	// Any row may show how the dates and numbers of the others are written.
	if err := t.rows(rr.learn); err != nil {
		return err
	}
	return t.rows(rr.read)
}

func (rr *rowReader) learn(r *row) error {
	for _, c := range []column{submitColumn, startColumn, endColumn} {
		rr.times.learn(r.cells[c])
	}
	rr.lengths.learn(r.cells[durationColumn])
	rr.counts.learn(r.cells[gpusColumn])
	rr.counts.learn(r.cells[percentColumn])
	return nil
}

// read adds a row's job to the trace, or counts why it has none.
func (rr *rowReader) read(r *row) error {
	t, skipped := rr.table, &rr.into.trace.Skipped
	switch {
	case t.isStep(r):
		skipped.Steps++
		return nil
	case rr.neverRan(r):
		skipped.NeverRan++
		return nil
	}
	job, err := rr.gpus(r)
	switch {
	case err != nil:
		return err
	case job.Size() == 0 && hasSlices(r):
		skipped.UnknownShare++
		return nil
	case job.Size() == 0:
		skipped.NoGPUs++
		return nil
	}
	submitted := submitColumn
	if !t.has(submitColumn) {
		submitted = startColumn
	}
	job.Submitted, err = rr.time(r, submitted)
	if err != nil {
		return err
	}
	job.Duration, err = rr.runtime(r, job.Submitted)
	if err != nil {
		return err
	}
	if job.Duration < 0 {
		skipped.NoRuntime++
		return nil
	}
	job.User = cmp.Or(r.cells[userColumn], r.cells[accountColumn])
	if r.cells[userColumn] != "" {
		job.Group = r.cells[accountColumn]
	}
	if err = rr.into.add(job); errors.Is(err, errFarOff) {
		return t.bad(r, submitted, err)
	}
	return err
}

func (rr *rowReader) neverRan(r *row) bool {
	t, state := rr.table, strings.ToUpper(r.cells[stateColumn])
	switch {
	case state == "PENDING" || state == "WAITING":
		return true
	case t.has(startColumn) && absent(r.cells[startColumn]):
		return true
	case t.has(allocTRESColumn) && r.cells[allocTRESColumn] == "":
		return true
	case strings.HasPrefix(state, "CANCELLED"):
		// Some versions of Slurm let a job that is cancelled in the queue start and end at that moment.
		length, err := rr.lengths.duration(r.cells[durationColumn])
		return err == nil && length == 0 || t.has(startColumn) && r.cells[startColumn] == r.cells[endColumn]
	}
	return false
}

func (rr *rowReader) time(r *row, c column) (time.Time, error) {
	at, err := rr.times.parse(r.cells[c])
	if err != nil {
		return at, rr.table.bad(r, c, err)
	}
	return at, nil
}

// runtime is negative if the row does not tell how long its job ran.
func (rr *rowReader) runtime(r *row, submitted time.Time) (time.Duration, error) {
	stated := !absent(r.cells[durationColumn])
	between, end, err := rr.startToEnd(r)
	if !stated {
		return between, err
	}
	length, err := rr.lengths.duration(r.cells[durationColumn])
	if err != nil {
		return 0, rr.table.bad(r, durationColumn, err)
	}
	// Acme's Kalos trace counts the time in the queue as part of the duration.
	if between >= 0 && length == end.Sub(submitted) {
		return min(between, length), nil
	}
	return length, nil
}

// startToEnd returns a negative time if the start or the end is absent or cannot be read.
func (rr *rowReader) startToEnd(r *row) (between time.Duration, end time.Time, err error) {
	if absent(r.cells[startColumn]) || absent(r.cells[endColumn]) {
		return -1, end, nil
	}
	start, startErr := rr.time(r, startColumn)
	end, err = rr.time(r, endColumn)
	if err = cmp.Or(startErr, err); err != nil {
		return -1, end, err
	}
	if end.Sub(start) > maxDuration {
		return -1, end, rr.table.bad(r, endColumn, errors.New("that is over ten years after the start"))
	}
	return end.Sub(start), end, nil
}

// count reads a cell that holds a number from 0 to maxJobGPUs. One that is absent is 0.
func (rr *rowReader) count(r *row, c column) (float64, error) {
	if absent(r.cells[c]) {
		return 0, nil
	}
	n, err := rr.counts.parse(r.cells[c])
	if errors.Is(err, errEitherWay) {
		return 0, rr.table.bad(r, c, err)
	}
	if err != nil || n > maxJobGPUs {
		return 0, rr.table.bad(r, c, fmt.Errorf("use a number from 0 to %d", maxJobGPUs))
	}
	return n, nil
}

// gpus returns a job with only its GPUs and pods.
func (rr *rowReader) gpus(r *row) (Job, error) {
	t := rr.table
	if !t.has(gpusColumn, percentColumn) {
		return t.slurmGPUs(r)
	}
	total, totalErr := rr.count(r, gpusColumn)
	milli, milliErr := rr.count(r, milliColumn)
	percent, percentErr := rr.count(r, percentColumn)
	instances, instancesErr := rr.count(r, instancesColumn)
	if err := cmp.Or(totalErr, milliErr, percentErr, instancesErr); err != nil {
		return Job{}, err
	}
	pods := max(1, int(instances))
	switch {
	case !t.has(gpusColumn):
		return podsOf(r, pods, percent/100)
	case total == 1 && milli > 0 && milli < 1000:
		return podsOf(r, 1, milli/1000)
	case t.has(instancesColumn) || total < 1:
		return podsOf(r, pods, total/float64(pods))
	case total != math.Trunc(total):
		return Job{}, t.bad(r, gpusColumn, errors.New("use a whole number, or a fraction below 1 for a share of one GPU"))
	}
	return overNodes(int(total), slurmCount(r.cells[nodesColumn])), nil
}

// podsOf returns a job of equal pods. A pod that has more than one GPU has whole ones.
func podsOf(r *row, pods int, each float64) (Job, error) {
	milli := int(math.Round(each * 1000))
	switch whole := (milli + 999) / 1000; {
	case each == 0:
		return Job{}, nil
	case milli < 1000:
		return Job{Share: max(1, milli), Pods: pods}, nil
	case whole*pods > maxJobGPUs:
		return Job{}, fmt.Errorf("line %d: the job has more than the limit of %d GPUs", r.line, maxJobGPUs)
	default:
		return Job{GPUs: whole * pods, Pods: pods}, nil
	}
}

// overNodes returns a job with a pod for each of the nodes that can have had a GPU.
func overNodes(gpus, nodes int) Job { return Job{GPUs: gpus, Pods: max(1, min(gpus, nodes))} }
