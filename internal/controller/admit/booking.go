package admit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"gangline.dev/gangline/internal/bookings"
	"gangline.dev/gangline/internal/gputopology"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang/booking"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/topology"
)

// mostBookings bounds those that have not ended, since the scheduler compares each with every node.
const mostBookings = 1000

var errTooManyBookings = fmt.Errorf("the cluster has %d bookings that have not ended, which is the most: let one book several nodes", mostBookings)

// bookingReview answers for GPUReservations.
type bookingReview struct {
	// cached has the GPUTopologies.
	live, cached client.Reader
}

// reviewBooking refuses a booking that overlaps another or can never apply, and warns of one that is not met now.
func (br *bookingReview) reviewBooking(ctx context.Context, req admission.Request) admission.Response {
	var r, old v1alpha1.GPUReservation
	err := json.Unmarshal(req.Object.Raw, &r)
	if unread, ok := errors.AsType[*time.ParseError](err); ok {
		return admission.Denied(fmt.Sprintf("%.64q is not a time with its seconds and zone, such as 2036-03-08T08:00:00Z or 2036-03-08T09:00:00+01:00", unread.Value))
	}
	if err != nil || r.Spec.NodeSelector == nil || r.Spec.GPUs < 0 || !r.Spec.Start.Before(&r.Spec.End) {
		// The schema is checked next, and names the field.
		return admission.Allowed("")
	}
	edits, now := req.Operation == admissionv1.Update, time.Now()
	if edits && json.Unmarshal(req.OldObject.Raw, &old) == nil && asksNoMore(&r.Spec, &old.Spec) {
		return admission.Allowed("")
	}
	if wrong := validation.ValidateLabels(r.Spec.NodeSelector, field.NewPath("spec", "nodeSelector")); len(wrong) > 0 {
		return admission.Denied(wrong.ToAggregate().Error())
	}
	if !now.Before(r.Spec.End.Time) {
		return admission.Denied("spec.end has passed: it is " + now.UTC().Format(time.RFC3339) + " now")
	}
	// A slip in the month or the year would stop other people's work at once.
	if now.Sub(r.Spec.Start.Time) > 24*time.Hour && !r.Spec.Start.Equal(&old.Spec.Start) {
		return admission.Denied("spec.start is more than a day ago. To begin at once, use " + now.UTC().Format(time.RFC3339))
	}
	r.Status = old.Status
	request, result, err := br.try(ctx, &r, now)
	if errors.Is(err, errTooManyBookings) {
		return admission.Denied(err.Error())
	}
	if err != nil {
		return admission.Allowed("").WithWarnings("Overlaps were not checked, so see the booking's status: " + err.Error())
	}
	var warnings []string
	switch problem := bookings.Problem(request, result); {
	case result.Overlaps != nil:
		return admission.Denied(problem)
	case problem != "":
		warnings = append(warnings, problem)
	case !edits && result.Booking.Active(now):
		warnings = append(warnings, "Its start has passed, so other people's work there is stopped now.")
	}
	return admission.Allowed("").WithWarnings(warnings...)
}

// asksNoMore lets a booking be shortened or relabelled, even if a newer one overlaps it.
func asksNoMore(spec, old *v1alpha1.GPUReservationSpec) bool {
	return maps.Equal(spec.NodeSelector, old.NodeSelector) && spec.GPUs == old.GPUs && !spec.Start.Before(&old.Start) && !old.End.Before(&spec.End)
}

// try returns what a booking would get after all others.
func (br *bookingReview) try(ctx context.Context, r *v1alpha1.GPUReservation, now time.Time) (booking.Request, booking.Result, error) {
	var list v1alpha1.GPUReservationList
	if err := br.live.List(ctx, &list); err != nil {
		return booking.Request{}, booking.Result{}, fmt.Errorf("listing the bookings: %w", err)
	}
	c, labels, err := br.hardware(ctx)
	if err != nil {
		return booking.Request{}, booking.Result{}, err
	}
	var others []*v1alpha1.GPUReservation
	for i := range list.Items {
		others = append(others, &list.Items[i])
	}
	others = slices.DeleteFunc(bookings.Unended(others, now), func(other *v1alpha1.GPUReservation) bool { return other.Name == r.Name })
	if len(others) >= mostBookings {
		return booking.Request{}, booking.Result{}, errTooManyBookings
	}
	var requests []booking.Request
	for _, each := range append(others, r) {
		requests = append(requests, bookings.Request(each, c, func(node string) map[string]string { return labels[node] }))
	}
	return requests[len(others)], booking.Assign(c, requests, nil, now)[len(others)], nil
}

// hardware returns the nodes as if all were sound and empty, and their labels.
func (br *bookingReview) hardware(ctx context.Context) (*cluster.Cluster, map[string]map[string]string, error) {
	var nodes metav1.PartialObjectMetadataList
	nodes.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("NodeList"))
	if err := br.live.List(ctx, &nodes); err != nil {
		return nil, nil, fmt.Errorf("listing the nodes: %w", err)
	}
	var topologies v1alpha1.GPUTopologyList
	if err := br.cached.List(ctx, &topologies, client.UnsafeDisableDeepCopy); err != nil {
		return nil, nil, fmt.Errorf("listing the GPUTopologies: %w", err)
	}
	specs, wirings := map[string]cluster.Node{}, topology.Wirings{}
	for i := range topologies.Items {
		t := &topologies.Items[i]
		m, err := gputopology.Machine(&t.Spec)
		if err != nil || len(t.Spec.GPUs) == 0 {
			continue
		}
		spec := cluster.Node{Wiring: wirings.Of(m), Clique: t.Spec.Clique}
		for _, gpu := range t.Spec.GPUs {
			spec.UUIDs = append(spec.UUIDs, gpu.UUID)
		}
		specs[t.Name] = spec
	}
	c, labels := cluster.New(nil), map[string]map[string]string{}
	for i := range nodes.Items {
		n := &nodes.Items[i]
		spec := specs[n.Name]
		spec.Name, labels[n.Name] = n.Name, n.Labels
		c.SetNode(spec)
	}
	return c, labels, nil
}
