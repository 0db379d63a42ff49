// Package admit holds the webhooks. They stamp pods and workloads with their owner, check them at
// submit, and warn of mistakes in a UserQuota or a booking. Their quota verdicts are early advice: the scheduler
// is the authority, and this package knows nothing of how it places pods.
package admit

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"time"

	"gomodules.xyz/jsonpatch/v2"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/claims/claimreader"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/quota"
)

// Settings are the webhooks' flags.
type Settings struct {
	kinds     []kind
	delegates []string
	bypass    bypass
	maxGrace  time.Duration
}

// AddFlags declares the flags that fill s.
func (s *Settings) AddFlags(fs *flag.FlagSet) {
	fs.Func("delegate", "a `user` who may submit in another's name; may be repeated", func(name string) error {
		s.delegates = append(s.delegates, strings.TrimSpace(name))
		return nil
	})
	fs.DurationVar(&s.maxGrace, "max-grace-period", workload.DefaultMaxGrace, "the scheduler's maxGracePeriod: a longer grace period is warned of")
	fs.Func("workload", "a row of the chart's workloads.yaml, as `JSON`; may be repeated", func(row string) error {
		k, err := parseKind(row)
		s.kinds = append(s.kinds, k)
		return err
	})
	s.kinds, s.bypass = []kind{{Kind: "Pod", Resource: "pods"}}, bypassEnforce
	fs.Func("bypass", "what to do with GPU pods that go round Gangline: `enforce` (the default), allow, route or refuse", func(value string) (err error) {
		s.bypass, err = parseBypass(value)
		return err
	})
}

// Books is what the webhooks need to know of the cluster's quotas and GPUs.
type Books interface {
	// Ready returns nil once the others can be believed.
	Ready() error
	Allowances(quota.User) []quota.Allowance
	// Names reports whether a quota names a service account or its namespace.
	Names(quota.User) bool
	PriorityClasses(quota.User) quota.Classes
	TimeLimits(quota.User) quota.TimeLimits
	Floors(quota.User) quota.Floors
	// Holds returns what a pod is charged.
	Holds(types.UID) quota.Resources
	Models() []string
	// LargestGPU is in GiB, and 0 if no GPU is known.
	LargestGPU() int
}

// handler answers for pods and workloads. It is safe for concurrent use.
type handler struct {
	Settings
	books   Books
	live    client.Reader
	rights  *rights
	owners  *stamper
	quotas  *quotaCheck
	classes *classCheck
	sizes   *sizeCheck
}

func newHandler(s Settings, books Books, live client.Reader, rights *rights) *handler {
	return &handler{
		Settings: s, books: books, live: live, rights: rights,
		owners: &stamper{&s, books, live, rights}, quotas: &quotaCheck{s.bypass, books, live}, classes: &classCheck{books: books, live: live},
		sizes: newSizeCheck(s.bypass, live),
	}
}

// AddTo serves the webhooks from a manager.
func AddTo(mgr ctrl.Manager, namespace string, s Settings, books Books) error {
	if len(s.kinds) < 2 {
		return errors.New("no --workload is given: the chart passes one for each kind that is stamped")
	}
	authorization, err := authorizationclient.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	h := newHandler(s, books, mgr.GetAPIReader(), newRights(authorization.SubjectAccessReviews(), clock.RealClock{}))
	granted := &grants{key: client.ObjectKey{Namespace: namespace, Name: "gangline-resizes"}, reader: h.live, writer: mgr.GetClient()}
	for path, answer := range map[string]admission.HandlerFunc{
		"/workloads":        h.Handle,
		"/claims":           h.reviewClaim,
		"/others":           h.reviewOthers,
		"/debug-containers": h.reviewDebugContainers,
		"/resizes":          (&resizer{s.bypass, books, granted}).reviewResize,
		"/podgroups":        h.sizes.reviewPodGroup,
		"/gpureservations":  (&bookingReview{h.live, mgr.GetCache()}).reviewBooking,
		"/userquotas":       (&quotaReview{books, h.live, h.classes}).reviewQuota,
	} {
		mgr.GetWebhookServer().Register(path, &admission.Webhook{Handler: answer})
	}
	return nil
}

// kindOf returns nil for a kind that is not stamped.
func (s *Settings) kindOf(name schema.GroupKind) *kind {
	for i := range s.kinds {
		if k := &s.kinds[i]; k.Group == name.Group && k.Kind == name.Kind {
			return k
		}
	}
	return nil
}

// Handle stamps and checks one pod or workload. The API server may call it twice for one request.
func (h *handler) Handle(ctx context.Context, req admission.Request) admission.Response {
	s, err := h.read(ctx, &req)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	annotations, err := h.ownedAnnotations(ctx, s)
	if _, stamped := accounting.ReadStamp(s.object.meta.Annotations); err != nil && !stamped && s.onlyClaimsOthers() {
		return admission.Allowed("")
	}
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	patches, warnings, err := h.judge(ctx, s, annotations)
	if err != nil {
		return admission.Denied(err.Error())
	}
	if !maps.Equal(annotations, s.object.meta.Annotations) {
		patches = append(patches, jsonpatch.NewOperation("add", "/metadata/annotations", annotations))
	}
	return admission.Patched("", patches...).WithWarnings(warnings...)
}

func (h *handler) ownedAnnotations(ctx context.Context, s *submission) (_ map[string]string, err error) {
	s.capacity, err = h.owners.capacityOf(ctx, s)
	if err != nil {
		return nil, fmt.Errorf("cannot tell who owns %s: %w", s.subject(), err)
	}
	return h.owners.stamped(ctx, s)
}

func (h *handler) read(ctx context.Context, req *admission.Request) (*submission, error) {
	k := h.kindOf(schema.GroupKind{Group: req.Kind.Group, Kind: req.Kind.Kind})
	if k == nil {
		return nil, fmt.Errorf("gangline-controller was not told of the kind %s: it and its webhook configuration must come from one chart", req.Kind.Kind)
	}
	s := &submission{kind: k, namespace: req.Namespace, caller: req.UserInfo, claims: claimreader.New(ctx, h.live)}
	var err error
	s.object, err = k.read(req.Object.Raw)
	if err == nil && req.Operation == admissionv1.Update {
		s.old, err = k.read(req.OldObject.Raw)
	}
	return s, err
}

func parseKind(row string) (kind, error) {
	var k kind
	decoder := json.NewDecoder(strings.NewReader(row))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&k); err != nil {
		return k, err
	}
	if k.Kind == "" || k.Resource == "" {
		return k, errors.New("it needs a kind and a resource")
	}
	return k, nil
}
