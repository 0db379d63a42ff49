package report

import (
	"maps"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/internal/machines"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
)

// scrape returns the gauges, each by its name and the value of its label.
func scrape(t *testing.T, m *Metrics) map[string]float64 {
	families, err := m.registry.Gather()
	if err != nil {
		t.Error(err)
	}
	gauges := map[string]float64{}
	for _, f := range families {
		for _, series := range f.Metric {
			name := f.GetName()
			for _, label := range series.Label {
				name += " " + label.GetValue()
			}
			if series.Gauge != nil {
				gauges[name] = series.Gauge.GetValue()
			}
		}
	}
	return gauges
}

func switched() *topology.Wiring {
	machine, _ := machines.BuiltIn("hgx-h100")
	return topology.NewWiring(machine)
}

func TestGaugesSumUpTheView(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, wiring := NewMetrics(), switched()
		if got := scrape(t, m); !maps.Equal(got, map[string]float64{"gangline_scheduler_leader": 0}) {
			t.Errorf("a standby shows %v", got)
		}
		waiting := func(cause string, gpus int32, age time.Duration) v1alpha1.WaitingGang {
			return v1alpha1.WaitingGang{Cause: cause, GangSummary: v1alpha1.GangSummary{GPUs: gpus, Since: metav1.NewTime(time.Now().Add(-age))}}
		}
		free := map[string]int{"empty": 8, "partly": 5, "cordoned": 8}
		m.TakeCensus(&v1alpha1.GangQueueStatus{
			RunningGangs: 2, GPUs: 32,
			Waiting: []v1alpha1.WaitingGang{waiting("Quota", 8, time.Second), waiting("Quota", 16, time.Minute), waiting("", 1, 0)},
			Nodes: []v1alpha1.NodeUse{
				{Name: "empty", GPUs: 8, FreeGPUs: 8}, {Name: "partly", GPUs: 8, FreeGPUs: 5}, {Name: "full", GPUs: 8},
				{Name: "cordoned", GPUs: 8, FreeGPUs: 8, Closed: "Cordoned"},
			},
		}, func(node string) FreeGPUs { return FreeGPUs{wiring, topology.FirstN(free[node])} })
		want := map[string]float64{
			"gangline_scheduler_leader": 1, "gangline_running_gangs": 2,
			"gangline_allocatable_gpus": 32, "gangline_free_gpus": 13, "gangline_fragmented_gpus": 5,
			"gangline_waiting_gangs Quota": 2, "gangline_waiting_gpus Quota": 24, "gangline_longest_wait_seconds Quota": 60,
			"gangline_waiting_gangs Unexplained": 1, "gangline_waiting_gpus Unexplained": 1, "gangline_longest_wait_seconds Unexplained": 0,
			"gangline_closed_nodes Cordoned": 1, "gangline_closed_nodes NotReady": 0, "gangline_closed_nodes Avoided": 0, "gangline_closed_nodes New": 0,
			"gangline_free_linked_sets 2": 6, "gangline_free_linked_sets 4": 3, "gangline_free_linked_sets 8": 1,
		}
		if got := scrape(t, m); !maps.Equal(got, want) {
			t.Errorf("the gauges are\n%v, want\n%v", got, want)
		}
	})
}

// Scrapes rate the free GPUs with the same wiring that the scheduling goroutine plans with.
func TestAScrapeShowsOneWholeCensus(t *testing.T) {
	m, wiring := NewMetrics(), switched()
	var scraping sync.WaitGroup
	for i := range 100 {
		free := 2 + i%7
		for range 2 {
			scraping.Go(func() {
				got := scrape(t, m)
				if n := got["gangline_free_gpus"]; got["gangline_running_gangs"] != n || got["gangline_free_linked_sets 2"] != float64(int(n)/2) {
					t.Errorf("a scrape mixes two views: %v", got)
				}
			})
		}
		wiring.Pick(topology.FirstN(free), topology.Ask{GPUs: 2})
		m.TakeCensus(&v1alpha1.GangQueueStatus{RunningGangs: int32(free), Nodes: []v1alpha1.NodeUse{{GPUs: 8, FreeGPUs: int32(free)}}},
			func(string) FreeGPUs { return FreeGPUs{wiring, topology.FirstN(free)} })
	}
	scraping.Wait()
}
