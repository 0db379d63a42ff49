package e2e

import (
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

// stayClearOfMidnight keeps a real turn of the day out of a test of GPU-hours.
func stayClearOfMidnight() {
	if left := time.Until(accounting.NextTurn(time.Now())); left < 3*waitLimit {
		time.Sleep(left)
	}
}

func TestHoursOfPodsThatComeAndGoWhileTheControllerIsDown(t *testing.T) {
	stayClearOfMidnight()
	c := newCluster(t)
	c.addBareNode("dgx1-v100")
	a := c.person("a")
	c.setQuota("budget", `{default: true, gpuHours: {limit: 0.002, per: Day}}`)
	gate := func(p *v1.Pod) { p.Spec.SchedulingGates = []v1.PodSchedulingGate{{Name: "example.com/test"}} }
	ours, other, next := c.pod("ours", 4, gate), c.pod("other", 2, gate, defaultScheduler()), c.pod("next", 1, gate)
	open := func(pod *v1.Pod) { c.must(c.tryMerge(pod, `{"spec": {"schedulingGates": null}}`)) }
	// The second user has no limit, so their pod stays with the default scheduler.
	b := c.person("b")
	c.setQuota("free", `{users: [%s]}`, b.user())
	a.create(ours, next)
	b.create(other)

	c.do(control.Kill, control.Controller)
	opened := time.Now()
	open(ours)
	open(other)
	c.waitRunning("ours", 1)
	c.waitRunning("other", 1)
	running := time.Now()
	c.waitUsage(a.user(), "has spent the budget", func(s *v1alpha1.UserUsageStatus) bool { return s.GPUSeconds.Day.Value() >= 8 })
	deleting := time.Now()
	c.delete(ours, other)
	c.waitGone("ours")
	c.waitGone("other")
	gone := time.Now()

	// Nothing is left but what the scheduler remembers.
	c.kubectl("delete", "userusages", "--all")
	open(next)
	c.waitReason("next", "has spent all 0.002 GPU-hours")
	c.do(control.Start, control.Controller)
	least, most := deleting.Unix()-running.Unix(), gone.Unix()-opened.Unix()+1
	for user, gpus := range map[string]int64{a.user(): 4, b.user(): 2} {
		c.waitUsage(user, fmt.Sprintf("has held %d GPUs for %d to %d seconds", gpus, least, most), func(s *v1alpha1.UserUsageStatus) bool {
			spent := s.GPUSeconds.Day.Value()
			return len(s.Used) == 0 && spent >= max(gpus*least, 1) && spent <= gpus*most
		})
	}
	c.waitReason("next", "has spent all 0.002 GPU-hours")

	c.kubectl("patch", "userusage", accounting.UsageName(a.user()), "--type=merge", "--patch", noHours)
	c.waitBound("next", 1)
}

func TestNewSchedulerHoldsToHoursThatOnlyPodsStillTell(t *testing.T) {
	stayClearOfMidnight()
	c := newCluster(t)
	c.addBareNodes(2, "dgx1-v100")
	a := c.person("a")
	c.setQuota("budget", `{default: true, gpuHours: {limit: 0.002, per: Day}}`)
	a.create(c.pod("spender", 8))
	c.waitUsage(a.user(), "has spent the budget", func(s *v1alpha1.UserUsageStatus) bool { return s.GPUSeconds.Day.Value() >= 8 })
	c.do(control.Stop, control.Scheduler)
	a.create(c.pod("next", 1))
	c.do(control.Stop, control.Controller)
	c.kubectl("delete", "userusages", "--all")

	c.do(control.Start, control.Scheduler)

	c.waitReason("next", "has spent all 0.002 GPU-hours")
}

func TestDeletedReportsOfUsageReturn(t *testing.T) {
	c := newCluster(t)
	node := c.addNode("dgx1-v100")
	a := c.person("a")
	quota := c.setQuota("eight", `{default: true, perUser: {nvidia.com/gpu: 8}}`)
	a.create(c.pod("holder", 2))
	c.waitRunning("holder", 1)
	c.waitHolding(a.user(), 2)
	named := metav1.ObjectMeta{Name: node}
	reports := []client.Object{
		&v1alpha1.GPUUsage{ObjectMeta: named}, &v1alpha1.GPUTopology{ObjectMeta: named},
		&v1alpha1.UserUsage{ObjectMeta: metav1.ObjectMeta{Name: accounting.UsageName(a.user())}},
	}
	waitAll := func() {
		c.eventually("the reports show the pod", func() error {
			for _, object := range append(reports, quota) {
				if err := c.client.Get(c.ctx, client.ObjectKeyFromObject(object), object); err != nil {
					return err
				}
			}
			if containers := reports[0].(*v1alpha1.GPUUsage).Status.Containers; len(containers) != 2 {
				return fmt.Errorf("the GPUUsage has %+v", containers)
			}
			return hasParts(quota.Status.Summary, a.user()+" 2/8")
		})
	}
	waitAll()

	c.delete(reports...)
	c.kubectl("patch", "userquota", quota.Name, "--subresource=status", "--type=merge", "--patch", `{"status": null}`)
	quota.Status = v1alpha1.UserQuotaStatus{}

	waitAll()
	c.waitUsage(a.user(), "holds 2 GPUs of a known model", func(s *v1alpha1.UserUsageStatus) bool { return len(s.GPUModels) == 1 })
}
