package forecast

import (
	"strings"
	"testing"

	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

func TestAMovableJobMayBeAGuest(t *testing.T) {
	const movable = `metadata: {annotations: {gangline.dev/movable: "true"}}`
	const sweep = `metadata: {annotations: {gangline.dev/movable: "true", gangline.dev/gang-size: "1"}}`
	asIs := func(*published) {}
	for name, c := range map[string]struct {
		given              func(*published)
		pods, needed, gpus int
		more, begins       string
		guest              bool
	}{
		"on reserved GPUs":            {asIs, 1, 1, 4, movable, "Starts [a]", true},
		"unless it is not movable":    {asIs, 1, 1, 4, "", "Waits Reserved", false},
		"others come first":           {asIs, 1, 1, 2, movable, "Starts [b]", false},
		"extras are no guests":        {asIs, 2, 1, 4, movable, "Starts [a]", true},
		"the pods of a sweep all are": {asIs, 2, 1, 4, sweep, "Starts [a a]", true},
		"the host is about to start":  {func(p *published) { p.queue.Waiting[0].Reservation.TakesGuests = false }, 1, 1, 4, movable, "Waits Reserved", false},
		"the host keeps its quota": {func(p *published) {
			p.quotas = []v1alpha1.UserQuota{{Spec: v1alpha1.UserQuotaSpec{Users: []string{"me", "mate"}, Total: gpuList(8)}}}
			p.queue.Waiting[0].Owner, p.queue.Waiting[0].GPUs = "mate", 8
		}, 1, 1, 4, movable, "Waits OverQuota", false},
	} {
		p := twoNodes()
		p.reserve(0, 1, 2, 3, 4, 5, 6, 7).TakesGuests = true
		c.given(p)
		f := p.read(t, Sight{})
		d := &workload.Draft{Gang: "ns/mine", Kind: "Job", Batches: []workload.Batch{batch(t, c.pods, int64(c.gpus), c.more)}, Spec: workload.Spec{Min: c.needed, Movable: true}}
		job, err := f.Job(d, quota.User{Name: "me"})
		if err != nil {
			t.Fatal(err)
		}
		o := f.Submit(job)
		if guest := o.Plan != nil && len(o.Plan.Hosts) > 0; !strings.HasPrefix(told(o), c.begins) || guest != c.guest {
			t.Errorf("%s: got %q as guest %t, want %q and %t", name, told(o), guest, c.begins, c.guest)
		}
	}
}

func TestAJobIsToldThatItWouldStartIfMovable(t *testing.T) {
	for name, c := range map[string]struct{ takesGuests, comesBack, want bool }{
		"a Job":                      {true, true, true},
		"a bare pod":                 {true, false, false},
		"the host is about to start": {false, true, false},
	} {
		p := twoNodes()
		p.reserve(0, 1, 2, 3, 4, 5, 6, 7).TakesGuests = c.takesGuests
		f := p.read(t, Sight{})
		d := &workload.Draft{Gang: "ns/mine", Batches: []workload.Batch{batch(t, 1, 4, "")}, Spec: workload.Spec{Min: 1}, ComesBack: c.comesBack}
		job, err := f.Job(d, quota.User{Name: "me"})
		if err != nil {
			t.Fatal(err)
		}
		if o := f.Submit(job); o.Cause != "Reserved" || strings.Contains(o.Message, v1alpha1.AnnotationMovable) != c.want {
			t.Errorf("%s: got %s", name, told(o))
		}
	}
}
