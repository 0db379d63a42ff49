package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

func (c *cluster) cleanUp() {
	c.checkGPUOwners()
	c.checkNoPanic()
	if c.t.Failed() {
		c.explainFailure()
	}
	c.watcher.stop()
	// A component may not start until its configuration is restored, and that cannot be done
	// until the API server is back.
	restoreErr := c.restoreConfigMaps()
	c.must(c.sandbox.Reset(c.ctx))
	if restoreErr != nil {
		c.must(c.restoreConfigMaps())
	}
	c.eventually("the test's objects are gone", func() error { return shared.sweeper.sweep(c.ctx) })
}

func (c *cluster) restoreConfigMaps() error {
	ctx, cancel := context.WithTimeout(c.ctx, waitLimit)
	defer cancel()
	configMaps := c.kube.CoreV1().ConfigMaps(systemNamespace)
	for component, data := range c.configMaps {
		configMap, err := configMaps.Get(ctx, "gangline-"+component, metav1.GetOptions{})
		if err != nil {
			return err
		}
		configMap.Data = data
		if _, err := configMaps.Update(ctx, configMap, metav1.UpdateOptions{}); err != nil {
			return err
		}
		if err := c.sandbox.Do(c.ctx, control.Action{Verb: control.Restart, Component: component}); err != nil {
			return err
		}
	}
	return nil
}

func logFiles(dir string) []string {
	entries, _ := os.ReadDir(filepath.Join(dir, control.LogsDir)) // The sandbox made this folder.
	var paths []string
	for _, entry := range entries {
		paths = append(paths, filepath.Join(dir, control.LogsDir, entry.Name()))
	}
	return paths
}

func fileSizes(dir string) map[string]int64 {
	sizes := map[string]int64{}
	for _, path := range append(logFiles(dir), filepath.Join(dir, control.ContainersFile), filepath.Join(dir, control.StartsFile)) {
		if info, err := os.Stat(path); err == nil {
			sizes[path] = info.Size()
		}
	}
	return sizes
}

// since returns what was appended to a file during this test.
func (c *cluster) since(path string) []byte {
	c.t.Helper()
	data, err := os.ReadFile(path)
	c.must(err)
	return data[c.offsets[path]:]
}

var panicked = regexp.MustCompile(`(?m)(^panic: |^fatal error: |"Observed a panic").*(\n.*){0,20}`)

// checkNoPanic catches a crash that a restart would otherwise hide.
func (c *cluster) checkNoPanic() {
	for path, size := range fileSizes(c.dir) {
		if size == c.offsets[path] {
			continue
		}
		if trace := panicked.Find(c.since(path)); trace != nil {
			c.t.Errorf("%s has a panic:\n%s", filepath.Base(path), trace)
		}
	}
}

func (c *cluster) explainFailure() {
	const mostPods, logLines = 40, 20
	var report strings.Builder
	pods := c.watcher.current()
	fmt.Fprintf(&report, "%d pods:\n", len(pods))
	for _, pod := range pods[:min(len(pods), mostPods)] {
		fmt.Fprintf(&report, "  %s/%s\n", pod.Namespace, summarize(pod))
	}
	for _, path := range logFiles(c.dir) {
		name := strings.TrimSuffix(filepath.Base(path), ".log")
		if tail := c.logTail(name, logLines); tail != "" {
			fmt.Fprintf(&report, "log of %s:\n%s\n", name, tail)
		}
	}
	c.t.Log(report.String())
}

// sweeper deletes the objects that the sandbox did not have at first, however they were made.
type sweeper struct {
	client metadata.Interface
	// kinds lists owners before what they make, so that nothing is made again.
	kinds    []schema.GroupVersionResource
	original sets.Set[string]
}

func newSweeper(ctx context.Context, config *rest.Config) (*sweeper, error) {
	s := &sweeper{client: metadata.NewForConfigOrDie(config), original: sets.New[string]()}
	for _, kind := range []string{
		"cronjobs.v1.batch", "jobs.v1.batch", "deployments.v1.apps", "replicasets.v1.apps", "statefulsets.v1.apps",
		"pods.v1.", "podgroups.v1alpha1.scheduling.x-k8s.io", "nodes.v1.", "persistentvolumes.v1.",
		"resourceclaimtemplates.v1.resource.k8s.io", "resourceclaims.v1.resource.k8s.io",
		"resourceslices.v1.resource.k8s.io", "deviceclasses.v1.resource.k8s.io",
		"storageclasses.v1.storage.k8s.io", "priorityclasses.v1.scheduling.k8s.io", "runtimeclasses.v1.node.k8s.io",
		"clusterrolebindings.v1.rbac.authorization.k8s.io", "clusterroles.v1.rbac.authorization.k8s.io",
		"validatingadmissionpolicybindings.v1.admissionregistration.k8s.io", "validatingadmissionpolicies.v1.admissionregistration.k8s.io",
		"validatingwebhookconfigurations.v1.admissionregistration.k8s.io", "mutatingwebhookconfigurations.v1.admissionregistration.k8s.io",
	} {
		resource, _ := schema.ParseResourceArg(kind)
		s.kinds = append(s.kinds, *resource)
	}
	ours, err := discovery.NewDiscoveryClientForConfigOrDie(config).ServerResourcesForGroupVersion(v1alpha1.GroupVersion.String())
	if err != nil {
		return nil, err
	}
	for _, r := range ours.APIResources {
		if !strings.Contains(r.Name, "/") {
			s.kinds = append(s.kinds, v1alpha1.GroupVersion.WithResource(r.Name))
		}
	}
	s.kinds = append(s.kinds, schema.GroupVersionResource{Version: "v1", Resource: "namespaces"})

	for _, kind := range s.kinds {
		list, err := s.client.Resource(kind).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, object := range list.Items {
			s.original.Insert(kind.Resource + "/" + object.Name)
		}
	}
	return s, nil
}

// sweep succeeds when it finds nothing to delete. Namespaces are left to end in their own time.
func (s *sweeper) sweep(ctx context.Context) error {
	var errs []error
	for _, kind := range s.kinds {
		list, err := s.client.Resource(kind).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		extra := slices.DeleteFunc(list.Items, func(o metav1.PartialObjectMetadata) bool {
			return s.original.Has(kind.Resource+"/"+o.Name) || kind.Resource == "namespaces" && o.DeletionTimestamp != nil
		})
		if len(extra) > 0 {
			errs = append(errs, fmt.Errorf("%d %s were left", len(extra), kind.Resource))
		}
		errs = append(errs, inParallel(len(extra), func(i int) error {
			return client.IgnoreNotFound(s.remove(ctx, kind, &extra[i]))
		}))
	}
	return errors.Join(errs...)
}

func (s *sweeper) remove(ctx context.Context, kind schema.GroupVersionResource, object *metav1.PartialObjectMetadata) error {
	objects := s.client.Resource(kind).Namespace(object.Namespace)
	if kind.Resource == "userusages" {
		// One that has hours would return.
		if _, err := objects.Patch(ctx, object.Name, types.MergePatchType, []byte(`{"status": {"gpuSeconds": null, "history": null}}`), metav1.PatchOptions{}); err != nil {
			return err
		}
	}
	err := objects.Delete(ctx, object.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)), PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
	if err == nil && len(object.Finalizers) > 0 {
		_, err = objects.Patch(ctx, object.Name, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
	}
	return err
}

// inParallel calls f for 0 to n-1, many at a time, and returns the first error.
func inParallel(n int, f func(i int) error) error {
	var all errgroup.Group
	all.SetLimit(32)
	for i := range n {
		all.Go(func() error { return f(i) })
	}
	return all.Wait()
}
