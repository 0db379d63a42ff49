package report

import (
	"cmp"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/lifecycle"
	"gangline.dev/gangline/pkg/gang/queue"
	"gangline.dev/gangline/pkg/topology"
)

// The values of the label links.
const (
	linksRing      = "ring"
	linksConnected = "connected"
	linksNone      = "unlinked"
	linksUnknown   = "unknown"
)

// causeUnexplained stands for the reason of a gang that the queue has not looked at yet.
const causeUnexplained = "Unexplained"

var (
	leaderDesc      = prometheus.NewDesc("gangline_scheduler_leader", "1 on the replica that schedules, and 0 on a standby.", nil, nil)
	waitingDesc     = prometheus.NewDesc("gangline_waiting_gangs", "Gangs that have members without a place.", []string{"reason"}, nil)
	waitingGPUsDesc = prometheus.NewDesc("gangline_waiting_gpus", "Whole GPUs that waiting gangs ask for.", []string{"reason"}, nil)
	longestDesc     = prometheus.NewDesc("gangline_longest_wait_seconds", "How long the oldest waiting gang has waited.", []string{"reason"}, nil)
	runningDesc     = prometheus.NewDesc("gangline_running_gangs", "Gangs that have places, with the GPU pods of other schedulers.", nil, nil)
	gpusDesc        = prometheus.NewDesc("gangline_allocatable_gpus", "GPUs that the nodes offer.", nil, nil)
	freeDesc        = prometheus.NewDesc("gangline_free_gpus", "GPUs that nothing runs on, on nodes that take pods.", nil, nil)
	fragmentedDesc  = prometheus.NewDesc("gangline_fragmented_gpus", "Those of the free GPUs that are on partly used nodes.", nil, nil)
	setsDesc        = prometheus.NewDesc("gangline_free_linked_sets", "How many more pods of a size would get NVLink-connected GPUs.", []string{"gpus"}, nil)
	closedDesc      = prometheus.NewDesc("gangline_closed_nodes", "GPU nodes that take no pods.", []string{"reason"}, nil)
)

// Metrics is what the scheduler tells Prometheus. A scrape never waits for the scheduling goroutine.
type Metrics struct {
	registry *prometheus.Registry
	// census is nil in a standby.
	census atomic.Pointer[census]

	waited, bandwidth           prometheus.Histogram
	planned                     *prometheus.HistogramVec
	multiGPU, preempted         *prometheus.CounterVec
	failedPlans, started, moves prometheus.Counter
}

// census is the part of a GangQueue that the gauges come from. It never changes once it is stored.
type census struct {
	waiting                         map[string]waits
	closed                          map[string]int
	running, gpus, free, fragmented int32
	// sets counts the nodes that have each wiring and free set, which are rated only when scraped.
	sets map[FreeGPUs]int
}

type waits struct {
	gangs, gpus int32
	since       time.Time
}

// FreeGPUs are those of one node. Wiring is nil if it is not known.
type FreeGPUs struct {
	Wiring *topology.Wiring
	GPUs   topology.Set
}

// NewMetrics returns the metrics of a standby.
func NewMetrics() *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(m)
	with := promauto.With(m.registry)
	m.waited = with.NewHistogram(prometheus.HistogramOpts{
		Name: "gangline_gang_wait_seconds", Help: "Time from when a gang had its pods until they were bound.",
		Buckets: []float64{1, 2, 5, 15, 60, 300, 900, 3600, 4 * 3600, 12 * 3600, 24 * 3600, 72 * 3600},
	})
	m.planned = with.NewHistogramVec(prometheus.HistogramOpts{
		Name: "gangline_plan_seconds", Help: "Time that the queue took to reach a decision.", Buckets: prometheus.ExponentialBuckets(25e-6, 4, 10),
	}, []string{"result"})
	m.bandwidth = with.NewHistogram(prometheus.HistogramOpts{
		Name: "gangline_placed_bandwidth_bytes_per_second", Help: "Estimated all-reduce bandwidth over NVLink inside each bound pod of two or more GPUs.",
		Buckets: []float64{0, 25e9, 50e9, 100e9, 150e9, 250e9, 400e9, 800e9},
	})
	m.multiGPU = with.NewCounterVec(prometheus.CounterOpts{
		Name: "gangline_placed_sets_total", Help: "Bound pods of two or more GPUs, by how NVLink joins those.",
	}, []string{"links"})
	m.preempted = with.NewCounterVec(prometheus.CounterOpts{
		Name: "gangline_preemptions_total", Help: "Gangs, and members above a gang's minimum, that were evicted for another gang.",
	}, []string{"grounds"})
	m.moves = with.NewCounter(prometheus.CounterOpts{Name: "gangline_moves_total", Help: "Movable gangs that were stopped to start again elsewhere."})
	m.started = with.NewCounter(prometheus.CounterOpts{Name: "gangline_bound_pods_total", Help: "Pods that were bound by a plan that succeeded."})
	m.failedPlans = with.NewCounter(prometheus.CounterOpts{Name: "gangline_failed_plans_total", Help: "Plans that were dropped because a member could not be reserved or bound."})
	// A series that is born at 1 shows no increase.
	for _, links := range []string{linksRing, linksConnected, linksNone, linksUnknown} {
		m.multiGPU.WithLabelValues(links)
	}
	for _, grounds := range []gang.Grounds{gang.Idle, gang.Overrun, gang.Extra, gang.LowerPriority, gang.Borrowed, gang.Guest} {
		m.preempted.WithLabelValues(string(grounds))
	}
	return m
}

// Handler serves other metrics beside Gangline's.
func (m *Metrics) Handler(others prometheus.Gatherer) http.Handler {
	return promhttp.HandlerFor(prometheus.Gatherers{m.registry, others}, promhttp.HandlerOpts{})
}

// Decided records how long the queue took since a time, and what it chose.
func (m *Metrics) Decided(d queue.Decision, since time.Time) {
	result := "none"
	if d.Plan != nil {
		result = "placed"
	} else if d.Preemption != nil {
		result = "preempting"
		for _, v := range d.Preemption.Victims {
			if v.Grounds == gang.Moved {
				m.moves.Inc()
			} else {
				m.preempted.WithLabelValues(string(v.Grounds)).Inc()
			}
		}
	}
	m.planned.WithLabelValues(result).Observe(time.Since(since).Seconds())
}

// Ended records an attempt that is over.
func (m *Metrics) Ended(a *lifecycle.Attempt) {
	if a.Failure != nil {
		m.failedPlans.Inc()
		return
	}
	bound := 0
	for _, place := range a.Plan.Assignments {
		if lifecycle.IsPlaceholder(place.Member) {
			continue
		}
		bound++
		if place.Member.Devices.GPUs() < 2 {
			continue
		}
		links := linksUnknown
		if place.GPUs != 0 {
			links = [...]string{topology.Unlinked: linksNone, topology.Connected: linksConnected, topology.Ring: linksRing}[place.Quality.Linkage]
			m.bandwidth.Observe(place.Quality.GBps * 1e9)
		}
		m.multiGPU.WithLabelValues(links).Inc()
	}
	m.started.Add(float64(bound))
	if g := a.Plan.Gang; g.Need() > 0 && bound > 0 {
		m.waited.Observe(max(0, time.Since(g.Since).Seconds()))
	}
}

// TakeCensus sums up a view before the publisher cuts its lists.
func (m *Metrics) TakeCensus(view *v1alpha1.GangQueueStatus, freeOn func(node string) FreeGPUs) {
	c := &census{
		running: view.RunningGangs, gpus: view.GPUs, waiting: map[string]waits{}, sets: map[FreeGPUs]int{},
		closed: map[string]int{"Cordoned": 0, "NotReady": 0, "Avoided": 0, "New": 0},
	}
	for i := range view.Waiting {
		g := &view.Waiting[i]
		reason := cmp.Or(g.Cause, causeUnexplained)
		w := c.waiting[reason]
		if w.gangs == 0 || g.Since.Time.Before(w.since) {
			w.since = g.Since.Time
		}
		w.gangs, w.gpus = w.gangs+1, w.gpus+g.GPUs
		c.waiting[reason] = w
	}
	for i := range view.Nodes {
		n := &view.Nodes[i]
		if n.Closed != "" {
			c.closed[n.Closed]++
			continue
		}
		c.free += n.FreeGPUs
		if n.FreeGPUs < n.GPUs {
			c.fragmented += n.FreeGPUs
		}
		if free := freeOn(n.Name); free.Wiring != nil && n.FreeGPUs > 1 {
			c.sets[free]++
		}
	}
	m.census.Store(c)
}

// Describe implements prometheus.Collector. Which series there are depends on the census.
func (*Metrics) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (m *Metrics) Collect(out chan<- prometheus.Metric) {
	gauge := func(d *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labels...)
	}
	c := m.census.Load()
	if c == nil {
		gauge(leaderDesc, 0)
		return
	}
	gauge(leaderDesc, 1)
	gauge(runningDesc, float64(c.running))
	gauge(gpusDesc, float64(c.gpus))
	gauge(freeDesc, float64(c.free))
	gauge(fragmentedDesc, float64(c.fragmented))
	for reason, w := range c.waiting {
		gauge(waitingDesc, float64(w.gangs), reason)
		gauge(waitingGPUsDesc, float64(w.gpus), reason)
		gauge(longestDesc, max(0, time.Since(w.since).Seconds()), reason)
	}
	for reason, nodes := range c.closed {
		gauge(closedDesc, float64(nodes), reason)
	}
	for _, size := range []int{2, 4, 8} {
		sets := 0
		for free, nodes := range c.sets {
			sets += nodes * free.Wiring.Room(free.GPUs, topology.Ask{GPUs: size, Need: topology.Connected})
		}
		gauge(setsDesc, float64(sets), strconv.Itoa(size))
	}
}
