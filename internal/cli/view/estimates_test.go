package view

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

func TestAnEstimateIsNeverShownAsNewerThanItIs(t *testing.T) {
	now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	stored, asOf := &v1alpha1.StartEstimate{Cause: "NoRoom"}, new(metav1.NewTime(now.Add(-time.Minute)))
	shown := func(expires time.Time) *v1alpha1.StartEstimate {
		s := &Snapshot{Now: now, Queue: v1alpha1.GangQueueStatus{
			Expires: metav1.NewTime(expires), EstimatesAsOf: asOf, Waiting: []v1alpha1.WaitingGang{{Estimate: stored}},
		}}
		s.join(newNames(nil), forbiddenOwners{}, nil)
		return s.Queue.Waiting[0].Estimate
	}
	if e := shown(now.Add(time.Second)); e == nil || !e.AsOf.Equal(asOf) || stored.AsOf != nil {
		t.Errorf("a queue that has changed shows %+v, and has stored %+v", e, stored)
	}
	if e := shown(now.Add(-time.Second)); e != nil {
		t.Errorf("an expired queue shows %+v", e)
	}
}
