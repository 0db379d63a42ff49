package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

func (c *cluster) recordsOf(workload string) []v1alpha1.Gang {
	c.t.Helper()
	var list v1alpha1.GangList
	c.must(c.client.List(c.ctx, &list, client.InNamespace(c.ns), client.MatchingFields{"status.workload.name": workload}))
	return list.Items
}

// waitRecord waits until a workload has exactly one record, and that passes the check.
func (c *cluster) waitRecord(workload, what string, check func(*v1alpha1.GangStatus) bool) (record *v1alpha1.Gang) {
	c.t.Helper()
	c.eventually("the record of "+workload+" "+what, func() error {
		all := c.recordsOf(workload)
		if len(all) != 1 {
			return fmt.Errorf("it has %d records", len(all))
		}
		record = &all[0]
		if !check(&record.Status) {
			text, _ := json.Marshal(record.Status)
			return fmt.Errorf("it is %s: %s", storyOf(&record.Status), text)
		}
		return nil
	})
	return record
}

// storyOf sums a record up as "Queued/TooFewGPUs: Started Stopped/Preempted".
func storyOf(s *v1alpha1.GangStatus) string {
	story := strings.TrimSuffix(string(s.Phase)+"/"+s.Reason, "/") + ":"
	for _, e := range s.History {
		story += " " + strings.TrimSuffix(string(e.Event)+"/"+e.Reason, "/")
	}
	return story
}

func (c *cluster) waitStory(workload, story string) *v1alpha1.Gang {
	c.t.Helper()
	return c.waitRecord(workload, "is "+story, func(s *v1alpha1.GangStatus) bool { return storyOf(s) == story })
}

// waitProgress waits until a workload's record has progress that passes the check.
func (c *cluster) waitProgress(workload, what string, check func(v1alpha1.GangProgress) bool) *v1alpha1.Gang {
	c.t.Helper()
	return c.waitRecord(workload, what, func(s *v1alpha1.GangStatus) bool { return len(s.Progress) == 1 && check(s.Progress[0]) })
}

// rewriteRecord changes a record in the scheduler's name, to stand for time that has passed.
func (c *cluster) rewriteRecord(workload string, edit func(*v1alpha1.GangProgress)) {
	c.t.Helper()
	record := &c.recordsOf(workload)[0]
	patch := client.MergeFrom(record.DeepCopy())
	edit(&record.Status.Progress[0])
	c.must(c.as("system:serviceaccount:"+systemNamespace+":gangline-scheduler").client.Patch(c.ctx, record, patch))
}

func TestRecordTellsAJobsStoryAndOutlivesIt(t *testing.T) {
	c := newCluster(t)
	node := c.addBareNode("hgx-h100")
	ann, elsewhere := c.person("ann"), c.in(c.newNamespace())
	c.create(c.pod("first", 8))
	first := c.waitRunning("first", 1)
	job := c.job("train", 2, 4)
	ann.create(job)

	name := c.waitStory("train", "Queued/TooFewGPUs:").Name
	table := c.kubectl("get", "gangs", name)
	if want := `^NAME +PHASE +OWNER +SIZE +AGE +REASON\ntrain-\w{8} +Queued +` + ann.user() + ` +2 pods, 8 GPUs +\d+s +TooFewGPUs\n$`; !regexp.MustCompile(want).MatchString(table) {
		t.Errorf("kubectl get gangs shows\n%s", table)
	}
	c.finish(v1.PodSucceeded, first...)
	c.waitStory("first", "Succeeded: Started Ended/Succeeded")
	c.waitStory("train", "Running: Started")

	elsewhere.create(elsewhere.pod("secret-project", 8, c.urgent()))
	urgent := elsewhere.waitRunning("secret-project", 1)
	c.waitStory("train", "Queued/TooFewGPUs: Started Stopped/Preempted")
	c.finish(v1.PodSucceeded, urgent...)
	c.waitStory("train", "Running: Started Stopped/Preempted Started")
	c.finish(v1.PodSucceeded, c.waitRunning("train", 2)...)
	const whole = "Succeeded: Started Stopped/Preempted Started Ended/Succeeded"
	c.waitStory("train", whole)

	c.delete(job)
	c.waitGone("train")
	c.do(control.Restart, control.Scheduler)
	c.create(c.pod("last", 1))
	c.waitStory("last", "Running: Started")
	s := c.waitStory("train", whole).Status
	if most := 8 * time.Since(job.CreationTimestamp.Time).Hours(); s.GPUHours <= 0 || s.GPUHours > most || s.Starts != 2 || s.Stops != 1 {
		t.Errorf("it counts %d starts, %d stops and %v GPU-hours of at most %v", s.Starts, s.Stops, s.GPUHours, most)
	}
	described := c.kubectl("describe", "gang", name)
	c.must(hasParts(strings.Join(strings.Fields(described), " "), "Gpu Hours:", "Placed 2 pods of gang "+c.ns+"/train", "Gpus: 0-7 Node: "+node,
		"Preempted for a gang of another namespace", "its priority is 100", "Kind: Job", "Size: 2 pods, 8 GPUs"))
	if strings.Contains(described, "secret-project") || strings.Contains(described, elsewhere.ns) {
		t.Errorf("the record names the other namespace or its job:\n%s", described)
	}
	t.Log(table, described)
}

func TestRecordNamesNoOtherNamespacesReservation(t *testing.T) {
	c := newCluster(t)
	c.configure(control.Scheduler, "reserveAfter: 5m", "reserveAfter: 0s")
	c.addBareNode("hgx-h100")
	elsewhere := c.in(c.newNamespace())
	c.create(c.pod("running", 4))
	c.waitRunning("running", 1)
	elsewhere.create(elsewhere.pod("secret-project", 8))
	elsewhere.waitReason("secret-project", "It has reserved")

	c.create(c.pod("small", 1))
	elsewhere.create(elsewhere.pod("neighbour", 1))

	c.must(hasParts(elsewhere.waitStory("neighbour", "Queued/Reserved:").Status.Message, "secret-project"))
	if message := c.waitStory("small", "Queued/Reserved:").Status.Message; strings.Contains(message, "secret-project") || !strings.Contains(message, "another namespace") {
		t.Errorf("the record says: %s", message)
	}
}

func TestRecordsOfJobsThatDoNotSucceed(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	failing, deleted, suspended, unseen := c.job("failing", 1, 1), c.job("deleted", 2, 8), c.job("suspended", 1, 1), c.pod("unseen", 1)
	failing.Spec.BackoffLimit = new(int32(0))
	c.create(failing, deleted, suspended, unseen, c.podGroup("short", 2), c.pod("short-0", 1, inPodGroup("short")))
	for _, name := range []string{"failing", "suspended", "unseen"} {
		c.waitStory(name, "Running: Started")
	}
	c.waitStory("short", "Incomplete/Incomplete:")
	c.waitStory("deleted", "Queued/NeverFits:")

	c.finish(v1.PodFailed, c.waitRunning("failing", 1)...)
	c.delete(deleted)
	c.must(c.tryMerge(suspended, `{"spec": {"suspend": true}}`))

	failed := c.waitStory("failing", "Failed/WorkloadFailed: Started Stopped/PodsFailed Ended/WorkloadFailed").Status
	c.must(hasParts(failed.History[1].Message+failed.Message, "Its pod failing-", "BackoffLimitExceeded"))
	c.waitStory("deleted", "Failed/Deleted: Ended/Deleted")
	c.must(hasParts(c.waitStory("suspended", "Incomplete/NoPods: Started Stopped/PodsDeleted").Status.Message, "suspended"))

	c.do(control.Kill, control.Scheduler)
	c.delete(unseen)
	c.waitGone("unseen")
	c.must(c.tryMerge(suspended, `{"spec": {"suspend": false}}`))
	c.do(control.Start, control.Scheduler)

	c.waitStory("unseen", "Failed/Vanished: Started Ended/Vanished")
	c.waitStory("suspended", "Running: Started Stopped/PodsDeleted Started")
}

func TestRecordNamesThePodThatBroughtItsGangDown(t *testing.T) {
	c := newCluster(t)
	c.addNode("hgx-h100")
	job := c.job("train", 2, 1, terminateFor(2*time.Second))
	job.Spec.BackoffLimit = new(int32(0))
	c.create(job)
	culprit := c.waitRunning("train", 2)[0]
	c.waitStory("train", "Running: Started")

	c.finish(v1.PodFailed, culprit)

	history := c.waitRecord("train", "has failed", func(s *v1alpha1.GangStatus) bool { return s.Phase == v1alpha1.GangFailed }).Status.History
	if stop := history[len(history)-2]; stop.Reason != "PodsFailed" || !strings.Contains(stop.Message, culprit.Name) {
		t.Errorf("its history is %+v", history)
	}
}

func TestRecordsOfJobsThatEndWhileNoSchedulerRuns(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	cleared := c.job("cleared", 1, 1)
	c.create(cleared, c.job("kept", 1, 1))
	c.waitStory("cleared", "Running: Started")
	c.waitStory("kept", "Running: Started")

	c.do(control.Kill, control.Scheduler)
	c.finish(v1.PodSucceeded, c.waitRunning("", 2)...)
	c.kubectl("wait", "--for=condition=Complete", "job/cleared", "job/kept")
	c.delete(cleared)
	c.waitGone("cleared")
	ended := time.Now()
	c.do(control.Start, control.Scheduler)

	c.waitStory("cleared", "Failed/Vanished: Started Ended/Vanished")
	if s := c.waitStory("kept", "Succeeded: Started Ended/Succeeded").Status; s.History[1].At.After(ended) {
		t.Errorf("it ended by %v, and its record says at %v", ended, s.History[1].At)
	}
}

func TestAnotherUsersGroupOfTheSameNameHasItsOwnRecord(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	c.create(c.podGroup("grp", 1))
	ann, bo := c.person("ann"), c.person("bo")
	first := c.pod("first", 1, inPodGroup("grp"))
	ann.create(first)
	c.finish(v1.PodSucceeded, c.waitRunning("first", 1)...)
	c.waitStory("grp", "Succeeded: Started Ended/Succeeded")
	c.delete(first)
	c.waitGone("first")

	bo.create(c.pod("second", 1, inPodGroup("grp")))

	want := map[string]string{ann.user(): "Succeeded: Started Ended/Succeeded", bo.user(): "Running: Started"}
	c.eventually("each user has a record", func() error {
		got := map[string]string{}
		for _, record := range c.recordsOf("grp") {
			got[record.Status.Owner] = storyOf(&record.Status)
		}
		if !maps.Equal(got, want) {
			return fmt.Errorf("the records are %v", got)
		}
		return nil
	})
}

func TestRecordNamesTheExtraThatWasEvicted(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	c.create(c.job("elastic", 4, 2, annotated(v1alpha1.AnnotationGangSize, "2")))
	c.waitRunning("elastic", 4)

	c.create(c.pod("urgent", 2, c.urgent()))

	c.must(hasParts(c.waitStory("elastic", "Running/TooFewGPUs: Started Shrunk/Preempted").Status.History[1].Message, "elastic-", "above the minimum"))
}

func TestPodsThatStandAloneShareARecord(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	pod := c.pod("", 1, labelled("app", "serve"))
	pod.Spec.RestartPolicy = v1.RestartPolicyAlways
	serve := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: "serve"}, Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(2)), Selector: &metav1.LabelSelector{MatchLabels: pod.Labels},
		Template: v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec},
	}}
	c.create(serve)
	c.waitStory("serve", "Running: Started Started")
	c.kubectl("rollout", "restart", "deployment/serve")
	c.waitRecord("serve", "has the new pods too", func(s *v1alpha1.GangStatus) bool {
		return s.Starts == 4 && s.Stops == 2 && s.Size == "2 pods, 2 GPUs" && s.Workload.Kind == "Deployment"
	})

	c.create(c.job("sweep", 3, 3, annotated(v1alpha1.AnnotationGangSize, "1")))
	if s := c.waitStory("sweep", "Running/TooFewGPUs: Started Started").Status; s.Size != "3 pods, 9 GPUs" || s.HeldGPUs != 6 || !s.Shared {
		t.Errorf("the sweep has %s and holds %v GPUs", s.Size, s.HeldGPUs)
	}
	c.finish(v1.PodSucceeded, c.waitRunning("sweep", 2)...)
	c.finish(v1.PodSucceeded, c.waitRunning("sweep", 1)...)
	c.waitStory("sweep", "Succeeded: Started Started Started Ended/Succeeded")
	if names := strings.Fields(c.kubectl("get", "gangs", "-o", "name")); len(names) != 2 {
		t.Errorf("the records are %v", names)
	}
}

func TestRecordsAreReadInOnesOwnNamespaceAndNotForged(t *testing.T) {
	c := newCluster(t)
	elsewhere := c.newNamespace()
	c.create(c.pod("mine", 1))
	record := c.waitRecord("mine", "exists", func(*v1alpha1.GangStatus) bool { return true })
	everything := []string{rbacv1.ResourceAll}
	c.create(&rbacv1.Role{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: "all"},
		Rules:      []rbacv1.PolicyRule{{APIGroups: everything, Resources: everything, Verbs: everything}},
	})
	c.kubectl("create", "rolebinding", "viewer", "--clusterrole=view", "--user=viewer")
	c.kubectl("create", "rolebinding", "admin", "--clusterrole=admin", "--user=admin")
	c.kubectl("create", "rolebinding", "wildcard", "--role=all", "--user=wildcard")
	for _, user := range []string{"viewer", "admin", "wildcard"} {
		c.eventually(user+" reads the record", func() error {
			out, err := c.as(user).tryKubectl("get", "gangs")
			return errors.Join(err, hasParts(out, record.Name))
		})
	}

	const forged = `{apiVersion: gangline.dev/v1alpha1, kind: Gang, metadata: {name: forged}, status: {phase: Queued, workload: {name: forged}}}`
	for user, refusal := range map[string]string{"viewer": "cannot", "admin": "cannot", "wildcard": "scheduler alone writes"} {
		as := c.as(user)
		out, _ := as.in(elsewhere).tryKubectl("get", "gangs")
		c.must(hasParts(out, "Forbidden"))
		out, _ = as.tryApply(forged)
		c.must(hasParts(out, refusal))
		out, _ = as.tryKubectl("patch", "gang", record.Name, "--type=merge", "-p", `{"status": {"priority": 1000}}`)
		c.must(hasParts(out, refusal))
	}
	c.as("wildcard").kubectl("label", "gang", record.Name, "project=bert")
}

func TestRecordsThatCannotBeWrittenOrKeptStopNothing(t *testing.T) {
	c := newCluster(t)
	c.configure(control.Scheduler, "maxEndedRecords: 20000", "maxEndedRecords: 1")
	c.addBareNode("hgx-h100")
	full := c.in(c.newNamespace())
	full.kubectl("create", "quota", "no-records", "--hard=count/gangs.gangline.dev=0")
	full.create(full.pod("refused", 1))
	full.waitRunning("refused", 1)

	c.create(c.pod("older", 1), c.pod("newer", 1))
	c.delete(c.waitStory("older", "Running: Started"))
	c.finish(v1.PodSucceeded, c.getPod("older"))
	c.waitStory("older", "Succeeded: Started Ended/Succeeded")
	c.finish(v1.PodSucceeded, c.getPod("newer"))
	c.waitStory("newer", "Succeeded: Started Ended/Succeeded")

	c.eventually("the older record is deleted", func() error {
		if len(c.recordsOf("older")) > 0 {
			return errors.New("it is there")
		}
		return nil
	})
	if got := full.recordsOf("refused"); len(got) > 0 {
		t.Fatalf("the quota let %s in", got[0].Name)
	}
	full.kubectl("delete", "quota", "no-records")
	full.waitStory("refused", "Running: Started")
}

func TestNewLeaderKeepsAGangsAgeInLine(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	c.create(c.pod("running", 8))
	running := c.waitRunning("running", 1)
	c.create(c.gang("old", 1, 8)...)
	c.waitStory("old", "Queued/TooFewGPUs:")
	c.create(c.pod("young", 8))
	c.waitStory("young", "Queued/TooFewGPUs:")
	// The old gang never leaves the line, and ends up with a pod that is younger than the young one's.
	c.create(c.pod("old-again", 8, inPodGroup("old")))
	c.waitReason("old-again", "Waiting for GPUs")
	c.delete(c.getPod("old-0"))
	c.passScheduler()

	c.do(control.Kill, control.Scheduler)
	c.finish(v1.PodSucceeded, running...)
	c.do(control.Start, control.Scheduler)

	c.waitBound("old-again", 1)
	c.waitReason("young", "Waiting for GPUs")
}

func TestNewLeaderGoesOnWithTheWaitForNVLink(t *testing.T) {
	c := newCluster(t)
	node := c.addBareNode("dgx1-v100")
	c.occupy("middle", node, []int{2, 3, 4, 5})
	ends := c.occupy("ends", node, []int{0, 1, 6, 7})
	c.create(c.pod("train", 4))
	c.waitProgress("train", "has it crowded out", func(p v1alpha1.GangProgress) bool { return p.Wait.CrowdedOut })
	c.delete(ends)
	wait := c.waitProgress("train", "has the start of its wait", func(p v1alpha1.GangProgress) bool { return !p.Wait.NVLinkSince.IsZero() }).Status.Progress[0].Wait

	// An hour in line does not use the wait up, since the gang had nothing to turn down then.
	c.do(control.Kill, control.Scheduler)
	c.rewriteRecord("train", func(p *v1alpha1.GangProgress) { p.Wait.Since = time.Now().Add(-time.Hour).Format(time.RFC3339) })
	c.do(control.Start, control.Scheduler)
	c.passScheduler()
	c.waitReason("train", "Waiting for NVLink")
	c.create(c.pod("bystander", 0))
	c.waitStory("bystander", "Running: Started")
	if got := c.recordsOf("train")[0].Status.Progress[0].Wait; !got.NVLinkSince.Equal(&wait.NVLinkSince) {
		t.Errorf("the wait now counts from %v, and did from %v", got.NVLinkSince, wait.NVLinkSince)
	}

	c.do(control.Kill, control.Scheduler)
	c.rewriteRecord("train", func(p *v1alpha1.GangProgress) { p.Wait.NVLinkSince.Time = wait.NVLinkSince.Add(-10 * time.Minute) })
	c.do(control.Start, control.Scheduler)

	c.must(hasParts(placementOf(c.waitBound("train", 1)[0]), "not joined by NVLink"))
}

func TestNewLeaderKeepsALostMembersPlace(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	c.create(c.gang("train", 2, 4, requesting(v1.ResourceCPU, "2"))...)
	pods := c.waitRunning("train", 2)
	c.create(c.pod("eager", 4))
	c.waitStory("train", "Running: Started")
	c.finish(v1.PodFailed, pods[0])
	kept := c.waitProgress("train", "has the kept place", func(p v1alpha1.GangProgress) bool { return len(p.Kept) == 1 }).Status.Progress[0].Kept

	c.do(control.Kill, control.Scheduler)
	c.do(control.Start, control.Scheduler)
	c.create(c.pod("bystander", 0))
	c.waitStory("bystander", "Running: Started")

	c.waitReason("eager", "Waiting for GPUs")
	if got := c.waitStory("train", "Degraded/Lost: Started Degraded/Lost").Status.Progress[0].Kept; !equality.Semantic.DeepEqual(got, kept) {
		t.Errorf("the new leader keeps %+v, and the old one kept %+v", got, kept)
	}
	c.create(c.pod("train-again", 4, requesting(v1.ResourceCPU, "2"), inPodGroup("train")))
	if got := c.waitBound("train-again", 1)[0]; !slices.Equal(assignedUUIDs(got), assignedUUIDs(pods[0])) {
		t.Errorf("the replacement got %v, want %v", assignedUUIDs(got), assignedUUIDs(pods[0]))
	}
	c.waitStory("train", "Running: Started Degraded/Lost Recovered")
}

func TestNewLeaderGoesOnWithTheTimeUntilARelease(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(2, "hgx-h100")
	c.create(c.job("train", 2, 8))
	pods := c.waitRunning("train", 2)
	c.kubectl("drain", pods[1].Spec.NodeName)
	c.waitProgress("train", "has the start of its shortfall", func(p v1alpha1.GangProgress) bool { return !p.ShortSince.IsZero() })

	// The bind moves into the past too, since a shortfall from before the gang's start does not count.
	c.do(control.Kill, control.Scheduler)
	c.must(c.client.Status().Patch(c.ctx, pods[0], client.RawPatch(types.StrategicMergePatchType,
		fmt.Appendf(nil, `{"status": {"conditions": [{"type": "PodScheduled", "lastTransitionTime": %q}]}}`, time.Now().Add(-time.Hour).Format(time.RFC3339)))))
	c.rewriteRecord("train", func(p *v1alpha1.GangProgress) { p.ShortSince.Time = p.ShortSince.Add(-5 * time.Minute) })
	c.do(control.Start, control.Scheduler)

	c.waitEvent(pods[0].Name, "Released")
	c.waitRecord("train", "tells of the release", func(s *v1alpha1.GangStatus) bool { return strings.HasSuffix(storyOf(s), "Stopped/Released") })
}

func TestGangIsDegradedWhileItsNodeIsUnreachable(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(2, "hgx-h100")
	c.create(c.job("train", 2, 8))
	node := c.waitRunning("train", 2)[1].Spec.NodeName
	c.waitStory("train", "Running: Started")

	c.setReachable(false, node)
	c.waitStory("train", "Degraded/Unreachable: Started Degraded/Unreachable")
	c.setReachable(true, node)
	c.waitStory("train", "Running: Started Degraded/Unreachable Recovered")
}
