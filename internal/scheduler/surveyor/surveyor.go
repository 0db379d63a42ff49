// Package surveyor keeps the answer to what moving gangs would open. It copies the queue on the scheduling
// goroutine, and has package defrag survey the copy on another.
//
// It must not know how a survey is made, nor when the GangQueue is written.
package surveyor

import (
	"context"
	"fmt"
	"maps"
	"runtime/debug"
	"time"

	"k8s.io/klog/v2"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/defrag"
	"gangline.dev/gangline/pkg/gang/queue"
)

const (
	// oneIn is in one of how many parts of the time a survey is under way.
	oneIn = 50
	// longestSurvey ends one that a loaded machine slows down.
	longestSurvey = 2 * time.Second
	// longestRest bounds the time from one survey to the next. One may have taken long only because the machine stalled.
	longestRest = 30 * time.Second
	// renewEvery is how often a cluster that seems the same is surveyed again. The time counts too.
	renewEvery = 15 * time.Second
)

// Surveyor belongs to the scheduling goroutine.
type Surveyor struct {
	Cluster *cluster.Cluster
	Queue   *queue.Queue
	// Freeze returns the Rules, Unmarked and Closed of a survey.
	Freeze func(now time.Time) defrag.Input
	// Finished is called on another goroutine when Update has the survey of a new state to take.
	Finished func()

	// underWay is nil unless a survey is, or has ended and is still to be taken from there.
	underWay chan *Survey
	last     *Survey
	// others counts the calls of Outdate.
	others uint64
}

// Survey is the answer for one state of the cluster and the line.
type Survey struct {
	// Result is nil if the survey has failed.
	Result *defrag.Result
	// Made is when it began. Outdated is true if the state is another by now.
	Made     time.Time
	Outdated bool

	changes uint64
	causes  map[string]gang.Cause
	took    time.Duration
}

// Update returns the latest survey, or nil, and begins another if one is due. Causes has that of each gang in line.
func (s *Surveyor) Update(ctx context.Context, causes map[string]gang.Cause, now time.Time) *Survey {
	select {
	case s.last = <-s.underWay:
		s.underWay = nil
	default:
	}
	last, isNews, due := s.last, true, now
	if last != nil {
		last.Outdated = last.Outdated || last.changes != s.changes() || !maps.Equal(last.causes, causes)
		rest := min(oneIn*last.took, longestRest)
		isNews, due = last.Outdated, last.Made.Add(rest)
		if !isNews {
			due = last.Made.Add(max(rest, renewEvery))
		}
	}
	if s.underWay == nil && !now.Before(due) {
		s.underWay = make(chan *Survey, 1)
		s.begin(ctx, &Survey{Made: now, changes: s.changes(), causes: causes}, isNews)
	}
	return last
}

// Outdate says that something has changed that the cluster does not know of, such as a disruption budget.
func (s *Surveyor) Outdate() { s.others++ }

// changes rises with each change that a survey rests on, beside the line.
func (s *Surveyor) changes() uint64 { return s.Cluster.Changes.All + s.others }

func (s *Surveyor) begin(ctx context.Context, next *Survey, isNews bool) {
	began, done := time.Now(), s.underWay
	line, in := queue.CopyOf(s.Queue), s.Freeze(next.Made)
	in.Causes, in.Now, in.Effort = next.causes, next.Made, defrag.DefaultEffort
	in.Stop = func() bool { return ctx.Err() != nil || time.Since(began) > longestSurvey }
	go func() {
		next.Result = survey(ctx, line, in)
		next.took = time.Since(began)
		if next.Result == nil {
			next.took = longestSurvey
		}
		done <- next
		if isNews {
			s.Finished()
		}
	}()
}

// survey returns nil after a panic, since no answer that only people read may end the scheduler.
func survey(ctx context.Context, line *queue.Copy, in defrag.Input) *defrag.Result {
	defer func() {
		if cause := recover(); cause != nil {
			klog.FromContext(ctx).Error(fmt.Errorf("%v", cause), "What moves would open could not be worked out", "stack", string(debug.Stack()))
		}
	}()
	return new(defrag.Survey(line, in))
}
