package e2e

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// tree is a part of an unstructured object.
type tree = map[string]any

// subtree returns the map at a dotted path, and makes it if it is missing. A number picks from a list.
func subtree(root tree, path string) tree {
	var at any = root
	for step := range strings.SplitSeq(path, ".") {
		if i, err := strconv.Atoi(step); err == nil {
			at = at.([]any)[i]
			continue
		}
		parent := at.(tree)
		if parent[step] == nil {
			parent[step] = tree{}
		}
		at = parent[step]
	}
	return at.(tree)
}

// copyOf returns a copy of the map at a dotted path.
func copyOf(o *unstructured.Unstructured, path string) tree {
	return subtree(o.DeepCopy().Object, path)
}

func withLabels(object, labels tree) tree {
	maps.Copy(subtree(object, "metadata.labels"), labels)
	return object
}

// crdOf returns a CRD that accepts any content.
func crdOf(kind schema.GroupVersionKind) *unstructured.Unstructured {
	plural := strings.ToLower(kind.Kind) + "s"
	return &unstructured.Unstructured{Object: tree{
		"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": tree{"name": plural + "." + kind.Group},
		"spec": tree{
			"group": kind.Group, "scope": "Namespaced", "names": tree{"kind": kind.Kind, "plural": plural},
			"versions": []any{tree{
				"name": kind.Version, "served": true, "storage": true, "subresources": tree{"status": tree{}},
				"schema": tree{"openAPIV3Schema": tree{"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
			}},
		},
	}}
}

// installKinds creates the CRDs that some objects need. They stay for later tests.
func (c *cluster) installKinds(objects ...*unstructured.Unstructured) {
	c.t.Helper()
	for _, o := range objects {
		if kind := o.GroupVersionKind(); strings.Contains(kind.Group, ".") && !strings.HasSuffix(kind.Group, ".k8s.io") {
			c.must(client.IgnoreAlreadyExists(c.client.Create(c.ctx, crdOf(kind))))
		}
	}
}

// createWorkload creates an object whose operator does not run.
func (c *cluster) createWorkload(o *unstructured.Unstructured) {
	c.t.Helper()
	c.installKinds(o)
	c.createServed(o)
}

// createServed creates an object of a kind that is installed, as soon as the kind and its webhooks answer.
func (c *cluster) createServed(o *unstructured.Unstructured) {
	c.t.Helper()
	o.SetNamespace(c.ns)
	c.eventually(o.GetKind()+" "+o.GetName()+" is accepted", func() error {
		err := c.client.Create(c.ctx, o, client.FieldValidation(metav1.FieldValidationStrict))
		if apierrors.IsInvalid(err) || apierrors.IsAlreadyExists(err) {
			c.t.Fatal(err)
		}
		return err
	})
}

// unrestricted returns a view as a user who may make any kind.
func (c *cluster) unrestricted(user string) *cluster {
	c.t.Helper()
	c.grant("cluster-admin", user)
	view := c.as(user)
	c.eventually(user+" has their role", func() error {
		_, err := view.kube.RbacV1().Roles(c.ns).List(c.ctx, metav1.ListOptions{})
		return err
	})
	return view
}

func (c *cluster) workloadUser(letter string) *cluster {
	c.t.Helper()
	return c.unrestricted(fmt.Sprintf("t%d-user-%s", c.number, letter))
}

// readExample returns the objects of a file in manifests/examples/workloads.
func (c *cluster) readExample(name string) []*unstructured.Unstructured {
	c.t.Helper()
	objects := c.readObjects(repoRoot, "manifests", "examples", "workloads", name+".yaml")
	for _, o := range objects {
		o.SetNamespace(c.ns)
	}
	return objects
}

func (c *cluster) readObjects(path ...string) (objects []*unstructured.Unstructured) {
	c.t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	c.must(err)
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(string(text))); ; {
		o := &unstructured.Unstructured{}
		err := decoder.Decode(o)
		if errors.Is(err, io.EOF) {
			return objects
		}
		c.must(err)
		if len(o.Object) > 0 {
			objects = append(objects, o)
		}
	}
}

// splitPath returns the map that holds the field at a dotted path, and the field's key.
func splitPath(o *unstructured.Unstructured, path string) (parent tree, key string) {
	dot := strings.LastIndex(path, ".")
	return subtree(o.Object, path[:dot]), path[dot+1:]
}

// trySet changes the field at a dotted path.
func (c *cluster) trySet(o *unstructured.Unstructured, path string, value any) error {
	return c.tryEdit(o, func() {
		parent, key := splitPath(o, path)
		parent[key] = value
	})
}

// tryEdit reads an object, lets edit change it, and writes it back.
func (c *cluster) tryEdit(o *unstructured.Unstructured, edit func()) error {
	busy := retry.DefaultRetry
	// Operators write to a job many times as it starts.
	busy.Steps = 100
	return retry.RetryOnConflict(busy, func() error {
		if err := c.client.Get(c.ctx, client.ObjectKeyFromObject(o), o); err != nil {
			return err
		}
		edit()
		return c.client.Update(c.ctx, o)
	})
}
