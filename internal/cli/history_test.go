package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

func endedJobs() (jobs []endedJob) {
	ago := func(hours time.Duration) metav1.Time { return metav1.NewTime(listedAt().Add(-hours * time.Hour)) }
	for _, s := range []v1alpha1.GangStatus{
		{
			Workload: v1alpha1.GangWorkload{Name: "bert-2"}, Owner: "bob", Phase: v1alpha1.GangFailed, Reason: "Deleted", Message: "=1+1",
			Submitted: ago(3), Since: ago(1), Size: "1 pod, 1 GPU",
		},
		{
			Workload: v1alpha1.GangWorkload{Kind: "Job", Name: "bert-1"}, Owner: "ann", Phase: v1alpha1.GangSucceeded, Size: "2 pods, 8 GPUs",
			Submitted: ago(40), Since: ago(0), Starts: 2, Stops: 1, GPUHours: 61.2, Placement: []v1alpha1.GangPlace{{Node: "gpu-7"}},
			Members: v1alpha1.GangMembers{Pods: 2, GPUs: 8}, Priority: -5,
			History: []v1alpha1.GangEvent{
				{At: ago(39), Event: v1alpha1.EventStarted}, {At: ago(35), Event: v1alpha1.EventStopped},
				{At: ago(34), Event: v1alpha1.EventStarted}, {At: ago(30), Event: v1alpha1.EventEnded},
			},
		},
		{Workload: v1alpha1.GangWorkload{Name: "eval"}, Owner: "ann", Phase: v1alpha1.GangFailed, Reason: "PodsFailed", Submitted: ago(300), Since: ago(200)},
	} {
		jobs = append(jobs, endedJobOf(&v1alpha1.Gang{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: s.Workload.Name + "-x"}, Status: s}))
	}
	return jobs
}

func TestHistoryChoosesJobs(t *testing.T) {
	for args, want := range map[string]string{
		"": "eval bert-1 bert-2", "bert-*": "bert-1 bert-2", "eval bert-2-x": "eval bert-2", "bert": "",
		"--owner ann --phase failed": "eval", "--reason deleted,Vanished": "bert-2", "--node gpu-7": "bert-1", "--last 2": "bert-1 bert-2",
		"--since 7d": "bert-1 bert-2", "--since 2029-12-31 --until 2029-12-31": "bert-1", "--until 2029-12-31T05:59:59Z": "eval",
		"--since monday":        `invalid argument "monday" for "--since" flag: expected an age like 36h or 7d, a day like 2026-11-03, or a time like 2026-11-03T18:00:00Z`,
		"--since 1h --until 2h": "--since 1h is later than --until 2h",
		"--phase Running":       `--phase is "Running": a job ends as Succeeded or Failed, and queue --running lists the others`,
		"--last -1":             "--last is -1: use a number above 0, or 0 for all",
		"bert[":                 `"bert[" is neither a name nor a pattern like 'bert-*'`,
	} {
		var f historyFilter
		cmd := &cobra.Command{}
		f.addFlags(cmd)
		err := cmd.ParseFlags(strings.Fields(args))
		f.names = cmd.Flags().Args()
		if err == nil {
			err = f.check(listedAt())
		}
		var got []string
		if err != nil {
			got = []string{err.Error()}
		} else {
			for _, j := range f.choose(endedJobs(), listedAt()).Jobs {
				got = append(got, j.Name)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q: got %q, want %q", args, got, want)
		}
	}
}

func TestHistoryTellsEachJobsTimes(t *testing.T) {
	h := (&historyFilter{last: 2}).choose(endedJobs(), listedAt())
	expectPrinted(t, h.describe("", false, false), "",
		"REASON bert-1 ann Succeeded 2 pods, 8 GPUs 2029-12-31 06:00 60m 9h 1 61.2 bert-2 bob Failed 1 pod, 1 GPU 2030-01-01 11:00 120m - 0 0.0 Deleted",
		"Listed: 2 of 3, with 61.2 GPU-hours.")
	expectPrinted(t, h.describe("", true, true), "", "ml bert-1", "Job 2029-12-30 20:00 2029-12-30 21:00 gpu-7 bert-1-x")
	const want = `ml,bert-1,Job,bert-1-x,ann,Succeeded,,2029-12-30T20:00:00Z,2029-12-30T21:00:00Z,2029-12-31T06:00:00Z,61.200000,3600,32400,-5,2,8,0,2,1,gpu-7,
ml,bert-2,,bert-2-x,bob,Failed,Deleted,2030-01-01T09:00:00Z,,2030-01-01T11:00:00Z,0.000000,7200,0,0,0,0,0,0,0,,'=1+1
`
	if got := printedSheet(t, h.sheet()); !strings.HasSuffix(got, want) {
		t.Errorf("the sheet is\n%s", got)
	}
}
