package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	schedv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

// stoppedJob is a job that a test preempts. It has a namespace to itself.
type stoppedJob struct {
	*cluster
	name    string
	objects operatorJob
	pods    int
	// earlier has the pods that it has run on so far.
	earlier sets.Set[types.UID]
}

func (c *cluster) newStoppedJob(name string, objects operatorJob, pods int) *stoppedJob {
	return &stoppedJob{cluster: c.in(c.newNamespace()), name: name, objects: objects, pods: pods, earlier: sets.New[types.UID]()}
}

// samplesOf returns a job of each kind with its operator's defaults, or our example if it has no sample.
func (c *cluster) samplesOf(kinds ...operatorKind) (jobs []*stoppedJob) {
	c.t.Helper()
	for _, k := range kinds {
		if k.name == "rayjob" {
			k.prepare = nil
		}
		if len(k.sampleFiles) == 0 {
			jobs = append(jobs, c.newStoppedJob(k.name, c.readExample(k.name), k.example.pods))
		} else {
			jobs = append(jobs, c.newStoppedJob(k.name, c.readSample(k).withGPUs(v1alpha1.SchedulerName), k.sample.pods))
		}
	}
	return jobs
}

func (c *cluster) readStopInput(name string) operatorJob {
	c.t.Helper()
	return c.readObjects(repoRoot, "test", "e2e", "testdata", "stop", name+".yaml")
}

// isAfresh reports whether one of the job's pods runs, and has not been through a preemption.
func (j *stoppedJob) isAfresh(p *v1.Pod) bool {
	return p.Namespace == j.ns && p.Spec.SchedulerName == v1alpha1.SchedulerName && p.Status.Phase == v1.PodRunning && !j.earlier.Has(p.UID)
}

// waitAllAfresh waits until each job runs whole on new pods, and says how long each took.
func waitAllAfresh(c *cluster, jobs []*stoppedJob) (times []string) {
	c.t.Helper()
	began, left := time.Now(), slices.Clone(jobs)
	c.eventually("every job runs on new pods", func() error {
		var short []string
		all := c.watcher.current()
		left = slices.DeleteFunc(left, func(j *stoppedJob) bool {
			pods := slices.DeleteFunc(slices.Clone(all), func(p *v1.Pod) bool { return !j.isAfresh(p) })
			if len(pods) != j.pods {
				short = append(short, fmt.Sprintf("%s in %s has %d of %d", j.name, j.ns, len(pods), j.pods))
				return false
			}
			j.earlier.Insert(uidsOf(pods)...)
			times = append(times, fmt.Sprintf("%s %.1fs", j.name, time.Since(began).Seconds()))
			return true
		})
		if len(short) > 0 {
			return fmt.Errorf("%q", short)
		}
		return nil
	})
	return times
}

// submitSideBySide adds nodes for some jobs with one GPU a pod, submits them, and returns how many nodes that took.
func submitSideBySide(c, owner *cluster, jobs []*stoppedJob, options ...nodeOption) (nodes int) {
	c.t.Helper()
	pods := 0
	for _, j := range jobs {
		pods += j.pods
	}
	nodes = (pods + 7) / 8
	c.addOperatorNodes(nodes, options...)
	c.passScheduler()
	for _, j := range jobs {
		for _, o := range j.objects {
			eachPodSpec(o.Object, func(spec tree) {
				if limits := subtree(spec, "containers.0.resources.limits"); limits[string(v1alpha1.ResourceGPU)] != nil {
					limits[string(v1alpha1.ResourceGPU)] = int64(1)
				}
			})
		}
		owner.in(j.ns).submitAll(j.objects)
	}
	return nodes
}

// preemptThrice runs jobs side by side, has one urgent gang take all their GPUs three times, and then lets them finish.
func preemptThrice(c *cluster, jobs []*stoppedJob, options ...nodeOption) {
	c.t.Helper()
	owner := c.workloadUser("a")
	nodes := submitSideBySide(c, owner, jobs, options...)
	waitAllAfresh(c, jobs)

	for round := range 3 {
		name := fmt.Sprint("urgent-", round)
		c.createAtOnce(c.gang(name, nodes, 8, c.urgent())...)
		c.finish(v1.PodSucceeded, c.waitRunning(name, nodes)...)
		c.t.Logf("Running again after the room's return: %s", strings.Join(waitAllAfresh(c, jobs), ", "))
	}

	for _, j := range jobs {
		for _, pod := range j.waitPods("", j.pods, "running", func(p *v1.Pod) bool {
			return p.Spec.SchedulerName == v1alpha1.SchedulerName && p.Status.Phase == v1.PodRunning
		}) {
			j.wantOwner(pod, owner.user())
		}
		j.wantOneRecord()
	}
	left := slices.Clone(jobs)
	c.eventually("every job that can end has succeeded", func() error {
		if left = slices.DeleteFunc(left, (*stoppedJob).tryFinish); len(left) > 0 {
			return fmt.Errorf("%s has the status %v", left[0].name, left[0].objects.workload().Object["status"])
		}
		return nil
	})
	for _, j := range jobs {
		j.wantNoFailure()
	}
}

// wantOneRecord shows that the job is the same gang after each stop.
func (j *stoppedJob) wantOneRecord() {
	j.t.Helper()
	j.eventually(j.name+" has one record", func() error {
		var records v1alpha1.GangList
		j.must(j.client.List(j.ctx, &records, client.InNamespace(j.ns)))
		if len(records.Items) != 1 {
			return fmt.Errorf("it has %d", len(records.Items))
		}
		return nil
	})
}

// tryFinish lets the job's work succeed, and reports whether its operator says so, or never would.
func (j *stoppedJob) tryFinish() bool {
	j.t.Helper()
	o := j.objects.workload()
	if slices.Contains([]string{"StatefulSet", "LeaderWorkerSet", "RayCluster", "RayService"}, o.GetKind()) {
		return true
	}
	j.must(j.client.Get(j.ctx, client.ObjectKeyFromObject(o), o))
	status := subtree(o.Object, "status")
	if id, ok := status["jobId"]; ok {
		succeededRayJobs.Store(id, true)
	}
	for _, pod := range j.podsOf("") {
		if pod.Status.Phase == v1.PodRunning && pod.Labels["ray.io/node-type"] == "" {
			// Its operator may be removing it.
			j.must(client.IgnoreNotFound(j.watcher.setPhase(pod, v1.PodSucceeded, "")))
		}
	}
	return status["jobDeploymentStatus"] == "Complete" && status["jobStatus"] == "SUCCEEDED" || hasCondition(o, "Complete", "Completed", "Succeeded")
}

func hasCondition(o *unstructured.Unstructured, kinds ...string) bool {
	conditions, _, _ := unstructured.NestedSlice(o.Object, "status", "conditions")
	return slices.ContainsFunc(conditions, func(c any) bool {
		return c.(tree)["status"] == "True" && slices.Contains(kinds, c.(tree)["type"].(string))
	})
}

// wantNoFailure checks that no controller has counted a failure or a restart, and so none has backed off.
func (j *stoppedJob) wantNoFailure() {
	j.t.Helper()
	var jobs batchv1.JobList
	j.must(j.client.List(j.ctx, &jobs, client.InNamespace(j.ns)))
	for _, job := range jobs.Items {
		if job.Status.Failed > 0 {
			j.t.Errorf("%s: the Job %s has counted %d failures", j.name, job.Name, job.Status.Failed)
		}
	}
	o := j.objects.workload()
	j.must(j.client.Get(j.ctx, client.ObjectKeyFromObject(o), o))
	restarts, _, _ := unstructured.NestedInt64(o.Object, "status", "restarts")
	failed, _, _ := unstructured.NestedInt64(o.Object, "status", "failed")
	if restarts+failed > 0 || hasCondition(o, "Failed", "Restarting") {
		j.t.Errorf("%s has the status %v", j.name, o.Object["status"])
	}
	if _, labelled := o.GetLabels()[workload.SuspendedLabel]; labelled || workload.Suspended(o) {
		j.t.Errorf("%s is left with the labels %v and the spec %v", j.name, o.GetLabels(), o.Object["spec"])
	}
	events, err := j.kube.CoreV1().Events(j.ns).List(j.ctx, metav1.ListOptions{})
	j.must(err)
	for _, e := range events.Items {
		if strings.HasSuffix(e.Reason, "JobRestarting") || e.Reason == "SuspendFailed" {
			j.t.Errorf("%s has the event %s: %s", j.name, e.Reason, e.Message)
		}
	}
}

func TestOperatorsEveryKindSurvivesThreePreemptions(t *testing.T) {
	c := newOperatorCluster(t, operatorsOf(operatorKinds)...)
	// One gang of two workloads, of which the first is checked.
	grouped := slices.Concat(c.readStopInput("pytorchjob-without-restarts"), c.readStopInput("jobset-without-retries"))
	for _, template := range []tree{
		subtree(grouped[0].Object, "spec.pytorchReplicaSpecs.Master.template"), subtree(grouped[0].Object, "spec.pytorchReplicaSpecs.Worker.template"),
		subtree(grouped[1].Object, "spec.replicatedJobs.0.template.spec.template"),
	} {
		withLabels(template, tree{schedv1alpha1.PodGroupLabel: "both"})
	}
	grouped[1].SetName("beside")
	both := c.newStoppedJob("podgroup", grouped, 4)
	both.create(both.podGroup("both", 4))
	jobs := append(c.samplesOf(slices.Concat(builtInKinds, operatorKinds)...), both,
		c.newStoppedJob("jobset without retries", c.readStopInput("jobset-without-retries"), 2),
		c.newStoppedJob("pytorchjob without restarts", c.readStopInput("pytorchjob-without-restarts"), 2),
		c.newStoppedJob("trainjob of eight", c.readStopInput("trainjob-of-eight"), 8),
		c.newStoppedJob("tfjob example", c.readExample("tfjob"), 5),
	)

	preemptThrice(c, jobs)

	for _, j := range jobs {
		if _, set := subtree(j.objects.workload().Object, "spec")["shutdownAfterJobFinishes"]; set {
			t.Errorf("%s was left with shutdownAfterJobFinishes", j.name)
		}
	}
}

func TestOperatorsJobSetRestartsAllRanksWhenOneIsDrained(t *testing.T) {
	c := newOperatorCluster(t, jobSetOperator)
	c.addOperatorNodes(1)
	set := c.readStopInput("jobset-without-retries")[0]
	subtree(set.Object, "spec.failurePolicy")["maxRestarts"] = int64(3)
	c.createServed(set)
	old := c.waitRunning("", 2)

	c.kubectl("drain", old[0].Spec.NodeName, "--pod-selector="+batchv1.JobCompletionIndexAnnotation+"=1")
	c.kubectl("uncordon", old[0].Spec.NodeName)

	c.waitPods("", 2, "new and running", func(p *v1.Pod) bool { return p.Status.Phase == v1.PodRunning && !slices.Contains(uidsOf(old), p.UID) })
	c.must(c.client.Get(c.ctx, client.ObjectKeyFromObject(set), set))
	if restarts := subtree(set.Object, "status")["restarts"]; restarts != int64(1) {
		t.Errorf("JobSet has counted %v restarts, want 1", restarts)
	}
}

// The job's worker is under the default scheduler. It ends last, and stays in sight as Failed.
func TestOperatorsJobIsResumedOnlyWhenItsFailedPodsHaveGone(t *testing.T) {
	c := newOperatorCluster(t, trainingOperator)
	c.addOperatorNodes(1)
	j := c.newStoppedJob("pytorchjob", c.readStopInput("pytorchjob-without-restarts"), 1)
	job := j.objects.workload()
	worker := subtree(job.Object, "spec.pytorchReplicaSpecs.Worker.template.spec")
	delete(worker, "schedulerName")
	delete(subtree(worker, "containers.0"), "resources")
	j.submitAll(j.objects)
	j.waitRunning("", 2)
	j.must(j.tryMerge(j.getPod("strict-worker-0"), `{"metadata": {"finalizers": ["example.com/slow"]}}`))
	c.create(c.pod("urgent", 8, c.urgent()))
	urgent := c.waitRunning("urgent", 1)
	j.waitPhase("strict-worker-0", 1, v1.PodFailed)

	c.do(control.Restart, control.Scheduler)
	c.finish(v1.PodSucceeded, urgent...)
	c.passScheduler()
	j.waitSuspendedByGangline(job)
	j.must(j.tryMerge(j.getPod("strict-worker-0"), `{"metadata": {"finalizers": null}}`))

	j.waitRunning("", 2)
	j.wantNoFailure()
}

func TestOperatorsExtraWhoseLossWouldFailItsJobIsNotEvictedAlone(t *testing.T) {
	c := newOperatorCluster(t, trainingOperator)
	c.addOperatorNodes(1)
	j := c.newStoppedJob("pytorchjob", c.readStopInput("pytorchjob-without-restarts"), 2)
	subtree(j.objects.workload().Object, "spec.runPolicy.schedulingPolicy")["minAvailable"] = int64(1)
	j.submitAll(j.objects)
	j.waitRunning("", 2)

	c.create(c.pod("peer", 4))
	c.waitReason("peer", "Waiting for GPUs")
	c.wantVictims()
	c.delete(c.getPod("peer"))

	c.create(c.pod("urgent", 4, c.urgent()))
	urgent := c.waitRunning("urgent", 1)
	c.wantVictims("strict-master-0", "strict-worker-0")
	c.finish(v1.PodSucceeded, urgent...)
	j.waitRunning("", 2)
	j.wantNoFailure()
}

func TestOperatorsEditOfTheBackoffLimitShieldsNoExtra(t *testing.T) {
	c := newOperatorCluster(t, trainingOperator)
	c.addOperatorNodes(1)
	j := c.newStoppedJob("pytorchjob", c.readStopInput("pytorchjob-without-restarts"), 2)
	job := j.objects.workload()
	subtree(job.Object, "spec.runPolicy.schedulingPolicy")["minAvailable"] = int64(1)
	subtree(job.Object, "spec.runPolicy")["backoffLimit"] = int64(3)
	subtree(job.Object, "spec.pytorchReplicaSpecs.Worker")["restartPolicy"] = "OnFailure"
	j.submitAll(j.objects)
	j.waitRunning("", 2)
	j.must(j.tryMerge(job, `{"spec": {"runPolicy": {"backoffLimit": 0}}}`))
	c.do(control.Restart, control.Scheduler)

	c.create(c.pod("peer", 4))

	peer := c.waitRunning("peer", 1)
	c.wantVictims("strict-master-0", "strict-worker-0")
	c.finish(v1.PodSucceeded, peer...)
	j.waitRunning("", 2)
	j.wantNoFailure()
}
