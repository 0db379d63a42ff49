package trainingjob

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// In a job's namespace the controller may create a Secret, and do nothing else with one. So it
// works the tokens out from a key of its own, and has the garbage collector remove a job's Secret.

const (
	// keySecret is in the controller's namespace.
	keySecret = "gangline-master-key"
	keyField  = "key"
	tokenKey  = "token"
)

// key is what all jobs' tokens are made from.
type key []byte

// trainerToken is for a job's pods. A Secret that is made again has the token that they hold.
func (k key) trainerToken(job types.UID) string { return k.derive("trainer", job) }

// keeperToken is the controller's own for a job's master, which is given only its fingerprint.
func (k key) keeperToken(job types.UID) string { return k.derive("keeper", job) }

func (k key) derive(use string, job types.UID) string {
	mac := hmac.New(sha256.New, k)
	_, _ = fmt.Fprintf(mac, "%s %s", use, job) // A hash takes any write.
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

// keys reads the key when it is first needed, and makes it if there is none.
type keys struct {
	client    client.Client
	live      client.Reader
	namespace string

	mu  sync.Mutex // guards key
	key key
}

func (s *keys) get(ctx context.Context) (key, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.key) > 0 {
		return s.key, nil
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: keySecret}}
	err := s.live.Get(ctx, client.ObjectKeyFromObject(secret), secret)
	if apierrors.IsNotFound(err) {
		secret.Immutable, secret.Data = new(true), map[string][]byte{keyField: []byte(rand.Text())}
		err = s.client.Create(ctx, secret)
	}
	if err != nil {
		return nil, fmt.Errorf("the controller's key: %w", err)
	}
	if len(secret.Data[keyField]) == 0 {
		return nil, fmt.Errorf("the controller's Secret %s has no key, and an administrator must delete it", keySecret)
	}
	s.key = secret.Data[keyField]
	return s.key, nil
}

func (j *Job) secret(token string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: j.meta(j.secretName()), Immutable: new(true), Data: map[string][]byte{tokenKey: []byte(token)}}
}

// checkTokenName finds out whether someone else's Secret has the name of the token. It is called
// before the Service is made, so a job that has its Service may take a Secret of that name for its own.
func (r *reconciler) checkTokenName(ctx context.Context, job *Job) *obstacle {
	if job.Spec.Master == nil || job.Status.TokenSecret != "" {
		return nil
	}
	switch err := r.client.Create(ctx, job.secret(""), client.DryRunAll); {
	case apierrors.IsAlreadyExists(err):
		return &obstacle{reasonNameTaken, explain.NameTaken("Secret", job.secretName())}
	case err != nil:
		return &obstacle{reasonCreateFailed, explain.CannotCreate("Secret", job.secretName(), err)}
	}
	return nil
}

// createToken makes the Secret, which belongs to the job's Service and goes with it.
func (r *reconciler) createToken(ctx context.Context, job *Job, k key, service types.UID) *obstacle {
	if job.Spec.Master == nil {
		return nil
	}
	secret := job.secret(k.trainerToken(job.UID))
	secret.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Service", Name: job.Name, UID: service, Controller: new(true)}}
	err := client.IgnoreAlreadyExists(r.client.Create(ctx, secret))
	// A full ResourceQuota refuses even a Secret that exists. If this one does not, lacksToken will tell.
	if err == nil || apierrors.IsForbidden(err) && job.Status.TokenSecret != "" {
		return nil
	}
	return &obstacle{reasonCreateFailed, explain.CannotCreate("Secret", secret.Name, err)}
}

// noteToken records that the Secret's name is the job's for good, once the job has had all its parts.
func (p *plan) noteToken() {
	if p.job.Spec.Master != nil && (p.status.StartTime != nil || meta.IsStatusConditionTrue(p.status.Conditions, v1alpha1.ConditionCreated)) {
		p.status.TokenSecret = p.job.secretName()
	}
}

// lacksToken reports whether a kubelet says that the job's Secret is missing.
func (p *plan) lacksToken() bool {
	for _, pod := range p.pods {
		for _, c := range containerStatuses(pod) {
			if w := c.State.Waiting; active(pod) && w != nil && w.Reason == "CreateContainerConfigError" && strings.Contains(w.Message, p.job.secretName()) {
				return true
			}
		}
	}
	return false
}
