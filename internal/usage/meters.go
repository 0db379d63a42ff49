package usage

import (
	"math"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// reportLasts is how long an agent's figures are taken to hold. A live agent renews them twice in that time.
const reportLasts = 10 * time.Minute

// report is what one node's GPUUsage tells of its pods.
type report struct {
	pods    map[types.UID]reading
	expires time.Time
}

// reading counts a pod's GPUs in a report, and those whose utilization is known. Percent adds that up.
type reading struct{ gpus, known, percent int64 }

// reportOf returns nil for a GPUUsage that is gone, too old, or tells of no pod.
func reportOf(u *v1alpha1.GPUUsage, now time.Time) *report {
	if u == nil || len(u.Status.Containers) == 0 || now.Sub(u.Status.MeasuredAt.Time) >= reportLasts {
		return nil
	}
	type podGPU struct {
		pod types.UID
		gpu int32
	}
	// Several containers of a pod may be on one GPU.
	percent, unknown := map[podGPU]int64{}, map[podGPU]bool{}
	for _, c := range u.Status.Containers {
		key, busy := podGPU{c.PodUID, c.GPU}, int64(0)
		if c.UtilizationPercent == nil {
			unknown[key] = true
		} else {
			busy = max(0, int64(*c.UtilizationPercent))
		}
		percent[key] = min(100, percent[key]+busy)
	}
	r := &report{pods: map[types.UID]reading{}, expires: earlier(u.Status.MeasuredAt.Time, now).Add(reportLasts)}
	for key, busy := range percent {
		sum := r.pods[key.pod]
		sum.gpus++
		if !unknown[key] {
			sum.known, sum.percent = sum.known+1, sum.percent+busy
		}
		r.pods[key.pod] = sum
	}
	return r
}

// rate is the thousandths of a GPU that are measured at some time, and those of them that are busy.
type rate struct{ measured, busy int64 }

// step is the rate from a Unix second on.
type step struct {
	from int64
	rate
}

// meter has the rates of one source's pods together, oldest first, back to the time that has been written.
type meter struct {
	owner quota.User
	steps []step
}

// meters tells how busy GPUs have been. Time for which it has no figures is not measured, and so neither busy nor idle.
type meters struct {
	// reports is keyed by node.
	reports  map[string]*report
	bySource map[source]*meter
}

func newMeters() meters { return meters{reports: map[string]*report{}, bySource: map[source]*meter{}} }

// rateOf takes a share to be busy while its pod's kernels run, whatever its size.
func (all meters) rateOf(p *pod) rate {
	r := all.reports[p.node]
	if r == nil {
		return rate{}
	}
	read, held := r.pods[p.UID], p.requests[quota.GPU]
	// A GPU that the report leaves out is not known.
	gpus := max(read.gpus, held/1000, 1)
	return rate{measured: held * read.known / gpus, busy: held * read.percent / (100 * gpus)}
}

// shift adds a pod's rate from now on, or with a sign of -1 takes it out.
func (all meters) shift(owner quota.User, at place, r rate, sign int64, now time.Time) {
	s := source{stampOf(owner), at}
	m := all.bySource[s]
	if m == nil {
		m = &meter{owner: owner, steps: []step{{from: now.Unix()}}}
		all.bySource[s] = m
	}
	if last := m.steps[len(m.steps)-1]; last.from < now.Unix() {
		m.steps = append(m.steps, step{now.Unix(), last.rate})
	}
	last := &m.steps[len(m.steps)-1]
	last.measured, last.busy = last.measured+sign*r.measured, last.busy+sign*r.busy
}

// forget drops the steps that have been written.
func (all meters) forget(accountedUntil func(quota.User) time.Time) {
	for s, m := range all.bySource {
		until := accountedUntil(m.owner).Unix()
		for len(m.steps) > 1 && m.steps[1].from <= until {
			m.steps = m.steps[1:]
		}
		if len(m.steps) == 1 && m.steps[0].rate == (rate{}) {
			delete(all.bySource, s)
		}
	}
}

// amounts adds to the time that a source has held between two times how much of it was measured and busy.
func (all meters) amounts(s source, held int64, from, to time.Time) v1alpha1.UsageAmounts {
	a := v1alpha1.UsageAmounts{Held: held}
	m := all.bySource[s]
	if m == nil {
		return a
	}
	for i, current := range m.steps {
		end := int64(math.MaxInt64)
		if i+1 < len(m.steps) {
			end = m.steps[i+1].from
		}
		seconds := overlap(current.from, end, from, to)
		a.Measured, a.Busy = quota.Plus(a.Measured, current.measured, seconds), quota.Plus(a.Busy, current.busy, seconds)
	}
	if a.Measured > held {
		// A pod is measured until the news of its end comes, which may be a moment after that end.
		a.Measured, a.Busy = held, min(held, int64(float64(a.Busy)/float64(a.Measured)*float64(held)))
	}
	return a
}
