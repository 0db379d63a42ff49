package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const sample = "--trace ../../docs/sample-trace.csv --machine dgx1-v100 --nodes 8"

func runSimulate(stdin, args string) (stdout, stderr string, err error) {
	var out, notes strings.Builder
	root := New()
	root.SetArgs(strings.Fields("simulate " + args))
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&out)
	root.SetErr(&notes)
	err = root.Execute()
	return out.String(), notes.String(), err
}

func TestSimulateComparesPoliciesOnTheSample(t *testing.T) {
	chart := filepath.Join(t.TempDir(), "chart.svg")
	out, _, err := runSimulate("", sample+" -o json --chart "+chart)
	if err != nil {
		t.Fatal(err)
	}
	type result struct {
		Policy    string
		Jobs      int
		RingShare float64
		Others    []result
	}
	var got result
	if err := json.Unmarshal([]byte(out), &got); err != nil || got.Jobs != 1000 || len(got.Others) != 2 {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, other := range got.Others {
		if other.RingShare >= got.RingShare {
			t.Errorf("%s gives %.3f of the jobs a ring, and %s %.3f", got.Policy, got.RingShare, other.Policy, other.RingShare)
		}
	}
	if svg, err := os.ReadFile(chart); err != nil || !strings.Contains(string(svg), ">binpack<") {
		t.Errorf("%v\n%s", err, svg)
	}
}

func TestSimulateAppliesQuotas(t *testing.T) {
	const args = "--trace - --machine DGX1-V100 --nodes 1 --quotas ../../manifests/examples/quota.yaml"
	out, notes, err := runSimulate("timestamp,duration,num_gpus,user\n0,600,4,user-a\n0,600,4,user-a\n0,1,8,user-b\n", args)
	text := strings.Join(strings.Fields(out), " ")
	if err != nil || notes != "" || !strings.Contains(text, "user-a 2 1 5m00s 10m00s 100.0%") || !strings.Contains(text, "1 job never started") {
		t.Errorf("%v\n%s%s", err, notes, out)
	}
	if _, notes, _ := runSimulate("timestamp,duration,num_gpus\n0,1,1", args); !strings.Contains(notes, "UserQuota research covers none") {
		t.Errorf("no note of an idle quota: %q", notes)
	}
}

func TestSimulateSaysWhatFewMovesCostAndWhenNoJobIsMovable(t *testing.T) {
	const jobs = "timestamp,duration,num_gpus\n0,36000,1\n1,10,7\n2,36000,2\n20,100,8\n"
	for flags, want := range map[string]string{
		"--movable 1":                "1 move and 0 stops on reserved GPUs, which cost 5 GPU-minutes.",
		"--movable 1 --move-cost 1s": "which cost under a GPU-minute.",
		"--movable 1 --move-cost 3h": "which cost 3 GPU-hours.",
		"--movable 0.01":             "No job is movable: --movable 0.01 chose none",
	} {
		if out, notes, err := runSimulate(jobs, "--trace - --machine dgx1-v100 --nodes 2 "+flags); err != nil || !strings.Contains(out+notes, want) {
			t.Errorf("%s: no %q in %v\n%s%s", flags, want, err, notes, out)
		}
	}
}

func TestAMisspeltQuotaIsNotPassedOver(t *testing.T) {
	if _, err := quotasIn([]byte("kind: userquota")); err == nil || !strings.Contains(err.Error(), "write UserQuota") {
		t.Errorf("got %v", err)
	}
}

func TestSimulateRefusesTeamsThatAClusterWould(t *testing.T) {
	for spec, want := range map[string]string{
		"{weight: 0}":               "weight must be above zero",
		"{weight: -3}":              "weight must be above zero",
		"{parent: lab}":             `no UserQuota "lab"`,
		"{parent: a}":               "its own parent",
		"{maxRuntime: 7d}":          "168h for 7 days",
		"{totalGuaranteedGPUs: -1}": "zero or more",
	} {
		quota := "{kind: UserQuota, metadata: {name: a}, spec: " + spec + "}"
		for _, text := range []string{quota, "{kind: List, items: [" + quota + "]}"} {
			file := filepath.Join(t.TempDir(), "teams.yaml")
			if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
			if _, err := readQuotas(file); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %s", text, err, want)
			}
		}
	}
}

func TestSimulateCountsWhatItSkips(t *testing.T) {
	const args = "--trace - --machine dgx1-v100 --nodes 1"
	const export = "\ufeffJobID|User|Start|Elapsed|AllocTRES\r\n1|zoë|0|01:00:00|gres/gpu=2\r\n1.0||0|01:00:00|gres/gpu=2\r\n2|b|0|01:00:00|cpu=1\r\n"
	out, notes, err := runSimulate(export, args)
	if err != nil || !strings.Contains(out, "Skipped: 1 job step, 1 job without GPUs.") || !strings.Contains(out, "zoë") || !strings.Contains(out+notes, "when it started") {
		t.Errorf("%v\n%s%s", err, notes, out)
	}
	out, _, _ = runSimulate(export, args+" -o json")
	var got struct {
		Jobs    int
		Skipped map[string]int
	}
	if err := json.Unmarshal([]byte(out), &got); err != nil || got.Jobs != 1 || got.Skipped["steps"] != 1 || got.Skipped["noGPUs"] != 1 {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestSimulateNamesWhatIsWrong(t *testing.T) {
	for args, want := range map[string]string{
		"--policy best":               "gangline binpack spread",
		"--nvlink yes":                "required, preferred or any",
		"--movable 50":                "a fraction from 0 to 1",
		"--movable NaN":               "a fraction from 0 to 1",
		"--move-cost -1s":             "from 0s to 24h",
		"--movable 1 --policy spread": "moves no jobs",
		"--move-cost 1m":              "no effect without --movable",
		"--movable-up-to 2":           "no effect without --movable",
		"--nodes 0":                   "--nodes is 0",
		"--machine dgx9":              "neither a file nor a built-in machine",
		"--trace none.csv":            "none.csv: no such file",
		"--trace -":                   `standard input: line 2: duration is "long"`,
		"--chart chart.png":           ".svg",
		"--chart none/chart.svg":      "--chart: stat none",
		"--quotas ../../Makefile":     "not YAML",
		"--quotas ../../manifests/examples/job.yaml": "no UserQuota",
	} {
		if _, _, err := runSimulate("timestamp,duration,num_gpus\n0,long,1", sample+" "+args); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", args, err, want)
		}
	}
}
