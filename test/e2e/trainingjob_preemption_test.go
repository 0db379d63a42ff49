package e2e

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

func TestElasticTrainingJobShrinksForOthersAndQueuesAgainWhenPreempted(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	job := c.withEveryRole(c.trainingJob("ctr", 2, 2))
	job.Spec.Trainer.MaxReplicas, job.Spec.Trainer.GrowDelaySeconds, job.Spec.BackoffLimit = 6, new(int32(3600)), new(int32(0))
	c.create(job)
	c.waitTrainers("ctr", 4, 2)
	kept := c.getPod("ctr-trainer-2")

	// A job of the same priority takes the last extra's room, which then stays free for the next.
	c.create(c.pod("short", 2))
	c.waitRunning("short", 1)
	c.waitTrainers("ctr", 3, 0)
	c.finish(v1.PodSucceeded, c.getPod("short"))
	c.create(c.pod("next", 2))
	c.finish(v1.PodSucceeded, c.waitRunning("next", 1)...)
	c.waitTrainers("ctr", 3, 0)
	if c.getPod(kept.Name).UID != kept.UID {
		t.Error("more than one trainer was taken")
	}
	c.must(c.tryMerge(job, `{"spec": {"trainer": {"growDelaySeconds": 0}}}`))
	c.waitTrainers("ctr", 4, 2)

	c.create(&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: c.ns}, Value: 1000})
	c.eventually("the class can be used", func() error {
		return c.tryCreate(c.pod("urgent", 8, func(p *v1.Pod) { p.Spec.PriorityClassName = c.ns }))
	})
	urgent := c.waitRunning("urgent", 1)
	c.waitTraining("ctr", v1alpha1.TrainingJobPending, "Queued", "gang "+c.ns+"/ctr")
	c.waitBound("", 1)
	c.finish(v1.PodSucceeded, urgent...)
	if status := c.waitTrainers("ctr", 4, 2); status.Phase != v1alpha1.TrainingJobRunning || len(status.Failures) > 0 {
		t.Errorf("after two preemptions the status is %+v", status)
	}
}

func TestLeastFulfilledTrainingJobGrowsFirst(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	elastic := func(name string) *v1alpha1.TrainingJob {
		job := c.trainingJob(name, 1, 1)
		job.Spec.Trainer.MaxReplicas, job.Spec.Trainer.GrowDelaySeconds = 6, new(int32(0))
		return job
	}
	c.create(c.pod("large", 3))
	c.waitRunning("large", 1)
	c.create(elastic("old"))
	c.waitTrainers("old", 5, 1)

	// The newcomer's minimum takes one of the old job's extras, and the next idle GPUs go to it too.
	c.create(elastic("new"))
	c.waitTrainers("new", 1, 5)
	c.waitTrainers("old", 4, 2)
	c.delete(c.getPod("large"))
	c.waitTrainers("new", 4, 2)
	c.waitTrainers("old", 4, 2)
}
