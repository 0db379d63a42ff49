package workload

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWhichOverduePodsHoldUpTheirJobs(t *testing.T) {
	const done = `status: {conditions: [{type: SuccessCriteriaMet, status: "True"}]}`
	deleted := object(batchAPI, "Job", "x", "spec: {}")
	deleted.SetDeletionTimestamp(new(metav1.Now()))
	for name, tc := range map[string]struct {
		owners store
		want   bool
	}{
		"a bare pod":               {},
		"a StatefulSet":            {owners: store{object(appsAPI, "StatefulSet", "x", done)}},
		"a Job that runs":          {owners: store{object(batchAPI, "Job", "x", "spec: {}")}},
		"one that has succeeded":   {owners: store{object(batchAPI, "Job", "x", done)}, want: true},
		"one that has failed":      {owners: store{object(batchAPI, "Job", "x", `status: {conditions: [{type: FailureTarget, status: "True"}]}`)}, want: true},
		"one that is deleted":      {owners: store{deleted}, want: true},
		"one that allows one copy": {owners: store{object(batchAPI, "Job", "x", "spec: {podReplacementPolicy: Failed}, "+done)}},
	} {
		if got := HoldsUpItsJob(chain(tc.owners, ""), tc.owners); got != tc.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
