package forecast

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
)

// Job is a gang to try.
type Job struct {
	gang  gang.Gang
	owner quota.User
	// pods has a pod of each shape, and roles the role of each member by its ID.
	pods  map[string]*corev1.Pod
	roles map[string]string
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

// Role returns a member's role in its workload, which may be empty.
func (j *Job) Role(m *gang.Member) string { return j.roles[m.ID] }

// Has reports whether the test holds for any of the job's pods.
func (j *Job) Has(test func(*corev1.PodSpec) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(j.pods)), func(p *corev1.Pod) bool { return test(&p.Spec) })
}

// Job reads a draft as the scheduler would read its pods.
func (f *Forecast) Job(d *workload.Draft, owner quota.User) (*Job, error) {
	f.jobs++
	key := "draft-" + strconv.Itoa(f.jobs)
	j := &Job{gang: gang.Gang{Key: key, Name: d.Gang, Need: d.Min, Ranked: d.Ranked}, owner: owner, pods: map[string]*corev1.Pod{}, roles: map[string]string{}}
	var like gang.Member
	for i, p := range d.Pods {
		if i == 0 || p.Pod != d.Pods[i-1].Pod {
			if err := j.wish(p.Pod.Annotations, f.snapshot.Queue.Levels); err != nil {
				return nil, fmt.Errorf("%s: %w", d.Gang, err)
			}
			pod := p.Pod
			like = gang.Member{Gang: key, GPUs: request.GPUs(&pod.Spec), MemoryGiB: request.MemoryGiB(&pod.Spec), Owner: owner, Charge: accounting.Requests(pod)}
			if err := request.CheckShare(&pod.Spec); err != nil {
				return nil, fmt.Errorf("%s: %w", d.Gang, err)
			}
			if like.GPUs < 0 {
				return nil, fmt.Errorf("%s: a pod asks for %d GPUs", d.Gang, like.GPUs)
			}
			// Nothing in a pod's spec can fail to marshal.
			shape, _ := json.Marshal([]any{like.Charge, pod.Spec.NodeSelector, pod.Spec.Affinity, pod.Spec.Tolerations})
			like.Shape = string(shape)
			j.pods[like.Shape] = pod
		}
		j.roles[j.add(like).ID] = p.Role
	}
	return j, nil
}

func (j *Job) add(m gang.Member) *gang.Member {
	m.ID = j.gang.Key + "/" + strconv.Itoa(len(j.gang.Waiting))
	j.gang.Waiting = append(j.gang.Waiting, &m)
	return &m
}

// wish lets an annotation on any pod stand for the gang.
func (j *Job) wish(annotations map[string]string, levels []string) error {
	o, err := request.Parse(annotations, append([]string{}, levels...))
	if o.NVLink == gang.Required || j.gang.NVLink == gang.Preferred {
		j.gang.NVLink = o.NVLink
	}
	j.gang.Within = cmp.Or(j.gang.Within, o.Within)
	return err
}

// needed returns the members that must start together.
func (j *Job) needed() []*gang.Member {
	return j.gang.Waiting[:min(max(j.gang.Need, 1), len(j.gang.Waiting))]
}
