package workload

import (
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const batchAPI = "batch/v1"

// job makes a gang of the pods that a batch Job runs at one time.
func job(pod *corev1.Pod, l lineage, _ Objects) (*Member, error) {
	if !l.parent.is(batchAPI, "Job") {
		return nil, nil
	}
	gang := l.parent.plainGang(func(job *unstructured.Unstructured, c Census) layout {
		spec := field[fields](job.Object, "spec")
		// An explicit group compares its minimum with the parallelism, even if the completions are fewer.
		r := role{template: field[fields](spec, "template"), pods: number(spec, 1, "parallelism")}
		r.done = r.pods - podsToRun(job, len(c.Active))
		return layout{roles: roles{r}}
	})
	return &Member{Gang: gang, Rank: completionIndex(pod), hasRank: isIndexed(pod)}, nil
}

func isIndexed(pod *corev1.Pod) bool {
	return pod.Annotations[batchv1.JobCompletionIndexAnnotation] != ""
}

func completionIndex(pod *corev1.Pod) int {
	return index(pod.Annotations[batchv1.JobCompletionIndexAnnotation])
}

// jobRole returns the first wave of a Job.
func jobRole(spec fields) role {
	parallelism := number(spec, 1, "parallelism")
	return role{template: field[fields](spec, "template"), pods: min(parallelism, number(spec, parallelism, "completions"))}
}

// podsToRun returns how many pods a Job runs at once from now on, the active ones included.
func podsToRun(object *unstructured.Unstructured, active int) int {
	job := object.Object
	width := jobRole(field[fields](job, "spec")).pods
	succeeded := number(job, 0, "status", "succeeded") + len(field[[]any](job, "status", "uncountedTerminatedPods", "succeeded"))
	completions := number(job, -1, "spec", "completions")
	switch {
	case ending(object) != NotEnded:
		return 0
	case completions >= 0:
		return max(0, min(width, completions-succeeded-countIndexes(field[string](job, "status", "failedIndexes"))))
	case succeeded > 0:
		// A work queue replaces its pods only until the first one succeeds.
		return min(width, active)
	}
	return width
}

// countIndexes counts the members of a list such as "1,3-5".
func countIndexes(list string) (count int) {
	for interval := range strings.SplitSeq(list, ",") {
		first, last, _ := strings.Cut(interval, "-")
		from, err := strconv.Atoi(first)
		if to, _ := strconv.Atoi(last); err == nil {
			count += max(to, from) - from + 1
		}
	}
	return count
}
