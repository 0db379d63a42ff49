package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

const (
	forgeOwner  = `{"metadata": {"annotations": {"gangline.dev/owner": "someone-else"}}}`
	forgeGroups = `{"metadata": {"annotations": {"gangline.dev/owner-groups": "rich"}}}`
	forgeGPUs   = `{"metadata": {"annotations": {"gangline.dev/gpus": "GPU-1"}}}`
	dropOwner   = `{"metadata": {"annotations": {"gangline.dev/owner": null, "gangline.dev/owner-groups": null}}}`
	policyWords = "set by Gangline alone"
)

func claiming(user string) podOption { return annotated(v1alpha1.AnnotationOwner, user) }

func (c *cluster) wantOwner(object client.Object, user string) {
	c.t.Helper()
	if got := object.GetAnnotations()[v1alpha1.AnnotationOwner]; got != user {
		c.t.Errorf("%T %s is owned by %q, want %q", object, object.GetName(), got, user)
	}
}

// waitOwners waits until the namespace's pods with the label app=name have these owners.
func (c *cluster) waitOwners(name string, want ...string) {
	c.t.Helper()
	c.eventually(fmt.Sprintf("the pods of %s are owned by %q", name, want), func() error {
		var got []string
		for _, pod := range c.podsOf("") {
			if pod.Labels["app"] == name {
				got = append(got, pod.Annotations[v1alpha1.AnnotationOwner])
			}
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			return fmt.Errorf("by %q", got)
		}
		return nil
	})
}

// serverTemplate is a one-GPU template for a workload whose pods never finish.
func (c *cluster) serverTemplate(name string, options ...podOption) (v1.PodTemplateSpec, *metav1.LabelSelector) {
	pod := c.pod("", 1, append(options, labelled("app", name))...)
	pod.Spec.RestartPolicy = v1.RestartPolicyAlways
	return v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec},
		&metav1.LabelSelector{MatchLabels: pod.Labels}
}

func (c *cluster) gpuDeployment(name string, replicas int32, options ...podOption) *appsv1.Deployment {
	template, selector := c.serverTemplate(name, options...)
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: name},
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: selector, Template: template, Strategy: appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}},
	}
}

// cronJob wraps a Job in a CronJob that runs every minute.
func cronJob(job *batchv1.Job) *batchv1.CronJob {
	return &batchv1.CronJob{ObjectMeta: job.ObjectMeta, Spec: batchv1.CronJobSpec{
		Schedule: "* * * * *", ConcurrencyPolicy: batchv1.ForbidConcurrent,
		JobTemplate: batchv1.JobTemplateSpec{ObjectMeta: metav1.ObjectMeta{Annotations: job.Annotations}, Spec: job.Spec},
	}}
}

// makeDue has the real controller start a CronJob's Job now, as a run that it missed.
func (c *cluster) makeDue(cron *batchv1.CronJob) {
	c.t.Helper()
	patch := fmt.Sprintf(`{"status": {"lastScheduleTime": %q}}`, time.Now().Add(-2*time.Minute).UTC().Format(time.RFC3339))
	c.must(c.client.Status().Patch(c.ctx, cron, client.RawPatch(types.MergePatchType, []byte(patch))))
}

func TestPodIsStampedWithItsSubmitterWhateverItClaims(t *testing.T) {
	c := newCluster(t)
	a, b := c.person("a", "cn=ml,ou=groups"), c.person("b")
	job := c.job("theirs", 1, 1)
	b.create(job)

	pod := c.pod("mine", 1, claiming(b.user()), annotated(v1alpha1.AnnotationOwnerGroups, "rich"),
		annotated(v1alpha1.AnnotationGPUs, "GPU-1"), annotated(v1alpha1.AnnotationPlacement, "the best"), nvlink("any"))
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(job, batchv1.SchemeGroupVersion.WithKind("Job"))}
	a.create(pod)
	want := map[string]string{v1alpha1.AnnotationOwner: a.user(), v1alpha1.AnnotationOwnerGroups: "cn=ml%2Cou=groups,system:authenticated", v1alpha1.AnnotationNVLink: "any"}
	if fmt.Sprint(pod.Annotations) != fmt.Sprint(want) {
		t.Errorf("got %v, want %v", pod.Annotations, want)
	}

	for user, pod := range map[string]*v1.Pod{
		a.user(): c.pod("init-only", 0, defaultScheduler(), withInitContainer("fetch", 1)),
		"":       c.pod("plain", 0, defaultScheduler(), claiming(b.user())),
	} {
		a.create(pod)
		c.wantOwner(pod, user)
	}
	c.refused(a.in("kube-system").tryCreate(c.in("kube-system").pod("unseen", 1, claiming(b.user()))), policyWords)
}

func TestOwnerFollowsEveryKindToItsPods(t *testing.T) {
	c := newCluster(t)
	a := c.person("a")
	meta := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: c.ns, Name: name, Annotations: map[string]string{v1alpha1.AnnotationOwner: "someone-else"}}
	}
	claim := claiming("someone-else")
	job, timed := c.job("job", 1, 1, claim, labelled("app", "job")), c.job("cron", 1, 1, claim, labelled("app", "cron"))
	job.ObjectMeta, timed.ObjectMeta = meta("job"), meta("cron")
	cron := cronJob(timed)
	rs, sts := &appsv1.ReplicaSet{ObjectMeta: meta("rs")}, &appsv1.StatefulSet{ObjectMeta: meta("sts")}
	rs.Spec.Template, rs.Spec.Selector = c.serverTemplate("rs", claim)
	sts.Spec.Template, sts.Spec.Selector = c.serverTemplate("sts", claim)
	ds, rc := &appsv1.DaemonSet{ObjectMeta: meta("ds")}, &v1.ReplicationController{ObjectMeta: meta("rc")}
	ds.Spec.Template, ds.Spec.Selector = c.serverTemplate("ds", claim)
	template, _ := c.serverTemplate("rc", claim)
	rc.Spec.Template = &template
	for _, object := range []client.Object{job, cron, c.gpuDeployment("deploy", 1, claim), rs, sts, ds, rc} {
		a.create(object)
		c.wantOwner(object, a.user())
	}
	c.makeDue(cron)

	// The sandbox does not run these two controllers, so their pods are made in their names.
	for account, ref := range map[string]*metav1.OwnerReference{
		"daemon-set-controller":  metav1.NewControllerRef(ds, appsv1.SchemeGroupVersion.WithKind("DaemonSet")),
		"replication-controller": metav1.NewControllerRef(rc, v1.SchemeGroupVersion.WithKind("ReplicationController")),
	} {
		controller := c.as("system:serviceaccount:kube-system:" + account)
		pod := c.pod(ref.Name, 1, claim, labelled("app", ref.Name))
		pod.OwnerReferences = []metav1.OwnerReference{*ref}
		stale := pod.DeepCopy()
		stale.OwnerReferences[0].UID = "of-an-earlier-namesake"
		c.refused(controller.tryCreate(stale), "deleted and made again")
		controller.create(pod)
	}
	for _, name := range []string{"job", "cron", "deploy", "rs", "sts", "ds", "rc"} {
		c.waitOwners(name, a.user())
	}
}

func TestWhoeverChangesATemplateOwnsTheNewPods(t *testing.T) {
	c := newCluster(t)
	a, b := c.person("a"), c.person("b")
	a.create(c.gpuDeployment("serve", 1))
	c.waitOwners("serve", a.user())

	b.kubectl("scale", "deployment/serve", "--replicas=2")
	c.waitOwners("serve", a.user(), a.user())
	b.kubectl("set", "image", "deployment/serve", "main=trainer:2")
	c.waitOwners("serve", b.user(), b.user())
	// This takes the first ReplicaSet back into use, and copies its annotations to the Deployment.
	d := c.person("d")
	d.kubectl("rollout", "undo", "deployment/serve")
	c.waitOwners("serve", d.user(), d.user())
}

func TestStampsCannotBeChanged(t *testing.T) {
	c := newCluster(t)
	a, b := c.person("a"), c.person("b")
	pod, cron := c.pod("pod", 1), cronJob(c.job("cron", 1, 1))
	cron.Spec.Suspend = new(true)
	a.create(pod, cron)
	merge := func(patch string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(patch)) }

	for _, patch := range []string{forgeOwner, forgeGroups, forgeGPUs} {
		c.refused(b.tryMerge(pod, patch), policyWords)
		c.refused(c.tryMerge(pod, patch), policyWords)
		c.refused(c.client.Status().Patch(c.ctx, pod, merge(patch)), policyWords)
		c.refused(c.client.Status().Patch(c.ctx, cron, merge(patch)), policyWords)
	}
	c.refused(c.client.Status().Patch(c.ctx, pod, merge(dropOwner)), policyWords)
	for _, key := range []string{v1alpha1.AnnotationOwner, v1alpha1.AnnotationGPUs, v1alpha1.AnnotationPlacement} {
		binding := &v1.Binding{ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: "pod", Annotations: map[string]string{key: "x"}}, Target: v1.ObjectReference{Name: "node"}}
		c.refused(c.kube.CoreV1().Pods(c.ns).Bind(c.ctx, binding, metav1.CreateOptions{}), policyWords)
		c.refused(c.tryCreate(binding), policyWords)
	}
	scheduler := c.unrestricted("system:serviceaccount:" + systemNamespace + ":gangline-scheduler")
	c.refused(scheduler.tryMerge(pod, forgeOwner), policyWords)

	for _, patch := range []string{forgeOwner, dropOwner} {
		c.must(b.tryMerge(cron, patch))
		c.wantOwner(cron, a.user())
	}
	// As kubectl replace does, from a file without the stamp.
	for _, object := range []client.Object{pod, cron} {
		c.must(retry.RetryOnConflict(retry.DefaultRetry, func() error {
			c.must(c.client.Get(c.ctx, client.ObjectKeyFromObject(object), object))
			object.SetAnnotations(nil)
			return b.client.Update(c.ctx, object)
		}))
		c.wantOwner(object, a.user())
	}
}

func TestOnlyDelegatesSubmitInAnothersName(t *testing.T) {
	c := newCluster(t)
	const hub = "system:serviceaccount:jupyterhub:hub"
	c.do(control.Restart, control.Controller, "--delegate="+hub)
	delegate, trusted, other := c.asEditor(hub), c.unrestricted("system:serviceaccount:operators:trainer"), c.asEditor("system:serviceaccount:"+c.ns+":other")

	named, unnamed := c.pod("named", 1, claiming(" user-x "), annotated(v1alpha1.AnnotationOwnerGroups, "ml, vision")), c.pod("unnamed", 1)
	delegate.create(named, unnamed)
	c.wantOwner(named, "user-x")
	c.wantOwner(unnamed, hub)
	if groups := named.Annotations[v1alpha1.AnnotationOwnerGroups]; groups != "ml,vision" {
		t.Errorf("the groups are %q", groups)
	}

	unowned := c.job("unowned", 1, 1)
	unowned.Spec.Suspend = new(true)
	// Anyone can write a stamp on a ConfigMap, so nothing inherits from one.
	unguarded := &v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: "parent", Annotations: named.Annotations}}
	c.create(unguarded)
	unowned.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(unguarded, v1.SchemeGroupVersion.WithKind("ConfigMap"))}
	trusted.create(unowned)
	c.must(delegate.tryMerge(unowned, `{"spec": {"template": {"spec": {"nodeSelector": {"pool": "a"}}}}}`))
	c.wantOwner(unowned, "")

	for i, tc := range []struct {
		by           *cluster
		parent       client.Object
		kind, wanted string
	}{{trusted, named, "Pod", "user-x"}, {trusted, unguarded, "ConfigMap", ""}, {other, named, "Pod", other.user()}} {
		child := c.pod(fmt.Sprint("child-", i), 1, claiming("someone-else"))
		child.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(tc.parent, v1.SchemeGroupVersion.WithKind(tc.kind))}
		tc.by.create(child)
		c.wantOwner(child, tc.wanted)
	}
}

func TestAnnotationsAreCheckedAtSubmit(t *testing.T) {
	c := newCluster(t)
	c.refused(c.tryCreate(c.pod("value", 1, nvlink("yes"))), `gangline.dev/nvlink is "yes"`, "required, preferred or any")
	c.refused(c.tryCreate(c.job("key", 2, 1, annotated("gangline.dev/nvlnk", "any"))), "Job "+c.ns+"/key", `"gangline.dev/nvlnk" is not known`)
	c.refused(c.tryCreate(cronJob(c.job("cron", 2, 1, annotated(v1alpha1.AnnotationGangSize, "0")))), "gang-size")
	c.accepted(c.pod("loose", 1, nvlink(" Required ")))
	c.accepted(c.pod("elsewhere", 1, nvlink("any"), defaultScheduler()), "no effect unless Gangline schedules the pod")
	misplaced := c.job("misplaced", 1, 1)
	misplaced.Annotations = map[string]string{v1alpha1.AnnotationNVLink: "required"}
	c.accepted(misplaced, "put them in its pod template")

	deployment := c.gpuDeployment("edited", 0)
	c.create(deployment)
	c.refused(c.tryMerge(deployment, `{"spec": {"template": {"metadata": {"annotations": {"gangline.dev/max-runtime": "2 days"}}}}}`), "max-runtime")
}

func TestControllerOutageStopsOnlyNewGPUWork(t *testing.T) {
	c := newCluster(t)
	node := c.addNode("dgx1-v100")
	a := c.person("a")
	running, job := c.heldFor("running", node, 1), c.job("job", 1, 1, boundTo(node))
	running.Finalizers, job.Finalizers = []string{"example.com/keep"}, []string{"example.com/keep"}
	a.create(running, job)
	c.waitRunning("", 2)

	c.do(control.Kill, control.Controller)
	c.refused(a.tryCreate(c.pod("gangline", 0)), "pods.gangline.dev")
	c.refused(a.tryCreate(c.pod("gpus", 1, defaultScheduler())), "pods.gangline.dev")
	noGPUs := c.heldFor("no-gpus", node, 0)
	noGPUs.Spec.Containers[0].Resources.Limits = v1.ResourceList{v1alpha1.ResourceGPU: {}}
	a.create(noGPUs, c.job("plain", 1, 0, boundTo(node), runFor(0)))
	c.waitRunning("no-gpus", 1)
	c.waitPhase("plain", 1, v1.PodSucceeded)
	c.refused(a.tryMerge(running, forgeOwner), policyWords)
	c.apply(`{apiVersion: gangline.dev/v1alpha1, kind: UserQuota, metadata: {name: edited-meanwhile}}`)
	for _, namespace := range []string{systemNamespace, "kube-system"} {
		c.must(c.client.Create(c.ctx, c.in(namespace).pod("comes-back", 1), client.DryRunAll))
	}

	a.delete(running, job)
	c.waitPods("running", 1, "reported as ended by the kubelet", hasEnded)
	for _, object := range []client.Object{running, job} {
		c.must(a.tryMerge(object, `{"metadata": {"finalizers": null}}`))
	}
	c.waitGone("running")
	c.waitGone("job")

	c.do(control.Start, control.Controller)
	after := c.pod("after", 1)
	a.create(after)
	c.wantOwner(after, a.user())
}

func TestReplicasRenewTheirCertificatesWithoutAGap(t *testing.T) {
	c := newCluster(t)
	secrets := c.kube.CoreV1().Secrets(systemNamespace)
	replace := func(args ...string) {
		c.do(control.Stop, control.Controller)
		c.do(control.Stop, control.Controller2)
		c.must(secrets.Delete(c.ctx, "gangline-controller", metav1.DeleteOptions{}))
		c.do(control.Start, control.Controller, args...)
	}
	defer replace()
	replace("--certificate-lifetime=20s")
	c.do(control.Start, control.Controller2, "--certificate-lifetime=20s")
	bundle := func() string {
		config, err := c.kube.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(c.ctx, "gangline-controller", metav1.GetOptions{})
		c.must(err)
		return string(config.Webhooks[0].ClientConfig.CABundle)
	}
	first, _, _ := strings.Cut(bundle(), "-----END")
	admit := func() { c.must(c.client.Create(c.ctx, c.pod("probe", 1), client.DryRunAll)) }

	// Each change of the bundle makes the API server connect afresh.
	c.eventually("the first authority has expired and left the bundle", func() error {
		admit()
		if strings.Contains(bundle(), first) {
			return fmt.Errorf("the bundle has %s", first)
		}
		return nil
	})
	c.do(control.Stop, control.Controller)
	admit()

	c.kubectl("patch", "mutatingwebhookconfiguration", "gangline-controller", "--type=json", "-p", `[{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]`)
	c.eventually("the bundle is filled in again", func() error { return hasParts(bundle(), "CERTIFICATE") })
}
