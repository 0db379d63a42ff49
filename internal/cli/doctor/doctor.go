// Package doctor examines an installation of Gangline from outside, and says how to mend each fault.
// It changes nothing in the cluster, and prints nothing.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/preflight"
)

// The names of the components' workloads, service accounts and leases.
const (
	scheduler  = "gangline-scheduler"
	controller = "gangline-controller"
	agent      = "gangline-agent"

	defaultNamespace = "gangline-system"
	reinstall        = "run helm upgrade --install, or apply install.yaml again"
	// requestTimeout outlasts a webhook's, so that the API server says which one did not answer.
	requestTimeout = 40 * time.Second
)

// Status is how a check came out.
type Status string

// The statuses. Failed means that jobs are held up, or an upgrade is.
const (
	OK      Status = "ok"
	Warning Status = "warning"
	Failed  Status = "failed"
	// Skipped is for what the caller may not read, or what a failed check has made pointless.
	Skipped Status = "skipped"
)

// Finding is one result. A check may have several.
type Finding struct {
	Check   string `json:"check"`
	Status  Status `json:"status"`
	Message string `json:"message"`
	// Mend says what to do about it.
	Mend string `json:"mend,omitempty"`
}

func fine(format string, args ...any) Finding {
	return Finding{Status: OK, Message: fmt.Sprintf(format, args...)}
}

func failed(message, mend string) Finding {
	return Finding{Status: Failed, Message: message, Mend: mend}
}

func warning(message, mend string) Finding {
	return Finding{Status: Warning, Message: message, Mend: mend}
}

// fromError is the finding of a check that could not be made, or that preflight has failed.
func fromError(err error) Finding {
	if fault, ok := errors.AsType[*preflight.Fault](err); ok {
		return failed(fault.Problem, fault.Mend)
	}
	if apierrors.IsForbidden(err) {
		return Finding{Status: Skipped, Message: err.Error(), Mend: "run this as an administrator"}
	}
	return failed(err.Error(), "")
}

// exam is one run. Its checks go side by side, and change none of its fields.
type exam struct {
	api    client.Client
	server *preflight.Client
	// namespace is Gangline's, and probeIn is where the webhook is tried.
	namespace, probeIn string
	// fleet reads the nodes once.
	fleet func() (*fleet, error)
}

// Examine runs every check. The webhook is tried with dry runs in the namespace probeIn. An error
// means that the cluster could not be examined at all.
func Examine(ctx context.Context, config *rest.Config, probeIn string) ([]Finding, error) {
	e, err := newExam(config, probeIn)
	if err != nil {
		return nil, err
	}
	version, err := e.server.Version(ctx)
	if version == nil {
		return nil, err
	}
	kubernetes := fine("version %s", version)
	if err != nil {
		kubernetes = fromError(err)
	} else if version.GreaterThan(preflight.Newest) {
		kubernetes = warning(fmt.Sprintf("version %s is newer than %s, which this Gangline is made for", version, preflight.Newest),
			"upgrade Gangline: until then it ignores the newer scheduling fields of pods")
	}
	var installed bool
	e.namespace, installed = e.findNamespace(ctx)
	if !installed {
		absent := failed("Gangline is not installed", "run helm install, or apply install.yaml")
		kubernetes.Check, absent.Check = "Kubernetes", "Roles"
		return []Finding{kubernetes, absent}, nil
	}
	e.fleet = sync.OnceValues(func() (*fleet, error) { return e.readSettledFleet(ctx) })

	checks := []struct {
		name string
		run  func(context.Context) ([]Finding, error)
	}{
		{"Kubernetes", func(context.Context) ([]Finding, error) { return []Finding{kubernetes}, nil }},
		{"CRDs", e.checkCRDs},
		{"Roles", e.checkRoles},
		{"Scheduler", e.checkScheduler},
		{"Controller", e.checkController},
		{"Webhook", e.checkWebhook},
		{"Operators", e.checkOperators},
		{"Agents", e.ofFleet((*fleet).faults)},
		{"GPUs", e.ofFleet(func(f *fleet) []Finding { return []Finding{f.capacity()} })},
		{"Conflicts", e.checkConflicts},
		{"Quotas", e.checkQuotas},
		{"Autoscaler", e.checkAutoscaler},
	}
	results := make([][]Finding, len(checks))
	var all sync.WaitGroup
	for i, check := range checks {
		all.Go(func() {
			findings, err := check.run(ctx)
			if err != nil {
				findings = append(findings, fromError(err))
			}
			for j := range findings {
				findings[j].Check = check.name
			}
			results[i] = findings
		})
	}
	all.Wait()
	return slices.Concat(results...), ctx.Err()
}

func newExam(config *rest.Config, probeIn string) (*exam, error) {
	config = rest.CopyConfig(config)
	config.Timeout, config.QPS, config.WarningHandler = requestTimeout, -1, rest.NoWarnings{}
	api, err := view.NewClient(config)
	if err != nil {
		return nil, err
	}
	server, err := preflight.New(config)
	return &exam{api: api, server: server, probeIn: probeIn}, err
}

// findNamespace reads Gangline's namespace off the bindings of its roles. It returns false only if
// neither the bindings nor the webhook exist.
func (e *exam) findNamespace(ctx context.Context) (namespace string, installed bool) {
	for _, name := range []string{scheduler, agent, controller} {
		var binding rbacv1.ClusterRoleBinding
		found, err := e.get(ctx, "", name, &binding)
		if found && len(binding.Subjects) > 0 {
			return cmp.Or(binding.Subjects[0].Namespace, defaultNamespace), true
		}
		installed = installed || found || err != nil
	}
	hasWebhook, err := e.get(ctx, "", controller, &admissionv1.MutatingWebhookConfiguration{})
	return defaultNamespace, installed || hasWebhook || err != nil
}

// get reports whether an object exists.
func (e *exam) get(ctx context.Context, namespace, name string, into client.Object) (bool, error) {
	err := e.api.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, into)
	return err == nil, client.IgnoreNotFound(err)
}

func (e *exam) checkCRDs(ctx context.Context) ([]Finding, error) {
	crds := preflight.CRDs()
	if err := e.server.Served(ctx, crds); err != nil {
		return nil, err
	}
	return []Finding{fine("all %d are served", len(crds))}, nil
}

func (e *exam) checkRoles(ctx context.Context) ([]Finding, error) {
	needs := map[string]preflight.Needs{
		scheduler: slices.Concat(preflight.Scheduler(), preflight.Bookings(), preflight.Lease(e.namespace, scheduler)),
		agent:     preflight.Agent(),
	}
	if on, err := e.controllerIsOn(ctx); err != nil {
		return nil, err
	} else if on {
		needs[controller] = preflight.Controller(e.namespace, controller)
	}
	var findings []Finding
	for _, name := range []string{scheduler, controller, agent} {
		if err := e.server.Allowed(ctx, needs[name], "system:serviceaccount:"+e.namespace+":"+name); err != nil {
			findings = append(findings, fromError(err))
		}
	}
	return orElse(findings, fine("each component may do what it must")), nil
}

func orElse(findings []Finding, otherwise Finding) []Finding {
	if len(findings) == 0 {
		return []Finding{otherwise}
	}
	return findings
}

// some names the first few of a kind, as in "nodes a, b, c and 9 more".
func some(noun string, names []string) string {
	if len(names) > 1 {
		noun += "s"
	}
	return noun + " " + explain.First(5, names)
}
