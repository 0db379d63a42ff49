package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"gangline.dev/gangline/test/sandbox/control"
)

const metricsPage = "docs/reference/metrics.md"

var metricName = regexp.MustCompile(`\bgangline_[a-z][a-z_]*[a-z]\b`)

// shippedQueries returns the PromQL of the dashboard and of the alert rules.
func shippedQueries(t *testing.T) (queries []string) {
	t.Helper()
	type query struct{ Expr string }
	var dashboard struct{ Panels []struct{ Targets []query } }
	var alerts struct{ Groups []struct{ Rules []query } }
	if err := json.Unmarshal([]byte(readRepoFile(t, chartDir, "monitoring", "dashboard.json")), &dashboard); err != nil {
		t.Fatal(err)
	}
	if err := yaml.Unmarshal([]byte(readRepoFile(t, chartDir, "monitoring", "alerts.yaml")), &alerts); err != nil {
		t.Fatal(err)
	}
	if len(dashboard.Panels) == 0 || len(alerts.Groups) == 0 {
		t.Fatal("the dashboard has no panels, or the rule file no groups")
	}
	all := alerts.Groups[0].Rules
	for _, panel := range dashboard.Panels {
		all = append(all, panel.Targets...)
	}
	for _, q := range all {
		queries = append(queries, q.Expr)
	}
	return queries
}

func TestMetricsTellWhatHappenedAndCoverTheDashboardAndAlerts(t *testing.T) {
	c := newCluster(t)
	addresses, node := c.serveMetrics()
	reader := c.metricsReader()
	var scraped string
	shows := func(series ...string) {
		t.Helper()
		c.eventually("the metrics are as expected", func() error {
			scraped = ""
			for _, address := range addresses {
				page, err := fetchPage(reader, "https://"+address+"/metrics")
				if err != nil {
					return err
				}
				for line := range strings.Lines(page) {
					if strings.HasPrefix(line, "gangline_") {
						scraped += line
					}
				}
			}
			for _, s := range series {
				if !strings.Contains(scraped, "gangline_"+s+"\n") {
					return fmt.Errorf("gangline_%s is not in:\n%s", s, scraped)
				}
			}
			return nil
		})
	}
	shows("scheduler_leader 1", "controller_leader 1", "free_gpus 8", "fragmented_gpus 0", `free_linked_sets{gpus="8"} 1`)

	user := c.person("a")
	c.setQuota("team", "{users: [%q], perUser: {nvidia.com/gpu: 6, memory: 1Gi}, total: {nvidia.com/gpu: 16}, gpuHours: {limit: 10, per: Day}}", user.user())
	user.create(c.pod("four", 4))
	c.waitRunning("four", 1)
	user.create(c.pod("over", 4))
	c.create(c.job("huge", 2, 8))
	own := fmt.Sprintf(`quota="team",user=%q}`, user.user())
	shows(`waiting_gangs{reason="OverQuota"} 1`, `waiting_gangs{reason="NeverFits"} 1`, `waiting_gpus{reason="NeverFits"} 16`,
		"running_gangs 1", "allocatable_gpus 8", "free_gpus 4", "fragmented_gpus 4", `free_linked_sets{gpus="8"} 0`, `free_linked_sets{gpus="2"} 2`,
		`placed_sets_total{links="ring"} 1`, "placed_bandwidth_bytes_per_second_sum 8e+10", "gang_wait_seconds_count 1", "bound_pods_total 1",
		`plan_seconds_count{result="placed"} 1`, fmt.Sprintf("user_gpus{user=%q} 4", user.user()), fmt.Sprintf("user_waiting_gpus{user=%q} 4", user.user()),
		`quota_used{kind="perUser",name="nvidia.com/gpu",`+own+" 4", `quota_limit{kind="perUser",name="nvidia.com/gpu",`+own+" 6",
		`quota_limit{kind="perUser",name="memory",`+own+" 1.073741824e+09", `quota_limit{kind="gpuHours",name="Day",`+own+" 10",
		`quota_used{kind="total",name="nvidia.com/gpu",quota="team",user=""} 4`)

	c.create(c.pod("urgent", 8, c.urgent()))
	c.waitRunning("urgent", 1)
	c.inject(control.Fault{Node: node, Kind: "lost", GPU: 3})
	shows(`preemptions_total{grounds="LowerPriority"} 1`, "free_gpus 0", "allocatable_gpus 7",
		fmt.Sprintf(`gpu_healthy{gpu="3",node=%q,uuid=%q} 0`, node, c.gpuTopology(node).Spec.GPUs[3].UUID))

	served := map[string]bool{}
	for _, name := range metricName.FindAllString(scraped, -1) {
		served[name] = true
	}
	grouping := regexp.MustCompile(`by \(([a-z, ]+)\)|\{([a-z]+)[=!]`)
	for _, query := range shippedQueries(t) {
		names := metricName.FindAllString(query, -1)
		if len(names) == 0 {
			t.Errorf("%s names no metric", query)
			continue
		}
		for _, name := range names {
			if !served[name] {
				t.Errorf("nothing serves %s, which is in %s", name, query)
			}
		}
		for _, match := range grouping.FindAllStringSubmatch(query, -1) {
			for label := range strings.SplitSeq(match[1]+match[2], ", ") {
				if !regexp.MustCompile(`(` + strings.Join(names, "|") + `)\{(.*,)?` + label + `=`).MatchString(scraped) {
					t.Errorf("no series has the label %s, which is in %s", label, query)
				}
			}
		}
	}
	// The page's last section has the series that appear only once a process uses a GPU.
	listed, _, _ := strings.Cut(readRepoFile(t, metricsPage), "\n## Use of GPUs\n")
	for _, name := range metricName.FindAllString(listed, -1) {
		if !served[name] && !served[name+"_count"] {
			t.Errorf("nothing serves %s, which is in %s", name, metricsPage)
		}
	}
}
