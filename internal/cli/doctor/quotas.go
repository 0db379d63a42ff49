package doctor

import (
	"context"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// checkQuotas finds the time limits that were stored while the CRD did not check them.
func (e *exam) checkQuotas(ctx context.Context) (findings []Finding, _ error) {
	var quotas v1alpha1.UserQuotaList
	// The check of the CRDs says why they cannot be listed.
	_ = e.api.List(ctx, &quotas)
	for i := range quotas.Items {
		q := &quotas.Items[i]
		for field, value := range accounting.UnreadableTimes(&q.Spec) {
			findings = append(findings, failed(explain.UnreadableLimit(q.Name, field, value), "correct it with kubectl edit userquota "+q.Name))
		}
	}
	return findings, nil
}
