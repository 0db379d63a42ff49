// Package controller assembles gangline-controller from its parts: the webhooks (admit), their
// certificates (certs), the record of usage (books.go), PodGroups' status (podgroup) and clean-up
// (roles), TrainingJobs (trainingjob), and the eviction of pods from GPUs that they were not given
// (ungiven). It holds no rules of its own.
package controller

import (
	"context"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"gangline.dev/gangline/internal/collector"
	"gangline.dev/gangline/internal/controller/admit"
	"gangline.dev/gangline/internal/controller/certs"
	"gangline.dev/gangline/internal/controller/podgroup"
	"gangline.dev/gangline/internal/controller/roles"
	"gangline.dev/gangline/internal/controller/trainingjob"
	"gangline.dev/gangline/internal/controller/ungiven"
	"gangline.dev/gangline/internal/preflight"
	"gangline.dev/gangline/internal/scrape"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// name is that of the lease, the Secret and the webhook configuration.
const name = "gangline-controller"

// memoryTarget is what the chart requests for the controller by default.
const memoryTarget = 128 << 20

// Options are the command's flags.
type Options struct {
	namespace                                     string
	webhookAddress, healthAddress, metricsAddress string
	certificateLifetime                           time.Duration
	admit                                         admit.Settings
	trainingJobs                                  trainingjob.Settings
	ungiven                                       ungiven.Settings
}

// AddFlags declares the flags that fill o.
func (o *Options) AddFlags(fs *flag.FlagSet) {
	fs.StringVar(&o.namespace, "namespace", "gangline-system", "the namespace of the controller's lease and Secret")
	fs.StringVar(&o.webhookAddress, "webhook-address", ":9443", "where the webhooks listen")
	fs.StringVar(&o.healthAddress, "health-address", ":8081", "where /healthz and /readyz listen")
	fs.StringVar(&o.metricsAddress, "metrics-address", scrape.Nowhere, scrape.FlagUsage)
	fs.DurationVar(&o.certificateLifetime, "certificate-lifetime", 365*24*time.Hour, "how long the webhooks' certificate authority lasts; it is renewed after two thirds of that")
	o.admit.AddFlags(fs)
	o.trainingJobs.AddFlags(fs)
	o.ungiven.AddFlags(fs)
}

// Run serves until ctx ends. Every replica answers admission requests; one writes usage.
func Run(ctx context.Context, config *rest.Config, o Options) error {
	host, portText, err := net.SplitHostPort(o.webhookAddress)
	port, portErr := strconv.Atoi(portText)
	if err != nil || portErr != nil || port < 1 {
		return fmt.Errorf("--webhook-address is %q: use HOST:PORT or :PORT", o.webhookAddress)
	}
	keeper, err := certs.NewKeeper(o.namespace, name, o.certificateLifetime)
	if err != nil {
		return err
	}
	if _, err := preflight.Check(ctx, config, preflight.Controller(o.namespace, name)); err != nil {
		return err
	}
	withClaims, err := preflight.CheckIfServed(ctx, config, preflight.ControllerClaims())
	if err != nil {
		return err
	}
	go collector.Pace(ctx, memoryTarget)
	scheme := runtime.NewScheme()
	if err := errors.Join(
		corev1.AddToScheme(scheme), schedulingv1.AddToScheme(scheme), admissionv1.AddToScheme(scheme), resourcev1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme),
	); err != nil {
		return err
	}
	// The roles allow these two kinds by name only.
	named := fields.OneTermEqualSelector("metadata.name", name)
	mgr, err := ctrl.NewManager(config, ctrl.Options{
		Scheme: scheme,
		Cache: cache.Options{
			DefaultTransform: cache.TransformStripManagedFields(),
			ByObject: map[client.Object]cache.ByObject{
				&corev1.Secret{}: {Field: named, Namespaces: map[string]cache.Config{o.namespace: {}}},
				&admissionv1.MutatingWebhookConfiguration{}: {Field: named},
			},
		},
		LeaderElection:                true,
		LeaderElectionID:              name,
		LeaderElectionNamespace:       o.namespace,
		LeaderElectionReleaseOnCancel: true,
		HealthProbeBindAddress:        o.healthAddress,
		// The package scrape serves the manager's metrics.
		Metrics: metricsserver.Options{BindAddress: "0"},
		WebhookServer: webhook.NewServer(webhook.Options{Host: host, Port: port, TLSOpts: []func(*tls.Config){
			func(c *tls.Config) { c.GetCertificate = keeper.Certificate },
		}}),
	})
	if err != nil {
		return err
	}
	if err := keeper.AddTo(mgr); err != nil {
		return err
	}
	books, err := keepBooks(ctx, mgr, o.namespace, withClaims)
	if err != nil {
		return err
	}
	if err := admit.AddTo(mgr, o.namespace, o.admit, books); err != nil {
		return err
	}
	if err := errors.Join(podgroup.AddTo(mgr), trainingjob.AddTo(mgr, o.namespace, o.trainingJobs), roles.AddTo(mgr)); err != nil {
		return err
	}
	if !o.admit.AllowsBypass() {
		if err := ungiven.AddTo(mgr, o.ungiven, books); err != nil {
			return err
		}
	}
	if err := errors.Join(
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("certificate", func(*http.Request) error { return keeper.Ready() }),
		mgr.AddReadyzCheck("usage", func(*http.Request) error { return books.Ready() }),
		mgr.AddReadyzCheck("webhook", mgr.GetWebhookServer().StartedChecker()),
	); err != nil {
		return err
	}
	if err := scrape.Serve(ctx, o.metricsAddress, config, promhttp.HandlerFor(metrics.Registry, promhttp.HandlerOpts{})); err != nil {
		return err
	}
	return mgr.Start(ctx)
}
