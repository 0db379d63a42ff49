package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

// waitReplacement waits until a Deployment has a pod that waits for a reason with all the parts, and returns that.
func (c *cluster) waitReplacement(deployment string, parts ...string) (pod *v1.Pod) {
	c.t.Helper()
	c.eventually("the new pod of "+deployment+" waits", func() error {
		pods := c.podsOf("")
		at := slices.IndexFunc(pods, func(p *v1.Pod) bool { return strings.HasPrefix(p.Name, deployment+"-") && p.Spec.NodeName == "" })
		if at < 0 {
			return fmt.Errorf("no pod of %s waits", deployment)
		}
		pod = pods[at]
		return hasParts(reasonOf(pod), parts...)
	})
	return pod
}

func TestJobsEndForGoodAtTheirOwnersMaxRuntime(t *testing.T) {
	c := newCluster(t)
	a := c.person("a")
	c.addBareNode("hgx-h100")
	a.create(c.pod("older", 1))
	older := c.waitRunning("older", 1)
	team := c.setQuota("team", "{users: [%s], maxRuntime: 6s}", a.user())
	c.refused(c.tryMerge(team, `{"spec": {"maxRuntime": "7d"}}`), "write 168h for 7 days")
	c.refused(c.tryMerge(team, `{"spec": {"reclaimIdleAfter": "-1h"}}`), "write 168h for 7 days")
	a.waitRefusal(c.job("long", 1, 1, maxRuntime("1h")), "the maxRuntime of 6s in UserQuota team")
	train, bounded := c.job("train", 2, 1), c.job("bounded", 1, 1)
	bounded.Spec.ActiveDeadlineSeconds = new(int64(3600))
	template, selector := c.serverTemplate("lab")
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: "lab"}, Spec: appsv1.StatefulSetSpec{Selector: selector, Template: template}}
	// A scheduler that starts has the quota before it places anything.
	c.do(control.Stop, control.Scheduler)
	a.accepted(bounded, "allow 1h, but it is ended at")
	a.create(train, c.gpuDeployment("notebook", 1), c.pod("routed", 1, defaultScheduler()), c.trainingJob("own", 1, 1), set)
	c.do(control.Start, control.Scheduler)

	for _, name := range []string{"train", "bounded", "routed", "own"} {
		c.waitEvent(name, "will be ended for good", "Timed out", "the maxRuntime of 6s in UserQuota team")
		c.waitRecord(name, "has timed out", func(s *v1alpha1.GangStatus) bool {
			return s.Phase == v1alpha1.GangFailed && s.Reason == "TimedOut" && s.Starts == 1
		})
	}
	c.must(hasParts(c.gangline("why", "train"), "ended without success", "Timed out"))
	c.eventually("the Job has failed", func() error {
		c.must(c.client.Get(c.ctx, client.ObjectKeyFromObject(train), train))
		return hasParts(fmt.Sprint(train.Status.Conditions), string(batchv1.JobFailed), batchv1.JobReasonDeadlineExceeded)
	})
	c.waitSuspension(c.jobNamed("bounded"), true, false)
	advice := c.waitReason("lab-0", "Timed out", "kubectl annotate pod lab-0")
	held := c.waitReplacement("notebook", "Timed out", "To run it again: kubectl annotate pod")
	c.waitProgress("notebook", "names the pod", func(p v1alpha1.GangProgress) bool { return p.Comeback.Pod == string(held.UID) })

	c.setQuota("team", "{users: [%s], maxRuntime: 48h}", a.user())
	c.do(control.Restart, control.Scheduler)
	c.must(a.tryMerge(bounded, `{"spec": {"suspend": false}}`))
	c.waitRunning("bounded", 1)
	c.eventually("why gives the new end", func() error {
		return hasParts(strings.Join(strings.Fields(c.gangline("why", "bounded")), " "), "will be ended for good", "48h")
	})
	runAgain := func(advice string) {
		_, command, _ := strings.Cut(advice, "kubectl ")
		a.kubectl(strings.Fields(command)...)
	}
	runAgain(c.waitReason(held.Name, "Timed out"))
	c.waitRecord("notebook", "runs again", func(s *v1alpha1.GangStatus) bool { return s.Phase == v1alpha1.GangRunning && s.Starts == 2 })
	runAgain(advice)
	c.waitRunning("lab-0", 1)
	c.wantUndisturbed(older...)
}

func TestIdleNotebookGivesWayToAJobThatWaits(t *testing.T) {
	c := newCluster(t)
	a := c.person("a")
	c.addNode("hgx-h100")
	busy := c.pod("busy", 7, nvlink("any"), usingMemory("8Gi"), computing())
	a.create(busy, c.gpuDeployment("notebook", 1, c.urgent()))
	running := c.waitRunning("busy", 1)
	c.setQuota("team", "{users: [%s], reclaimIdleAfter: 2s}", a.user())
	c.create(c.pod("large", 8))
	c.waitRecord("notebook", "has been warned", func(s *v1alpha1.GangStatus) bool { return s.Reason == "IdleGPUs" })
	c.waitReason("large", "Waiting for GPUs")
	c.wantVictims()

	c.create(c.pod("small", 1))

	small := c.waitRunning("small", 1)
	c.waitReplacement("notebook", "Waiting for GPUs", "evicted for idle GPUs")
	c.waitRecord("notebook", "names the cause", func(s *v1alpha1.GangStatus) bool {
		return slices.ContainsFunc(s.History, func(e v1alpha1.GangEvent) bool {
			return e.Reason == "Reclaimed" && strings.Contains(e.Message, "idle for longer than its owner's reclaimIdleAfter")
		})
	})
	c.wantUndisturbed(running[0], small[0])
}
