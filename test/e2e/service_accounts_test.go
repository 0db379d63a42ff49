package e2e

import (
	"fmt"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

// bindHere gives a user or a group a ClusterRole in the view's namespace only.
func (c *cluster) bindHere(role, kind, name string) *rbacv1.RoleBinding {
	c.t.Helper()
	binding := &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, GenerateName: "test-"},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: kind, Name: name}},
	}
	c.create(binding)
	return binding
}

// workerHere returns a view as a user who has a role in the view's namespace, and none elsewhere.
func (c *cluster) workerHere(role, user string, groups ...string) *cluster {
	c.t.Helper()
	c.bindHere(role, rbacv1.UserKind, user)
	view := c.as(user, groups...)
	c.eventually(user+" may make pods", func() error {
		review := &authorizationv1.SelfSubjectAccessReview{}
		review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{Namespace: c.ns, Verb: "create", Resource: "pods"}
		c.must(view.client.Create(c.ctx, review))
		if !review.Status.Allowed {
			return fmt.Errorf("the review says %+v", review.Status)
		}
		return nil
	})
	return view
}

// robotHere is workerHere for a service account of the view's namespace.
func (c *cluster) robotHere(role, name string) *cluster {
	c.t.Helper()
	return c.workerHere(role, "system:serviceaccount:"+c.ns+":"+name)
}

// waitQuota waits until kubectl gangline quota, with its spaces squeezed, has all the parts.
func (c *cluster) waitQuota(args []string, parts ...string) {
	c.t.Helper()
	c.eventually("kubectl gangline quota shows the limits", func() error {
		return hasParts(strings.Join(strings.Fields(c.gangline(append([]string{"quota"}, args...)...)), " "), parts...)
	})
}

func TestServiceAccountsAreHeldToTheLimitsOfThePeopleWhoWorkThere(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(2, "hgx-h100")
	account, overLimit := "namespace:"+c.ns, "namespace:"+c.ns+" holds 4 of 4 GPUs (UserQuota ml, since "+explain.HeldToPeople+")"
	// Only a's stamps tell that a is limited.
	a := c.workerHere("edit", c.ns+"-a", "ml")
	c.bindHere("edit", rbacv1.GroupKind, "interns")
	c.bindHere("admin", rbacv1.UserKind, "unlimited")
	c.setQuota("ml", `{groups: [ml], perUser: {nvidia.com/gpu: 4}, total: {nvidia.com/gpu: 12}}`)
	c.setQuota("interns", `{groups: [interns], perUser: {nvidia.com/gpu: 1}}`)
	robots := []*cluster{c.robotHere("edit", "one"), c.robotHere("edit", "two")}
	robots[0].waitQuota(nil, "nvidia.com/gpu you 1 0 interns", explain.HeldToPeople)

	own := c.pod("own", 4)
	a.create(own)
	c.waitUsage(a.user(), "has spent GPU time", func(s *v1alpha1.UserUsageStatus) bool { return !s.GPUSeconds.Month.IsZero() })
	c.must(c.client.Delete(c.ctx, own, client.GracePeriodSeconds(0)))
	c.waitGone("own")
	robots[0].waitQuota(nil, "nvidia.com/gpu you 4 0 ml")
	c.refused(robots[0].tryCreate(c.pod("large", 5)), "can never fit", explain.HeldToPeople)

	// The scheduler's first plan finds 50 pods, no pod of a's and no controller.
	c.do(control.Stop, control.Scheduler)
	c.must(inParallel(50, func(i int) error { return robots[i%2].client.Create(c.ctx, c.pod(fmt.Sprint("burst-", i), 1)) }))
	c.do(control.Stop, control.Controller)
	c.do(control.Start, control.Scheduler)
	c.waitPods("", 46, "over the limit", func(p *v1.Pod) bool { return hasParts(reasonOf(p), overLimit) == nil })
	c.waitBound("", 4)

	c.do(control.Start, control.Controller)
	robots[1].waitQuota(nil, "charged as "+account, "nvidia.com/gpu you 4 4 ml", "all its users 12 4 ml")
	c.waitQuota([]string{"--all"}, account+" 4/4")
	if published := c.kubectl("get", "userquotas", "-o", "jsonpath={.items[*].status}"); strings.Contains(strings.ReplaceAll(published, a.user(), ""), c.ns) {
		t.Errorf("the quotas name the namespace: %s", published)
	}

	// Limited people who may only look do not work in a namespace.
	free := c.in(c.newNamespace())
	free.bindHere("view", rbacv1.GroupKind, "ml")
	free.robotHere("edit", "one").create(free.pod("large", 8))
	free.waitBound("large", 1)

	c.setQuota("large", `{groups: [staff], perUser: {nvidia.com/gpu: 6}}`)
	c.bindHere("edit", rbacv1.GroupKind, "staff")
	c.waitPods("", 44, "over the new limit", func(p *v1.Pod) bool { return strings.Contains(reasonOf(p), "holds 6 of 6 GPUs (UserQuota large") })
}

func TestOnlyARightInAllNamespacesMakesAController(t *testing.T) {
	c := newCluster(t)
	a := c.person("a")
	job := c.job("theirs", 1, 1)
	job.Spec.Suspend = new(true)
	a.create(job)
	c.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: runs-jobs}, rules: [
  {apiGroups: [batch], resources: [jobs, jobs/status], verbs: [patch]}, {apiGroups: [""], resources: [pods], verbs: [create]}]}`)
	const everywhere = "system:serviceaccount:default:operator"
	c.grant("runs-jobs", everywhere)
	operator, homeMade := c.workerHere("runs-jobs", everywhere), c.robotHere("cluster-admin", "home-made")
	forOneNamespace, admin := c.workerHere("runs-jobs", "system:serviceaccount:default:for-"+c.ns), c.workloadUser("admin")

	for i, tc := range []struct {
		by                       *cluster
		childsOwner, editedOwner string
	}{
		{operator, a.user(), a.user()},
		{homeMade, homeMade.user(), homeMade.user()},
		{forOneNamespace, "", "namespace:" + c.ns},
		{admin, admin.user(), admin.user()},
	} {
		// The Job controller would delete a real one, since the Job is suspended.
		child := c.pod(fmt.Sprint("child-", i), 1, controlledBy(job, batchv1.SchemeGroupVersion.WithKind("Job")))
		c.must(tc.by.client.Create(c.ctx, child, client.DryRunAll))
		c.wantOwner(child, tc.childsOwner)
		c.must(tc.by.tryMerge(job, fmt.Sprintf(`{"spec": {"template": {"spec": {"nodeSelector": {"pool": "p%d"}}}}}`, i)))
		c.wantOwner(job, tc.editedOwner)
	}
}

func TestAGitOpsToolsJobsAreCheckedAndChargedToTheirNamespace(t *testing.T) {
	c := newCluster(t)
	tool := c.unrestricted("system:serviceaccount:gitops:sync")
	c.setQuota("team", `{users: ["namespace:%s"], perUser: {nvidia.com/gpu: 2}}`, c.ns)
	c.refused(tool.tryCreate(c.job("large", 4, 1)), "namespace:"+c.ns+" holds 0 of 2 GPUs", "can never fit")
	tool.create(c.job("small", 1, 1, labelled("app", "small")))
	c.waitOwners("small", "namespace:"+c.ns)

	c.setQuota("tool", `{users: [%q], perUser: {nvidia.com/gpu: 4}}`, tool.user())
	tool.create(c.job("named", 1, 4, labelled("app", "named")))
	c.waitOwners("named", tool.user())
}
