package explain

import (
	"strings"
	"testing"
	"time"

	"gangline.dev/gangline/pkg/gang"
)

func TestBudgetIsNamedOnlyInItsOwnNamespace(t *testing.T) {
	r := &gang.Reason{Cause: gang.TooFewGPUs, Demand: []gang.Demand{{Members: 1, GPUs: 8}}, Budget: "serving/chatbot"}
	if got := Waiting("serving/job", r, time.Time{}); !strings.Contains(got, "the PodDisruptionBudget chatbot is in the way") {
		t.Errorf("its own namespace reads: %s", got)
	}
	got := Waiting("serving-2/job", r, time.Time{})
	if !strings.Contains(got, "a disruption budget in another namespace is in the way") || strings.Contains(got, "chatbot") {
		t.Errorf("another namespace reads: %s", got)
	}
}
