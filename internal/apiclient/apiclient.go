// Package apiclient makes typed clients for Gangline's own kinds. It has no cache, and knows nothing
// of what the objects mean.
package apiclient

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// Client reaches the API group gangline.dev.
type Client struct {
	// REST serves the informers.
	REST rest.Interface

	parameters runtime.ParameterCodec
}

// New returns a client with the address and credentials of base.
func New(base *rest.Config) (*Client, error) {
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config := rest.CopyConfig(base)
	config.APIPath, config.GroupVersion = "/apis", &v1alpha1.GroupVersion
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	return &Client{REST: client, parameters: runtime.NewParameterCodec(scheme)}, err
}

// Gangs returns the client for the records of a namespace, or of all with metav1.NamespaceAll.
func (c *Client) Gangs(namespace string) *gentype.ClientWithList[*v1alpha1.Gang, *v1alpha1.GangList] {
	return gentype.NewClientWithList("gangs", c.REST, c.parameters, namespace,
		func() *v1alpha1.Gang { return &v1alpha1.Gang{} }, func() *v1alpha1.GangList { return &v1alpha1.GangList{} })
}

// GangQueues returns the client for the GangQueue.
func (c *Client) GangQueues() *gentype.ClientWithList[*v1alpha1.GangQueue, *v1alpha1.GangQueueList] {
	return gentype.NewClientWithList("gangqueues", c.REST, c.parameters, metav1.NamespaceNone,
		func() *v1alpha1.GangQueue { return &v1alpha1.GangQueue{} }, func() *v1alpha1.GangQueueList { return &v1alpha1.GangQueueList{} })
}

// UserUsages returns the client for the users' usage.
func (c *Client) UserUsages() *gentype.Client[*v1alpha1.UserUsage] {
	return gentype.NewClient("userusages", c.REST, c.parameters, metav1.NamespaceNone, func() *v1alpha1.UserUsage { return &v1alpha1.UserUsage{} })
}

// UserQuotas returns the client for the quotas.
func (c *Client) UserQuotas() *gentype.Client[*v1alpha1.UserQuota] {
	return gentype.NewClient("userquotas", c.REST, c.parameters, metav1.NamespaceNone, func() *v1alpha1.UserQuota { return &v1alpha1.UserQuota{} })
}

// GPUReservations returns the client for the bookings.
func (c *Client) GPUReservations() *gentype.Client[*v1alpha1.GPUReservation] {
	return gentype.NewClient("gpureservations", c.REST, c.parameters, metav1.NamespaceNone, func() *v1alpha1.GPUReservation { return &v1alpha1.GPUReservation{} })
}

// StatusPatch returns the JSON patch that replaces an object's whole status. The object has one
// writer, so the patch also clears its managed fields, which the API server then stops working out.
func StatusPatch(status any) ([]byte, error) {
	return json.Marshal([]map[string]any{
		{"op": "add", "path": "/status", "value": status},
		{"op": "add", "path": "/metadata/managedFields", "value": []struct{}{{}}},
	})
}

// KeepWithin returns the first items, as many as fit into the bytes that are left, and takes their
// size from those. It keeps an object below the size that the API server accepts.
func KeepWithin[T any](items []T, left *int) []T {
	for i := range items {
		// The API's types always marshal.
		text, _ := json.Marshal(&items[i])
		if len(text) >= *left {
			return items[:i]
		}
		*left -= len(text) + 1
	}
	return items
}
