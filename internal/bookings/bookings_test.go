package bookings

import (
	"testing"
	"time"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/quota"
)

func TestStatusKeepsAPlaceWhoseNodeIsGone(t *testing.T) {
	b := &gang.Booking{Places: []gang.BookedPlace{{Node: "gone", UUIDs: []string{"GPU-a"}}}}
	got := Of(&v1alpha1.GPUReservation{Status: Status(b, cluster.New(nil), time.Time{})}).Places
	if len(got) != 1 || got[0].Node != "gone" || len(got[0].UUIDs) != 1 {
		t.Errorf("the next leader finds the places %v", got)
	}
}

func TestNamesAreReadAsAQuotaReadsThem(t *testing.T) {
	b := Of(&v1alpha1.GPUReservation{Spec: v1alpha1.GPUReservationSpec{Users: []string{" user-a"}, Groups: []string{"vision\n"}}})
	for _, u := range []quota.User{{Name: "user-a"}, {Name: "user-b", Groups: []string{"vision"}}} {
		if !b.Admits(u) {
			t.Errorf("the work of %v would be stopped for their own booking", u)
		}
	}
}
