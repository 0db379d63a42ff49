package workload

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"gangline.dev/gangline/internal/request"
)

const (
	jobSetAPI   = "jobset.x-k8s.io/v1alpha2"
	trainJobAPI = "trainer.kubeflow.org/v1alpha1"

	jobSetRoleLabel    = "jobset.sigs.k8s.io/replicatedjob-name"
	jobSetIndexLabel   = "jobset.sigs.k8s.io/job-index"
	jobSetAttemptLabel = "jobset.sigs.k8s.io/restart-attempt"
)

// replicatedJob is an entry of a JobSet.
type replicatedJob struct {
	role
	jobs, width int
	// after names the entries that must complete first, directly or through others. The entries
	// that agree on it are one stage, which is named after the first of them.
	after sets.Set[string]
	stage string
	// exclusive is the node label of the domains that its Jobs get to themselves, or "".
	exclusive string
}

// jobSet makes a gang of each stage of each attempt of a JobSet. A TrainJob runs as a JobSet.
func jobSet(pod *corev1.Pod, l lineage, objects Objects) (*Member, error) {
	if !l.maker.is(jobSetAPI, "JobSet") {
		return nil, nil
	}
	set, err := l.maker.get(objects)
	if err != nil {
		return nil, err
	}
	entries, name := replicatedJobs(set.Object), pod.Labels[jobSetRoleLabel]
	at := slices.IndexFunc(entries, func(e replicatedJob) bool { return e.name == name })
	if at < 0 {
		return nil, fmt.Errorf("its JobSet %s has no replicated job %q", l.maker.Name, name)
	}
	stage, width, attempt := entries[at].stage, max(1, entries[at].width), pod.Labels[jobSetAttemptLabel]
	gang := l.maker.gang(func(objects Objects, c Census) (layout, error) {
		return readJobSet(objects, c, l.maker, stage, attempt)
	})
	gang.Series = gang.Key + "/" + stage
	// The pods of the last attempt may still run when the first of this one is made.
	gang.Key += "/" + attempt + "/" + stage
	together := rolesOfStage(entries, stage)
	if len(together) < len(entries) {
		gang.Name += "/" + stage
	}
	i := index(pod.Labels[jobSetIndexLabel])*width + completionIndex(pod)%width
	return &Member{Gang: gang, Role: name, Rank: together.rank(name, i), hasRank: width == 1 || isIndexed(pod)}, nil
}

func rolesOfStage(entries []replicatedJob, stage string) (all roles) {
	for _, e := range entries {
		if e.stage == stage {
			all = append(all, e.role)
		}
	}
	return all
}

func replicatedJobs(set fields) []replicatedJob {
	inOrder := field[string](set, "spec", "startupPolicy", "startupPolicyOrder") == "InOrder"
	var entries []replicatedJob
	for i, item := range items(set, "spec", "replicatedJobs") {
		e := replicatedJob{role: jobRole(field[fields](item, "template", "spec")), jobs: number(item, 1, "replicas"), after: sets.New[string]()}
		e.name, e.width, e.pods = field[string](item, "name"), e.pods, product(e.jobs, e.pods)
		e.exclusive = exclusiveTopology(set, field[fields](item, "template"))
		e.staged = inOrder && i > 0 || e.exclusive != ""
		for _, dependency := range items(item, "dependsOn") {
			// An entry can depend only on earlier ones.
			name := field[string](dependency, "name")
			if at := slices.IndexFunc(entries, func(other replicatedJob) bool { return other.name == name }); at >= 0 {
				e.after = e.after.Union(entries[at].after)
			}
			if dependency["status"] == "Complete" {
				e.after.Insert(name)
			} else {
				e.staged = true
			}
		}
		e.stage = e.name
		if at := slices.IndexFunc(entries, func(other replicatedJob) bool { return other.after.Equal(e.after) }); at >= 0 {
			e.stage = entries[at].stage
		}
		entries = append(entries, e)
	}
	return entries
}

func readJobSet(objects Objects, c Census, o owner, stage, attempt string) (layout, error) {
	set, err := o.get(objects)
	if err != nil {
		return layout{}, err
	}
	l := layout{object: reference(set)}
	if parent := ownerOf(set); parent.is(trainJobAPI, "TrainJob") {
		l.object = parent.reference()
	}
	active := map[types.UID]int{}
	for _, p := range c.Active {
		active[ownerOf(p.Pod).uid]++
	}
	entries, jobs, firsts := replicatedJobs(set.Object), 0, firstPods(c.Active)
	for _, e := range entries {
		if e.stage == stage {
			jobs += e.jobs
		}
	}
	if jobs > request.MaxGangSize {
		// Each of the Jobs would have to be read.
		return l, request.GangTooLarge(max(jobs, rolesOfStage(entries, stage).minimum(0)))
	}
	for _, e := range entries {
		if e.stage != stage {
			l.otherStages = append(l.otherStages, e.role)
			continue
		}
		over := sets.New[int]()
		for i := range e.jobs {
			child, err := objects.Get(Ref{batchAPI, "Job", o.Namespace, fmt.Sprintf("%s-%s-%d", o.Name, e.name, i)})
			if err != nil {
				return l, err
			}
			if ofAttempt(child, o, attempt) {
				left := podsToRun(child, active[child.GetUID()])
				e.done += max(0, e.width-left)
				if left == 0 {
					over.Insert(i)
				}
			}
		}
		e.over = func(i int) bool { return over.Has(i / max(1, e.width)) }
		if e.exclusive != "" {
			e.adapt = e.inOwnDomains(set.Object, firsts)
		}
		l.roles = append(l.roles, e.role)
	}
	return l, halted(set)
}

// ofAttempt tells a JobSet's Job from one that an earlier attempt or a namesake has left behind.
func ofAttempt(job *unstructured.Unstructured, set owner, attempt string) bool {
	return job != nil && ownerOf(job) == set && field[string](job.Object, "metadata", "labels", jobSetAttemptLabel) == attempt
}
