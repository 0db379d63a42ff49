package admit

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// otherQuotas reads the quotas but one from the API server, since a parent may have been made a moment ago.
func (qr *quotaReview) otherQuotas(ctx context.Context, name string) (others []quota.Quota, err error) {
	var list v1alpha1.UserQuotaList
	err = qr.live.List(ctx, &list)
	for i := range list.Items {
		if list.Items[i].Name != name {
			others = append(others, accounting.Quota(&list.Items[i]))
		}
	}
	return others, err
}

// newFlaws returns what a quota's parent would break in the tree of teams. Flaws that were there before
// do not count, so that they can be mended one by one.
func newFlaws(q quota.Quota, oldParent string, others []quota.Quota) (wrong field.ErrorList) {
	all := append(slices.Clone(others), q)
	is := quota.Flaws(all)
	all[len(others)].Parent = oldParent
	was := quota.Flaws(all)
	all[len(others)] = q
	// The quota's own flaw is the one to tell of, and comes last.
	for _, other := range slices.Backward(all) {
		if flaw := is[other.Name]; flaw != "" && (other.Name == q.Name || was[other.Name] == "") {
			why := explain.Flaw(flaw, other.Name, other.Parent)
			if flaw == quota.MissingParent {
				why += ": create that first"
			}
			return field.ErrorList{field.Invalid(field.NewPath("spec", "parent"), q.Parent, why)}
		}
	}
	return nil
}
