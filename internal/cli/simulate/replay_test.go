package simulate

import (
	"encoding/xml"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"gangline.dev/gangline/internal/cli/simulate/trace"
	"gangline.dev/gangline/internal/machines"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
)

// jobsOf reads rows of seconds, duration, GPUs and user.
func jobsOf(t *testing.T, rows ...string) []trace.Job {
	t.Helper()
	read, err := trace.Read("timestamp,duration,num_gpus,user\n"+strings.Join(rows, "\n"), trace.Seconds)
	if err != nil {
		t.Fatal(err)
	}
	return read.Jobs
}

func meanWaits(r *Result) map[string]float64 {
	waits := map[string]float64{}
	for _, u := range r.Users {
		waits[u.User] = u.Wait.Mean
	}
	return waits
}

func expectWaits(t *testing.T, r *Result, want map[string]float64) {
	t.Helper()
	if diff := cmp.Diff(want, meanWaits(r)); diff != "" {
		t.Errorf("%s: %s", r.Policy, diff)
	}
}

func TestFiguresOfAReplayThatCanBeWorkedOutByHand(t *testing.T) {
	for _, policy := range Policies {
		r := mustRun(t, jobsOf(t, "0,100,8,a", "0,100,4,b", "50,1,9,c"), dgx1(1, policy))
		expectWaits(t, r, map[string]float64{"a": 0, "b": 100, "c": 0})
		// The users ran for all and for half of their time.
		if r.Jobs != 3 || r.NeverStarted != 1 || r.Wait != (Waits{50, 100, 100}) || *r.RingShare != 1 ||
			math.Abs(r.Utilization-0.75) > 1e-9 || math.Abs(r.Fairness-0.9) > 1e-9 {
			t.Errorf("%s: %+v", policy, r)
		}
	}
}

func TestSharesFillAGPUTogether(t *testing.T) {
	jobs := jobsOf(t, "0,3600,7,whole", "0,3600,0.5,half", "0,3600,0.5,half", "1,3600,0.25,late")
	r := mustRun(t, jobs, dgx1(1, Gangline))
	expectWaits(t, r, map[string]float64{"whole": 0, "half": 0, "late": 3599})
	if r.GPUHours != 8.25 || r.Sizes[1].GPUs != 0.5 || r.Sizes[1].Jobs != 2 {
		t.Errorf("got %+v", r)
	}
	expectWaits(t, mustRun(t, jobs, dgx1(1, Binpack)), map[string]float64{"whole": 0, "half": 1800, "late": 3599})

	c := dgx1(1, Gangline)
	c.Quotas = []quota.Quota{{Name: "q", Default: true, PerUser: quota.Resources{quota.GPU: 1000}}}
	expectWaits(t, mustRun(t, jobsOf(t, "0,90,0.5,a", "0,90,0.5,a", "0,90,0.5,a"), c), map[string]float64{"a": 30})
}

func TestAJobOfSeveralPodsUsesWhatIsLeftOnSeveralNodes(t *testing.T) {
	jobs := jobsOf(t, "0,100,6,a", "0,100,6,a", "10,5,4,b")
	expectWaits(t, mustRun(t, jobs, dgx1(2, Binpack)), map[string]float64{"a": 0, "b": 90})
	jobs[2].Pods = 2
	expectWaits(t, mustRun(t, jobs, dgx1(2, Binpack)), map[string]float64{"a": 0, "b": 0})
}

func TestSpreadingKeepsAWholeNodeJobWaiting(t *testing.T) {
	jobs := jobsOf(t, "0,100,1,small", "0,100,1,small", "10,5,8,large")
	for policy, wait := range map[Policy]float64{Gangline: 0, Binpack: 0, Spread: 90} {
		expectWaits(t, mustRun(t, jobs, dgx1(2, policy)), map[string]float64{"small": 0, "large": wait})
	}
}

func TestAJobWaitsForARingAsLongAsItsPolicySays(t *testing.T) {
	// Two GPUs of each half of the machine stay taken, and the other four have no ring.
	rows := []string{"20,10,4,z"}
	for _, duration := range strings.Fields("10 10 1020 1020 1020 1020 10 10") {
		rows = append(rows, "0,"+duration+",1,a")
	}
	jobs := jobsOf(t, rows...)
	if r := mustRun(t, jobs, dgx1(1, Binpack)); *r.RingShare != 0 || r.Wait.Max != 0 {
		t.Errorf("bin-packing gave %+v", r)
	}
	for policy, want := range map[gang.Policy][2]float64{gang.Any: {0, 0}, gang.Preferred: {600, 0}, gang.Required: {1000, 1}} {
		c := dgx1(1, Gangline)
		c.NVLink = policy
		if r := mustRun(t, jobs, c); [2]float64{r.Wait.Max, *r.RingShare} != want {
			t.Errorf("policy %d: a wait of %v and a ring share of %v, want %v", policy, r.Wait.Max, *r.RingShare, want)
		}
	}
}

func TestQuotasLimitAndGuarantee(t *testing.T) {
	for _, policy := range Policies {
		c := dgx1(1, policy)
		c.Quotas = []quota.Quota{{Name: "a", Users: []string{"a"}, PerUser: quota.Resources{quota.GPU: 2000}}}
		r := mustRun(t, jobsOf(t, "0,100,2,a", "0,100,2,a", "0,100,4,a", "0,100,4,b"), c)
		expectWaits(t, r, map[string]float64{"a": 50, "b": 0})
		if r.NeverStarted != 1 {
			t.Errorf("%s: %d jobs never started", policy, r.NeverStarted)
		}

		c.Quotas = []quota.Quota{{Name: "b", Users: []string{"b"}, Guaranteed: new(int64(4000))}}
		r = mustRun(t, jobsOf(t, "0,100,8,a", "30,20,4,b"), c)
		expectWaits(t, r, map[string]float64{"a": 20, "b": 0})
		if r.Evictions != 1 {
			t.Errorf("%s: %d evictions", policy, r.Evictions)
		}
	}
}

func TestRandomTracesEndOnEveryMachineWithoutOverbooking(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, name := range machines.Names() {
		for _, policy := range Policies {
			c := dgx1(3, policy)
			c.Machine, _ = machines.BuiltIn(name)
			c.Quotas = []quota.Quota{{Name: "all", Default: true, Guaranteed: new(int64(3000))}}
			jobs, at := make([]trace.Job, 200), time.Unix(0, 0)
			for i := range jobs {
				at = at.Add(time.Duration(random.IntN(200)) * time.Second)
				jobs[i] = trace.Job{
					Submitted: at, Duration: time.Duration(random.IntN(2000)) * time.Second, GPUs: 1 + random.IntN(1+random.IntN(12)),
					Pods: 1, User: string(rune('a' + random.IntN(4))),
				}
				switch i % 5 {
				case 0:
					jobs[i].GPUs, jobs[i].Share, jobs[i].Pods = 0, 1+random.IntN(999), 1+random.IntN(3)
				case 1:
					jobs[i].Pods = min(jobs[i].GPUs, 3)
				}
			}
			if r := mustRun(t, jobs, c); r.NeverStarted > 0 || r.Utilization > 1 {
				t.Errorf("%s, %s: %+v", name, policy, r.Figures)
			}
		}
	}
}

func TestBaselinesTakeTheSetWithTheMostLinks(t *testing.T) {
	l := &linkCounts{machine: dgx1(1, Binpack).Machine, known: map[[2]topology.Set]topology.Set{}}
	inside := func(set topology.Set) (links int) {
		for i := range set.All() {
			links += l.from(i, set)
		}
		return links
	}
	for free := range topology.Set(256) {
		for other := free; other != 0; other = (other - 1) & free {
			if got := l.most(free, other.Len()); got&^free != 0 || got.Len() != other.Len() || inside(got) < inside(other) {
				t.Fatalf("of %v it took %v, and %v is better", free, got, other)
			}
		}
	}
}

func TestChartIsXMLWithEachFigure(t *testing.T) {
	const title = `<script>&"`
	result := mustRun(t, jobsOf(t, "0,3700,1,a", "0,0,8,a"), dgx1(1, Gangline))
	var svg struct {
		Texts []string `xml:"text"`
	}
	if err := xml.Unmarshal([]byte(Chart(title, []*Result{result})), &svg); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{title, "gangline", "100.0%", "1h01m", "30m50s"} {
		if !slices.Contains(svg.Texts, want) {
			t.Errorf("the chart lacks %q: %q", want, svg.Texts)
		}
	}
}

// BenchmarkManyUsers replays 5,000 jobs of as many users on 4 nodes. They come much faster than they end.
func BenchmarkManyUsers(b *testing.B) {
	r, jobs := rand.New(rand.NewPCG(1, 2)), make([]trace.Job, 5000)
	for i := range jobs {
		jobs[i] = trace.Job{
			User: strconv.Itoa(i), Pods: 1, GPUs: []int{1, 1, 1, 2, 4, 8, 16}[r.IntN(7)],
			Submitted: time.Unix(int64(i), 0), Duration: time.Duration(1+r.IntN(120)) * time.Minute,
		}
	}
	for b.Loop() {
		mustRun(b, jobs, dgx1(4, Gangline))
	}
}

func TestTeamsShareByWeightWhileTheyWaitSideBySide(t *testing.T) {
	text := "timestamp,duration,num_gpus,user,account\n" + strings.Repeat("0,3600,1,a,big\n0,3600,1,b,small\n0,3600,1,c,small\n", 120)
	read, err := trace.Read(text, trace.Seconds)
	if err != nil {
		t.Fatal(err)
	}
	c := dgx1(1, Gangline)
	// Without past use, each hour is split exactly.
	c.Settings.HalfLife = 0
	c.Quotas = []quota.Quota{{Name: "big", Groups: []string{"big"}, Weight: 3}, {Name: "small", Groups: []string{"small"}, Weight: 1}}
	teams := mustRun(t, read.Jobs, c).Teams
	for i, due := range []float64{0.75, 0.25} {
		if got := teams[i].Contested; math.Abs(got.Due-due) > 1e-9 || math.Abs(got.Got-due) > 1e-9 || teams[i].Jobs != 120*(i+1) {
			t.Errorf("%s has %d jobs and %+v, want %v", teams[i].Team, teams[i].Jobs, got, due)
		}
	}
}

func TestMaxRuntimeEndsJobsAndLetsThemBackfill(t *testing.T) {
	c := dgx1(1, Gangline)
	c.Quotas = []quota.Quota{
		{Name: "all", Default: true, MaxRuntime: new(10 * time.Hour)}, {Name: "brief", Users: []string{"brief"}, MaxRuntime: new(time.Hour)},
	}
	r := mustRun(t, jobsOf(t, "0,900000,4,endless", "0,60,8,large", "600,60,4,brief", "700,60,4,late"), c)
	expectWaits(t, r, map[string]float64{"endless": 0, "large": 36000, "brief": 0, "late": 36060 - 700})
	if r.TimedOut != 1 || math.Abs(r.GPUHours-40-16.0/60) > 1e-9 {
		t.Errorf("%d jobs were ended, and %v GPU-hours used", r.TimedOut, r.GPUHours)
	}
}
