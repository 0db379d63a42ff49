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
	// pause is how long a class waits after a fruitless search. It is long enough for every other
	// class to get a search meanwhile.
	pause time.Duration
}

func newSearches(classes int, betweenRefreshes time.Duration) searches {
	most := leastSearches + classes/classesPerSearch
	return searches{left: most, most: most, pause: max(reserveAgainAfter, 2*classesPerSearch*betweenRefreshes)}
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
