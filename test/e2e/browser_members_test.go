package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

func (c *cluster) storedQuota(name string) *v1alpha1.UserQuotaSpec {
	c.t.Helper()
	var q v1alpha1.UserQuota
	c.must(c.client.Get(c.ctx, client.ObjectKey{Name: name}, &q))
	return &q.Spec
}

func TestBrowserAddsAndRemovesOnlyWhomTheAdminMeans(t *testing.T) {
	c := newBrowserCluster(t)
	c.grant("view", "user-ab")
	c.gangline("quota", "set", "team", "--gpus", "4", "--users", "user-a,user-b,user-c", "--groups", "staff")
	b := c.asQuotaAdmin("quota-admin").openConsole()
	b.goTo("quota/team")
	wantMembers := func(users ...string) {
		t.Helper()
		b.counts("main tbody tr", len(users)+1)
		if q := c.storedQuota("team"); !slices.Equal(q.Users, users) || !slices.Equal(q.Groups, []string{"staff"}) {
			t.Fatalf("the quota has the users %q and the groups %q, want %q and staff", q.Users, q.Groups, users)
		}
	}
	const answered = `[role=listbox][aria-busy=false]`

	// The second click of the double click finds user-c's button where user-b's was.
	x, y := b.find("Remove user-b")
	b.do("the first click", chromedp.MouseClickXY(x, y))
	b.sees("#toast", "Removed user-b")
	wantMembers("user-a", "user-c")
	x, y = b.find("Remove user-c")
	b.do("the second click", chromedp.MouseClickXY(x, y, chromedp.ClickCount(2)))

	// None of these has one reading that adds somebody, so Enter must do nothing.
	for i, tc := range [][2]string{
		{"user-a", "user-a user · in this quota already user-ab"},
		{"staff", "staff group · in this quota already"},
		{"ser-a", "user-ab user · has a role"},
		{"two words", "two, words 2 users"},
	} {
		b.fill("#member", tc[0])
		b.sees(answered, tc[1])
		b.press(kb.Enter)
		b.screenshot(fmt.Sprint("picker-", i))
	}
	b.fill("#member", "newcomer"+kb.Enter)
	b.sees("#toast", "Added the user newcomer")
	wantMembers("user-a", "user-c", "newcomer")

	b.paste("#member", "one\r\ntwo, user-a\nBuild Robot\n")
	b.sees(answered, "one, two, user-a, Build Robot 4 users")
	b.screenshot("picker-list")
	b.press(kb.Enter)
	wantMembers("user-a", "user-c", "newcomer", "one", "two", "Build Robot")
	c.gangline("quota", "add-user", "team", "three, four")
	wantMembers("user-a", "user-c", "newcomer", "one", "two", "Build Robot", "three", "four")

	b.fill("#member", "user")
	b.sees(answered, "user-ab")
	c.gangline("quota", "delete", "team")
	b.sees("main", "There is no quota of this name")
	b.screenshot("quota-gone")
	c.gangline("quota", "set", "team", "--gpus", "7")
	b.sees("body", "GPUs per user 7", "Live")
}
