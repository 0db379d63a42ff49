package doctor

import (
	"context"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// checkWebhook has the API server admit a pod as a dry run, which tries the whole path.
func (e *exam) checkWebhook(ctx context.Context) ([]Finding, error) {
	var config admissionv1.MutatingWebhookConfiguration
	found, err := e.get(ctx, "", controller, &config)
	if err != nil {
		return nil, err
	}
	if !found {
		if on, err := e.controllerIsOn(ctx); err != nil || !on {
			return []Finding{{Status: Skipped, Message: "there is no controller"}}, err
		}
		return []Finding{failed("the MutatingWebhookConfiguration "+controller+" is missing, so no pod gets an owner", reinstall)}, nil
	}
	namespace := e.trialNamespace(&config)
	pod := probePod(namespace)
	err = e.api.Create(ctx, pod, client.DryRunAll)
	switch {
	case err == nil && pod.Annotations[v1alpha1.AnnotationOwner] != "":
		return []Finding{fine("it answers, and charges you as %s", pod.Annotations[v1alpha1.AnnotationOwner])}, nil
	case err == nil:
		return []Finding{failed("a pod in the namespace "+namespace+" got no owner", "take the namespace out of controller.skipNamespaces, or "+reinstall)}, nil
	case strings.Contains(err.Error(), `failed calling webhook "pods.gangline.dev"`):
		return []Finding{failed("it does not answer, so every new GPU pod is refused: "+err.Error(),
			"mend the controller, and let the API server reach its port 9443. To remove Gangline instead: kubectl delete mutatingwebhookconfiguration "+controller)}, nil
	case strings.Contains(err.Error(), `admission webhook "pods.gangline.dev" denied`):
		return []Finding{fine("it answers")}, nil
	}
	return []Finding{{Status: Skipped, Message: "a trial pod was refused: " + err.Error(), Mend: "give --namespace one in which you may make pods"}}, nil
}

// trialNamespace is the caller's namespace, unless the webhook skips that.
func (e *exam) trialNamespace(config *admissionv1.MutatingWebhookConfiguration) string {
	if len(config.Webhooks) > 0 && skips(config.Webhooks[0].NamespaceSelector, e.probeIn) {
		return metav1.NamespaceDefault
	}
	return e.probeIn
}

func skips(selector *metav1.LabelSelector, namespace string) bool {
	return selector != nil && slices.ContainsFunc(selector.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool {
		return r.Operator == metav1.LabelSelectorOpNotIn && slices.Contains(r.Values, namespace)
	})
}

// probePod passes the strictest Pod Security level.
func probePod(namespace string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "gangline-doctor-"},
		Spec: corev1.PodSpec{SchedulerName: v1alpha1.SchedulerName, Containers: []corev1.Container{{
			Name: "probe", Image: "probe",
			SecurityContext: &corev1.SecurityContext{
				RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false),
				Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
		}}},
	}
}
