package admit

import (
	"context"
	"errors"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// withArrayAdvice adds to a refusal that the job can be submitted as an array, whose pods are each a
// gang by itself. It puts that array through the same checks, and says so only if they accept it.
func (h *handler) withArrayAdvice(ctx context.Context, s *submission, annotations map[string]string, refusal error) error {
	if !s.mayBeArray() {
		return refusal
	}
	source := s.object.source.DeepCopy()
	path := append(strings.Split(s.kind.Templates[0], "."), "metadata", "annotations", v1alpha1.AnnotationGangSize)
	if unstructured.SetNestedField(source.Object, "1", path...) != nil {
		return refusal
	}
	raw, err := source.MarshalJSON()
	array := *s
	if err == nil {
		array.object, err = s.kind.read(raw)
	}
	if err == nil {
		_, err = h.check(ctx, &array, annotations)
	}
	if err != nil {
		return refusal
	}
	return errors.New(explain.AcceptedAsArray(refusal.Error()))
}

// mayBeArray reports whether this is a Job or a CronJob whose pods are a gang only by default, and
// whose pod template the submitter can change. The pods of the other kinds work together by design.
func (s *submission) mayBeArray() bool {
	// The pod template of a Job that exists cannot be changed.
	editable := s.kind.Kind == "Job" && s.old == nil || s.kind.Kind == "CronJob"
	if s.kind.Group != "batch" || !editable || len(s.object.templates) != 1 {
		return false
	}
	if parent := metav1.GetControllerOfNoCopy(&s.object.meta); parent != nil && parent.Kind != "CronJob" {
		return false
	}
	t := &s.object.templates[0]
	return !request.NamesGang(&t.ObjectMeta, &t.Spec)
}
