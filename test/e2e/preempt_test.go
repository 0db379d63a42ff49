package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/test/sandbox/control"
)

// withPriority makes a PriorityClass, and returns once pods can use it.
func (c *cluster) withPriority(value int32, policy v1.PreemptionPolicy) podOption {
	c.t.Helper()
	name := strings.ToLower(fmt.Sprintf("t%d-%d-%s", c.number, value, policy))
	c.must(client.IgnoreAlreadyExists(c.client.Create(c.ctx, &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Value: value, PreemptionPolicy: &policy})))
	option := func(p *v1.Pod) { p.Spec.PriorityClassName = name }
	c.eventually("the PriorityClass is known", func() error { return c.client.Create(c.ctx, c.pod("probe", 0, option), client.DryRunAll) })
	return option
}

func (c *cluster) urgent() podOption { return c.withPriority(100, v1.PreemptLowerPriority) }

func (c *cluster) waitEvent(name string, parts ...string) {
	c.t.Helper()
	c.eventually(name+" has an event", func() error { return hasParts(c.eventsOf(name), parts...) })
}

func isDisrupted(pod *v1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == v1.DisruptionTarget && c.Status == v1.ConditionTrue })
}

// victims names the pods that have ever been marked for eviction, in order.
func (c *cluster) victims() (names []string) {
	l := &c.watcher.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, pod := range l.pods {
		if isDisrupted(pod) {
			names = append(names, pod.Name)
		}
	}
	slices.Sort(names)
	return names
}

func (c *cluster) wantVictims(want ...string) {
	c.t.Helper()
	c.passScheduler()
	c.eventually("exactly the right pods are evicted", func() error {
		if got := c.victims(); !slices.Equal(got, want) {
			return fmt.Errorf("the victims are %v, want %v", got, want)
		}
		return nil
	})
}

func TestPreemptionTakesAWholeGangAndKeepsItsGPUs(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(2, "hgx-h100")
	c.create(c.gang("wide", 2, 8, terminateFor(time.Hour))...)
	victims := c.waitRunning("wide", 2)
	c.create(c.pod("waiting", 8), c.pod("polite", 8, c.withPriority(200, v1.PreemptNever)))
	c.create(c.gang("too-large", 3, 8, c.urgent())...)
	c.waitReason("polite", "Waiting for GPUs")
	c.wantVictims()

	c.create(c.gang("urgent", 2, 6, c.urgent())...)

	c.waitReason("urgent", "Waiting for pods to end", "2 more pods")
	c.waitEvent("wide-0", "Preempted for gang "+c.ns+"/urgent", "its priority is 100")
	c.finish(v1.PodFailed, victims[0])
	c.waitReason("polite", "is kept for gang "+c.ns+"/urgent")
	c.finish(v1.PodFailed, victims[1])
	c.waitBound("urgent", 2)
	c.wantVictims("wide-0", "wide-1")
}

func TestGuaranteeIsTakenBackWithOneEviction(t *testing.T) {
	c := newCluster(t)
	a, b := c.person("a"), c.person("b")
	c.setQuota("a", "{users: [%s], guaranteedGPUs: 3}", a.user())
	c.setQuota("b", "{users: [%s], guaranteedGPUs: 5}", b.user())
	c.addBareNode("hgx-h100")
	a.create(c.gpuDeployment("lone", 4, c.urgent(), terminateFor(time.Second)))
	b.create(c.pod("b-first", 1))
	c.waitRunning("", 5)

	b.create(c.pod("b-more", 4))

	c.waitRunning("b-more", 1)
	c.waitPods("", 1, "waiting", func(p *v1.Pod) bool { return strings.Contains(reasonOf(p), "Waiting for GPUs") })
	victims := c.victims()
	if len(victims) != 1 {
		t.Fatalf("the victims are %v, want one", victims)
	}
	c.waitEvent(victims[0], "within their guaranteed GPUs")
	c.wantVictims(victims...)
}

func TestVictimThatSticksCostsNoOther(t *testing.T) {
	c := newCluster(t)
	nodes := c.addBareNodes(2, "hgx-h100")
	c.create(c.pod("stuck", 4, terminateFor(time.Hour), selecting(v1.LabelHostname, nodes[0])))
	c.create(c.pod("bystander", 6, terminateFor(time.Hour), selecting(v1.LabelHostname, nodes[1])))
	c.waitRunning("", 2)
	c.create(c.pod("urgent", 8, c.urgent()))
	c.waitReason("urgent", "Waiting for pods to end")

	c.create(c.pod("other", 2))
	if got := c.waitBound("other", 1)[0].Spec.NodeName; got != nodes[1] {
		t.Errorf("it took the room on %s", got)
	}
	c.do(control.Restart, control.Scheduler)

	c.wantVictims("stuck")
	c.finish(v1.PodFailed, c.getPod("stuck"))
	c.waitBound("urgent", 1)
}

func TestElasticGangGivesUpExactlyOnePod(t *testing.T) {
	c := newCluster(t)
	c.addNode("hgx-h100", migGPUs(5, 6, 7))
	elastic := c.gang("elastic", 5, 1)
	elastic[0] = c.podGroup("elastic", 4)
	c.create(elastic...)
	c.waitRunning("elastic", 5)

	c.create(c.pod("other", 1))

	c.waitRunning("other", 1)
	c.wantVictims("elastic-4")
	c.waitEvent("elastic-4", "above the minimum")
}

func TestPreemptionRespectsBudgetsAndTheMinimumRunTime(t *testing.T) {
	c := newCluster(t)
	c.configure(control.Scheduler, "minRuntime: 0s", "minRuntime: 1h")
	c.addBareNode("hgx-h100")
	c.create(c.gang("guarded", 2, 4, labelled("app", "guarded"))...)
	c.waitRunning("guarded", 2)
	c.create(c.pod("urgent", 4, c.urgent()))
	c.waitReason("urgent", "Waiting for GPUs")
	c.wantVictims()
	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: "guarded"},
		Spec:       policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "guarded"}}},
	}
	c.create(budget)
	c.configure(control.Scheduler, "minRuntime: 1h", "minRuntime: 0s")
	c.wantVictims()

	c.must(c.tryMerge(budget, `{"spec": {"minAvailable": 0}}`))

	c.waitBound("urgent", 1)
	c.wantVictims("guarded-0", "guarded-1")
}

func TestJobWithDefaultSettingsSurvivesTwoPreemptions(t *testing.T) {
	c := newCluster(t)
	c.addNode("hgx-h100")
	job := c.job("train", 8, 1, runFor(15*time.Second))
	c.create(job)

	for round := range 2 {
		c.waitPods("train", 8, "running afresh", func(p *v1.Pod) bool { return p.Status.Phase == v1.PodRunning && !isDisrupted(p) })
		name := fmt.Sprint("urgent-", round)
		c.create(c.pod(name, 1, c.urgent(), runFor(0)))
		c.waitPhase(name, 1, v1.PodSucceeded)
	}

	c.eventually("the Job is complete", func() error {
		c.must(c.client.Get(c.ctx, client.ObjectKeyFromObject(job), job))
		if !slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == batchv1.JobComplete }) {
			return errors.New(job.Status.String())
		}
		return nil
	})
	if victims := c.victims(); len(victims) != 16 || job.Status.Failed != 0 {
		t.Errorf("%d pods were evicted and %d counted as failed, want 16 and 0", len(victims), job.Status.Failed)
	}
	c.must(hasParts(c.kubectl("describe", "job", "train"), "Preempted for gang"))
}
