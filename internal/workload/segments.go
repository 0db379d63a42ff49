package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
)

// wishSegments lets one pod's segments stand for its gang. Two sizes or two scopes are an error.
func (s *Spec) wishSegments(o request.Options) error {
	rule := &s.Segments
	rule.Size, rule.Within = cmp.Or(rule.Size, o.SegmentSize), cmp.Or(rule.Within, o.SegmentWithin)
	if o.SegmentSize != 0 && o.SegmentSize != rule.Size {
		return twoValues(v1alpha1.AnnotationSegmentSize, strconv.Itoa(rule.Size), strconv.Itoa(o.SegmentSize))
	}
	if o.SegmentWithin != "" && o.SegmentWithin != rule.Within {
		return twoValues(v1alpha1.AnnotationSegmentWithin, rule.Within, o.SegmentWithin)
	}
	return nil
}

func twoValues(annotation, one, other string) error {
	return fmt.Errorf("annotation %s is %q on some of its pods and %q on others: use one value", annotation, one, other)
}

// settleSegments completes Segments once all wishes have been read.
func (s *Spec) settleSegments(c Census) {
	rule := &s.Segments
	if rule.Size == 0 {
		*rule = gang.Segments{}
		return
	}
	rule.Within = cmp.Or(rule.Within, gang.WithinNVLink)
	rule.Unranked = rule.Unranked || slices.ContainsFunc(c.Active, func(p Pod) bool { return !p.hasRank && c.usesGPUs(p.Pod) })
}

// skipped returns the ranks of the roles without GPUs, and whether any role has some. It goes by the
// workload and not by the pods that exist, so that no rank changes its segment when a pod comes or goes.
func (all roles) skipped(c Census) (ranks []gang.Ranks, anyTrains bool) {
	for _, r := range all {
		if r.pods == 0 {
			continue
		}
		if r.trains(c) {
			anyTrains = true
			continue
		}
		needed := r.pods - r.extra
		for _, span := range [][2]int{{0, needed}, {needed, r.extra}} {
			if first := all.rank(r.name, span[0]); span[1] > 0 {
				ranks = append(ranks, gang.Ranks{From: first, To: first + span[1]})
			}
		}
	}
	return ranks, anyTrains
}

// trains goes by a pod of the role if there is one, since admission may have added to its template.
func (r role) trains(c Census) bool {
	if at := slices.IndexFunc(c.Active, func(p Pod) bool { return p.Role == r.name }); at >= 0 {
		return c.usesGPUs(c.Active[at].Pod)
	}
	if r.template == nil {
		return false
	}
	pod, err := readTemplate(r.template)
	return err == nil && c.usesGPUs(pod)
}
