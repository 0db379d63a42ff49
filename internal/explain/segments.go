package explain

import (
	"fmt"

	"gangline.dev/gangline/pkg/gang"
)

// Segment names a segment and its domain: "segment 2 in NVLink clique a".
func Segment(s *gang.Segment) string {
	name := "its segment"
	if s.Number >= 0 {
		name = fmt.Sprintf("segment %d", s.Number)
	}
	switch {
	case s.Scope == gang.WithinNode:
		return name + " on node " + s.Domain
	case s.Scope != gang.WithinNVLink:
		return fmt.Sprintf("%s in %s %s", name, s.Scope, s.Domain)
	case s.Domain == "":
		return name + " in one NVLink island of this node"
	}
	return name + " in NVLink clique " + s.Domain
}

// inSegments follows what a gang needs, and is empty for a gang without segments.
func (w waiting) inSegments() string {
	if w.Segments.Size == 0 {
		return ""
	}
	return fmt.Sprintf(" in segments of %d, each within one %s", w.Segments.Size, scope(w.Segments.Within))
}

func (w waiting) segmentsFit() string {
	s := w.Segments
	if s.Count == 1 {
		return "its segment does not fit"
	}
	return fmt.Sprintf("%d of its %d segments %s", s.Fit, s.Count, agree(s.Fit, "fits", "fit"))
}

func (w waiting) tooFewSegments() string {
	joins := ""
	if w.Where != "" {
		joins = "Some of the pods must join the rest of their segment in " + w.Where + ", which has too little room."
	}
	return sentences("Waiting for whole segments:", w.needs()+w.within()+", and", w.fits(), "now.", joins)
}
