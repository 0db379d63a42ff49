package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	v1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

func TestBrowserAdminMakesATreeOfTeams(t *testing.T) {
	c := newBrowserCluster(t)
	c.addBareNode("hgx-h100")
	inVision, inProd := c.person("a"), c.person("b")
	b := c.asQuotaAdmin("quota-admin").openConsole()
	b.click("Teams")
	b.sees("main", "There are no teams")
	b.screenshot("empty-teams")

	c.gangline("quota", "set", "research", "--weight", "3", "--max-runtime", "48h")
	c.gangline("quota", "set", "speech", "--parent", "research", "--groups", "speech")
	// The scheduler remembers the users of earlier tests, who would take a share if they were in no team.
	c.gangline("quota", "set", "prod", "--weight", "1", "--default")
	b.click("Quotas")
	b.sees("main", "research The teams below it")
	b.click("New quota")
	b.press("vision")
	b.fill(`dialog [name=reclaimIdleAfter]`, "2h")
	b.fill(`dialog [name=totalGuaranteedGPUs]`, "4")
	b.fill(`dialog [name=parent]`, "reserch")
	b.fill(`dialog [name=weight]`, "two"+kb.Enter)
	b.sees("dialog", `Weight is "two"`)
	b.fill(`dialog [name=weight]`, "2"+kb.Enter)
	b.sees("dialog [role=alert]", "spec.parent", "reserch")
	b.screenshot("new-team")
	b.fill(`dialog [name=parent]`, "research")
	b.click("Save")
	b.sees("main", "Parent team research", "Weight 2")
	c.gangline("quota", "add-user", "vision", inVision.user())
	_, err := c.tryGangline("quota", "set", "research", "--parent", "vision")
	c.refused(err, "spec.parent")

	// Neither kind of edit drops what it does not name.
	b.click("Edit limits")
	b.fill(cpusInput, "64"+kb.Enter)
	b.sees("main", "CPUs per user 64")
	c.gangline("quota", "set", "vision", "--gpus", "8")
	for field, want := range map[string]string{"parent": "research", "weight": "2", "totalGuaranteedGPUs": "4", "reclaimIdleAfter": "2h"} {
		c.wantSetting("vision", field, want)
	}

	inVision.create(c.job("train", 1, 6))
	c.waitRunning("train", 1)
	inProd.create(c.job("serve", 1, 4))
	b.click("Teams")
	b.sees("tr[data-key=prod]", "prod 1 25% – 0", "1 gang, 4 GPUs")
	b.sees("table", "research 3 75% – 6", "part of research 2 50% 4 6")
	c.pluginSays("quota teams", "prod 1 25% - 0", "1 gang, 4 GPUs", "research 3 75% - 6", "vision 2 50% 4 6")
	c.gangline("quota", "set", "speech", "--total-guaranteed-gpus", "100")
	var problem string
	c.eventually("a floor that cannot be met shows", func() error {
		problem = c.kubectl("get", "userquota", "speech", "-o", "jsonpath={.status.problem}")
		return hasParts(problem, "GPUs")
	})
	b.sees("table", problem)
	b.screenshot("teams")
	b.fill("input[type=search]", "speech")
	b.counts("tbody tr", 2)
	b.click("speech")
	b.sees("main .problem", problem)
	b.screenshot("team")

	b.follow(inVision.startPlugin("console"))
	b.sees("main", "charged to the team vision", "Longest run time 48h Set by research", "reclaimed after 2h Set by vision")
	b.screenshot("team-overview")
	inVision.pluginSays("quota", "Team: vision", "at most 48h for each job (UserQuota research)")

	// The end of a job has its hours written.
	c.finish(v1.PodSucceeded, c.podsOf("train")...)
	b.click("Usage")
	b.sees("figcaption", "so far", "research")
}

func TestBrowserChartsUseOverTime(t *testing.T) {
	const marked = `<img src=x onerror="document.title='ran'">`
	c := newBrowserCluster(t)
	stayClearOfMidnight()
	b := c.openConsole()
	b.click("Usage")
	// Earlier tests may have left hours, so only these teams are looked at.
	var usages []string
	lab, now := "lab-"+c.ns, time.Now().UTC()
	daysAgo := func(days int) string { return now.AddDate(0, 0, -days).Format("Mon, Jan 2, 2006") }
	held := func(user, team string, days int, hours int64) {
		usage := &v1alpha1.UserUsage{Spec: v1alpha1.UserUsageSpec{User: user}}
		usage.Name = accounting.UsageName(user)
		for day := range days {
			amounts := v1alpha1.UsageAmounts{Held: hours * int64(1+day%3) * 3600e3}
			accounting.Record(&usage.Status.History, now.AddDate(0, 0, -day), v1alpha1.UsageKey{Team: team}, amounts)
		}
		c.create(usage)
		usages = append(usages, usage.Name)
	}
	held(marked, lab+"/vision", 90, 100)
	held(c.ns+"-lead", lab, 3, 50)
	for i := range 7 {
		held(fmt.Sprint(c.ns, "-user-", i), lab+"/speech", 30, 10)
	}
	choose := func(label, value string) {
		t.Helper()
		option := fmt.Sprintf(`select[aria-label=%q] [value=%q]`, label, value)
		b.counts(option, 1)
		b.eval(fmt.Sprintf(`{ const o = document.querySelector(%q); o.selected = true; o.parentNode.dispatchEvent(new Event('change')); '' }`, option))
	}
	choose("Team", lab)
	choose("Split by", "team")
	b.sees("figcaption", daysAgo(0)+", so far: 220 GPU-hours", lab+"/vision 100", lab+"/speech 70", "Its own people 50")
	b.counts(".bar", accounting.KeptDays+1)
	b.sees("table", lab+"/speech 4,200", daysAgo(1)+" 200 140 100 440")
	b.counts(`.bar[tabindex="0"]`, 1)

	b.eval(`document.querySelector('input[type=search]').focus(); ''`)
	b.press(kb.Tab + kb.ArrowLeft + kb.ArrowLeft)
	b.sees("figcaption", daysAgo(2)+": 660 GPU-hours")
	c.must(hasParts(b.eval(`document.activeElement.ariaLabel ?? ''`), daysAgo(2)+": 660 GPU-hours; "+lab+"/vision 300"))
	b.screenshot("usage")
	b.press(kb.Home)
	b.sees("figcaption", daysAgo(accounting.KeptDays))

	choose("Split by", "user")
	choose("Period", "month")
	b.sees("main", marked+" 18,000", "3 others", now.Format("January 2006")+", so far")
	b.counts("main img", 0)
	b.screenshot("usage-months")
	b.fill("input[type=search]", "nobody")
	b.sees("main", "No user matches the filter")

	c.kubectl(append([]string{"patch", "userusage", "--type=merge", "--patch", `{"status": {"history": null}}`}, usages...)...)
	b.sees("main", "No GPU-hours are on record for "+lab)
	b.screenshot("empty-usage")
}
