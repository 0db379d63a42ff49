package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

// slowJob is the manifest of a Job without retries, whose pod ends only when the test lets it. It
// takes its name and one more field of the spec.
const slowJob = `
apiVersion: batch/v1
kind: Job
metadata: {name: %s}
spec:
  backoffLimit: 0
  podReplacementPolicy: TerminatingOrFailed
  %s
  template:
    metadata:
      annotations: {` + control.AnnotationTerminateFor + `: 1h}
    spec:
      schedulerName: gangline
      restartPolicy: Never
      terminationGracePeriodSeconds: 3600
      containers: [{name: main, image: "trainer:1", resources: {limits: {nvidia.com/gpu: 2}}}]
`

func (c *cluster) applyServerSide(yaml string) {
	c.t.Helper()
	_, err := c.run(yaml, "kubectl", c.clientFlags([]string{"apply", "--server-side", "--field-manager=gitops", "-f", "-"})...)
	c.must(err)
}

func (c *cluster) jobNamed(name string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: tree{"apiVersion": "batch/v1", "kind": "Job", "metadata": tree{"namespace": c.ns, "name": name}}}
}

// waitSuspension waits until a workload is suspended or not, and has Gangline's label or not.
func (c *cluster) waitSuspension(o *unstructured.Unstructured, suspended, labelled bool) {
	c.t.Helper()
	c.eventually(fmt.Sprintf("%s is suspended: %v, and labelled: %v", o.GetName(), suspended, labelled), func() error {
		c.must(c.client.Get(c.ctx, client.ObjectKeyFromObject(o), o))
		if _, has := o.GetLabels()[workload.SuspendedLabel]; has != labelled || workload.Suspended(o) != suspended {
			return fmt.Errorf("suspended is %v, and its labels are %v", workload.Suspended(o), o.GetLabels())
		}
		return nil
	})
}

func (c *cluster) waitSuspendedByGangline(o *unstructured.Unstructured) {
	c.t.Helper()
	c.waitSuspension(o, true, true)
}

func (c *cluster) waitTerminating(count int) []*v1.Pod {
	c.t.Helper()
	return c.waitPods("", count, "terminating", func(p *v1.Pod) bool { return p.DeletionTimestamp != nil })
}

func (c *cluster) wantNoCountedFailure() {
	c.t.Helper()
	var jobs batchv1.JobList
	c.must(c.client.List(c.ctx, &jobs, client.InNamespace(c.ns)))
	for _, job := range jobs.Items {
		if job.Status.Failed > 0 {
			c.t.Errorf("the Job %s has counted %d failures", job.Name, job.Status.Failed)
		}
	}
}

func TestJobsOwnFieldsStandAndApplyServerSideAfterAStop(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	manifests := map[string]string{"silent": "", "explicit": "suspend: false"}
	for name, field := range manifests {
		c.applyServerSide(fmt.Sprintf(slowJob, name, field))
		c.applyServerSide(fmt.Sprintf(slowJob, name, field))
	}
	c.waitRunning("", 2)
	c.create(c.pod("urgent", 8, c.urgent(), runFor(0)))
	c.finish(v1.PodFailed, c.waitTerminating(2)...)
	c.waitPhase("urgent", 1, v1.PodSucceeded)

	for name, field := range manifests {
		c.waitRunning(name, 1)
		job := c.jobNamed(name)
		c.waitSuspension(job, false, false)
		if spec := subtree(job.Object, "spec"); spec["podReplacementPolicy"] != "TerminatingOrFailed" || spec["podFailurePolicy"] != nil {
			t.Errorf("the spec of %s is %v", name, spec)
		}
		c.applyServerSide(fmt.Sprintf(slowJob, name, field))
		c.applyServerSide(fmt.Sprintf(slowJob, name, "suspend: true"))
	}
	c.wantNoCountedFailure()
}

func TestNewLeaderResumesWhatGanglineSuspendedAndNothingThatAUserDid(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	c.apply(fmt.Sprintf(slowJob, "before", "suspend: true"))
	c.apply(fmt.Sprintf(slowJob, "ours", "suspend: true"))
	// Its manifest still says that it is suspended.
	c.must(c.tryMerge(c.jobNamed("ours"), `{"spec": {"suspend": false}}`))
	c.apply(fmt.Sprintf(slowJob, "client-side", ""))
	c.applyServerSide(fmt.Sprintf(slowJob, "server-side", ""))
	c.apply(fmt.Sprintf(slowJob, "unlabelled", ""))
	c.waitRunning("", 4)
	c.create(c.pod("urgent", 8, c.urgent(), runFor(0)))
	victims := c.waitTerminating(4)
	for _, name := range []string{"ours", "client-side", "server-side", "unlabelled"} {
		c.waitSuspendedByGangline(c.jobNamed(name))
	}

	c.apply(fmt.Sprintf(slowJob, "client-side", "suspend: true"))
	c.applyServerSide(fmt.Sprintf(slowJob, "server-side", "suspend: true"))
	c.kubectl("label", "job", "unlabelled", workload.SuspendedLabel+"-")
	c.do(control.Kill, control.Scheduler)
	c.finish(v1.PodFailed, victims...)
	c.waitTerminating(0)
	c.do(control.Start, control.Scheduler)

	c.waitRunning("ours", 1)
	c.waitSuspension(c.jobNamed("ours"), false, false)
	for _, name := range []string{"before", "client-side", "server-side", "unlabelled"} {
		c.waitSuspension(c.jobNamed(name), true, false)
	}
	c.wantNoCountedFailure()
}

func TestJobThatMayNotBeSuspendedLosesItsPodsUncounted(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	job := c.job("train", 4, 2)
	job.Spec.BackoffLimit = new(int32(0))
	c.create(job)
	c.apply(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [batch], apiVersions: [v1], operations: [UPDATE], resources: [jobs]}]
  validations: [{expression: "request.namespace != '%[1]s' || !object.spec.suspend", message: no suspending here, reason: Forbidden}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}`, c.ns))
	c.eventually("suspending is refused", func() error {
		_, err := c.tryKubectl("patch", "job", "train", "--dry-run=server", "--patch", `{"spec": {"suspend": true}}`)
		return hasParts(fmt.Sprint(err), "no suspending here")
	})
	old := uidsOf(c.waitRunning("train", 4))

	c.create(c.pod("urgent", 8, c.urgent(), runFor(0)))

	c.waitPods("train", 4, "new and running", func(p *v1.Pod) bool { return p.Status.Phase == v1.PodRunning && !slices.Contains(old, p.UID) })
	c.waitEvent("train", "Gangline deletes the pods itself", "no suspending here")
	c.wantNoCountedFailure()
}

func TestJobLosesOnePodUncountedAndKeepsTheOthers(t *testing.T) {
	for name, size := range map[string]string{"an extra": "3", "a pod that stands alone": "1"} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.addBareNode("hgx-h100")
			job := c.job("train", 4, 2, annotated(v1alpha1.AnnotationGangSize, size))
			job.Spec.BackoffLimit = new(int32(0))
			c.create(job)
			old := uidsOf(c.waitRunning("train", 4))

			c.create(c.pod("urgent", 2, c.urgent(), runFor(0)))

			c.waitPhase("urgent", 1, v1.PodSucceeded)
			kept := slices.DeleteFunc(c.waitRunning("train", 4), func(p *v1.Pod) bool { return !slices.Contains(old, p.UID) })
			if len(kept) != 3 {
				t.Errorf("%d of the pods ran on, want 3", len(kept))
			}
			c.wantNoCountedFailure()
		})
	}
}

func TestCronJobsJobAndDeploymentComeBackWithTheirFinishedWork(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	job := c.job("nightly", 3, 2, terminateFor(100*time.Millisecond))
	job.Spec.BackoffLimit, job.Spec.CompletionMode = new(int32(0)), new(batchv1.IndexedCompletion)
	cron := cronJob(job)
	c.create(cron, c.gpuDeployment("serve", 2, annotated(v1alpha1.AnnotationGangSize, "2")))
	c.makeDue(cron)
	old := c.waitRunning("", 5)
	done := old[0]
	c.finish(v1.PodSucceeded, done)
	c.waitPods("", 1, "counted", func(p *v1.Pod) bool { return p.UID == done.UID && len(p.Finalizers) == 0 })

	c.create(c.pod("urgent", 8, c.urgent(), runFor(0)))

	again := c.waitPods("", 4, "new and running", func(p *v1.Pod) bool {
		return p.Name != "urgent" && p.Status.Phase == v1.PodRunning && !slices.Contains(uidsOf(old), p.UID)
	})
	for _, pod := range again {
		if strings.HasPrefix(pod.Name, "nightly") && pod.Spec.Hostname == done.Spec.Hostname {
			t.Errorf("%s does the work of %s again", pod.Name, done.Name)
		}
	}
	c.waitEvent(done.Labels[batchv1.JobNameLabel], "Job resumed")
	c.wantNoCountedFailure()
}
