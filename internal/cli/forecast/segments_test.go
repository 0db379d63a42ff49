package forecast

import (
	"fmt"
	"strings"
	"testing"
)

func TestSegmentsArePlannedAsTheSchedulerDoes(t *testing.T) {
	const inFours = `metadata: {annotations: {gangline.dev/segment-size: "4", gangline.dev/segment-within: node}}`
	f := twoNodes().read(t, Sight{})

	// The first pod has no GPUs, so the others are ranks 0 to 9.
	o := f.Try(jobOf(t, f, 11, batch(t, 1, 0, ""), batch(t, 10, 1, inFours)))
	if o.Verdict != Starts {
		t.Fatal(told(o))
	}
	nodes := map[int]string{}
	for _, a := range o.Plan.Assignments {
		if a.Segment != nil {
			nodes[a.Segment.Number] += a.Node
		}
	}
	if got, want := fmt.Sprint(nodes), "map[0:aaaa 1:aaaa 2:bb]"; got != want {
		t.Errorf("the segments are on %s, want %s", got, want)
	}

	job := draft(t, f, 10, 10, 1, strings.Replace(inFours, `"4"`, `"5"`, 1))
	if got := told(f.Try(job)); !strings.HasPrefix(got, "Waits TooFewSegments") || !strings.Contains(got, "1 of its 2 segments fits") {
		t.Errorf("segments of 5: %s", got)
	}
	var changes []string
	found, _ := f.Alternatives(job)
	for _, other := range found {
		changes = append(changes, other.Change)
	}
	if got, want := strings.Join(changes, "; "), "the same without segments; 8 pods x 1 GPU"; got != want {
		t.Errorf("the alternatives are %q, want %q", got, want)
	}
}
