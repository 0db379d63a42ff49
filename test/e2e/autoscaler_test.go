package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"gangline.dev/gangline/internal/preflight"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

const provisioningCRD = "test/e2e/testdata/provisioningrequest.yaml"

// allPods is a check that a job has so many pods, and that each is in some state.
func (c *cluster) allPods(name string, count int, are func(*v1.Pod) bool) func() error {
	return func() error {
		if n := len(slices.DeleteFunc(c.podsOf(name), func(p *v1.Pod) bool { return !are(p) })); n != count {
			return fmt.Errorf("that holds for %d pods", n)
		}
		return nil
	}
}

func waitingFor(part string) func(*v1.Pod) bool {
	return func(p *v1.Pod) bool { return strings.Contains(reasonOf(p), part) }
}

// growsOnlyForWhatWouldStart takes an empty cluster through three gangs of 4 pods x 8 GPUs. Asked waits until
// one such gang is asked for, and meanwhile is called while that gang waits. It ends with the gang "second" asked for.
func growsOnlyForWhatWouldStart(c *cluster, a *autoscaler, asked, meanwhile func()) {
	user := c.person("a")
	c.setQuota("one-gang", `{users: [%s], perUser: {nvidia.com/gpu: 32}}`, user.user())

	c.create(c.gang("incomplete", 4, 8)[:4]...)
	a.runUntil("the incomplete gang has its reason", 0, c.allPods("incomplete", 3, waitingFor("Waiting for members")))

	user.create(c.job("first", 4, 8))
	asked()
	user.create(c.job("second", 4, 8))
	c.waitPods("second", 4, "over quota", waitingFor("over quota"))
	meanwhile()
	asked()
	a.runUntil("the gang runs", 4, c.allPods("first", 4, func(p *v1.Pod) bool { return p.Status.Phase == v1.PodRunning }))
	a.runUntil("the second is over quota", 4, c.allPods("second", 4, waitingFor(overQuota)))
	a.waitAsked(0, 0)

	// Nothing but the quota has kept it from asking.
	c.setQuota("one-gang", `{users: [%s], perUser: {nvidia.com/gpu: 64}}`, user.user())
	asked()
}

func TestAutoscalerBuysForThePodsOfAGangThatWouldStart(t *testing.T) {
	c := newCluster(t)
	a := c.newAutoscaler()
	growsOnlyForWhatWouldStart(c, a, func() { a.waitAsked(4, 0) }, func() {})
}

func provisioningRules() (rules []rbacv1.PolicyRule) {
	for _, need := range preflight.Provisioning() {
		rules = append(rules, rbacv1.PolicyRule{APIGroups: []string{need.Resource.Group}, Resources: []string{need.Resource.Resource}, Verbs: strings.Fields(need.Verbs)})
	}
	return rules
}

func TestAutoscalerBuysForTheRequestOfAGangThatWouldStart(t *testing.T) {
	c := newCluster(t)
	a := c.newAutoscaler()
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "provisioning"}, Rules: provisioningRules()}
	c.create(role)
	c.grant(role.Name, "system:serviceaccount:"+systemNamespace+":gangline-scheduler")
	c.configure(control.Scheduler, "holdFor: 5m", "holdFor: 5m\n          provisioningClass: "+atomicClass+"\n          provisioningParameters: {ValidUntilSeconds: '600'}")
	doctorSays := func(part string) {
		t.Helper()
		c.eventually("doctor says so", func() error {
			// It fails for want of GPUs.
			out, _ := c.tryGangline("doctor")
			return hasParts(out, part)
		})
	}

	// Until the kind is installed, pods speak for themselves.
	early := c.job("early", 2, 8)
	c.create(early)
	a.waitAsked(2, 0)
	doctorSays("does not serve ProvisioningRequests")
	t.Cleanup(func() { c.kubectl("delete", "--ignore-not-found", "-f", provisioningCRD) })
	c.kubectl("create", "-f", provisioningCRD)
	r := a.waitAsked(0, 2)
	if r.Spec.Parameters["ValidUntilSeconds"] != "600" || len(r.OwnerReferences) != 1 || r.OwnerReferences[0].UID != early.UID {
		t.Errorf("the request is %+v", r)
	}
	doctorSays(atomicClass)
	a.answer(r, "Failed", "the zone is sold out")
	c.eventually("the Job is told", func() error { return hasParts(c.eventsOf("early"), "the zone is sold out", "asks again in") })
	c.delete(early)
	c.waitGone("early")
	a.waitAsked(0, 0)

	growsOnlyForWhatWouldStart(c, a, func() { a.waitAsked(0, 4) }, func() {
		// A new leader keeps the gang's request, and clears one whose gang it does not find.
		before := a.waitAsked(0, 4)
		c.do(control.Stop, control.Scheduler)
		c.apply(`{apiVersion: autoscaling.x-k8s.io/v1, kind: ProvisioningRequest, metadata: {name: orphan, labels: {app.kubernetes.io/managed-by: gangline-scheduler}},
			spec: {provisioningClassName: any, podSets: [{count: 1, podTemplateRef: {name: orphan-0}}]}}`)
		c.do(control.Start, control.Scheduler)
		if after := a.waitAsked(0, 4); after.UID != before.UID {
			t.Error("the new leader has made the request again")
		}
	})

	c.kubectl("delete", "-f", provisioningCRD)
	a.waitAsked(4, 0)
}

func TestChartGivesRightsToProvisionOnlyWithAClass(t *testing.T) {
	needHelm(t)
	c := newCluster(t)
	render := []string{"template", chartDir, "--kube-version", "1.34.0"}
	if strings.Contains(c.helm(render...), "provisioningrequests") {
		t.Error("the default chart has them")
	}
	out := c.helm(append(render, "--set", "scheduler.settings.provisioningClass="+atomicClass, "--show-only", "templates/provisioning-rbac.yaml")...)
	var role rbacv1.ClusterRole
	c.must(yaml.Unmarshal([]byte(strings.Split(out, "---\n")[1]), &role))
	if got, want := fmt.Sprint(role.Rules), fmt.Sprint(provisioningRules()); got != want {
		t.Errorf("the role has %s, want %s", got, want)
	}
}

func TestAutoscalersAreKeptOffRunningGangs(t *testing.T) {
	const safeToEvict, doNotDisrupt = "cluster-autoscaler.kubernetes.io/safe-to-evict", "karpenter.sh/do-not-disrupt"
	c := newCluster(t)
	c.addBareNode("dgx1-v100")
	movable := annotated(v1alpha1.AnnotationMovable, "true")
	c.create(c.job("plain", 2, 1), c.job("movable", 1, 1, movable), c.pod("bare", 1, movable),
		c.job("let-go", 1, 1, annotated(safeToEvict, "true")), c.job("kept", 1, 1, movable, annotated(doNotDisrupt, "true")))
	want := map[string]string{"plain": "false true", "movable": " ", "bare": "false true", "let-go": "true ", "kept": "false true"}
	says := func(p *v1.Pod) string { return p.Annotations[safeToEvict] + " " + p.Annotations[doNotDisrupt] }
	check := func() {
		t.Helper()
		for name, words := range want {
			for _, pod := range c.podsOf(name) {
				if says(pod) != words {
					t.Errorf("pod %s says %q, want %q", pod.Name, says(pod), words)
				}
			}
		}
	}
	c.waitBound("", 6)
	check()

	// An older release bound its pods without the annotations.
	c.do(control.Stop, control.Scheduler)
	for _, pod := range c.podsOf("plain") {
		patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: null, %q: null}}}`, safeToEvict, doNotDisrupt)
		c.must(c.client.Patch(c.ctx, pod, client.RawPatch(types.MergePatchType, patch)))
	}
	c.create(c.job("waits", 1, 8))
	want["waits"] = " "
	c.do(control.Start, control.Scheduler)
	c.waitPods("plain", 2, "protected again", func(p *v1.Pod) bool { return says(p) == want["plain"] })
	c.waitReason("waits")
	check()
}
