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
	// gang lacks its one group, which is kept apart so that a copy of a Job can be changed.
	gang  gang.Gang
	group gang.Group
	owner quota.User
}

// Name is such as "train/bert".
func (j *Job) Name() string { return j.gang.Name }

// Demand groups the job's pods by size.
func (j *Job) Demand() (all []gang.Demand) {
	for _, m := range j.group.Waiting {
		at := slices.IndexFunc(all, func(d gang.Demand) bool { return d.GPUs == m.Devices.GPUs() && d.MemoryGiB == m.Devices.MemoryGiB })
		if at < 0 {
			all, at = append(all, gang.Demand{GPUs: m.Devices.GPUs(), MemoryGiB: m.Devices.MemoryGiB}), len(all)
		}
		all[at].Members++
	}
	return all
}

// Has reports whether the test holds for any of the job's pods.
func (j *Job) Has(test func(*corev1.PodSpec) bool) bool {
	return slices.ContainsFunc(j.group.Waiting, func(m *gang.Member) bool { return test(&m.Pod.(*corev1.Pod).Spec) })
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
	group := gang.Group{Waiting: members, Need: spec.Min, Ranked: spec.Ranked, Within: spec.Within}
	return &Job{gang: gang.Gang{Key: key, Name: d.Gang, NVLink: spec.NVLink}, group: group, owner: owner}, nil
}

func (j *Job) add(m gang.Member) {
	m.ID = j.gang.Key + "/" + strconv.Itoa(len(j.group.Waiting))
	j.group.Waiting = append(j.group.Waiting, &m)
}

// whole returns the gang with its group.
func (j *Job) whole() *gang.Gang {
	g := j.gang
	g.Groups = []gang.Group{j.group}
	return &g
}

// needed returns the members that must start together.
func (j *Job) needed() []*gang.Member { return j.whole().Minimum()[0] }
