package certs

import (
	"crypto/x509"
	"sync"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

// Three replicas race to create, renew and publish the authority, while the API server connects to each.
func TestRacingReplicasServeOnlyWhatIsTrusted(t *testing.T) {
	const day, name, stepsPerRenewal = 24 * time.Hour, "gangline-controller", 3
	api := fake.NewFakeClient(&admissionv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Webhooks: []admissionv1.MutatingWebhook{{Name: "workloads", ClientConfig: admissionv1.WebhookClientConfig{
			Service: &admissionv1.ServiceReference{Namespace: "system", Name: name},
		}}},
	})
	var replicas []*Keeper
	for range 3 {
		k, err := NewKeeper("system", name, 90*day)
		if err != nil {
			t.Fatal(err)
		}
		k.client = api
		replicas = append(replicas, k)
	}
	// handshake returns the name of the authority that a replica serves under.
	handshake := func(k *Keeper, now time.Time) (string, error) {
		serving, err := k.Certificate(nil)
		if err != nil {
			return "", err
		}
		var config admissionv1.MutatingWebhookConfiguration
		if err := api.Get(t.Context(), client.ObjectKey{Name: name}, &config); err != nil {
			return "", err
		}
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(config.Webhooks[0].ClientConfig.CABundle)
		_, err = serving.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: name + ".system.svc", CurrentTime: now})
		return serving.Leaf.Issuer.CommonName, err
	}

	authorities := map[string]bool{}
	for d := 0; d <= 200; d += 5 {
		now := time.Date(2026, 1, 1+d, 0, 0, 0, 0, time.UTC)
		var all sync.WaitGroup
		for _, k := range replicas {
			all.Go(func() {
				for range stepsPerRenewal {
					if err := k.step(t.Context(), now); err != nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
						t.Errorf("day %d: %v", d, err)
					}
				}
			})
			all.Go(func() {
				for range stepsPerRenewal {
					if k.Ready() != nil {
						continue
					}
					if _, err := handshake(k, now); err != nil {
						t.Errorf("day %d, during the steps: %v", d, err)
					}
				}
			})
		}
		all.Wait()
		for _, k := range replicas {
			authority, err := handshake(k, now)
			if err != nil {
				t.Fatalf("day %d: %v", d, err)
			}
			authorities[authority] = true
		}
	}
	if len(authorities) != 4 {
		t.Errorf("served under %v, want the authorities of days 0, 60, 120 and 180", authorities)
	}
}
