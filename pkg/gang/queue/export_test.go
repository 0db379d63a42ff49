package queue

import "time"

// NextRefresh lets a test run a queue until it is at rest, without reaching its gangs' own timers.
func (q *Queue) NextRefresh() time.Time { return q.wakeups.nextRefresh() }
