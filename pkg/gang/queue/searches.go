package queue

import "time"

const (
	// Between two refreshes the queue makes so many searches, and one more for so many classes.
	leastSearches, classesPerSearch = 8, 16
	// reserveAgainAfter is the least that a class waits after a search that gave it no reservation.
	reserveAgainAfter = 30 * time.Second
)

// searches rations the searches for room to reserve, since each of them looks at the whole cluster.
type searches struct {
	left, most int
	// until is when the next ration is given.
	until time.Time
	// pause is how long a class waits after a fruitless search. It is long enough for every other
	// class to get a search meanwhile.
	pause time.Duration
}

func newSearches(classes int, now time.Time, betweenRefreshes time.Duration) searches {
	most := leastSearches + classes/classesPerSearch
	return searches{left: most, most: most, until: now.Add(betweenRefreshes), pause: max(reserveAgainAfter, 2*classesPerSearch*betweenRefreshes)}
}

// plentiful reports whether a search may be made that is not due. Half of them are kept for those that are.
func (s *searches) plentiful() bool { return 2*s.left > s.most }

// fruitless is a search that gave a class no reservation.
type fruitless struct {
	// until is when the next search is due.
	until time.Time
	// openings and holdsEnded are the counts at that time.
	openings, holdsEnded uint64
}

// mostSkips bounds how many turns a backoff skips.
const mostSkips = 255

// backoff skips twice as many turns after each failure. It counts turns and not time, so that it
// saves the same part of the work however far apart the turns are.
type backoff struct{ skips, left int }

// skip uses up one of the turns to skip, and reports whether any was left.
func (b *backoff) skip() bool {
	if b.left == 0 {
		return false
	}
	b.left--
	return true
}

func (b *backoff) failed() {
	b.skips = min(2*b.skips+1, mostSkips)
	b.left = b.skips
}
