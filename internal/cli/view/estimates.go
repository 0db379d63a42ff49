package view

import (
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// dateEstimates tells each waiting gang's estimate how old it is. An expired queue keeps none, since no gang
// starts while the scheduler is down. Queue.Waiting must be the snapshot's own.
func (s *Snapshot) dateEstimates() {
	expired := s.Outdated() != ""
	for i := range s.Queue.Waiting {
		g := &s.Queue.Waiting[i]
		if g.Estimate == nil || expired {
			g.Estimate = nil
			continue
		}
		g.Estimate = &v1alpha1.StartEstimate{Start: g.Estimate.Start, Bound: g.Estimate.Bound, Cause: g.Estimate.Cause, AsOf: s.Queue.EstimatesAsOf}
	}
}
