package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/explain"
)

// review is what the API server says of some objects in a dry run of their creation.
type review struct {
	// refusal is nil if none is refused.
	refusal  error
	warnings []string
}

// reviewer makes the dry runs of one submission. They pass validation and admission, and store nothing.
type reviewer struct {
	api client.Client
	// beside has all the submission's objects.
	beside []*unstructured.Unstructured
	done   map[*unstructured.Unstructured]review
	// warnings are those of the request in progress.
	warnings []string
	// skipped has, for each reason why objects could not be reviewed, their names.
	skipped map[string][]string
}

func newReviewer(config *rest.Config, objects []*unstructured.Unstructured) (r *reviewer, err error) {
	r = &reviewer{beside: objects, done: map[*unstructured.Unstructured]review{}, skipped: map[string][]string{}}
	config = rest.CopyConfig(config)
	config.WarningHandler = r
	r.api, err = view.NewClient(config)
	return r, err
}

// HandleWarningHeader implements rest.WarningHandler.
func (r *reviewer) HandleWarningHeader(_ int, _, text string) {
	if text != "" && !slices.Contains(r.warnings, text) {
		r.warnings = append(r.warnings, text)
	}
}

// review takes the objects that make one gang.
func (r *reviewer) review(ctx context.Context, objects []*unstructured.Unstructured) (all review) {
	for _, o := range objects {
		if _, done := r.done[o]; !done {
			r.done[o] = r.dryRun(ctx, o)
		}
		all.refusal, all.warnings = errors.Join(all.refusal, r.done[o].refusal), append(all.warnings, r.done[o].warnings...)
	}
	return all
}

func (r *reviewer) dryRun(ctx context.Context, o *unstructured.Unstructured) review {
	r.warnings = nil
	fresh := o.DeepCopy()
	fresh.SetResourceVersion("")
	err := r.api.Create(ctx, fresh, client.DryRunAll)
	result := review{warnings: r.warnings}
	if err == nil || apierrors.IsAlreadyExists(err) {
		return result
	}
	if why := r.whyNoVerdict(ctx, o, err); why != "" {
		r.skipped[why] = append(r.skipped[why], o.GetKind()+" "+o.GetName()+o.GetGenerateName())
	} else {
		result.refusal = err
	}
	return result
}

// whyNoVerdict says why a dry run's error does not show that the object would be refused, or is empty if it does.
func (r *reviewer) whyNoVerdict(ctx context.Context, o *unstructured.Unstructured, err error) string {
	switch {
	case apierrors.IsForbidden(err) && !r.mayCreate(ctx, o):
		return "you may not create it"
	case !apierrors.IsForbidden(err) && !apierrors.IsInvalid(err) && !apierrors.IsBadRequest(err) && !apierrors.IsNotFound(err):
		return "the dry run failed: " + explain.Clip(err.Error())
	case slices.ContainsFunc(r.beside, func(other *unstructured.Unstructured) bool { return lacks(err, other) }):
		return "it needs another object of the file"
	case o.GetName() != "" && r.api.Get(ctx, client.ObjectKeyFromObject(o), o.DeepCopy()) == nil:
		return "it exists, so to apply it would be an update"
	}
	return ""
}

// lacks reports whether admission has refused an object because another does not exist yet.
func lacks(err error, other *unstructured.Unstructured) bool {
	wording := map[string]string{
		"Namespace": "namespaces %q not found", "ServiceAccount": "serviceaccount %q not found",
		"RuntimeClass": "RuntimeClass %q not found", "PriorityClass": "no PriorityClass with name %s was found",
	}[other.GetKind()]
	return wording != "" && strings.Contains(err.Error(), fmt.Sprintf(wording, other.GetName()))
}

// mayCreate tells a lack of rights from a refusal by admission, which have the same status.
func (r *reviewer) mayCreate(ctx context.Context, o *unstructured.Unstructured) bool {
	kind := o.GroupVersionKind()
	mapping, err := r.api.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return false
	}
	access := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "create", Namespace: o.GetNamespace(), Group: kind.Group, Resource: mapping.Resource.Resource},
	}}
	return r.api.Create(ctx, access) == nil && access.Status.Allowed
}

// unchecked names the objects that could not be reviewed.
func (r *reviewer) unchecked() (all []string) {
	for why, names := range r.skipped {
		all = append(all, "whether the API server and your quota accept "+explain.First(3, names)+" ("+why+")")
	}
	slices.Sort(all)
	return all
}

// addClassesOf adds the PriorityClasses of a submission to the cluster's, if those are known.
func addClassesOf(objects []*unstructured.Unstructured, classes map[string]*schedulingv1.PriorityClass) error {
	for _, o := range objects {
		if classes == nil || o.GroupVersionKind() != schedulingv1.SchemeGroupVersion.WithKind("PriorityClass") {
			continue
		}
		class := &schedulingv1.PriorityClass{}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, class); err != nil {
			return fmt.Errorf("PriorityClass %s would be refused: %w", o.GetName(), err)
		}
		classes[class.Name] = class
	}
	return nil
}
