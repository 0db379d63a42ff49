package e2e

import (
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// person returns a view as an editor whose name no other test uses, since GPU-hours outlast a test.
func (c *cluster) person(letter string, groups ...string) *cluster {
	c.t.Helper()
	return c.asEditor(fmt.Sprintf("t%d-user-%s", c.number, letter), groups...)
}

// user returns whom a view acts as.
func (c *cluster) user() string { return c.config.Impersonate.UserName }

// setQuota creates or replaces a UserQuota from its spec in YAML, and waits until the controller has seen it.
func (c *cluster) setQuota(name, spec string, args ...any) *v1alpha1.UserQuota {
	c.t.Helper()
	body, err := yaml.YAMLToJSON(fmt.Appendf(nil, `{apiVersion: gangline.dev/v1alpha1, kind: UserQuota, metadata: {name: %s}, spec: %s}`, name, fmt.Sprintf(spec, args...)))
	c.must(err)
	q := &v1alpha1.UserQuota{ObjectMeta: metav1.ObjectMeta{Name: name}}
	c.must(c.client.Patch(c.ctx, q, client.RawPatch(types.ApplyPatchType, body), client.FieldOwner("test")))
	c.eventually("the controller has seen UserQuota "+name, func() error {
		c.must(c.client.Get(c.ctx, client.ObjectKeyFromObject(q), q))
		if q.Status.ObservedGeneration != q.Generation {
			return fmt.Errorf("it is at generation %d of %d", q.Status.ObservedGeneration, q.Generation)
		}
		return nil
	})
	return q
}

// noHours is the merge patch with which an administrator resets a UserUsage.
const noHours = `{"status": {"gpuSeconds": null}}`

// waitUsage waits until an account's UserUsage passes a check. One that does not exist is empty.
func (c *cluster) waitUsage(account, what string, check func(*v1alpha1.UserUsageStatus) bool) (status v1alpha1.UserUsageStatus) {
	c.t.Helper()
	c.eventually(account+" "+what, func() error {
		var usage v1alpha1.UserUsage
		c.must(client.IgnoreNotFound(c.client.Get(c.ctx, client.ObjectKey{Name: accounting.UsageName(account)}, &usage)))
		status = usage.Status
		if !check(&status) {
			text, _ := yaml.Marshal(status)
			return fmt.Errorf("the usage is:\n%s", text)
		}
		return nil
	})
	return status
}

func (c *cluster) waitHolding(account string, gpus int) v1alpha1.UserUsageStatus {
	c.t.Helper()
	return c.waitUsage(account, fmt.Sprintf("is charged %d GPUs", gpus), func(s *v1alpha1.UserUsageStatus) bool {
		return s.Used.Name(v1alpha1.ResourceGPU, "").Value() == int64(gpus)
	})
}

// heldFor is a pod that holds GPUs at once, with no scheduler's help.
func (c *cluster) heldFor(name, node string, gpus int, options ...podOption) *v1.Pod {
	return c.pod(name, gpus, append(options, boundTo(node))...)
}

type warningList struct{ strings.Builder }

func (w *warningList) HandleWarningHeader(_ int, _, text string) { w.WriteString(text + "\n") }

// submit creates an object, and returns the warnings that kubectl would print.
func (c *cluster) submit(object client.Object, options ...client.CreateOption) (string, error) {
	c.t.Helper()
	var warnings warningList
	config := rest.CopyConfig(c.config)
	config.WarningHandler = &warnings
	api, err := client.New(config, client.Options{Scheme: c.client.Scheme(), Mapper: c.client.RESTMapper()})
	c.must(err)
	err = api.Create(c.ctx, object, options...)
	return warnings.String(), err
}

// accepted submits an object, and wants a warning with all the parts, or none if there are no parts.
func (c *cluster) accepted(object client.Object, parts ...string) {
	c.t.Helper()
	warnings, err := c.submit(object)
	c.must(err)
	c.must(hasParts(warnings, parts...))
	if len(parts) == 0 && warnings != "" {
		c.t.Fatalf("%s got a warning: %s", object.GetName(), warnings)
	}
}

// refused wants an error with all the parts.
func (c *cluster) refused(err error, parts ...string) {
	c.t.Helper()
	if err == nil {
		c.t.Fatalf("it was accepted, want a refusal with %q", parts)
	}
	c.must(hasParts(err.Error(), parts...))
}

func (c *cluster) tryCreate(object client.Object) error { return c.client.Create(c.ctx, object) }

func (c *cluster) tryMerge(object client.Object, patch string) error {
	return c.client.Patch(c.ctx, object, client.RawPatch(types.MergePatchType, []byte(patch)))
}
