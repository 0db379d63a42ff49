package doctor

import (
	"bytes"
	"context"
	_ "embed" // For go:embed.
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"text/template"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

//go:embed trials.yaml
var trialsTemplate string

// trial is an entry of trials.yaml.
type trial struct {
	Group, Kind string
	Spec        map[string]any
}

// trialsFor returns a job of each kind, whose pods name a scheduler.
func trialsFor(schedulerName string) ([]trial, error) {
	pod := func(container string) string {
		return fmt.Sprintf("{spec: {schedulerName: %s, containers: [{name: %s, image: probe, resources: {limits: {%s: 1}}}]}}",
			schedulerName, container, v1alpha1.ResourceGPU)
	}
	var text bytes.Buffer
	if err := template.Must(template.New("").Funcs(template.FuncMap{"pod": pod}).Parse(trialsTemplate)).Execute(&text, nil); err != nil {
		return nil, err
	}
	var trials []trial
	err := yaml.Unmarshal(text.Bytes(), &trials)
	return trials, err
}

// checkOperators submits a GPU job of each installed kind as a dry run, with Gangline and without.
func (e *exam) checkOperators(ctx context.Context) ([]Finding, error) {
	var webhooks admissionv1.MutatingWebhookConfiguration
	hasWebhook, err := e.get(ctx, "", controller, &webhooks)
	if err != nil {
		return nil, err
	}
	plain, plainErr := trialsFor(corev1.DefaultSchedulerName)
	ours, oursErr := trialsFor(v1alpha1.SchedulerName)
	if err := errors.Join(plainErr, oursErr); err != nil {
		return nil, err
	}
	// Try the kinds side by side: a webhook that does not answer costs each trial a whole time-out.
	results := make([]Finding, len(plain))
	var all sync.WaitGroup
	for i := range plain {
		all.Go(func() { results[i] = e.tryKind(ctx, e.trialNamespace(&webhooks), plain[i], ours[i], hasWebhook) })
	}
	all.Wait()

	var findings []Finding
	var accepted []string
	for i, f := range results {
		if f.Status == OK {
			accepted = append(accepted, plain[i].Kind)
		} else if f.Status != "" {
			findings = append(findings, f)
		}
	}
	if len(accepted) > 0 {
		findings = append(findings, fine("GPU jobs are accepted, with Gangline and without: %s", strings.Join(accepted, ", ")))
	}
	return orElse(findings, Finding{Status: Skipped, Message: "none is installed"}), nil
}

// tryKind returns an empty finding for a kind that is not installed.
func (e *exam) tryKind(ctx context.Context, namespace string, plain, ours trial, wantOwner bool) Finding {
	mapping, err := e.api.RESTMapper().RESTMapping(schema.GroupKind{Group: plain.Group, Kind: plain.Kind})
	if meta.IsNoMatchError(err) {
		return Finding{}
	} else if err != nil {
		return fromError(err)
	}
	for _, t := range []struct {
		trial
		subject string
	}{{plain, "a " + plain.Kind + " that does not name Gangline"}, {ours, "a " + ours.Kind + " that names Gangline"}} {
		job := &unstructured.Unstructured{Object: map[string]any{"spec": t.Spec}}
		job.SetGroupVersionKind(mapping.GroupVersionKind)
		job.SetNamespace(namespace)
		// Some operators check the name before the API server has generated one.
		job.SetName("gangline-doctor-" + rand.String(5))
		if t.Kind == "TrainJob" {
			if err := e.referToRuntime(ctx, job); err != nil {
				return Finding{Status: Skipped, Message: "no TrainJob was tried: " + err.Error()}
			}
		}
		if err := e.api.Create(ctx, job, client.DryRunAll); err != nil {
			return refusalOf(t.subject, err)
		}
		if wantOwner && job.GetAnnotations()[v1alpha1.AnnotationOwner] == "" {
			return failed(t.subject+" got no owner, so its GPUs would not be charged to whoever submits it", reinstall)
		}
	}
	return Finding{Status: OK}
}

// referToRuntime gives a TrainJob any runtime that it may use.
func (e *exam) referToRuntime(ctx context.Context, job *unstructured.Unstructured) error {
	for _, kind := range []string{"ClusterTrainingRuntime", "TrainingRuntime"} {
		var runtimes metav1.PartialObjectMetadataList
		runtimes.SetGroupVersionKind(job.GroupVersionKind().GroupVersion().WithKind(kind + "List"))
		if err := e.api.List(ctx, &runtimes, client.InNamespace(job.GetNamespace()), client.Limit(1)); err != nil {
			return err
		}
		if len(runtimes.Items) > 0 {
			return unstructured.SetNestedStringMap(job.Object, map[string]string{"kind": kind, "name": runtimes.Items[0].Name}, "spec", "runtimeRef")
		}
	}
	return fmt.Errorf("the namespace %s has no training runtime, nor has the cluster", job.GetNamespace())
}

var (
	deniedByGangline = regexp.MustCompile(`admission webhook "[^"]*\.gangline\.dev" denied`)
	// The API server does not say whose expression failed, but Gangline's all name its annotations.
	brokenByGangline = regexp.MustCompile(`failed calling webhook "[^"]*\.gangline\.dev"|ValidatingAdmissionPolicy 'gangline-|expression '.*gangline\.dev/`)
)

// refusalOf judges why the API server refused a trial job.
func refusalOf(subject string, err error) Finding {
	text := err.Error()
	switch {
	case brokenByGangline.MatchString(text):
		return failed(subject+" is refused because of Gangline: "+text, "mend the webhook if its check fails too, or else "+reinstall)
	case deniedByGangline.MatchString(text):
		// The webhook works, and refuses on purpose, such as for a quota.
		return warning(subject+" is refused by Gangline: "+text, "nothing, if your quota or controller.bypass is meant to refuse it")
	case strings.Contains(text, "failed calling webhook"):
		return warning(subject+" is refused by a webhook that is not Gangline's: "+text, "mend that operator, or remove what is left of it")
	case apierrors.IsForbidden(err) && strings.Contains(text, "cannot create resource"):
		return Finding{Status: Skipped, Message: text, Mend: "give --namespace one in which you may make such jobs"}
	}
	return warning(subject+" is refused, though not by Gangline: "+text, "")
}
