// Package certs makes and renews the webhooks' certificates. The replicas share a certificate
// authority through a Secret, and each signs a serving certificate of its own with it. Any replica
// may do any step, since the API server lets only one of two racing writes through. The package
// knows nothing of what the webhooks do.
//
// open-policy-agent/cert-controller (v0.16) is not used, because its renewal of the authority has a
// gap. It replaces the authority and the serving certificate in one write of the Secret, and then
// sets caBundle to the new authority alone. Replicas serve from a mounted copy of the Secret, so the
// API server refuses each of them until its kubelet has refreshed that copy, which can take a minute
// or more. Here caBundle holds both authorities, and the old one signs until the new one has long
// been trusted.
package certs

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// minLifetime leaves a renewal a few seconds for each of its steps.
const minLifetime = 10 * time.Second

// Keeper keeps one replica's certificate, the Secret and the webhook configuration's caBundle in step.
type Keeper struct {
	// key names the Secret; the webhook configuration has the same name.
	key      client.ObjectKey
	lifetime time.Duration
	client   client.Client

	serving atomic.Pointer[tls.Certificate]
	// hosts are those of the serving certificate. Only Reconcile, which never runs twice at once, uses them.
	hosts []string
}

// NewKeeper returns a keeper for the Secret and the MutatingWebhookConfiguration of one name.
func NewKeeper(namespace, name string, lifetime time.Duration) (*Keeper, error) {
	if lifetime < minLifetime {
		return nil, fmt.Errorf("the certificate lifetime is %s: use %s or more", lifetime, minLifetime)
	}
	return &Keeper{key: client.ObjectKey{Namespace: namespace, Name: name}, lifetime: lifetime}, nil
}

// AddTo runs the keeper under a manager, leader or not.
func (k *Keeper) AddTo(mgr ctrl.Manager) error {
	k.client = mgr.GetClient()
	one := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: k.key}}
	})
	return ctrl.NewControllerManagedBy(mgr).Named("certificates").
		WithOptions(controller.Options{NeedLeaderElection: new(false)}).
		Watches(&corev1.Secret{}, one).
		Watches(&admissionv1.MutatingWebhookConfiguration{}, one).
		Complete(k)
}

// Certificate is for tls.Config.GetCertificate.
func (k *Keeper) Certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return k.serving.Load(), k.Ready()
}

// Ready returns nil once there is a certificate that the API server has been told to trust.
func (k *Keeper) Ready() error {
	if k.serving.Load() == nil {
		return errors.New("no trusted certificate yet: is the MutatingWebhookConfiguration " + k.key.Name + " installed?")
	}
	return nil
}

// Reconcile takes the next step that is due: renew the authority, publish it, or serve under it.
func (k *Keeper) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	err := k.step(ctx, time.Now())
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		// Another replica was first, and its write wakes us.
		err = nil
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: min(k.lifetime/50, time.Minute)}, nil
}

// step returns after each write, and is called again when the watch shows that write. So a
// certificate is served only once the watch has shown its authority in the bundle.
func (k *Keeper) step(ctx context.Context, now time.Time) error {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: k.key.Namespace, Name: k.key.Name}}
	if err := k.client.Get(ctx, k.key, secret); client.IgnoreNotFound(err) != nil {
		return err
	}
	next, err := renewed(secret.Data, now, k.lifetime)
	if err != nil {
		return err
	}
	if next != nil {
		secret.Data = next
		if secret.ResourceVersion == "" {
			return k.client.Create(ctx, secret)
		}
		return k.client.Update(ctx, secret)
	}

	cas := readAuthorities(secret.Data, now)
	var config admissionv1.MutatingWebhookConfiguration
	if err := k.client.Get(ctx, client.ObjectKey{Name: k.key.Name}, &config); err != nil {
		return err
	}
	bundle := cas.bundle()
	if slices.ContainsFunc(config.Webhooks, func(w admissionv1.MutatingWebhook) bool { return !bytes.Equal(w.ClientConfig.CABundle, bundle) }) {
		for i := range config.Webhooks {
			config.Webhooks[i].ClientConfig.CABundle = bundle
		}
		return k.client.Update(ctx, &config)
	}

	signer, hosts := cas.signer(now), hostsOf(&config)
	if old := k.serving.Load(); old != nil && slices.Equal(hosts, k.hosts) && old.Leaf.CheckSignatureFrom(signer.Leaf) == nil {
		return nil
	}
	serving, err := issue(signer, hosts)
	if err != nil {
		return err
	}
	k.hosts = hosts
	k.serving.Store(serving)
	return nil
}

// hostsOf returns the names under which the API server calls the webhooks.
func hostsOf(config *admissionv1.MutatingWebhookConfiguration) []string {
	var hosts []string
	for _, hook := range config.Webhooks {
		if service := hook.ClientConfig.Service; service != nil {
			hosts = append(hosts, service.Name+"."+service.Namespace+".svc")
		} else if u, err := url.Parse(*hook.ClientConfig.URL); err == nil {
			hosts = append(hosts, u.Hostname())
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}
