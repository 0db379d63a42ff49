package admit

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"gangline.dev/gangline/pkg/quota"
)

func (b books) TimeLimits(quota.User) quota.TimeLimits { return b.times }

func TestTimeLimitsAtSubmit(t *testing.T) {
	const ours = "schedulerName: gangline, containers: [{name: a}]"
	gpus, limit := asking("nvidia.com/gpu: 1"), quota.TimeLimit{Length: 48 * time.Hour, Quota: "team"}
	stating := func(runtime, spec string) *unstructured.Unstructured {
		return manifest("Job", "", "template: {metadata: {annotations: {gangline.dev/max-runtime: "+runtime+"}}, spec: {"+spec+"}}")
	}
	for name, tc := range map[string]struct {
		call
		verdict, paths string
	}{
		"the limit itself":       {call{object: stating("48h", ours)}, "accepted", ""},
		"more":                   {call{object: stating("49h", ours)}, "refused: of 49h, but it would be ended at the maxRuntime of 48h in UserQuota team", ""},
		"an edit that keeps it":  {call{object: stating("49h", ours+", hostname: new"), old: stating("49h", ours)}, "warned: of 49h", ""},
		"an edit that raises it": {call{object: stating("50h", ours), old: stating("49h", ours)}, "refused: of 50h", ""},
		"a later deadline":       {call{object: manifest("Job", "", "activeDeadlineSeconds: 180000, "+template(ours))}, "warned: allow 50h", ""},
		"the default scheduler":  {call{object: manifest("Pod", "", gpus)}, "accepted", "/spec/schedulerName"},
		"a third scheduler":      {call{object: manifest("Pod", "", gpus+", schedulerName: third")}, "accepted", ""},
		"under allow":            {call{object: manifest("Pod", "", gpus), flags: []string{"--bypass=allow"}}, "accepted", ""},
	} {
		t.Run(name, func(t *testing.T) {
			tc.by, tc.books.times.MaxRuntime = "ann", limit
			r := submit(t, tc.call)
			expect(t, r, tc.verdict)
			if got := patched(r); got != tc.paths {
				t.Errorf("it patches %q, want %q", got, tc.paths)
			}
		})
	}
}
