package forecast

import (
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
)

// Job is a gang to try.
type Job struct {
	gang  gang.Gang
	owner quota.User
}

// Name is such as "train/bert".
func (j *Job) Name() string { return j.gang.Name }

// Need is how many pods must start together.
func (j *Job) Need() int { return j.gang.Need }

// Demand groups the job's pods by size.
func (j *Job) Demand() (all []gang.Demand) {
	for _, m := range j.gang.Waiting {
		at := slices.IndexFunc(all, func(d gang.Demand) bool { return d.GPUs == m.GPUs && d.MemoryGiB == m.MemoryGiB })
		if at < 0 {
			all, at = append(all, gang.Demand{GPUs: m.GPUs, MemoryGiB: m.MemoryGiB}), len(all)
		}
		all[at].Members++
	}
	return all
}

// Has reports whether the test holds for any of the job's pods.
func (j *Job) Has(test func(*corev1.PodSpec) bool) bool {
	return slices.ContainsFunc(j.gang.Waiting, func(m *gang.Member) bool { return test(&m.Pod.(*corev1.Pod).Spec) })
}

// Job reads a draft as the scheduler would read its pods.
func (f *Forecast) Job(d *workload.Draft, owner quota.User) (*Job, error) {
	f.jobs++
	key := "draft-" + strconv.Itoa(f.jobs)
	members, spec, err := d.Members(key, append([]string{}, f.snapshot.Queue.Levels...))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.Gang, err)
	}
	for _, m := range members {
		// The forecast's filters look at nothing but a member's shape and the node's load.
		m.Owner, m.Entangled = owner, false
	}
	g := gang.Gang{Key: key, Name: d.Gang, Waiting: members, Need: spec.Min, Ranked: spec.Ranked, NVLink: spec.NVLink, Within: spec.Within}
	return &Job{gang: g, owner: owner}, nil
}

func (j *Job) add(m gang.Member) *gang.Member {
	m.ID = j.gang.Key + "/" + strconv.Itoa(len(j.gang.Waiting))
	j.gang.Waiting = append(j.gang.Waiting, &m)
	return &m
}

// needed returns the members that must start together.
func (j *Job) needed() []*gang.Member {
	return j.gang.Waiting[:min(max(j.gang.Need, 1), len(j.gang.Waiting))]
}
