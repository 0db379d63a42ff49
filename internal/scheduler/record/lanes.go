package record

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/client-go/util/workqueue"
)

// lane is a kind of work on a record. Each has its own queue and rate, so that a long line of
// waiting gangs holds back neither a kept place nor the story of a job that runs.
type lane int

const (
	// laneUrgent has kept places, shortfalls and stops.
	laneUrgent lane = iota
	// laneEvents has starts, ends and changes of placement.
	laneEvents
	// laneWaits has new gangs, and the clocks of those that wait.
	laneWaits
	laneReasons
	// laneFigures has messages that changed while their reasons did not.
	laneFigures
	laneHours
	laneRetry
	laneExpiry
	// laneOutcome writes nothing: it looks at the workloads of records that have no pods.
	laneOutcome
	laneCount
	noLane lane = -1
)

// paces has the limits of each lane.
var paces = [laneCount]struct {
	// delay lets further changes join a write.
	delay     time.Duration
	perSecond rate.Limit
	// givesWay is true if the work waits while pods are being bound.
	givesWay bool
}{
	laneUrgent:  {50 * time.Millisecond, 50, false},
	laneEvents:  {500 * time.Millisecond, 40, true},
	laneWaits:   {500 * time.Millisecond, 20, true},
	laneReasons: {2 * time.Second, 4, true},
	laneFigures: {time.Minute, 1, true},
	laneHours:   {refreshEvery, 4, true},
	laneRetry:   {500 * time.Millisecond, 4, false},
	laneExpiry:  {0, 40, true},
	laneOutcome: {250 * time.Millisecond, rate.Inf, false},
}

const (
	// A lane that was idle may do burstSeconds of its work at once.
	burstSeconds = 5
	// While binds follow each other within bindGap, records give way to them, each for up to giveWayFor.
	bindGap, giveWayFor = 100 * time.Millisecond, 30 * time.Second
)

// lanes hands out entries at the pace of each lane.
type lanes struct {
	queues   [laneCount]workqueue.TypedDelayingInterface[*entry]
	limits   [laneCount]*rate.Limiter
	lastBind atomic.Pointer[time.Time]
}

func newLanes() *lanes {
	all := &lanes{}
	for l, pace := range paces {
		all.queues[l] = workqueue.NewTypedDelayingQueue[*entry]()
		all.limits[l] = rate.NewLimiter(pace.perSecond, int(min(pace.perSecond, 1000))*burstSeconds)
	}
	return all
}

// await returns when work that has been due since the given time may be done.
func (all *lanes) await(ctx context.Context, l lane, due time.Time) error {
	for paces[l].givesWay && all.binding() && time.Since(due) < giveWayFor {
		time.Sleep(bindGap)
	}
	return all.limits[l].Wait(ctx)
}

func (all *lanes) binding() bool {
	last := all.lastBind.Load()
	return last != nil && time.Since(*last) < bindGap
}
