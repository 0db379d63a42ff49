package forecast

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
)

// Job is a gang to try.
type Job struct {
	// gang lacks its one group, which is kept apart so that a copy of a Job can be changed.
	gang  gang.Gang
	group gang.Group
	owner quota.User
	// kind is that of its workload, if that is known.
	kind string
	// pool is the nodes that the scheduler allows its pods with GPUs, or nil if it has not said.
	pool *v1alpha1.NodePool
	// unknownClass is true if the gang's priority is not known.
	unknownClass bool
	// missingClass is a priority class that its pods name, and that is known not to exist.
	missingClass string
	// asksForLinks is true if its pods ask for NVLink in so many words, and not only by default.
	asksForLinks bool
	// podsAlone is true if each of its pods is a gang by itself.
	podsAlone bool
	// comesBack is true if it is still to be submitted, and is of a kind that may be movable.
	comesBack bool
	// apartBy has the node labels by which any of its pods keeps others away.
	apartBy []string
	claimed claimed
	// doubts are those that stand wherever it goes.
	doubts doubts
}

// Name is such as "train/bert".
func (j *Job) Name() string { return j.gang.Name }

// Pods counts the job's pods, extras included.
func (j *Job) Pods() int { return len(j.group.Waiting) }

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
	return slices.ContainsFunc(j.group.Waiting, func(m *gang.Member) bool { return test(&podOf(m).Spec) })
}

// Doubt adds something that the job's start depends on, and that is not known. It ignores "".
func (j *Job) Doubt(what string) { j.doubts.add(what) }

// Job reads a draft as the scheduler would read its pods.
func (f *Forecast) Job(d *workload.Draft, owner quota.User) (*Job, error) {
	f.jobs++
	key := "draft-" + strconv.Itoa(f.jobs)
	members, spec, err := d.Members(key, append([]string{}, f.snapshot.Queue.Levels...))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.Gang, err)
	}
	j := &Job{
		gang:  gang.Gang{Key: key, Name: d.Gang, NVLink: spec.NVLink, Movable: spec.Movable},
		group: gang.Group{Waiting: members, Need: spec.Min, Ranked: spec.Ranked, Within: spec.Within, Segments: spec.Segments},
		owner: owner, comesBack: d.ComesBack, kind: cmp.Or(d.Kind, d.Spec.Object.Kind), asksForLinks: spec.Within == gang.WithinNVLink || spec.Segments.Within == gang.WithinNVLink,
	}
	for _, b := range d.Batches {
		j.doubts.addUnchecked(&b.Pod.Spec)
		// Members has reported a wrong annotation.
		options, _ := request.Parse(b.Pod.Annotations, nil)
		j.podsAlone = options.GangSize == 1
		j.apartBy = append(j.apartBy, workload.ApartBy(b.Pod)...)
		j.asksForLinks = j.asksForLinks || spec.NVLink != gang.Any && b.Pod.Annotations[v1alpha1.AnnotationNVLink] != ""
	}
	j.addClaims(d, f.sight.Claims)
	slices.Sort(j.apartBy)
	j.apartBy = slices.Compact(j.apartBy)
	for _, m := range members {
		// The only pods that the forecast's filters know of are the job's own.
		m.Owner, m.Entangled = owner, m.Entangled && len(j.apartBy) > 0
	}
	j.doubts.addUnpublished(f.snapshot, slices.ContainsFunc(members, func(m *gang.Member) bool { return m.Devices.MemoryGiB > 0 }))
	j.doubts.addBookings(f.snapshot)
	if f.unsettled {
		j.doubts.add(doubtEarlierGang)
	}
	ledger := quota.NewLedger()
	f.snapshot.Charge(ledger, owner)
	j.gang.Runtime = ledger.TimeLimits(owner).Runtime(spec.Runtime)
	priority, known := f.priorityOf(d, ledger.PriorityClasses(owner))
	j.gang.Priority, j.unknownClass = priority, !known
	f.readClasses(j, d)
	return j, nil
}

// unlessWithoutGPUs returns a sentence on the job's GPUs, or says that it asks for none.
func (j *Job) unlessWithoutGPUs(sentence string) string {
	if j.Has(request.MayUseGPUs) {
		return sentence
	}
	return "It asks for no GPUs. If it should, the resource is named " + v1alpha1.ResourceGPU + "."
}

// largest returns the job's pods of the largest size.
func (j *Job) largest() gang.Demand {
	return slices.MaxFunc(j.Demand(), func(a, b gang.Demand) int { return cmp.Or(a.GPUs-b.GPUs, a.MemoryGiB-b.MemoryGiB) })
}

// first returns the job with only its first pods.
func (j *Job) first(pods int) *Job {
	other := *j
	other.group.Waiting = j.group.Waiting[:pods]
	return &other
}

// withDevices returns a job of only the pods that ask for GPUs or a share, all of which must start.
func (j *Job) withDevices() *Job {
	other := *j
	other.group.Waiting = slices.DeleteFunc(slices.Clone(j.group.Waiting), func(m *gang.Member) bool { return m.Devices == gang.Devices{} })
	other.group.Need = len(other.group.Waiting)
	return &other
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
