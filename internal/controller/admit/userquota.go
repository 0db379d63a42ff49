package admit

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

var usualResources = []string{quota.GPU, "cpu", "memory", "ephemeral-storage"}

// quotaReview answers for UserQuotas.
type quotaReview struct {
	books   Books
	live    client.Reader
	classes *classCheck
}

// reviewQuota refuses amounts that make no sense, and warns of what else the schema cannot know to be a mistake.
func (qr *quotaReview) reviewQuota(ctx context.Context, req admission.Request) admission.Response {
	var uq v1alpha1.UserQuota
	if err := json.Unmarshal(req.Object.Raw, &uq); err != nil {
		// The schema is checked next, and names the field.
		return admission.Allowed("")
	}
	var old v1alpha1.UserQuota
	// A quota that is being made has no old object, and then every amount is new.
	_ = json.Unmarshal(req.OldObject.Raw, &old)
	q, wrong := accounting.Quota(&uq), senselessLimits(&uq.Spec, &old.Spec)
	others := sync.OnceValues(func() ([]quota.Quota, error) { return qr.otherQuotas(ctx, uq.Name) })
	if oldParent := accounting.Quota(&old).Parent; q.Parent != "" && q.Parent != oldParent {
		// If the others cannot be read, the quota's status tells of a flaw.
		if others, err := others(); err == nil {
			wrong = append(wrong, newFlaws(q, oldParent, others)...)
		}
	}
	if len(wrong) > 0 {
		refusal := apierrors.NewInvalid(v1alpha1.GroupVersion.WithKind("UserQuota").GroupKind(), uq.Name, wrong).Status()
		return admission.Response{AdmissionResponse: admissionv1.AdmissionResponse{Result: &refusal}}
	}
	var warnings []string
	// A team may be there only for those below it, which are made after it.
	if len(q.Users)+len(q.Groups) == 0 && !q.Default && !q.IsTeam() {
		if others, _ := others(); !slices.ContainsFunc(others, func(other quota.Quota) bool { return other.Parent == q.Name }) {
			warnings = append(warnings, "This quota covers nobody: set spec.users, spec.groups or spec.default, or make it the parent of a team.")
		}
	}
	offered := sync.OnceValue(func() []string { return qr.offeredResources(ctx) })
	warnings = append(warnings, reviewResources("spec.perUser", q.PerUser, offered)...)
	warnings = append(warnings, reviewResources("spec.total", q.Total, offered)...)
	warnings = append(warnings, qr.classes.reviewPriorityClasses(ctx, q.PriorityClasses)...)
	models := qr.books.Models()
	for _, name := range slices.Sorted(maps.Keys(q.Models)) {
		if len(models) > 0 && !slices.ContainsFunc(models, func(model string) bool { return quota.MatchModel(name, model) }) {
			warnings = append(warnings, fmt.Sprintf("spec.gpuModels: %.64q matches no GPU in this cluster, which has %s.", name, strings.Join(models, ", ")))
		}
	}
	return admission.Allowed("").WithWarnings(warnings...)
}

// senselessLimits passes over the amounts that were stored before, so that such a quota can still be edited.
func senselessLimits(spec, old *v1alpha1.UserQuotaSpec) (wrong field.ErrorList) {
	check := func(path *field.Path, name string, now, before resource.Quantity) {
		if err := accounting.CheckLimit(name, now); err != nil && accounting.Amount(name, now) != accounting.Amount(name, before) {
			wrong = append(wrong, field.Invalid(path, now.String(), "use "+err.Error()))
		}
	}
	checkList := func(path *field.Path, now, before corev1.ResourceList) {
		for _, name := range slices.Sorted(maps.Keys(now)) {
			check(path.Key(string(name)), string(name), now[name], before[name])
		}
	}
	checkGPUs := func(path *field.Path, now, before int32) {
		check(path, quota.GPU, *resource.NewQuantity(int64(now), resource.DecimalSI), *resource.NewQuantity(int64(before), resource.DecimalSI))
	}
	checkList(field.NewPath("spec", "perUser"), spec.PerUser, old.PerUser)
	checkList(field.NewPath("spec", "total"), spec.Total, old.Total)
	for _, model := range slices.Sorted(maps.Keys(spec.GPUModels)) {
		checkGPUs(field.NewPath("spec", "gpuModels").Key(model), spec.GPUModels[model], old.GPUModels[model])
	}
	checkGPUs(field.NewPath("spec", "guaranteedGPUs"), ptr.Deref(spec.GuaranteedGPUs, 0), ptr.Deref(old.GuaranteedGPUs, 0))
	checkGPUs(field.NewPath("spec", "totalGuaranteedGPUs"), ptr.Deref(spec.TotalGuaranteedGPUs, 0), ptr.Deref(old.TotalGuaranteedGPUs, 0))
	return wrong
}

func reviewResources(path string, limits quota.Resources, offered func() []string) []string {
	var warnings []string
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		switch {
		case slices.Contains(usualResources, name), strings.HasPrefix(name, corev1.ResourceHugePagesPrefix):
		case !strings.Contains(name, "/") || !slices.Contains(offered(), name):
			warnings = append(warnings, fmt.Sprintf("%s: %.64q is no resource that pods request here, so it limits nothing on the present nodes. %s", path, name, suggest(name)))
		}
	}
	return warnings
}

func suggest(name string) string {
	name = strings.ToLower(name)
	for _, hint := range [][2]string{{"gpu", quota.GPU}, {"vidia", quota.GPU}, {"cpu", "cpu"}, {"mem", "memory"}, {"storage", "ephemeral-storage"}} {
		if strings.Contains(name, hint[0]) {
			return "Did you mean " + hint[1] + "?"
		}
	}
	return "Use " + strings.Join(usualResources, ", ") + " or a resource that nodes offer."
}

// offeredResources lists nodes only for a quota that names an unusual resource, which is rare.
func (qr *quotaReview) offeredResources(ctx context.Context) []string {
	var nodes corev1.NodeList
	if err := qr.live.List(ctx, &nodes, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}); err != nil {
		// The worst that follows is a needless warning.
		return nil
	}
	names := map[string]bool{}
	for i := range nodes.Items {
		for name := range nodes.Items[i].Status.Capacity {
			names[string(name)] = true
		}
	}
	return slices.Collect(maps.Keys(names))
}
