package e2e

import (
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

func operatorsOf(kinds []operatorKind) (names []string) {
	for _, k := range kinds {
		names = append(names, k.operators...)
	}
	return names
}

// waitLeftAlone waits until a sample's pods run under the default scheduler, with no more of
// Gangline's on them than their owner.
func (c *cluster) waitLeftAlone(k operatorKind) {
	c.t.Helper()
	// A RayJob's submitter is no part of the sample's gang.
	isMember := func(p *v1.Pod) bool {
		return p.Labels["ray.io/originated-from-crd"] != "RayJob" || p.Labels[batchv1.JobNameLabel] == ""
	}
	for _, pod := range c.waitPods("", k.sample.pods, "running", func(p *v1.Pod) bool { return p.Status.Phase == v1.PodRunning && isMember(p) }) {
		if pod.Spec.SchedulerName != v1.DefaultSchedulerName {
			c.t.Errorf("%s was sent to %s", pod.Name, pod.Spec.SchedulerName)
		}
		for key := range pod.Annotations {
			if strings.HasPrefix(key, "gangline.dev/") && !strings.HasPrefix(key, v1alpha1.AnnotationOwner) {
				c.t.Errorf("%s was given %s", pod.Name, key)
			}
		}
	}
	var jobs batchv1.JobList
	c.must(c.client.List(c.ctx, &jobs, client.InNamespace(c.ns)))
	for _, job := range jobs.Items {
		if job.Spec.PodFailurePolicy != nil {
			c.t.Errorf("the Job %s was given a podFailurePolicy", job.Name)
		}
	}
}

func TestOperatorsJobsThatDoNotNameGanglineAreUnharmed(t *testing.T) {
	testUnharmed(t, operatorKinds...)
}

// testUnharmed runs the kinds' samples side by side, with GPUs and without, while Gangline is down.
func testUnharmed(t *testing.T, kinds ...operatorKind) {
	c := newOperatorCluster(t, operatorsOf(kinds)...)
	a := c.workloadUser("a")
	c.do(control.Kill, control.Scheduler)
	views := map[string]*cluster{}
	for _, k := range kinds {
		c.addOperatorNodes(k.sample.pods)
		views[k.name] = a.in(c.newNamespace())
		views[k.name].submitAll(c.readSample(k).withGPUs(""))
	}
	for _, k := range kinds {
		views[k.name].waitLeftAlone(k)
	}

	// Jobs without GPUs do not depend on Gangline at all. Only a TrainJob does not show what its
	// pods will ask for.
	kinds = slices.DeleteFunc(slices.Clone(kinds), func(k operatorKind) bool { return k.name == "trainjob" })
	c.do(control.Kill, control.Controller)
	for _, k := range kinds {
		views[k.name] = a.in(c.newNamespace())
		views[k.name].submitAll(c.readSample(k))
	}
	for _, k := range kinds {
		views[k.name].waitLeftAlone(k)
	}
}
