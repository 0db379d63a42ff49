package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/cli/hours"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

// reportedFor returns a user's one row in a report.
func (c *cluster) reportedFor(user, month string) (row hours.Row, err error) {
	c.t.Helper()
	var r hours.Report
	// Notes follow the JSON.
	c.must(json.NewDecoder(strings.NewReader(c.gangline("report", "--month", month, "--by", "team,user,namespace,model", "-o", "json"))).Decode(&r))
	rows := slices.DeleteFunc(r.Rows, func(row hours.Row) bool { return row.User != user })
	if len(rows) != 1 {
		return row, fmt.Errorf("%s has the rows %+v", user, rows)
	}
	return rows[0], nil
}

// endPod reports a pod's end as a kubelet does, and returns for how many seconds its status says that it was bound.
func (c *cluster) endPod(name string, phase v1.PodPhase, conditions ...v1.PodCondition) float64 {
	c.t.Helper()
	pod, now := c.getPod(name), metav1.Now()
	for _, condition := range conditions {
		condition.LastTransitionTime = now
		pod.Status.Conditions = append(pod.Status.Conditions, condition)
	}
	pod.Status.Phase = phase
	pod.Status.ContainerStatuses = []v1.ContainerStatus{{Name: pod.Spec.Containers[0].Name, State: v1.ContainerState{Terminated: &v1.ContainerStateTerminated{FinishedAt: now}}}}
	c.must(c.client.Status().Update(c.ctx, pod))
	bound := pod.Status.Conditions[slices.IndexFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == v1.PodScheduled })]
	return float64(now.Unix() - bound.LastTransitionTime.Unix())
}

func TestReportEqualsTheSumFromThePodsAcrossRestarts(t *testing.T) {
	stayClearOfMidnight()
	c := newCluster(t)
	node, elsewhere := c.addBareNode("dgx1-v100"), c.in(c.newNamespace())
	a, b := c.asLocalEditor(fmt.Sprintf("t%d-user-a", c.number)), elsewhere.person("b")
	c.setQuota("lab", `{weight: 1, users: [%s]}`, b.user())
	c.setQuota("vision", `{parent: lab, users: [%s]}`, a.user())
	// The release wrote this in the last second of last month.
	c.apply(fmt.Sprintf(`{apiVersion: gangline.dev/v1alpha1, kind: UserUsage, metadata: {name: %s}, spec: {user: %s},
  status: {accountedUntil: %q, gpuSeconds: {day: "3600", week: "3600", month: 90k}, summary: "1.0 today, 1.0 this week, 25.0 this month"}}`,
		accounting.UsageName(a.user()), a.user(), accounting.PeriodStart("Month", time.Now()).Add(-time.Second).Format(time.RFC3339)))

	// Once a pod is on record as waiting, nothing is written until it is seen to be bound. So no second is missed.
	gate := func(p *v1.Pod) { p.Spec.SchedulingGates = []v1.PodSchedulingGate{{Name: "example.com/test"}} }
	for person, pod := range map[*cluster]*v1.Pod{a: c.pod("train", 4, gate), b: elsewhere.pod("eval", 2, gate)} {
		person.create(pod)
		c.waitUsage(person.user(), "waits", func(s *v1alpha1.UserUsageStatus) bool { return s.WaitingPods == 1 })
		c.must(c.tryMerge(pod, `{"spec": {"schedulingGates": null}}`))
	}
	train := c.waitRunning("train", 1)[0]
	elsewhere.waitRunning("eval", 1)
	c.create(&v1alpha1.GPUUsage{ObjectMeta: metav1.ObjectMeta{Name: node}, Status: v1alpha1.GPUUsageStatus{
		MeasuredAt: metav1.Now(), Containers: []v1alpha1.ContainerGPUUsage{{PodUID: train.UID, UtilizationPercent: new(int32(50))}},
	}})

	c.do(control.Restart, control.Controller)
	c.eventually("the pod has been measured, and the namespaces' names are kept", func() error {
		var names v1.ConfigMap
		err := c.client.Get(c.ctx, types.NamespacedName{Namespace: systemNamespace, Name: accounting.NamespaceNames}, &names)
		if err = errors.Join(err, hasParts(fmt.Sprint(names.Data), c.ns, elsewhere.ns)); err == nil {
			if row, _ := c.reportedFor(a.user(), "this"); row.Busy != nil {
				return nil
			}
			err = errors.New("no time is measured")
		}
		// A UserUsage that is deleted is written again at once, with all its hours.
		for _, person := range []*cluster{a, b} {
			c.must(client.IgnoreNotFound(c.client.Delete(c.ctx, &v1alpha1.UserUsage{ObjectMeta: metav1.ObjectMeta{Name: accounting.UsageName(person.user())}})))
			c.waitHolding(person.user(), map[*cluster]int{a: 4, b: 2}[person])
		}
		return err
	})
	c.do(control.Stop, control.Scheduler)
	c.do(control.Stop, control.Controller)
	trained := 4 * c.endPod("train", v1.PodSucceeded)
	evaluated := 2 * elsewhere.endPod("eval", v1.PodFailed, v1.PodCondition{Type: v1.DisruptionTarget, Status: v1.ConditionTrue, Reason: v1.PodReasonTerminationByKubelet})
	c.do(control.Start, control.Controller)
	c.do(control.Start, control.Scheduler)

	// This administrator may not read namespaces, and so has their names as if they had been deleted.
	admin, model := c.asQuotaAdmin("quota-admin"), c.gpuTopology(node).Status.Model
	for _, want := range []struct {
		month      string
		labels     hours.Labels
		held, lost float64
		measured   bool
	}{
		{"this", hours.Labels{Team: "vision", TeamPath: "lab/vision", User: a.user(), Namespace: c.ns, Model: model}, trained, 0, true},
		{"this", hours.Labels{Team: "lab", TeamPath: "lab", User: b.user(), Namespace: elsewhere.ns, Model: model}, evaluated, evaluated, false},
		{"last", hours.Labels{Team: hours.Unknown, TeamPath: hours.Unknown, User: a.user(), Namespace: hours.Unknown, Model: hours.Unknown}, 90000, 0, false},
	} {
		c.eventually("the report has the GPU-seconds of the pods", func() error {
			row, err := admin.reportedFor(want.labels.User, want.month)
			if err == nil && (row.Labels != want.labels || math.Abs(row.Held*3600-want.held) > 1e-6 || math.Abs(row.LostToFaults*3600-want.lost) > 1e-6 ||
				want.measured != (row.Busy != nil) || want.measured && *row.Busy != *row.Idle) {
				err = fmt.Errorf("it has %+v, which are %g GPU-seconds, want %+v", row, row.Held*3600, want)
			}
			return err
		})
	}
	t.Logf("the pods held %g and %g GPU-seconds", trained, evaluated)
	admin.pluginSays("report --by team", "(its own people)", "vision")
	c.must(lacksNames(a.pluginSays("report --by namespace -o csv", ","+c.ns+",", ",other-"), elsewhere.ns))
	a.pluginSays("history --since 1h", "train "+a.user()+" Succeeded 1 pod, 4 GPUs")
	c.pluginSays("history -A --phase Failed", elsewhere.ns+" eval "+b.user()+" Failed")
	_, err := c.as("stranger").tryGangline("history")
	c.refused(err, "you may not list the records of namespace "+c.ns)
}
