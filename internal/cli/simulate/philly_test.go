package simulate

import (
	"fmt"
	"os"
	"testing"
	"time"

	"gangline.dev/gangline/internal/cli/simulate/trace"
	"gangline.dev/gangline/internal/machines"
	"gangline.dev/gangline/pkg/gang/fair"
	"gangline.dev/gangline/pkg/gang/queue"
)

func dgx1(nodes int, policy Policy) Config {
	machine, _ := machines.BuiltIn("dgx1-v100")
	settings := queue.Settings{NVLinkWait: 10 * time.Minute, ReserveAfter: 5 * time.Minute, ReserveFor: 12 * time.Hour, HalfLife: fair.DefaultHalfLife}
	return Config{Machine: machine, Nodes: nodes, Policy: policy, Settings: settings}
}

func mustRun(t testing.TB, jobs []trace.Job, c Config) *Result {
	t.Helper()
	result, err := Run(t.Context(), jobs, c)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func philly(t testing.TB) []trace.Job {
	text, err := os.ReadFile("../../../../shared/traces/philly.csv")
	if err != nil {
		t.Skip("the Philly trace is not beside the checkout")
	}
	read, err := trace.Read(string(text), "")
	if err != nil {
		t.Fatal(err)
	}
	return read.Jobs
}

func TestPhillyJobsGetRingsWithoutWaitingMuchLonger(t *testing.T) {
	jobs := philly(t)
	ours, theirs := mustRun(t, jobs, dgx1(100, Gangline)), mustRun(t, jobs, dgx1(100, Binpack))
	if ours.Jobs != 82247 || ours.NeverStarted != 0 || *ours.RingShare < 0.995 {
		t.Errorf("%d jobs, of which %d never started, and a ring share of %.4f", ours.Jobs, ours.NeverStarted, *ours.RingShare)
	}
	if more := ours.MultiGPU.Wait.Mean - theirs.MultiGPU.Wait.Mean; more > 120 {
		t.Errorf("jobs of several GPUs wait %.0f s longer than with bin-packing", more)
	}
	moving := mustRun(t, jobs, withMovable(dgx1(100, Gangline), 1))
	if *moving.RingShare < 0.999 || moving.MultiGPU.Wait.Mean > theirs.MultiGPU.Wait.Mean {
		t.Errorf("with moves the ring share is %.4f, and jobs of several GPUs wait %.0f s", *moving.RingShare, moving.MultiGPU.Wait.Mean)
	}
}

func BenchmarkPhilly(b *testing.B) {
	jobs := philly(b)
	for _, nodes := range []int{100, 60} {
		for _, policy := range Policies {
			b.Run(fmt.Sprintf("%d/%s", nodes, policy), func(b *testing.B) {
				for b.Loop() {
					result := mustRun(b, jobs, dgx1(nodes, policy))
					b.ReportMetric(*result.RingShare, "rings")
					b.ReportMetric(*result.MeanGBps, "GB/s")
					b.ReportMetric(result.Wait.Mean, "s-wait")
					b.ReportMetric(result.MultiGPU.Wait.Mean, "s-multi-wait")
				}
			})
		}
	}
}
