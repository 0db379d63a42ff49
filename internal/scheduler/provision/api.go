package provision

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"gangline.dev/gangline/internal/preflight"
)

// API is the cluster, as far as a Buyer needs it. Its lists have only what Gangline made. To make a
// template that exists, or to delete what does not, is no error.
type API interface {
	Requests(context.Context) ([]unstructured.Unstructured, error)
	CreateRequest(context.Context, *unstructured.Unstructured) error
	DeleteRequest(context.Context, types.NamespacedName) error
	Templates(context.Context) ([]types.NamespacedName, error)
	CreateTemplate(context.Context, *corev1.PodTemplate) error
	DeleteTemplate(context.Context, types.NamespacedName) error
}

type server struct {
	requests dynamic.NamespaceableResourceInterface
	kube     kubernetes.Interface
}

var ours = metav1.ListOptions{LabelSelector: managedBy + "=" + manager}

// NewAPI returns an API with clients of its own, each of whose requests ends after a timeout.
func NewAPI(config *rest.Config, timeout time.Duration) (API, error) {
	config = rest.CopyConfig(config)
	config.Timeout = timeout
	untyped, untypedErr := dynamic.NewForConfig(config)
	kube, kubeErr := kubernetes.NewForConfig(config)
	if err := errors.Join(untypedErr, kubeErr); err != nil {
		return nil, err
	}
	return server{untyped.Resource(preflight.ProvisioningRequests), kube}, nil
}

func (s server) Requests(ctx context.Context) ([]unstructured.Unstructured, error) {
	list, err := s.requests.List(ctx, ours)
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

func (s server) CreateRequest(ctx context.Context, r *unstructured.Unstructured) error {
	_, err := s.requests.Namespace(r.GetNamespace()).Create(ctx, r, metav1.CreateOptions{})
	return err
}

func (s server) DeleteRequest(ctx context.Context, id types.NamespacedName) error {
	return unless(apierrors.IsNotFound, s.requests.Namespace(id.Namespace).Delete(ctx, id.Name, metav1.DeleteOptions{}))
}

func (s server) Templates(ctx context.Context) (ids []types.NamespacedName, _ error) {
	list, err := s.kube.CoreV1().PodTemplates(metav1.NamespaceAll).List(ctx, ours)
	if err != nil {
		return nil, err
	}
	for i := range list.Items {
		ids = append(ids, idOf(&list.Items[i]))
	}
	return ids, nil
}

func (s server) CreateTemplate(ctx context.Context, t *corev1.PodTemplate) error {
	_, err := s.kube.CoreV1().PodTemplates(t.Namespace).Create(ctx, t, metav1.CreateOptions{})
	return unless(apierrors.IsAlreadyExists, err)
}

func (s server) DeleteTemplate(ctx context.Context, id types.NamespacedName) error {
	return unless(apierrors.IsNotFound, s.kube.CoreV1().PodTemplates(id.Namespace).Delete(ctx, id.Name, metav1.DeleteOptions{}))
}

func unless(harmless func(error) bool, err error) error {
	if harmless(err) {
		return nil
	}
	return err
}
