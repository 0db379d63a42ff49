package admit

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

// reviewQuota warns of what the schema cannot know to be a mistake. It refuses nothing.
func (qr *quotaReview) reviewQuota(ctx context.Context, req admission.Request) admission.Response {
	var uq v1alpha1.UserQuota
	if err := json.Unmarshal(req.Object.Raw, &uq); err != nil {
		// The schema is checked next, and names the field.
		return admission.Allowed("")
	}
	q := accounting.Quota(&uq)
	var warnings []string
	if len(q.Users)+len(q.Groups) == 0 && !q.Default {
		warnings = append(warnings, "This quota covers nobody: set spec.users, spec.groups or spec.default.")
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

func reviewResources(field string, limits quota.Resources, offered func() []string) []string {
	var warnings []string
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		switch {
		case name == "memory" && limits[name] > 0 && limits[name] < 1<<20:
			warnings = append(warnings, fmt.Sprintf("%s: memory is limited to %d bytes. Give a unit, such as 512Gi.", field, limits[name]))
		case slices.Contains(usualResources, name), strings.HasPrefix(name, corev1.ResourceHugePagesPrefix):
		case !strings.Contains(name, "/") || !slices.Contains(offered(), name):
			warnings = append(warnings, fmt.Sprintf("%s: %.64q is no resource that pods request here, so it limits nothing. %s", field, name, suggest(name)))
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
