package admit

import (
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

func TestSenselessAmountsAreRefusedUnlessTheyWereStoredBefore(t *testing.T) {
	const senseless = `"perUser": {"nvidia.com/gpu": "8G"}`
	for _, tc := range []struct{ old, spec, refusal string }{
		{"", senseless, `spec.perUser[nvidia.com/gpu]: Invalid value: "8G": use a number below a million`},
		{"", `"total": {"cpu": "64Gi"}`, "spec.total[cpu]"},
		{"", `"total": {"memory": 512}`, "with a unit"},
		{"", `"guaranteedGPUs": 2000000000`, "spec.guaranteedGPUs"},
		{"", `"gpuModels": {"H100": 2000000000}`, "spec.gpuModels[H100]"},
		{"", `"total": {"nvidia.com/gpu": "8k", "cpu": "500m", "memory": "1.1Gi"}`, ""},
		{senseless, senseless + `, "users": ["a"]`, ""},
		{senseless, `"perUser": {"nvidia.com/gpu": "9G"}`, `"9G"`},
		{senseless, `"perUser": {"nvidia.com/gpu": 8}`, ""},
	} {
		var request admissionv1.AdmissionRequest
		request.Object.Raw = []byte(`{"spec": {` + tc.spec + `}}`)
		if tc.old != "" {
			request.OldObject.Raw = []byte(`{"spec": {` + tc.old + `}}`)
		}
		review := &quotaReview{books{}, stored{}, &classCheck{books: books{}, live: stored{}}}
		r := review.reviewQuota(t.Context(), admission.Request{AdmissionRequest: request})
		if r.Allowed != (tc.refusal == "") || !strings.Contains(r.Result.Message, tc.refusal) {
			t.Errorf("from {%s} to {%s}: got %+v, want %q", tc.old, tc.spec, r.Result, tc.refusal)
		}
	}
}
