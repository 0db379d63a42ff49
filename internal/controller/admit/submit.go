package admit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// judge returns an error if the object must be refused, and otherwise the changes to its spec and
// warnings. It may add to annotations, which has the object's owner.
func (h *handler) judge(ctx context.Context, s *submission, annotations map[string]string) ([]jsonpatch.Operation, []string, error) {
	if s.old != nil && !s.templateChanged() && !h.bypass.grows(s) {
		return keepRoute(s, annotations), nil, nil
	}
	if err := h.checkDevices(ctx, s, s.owner(annotations)); err != nil {
		return nil, nil, err
	}
	patches, err := h.route(s, annotations)
	if err != nil {
		return nil, nil, err
	}
	warnings, err := h.check(ctx, s, annotations)
	if err != nil {
		err = h.withArrayAdvice(ctx, s, annotations, err)
	}
	return patches, warnings, err
}

// owner returns whom the object is charged to, once it has these annotations.
func (s *submission) owner(annotations map[string]string) quota.User {
	return accounting.Owner(&metav1.ObjectMeta{Namespace: s.namespace, Annotations: annotations})
}

// byKubelet reports whether this is a mirror pod. It only reports a static pod, which runs whatever we say.
func (s *submission) byKubelet() bool { return slices.Contains(s.caller.Groups, "system:nodes") }

// limitsOf returns the limits that bind a user, for a verdict that the scheduler cannot put right later.
func limitsOf(books Books, u quota.User) ([]quota.Allowance, error) {
	if err := books.Ready(); err != nil {
		return nil, fmt.Errorf("gangline-controller has only just started, and is %w: try again in a moment", err)
	}
	return books.Allowances(u), nil
}

// check returns an error if the object must be refused, and otherwise warnings.
func (h *handler) check(ctx context.Context, s *submission, annotations map[string]string) ([]string, error) {
	if s.ofAcceptedJob() && s.isTrainJobsSet() {
		// A TrainJob shows only in its JobSet whether it uses Gangline, and what its gangs are.
		return nil, h.sizes.check(ctx, s)
	}
	// A trusted controller's object is part of a job that was accepted, and nobody would see the
	// refusal. The scheduler says on the pod what is wrong.
	if s.ofAcceptedJob() || !s.counts() && !s.anyTemplate(s.usesGPUs) {
		return nil, nil
	}
	if s.object.problem != nil {
		return nil, fmt.Errorf("%s: %w", s.subject(), s.object.problem)
	}
	warnings, err := h.checkAnnotations(s)
	if err != nil {
		return nil, err
	}
	if err := h.sizes.check(ctx, s); err != nil {
		return nil, err
	}
	warnings = append(warnings, warnOfTrainJob(s)...)
	if err := h.books.Ready(); err != nil {
		return append(warnings, "Gangline has only just started, so the quota is checked when the pods are scheduled."), nil
	}
	owner := s.owner(annotations)
	allowances := h.books.Allowances(owner)
	ofTerms, err := h.checkTerms(ctx, s, owner, len(allowances) > 0)
	if err != nil {
		return nil, err
	}
	ofRuntime, err := h.checkRuntime(s, h.books.TimeLimits(owner))
	if err != nil {
		return nil, err
	}
	warnings = slices.Concat(warnings, ofTerms, ofRuntime)
	if len(allowances) == 0 {
		return warnings, nil
	}
	var warning string
	if s.old == nil {
		warning, err = h.quotas.checkQuota(ctx, s, owner, allowances)
	} else {
		warning, err = h.quotas.checkQuotaOfEdit(ctx, s, allowances)
	}
	if warning != "" {
		warnings = append(warnings, warning)
	}
	return warnings, err
}

func (h *handler) checkAnnotations(s *submission) ([]string, error) {
	var warnings []string
	for i := range s.object.templates {
		t := &s.object.templates[i]
		options, err := request.Parse(t.Annotations, nil)
		if err := cmp.Or(err, h.checkShare(&t.Spec)); err != nil {
			return nil, fmt.Errorf("%s: %w", s.subject(), err)
		}
		gib := request.MemoryGiB(&t.Spec)
		if largest := h.books.LargestGPU(); largest > 0 && gib > largest && h.books.Ready() == nil {
			warnings = append(warnings, explain.ShareTooLarge(gib, largest))
		}
		if options.ComputePercent > 0 && gib == 0 {
			warnings = append(warnings, explain.ComputeWithoutShare)
		}
		if options.Movable && s.kind.isPod() && metav1.GetControllerOfNoCopy(&s.object.meta) == nil {
			warnings = append(warnings, explain.MovableBarePod)
		}
		if options != (request.Options{}) && !options.Routed && !h.bypass.reachesScheduler(&t.Spec) {
			warnings = append(warnings, "Gangline's annotations have no effect unless Gangline schedules the pod: set schedulerName: "+v1alpha1.SchedulerName+", and no nodeName.")
		}
	}
	if !s.kind.isPod() {
		if options, err := request.Parse(s.object.meta.Annotations, nil); err != nil || options != (request.Options{}) {
			warnings = append(warnings, fmt.Sprintf("Gangline's annotations have no effect on the %s itself: put them in its pod template.", s.kind.Kind))
		}
	}
	return append(warnings, warnOfLabels(s.object)...), nil
}

// warnOfLabels names the annotations that were given as labels. A label beside its annotation may be meant for a selector.
func warnOfLabels(o *object) (warnings []string) {
	var keys []string
	annotated := map[string]string{}
	for i := range o.templates {
		t := &o.templates[i]
		keys = append(keys, request.OnlyLabels(t.Labels, t.Annotations)...)
		maps.Copy(annotated, t.Annotations)
	}
	keys = append(keys, request.OnlyLabels(o.meta.Labels, annotated)...)
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		warnings = append(warnings, key+" has no effect as a label: put it among the annotations of the pod or its template.")
	}
	return warnings
}

// checkShare refuses a share that could never start.
func (h *handler) checkShare(spec *corev1.PodSpec) error {
	if err := request.CheckShare(spec); err != nil || request.MemoryGiB(spec) == 0 {
		return err
	}
	if !h.bypass.reachesScheduler(spec) {
		return errors.New(explain.ShareNeedsGangline)
	}
	return nil
}

// grows reports whether an update has a workload need more pods to start. An autoscaler that adds
// extras does not, and is never refused for it.
func (b bypass) grows(s *submission) bool {
	if s.kind.isPod() || equality.Semantic.DeepEqual(s.object.source.Object["spec"], s.old.source.Object["spec"]) {
		return false
	}
	minimum := func(o *object) (sum int) {
		for _, d := range b.drafts(o) {
			sum += d.Spec.Min
		}
		return sum
	}
	return minimum(s.object) > minimum(s.old)
}
