package trace

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

// summary has for each job its submission in seconds after the first, its run time, its GPUs and its
// user, and then what was skipped.
func summary(tr *Trace) string {
	var b strings.Builder
	for _, j := range tr.Jobs {
		size := fmt.Sprintf("%d/%d", j.GPUs, j.Pods)
		if j.Share > 0 {
			size = fmt.Sprintf("%dx%dm", j.Pods, j.Share)
		}
		fmt.Fprintf(&b, "%v %v %s %s; ", j.Submitted.Sub(tr.Jobs[0].Submitted).Seconds(), j.Duration, size, j.User)
	}
	if tr.FromStarts {
		b.WriteString("from starts; ")
	}
	return strings.TrimSuffix(b.String()+tr.Skipped.String(), "; ")
}

// exports are made-up rows in the columns of Slurm and of the public traces. 8/2 is 8 GPUs in 2 pods, and
// 3x250m is 3 pods with a quarter of a GPU each.
var exports = map[string]struct{ text, want string }{
	"sacct -P": {`JobID|JobName|User|State|Submit|Start|End|Elapsed|AllocTRES
7_0|"a|b|u1|COMPLETED|2026-03-01T10:00:00|2026-03-01T11:00:00|2026-03-03T12:00:05|2-01:00:05|cpu=8,gres/gpu:a100=8,gres/gpu=8,node=2
7_0.batch|batch||COMPLETED|2026-03-01T11:00:00|2026-03-01T11:00:00|2026-03-03T12:00:05|2-01:00:05|cpu=4,gres/gpu=4,node=1
7_0.0|python||COMPLETED|2026-03-01T11:00:00|2026-03-01T11:00:00|2026-03-03T12:00:05|2-01:00:05|cpu=8,gres/gpu=8,node=2
7_[1-9%2]|a|u1|PENDING|2026-03-01T10:00:00|Unknown|Unknown|00:00:00|
8|b|u2|CANCELLED by 5|2026-03-01T10:00:01|None|2026-03-01T10:05:00|00:00:00|
9|c|u2|CANCELLED by 5|2026-03-01T10:00:02|2026-03-01T10:05:00|2026-03-01T10:05:00|00:00:00|cpu=1,gres/gpu=1
10+1|d|u2|RUNNING|2026-03-01T10:00:03|2026-03-01T10:05:00|Unknown|00:30:00|gres/gpu:v100=1,gres/gpu:t4=2,gres/gpumem=40G,node=1
11|e|u3|TIMEOUT|2026-03-01T10:00:04|2026-03-01T10:05:00|2026-03-01T10:06:00|00:01:00|cpu=2,gres/gpuutil=0,node=1
12|f|u3|FAILED|2026-03-01T10:00:05|2026-03-01T10:05:00|2026-03-01T10:06:00|00:01:00|cpu=2,gres/shard=2,node=1
13|g|u3|FAILED|2026-03-01T10:00:06|2026-03-01T10:05:00|2026-03-01T10:04:00|INVALID|gres/gpu=1,node=1
`, "0 49h0m5s 8/2 u1; 3 30m0s 3/1 u2; 2 job steps, 3 jobs that never ran, 1 job without GPUs, 1 job with a share of unknown size, 1 job with no known run time"},
	"sacct -p with AllocGRES": {`JobID|Account|Start|End|NNodes|AllocGRES|AllocTRES|
1|ml|2026-03-01T10:00:00|2026-03-01T10:00:09|2|gpu:4|cpu=2,node=2|
2|ml|2026-03-01T10:00:01|2026-03-01T10:00:09|1|nic:1,gpu:k80:2(IDX:0,3)|cpu=2,node=1|
3|ml|2026-03-01T10:00:02|2026-03-01T10:00:09|1|7696487:1|cpu=2,node=1|
4|ml|2026-03-01T10:00:03|Unknown|1|gpu:1|cpu=2,node=1|
`, "0 9s 4/2 ml; 1 8s 2/1 ml; 2 7s 1/1 ml; from starts; 1 job with no known run time"},
	"sacct with ReqGRES": {`User|Submit|ElapsedRaw|NNodes|ReqGRES
u|0|60|3|gpu:2
|0|60|3|gpu:2
u|1|60|1|gpu
u|2|60|2|PER_JOB:gpu:v100:6
u|3|60|1K|PER_NODE:gpu:8
`, "0 1m0s 6/3 u; 1 1m0s 1/1 u; 2 1m0s 6/2 u; 3 1m0s 8192/1024 u; 1 job step"},
	"sacct with ReqTRES, saved as CSV": {`JobIDRaw,Submit,Elapsed,State,ReqTRES
1,0,01:00:00,COMPLETED,"billing=1,gres/gpu=2,node=1"
2,0,00:00:00,CANCELLED by 7,"billing=1,gres/gpu=2,node=1"
`, "0 1h0m0s 2/1 (none); 1 job that never ran"},
	"sacct, whose step 1.0 a spreadsheet took for a number": {"JobID;User;Submit;Elapsed;AllocTRES\n1;u;0;1:00:00;gres/gpu=2\n1;;0;1:00:00;gres/gpu=2\n", "0 1h0m0s 2/1 u; 1 job step"},
	"Alibaba 2023": {`name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos,pod_phase,creation_time,deletion_time,scheduled_time
p0,1000,1024,1,460,V100M16|V100M32,LS,Running,0,100,10
p1,1000,1024,4,1000,,BE,Failed,5,50,20
p2,1000,1024,0,0,,BE,Succeeded,6,50,20
p3,1000,1024,1,1000,,BE,Pending,7,50,
`, "0 1m30s 1x460m (none); 5 30s 4/1 (none); 1 job that never ran, 1 job without GPUs"},
	"Alibaba 2020, tasks": {`job_name,task_name,inst_num,status,start_time,end_time,plan_cpu,plan_mem,plan_gpu,gpu_type
a,worker,3.0,Terminated,1000000.0,1000060.0,400.0,29.296875,25.0,T4
a,ps,1.0,Terminated,1000000.0,1000060.0,400.0,29.296875,,
b,worker,2.0,Failed,1000005.0,1000015.0,400.0,29.296875,200.0,V100
c,worker,1.0,Running,1000006.0,,400.0,29.296875,100.0,V100
d,worker,1.0,Waiting,,,400.0,29.296875,100.0,
`, "0 1m0s 3x250m (none); 5 10s 4/2 (none); from starts; 1 job that never ran, 1 job without GPUs, 1 job with no known run time"},
	"Alibaba 2020, sample of jobs": {`job_id,num_inst,submit_time,num_cpu,num_gpu,gpu_type,duration,user
0,3,0,18.0,1.5,T4,70,u1
1,1,4,6.0,0.0,CPU,70,u1
2,8,9,6.0,8.0,V100,70,u2
`, "0 1m10s 3x500m u1; 9 1m10s 8/8 u2; 1 job without GPUs"},
	"Helios": {`job_id,user,vc,gpu_num,cpu_num,node_num,state,submit_time,start_time,end_time,duration,queue
1,uA,vcA,16,64,2,COMPLETED,2020-05-01 08:00:00,2020-05-01 08:00:30,2020-05-01 08:10:30,600,30
2,uB,vcA,0,4,1,FAILED,2020-05-01 08:00:01,2020-05-01 08:00:01,2020-05-01 08:00:02,1,0
3,uB,vcA,1,4,1,CANCELLED,2020-05-01 08:00:02,2020-05-01 09:00:00,2020-05-01 09:00:00,0,3598
`, "0 10m0s 16/2 uA; 1 job that never ran, 1 job without GPUs"},
	"Acme, whose durations may hold the wait": {`job_id,user,node_num,gpu_num,state,submit_time,start_time,end_time,fail_time,stop_time,duration,queue,gpu_time
a,u1,4,32,FAILED,2023-06-01 10:00:00+00:00,2023-06-01 10:00:10+00:00,2023-06-01 10:01:00+00:00,2023-06-01 10:01:00+00:00,,60,10.0,1920.0
b,u1,1,8,COMPLETED,2023-06-01 18:00:05+08:00,2023-06-01 18:00:10+08:00,2023-06-01 18:01:00+08:00,,,50,5,400.0
c,u1,1,8,CANCELLED,2023-06-01 10:00:00+00:00,,2023-06-01 10:01:00+00:00,,2023-06-01 10:01:00+00:00,60,,480.0
`, "0 50s 32/4 u1; 5 50s 8/1 u1; 1 job that never ran"},
	"Philly": {`[
{"vc": "v", "user": "u", "submitted_time": "2017-10-01 00:00:00", "attempts": [
  {"start_time": "2017-10-01 00:01:00", "end_time": "2017-10-01 00:02:00", "detail": [{"ip": "m1", "gpus": ["gpu0"]}, {"ip": "m2", "gpus": ["gpu0"]}]},
  {"start_time": "None", "end_time": "2017-10-01 00:02:30", "detail": []},
  {"start_time": "2017-10-01 00:03:00", "end_time": "2017-10-01 00:03:05", "detail": [{"ip": "m1", "gpus": ["gpu0", "gpu1"]}]}]},
{"submitted_time": "2017-10-01 00:00:00", "attempts": []},
{"submitted_time": "2017-10-01 00:00:00", "attempts": [{"start_time": "2017-10-01 00:01:00", "end_time": null, "detail": [{"gpus": ["gpu0"]}]}]}
]`, "0 1m5s 2/1 u; 1 job that never ran, 1 job with no known run time"},
	"plain, with gaps and a share": {"timestamp,duration,num_gpus\n0,1,0.25\n1,1,0\n2,1,\n3,NaN,1\n", "0 1s 1x250m (none); 2 jobs without GPUs, 1 job with no known run time"},
}

func TestExportsAreReadAsPublished(t *testing.T) {
	for name, c := range exports {
		tr, err := Read(c.text, "")
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got := summary(tr); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestABadExportIsRefusedWithItsCause(t *testing.T) {
	for text, want := range map[string]string{
		"JobID   Submit   Elapsed   AllocTRES\n":                            "From Slurm, use sacct -a -P",
		"Submit|Elapsed|AllocTRES\n0|1|gres/gpu=1":                          "no column JobID",
		"JobID|Submit|Elapsed|ReqGRES\n1|0|1|gpu:2":                         "add the column NNodes",
		"JobID|Submit|Elapsed|ReqGRES\n1|0|1|PER_TASK:gpu:2":                "add the column AllocTRES",
		"JobID|Submit|Elapsed|AllocTRES\n1|0|1|gres/gpu=many":               `line 2: AllocTRES is "gres/gpu=many"`,
		"JobID|Submit|Elapsed|AllocTRES\n1|0|1|cpu=1\n1.0|0|1|cpu=1":        "no jobs to replay, only 1 job step, 1 job without GPUs",
		"JobID|Submit|Elapsed|AllocTRES\n1|0|1|gres/gpu=1\n2|0":             "line 3 is cut off",
		"start,end,gpus\n0,soon,1":                                          `line 2: end is "soon"`,
		"start,end,plan_gpu,inst_num\n0,1,800,999999":                       "line 2: the job has more than the limit",
		"timestamp,duration,num_gpus\n" + strings.Repeat(",", 1<<20) + "\n": "line 2 is over the limit of 1 MiB",
		"gpus,start,duration" + strings.Repeat("_", 5000) + "\n1,0":         "before the column duration" + strings.Repeat("_", 32) + "\n",
		"gpus,start,duration" + strings.Repeat("_", 5000) + "\n1,0,x":       "line 2: duration" + strings.Repeat("_", 32) + ` is "x"`,
		"gpus,start,duration\n1,9999-12-31 23:00:00-05:00,1":                "no such date",
		`[{"name": "a"}]`:                   "entry 1: it has no submitted_time",
		`[{"submitted_time": "2017-10-01"}`: "it is cut off",
		`[{"submitted_time": "soon"}]`:      `entry 1: submitted_time is "soon"`,
	} {
		if _, err := Read(text, ""); err == nil || !strings.Contains(err.Error()+"\n", want) {
			t.Errorf("%.80q: got %v, want %s", text, err, want)
		}
	}
}

func TestRealExports(t *testing.T) {
	for name, want := range map[string]string{
		"sacct.txt":           "6 jobs on 6 GPUs; 7 job steps, 1 job that never ran, 1 job without GPUs",
		"created-deleted.csv": "3 jobs on 9.5 GPUs; 1 job that never ran, 1 job without GPUs",
	} {
		text, err := os.ReadFile("../../../../../shared/inputs/" + name)
		if err != nil {
			t.Skip("the exports are not beside the checkout")
		}
		tr, err := Read(string(text), "")
		if err != nil {
			t.Fatal(err)
		}
		gpus := 0.0
		for _, job := range tr.Jobs {
			gpus += job.Size()
		}
		if got := fmt.Sprintf("%d jobs on %v GPUs; %s", len(tr.Jobs), gpus, tr.Skipped); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

// FuzzRead checks that every job which is read can be replayed, and reads the same from a plain trace.
func FuzzRead(f *testing.F) {
	f.Add(plainTrace, uint8(0))
	f.Add("sep=;\nSubmit;Runtime;GPUs\n13.01.2026 2:05 PM;1.234,5;0,5\n1/2/26;1h30m;2\n", uint8(0))
	for _, c := range exports {
		f.Add(c.text, uint8(0))
	}
	formats := append([]TimeFormat{""}, TimeFormats...)
	f.Fuzz(func(t *testing.T, text string, format uint8) {
		tr, err := Read(text, formats[int(format)%len(formats)])
		if err != nil {
			if len(err.Error()) > 1000 {
				t.Errorf("the error has %d bytes", len(err.Error()))
			}
			return
		}
		plain := "timestamp,duration,num_gpus,num_inst\n"
		for i, j := range tr.Jobs {
			whole := j.Share == 0 && j.GPUs >= j.Pods && j.GPUs <= maxJobGPUs
			shares := j.GPUs == 0 && j.Share > 0 && j.Share < 1000
			ordered := i == 0 || !j.Submitted.Before(tr.Jobs[i-1].Submitted)
			inTime := j.Duration >= 0 && j.Duration <= maxDuration && !j.Submitted.IsZero() && j.Submitted.Sub(tr.Jobs[0].Submitted) <= maxSpan
			if whole == shares || !ordered || !inTime || j.Pods < 1 || j.Pods > maxJobGPUs || j.User == "" {
				t.Fatalf("job %d is %+v", i, j)
			}
			instances := 1
			if shares {
				instances = j.Pods
			}
			plain += fmt.Sprintf("%s,%v,%v,%d\n", j.Submitted.Format(time.RFC3339Nano), j.Duration.Truncate(time.Second), j.Size(), instances)
		}
		again, err := Read(plain, "")
		if err != nil || len(again.Jobs) != len(tr.Jobs) {
			t.Fatalf("%v from\n%s", err, plain)
		}
		for i, j := range tr.Jobs {
			if k := again.Jobs[i]; !k.Submitted.Equal(j.Submitted) || k.Duration != j.Duration.Truncate(time.Second) || k.GPUs != j.GPUs || k.Share != j.Share {
				t.Errorf("%+v reads as %+v", j, k)
			}
		}
	})
}
