package explain

import (
	"testing"

	"gangline.dev/gangline/pkg/quota"
)

func TestAmountsAreWrittenInTheUnitOfTheirLimit(t *testing.T) {
	for _, tc := range []struct {
		name        string
		used, limit int64
		want        string
	}{
		{"memory", 17679869184, 500e9, "17.68G of 500G"},
		{"memory", 500e6, 64 << 30, "0.47Gi of 64Gi"},
		{"memory", 16 << 30, 1 << 40, "0.016Ti of 1Ti"},
		{"memory", 1e9, 1234e9, "1G of 1234G"},
		{"memory", 1 << 30, 17679869184, "1Gi of 16.47Gi"},
		{"memory", 100 << 20, 512 << 20, "100Mi of 512Mi"},
		{"memory", 0, 500e9, "0 of 500G"},
		{"memory", 1 << 20, 64 << 30, "0.00098Gi of 64Gi"},
		{"memory", 500e9 + 1e6, 500e9, "500.001G of 500G"},
		{"memory", 500e9 - 1, 500e9, "499.999999999G of 500G"},
		{"memory", 500e9, 500e9, "500G of 500G"},
		{"memory", 17679869184, 0, "16.47Gi of 0"},
		{"memory", 100, 0, "100 of 0"},
		{"ephemeral-storage", 3 << 29, 10e9, "1.61G of 10G"},
		{"cpu", 1500, 64000, "1.5 of 64"},
		{quota.GPU, 250, 8000, "0.25 of 8"},
	} {
		a := quota.Allowance{Kind: quota.PerUser, Name: tc.name, Limit: tc.limit}
		if got := BesideLimit(a, tc.used) + " of " + BesideLimit(a, tc.limit); got != tc.want {
			t.Errorf("%d of %d %s: got %q, want %q", tc.used, tc.limit, tc.name, got, tc.want)
		}
	}
}
