package forecast

import (
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

func TestNoStartIsPromisedThatABookingForbids(t *testing.T) {
	in := func(d time.Duration) metav1.Time { return metav1.NewTime(time.Now().Add(d)) }
	const brief = "metadata: {annotations: {gangline.dev/max-runtime: 30m}}"
	for name, c := range map[string]struct {
		edit     func(*published, *v1alpha1.GPUReservation)
		template string
		gpus     int64
		want     Verdict
		words    string
	}{
		"unknown length":   {nil, "", 8, Waits, "ends before the booking starts, it would start now"},
		"it ends in time":  {nil, brief, 8, Starts, ""},
		"on the other one": {nil, "", 2, Starts, ""},
		"it has begun":     {func(_ *published, r *v1alpha1.GPUReservation) { r.Spec.Start = in(-time.Hour) }, brief, 8, Waits, "maintenance booking power until"},
		"it is over":       {func(_ *published, r *v1alpha1.GPUReservation) { r.Spec.End = in(-time.Hour) }, "", 8, Starts, ""},
		"it is far off":    {func(_ *published, r *v1alpha1.GPUReservation) { r.Status.Closes = in(time.Minute) }, "", 8, Starts, ""},
		"beside its GPUs":  {func(_ *published, r *v1alpha1.GPUReservation) { r.Status.Places[0].GPUs = []int32{0, 1} }, "", 4, Starts, ""},
		"it has no places yet": {
			func(_ *published, r *v1alpha1.GPUReservation) { r.Generation, r.Status.Places = 1, nil }, "", 8, Unknown, "",
		},
		"bookings are hidden": {
			func(p *published, _ *v1alpha1.GPUReservation) {
				p.unbookable = apierrors.NewForbidden(schema.GroupResource{}, "", nil)
			}, "", 8, Unknown, "",
		},
		"their CRD is missing": {func(p *published, _ *v1alpha1.GPUReservation) { p.unbookable = &meta.NoKindMatchError{} }, "", 8, Starts, ""},
	} {
		t.Run(name, func(t *testing.T) {
			p := twoNodes()
			p.bookings = []v1alpha1.GPUReservation{{
				ObjectMeta: metav1.ObjectMeta{Name: "power"},
				Spec:       v1alpha1.GPUReservationSpec{Start: in(time.Hour), End: in(2 * time.Hour)},
				Status:     v1alpha1.GPUReservationStatus{Places: []v1alpha1.BookedPlace{{Node: "a"}}},
			}}
			if c.edit != nil {
				c.edit(p, &p.bookings[0])
			}
			f := p.read(t, Sight{})
			if o := f.Submit(draft(t, f, 1, 1, c.gpus, c.template)); o.Verdict != c.want || !strings.Contains(o.Message, c.words) {
				t.Errorf("got %s: %s %v, want %s: %s", o.Verdict, o.Message, o.Doubts, c.want, c.words)
			}
		})
	}
}
