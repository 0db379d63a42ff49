package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

// The tests in this file are of the controller alone: their pods hold GPUs by naming a node.

func TestQuotaSchemaRefusesNonsenseAndWarnsOfSlips(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("dgx1-v100", editingNode(func(n *v1.Node) { n.Status.Capacity["rdma/ib"] = n.Status.Capacity[v1.ResourcePods] }))
	try := func(spec string) (string, error) {
		return c.run(`{apiVersion: gangline.dev/v1alpha1, kind: UserQuota, metadata: {name: q}, spec: `+spec+`}`, "kubectl", "create", "--dry-run=server", "--validate=false", "-f", "-")
	}
	for spec, want := range map[string]string{
		`{perUser: {nvidia.com/gpu: -1}}`:     "zero or more",
		`{total: {memory: -1Gi}}`:             "zero or more",
		`{total: {cpu: "1e1.5"}}`:             "zero or more",
		`{perUser: {cpu: lots}}`:              "spec.perUser.cpu",
		`{gpuModels: {H100: -4}}`:             "zero or more",
		`{gpuModels: {H100: 99999999999}}`:    "spec.gpuModels.H100",
		`{gpuHours: {limit: -1, per: Day}}`:   "spec.gpuHours.limit",
		`{gpuHours: {limit: 5, per: Decade}}`: `"Day", "Week", "Month"`,
		`{gpuHours: {limit: 5}}`:              "spec.gpuHours.per",
		`{whenExceeded: Drop}`:                `"Queue", "Reject"`,
	} {
		_, err := try(spec)
		c.refused(err, want)
	}
	for spec, want := range map[string]string{
		`{perUser: {nvidia.com/gpu: 8G}}`: "a number below a million",
		`{total: {memory: 512}}`:          "an amount with a unit",
	} {
		c.eventually("the webhook refuses "+spec, func() error {
			out, _ := try(spec)
			return hasParts(out, "is invalid", want)
		})
	}
	c.eventually("every slip is warned of", func() error {
		out, err := try(`{perUser: {nvidia.com/gpus: 8, memroy: 1Gi}, total: {requests.cpu: 4}, gpuModels: {V10: 1}}`)
		c.must(err)
		return hasParts(out, "covers nobody", `"nvidia.com/gpus"`, "Did you mean nvidia.com/gpu?", "Did you mean memory?", "Did you mean cpu?", `"V10" matches no GPU`)
	})
	out, err := try(`{default: true, perUser: {nvidia.com/gpu: 0, rdma/ib: 2, hugepages-2Mi: 1Gi}, gpuModels: {v100: 1}, gpuHours: {limit: 0.5, per: Day}}`)
	if err != nil || strings.Contains(out, "Warning") {
		t.Errorf("a sound quota: %s %v", out, err)
	}
	c.kubectl("apply", "-f", "manifests/examples/quota.yaml")
}

func TestJobThatCanNeverFitIsRefusedAndOneThatMustWaitIsWarned(t *testing.T) {
	c := newCluster(t)
	node := c.addBareNode("dgx1-v100")
	c.addBareNode("hgx-h100")
	a, free := c.person("a", "ml"), c.person("free")
	c.setQuota("research", `{groups: [ml], perUser: {nvidia.com/gpu: 8, memory: 1Ti}, gpuModels: {V100: 7}}`)
	a.accepted(c.heldFor("held", node, 6))
	c.waitHolding(a.user(), 6)

	c.refused(a.tryCreate(c.job("large", 3, 4)), a.user()+" holds 6 of 8 GPUs (UserQuota research)", "Job "+c.ns+"/large needs 12", "never fit")
	c.refused(a.tryCreate(cronJob(c.job("large", 3, 4))), "needs 12")
	c.refused(a.tryCreate(c.job("hungry", 3, 0, requesting("memory", "512Gi"))), "0 of 1Ti memory", "needs 1.5Ti")
	c.refused(a.tryCreate(c.pod("sidecar", 5, withSidecar("helper", 4))), "needs 9")
	c.refused(a.tryCreate(c.pod("pinned", 8, selecting("nvidia.com/gpu.product", "Tesla-V100-SXM2-32GB"))), "6 of 7 V100 GPUs", "another model")
	c.create(c.podGroup("three", 3))
	c.refused(a.tryCreate(c.job("grouped", 5, 4, inPodGroup("three"))), "needs 12")
	c.refused(a.tryCreate(c.fourGPUSet("parallel", 3, appsv1.ParallelPodManagement)), "needs 12", "never fit")
	free.accepted(c.job("unlimited", 3, 4))

	a.accepted(c.pod("init", 2, withInitContainer("fetch", 2), selecting("no", "node")))
	waits := c.job("waits", 2, 2)
	a.accepted(waits, "6 of 8 GPUs", "needs 4 more", "It is accepted")
	a.accepted(c.job("elastic", 16, 1, annotated(v1alpha1.AnnotationGangSize, "2"), selecting("no", "node")), "needs 16 for all its pods")
	const pair = "pod-group.scheduling.sigs.k8s.io/"
	a.accepted(c.job("paired", 16, 1, labelled(pair+"name", "p"), labelled(pair+"min-available", "2"), selecting("no", "node")), "needs 16 for all its pods")
	a.accepted(c.job("elsewhere", 16, 1, defaultScheduler(), selecting("no", "node")), "needs 16 for all its pods. Those that fit start, and the others wait.")
	twoLeft := c.job("two-completions", 16, 1, selecting("no", "node"))
	twoLeft.Spec.Completions = new(int32(2))
	a.accepted(twoLeft)

	c.refused(a.tryMerge(waits, `{"spec": {"parallelism": 5, "completions": 5}}`), "needs 10")
	cron := cronJob(c.job("nightly", 2, 4))
	cron.Spec.Suspend = new(true)
	a.accepted(cron)
	c.setQuota("research", `{groups: [ml], perUser: {nvidia.com/gpu: 4}}`)
	c.must(a.tryMerge(cron, `{"spec": {"jobTemplate": {"spec": {"template": {"spec": {"hostname": "edited"}}}}}}`))
}

func TestLimitOnTheClustersOnlyModelIsWarnedOf(t *testing.T) {
	c := newCluster(t)
	node := c.addBareNode("hgx-h100")
	a := c.person("a")
	c.setQuota("models", `{default: true, gpuModels: {H100: 4}}`)
	a.accepted(c.heldFor("held", node, 3))
	c.waitUsage(a.user(), "holds GPUs of a known model", func(s *v1alpha1.UserUsageStatus) bool { return len(s.GPUModels) == 1 })

	a.accepted(c.pod("later", 2), "3 of 4 H100 GPUs", "waits until other pods end")
	a.accepted(c.pod("never", 8), "needs 8", "nodes of another model may join")
}

func TestRejectRefusesNewJobsButNotThePodsOfAcceptedOnes(t *testing.T) {
	c := newCluster(t)
	node := c.addBareNode("dgx1-v100")
	a := c.person("a")
	c.setQuota("strict", `{default: true, perUser: {nvidia.com/gpu: 4}, whenExceeded: Reject}`)
	job := c.job("first", 2, 2, boundTo(node))
	job.Spec.Completions = new(int32(3))
	a.accepted(job)
	pods := c.waitRunning("first", 2)
	c.waitHolding(a.user(), 4)

	c.refused(a.tryCreate(c.job("second", 1, 1)), "4 of 4 GPUs", "needs 1 more", "whenExceeded: Reject")
	faked := c.pod("faked", 1)
	faked.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(job, batchv1.SchemeGroupVersion.WithKind("Job"))}
	c.refused(a.tryCreate(faked), "whenExceeded: Reject")

	c.setQuota("strict", `{default: true, perUser: {nvidia.com/gpu: 1}, whenExceeded: Reject}`)
	c.finish(v1.PodSucceeded, pods[0])
	c.waitPods("first", 1, "new", func(p *v1.Pod) bool { return p.UID != pods[0].UID && p.UID != pods[1].UID })
}

func TestUsageIsShownToAdministratorsAndToTheUser(t *testing.T) {
	c := newCluster(t)
	node := c.addBareNode("dgx1-v100")
	a, b := c.person("a", "ml"), c.person("b", "ml")
	c.setQuota("research", `{groups: [ml], perUser: {nvidia.com/gpu: 8}, total: {nvidia.com/gpu: 32}, gpuModels: {V100: 7}, gpuHours: {limit: 500, per: Month}}`)
	a.create(c.heldFor("here", node, 4), c.in(c.newNamespace()).heldFor("there", node, 2), c.pod("waits", 4))
	b.create(c.heldFor("other", node, 1))

	squeezed := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	c.eventually("kubectl get shows the usage", func() error {
		return hasParts(squeezed(c.kubectl("get", "userquotas")), "PER-USER TOTAL USED WAITING USERS", "research 8 32 7 4 "+a.user()+" 6/8 (4 waiting), "+b.user()+" 1/8")
	})
	c.must(hasParts(squeezed(c.kubectl("describe", "userquota", "research")), "Limit: 8 Name: nvidia.com/gpu Quota: research Used: 6", "User: "+a.user(), "Waiting Pods: 1"))

	// With no role but those that the chart ships.
	reader := c.as(a.user()+"-unknown", "ml")
	c.must(hasParts(squeezed(reader.gangline("quota")), "Holding: nothing", "nvidia.com/gpu you 8 0 research", "all its users 32 7"))
	c.must(hasParts(squeezed(a.gangline("quota")), "Holding: 6 nvidia.com/gpu", "Waiting: 1 pod, for 4 nvidia.com/gpu",
		"nvidia.com/gpu you 8 6 research Queue", "V100 GPUs you 7 6", "GPU-hours this month you 500"))
	c.must(hasParts(c.as("system:serviceaccount:team:robot").gangline("quota"), "charged as namespace:team", "No quota limits you."))
	var standing struct {
		Limits []struct{ Kind, Limit, Used string }
	}
	c.must(json.Unmarshal([]byte(b.gangline("quota", "-o", "json")), &standing))
	if got := fmt.Sprint(standing.Limits[0]); got != "{perUser 8 1}" {
		t.Errorf("the first limit in JSON is %s", got)
	}
	_, err := a.tryKubectl("delete", "userusages", "--all")
	c.refused(err, "forbidden")
}

func TestGPUHoursSurviveRestartsAndDeletionAndCountOnce(t *testing.T) {
	c := newCluster(t)
	node := c.addBareNode("dgx1-v100")
	a := c.person("a")
	began := time.Now()
	kept, deleted := c.heldFor("kept", node, 1), c.heldFor("deleted", node, 4)
	a.create(kept, deleted)
	c.waitHolding(a.user(), 5)

	c.do(control.Kill, control.Controller)
	c.do(control.Start, control.Controller)
	c.finish(v1.PodSucceeded, kept)
	c.waitHolding(a.user(), 4)
	deleting := time.Now()
	c.delete(deleted)
	spent := c.waitHolding(a.user(), 0)
	ended := time.Now()
	if began.UTC().Day() != ended.UTC().Day() {
		t.Skip("the day turned")
	}
	least, most := 4*(deleting.Unix()-deleted.CreationTimestamp.Unix()-1), 5*(ended.Unix()-began.Unix())
	if got := spent.GPUSeconds.Day.Value(); got < max(least, 1) || got > most {
		t.Errorf("%d GPU-seconds, want %d to %d", got, least, most)
	}

	// The finished pod is still there for a new leader to find.
	c.do(control.Restart, control.Controller)
	a.create(c.pod("marker", 0, selecting("no", "node")))
	after := c.waitUsage(a.user(), "has been counted again", func(s *v1alpha1.UserUsageStatus) bool { return s.WaitingPods == 1 })
	if after.GPUSeconds.Day.Cmp(spent.GPUSeconds.Day) != 0 && after.AccountedUntil.UTC().Day() == began.UTC().Day() {
		t.Errorf("a restart changed %s GPU-seconds to %s", &spent.GPUSeconds.Day, &after.GPUSeconds.Day)
	}
}

func TestPodThatCanNeverEndStopsCounting(t *testing.T) {
	c := newCluster(t)
	node := c.addBareNode("dgx1-v100")
	a := c.person("a")
	c.setQuota("eight", `{default: true, perUser: {nvidia.com/gpu: 8}, whenExceeded: Reject}`)
	a.create(c.heldFor("stuck", node, 8, func(p *v1.Pod) { p.Spec.TerminationGracePeriodSeconds = new(int64(1)) }))
	c.waitRunning("stuck", 1)
	c.waitHolding(a.user(), 8)
	c.refused(a.tryCreate(c.pod("next", 8)), "8")

	// Nobody plays this node's kubelet any more.
	c.watcher.bare.Delete(node)
	c.delete(c.getPod("stuck"))

	spent := c.waitHolding(a.user(), 0)
	stuck := c.getPod("stuck")
	if most := 8 * (accounting.CountsUntil(stuck).Unix() - stuck.CreationTimestamp.Unix()); hasEnded(stuck) || spent.GPUSeconds.Day.Value() > most {
		t.Errorf("%s has cost %s GPU-seconds, want it still running and at most %d", summarize(stuck), &spent.GPUSeconds.Day, most)
	}
	c.do(control.Kill, control.Controller)
	c.do(control.Start, control.Controller)
	a.create(c.pod("next", 8, selecting("no", "node")))
	after := c.waitUsage(a.user(), "has been counted again", func(s *v1alpha1.UserUsageStatus) bool { return s.WaitingPods == 1 })
	if len(after.Used) > 0 || after.GPUSeconds.Day.Cmp(spent.GPUSeconds.Day) > 0 {
		t.Errorf("a new controller charges %v, and has raised %s GPU-seconds to %s", after.Used, &spent.GPUSeconds.Day, &after.GPUSeconds.Day)
	}
}

func TestPodsThatGoRoundGanglineCanBeRefused(t *testing.T) {
	c := newCluster(t)
	c.do(control.Restart, control.Controller, "--bypass=refuse")
	pinned := c.pod("pinned", 1)
	pinned.Spec.NodeName = "node"
	c.refused(c.tryCreate(pinned), "nodeSelector instead of nodeName")
	c.refused(c.tryCreate(c.pod("other", 1, defaultScheduler())), "set schedulerName: gangline")
	c.refused(c.tryCreate(c.job("job", 1, 1, defaultScheduler())), "Job "+c.ns+"/job", "set schedulerName: gangline")
	c.accepted(c.pod("no-gpus", 0, defaultScheduler()))
	c.accepted(c.pod("ours", 1))
}
