package trace

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"
)

// phillyLog matches the start of a JSON list of objects.
var phillyLog = regexp.MustCompile(`^\s*\[\s*[{\]]`)

// phillyJob is an entry of the file cluster_job_log in Microsoft's Philly trace.
type phillyJob struct {
	Submitted string `json:"submitted_time"`
	User      string `json:"user"`
	VC        string `json:"vc"`
	Attempts  []struct {
		Start  string `json:"start_time"`
		End    string `json:"end_time"`
		Detail []struct {
			GPUs []string `json:"gpus"`
		} `json:"detail"`
	} `json:"attempts"`
}

func readPhilly(text string, format TimeFormat, into *collector) error {
	decoder, clock := json.NewDecoder(strings.NewReader(text)), newTimes(format, ',')
	_, _ = decoder.Token() // The text starts with a bracket.
	for entry := 1; decoder.More(); entry++ {
		var job phillyJob
		err := decoder.Decode(&job)
		if err == nil {
			err = job.addTo(into, clock)
		}
		if err != nil {
			return fmt.Errorf("entry %d: %w", entry, err)
		}
	}
	if _, err := decoder.Token(); err != nil {
		return errors.New("it is cut off: its JSON list is not closed")
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("something follows its JSON list")
	}
	return nil
}

// addTo makes one job of all attempts: it runs for as long as they did together, on the most GPUs that
// any of them had.
func (p *phillyJob) addTo(into *collector, clock *times) error {
	if p.Submitted == "" {
		return errors.New("it has no submitted_time: the only JSON that can be read is Philly's cluster_job_log")
	}
	var first error
	read := func(field, value string) time.Time {
		at, err := clock.parse(value)
		if err != nil && first == nil {
			first = fmt.Errorf("%s is %s: %w", field, quote(value), err)
		}
		return at
	}
	job := Job{Submitted: read("submitted_time", p.Submitted), Pods: 1, User: cmp.Or(p.User, p.VC)}
	timed := false
	for _, a := range p.Attempts {
		gpus := 0
		for _, server := range a.Detail {
			gpus += len(server.GPUs)
		}
		job.GPUs = max(job.GPUs, gpus)
		if absent(a.Start) || absent(a.End) {
			continue
		}
		if ran := read("end_time", a.End).Sub(read("start_time", a.Start)); ran >= 0 {
			job.Duration, timed = job.Duration+min(ran, maxDuration+1), true
		}
		if job.Duration > maxDuration || job.GPUs > maxJobGPUs {
			return cmp.Or(first, fmt.Errorf("it is past the limits of ten years and %d GPUs", maxJobGPUs))
		}
	}
	switch skipped := &into.trace.Skipped; {
	case first != nil:
		return first
	case len(p.Attempts) == 0:
		skipped.NeverRan++
	case job.GPUs == 0:
		skipped.NoGPUs++
	case !timed || absent(p.Attempts[len(p.Attempts)-1].End):
		skipped.NoRuntime++
	default:
		err := into.add(job)
		if errors.Is(err, errFarOff) {
			return fmt.Errorf("submitted_time is %s: %w", quote(p.Submitted), err)
		}
		return err
	}
	return nil
}
