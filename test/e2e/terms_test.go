package e2e

import (
	"errors"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/test/sandbox/control"
)

func nodeCritical(p *v1.Pod) { p.Spec.PriorityClassName = "system-node-critical" }

func classOf(option podOption) string {
	var p v1.Pod
	option(&p)
	return p.Spec.PriorityClassName
}

// allowNoLoss makes a disruption budget for the pods whose label app has this name.
func (c *cluster) allowNoLoss(name string) {
	c.t.Helper()
	c.create(&policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: name},
		Spec:       policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(100)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}},
	})
}

// waitRefusal returns once the webhook refuses an object, as it does a moment after a quota has gone.
func (c *cluster) waitRefusal(object client.Object, parts ...string) {
	c.t.Helper()
	c.eventually(object.GetName()+" is refused", func() error {
		if err := c.client.Create(c.ctx, object.DeepCopyObject().(client.Object), client.DryRunAll); err != nil {
			return hasParts(err.Error(), parts...)
		}
		return errors.New("it is accepted")
	})
}

func TestSystemClassGivesAnOrdinaryUserNothing(t *testing.T) {
	c := newCluster(t)
	a, urgent := c.person("a"), c.urgent()
	node := c.addBareNode("hgx-h100")
	// The Job gets past the webhook under a right that is gone when its pod is made.
	grant := c.setQuota("a", "{users: [%s], priorityClasses: [system-node-critical]}", a.user())
	sneak := c.job("sneak", 1, 4, nodeCritical)
	sneak.Spec.Suspend = new(true)
	a.eventually("the Job is accepted", func() error { return a.tryCreate(sneak) })
	c.delete(grant)
	a.waitRefusal(c.pod("bare", 4, nodeCritical), "may not use the priority class system-node-critical", classOf(urgent))
	a.waitRefusal(c.job("job", 1, 4, nodeCritical), "may not use the priority class system-node-critical")
	a.accepted(c.pod("foreign", 4, nodeCritical, boundTo(node)))
	c.waitRunning("foreign", 1)
	a.create(c.pod("running", 4))
	running := c.waitRunning("running", 1)[0]
	a.create(c.pod("earlier", 4))
	c.waitReason("earlier", "Waiting for GPUs")

	c.must(a.tryMerge(sneak, `{"spec": {"suspend": false}}`))

	c.waitReason("sneak", "Waiting for GPUs")
	c.waitEvent("sneak", "It has the default priority, 0", "it is the system's")
	c.wantVictims()
	c.finish(v1.PodSucceeded, running)
	c.finish(v1.PodSucceeded, c.waitRunning("earlier", 1)...)
	sneaked := c.waitRunning("sneak", 1)[0]

	c.create(c.pod("urgent", 8, urgent))

	c.waitBound("urgent", 1)
	c.wantVictims("foreign", sneaked.Name)
}

func TestQuotaNamesThePriorityClassesOfItsUsers(t *testing.T) {
	c := newCluster(t)
	a, high, highest := c.person("a"), c.urgent(), c.withPriority(200, v1.PreemptLowerPriority)
	c.addBareNode("hgx-h100")
	c.create(c.pod("running", 8))
	c.waitRunning("running", 1)
	job := c.job("job", 1, 8, high)
	job.Spec.Suspend = new(true)
	a.accepted(job)

	c.gangline("quota", "set", "team", "--users", a.user(), "--priority-classes", "[]")
	a.waitRefusal(c.pod("bare", 8, high), "UserQuota team does not list it")
	c.must(a.tryMerge(job, `{"spec": {"suspend": false}}`))
	c.waitEvent("job", "It has the default priority")
	c.waitReason("job", "Waiting for GPUs")
	c.wantVictims()

	c.gangline("quota", "set", "team", "--priority-classes", classOf(high))
	c.waitBound("job", 1)
	c.wantVictims("running")
	a.waitRefusal(c.job("other", 1, 8, highest), "They may use", classOf(high))
	c.must(hasParts(c.kubectl("patch", "userquota", "team", "--type=merge", "-p", `{"spec": {"priorityClasses": ["hihg"]}}`), `no PriorityClass "hihg"`))
}

func TestBackfillerYieldsAsFirstPromised(t *testing.T) {
	c := newCluster(t)
	a := c.person("a")
	c.configure(control.Scheduler, "reserveAfter: 5m", "reserveAfter: 0s")
	c.addBareNode("hgx-h100")
	c.create(c.pod("running", 4, maxRuntime("1h")))
	running := c.waitRunning("running", 1)[0]
	c.create(c.pod("large", 8))
	c.waitReason("large", "should start by")
	liar := c.pod("liar", 1, maxRuntime("2s"), labelled("app", "liar"), func(p *v1.Pod) { p.Finalizers = []string{"example.com/keep"} })
	a.create(c.pod("open-ended", 1), liar)
	c.waitRunning("liar", 1)
	c.waitReason("open-ended", "Waiting behind a reservation")
	c.delete(c.getPod("open-ended"))
	defer func() { c.must(client.IgnoreNotFound(c.tryMerge(liar, `{"metadata": {"finalizers": null}}`))) }()

	c.must(a.tryMerge(liar, `{"metadata": {"annotations": {"gangline.dev/max-runtime": "8760h"}}}`))
	c.refused(a.tryMerge(liar, `{"metadata": {"annotations": {"gangline.dev/terms": "{}"}}}`), policyWords)
	c.allowNoLoss("liar")
	c.do(control.Restart, control.Scheduler)
	c.finish(v1.PodSucceeded, running)

	c.waitBound("large", 1)
	c.waitEvent("liar", "has run longer than its gangline.dev/max-runtime")
}

func TestNeitherAHigherMinimumNorAnotherUsersPodChangesAGang(t *testing.T) {
	c := newCluster(t)
	a, b, high := c.person("a"), c.person("b"), c.urgent()
	c.addBareNode("hgx-h100")
	group := c.podGroup("train", 2)
	c.create(group)
	a.create(c.gang("train", 3, 2, high)[1:]...)
	c.waitRunning("train", 3)

	b.create(c.pod("guest", 2, inPodGroup("train")))
	c.waitReason("guest", "1 of 2 exist", "pods of another owner")
	c.must(c.tryMerge(group, `{"spec": {"minMember": 3}}`))
	c.waitReason("guest", "1 of 3 exist")
	c.create(c.pod("lower", 4, c.withPriority(50, v1.PreemptLowerPriority)))
	c.waitReason("lower", "Waiting for GPUs")
	c.wantVictims()

	c.create(c.pod("equal", 4, high))

	c.waitBound("equal", 1)
	c.wantVictims("train-2")
}

func TestDisruptionBudgetHoldsAgainstPriorityButNotAgainstAGuarantee(t *testing.T) {
	c := newCluster(t)
	a, b, urgent := c.person("a"), c.person("b"), c.urgent()
	elsewhere := c.in(c.newNamespace())
	c.setQuota("b", "{users: [%s], guaranteedGPUs: 8}", b.user())
	c.addBareNode("hgx-h100")
	c.allowNoLoss("chatbot")
	a.create(c.job("borrower", 2, 4, labelled("app", "chatbot")))
	c.waitRunning("borrower", 2)

	c.create(c.pod("near", 8, urgent))
	elsewhere.create(elsewhere.pod("far", 8, urgent))
	c.waitReason("near", "the PodDisruptionBudget chatbot is in the way")
	if reason := elsewhere.waitReason("far", "a disruption budget in another namespace is in the way"); strings.Contains(reason, "chatbot") {
		t.Errorf("another namespace reads: %s", reason)
	}
	c.wantVictims()
	c.delete(c.getPod("near"), elsewhere.getPod("far"))

	b.create(c.pod("guaranteed", 8))

	c.waitBound("guaranteed", 1)
	c.waitEvent("borrower", "within their guaranteed GPUs")
}

func TestVictimThatGoesAtOnceIsTakenBeforeOneWithADayOfGrace(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(2, "hgx-h100")
	c.create(c.pod("quick", 8))
	c.waitRunning("quick", 1)
	c.accepted(c.job("slow", 1, 4, terminateFor(24*time.Hour)), "a pod that Gangline preempts gets at most 900")
	c.waitRunning("slow", 1)

	c.create(c.pod("urgent", 8, c.urgent()))

	c.waitBound("urgent", 1)
	c.wantVictims("quick")
}

func TestKubeletEndsASuspendedVictimWithinTheLongestGracePeriod(t *testing.T) {
	c := newCluster(t)
	c.configure(control.Scheduler, "maxGracePeriod: 15m", "maxGracePeriod: 2s")
	c.addNode("hgx-h100")
	job := c.job("slow", 2, 4, terminateFor(24*time.Hour))
	job.Spec.BackoffLimit = new(int32(0))
	c.create(job)
	c.waitRunning("slow", 2)

	c.create(c.pod("urgent", 8, c.urgent()))

	c.waitRunning("urgent", 1)
	c.waitEvent("slow", "Job suspended", "Job resumed")
	c.waitReason("slow", "Waiting for GPUs")
}
