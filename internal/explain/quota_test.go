package explain

import (
	"testing"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

func limit(kind quota.Kind, name string, used, most int64) quota.Allowance {
	return quota.Allowance{Kind: kind, Quota: "lab", Account: "ann", Name: name, Used: used, Limit: most}
}

var (
	gpuLimit    = limit(quota.PerUser, quota.GPU, 6000, 8000)
	memoryLimit = limit(quota.PerUser, "memory", 48<<30, 64<<30)
	modelLimit  = limit(quota.Model, "H100", 250, 2000)
	hoursLimit  = limit(quota.Hours, string(quota.Month), 500_500, 500_000)
)

// refusal asks an allowance for an amount that does not fit it.
func refusal(a quota.Allowance, ask int64) *quota.Refusal {
	return a.Check(quota.Resources{quota.GPU: ask, a.Name: ask})
}

func TestOverQuota(t *testing.T) {
	const facts = "Over quota: ann holds 6 of 8 GPUs (UserQuota lab) and Job a/b needs 4 more"
	const relief = "until other pods end or an administrator raises the limit."
	const notOurs = facts + ". Gangline does not schedule it, so it will not wait, but it is charged."
	over := refusal(gpuLimit, 4000)
	check(t, []message{
		{OverQuota(over, "Job a/b"), facts + ". It waits " + relief},
		{
			OverQuota(refusal(gpuLimit, 16000), "Job a/b"),
			"Over quota: ann holds 6 of 8 GPUs (UserQuota lab) and Job a/b needs 16, so it can never fit. Ask for less, or have an administrator raise the limit.",
		},
		{
			OverQuota(refusal(limit(quota.Total, "cpu", 30_500, 32_000), 2000), "Job a/b"),
			"Over quota: all covered users together hold 30.5 of 32 CPUs (UserQuota lab) and Job a/b needs 2 more. It waits " + relief,
		},
		{
			OverQuota(refusal(memoryLimit, 32<<30), "Job a/b"),
			"Over quota: ann holds 48Gi of 64Gi memory (UserQuota lab) and Job a/b needs 32Gi more. It waits " + relief,
		},
		{
			OverQuota(refusal(modelLimit, 4000), "Job a/b"),
			"Over quota: ann holds 0.25 of 2 H100 GPUs (UserQuota lab) and Job a/b needs 4, so it can never fit. " +
				"Ask for fewer or for another model, or have an administrator raise the limit.",
		},
		{
			OverQuota(refusal(hoursLimit, 1000), "Job a/b"),
			"Over quota: ann has spent all 500 GPU-hours of this month (UserQuota lab) and Job a/b needs 1 GPU. " +
				"It waits until the month turns (UTC) or an administrator raises the limit.",
		},
		{
			OverQuota(refusal(limit(quota.Hours, string(quota.Day), 0, 0), 500), "Job a/b"),
			"Over quota: ann has spent all 0 GPU-hours of today (UserQuota lab) and Job a/b needs 0.5 GPUs, so it can never fit. Have an administrator raise the limit.",
		},
		{QuotaRejected(over, "Job a/b"), facts + ". This quota lets no job wait (whenExceeded: Reject): wait until other pods end or an administrator raises the limit, and submit it again."},
		{QuotaAccepted(over, "Job a/b", true), facts + ". It is accepted, and waits " + relief},
		{QuotaAccepted(over, "Job a/b", false), notOurs},
		{QuotaPartly(over, "Job a/b", true), facts + " for all its pods. Those that fit start, and the others wait."},
		{QuotaPartly(over, "Job a/b", false), notOurs},
	})
}

func TestQuotaUse(t *testing.T) {
	for allowance, want := range map[quota.Allowance]v1alpha1.LimitUse{
		gpuLimit:    {Name: "nvidia.com/gpu", Used: "6", Limit: "8", Quota: "lab"},
		memoryLimit: {Name: "memory", Used: "48Gi", Limit: "64Gi", Quota: "lab"},
		modelLimit:  {Name: "H100 GPUs", Used: "0.25", Limit: "2", Quota: "lab"},
		hoursLimit:  {Name: "GPU-hours this month", Used: "500.5", Limit: "500", Quota: "lab"},
	} {
		if got := QuotaUse(allowance); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}
