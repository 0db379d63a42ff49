package people

import (
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// cluster has a quota for the group ml.
type cluster struct {
	t *testing.T
	*Directory
	ledger *quota.Ledger
}

func newCluster(t *testing.T, objects ...metav1.Object) cluster {
	c := cluster{t, NewDirectory(), quota.NewLedger()}
	c.ledger.SetQuotas([]quota.Quota{{Name: "ml", Groups: []string{"ml"}, PerUser: quota.Resources{quota.GPU: 8000}}})
	for _, o := range objects {
		c.Set(KeyOf(o), o)
	}
	return c
}

func (c cluster) wantLimited(when string, want bool) {
	c.t.Helper()
	was := c.ledger.Limited(quota.NamespaceUser("team"))
	changed := c.Update(c.ledger)
	if got := c.ledger.Limited(quota.NamespaceUser("team")); got != want || changed != (got != was) {
		c.t.Errorf("%s, limited is %v and changed is %v", when, got, changed)
	}
}

func bind(roleKind, subjectKind, subject string) *rbacv1.RoleBinding {
	return &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "x"},
		RoleRef:    rbacv1.RoleRef{Kind: roleKind, Name: "x"}, Subjects: []rbacv1.Subject{{Kind: subjectKind, Name: subject}},
	}
}

func rule(verb, resource string) []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{{Verbs: []string{verb}, APIGroups: []string{""}, Resources: []string{resource}}}
}

func TestWhoeverMayOnlyLookDoesNotWorkThere(t *testing.T) {
	binding := bind("Role", "Group", "ml")
	c := newCluster(t, binding, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "x"}, Rules: rule("get", "pods")})
	c.wantLimited("before the role is known", true)
	for _, tc := range []struct {
		verb, resource string
		works          bool
	}{{"list", "pods", false}, {"create", "pods", true}, {"get", "pods/log", false}, {"get", "secrets", true}, {"watch", "services", false}, {"get", "*", true}} {
		role := &rbacv1.Role{ObjectMeta: binding.ObjectMeta, Rules: rule(tc.verb, tc.resource)}
		c.Set(KeyOf(role), role)
		c.wantLimited("with the right to "+tc.verb+" "+tc.resource, tc.works)
	}
	c.Set(KeyOf(binding), bind("ClusterRole", "Group", "ml"))
	c.wantLimited("with a ClusterRole that reads", false)
	c.Set(KeyOf(binding), binding)
	c.wantLimited("with the Role again", true)
	c.Set(KeyOf(binding), nil)
	c.wantLimited("without the binding", false)
}

func TestTheNewestStampTellsAPersonsGroups(t *testing.T) {
	for _, binding := range []*rbacv1.RoleBinding{bind("Role", "User", "ann"), bind("Role", "Group", "team")} {
		c := newCluster(t, binding)
		ann := func(groups ...string) quota.User { return quota.User{Name: "ann", Groups: groups} }
		c.wantLimited("before any stamp", false)
		c.SawStamp(ann("team", "ml"), time.Unix(20, 0))
		c.wantLimited("after a stamp", true)
		c.SawStamp(ann("team"), time.Unix(10, 0))
		c.wantLimited("after an older stamp", true)
		c.SawStamp(ann(), time.Unix(30, 0))
		c.SawUsage(&v1alpha1.UserUsage{Spec: v1alpha1.UserUsageSpec{User: "ann"}})
		c.wantLimited("after a stamp and a usage without groups", true)
		c.SawStamp(ann("team"), time.Unix(40, 0))
		c.wantLimited("after she has left the group", false)
		c.SawUsage(&v1alpha1.UserUsage{
			Spec: v1alpha1.UserUsageSpec{User: "ann"}, Status: v1alpha1.UserUsageStatus{Groups: latest(nil, ann("ml", "team"), time.Unix(50, 0))},
		})
		c.wantLimited("after a newer usage", true)
	}
}
