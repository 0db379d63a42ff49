package gang

// Segments cuts the members of a group that have devices into runs of ranks, each of which stays in
// one domain. The zero value cuts nothing.
type Segments struct {
	// Size is how many members a run has. The last may have fewer.
	Size int
	// Within is the kind of domain: WithinNVLink, WithinNode or the name of a network level.
	Within string
	// Unranked is true if the members have no ranks of their own. Any Size of them are then a segment.
	Unranked bool
	// Skipped has the ranks that do not count, such as a launcher's. Their members are in no segment.
	Skipped []Ranks
}

// Ranks is the ranks from From up to To, without To.
type Ranks struct{ From, To int }

// Of returns the number of the segment that a rank is in, from 0. It is -1 if there is none, or if
// ranks do not decide it.
func (s *Segments) Of(rank int) int {
	if s.Size == 0 || s.Unranked {
		return -1
	}
	counted := rank
	for _, skipped := range s.Skipped {
		if rank >= skipped.To {
			counted -= skipped.To - skipped.From
		} else if rank >= skipped.From {
			return -1
		}
	}
	return counted / s.Size
}

// Segment is where a plan has one segment.
type Segment struct {
	// Number is -1 for members without ranks that join a gang which has places already.
	Number int
	// Scope is the name of a level, WithinNVLink or WithinNode, and Domain names the one that holds the
	// segment. With WithinNVLink and no Domain, that is an NVLink island of the members' node.
	Scope, Domain string
}

// SegmentFit is the segments of a gang that waits. The zero value stands for none.
type SegmentFit struct {
	Size   int
	Within string
	// Count is the segments that must get places together, and Fit how many of them do. Both are 0 unless
	// the segments are what keeps the gang waiting.
	Count, Fit int
}
