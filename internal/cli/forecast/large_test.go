package forecast

import (
	"fmt"
	"strings"
	"testing"

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// emptyNodes are in racks of 20 and leaves of 200.
func emptyNodes(n int) *published {
	p := &published{queue: v1alpha1.GangQueueStatus{Levels: []string{"rack", "leaf"}, FreeGPUs: int32(8 * n)}}
	for i := range n {
		p.queue.Nodes = append(p.queue.Nodes, v1alpha1.NodeUse{
			Name: fmt.Sprint("node-", i), GPUs: 8, FreeGPUs: 8, Free: []int32{0, 1, 2, 3, 4, 5, 6, 7}, Left: cpusLeft(64),
			Domains: []string{fmt.Sprint("rack-", i/20), fmt.Sprint("leaf-", i/200)},
		})
	}
	return p
}

func TestNoGangPastTheLargestIsSaidToStart(t *testing.T) {
	f, job := emptyNodes(1).forecast(t, request.MaxGangSize+1, 0)
	if got := f.Try(job); got.Plan != nil || !strings.Contains(got.Message, "needs 32769 pods to start together, and a gang may have at most 32768") {
		t.Errorf("got %+v", got.Message)
	}
}

// BenchmarkFit is what kubectl gangline fit works out for an empty cluster of 5,000 nodes.
func BenchmarkFit(b *testing.B) {
	for _, tc := range []struct {
		name                string
		gangs, pods, needed int
		gpus                int64
		placed              int
	}{
		{"the largest gang", 1, request.MaxGangSize, request.MaxGangSize, 1, request.MaxGangSize},
		{"the largest gang, too large for the cluster", 1, request.MaxGangSize, request.MaxGangSize, 8, 0},
		{"an elastic gang", 1, 100_000, 1000, 2, 20_000},
		{"pods that stand alone", 1, 100_000, 1, 1, 40_000},
		{"pods without GPUs", 1, 100_000, 1, 0, 100_000},
		{"many gangs", 1000, 100, 100, 1, 40_000},
	} {
		b.Run(tc.name, func(b *testing.B) {
			first, _ := emptyNodes(5000).forecast(b, 1, 1)
			for b.Loop() {
				f, placed := New(first.snapshot, Sight{}), 0
				for range tc.gangs {
					job := draft(b, f, tc.pods, tc.needed, tc.gpus, "")
					if o := f.Try(job); o.Verdict == Starts {
						placed += len(o.Plan.Assignments)
						f.Keep(o)
					} else {
						f.Alternatives(job)
					}
				}
				if placed != tc.placed {
					b.Fatalf("%d pods were placed, want %d", placed, tc.placed)
				}
			}
		})
	}
}
