package e2e

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

// The tests in this file try the ways round a quota, under the chart's defaults.

const thirdScheduler = "third"

func scheduledBy(name string) podOption { return func(p *v1.Pod) { p.Spec.SchedulerName = name } }

func seeingGPUs(which string) podOption {
	return func(p *v1.Pod) { p.Spec.Containers[0].Env = []v1.EnvVar{{Name: request.VisibleDevices, Value: which}} }
}

// playThirdScheduler binds each pod of that scheduler that no gate holds back.
func (c *cluster) playThirdScheduler(node string) {
	for _, pod := range c.watcher.current() {
		if pod.Spec.SchedulerName == thirdScheduler && pod.Spec.NodeName == "" && len(pod.Spec.SchedulingGates) == 0 {
			binding := &v1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: v1.ObjectReference{Kind: "Node", Name: node}}
			if err := c.kube.CoreV1().Pods(pod.Namespace).Bind(c.ctx, binding, metav1.CreateOptions{}); !apierrors.IsConflict(err) {
				c.must(err)
			}
		}
	}
}

// restartGangline kills the scheduler and the controller, and starts them again.
func (c *cluster) restartGangline() {
	c.t.Helper()
	c.do(control.Kill, control.Scheduler)
	c.do(control.Kill, control.Controller)
	c.do(control.Start, control.Controller)
	c.do(control.Start, control.Scheduler)
}

// whileControllerIsAway reports whether a request failed only because no webhook could judge it.
func whileControllerIsAway(err error) bool {
	return err != nil && (strings.Contains(err.Error(), "failed calling webhook") || strings.Contains(err.Error(), "only just started"))
}

// persist repeats a request until the controller has judged it.
func (c *cluster) persist(try func() error) error {
	for {
		if err := try(); !whileControllerIsAway(err) || c.ctx.Err() != nil {
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func TestNoWayRoundPassesTheLimit(t *testing.T) {
	c := newCluster(t)
	nodes := c.addBareNodes(8, "dgx1-v100")
	const limit, each = 4, 50
	ways := map[string]func(i int) podOption{
		"default": func(int) podOption { return defaultScheduler() },
		"third":   func(int) podOption { return scheduledBy(thirdScheduler) },
		"node":    func(i int) podOption { return boundTo(nodes[1+i%7]) },
	}
	names := slices.Sorted(maps.Keys(ways))
	// One person for each way, and one who tries them all together.
	people := map[string]*cluster{"mixed": c.person("mixed")}
	for way := range ways {
		people[way] = c.person(way)
	}
	c.setQuota("four", `{default: true, perUser: {nvidia.com/gpu: %d}}`, limit)
	var tries []func() error
	for i := range each {
		for way, person := range people {
			option := ways[way]
			if option == nil {
				option = ways[names[i%len(names)]]
			}
			pod := c.pod(fmt.Sprint(way, "-", i), 1, option(i))
			tries = append(tries, func() error { return client.IgnoreAlreadyExists(person.tryCreate(pod.DeepCopy())) })
		}
		seeing := c.pod(fmt.Sprint("seeing-", i), 0, defaultScheduler(), seeingGPUs("all"))
		tries = append(tries, func() error {
			err := people["default"].tryCreate(seeing.DeepCopy())
			if whileControllerIsAway(err) {
				return err
			}
			return hasParts(fmt.Sprint(err), "sets NVIDIA_VISIBLE_DEVICES", "UserQuota four")
		})
	}
	settled := func(finished int) (bound []*v1.Pod) {
		c.eventually("everyone holds their limit, and the rest wait for quota", func() error {
			c.playThirdScheduler(nodes[0])
			bound = nil
			for way := range people {
				held, waiting := 0, 0
				for _, pod := range c.watcher.current() {
					switch {
					case !strings.HasPrefix(pod.Name, way+"-") || hasEnded(pod):
					case pod.Spec.NodeName != "":
						held, bound = held+1, append(bound, pod)
					case strings.Contains(reasonOf(pod), "UserQuota four"):
						waiting++
					}
				}
				if held > limit {
					t.Fatalf("by way of %s, %d GPUs are held", way, held)
				}
				if held != limit || waiting != each-limit-finished {
					return fmt.Errorf("by way of %s, %d are bound and %d wait", way, held, waiting)
				}
			}
			return nil
		})
		return bound
	}

	most, created := c.watchHeld(), make(chan error, 1)
	go func() { created <- inParallel(len(tries), func(i int) error { return c.persist(tries[i]) }) }()
	c.eventually("a pod is bound", func() error {
		if !slices.ContainsFunc(c.watcher.current(), func(p *v1.Pod) bool { return p.Spec.NodeName != "" }) {
			return errors.New("none is")
		}
		return nil
	})
	c.restartGangline()
	c.must(<-created)
	c.finish(v1.PodSucceeded, settled(0)...)
	c.restartGangline()
	settled(limit)
	if peak := most(); peak != limit*len(people) {
		t.Errorf("%d GPUs were held at once, want %d", peak, limit*len(people))
	}
}

func TestResizesTogetherNeverPassTheLimit(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(7, "dgx1-v100")
	a := c.person("a")
	// The role edit may not resize.
	c.grant("cluster-admin", a.user())
	c.setQuota("cpus", `{default: true, perUser: {cpu: 10}}`)
	a.create(c.job("small", 50, 1, requesting(v1.ResourceCPU, "100m")))
	pods := c.waitRunning("small", 50)
	c.waitHolding(a.user(), 50)
	resize := func(pod *v1.Pod, cpu string, options ...client.SubResourcePatchOption) error {
		patch := fmt.Appendf(nil, `{"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": %q}}}]}}`, cpu)
		return a.client.SubResource("resize").Patch(c.ctx, pod.DeepCopy(), client.RawPatch(types.StrategicMergePatchType, patch), options...)
	}
	c.must(resize(pods[0], "5100m", client.DryRunAll))

	var answered atomic.Int32
	done := make(chan error, 1)
	go func() {
		done <- inParallel(len(pods), func(i int) error {
			defer answered.Add(1)
			if err := c.persist(func() error { return resize(pods[i], "1100m") }); err != nil {
				return hasParts(err.Error(), "of 10 CPUs (UserQuota cpus)", "A resize cannot wait")
			}
			return nil
		})
	}()
	c.eventually("a resize is answered", func() error {
		if answered.Load() == 0 {
			return errors.New("none is")
		}
		return nil
	})
	c.restartGangline()
	c.must(<-done)
	grown := slices.DeleteFunc(c.podsOf("small"), func(p *v1.Pod) bool { return p.Spec.Containers[0].Resources.Requests.Cpu().MilliValue() == 100 })
	if len(grown) != 5 {
		t.Fatalf("%d pods grew by a CPU, want the 5 that fit", len(grown))
	}
	c.must(resize(grown[0], "50m"))
}

func TestWorkOfTheUnlimitedIsStoredAsWritten(t *testing.T) {
	c := newCluster(t)
	a := c.person("a")
	check := func() {
		t.Helper()
		for _, option := range []podOption{defaultScheduler(), scheduledBy(thirdScheduler), boundTo("somewhere"), seeingGPUs("all")} {
			// The API server adds the same defaults in kube-system, where Gangline's webhook does not look.
			pod, job := c.pod("pod", 1, defaultScheduler(), option), c.job("job", 2, 1, defaultScheduler(), option)
			job.Spec.ManualSelector, job.Spec.Selector = new(true), &metav1.LabelSelector{MatchLabels: map[string]string{"job": "job"}}
			job.Spec.Template.Labels = job.Spec.Selector.MatchLabels
			plainPod, plainJob := pod.DeepCopy(), job.DeepCopy()
			plainPod.Namespace, plainJob.Namespace = metav1.NamespaceSystem, metav1.NamespaceSystem
			c.must(errors.Join(
				a.client.Create(c.ctx, pod, client.DryRunAll), a.client.Create(c.ctx, job, client.DryRunAll),
				c.client.Create(c.ctx, plainPod, client.DryRunAll), c.client.Create(c.ctx, plainJob, client.DryRunAll)))
			if !equality.Semantic.DeepEqual(pod.Spec, plainPod.Spec) || !equality.Semantic.DeepEqual(job.Spec, plainJob.Spec) {
				t.Errorf("got %v and %v, want %v and %v", pod.Spec, job.Spec, plainPod.Spec, plainJob.Spec)
			}
			if pod.Annotations[v1alpha1.AnnotationOwner] != a.user() || pod.Annotations[v1alpha1.AnnotationRouted] != "" {
				t.Errorf("the pod's annotations are %v, want its owner and no route", pod.Annotations)
			}
		}
	}
	check()
	c.setQuota("others", `{users: [someone-else], perUser: {nvidia.com/gpu: 1}}`)
	check()
}

func TestRoutedPodsRunAsTheyWouldHave(t *testing.T) {
	c := newCluster(t)
	nodes := c.addBareNodes(2, "dgx1-v100")
	c.updateNode(nodes[1], func(n *v1.Node) {
		n.Spec.Taints, n.Spec.Unschedulable = []v1.Taint{{Key: "dedicated", Effect: v1.TaintEffectNoSchedule}}, true
	})
	a := c.person("a")
	c.setQuota("six", `{default: true, perUser: {nvidia.com/gpu: 6}}`)

	// A node's name passes taints, and the manifest can be applied again.
	manifest := fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: pinned}, spec: {nodeName: %s, schedulerName: default-scheduler,
		tolerations: [{key: other, operator: Exists}], containers: [{name: main, image: any, resources: {limits: {nvidia.com/gpu: 2}}}]}}`, nodes[1])
	a.apply(manifest)
	if pod := c.waitBound("pinned", 1)[0]; pod.Spec.NodeName != nodes[1] {
		t.Errorf("%s, want it on %s", summarize(pod), nodes[1])
	}
	a.apply(manifest)

	// A Job is no gang, unless it asks to be one.
	a.create(c.job("gang", 5, 1, defaultScheduler(), annotated(v1alpha1.AnnotationGangSize, "5")))
	c.waitReason("gang", "needs 5 more")
	a.create(c.job("loose", 7, 1, defaultScheduler()))
	c.waitHolding(a.user(), 6)
	if slices.ContainsFunc(c.podsOf("gang"), func(p *v1.Pod) bool { return p.Spec.NodeName != "" }) {
		t.Error("a part of the gang has started")
	}
}

func TestGateIsOpenedOnlyByGanglineOrAnAdministrator(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(1, "dgx1-v100")
	a := c.person("a")
	c.setQuota("two", `{default: true, perUser: {nvidia.com/gpu: 2}}`)
	atGate := func(name string, want bool) {
		t.Helper()
		c.waitPods(name, 1, fmt.Sprint("at the gate: ", want), func(p *v1.Pod) bool { return request.AtGate(&p.Spec) == want })
	}
	a.create(c.pod("held", 2, scheduledBy(thirdScheduler), func(p *v1.Pod) { p.Spec.SchedulingGates = []v1.PodSchedulingGate{{Name: "example.com/other"}} }))
	first, second := c.pod("first", 2, scheduledBy(thirdScheduler)), c.pod("second", 1, scheduledBy(thirdScheduler))
	a.create(first)
	atGate("first", false)

	// The first has no node yet, but may get one at any moment.
	a.create(second, c.pod("ours", 2))
	c.waitReason("ours", "2 of 2 GPUs")
	c.waitHolding(a.user(), 2)
	c.waitReason("second", "2 of 2 GPUs", v1alpha1.GateQuota)
	if reason := c.getPod("second").Status.Conditions[0].Reason; reason != v1.PodReasonSchedulingGated {
		t.Errorf("its condition says %s", reason)
	}
	out, _ := a.tryGangline("why", "second")
	c.must(hasParts(out, "2 of 2 GPUs", v1alpha1.GateQuota))
	c.waitEvent("first", `waits for the scheduler "third"`)
	c.eventually("why names the pod that holds the quota", func() error { return hasParts(a.gangline("why", "ours"), "another scheduler", "first") })
	const open = `{"spec": {"schedulingGates": null}}`
	c.refused(a.tryMerge(second, open), "removed by Gangline")
	c.refused(a.tryMerge(first, `{"metadata": {"annotations": {"gangline.dev/routed": null}}}`), "cannot be changed")
	c.must(c.tryMerge(second, open))
	c.delete(first, second)
	c.waitBound("ours", 1)
}

func TestOnlyMonitoringMaySeeEveryGPU(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(1, "dgx1-v100")
	a := c.person("a")
	c.setQuota("four", `{default: true, perUser: {nvidia.com/gpu: 4}}`)
	const refusal = "sets NVIDIA_VISIBLE_DEVICES"
	c.refused(a.tryCreate(c.job("job", 1, 0, defaultScheduler(), seeingGPUs("0,1"))), refusal, `"main"`)
	c.refused(a.tryCreate(c.pod("beside-its-own", 1, seeingGPUs("all"))), refusal)
	blind := c.pod("blind", 0, defaultScheduler(), seeingGPUs("void"))
	a.accepted(blind)
	c.grant("cluster-admin", "debugger")
	debug := `{"spec": {"ephemeralContainers": [{"name": "debug", "image": "any", "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]}]}}`
	c.eventually("a debug container is refused", func() error {
		err := c.as("debugger").client.SubResource("ephemeralcontainers").Patch(c.ctx, blind, client.RawPatch(types.StrategicMergePatchType, []byte(debug)))
		return hasParts(fmt.Sprint(err), refusal, `"debug"`)
	})

	labels := map[string]string{"app": "exporter"}
	spec := c.pod("", 0, defaultScheduler(), seeingGPUs("all")).Spec
	spec.RestartPolicy = v1.RestartPolicyAlways
	exporter := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: "exporter"}, Spec: appsv1.DaemonSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: spec},
	}}
	c.refused(a.tryCreate(exporter.DeepCopy()), refusal)
	c.create(exporter)
	owned := func(p *v1.Pod) {
		p.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(exporter, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))}
	}
	c.refused(a.tryCreate(c.pod("forged", 0, defaultScheduler(), seeingGPUs("all"), owned)), refusal)

	// The sandbox runs no DaemonSet controller. Its pods are accepted even while Gangline's is down.
	c.do(control.Stop, control.Controller)
	c.as("system:serviceaccount:kube-system:daemon-set-controller").create(c.pod("exporter", 0, defaultScheduler(), seeingGPUs("all"), owned))
	a.accepted(c.pod("still-blind", 0, defaultScheduler(), seeingGPUs("none")))
}

func TestLimitedUserEvictsNobodyThroughTheDefaultScheduler(t *testing.T) {
	c := newCluster(t)
	a := c.person("a")
	critical := func(p *v1.Pod) { p.Spec.PriorityClassName = "system-node-critical" }
	a.accepted(c.pod("before-any-limit", 0, defaultScheduler(), critical))
	c.setQuota("four", `{default: true, perUser: {nvidia.com/gpu: 4}}`)
	c.refused(a.tryCreate(c.pod("pod", 0, defaultScheduler(), critical)), "may not use the priority class system-node-critical")
	c.refused(a.tryCreate(c.job("job", 1, 0, defaultScheduler(), critical)), "may not use the priority class system-node-critical")
	c.accepted(c.job("an-administrators", 1, 0, defaultScheduler(), critical))
	c.asEditor("system:serviceaccount:storage:operator").accepted(c.job("an-add-ons", 1, 0, defaultScheduler(), critical))
}

func TestNobodyScalesOnAnUnlimitedAccount(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(2, "dgx1-v100")
	a := c.person("a")
	c.setQuota("four", `{users: [%s], perUser: {nvidia.com/gpu: 4}}`, a.user())
	const deployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {replicas: 2, selector: {matchLabels: {app: %[1]s}},
		template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: main, image: any, resources: {limits: {nvidia.com/gpu: 2}}}]}}}}`
	a.apply(fmt.Sprintf(deployment, "web"))
	c.waitHolding(a.user(), 4)
	c.kubectl("rollout", "restart", "deployment/web")
	c.eventually("the new pod waits for its first owner's quota", func() error {
		out, _ := a.tryGangline("why", "deployment/web")
		return hasParts(strings.Join(strings.Fields(out), " "), a.user()+" holds 4 of 4", "raise its maxUnavailable")
	})

	c.apply(fmt.Sprintf(deployment, "shared"))
	job := c.job("job", 1, 1)
	job.Spec.Completions = nil
	c.create(job)
	const refusal = "who has no limit"
	out, _ := a.tryKubectl("scale", "deployment/shared", "--replicas=3")
	c.must(hasParts(out, refusal))
	out, _ = a.tryKubectl("patch", "deployment/shared", "--patch", `{"spec": {"replicas": 3}}`)
	c.must(hasParts(out, refusal))
	c.refused(a.tryMerge(job, `{"spec": {"parallelism": 8}}`), refusal)
	a.kubectl("scale", "deployment/shared", "--replicas=1")
	a.kubectl("rollout", "restart", "deployment/shared")
	a.kubectl("scale", "deployment/shared", "--replicas=3")
}
