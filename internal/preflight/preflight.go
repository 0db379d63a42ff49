// Package preflight finds the faults of an installation for which a client's caches would wait for
// ever: a server that is too old, a missing CRD and a missing permission. The servers check
// themselves with it as they start, and kubectl gangline doctor checks all of them.
package preflight

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// The versions of Kubernetes that Gangline is made for. A kube-scheduler can emulate the three
// releases before its own.
var (
	Oldest = utilversion.MajorMinor(1, 34)
	Newest = utilversion.MajorMinor(1, 37)
)

const (
	requestTimeout = 10 * time.Second
	retryEvery     = 500 * time.Millisecond
	// faultsSettle lets roles and CRDs that were applied a moment ago take effect.
	faultsSettle = 3 * time.Second
	// serverPatience is how long an API server may be away.
	serverPatience = 30 * time.Second
)

// Fault is something wrong with the installation, as against a server that does not answer.
type Fault struct{ Problem, Mend string }

func (f *Fault) Error() string { return f.Problem + ": " + f.Mend }

// Client asks an API server about itself.
type Client struct {
	host string
	api  authorizationclient.AuthorizationV1Interface
}

// New returns a Client that acts as config's user.
func New(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.Timeout, config.QPS = requestTimeout, -1
	config.ContentType, config.AcceptContentTypes = "application/json", "application/json"
	api, err := authorizationclient.NewForConfig(config)
	return &Client{host: config.Host, api: api}, err
}

// Check returns the server's version once a component has all that it needs. It gives up on a Fault
// within seconds, and on a server that does not answer after half a minute.
func Check(ctx context.Context, config *rest.Config, needs Needs) (*utilversion.Version, error) {
	c, err := New(config)
	if err != nil {
		return nil, err
	}
	for began := time.Now(); ; {
		server, err := c.Version(ctx)
		if err == nil {
			err = c.Served(ctx, needs)
		}
		if err == nil {
			err = c.Allowed(ctx, needs, "")
		}
		patience := serverPatience
		if _, isFault := errors.AsType[*Fault](err); isFault {
			patience = faultsSettle
		}
		if err == nil || time.Since(began) > patience {
			return server, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(retryEvery):
		}
	}
}

// CheckIfServed is Check for needs that a component does without where the server lacks them. It reports
// whether the server has them.
func CheckIfServed(ctx context.Context, config *rest.Config, needs Needs) (served bool, err error) {
	c, err := New(config)
	if err != nil {
		return false, err
	}
	if _, lacks := errors.AsType[*Fault](c.Served(ctx, needs)); lacks {
		return false, nil
	}
	_, err = Check(ctx, config, needs)
	return true, err
}

// Version returns the major and minor version that the server behaves as, or a Fault if that is too old.
func (c *Client) Version(ctx context.Context) (*utilversion.Version, error) {
	var info version.Info
	if err := c.get(ctx, "/version", &info); err != nil {
		return nil, err
	}
	// Providers decorate versions, as in v1.34.1-eks-113cf36 and the minor 34+.
	text := info.GitVersion
	if info.EmulationMajor != "" && info.EmulationMinor != "" {
		text = info.EmulationMajor + "." + info.EmulationMinor
	}
	parsed, err := utilversion.ParseGeneric(text)
	if err != nil {
		return nil, fmt.Errorf("the API server at %s gives its version as %q: %w", c.host, text, err)
	}
	server := utilversion.MajorMinor(parsed.Major(), parsed.Minor())
	if server.LessThan(Oldest) {
		return server, &Fault{fmt.Sprintf("the cluster runs Kubernetes %s, and Gangline needs %s or later", server, Oldest), "upgrade the cluster"}
	}
	return server, nil
}

// Served returns a Fault that names each of the resources which the server does not have.
func (c *Client) Served(ctx context.Context, needs Needs) error {
	lists := map[schema.GroupVersion]*metav1.APIResourceList{}
	var crds, builtIn []string
	for _, n := range needs {
		gv := n.Resource.GroupVersion()
		if gv.Group == "" {
			continue
		}
		if lists[gv] == nil {
			lists[gv] = &metav1.APIResourceList{}
			if err := c.get(ctx, "/apis/"+gv.String(), lists[gv]); err != nil && !apierrors.IsNotFound(err) {
				return err
			}
		}
		switch {
		case slices.ContainsFunc(lists[gv].APIResources, func(r metav1.APIResource) bool { return r.Name == n.Resource.Resource }):
		case gv == v1alpha1.GroupVersion || gv == PodGroups.GroupVersion():
			crds = append(crds, n.Resource.GroupResource().String())
		default:
			builtIn = append(builtIn, gv.String())
		}
	}
	switch {
	case slices.Equal(crds, []string{PodGroups.GroupResource().String()}):
		return &Fault{"the cluster has no CRD " + crds[0], "run helm upgrade with podGroupCRD=true, or apply install.yaml again"}
	case len(crds) > 0:
		return &Fault{"the cluster has no CRD " + list(crds), "apply the chart's crds folder with kubectl apply --server-side"}
	case len(builtIn) > 0:
		return &Fault{"the API server does not serve " + list(builtIn), "turn it on again in kube-apiserver's --runtime-config"}
	}
	return nil
}

// Allowed returns a Fault that names each thing which a service account may not do. The account is
// a full user name, or empty for the client's own user.
func (c *Client) Allowed(ctx context.Context, needs Needs, account string) error {
	var asks []authorizationv1.ResourceAttributes
	for _, n := range needs {
		for verb := range strings.FieldsSeq(n.Verbs) {
			asks = append(asks, authorizationv1.ResourceAttributes{
				Verb: verb, Group: n.Resource.Group, Resource: n.Resource.Resource, Subresource: n.Subresource, Namespace: n.Namespace, Name: n.Name,
			})
		}
	}
	refused := make([]string, len(asks))
	var all errgroup.Group
	all.SetLimit(8)
	for i, ask := range asks {
		all.Go(func() error {
			allowed, err := c.review(ctx, &ask, account)
			if !allowed {
				resource := schema.GroupResource{Group: ask.Group, Resource: ask.Resource}.String()
				refused[i] = ask.Verb + " " + strings.TrimSuffix(resource+"/"+ask.Subresource, "/")
			}
			return err
		})
	}
	if err := all.Wait(); err != nil {
		return fmt.Errorf("asking the API server at %s about permissions: %w", c.host, err)
	}
	refused = slices.DeleteFunc(refused, func(s string) bool { return s == "" })
	if len(refused) == 0 {
		return nil
	}
	who := cmp.Or(account, "this service account")
	return &Fault{who + " may not " + list(refused), "restore the chart's roles and bindings with helm upgrade, or apply install.yaml again"}
}

func (c *Client) review(ctx context.Context, ask *authorizationv1.ResourceAttributes, account string) (bool, error) {
	if account == "" {
		answer, err := c.api.SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: ask},
		}, metav1.CreateOptions{})
		return err == nil && answer.Status.Allowed, err
	}
	answer, err := c.api.SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{ResourceAttributes: ask, User: account, Groups: []string{"system:serviceaccounts", "system:authenticated"}},
	}, metav1.CreateOptions{})
	return err == nil && answer.Status.Allowed, err
}

func (c *Client) get(ctx context.Context, path string, into any) error {
	body, err := c.api.RESTClient().Get().AbsPath(path).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, into)
	}
	if err != nil {
		return fmt.Errorf("asking the API server at %s for %s: %w", c.host, path, err)
	}
	return nil
}

func list(items []string) string {
	const shown = 6
	var unique []string
	for _, item := range items {
		if !slices.Contains(unique, item) {
			unique = append(unique, item)
		}
	}
	if more := len(unique) - shown; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(unique[:shown], ", "), more)
	}
	return strings.Join(unique, ", ")
}
