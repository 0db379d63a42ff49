package view

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/discovery"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// connection is a client that also knows how its API server is doing.
type connection struct {
	client.WithWatch
	clock   clock
	sockets *connrotation.Dialer
	paths   rest.Interface
	// reads counts the times that bytes have come from the server.
	reads atomic.Uint64
}

// NewClient returns a client that knows Kubernetes' kinds and Gangline's, and the cluster's time.
func NewClient(config *rest.Config) (client.WithWatch, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	c := &connection{}
	c.sockets = connrotation.NewDialer(c.dial)
	config = rest.CopyConfig(config)
	config.Dial, config.UserAgent = c.sockets.DialContext, cmp.Or(config.UserAgent, rest.DefaultKubernetesUserAgent())
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return datedTransport{next, &c.clock} })
	web, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	server, err := discovery.NewDiscoveryClientForConfigAndClient(config, web)
	if err != nil {
		return nil, err
	}
	c.paths = server.RESTClient()
	c.WithWatch, err = client.NewWithWatch(config, client.Options{Scheme: scheme, HTTPClient: web})
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Now returns the cluster's time for a client from NewClient, and this machine's for any other.
func Now(api client.Reader) time.Time {
	if c, ok := api.(*connection); ok {
		return c.clock.now()
	}
	return time.Now()
}

// ready reports whether the API server says that it has finished starting.
func (c *connection) ready(ctx context.Context) bool {
	return c.paths.Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error() == nil
}

func (c *connection) dial(ctx context.Context, network, address string) (net.Conn, error) {
	// These are client-go's own settings.
	socket, err := (&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return countedSocket{socket, &c.reads}, nil
}

type countedSocket struct {
	net.Conn
	reads *atomic.Uint64
}

func (s countedSocket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if n > 0 {
		s.reads.Add(1)
	}
	return n, err
}
