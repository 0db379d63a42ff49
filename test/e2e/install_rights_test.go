package e2e

import (
	"fmt"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	readVerbs = "get list watch"
	everyVerb = readVerbs + " create update patch delete deletecollection"
)

// allowedVerbs asks the API server what a user may do with a resource, named like "jobs.batch/status".
func (c *cluster) allowedVerbs(user string, groups []string, namespace, resource, name string) string {
	c.t.Helper()
	resource, subresource, _ := strings.Cut(resource, "/")
	kind := schema.ParseGroupResource(resource)
	var allowed []string
	for verb := range strings.FieldsSeq(everyVerb) {
		review, err := c.kube.AuthorizationV1().SubjectAccessReviews().Create(c.ctx, &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{User: user, Groups: groups, ResourceAttributes: &authorizationv1.ResourceAttributes{
				Namespace: namespace, Verb: verb, Group: kind.Group, Resource: kind.Resource, Subresource: subresource, Name: name,
			}},
		}, metav1.CreateOptions{})
		c.must(err)
		if review.Status.Allowed {
			allowed = append(allowed, verb)
		}
	}
	return strings.Join(allowed, " ")
}

// Every verb but create can return a Secret's data. Delete does so when it orphans dependents.
func TestGanglineReadsNoSecretOutsideItsNamespace(t *testing.T) {
	c := newCluster(t)
	accounts, err := c.kube.CoreV1().ServiceAccounts(systemNamespace).List(c.ctx, metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=gangline"})
	c.must(err)
	if len(accounts.Items) < 3 {
		t.Fatalf("Gangline has %d service accounts", len(accounts.Items))
	}
	groups := []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + systemNamespace}
	for _, account := range accounts.Items {
		user, want := "system:serviceaccount:"+systemNamespace+":"+account.Name, ""
		if account.Name == "gangline-controller" {
			want = "create"
		}
		for _, namespace := range []string{metav1.NamespaceAll, metav1.NamespaceSystem, c.ns} {
			for _, name := range []string{"", "ctr-master-token", "gangline-controller", "gangline-master-key"} {
				if got := c.allowedVerbs(user, groups, namespace, "secrets", name); got != want {
					t.Errorf("%s may %q the Secret %q in %q, want %q", account.Name, got, name, namespace, want)
				}
			}
		}
	}
}

// withRole returns a view as a user who has a cluster role in the test's namespace alone.
func (c *cluster) withRole(role string) *cluster {
	c.t.Helper()
	user := fmt.Sprintf("t%d-%s", c.number, role)
	c.create(&rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: user},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: user}},
	})
	return c.as(user)
}

// waitVerbs waits until a view's user may do exactly that with a resource in the test's namespace.
func (c *cluster) waitVerbs(view *cluster, resource, want string) {
	c.t.Helper()
	c.eventually(fmt.Sprintf("%s may %q %s", view.user(), want, resource), func() error {
		if got := c.allowedVerbs(view.user(), []string{"system:authenticated"}, c.ns, resource, ""); got != want {
			return fmt.Errorf("they may %q", got)
		}
		return nil
	})
}

// checkUsersKind checks what the built-in roles allow with a kind that users write.
func (c *cluster) checkUsersKind(viewer, editor, admin *cluster, resource string) {
	c.t.Helper()
	for view, want := range map[*cluster]string{viewer: readVerbs, editor: everyVerb, admin: everyVerb} {
		c.waitVerbs(view, resource, want)
		c.waitVerbs(view, resource+"/status", readVerbs)
	}
}

func TestBuiltInRolesCoverWhatUsersWriteAndNoMore(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	viewer, editor, admin := c.withRole("view"), c.withRole("edit"), c.withRole("admin")
	c.checkUsersKind(viewer, editor, admin, "trainingjobs.gangline.dev")
	c.checkUsersKind(viewer, editor, admin, "podgroups.scheduling.x-k8s.io")
	for _, view := range []*cluster{viewer, editor, admin} {
		c.waitVerbs(view, "gangs.gangline.dev", readVerbs)
		c.waitVerbs(view, "gangs.gangline.dev/status", "")
	}

	editor.create(c.gang("train", 2, 1)...)
	c.waitRunning("train", 2)
}
