package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"gangline.dev/gangline/manifests"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	systemNamespace = "gangline-system"
	// Each of these names a binary, and in install.yaml its Deployment, service account and lease.
	schedulerName, controllerName = "gangline-scheduler", "gangline-controller"

	// everyone is the group of the users who submit.
	everyone = "researchers"
)

// chart is the objects of install.yaml.
type chart []*unstructured.Unstructured

func readChart() (c chart, err error) {
	for decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(manifests.Install), 4096); ; {
		object := new(unstructured.Unstructured)
		if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
			return c, nil
		} else if err != nil {
			return nil, err
		}
		if len(object.Object) > 0 {
			c = append(c, object)
		}
	}
}

// find fills into with one of the objects.
func (c chart) find(kind, name string, into any) error {
	at := slices.IndexFunc(c, func(o *unstructured.Unstructured) bool { return o.GetKind() == kind && o.GetName() == name })
	if at < 0 {
		return fmt.Errorf("install.yaml has no %s %s", kind, name)
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(c[at].Object, into)
}

func (c chart) container(deployment string) (corev1.Container, error) {
	var d appsv1.Deployment
	if err := c.find("Deployment", deployment, &d); err != nil {
		return corev1.Container{}, err
	}
	return d.Spec.Template.Spec.Containers[0], nil
}

// install creates the chart's objects but for its workloads, points the webhooks at the place where
// the controller will listen, and lets the users submit.
func (p *plane) install(ctx context.Context) error {
	for _, object := range p.chart {
		if kind := object.GetKind(); kind == "Deployment" || kind == "DaemonSet" {
			continue
		}
		object = object.DeepCopy()
		webhooks, _ := object.Object["webhooks"].([]any)
		for _, item := range webhooks {
			webhook := item.(map[string]any)
			path, _, _ := unstructured.NestedString(webhook, "clientConfig", "service", "path")
			webhook["clientConfig"] = map[string]any{"url": "https://" + p.webhookAddress + path}
		}
		if err := p.createObject(ctx, object); err != nil {
			return fmt.Errorf("installing %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	name := metav1.ObjectMeta{Name: everyone}
	role := &rbacv1.ClusterRole{ObjectMeta: name, Rules: []rbacv1.PolicyRule{{
		APIGroups: []string{"", "apps", "batch"}, Resources: []string{"pods", "statefulsets", "jobs"}, Verbs: []string{"create", "patch"},
	}}}
	binding := &rbacv1.RoleBinding{
		ObjectMeta: name, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: everyone}, Subjects: []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: everyone}},
	}
	return errors.Join(create(ctx, p.kube.RbacV1().ClusterRoles(), role), create(ctx, p.kube.RbacV1().RoleBindings(namespace), binding))
}

// creator is a typed client of one kind.
type creator[T any] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
}

func create[T any](ctx context.Context, client creator[T], object T) error {
	_, err := client.Create(ctx, object, metav1.CreateOptions{})
	return err
}

func (p *plane) createObject(ctx context.Context, object *unstructured.Unstructured) error {
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	if object.GetKind() == "UserQuota" {
		resource.Resource = "userquotas"
	}
	_, err := p.dynamic.Resource(resource).Namespace(object.GetNamespace()).Create(ctx, object, metav1.CreateOptions{})
	return err
}

func (p *plane) createCustom(ctx context.Context, kind string, typed any) error {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		return err
	}
	object := &unstructured.Unstructured{Object: fields}
	object.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
	return p.createObject(ctx, object)
}

// awaitKinds returns once the API server has Gangline's kinds in its cache, which it fills on first use.
func (p *plane) awaitKinds(ctx context.Context) error {
	kinds := []string{"gputopologies", "userquotas", "userusages", "gangqueues", "gangs", "gpureservations", "gpuusages", "trainingjobs"}
	return each(ctx, len(kinds), func(ctx context.Context, i int) error {
		return p.apiserver.await(ctx, func() error {
			w, err := p.dynamic.Resource(v1alpha1.GroupVersion.WithResource(kinds[i])).Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=none"})
			if err == nil {
				w.Stop()
			}
			return err
		})
	})
}

// signIn writes a kubeconfig, named after one of the chart's service accounts, with a token of that account.
func (p *plane) signIn(ctx context.Context, account string) (token string, err error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(24 * 60 * 60))}}
	request, err = p.kube.CoreV1().ServiceAccounts(systemNamespace).CreateToken(ctx, account, request, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return request.Status.Token, p.writeKubeconfig(account+".kubeconfig", request.Status.Token)
}

// startShipped starts one of Gangline's binaries, with the environment that the chart spells out for it.
func (p *plane) startShipped(name string, args ...string) (*process, error) {
	container, err := p.chart.container(name)
	if err != nil {
		return nil, err
	}
	var env []string
	for _, variable := range container.Env {
		env = append(env, variable.Name+"="+variable.Value)
	}
	return startProcess(p.dir, name, filepath.Join(p.bin, name), env, args...)
}

// startController returns once the controller leads, and the webhook and the policies are seen to work.
func (p *plane) startController(ctx context.Context) error {
	container, err := p.chart.container(controllerName)
	if err != nil {
		return err
	}
	if _, err := p.signIn(ctx, controllerName); err != nil {
		return err
	}
	// A restored store has the lease of a controller that is gone.
	leases := p.kube.CoordinationV1().Leases(systemNamespace)
	if err := leases.Delete(ctx, controllerName, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	if err := p.awaitKinds(ctx); err != nil {
		return err
	}
	p.controller, err = p.startShipped(controllerName, append(container.Args,
		"--kubeconfig="+controllerName+".kubeconfig", "--webhook-address="+p.webhookAddress, "--health-address=0", "--metrics-address=0")...)
	if err != nil {
		return err
	}
	return p.controller.await(ctx, func() error {
		if _, err := leases.Get(ctx, controllerName, metav1.GetOptions{}); err != nil {
			return err
		}
		return p.checkAdmission(ctx)
	})
}

// checkAdmission passes if a pod gets its submitter as its owner, and cannot name another where the webhook does not look.
func (p *plane) checkAdmission(ctx context.Context) error {
	dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	trial := gang{name: "trial", user: userName(0), members: 1, gpus: 1}
	pod := trial.pod(trial.name)
	admitted, err := p.as(trial.user).CoreV1().Pods(namespace).Create(ctx, pod, dryRun)
	if err != nil {
		return err
	}
	if owner := admitted.Annotations[v1alpha1.AnnotationOwner]; owner != trial.user {
		return fmt.Errorf("the webhook gave a pod of %s the owner %q", trial.user, owner)
	}
	pod.Annotations = map[string]string{v1alpha1.AnnotationOwner: trial.user}
	if _, err := p.kube.CoreV1().Pods(systemNamespace).Create(ctx, pod, dryRun); err == nil || !strings.Contains(err.Error(), "ValidatingAdmissionPolicy") {
		return errors.Join(errors.New("the admission policies are not in force"), err)
	}
	return nil
}
