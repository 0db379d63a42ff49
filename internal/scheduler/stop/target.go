package stop

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"gangline.dev/gangline/internal/workload"
)

const (
	// Label is on an object for as long as Gangline has it suspended. Its value is a checksum of the
	// manifest that kubectl had last applied by then.
	Label = workload.SuspendedLabel
	// manager owns the label and the field that suspends, and gives both up again.
	manager = "gangline-scheduler"
	// endingManager owns the field that ends a workload for good, which resuming therefore leaves set.
	endingManager = "gangline-time-limit"
)

// target is the object whose field suspends a workload: the workload itself, or Kueue's Workload for it.
type target struct {
	client dynamic.ResourceInterface
	field  workload.Switch
	name   string
	uid    types.UID
}

func newTarget(client dynamic.Interface, field workload.Switch, object *unstructured.Unstructured) target {
	return target{client.Resource(field.GroupVersionResource()).Namespace(object.GetNamespace()), field, object.GetName(), object.GetUID()}
}

// targetOf returns a workload's target and its present state, which is nil if the workload is gone.
func targetOf(ctx context.Context, client dynamic.Interface, w corev1.ObjectReference) (target, *unstructured.Unstructured, error) {
	field, _ := workload.SwitchOf(w)
	own := target{client.Resource(field.GroupVersionResource()).Namespace(w.Namespace), field, w.Name, w.UID}
	job, err := own.get(ctx)
	if job == nil || workload.KueueWorkloadsOf(job) == "" {
		return own, job, err
	}
	for _, field := range workload.KueueSwitches {
		list, err := client.Resource(field.GroupVersionResource()).Namespace(w.Namespace).List(ctx, metav1.ListOptions{LabelSelector: workload.KueueWorkloadsOf(job)})
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return own, nil, err
		}
		for i := range list.Items {
			if object := &list.Items[i]; field.Controls(object).UID == w.UID && !workload.Over(object) {
				return newTarget(client, field, object), object, nil
			}
		}
	}
	// Kueue is not installed, or does not serve this kind.
	return own, job, nil
}

// get returns nil if the object is gone.
func (t target) get(ctx context.Context) (*unstructured.Unstructured, error) {
	object, err := t.client.Get(ctx, t.name, metav1.GetOptions{})
	if err != nil || object.GetUID() != t.uid {
		return nil, ignoreNotFound(err)
	}
	return object, nil
}

// suspend sets the field and the label in one write. It does so by server-side apply, so that
// resuming can give up the field, and the user's later applies meet no conflict over it.
func (t target) suspend(ctx context.Context, object *unstructured.Unstructured) error {
	ours := bare(object)
	ours.SetLabels(map[string]string{Label: manifestSum(object)})
	return t.applySuspended(ctx, object, ours, manager)
}

// end fails a Job by giving it a deadline that has passed, so that whatever waits for its end goes on. A Job
// with a deadline of its own keeps that, and is suspended without the label, as is any other kind.
func (t target) end(ctx context.Context, object *unstructured.Unstructured) error {
	ours := bare(object)
	if t.field.Kind != "Job" || workload.ConditionsOf(object).Runtime > 0 {
		return t.applySuspended(ctx, object, ours, endingManager)
	}
	ours.Object["spec"] = map[string]any{"activeDeadlineSeconds": int64(1)}
	_, err := t.client.Apply(ctx, t.name, ours, metav1.ApplyOptions{FieldManager: endingManager, Force: true})
	return err
}

// applySuspended adds the fields that suspend an object to ours, and applies that.
func (t target) applySuspended(ctx context.Context, object, ours *unstructured.Unstructured, as string) error {
	if err := unstructured.SetNestedField(ours.Object, t.field.Suspends, t.field.Path...); err != nil {
		return err
	}
	if also := t.field.Needs(object); also != nil {
		if err := unstructured.SetNestedField(ours.Object, true, also...); err != nil {
			return err
		}
	}
	_, err := t.client.Apply(ctx, t.name, ours, metav1.ApplyOptions{FieldManager: as, Force: true})
	return err
}

// resume undoes suspend. The workload stays suspended if its user has since taken the label off, or
// has applied a manifest that suspends it.
func (t target) resume(ctx context.Context) error {
	object, err := t.get(ctx)
	if object == nil || !isLabelled(object) {
		return err
	}
	var manifest map[string]any
	applied := json.Unmarshal([]byte(object.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), &manifest) == nil
	if applied && t.field.IsSet(manifest) && manifestSum(object) != object.GetLabels()[Label] {
		return t.remove(ctx, object, []string{"metadata", "labels", Label})
	}
	// The field stays if another manager has set it too, and otherwise goes back to its default.
	object, err = t.client.Apply(ctx, t.name, bare(object), metav1.ApplyOptions{FieldManager: manager, Force: true})
	if err != nil || !isLabelled(object) {
		return err
	}
	// The object is a copy of one that was suspended, or has lost the record of its managers.
	return t.remove(ctx, object, []string{"metadata", "labels", Label}, t.field.Path)
}

// remove takes fields out of an object, unless it has changed since it was read.
func (t target) remove(ctx context.Context, object *unstructured.Unstructured, paths ...[]string) error {
	fields := bare(object)
	for _, path := range paths {
		if err := unstructured.SetNestedField(fields.Object, nil, path...); err != nil {
			return err
		}
	}
	patch, err := fields.MarshalJSON()
	if err == nil {
		_, err = t.client.Patch(ctx, t.name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: manager})
	}
	return err
}

// bare returns what names an object. A write of that fails if the object has changed since it was read.
func bare(object *unstructured.Unstructured) *unstructured.Unstructured {
	b := &unstructured.Unstructured{}
	b.SetGroupVersionKind(object.GroupVersionKind())
	b.SetNamespace(object.GetNamespace())
	b.SetName(object.GetName())
	b.SetUID(object.GetUID())
	b.SetResourceVersion(object.GetResourceVersion())
	return b
}

func isLabelled(object *unstructured.Unstructured) bool {
	_, found := object.GetLabels()[Label]
	return found
}

func manifestSum(object *unstructured.Unstructured) string {
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(object.GetAnnotations()[corev1.LastAppliedConfigAnnotation])))
}
