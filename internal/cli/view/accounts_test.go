package view

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

func TestAccountsStandUnderTheQuotasOfTheirGroups(t *testing.T) {
	amounts := func(gpus, memory string) corev1.ResourceList {
		list := corev1.ResourceList{quota.GPU: resource.MustParse(gpus)}
		if memory != "" {
			list["memory"] = resource.MustParse(memory)
		}
		return list
	}
	s := &Snapshot{Usages: map[string]*v1alpha1.UserUsage{}, Quotas: []*v1alpha1.UserQuota{
		{ObjectMeta: metav1.ObjectMeta{Name: "default"}, Spec: v1alpha1.UserQuotaSpec{Default: true, PerUser: amounts("1", "")}},
		{ObjectMeta: metav1.ObjectMeta{Name: "leads"}, Spec: v1alpha1.UserQuotaSpec{Users: []string{"lead", "new"}, PerUser: amounts("16", "")}},
		{ObjectMeta: metav1.ObjectMeta{Name: "ml"}, Spec: v1alpha1.UserQuotaSpec{Groups: []string{"ml"}, PerUser: amounts("8", "500G")}},
	}}
	seen := func(user, group string, used corev1.ResourceList) {
		s.Usages[user] = &v1alpha1.UserUsage{Spec: v1alpha1.UserUsageSpec{User: user}, Status: v1alpha1.UserUsageStatus{Used: used}}
		if group != "" {
			s.Usages[user].Status.Groups = &v1alpha1.KnownGroups{Digests: []string{quota.GroupDigest(group)}}
		}
	}
	seen("busy", "ml", amounts("8", "17679869184"))
	seen("over", "sales", amounts("4", ""))
	seen("idle", "ml", nil)
	seen("lead", "ml", nil)
	seen("unseen", "", nil)
	seen("namespace:ci", "", nil)
	lines := func() (all []string) {
		for _, a := range s.Accounts() {
			line := fmt.Sprint(a.User, " ", a.Quotas, " unknown=", a.GroupsUnknown)
			for _, l := range a.Limits {
				line += fmt.Sprintf(", %s of %s %s", l.Used, l.Limit, l.Level)
			}
			all = append(all, line)
		}
		return all
	}
	want := []string{
		"busy [ml] unknown=false, 8 of 8 At, 17.68G of 500G Under",
		"over [default] unknown=false, 4 of 1 Over",
		"idle [ml] unknown=false, 0 of 8 Under, 0 of 500G Under",
		"lead [leads ml] unknown=false, 0 of 16 Under, 0 of 500G Under",
		"namespace:ci [default] unknown=false, 0 of 1 Under",
		"new [leads] unknown=true, 0 of 16 Under",
		"unseen [] unknown=true",
	}
	if diff := cmp.Diff(want, lines()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if !s.Covers("ml", "idle") || s.Covers("ml", "over") {
		t.Error("the quota of a group does not cover just its members")
	}

	s.Quotas = s.Quotas[:2]
	if got := lines()[6]; got != "unseen [default] unknown=false, 0 of 1 Under" {
		t.Errorf("where no quota names a group: got %q", got)
	}
}
