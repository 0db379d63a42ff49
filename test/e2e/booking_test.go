package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

// bookingYAML takes the times from now, and the other fields of the spec.
func bookingYAML(name string, start, end time.Duration, fields string) string {
	return fmt.Sprintf(`{apiVersion: gangline.dev/v1alpha1, kind: GPUReservation, metadata: {name: %s}, spec: {start: %q, end: %q, %s}}`,
		name, fromNow(start), fromNow(end), fields)
}

func fromNow(d time.Duration) string { return time.Now().Add(d).UTC().Format(time.RFC3339) }

// book applies a manifest that has no namespace. kubectl takes a text that begins with a brace for JSON.
func (c *cluster) book(yaml string) (string, error) { return c.tryApply("---\n" + yaml) }

func (c *cluster) mustBook(yaml string) string {
	c.t.Helper()
	out, err := c.book(yaml)
	c.must(err)
	return out
}

// waitBooking waits until the scheduler has seen a booking's spec, and its phase, summary and problem have all the parts.
func (c *cluster) waitBooking(name string, parts ...string) (status v1alpha1.GPUReservationStatus) {
	c.t.Helper()
	c.eventually("the status of the booking "+name, func() error {
		var r v1alpha1.GPUReservation
		c.must(c.client.Get(c.ctx, client.ObjectKey{Name: name}, &r))
		status = r.Status
		if status.ObservedGeneration != r.Generation {
			return fmt.Errorf("it is of generation %d", status.ObservedGeneration)
		}
		return hasParts(fmt.Sprint(status.Phase, "; ", status.Summary, "; ", status.Problem), parts...)
	})
	return status
}

func TestMaintenanceStopsWorkAndQueuesItAgain(t *testing.T) {
	c := newCluster(t)
	node := c.addBareNode("hgx-h100")
	train := c.job("train", 2, 2)
	train.Spec.BackoffLimit = new(int32(0))
	c.create(train, c.pod("foreign", 1, defaultScheduler(), boundTo(node)))
	c.waitRunning("train", 2)
	c.waitRunning("foreign", 1)

	c.mustBook(bookingYAML("power", 50*time.Minute, 3*time.Hour, "nodeSelector: {}"))
	c.waitBooking("power", "Upcoming", node, "1 pod that Gangline did not place")
	c.eventually("the job is warned", func() error {
		return hasParts(c.eventsOf("train"), "Runs into maintenance booking power", "is stopped then")
	})
	c.create(c.pod("open-ended", 1), c.pod("brief", 1, annotated(v1alpha1.AnnotationMaxRuntime, "10m"), runFor(0)))
	c.waitPhase("brief", 1, v1.PodSucceeded)
	c.waitReason("open-ended", "Waiting behind a booking", "maintenance booking power from", "ends before the booking starts, it would start now")
	c.eventually("fit knows of the booking", func() error {
		out, _ := c.tryGangline("fit", "-f", c.jobFile("next", 1, 1))
		return hasParts(strings.Join(strings.Fields(out), " "), "maintenance booking power from", "ends before the booking starts")
	})

	// The start comes while the scheduler is down.
	c.do(control.Stop, control.Scheduler)
	c.kubectl("patch", "gpureservation", "power", "--type=merge", "-p", fmt.Sprintf(`{"spec": {"start": %q}}`, fromNow(-time.Second)))
	c.do(control.Start, control.Scheduler)
	c.waitReason("train", "maintenance booking power until")
	c.waitBooking("power", "Active")
	c.eventually("nodes shows the booking", func() error {
		return hasParts(c.gangline("nodes"), "Booked", "free; booked by power", "Bookings have 7 of the free ones", "maintenance", "started")
	})
	c.eventually("the record says why", func() error {
		return hasParts(c.kubectl("get", "gangs", "-o", "jsonpath={.items[*].status.history}"), `"reason":"Booked"`, "Stopped for maintenance booking power")
	})
	if pod := c.getPod("foreign"); pod.DeletionTimestamp != nil {
		t.Error("a pod of another scheduler was stopped")
	}

	c.kubectl("patch", "gpureservation", "power", "--type=merge", "-p", fmt.Sprintf(`{"spec": {"end": %q}}`, fromNow(2*time.Second)))
	c.waitRunning("train", 2)
	c.waitRunning("open-ended", 1)
	c.waitBooking("power", "Ended")
	c.wantNoCountedFailure()
}

func TestBookedGPUsAreTheirPeoplesAndStayPut(t *testing.T) {
	c := newCluster(t)
	nodes := c.addBareNodes(2, "hgx-h100")
	onFirst := selecting(v1.LabelHostname, nodes[0])
	c.create(c.pod("busy", 8, onFirst))
	c.waitRunning("busy", 1)
	c.mustBook(bookingYAML("demo", -time.Minute, time.Hour, "nodeSelector: {}, gpus: 4, groups: [vision]"))
	booked := c.waitBooking("demo", "Active", "4 GPUs on "+nodes[1]).Places[0]

	// A new leader would now choose the first node.
	c.finish(v1.PodSucceeded, c.getPod("busy"))
	c.do(control.Restart, control.Scheduler)
	c.create(c.pod("stranger", 8, selecting(v1.LabelHostname, nodes[1])))
	c.waitReason("stranger", "kept by booking demo until")
	member := c.asEditor("user-a", "vision")
	member.create(member.pod("theirs", 4))
	if got := assignedUUIDs(c.waitRunning("theirs", 1)[0]); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(booked.UUIDs))) {
		t.Errorf("its people got %v, and %v are booked", got, booked.UUIDs)
	}

	for fields, want := range map[string]string{
		"nodeSelector: {}": "overlaps booking demo",
		"nodeSelector: {" + v1.LabelHostname + ": " + nodes[1] + "}, gpus: 8": "overlaps booking demo",
		"nodeSelector: {'no good': x}":                                        "spec.nodeSelector",
		"nodeSelector: {rack: none}, gpus: 0":                                 "spec.gpus",
		"gpus: 1":                                                             "spec.nodeSelector: Required",
	} {
		out, err := c.book(bookingYAML("second", time.Minute, time.Hour, fields))
		if err == nil || !strings.Contains(out+err.Error(), want) {
			t.Errorf("%s: got %q and %v, want a refusal with %q", fields, out, err, want)
		}
	}
	for start, want := range map[time.Duration]string{time.Hour: "must be after the start", -2 * time.Hour: "spec.end has passed"} {
		if out, err := c.book(bookingYAML("second", start, -time.Hour, "nodeSelector: {}")); err == nil || !strings.Contains(out+err.Error(), want) {
			t.Errorf("got %q and %v, want a refusal with %q", out, err, want)
		}
	}

	for yaml, want := range map[string]string{
		bookingYAML("second", -365*24*time.Hour, time.Hour, "nodeSelector: {}"):                          "more than a day ago",
		strings.ReplaceAll(bookingYAML("second", time.Minute, time.Hour, "nodeSelector: {}"), `Z"`, `"`): "with its seconds and zone",
	} {
		if out, err := c.book(yaml); err == nil || !strings.Contains(out+err.Error(), want) {
			t.Errorf("got %q and %v, want a refusal with %q", out, err, want)
		}
	}

	// An overlap that a label makes is past the webhook.
	c.must(hasParts(c.mustBook(bookingYAML("later", time.Minute, time.Hour, "nodeSelector: {repair: due}")), "No node matches"))
	c.kubectl("label", "node", nodes[1], "repair=due")
	c.waitBooking("later", "Unmet", "overlaps booking demo")
	c.must(hasParts(c.kubectl("get", "bookings"), "PHASE", "Unmet", "overlaps booking demo"))
	c.kubectl("delete", "gpureservation", "later")

	c.delete(c.getPod("theirs"))
	c.kubectl("cordon", nodes[1])
	c.waitBooking("demo", "Active", "4 GPUs on "+nodes[0])
	c.create(c.pod("next", 8, onFirst))
	c.waitReason("next", "booking demo")
	c.kubectl("delete", "gpureservation", "demo")
	c.waitRunning("next", 1)
}

func TestBookingShrinksAnElasticGang(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	c.create(c.job("elastic", 3, 4, annotated(v1alpha1.AnnotationGangSize, "2")))
	minimum := c.waitRunning("elastic", 2)
	second := c.addBareNode("hgx-h100")
	c.waitRunning("elastic", 3)
	c.mustBook(bookingYAML("power", -time.Minute, time.Hour, "nodeSelector: {"+v1.LabelHostname+": "+second+"}"))
	c.waitPods("elastic", 1, "behind the booking", func(p *v1.Pod) bool { return strings.Contains(reasonOf(p), "maintenance booking power") })
	for _, pod := range minimum {
		if now := c.getPod(pod.Name); now.DeletionTimestamp != nil {
			t.Errorf("%s was stopped, though it is on another node", pod.Name)
		}
	}
	c.eventually("the record says why", func() error {
		return hasParts(c.kubectl("get", "gangs", "-o", "jsonpath={.items[*].status.history}"), "Shrunk", "The other pods of gang")
	})
	c.wantNoCountedFailure()
}
