package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

func (c *cluster) waitQuotaStatus(name, what string, check func(*v1alpha1.UserQuotaStatus) bool) {
	c.t.Helper()
	c.eventually("UserQuota "+name+" "+what, func() error {
		var q v1alpha1.UserQuota
		c.must(c.client.Get(c.ctx, client.ObjectKey{Name: name}, &q))
		if !check(&q.Status) {
			return fmt.Errorf("its status is %+v", q.Status)
		}
		return nil
	})
}

func TestTeamsShareByWeightAndTakeTheirFloorsBack(t *testing.T) {
	c := newCluster(t)
	a, b, late := c.person("a"), c.person("b"), c.person("c")
	c.setQuota("lab", "{total: {nvidia.com/gpu: 8}}")
	c.setQuota("vision", "{parent: lab, weight: 3, users: [%s]}", a.user())
	c.setQuota("speech", "{parent: lab, users: [%s]}", b.user())
	b.create(c.gpuDeployment("speech", 8, terminateFor(time.Second)))
	a.create(c.gpuDeployment("vision", 8, terminateFor(time.Second)))
	c.waitPods("", 16, "waiting", func(p *v1.Pod) bool { return reasonOf(p) != "" })

	c.addBareNodes(2, "hgx-h100")

	for team, gpus := range map[string]int{"vision": 6, "speech": 2} {
		c.waitPods("", gpus, "running for "+team, func(p *v1.Pod) bool { return p.Status.Phase == v1.PodRunning && strings.HasPrefix(p.Name, team) })
	}
	c.waitPods("", 8, "over the lab's total", func(p *v1.Pod) bool { return strings.Contains(reasonOf(p), "UserQuota lab") })
	c.waitQuotaStatus("lab", "counts the teams below it", func(s *v1alpha1.UserQuotaStatus) bool { return s.Used.Name("nvidia.com/gpu", "").Value() == 8 })
	c.pluginSays("why vision", "team lab", "team vision", "75%", "/speech-")

	c.setQuota("theory", "{parent: lab, totalGuaranteedGPUs: 2, users: [%s]}", late.user())
	late.create(c.pod("proof", 2))
	c.waitRunning("proof", 1)
	if victims := c.victims(); len(victims) != 2 {
		t.Errorf("the victims are %v, want two", victims)
	}
}

func TestTreeOfTeamsIsKeptSoundOrSaysWhatIsWrong(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	const quota = "{apiVersion: gangline.dev/v1alpha1, kind: UserQuota, metadata: {name: %s}, spec: %s}\n---\n"
	c.apply(fmt.Sprintf(quota, "lab", "{weight: 2}") + fmt.Sprintf(quota, "vision", "{parent: lab, totalGuaranteedGPUs: 9}"))
	c.waitQuotaStatus("vision", "tells of its floor", func(s *v1alpha1.UserQuotaStatus) bool {
		return hasParts(s.Problem, "come to 9 GPUs", "report 8") == nil
	})

	for spec, want := range map[string]string{"{parent: vision}": "which is below it", "{parent: lob}": `no UserQuota "lob"`, "{weight: 0}": "spec.weight"} {
		if out, err := c.tryApply(fmt.Sprintf(quota, "lab", spec)); err == nil || !strings.Contains(out+err.Error(), want) {
			t.Errorf("%s: got %q and %v, want a refusal with %q", spec, out, err, want)
		}
	}

	c.kubectl("delete", "userquota", "lab")
	c.waitQuotaStatus("vision", "tells of its parent", func(s *v1alpha1.UserQuotaStatus) bool { return strings.Contains(s.Problem, `no UserQuota "lab"`) })
}

func TestANewLeaderRemembersWhoHadTheCluster(t *testing.T) {
	c := newCluster(t)
	busy, rested := c.person("a"), c.person("b")
	c.apply(fmt.Sprintf(
		"{apiVersion: gangline.dev/v1alpha1, kind: UserUsage, metadata: {name: %s}, spec: {user: %s}, status: {accountedUntil: %q, gpuSeconds: {day: 360000, week: 360000, month: 360000}}}",
		accounting.UsageName(busy.user()), busy.user(), accounting.PeriodStart("Day", time.Now()).Add(-time.Second).Format(time.RFC3339)))
	c.do(control.Restart, control.Scheduler)
	c.addBareNode("hgx-h100")
	c.create(c.pod("first", 8))
	first := c.waitRunning("first", 1)
	busy.create(c.pod("older", 8))
	c.waitReason("older")
	rested.create(c.pod("younger", 8))
	c.waitReason("younger")
	c.pluginSays("why older", "number 2 in line", "RECENT GPU-HOURS", "the owner of number 1")

	c.finish(v1.PodSucceeded, first...)

	c.waitRunning("younger", 1)
}
