// Package scrape serves a component's /metrics to those whom the API server allows to get that path.
// It knows nothing of what the metrics are.
package scrape

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"time"

	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
)

// Nowhere is the address that turns the metrics off.
const Nowhere = "0"

// FlagUsage describes the flag --metrics-address, which every component has.
const FlagUsage = "where /metrics listens, over HTTPS, for tokens that may get that path; 0 for nowhere"

// Any caller can make up tokens, each of which costs a review. These bound what that does to the API server.
const reviewsPerSecond, reviewsAtOnce = 5, 20

// Serve answers scrapes in the background until ctx ends. It has the API server of config review each
// caller's bearer token and rights, and remembers the answers for some minutes.
func Serve(ctx context.Context, address string, config *rest.Config, metrics http.Handler) error {
	if address == Nowhere || address == "" {
		return nil
	}
	guarded, err := guard(config, metrics)
	if err != nil {
		return fmt.Errorf("setting up the authorisation of /metrics: %w", err)
	}
	certificate, err := selfSigned()
	if err != nil {
		return fmt.Errorf("making a certificate for /metrics: %w", err)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("opening --metrics-address: %w", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", guarded)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go func() {
		_ = server.Serve(tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}))
	}()
	return nil
}

func guard(config *rest.Config, metrics http.Handler) (http.Handler, error) {
	config = rest.CopyConfig(config)
	config.RateLimiter, config.QPS, config.Burst = nil, reviewsPerSecond, reviewsAtOnce
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	filter, err := filters.WithAuthenticationAndAuthorization(config, client)
	if err != nil {
		return nil, err
	}
	return filter(klog.Background().WithName("metrics"), metrics)
}

// selfSigned returns a certificate for this process alone. Scrapers reach pods by their IP
// addresses, which no authority in a cluster vouches for.
func selfSigned() (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	certificate, err := certutil.NewSelfSignedCACert(certutil.Config{CommonName: "gangline-metrics"}, key)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.Certificate{Certificate: [][]byte{certificate.Raw}, PrivateKey: key}, nil
}
