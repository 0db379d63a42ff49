package e2e

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"
	rbacv1 "k8s.io/api/rbac/v1"

	"gangline.dev/gangline/internal/explain"
)

// The tests in this file are of what the console says where there is nothing, or where it may not look.

func TestBrowserTellsWhatIsEmptyFromWhatIsForbidden(t *testing.T) {
	c := newBrowserCluster(t)
	b := c.asPodLister("reader").openConsole()
	b.sees("main", "GPUs 0 No limit", "None of your jobs is waiting")
	b.screenshot("empty-overview")
	for page, text := range map[string]string{"queue": "0 gangs waiting", "cluster": "No node has GPUs", "quotas": "There are no quotas"} {
		b.goTo(page)
		b.sees("main", text)
		b.screenshot("empty-" + page)
	}
	b.goTo("gang/" + c.ns + "/ended")
	b.sees("main", "neither waits nor runs")

	node, other := c.addBareNode("hgx-h100"), c.in(c.newNamespace())
	other.create(other.job("train", 1, 2))
	c.gangline("quota", "set", "research", "--gpus", "8", "--users", "reader")
	b.goTo("gang/" + other.ns + "/train")
	b.sees("main", "not among those whose names you may read")

	const role = "gangline-quota-reader"
	subjects := c.kubectl("get", "clusterrolebinding", role, "-o", "jsonpath={.subjects}")
	bind := func(subjects string) {
		c.kubectl("patch", "clusterrolebinding", role, "--type=merge", "-p", `{"subjects": `+subjects+`}`)
	}
	bind("[]")
	t.Cleanup(func() { bind(subjects) })
	b.follow(c.as("stranger").startPlugin("console"))
	b.sees("body", "Incomplete", "You may not read gangqueues", role)
	for i, page := range []string{"", "queue", "cluster", "quotas", "node/" + node, "quota/research", "gang/" + other.ns + "/train", "teams", "usage"} {
		b.goTo(page)
		b.sees("main .empty", "This cannot be shown")
		c.must(lacksNames(b.text("main"), "There is no", "There are no", "No limit", "None", "no node", "No node", "neither"))
		b.screenshot(fmt.Sprint("forbidden-", i))
	}

	// With a part of the rights, the rest is still not taken for nothing.
	partial := &rbacv1.ClusterRole{Rules: []rbacv1.PolicyRule{{APIGroups: []string{"gangline.dev"}, Resources: []string{"gangqueues", "userquotas"}, Verbs: []string{"list"}}}}
	partial.Name = c.ns + "-partial"
	c.create(partial)
	c.grant(partial.Name, "stranger")
	b.goTo("node/" + node)
	b.sees("main", "6 of 8 GPUs free", "This cannot be shown")
	b.goTo("quotas")
	b.sees("main", "research 1 user", "Everyone’s use This cannot be shown")
	b.screenshot("forbidden-in-part")
	bind(subjects)
	b.sees("body", "Live", "reader 0 of 8")

	b.do("opening a wrong link", chromedp.Navigate(b.origin+"/?again#token=wrong"))
	b.sees("#banners", "no valid token")
	b.screenshot("no-token")
}

func TestBrowserShowsTheLimitsThatANamespaceHasFromItsPeople(t *testing.T) {
	c := newBrowserCluster(t)
	c.addBareNode("hgx-h100")
	c.bindHere("edit", rbacv1.GroupKind, "interns")
	c.setQuota("interns", `{groups: [interns], perUser: {nvidia.com/gpu: 3}}`)
	robot := c.robotHere("edit", "robot")
	robot.create(c.job("train", 1, 2))
	b := robot.openConsole()
	b.sees("main", "GPUs 2 of 3 Set by interns", explain.HeldToPeople, c.ns+"/train")
	b.screenshot("held-namespace")

	b.follow(c.startPlugin("console"))
	b.goTo("quotas")
	b.sees("main", "namespace:"+c.ns+" 2 of 3", "interns · by its people")
	b.screenshot("held-namespace-quotas")

	b.follow(c.as("system:serviceaccount:" + c.ns + ":blind").startPlugin("console"))
	b.sees("main", "GPUs 2 Limit not known", "you need the right to get your namespace", "Which jobs are yours cannot be told")
	b.screenshot("held-namespace-hidden")
}
