package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// stampedKind is a row of the chart's workloads.yaml.
type stampedKind struct {
	Group, Kind string
	Templates   []string
}

func (k stampedKind) isBuiltIn() bool { return !strings.Contains(k.Group, ".") }

func stampedKinds(t *testing.T) []stampedKind {
	t.Helper()
	var kinds []stampedKind
	if err := yaml.Unmarshal([]byte(readRepoFile(t, chartDir, "workloads.yaml")), &kinds); err != nil {
		t.Fatal(err)
	}
	// A TrainingJob is Gangline's whatever it says, and its conditions look at no field.
	kinds = slices.DeleteFunc(kinds, func(k stampedKind) bool { return k.Group == v1alpha1.GroupVersion.Group })
	return append(kinds, stampedKind{Kind: "Pod"})
}

// sample returns an object that asks for GPUs and does not name Gangline. A * in a template's path
// becomes a list or a map.
func (k stampedKind) sample(gpus any, lists bool) tree {
	template := func() tree {
		container := func(name string) []any {
			return []any{tree{"name": name, "image": "trainer", "resources": tree{"limits": tree{v1alpha1.ResourceGPU: gpus}}}}
		}
		spec := tree{"schedulerName": "default-scheduler", "containers": container("main"), "initContainers": container("first")}
		if k.Group == "batch" {
			spec["restartPolicy"] = "Never"
		}
		return tree{"metadata": tree{"labels": tree{"app": "sample"}}, "spec": spec}
	}
	object := tree{"spec": template()["spec"]}
	if k.Kind != "Pod" && len(k.Templates) > 0 {
		object = tree{}
	}
	for _, path := range k.Templates {
		putAt(object, strings.Split(path, "."), template(), lists)
	}
	// These are the least that each needs, and make it create no pod.
	spec := object["spec"].(tree)
	switch {
	case k.Group == "apps":
		spec["selector"] = tree{"matchLabels": tree{"app": "sample"}}
		if k.Kind != "DaemonSet" {
			spec["replicas"] = 0
		}
	case k.Kind == "ReplicationController":
		spec["replicas"] = 0
	case k.Kind == "CronJob":
		spec["schedule"], spec["suspend"] = "@yearly", true
	case k.Kind == "Job":
		spec["suspend"] = true
	}
	return object
}

func putAt(parent tree, steps []string, value any, lists bool) {
	name := steps[0]
	switch {
	case len(steps) == 1:
		parent[name] = value
	case steps[1] == "*" && lists:
		item := tree{}
		parent[name] = []any{item}
		putAt(item, steps[2:], value, lists)
	default:
		if parent[name] == nil {
			parent[name] = tree{}
		}
		putAt(parent[name].(tree), steps[1:], value, lists)
	}
}

// misshapen returns copies of a value in which one part is missing or of another type, by a
// description of that change.
func misshapen(value any) map[string]any {
	all := map[string]any{"=null": nil, "=number": 1, "=text": "1", "=list": []any{value}}
	switch value := value.(type) {
	case tree:
		for key, child := range value {
			without := maps.Clone(value)
			delete(without, key)
			all["."+key+"=missing"] = without
			for change, other := range misshapen(child) {
				with := maps.Clone(value)
				with[key] = other
				all["."+key+change] = with
			}
		}
	case []any:
		all["=map"] = tree{"item": value[0]}
		for change, other := range misshapen(value[0]) {
			all["[0]"+change] = []any{other}
		}
	}
	return all
}

func (k stampedKind) object(namespace string, spec any) *unstructured.Unstructured {
	o := &unstructured.Unstructured{Object: tree{}}
	o.SetGroupVersionKind(schema.GroupVersionKind{Group: k.Group, Version: "v1", Kind: k.Kind})
	o.SetNamespace(namespace)
	o.SetName("sample")
	o.Object["spec"] = spec
	// This makes a copy, with the types that a client expects.
	text, err := json.Marshal(o.Object)
	if err == nil {
		err = o.UnmarshalJSON(text)
	}
	if err != nil {
		panic(err)
	}
	return o
}

// tryShape submits a spec, and compares the outcome with that in a namespace which the webhook skips.
func (c *cluster) tryShape(k stampedKind, spec, sound any) error {
	got, want := k.object(c.ns, spec), k.object(metav1.NamespaceSystem, spec)
	if c.client.Create(c.ctx, want, client.DryRunAll) != nil {
		return nil
	}
	if k.isBuiltIn() {
		return c.client.Create(c.ctx, got, client.DryRunAll)
	}
	got.SetName("")
	got.SetGenerateName("sample-")
	if err := c.client.Create(c.ctx, got); err != nil {
		return err
	}
	if diff := cmp.Diff(want.Object["spec"], got.Object["spec"]); diff != "" {
		return fmt.Errorf("its spec was changed:\n%s", diff)
	}
	// It can be labelled as it is, and it can be corrected.
	got.SetLabels(map[string]string{"team": "vision"})
	if err := c.client.Update(c.ctx, got.DeepCopy(), client.DryRunAll); err != nil {
		return fmt.Errorf("labelling it: %w", err)
	}
	got.Object["spec"] = k.object(c.ns, sound).Object["spec"]
	if err := c.client.Update(c.ctx, got, client.DryRunAll); err != nil {
		return fmt.Errorf("correcting it: %w", err)
	}
	return nil
}

func TestWorkThatDoesNotNameGanglineIsAcceptedInAnyShape(t *testing.T) {
	// These CRDs accept any JSON, and must not outlast the test.
	c, kinds := newOwnCluster(t), stampedKinds(t)
	for _, k := range kinds {
		if !k.isBuiltIn() {
			c.create(crdOf(k.object("", nil).GroupVersionKind()))
		}
	}
	for _, k := range kinds {
		t.Run(k.Kind, func(t *testing.T) {
			c := c.with(t)
			sound := k.sample(1, true)["spec"]
			c.eventually("the kind is served", func() error { return c.client.Create(c.ctx, k.object(c.ns, sound), client.DryRunAll) })

			for _, ask := range []struct {
				gpus    any
				stamped bool
			}{{1, true}, {"1", true}, {0, false}, {"0", false}, {nil, false}} {
				for _, lists := range []bool{true, false} {
					o := k.object(c.ns, k.sample(ask.gpus, lists)["spec"])
					c.must(c.client.Create(c.ctx, o, client.DryRunAll))
					// A kind that keeps its templates elsewhere is always stamped.
					want := ask.stamped || len(k.Templates) == 0 && k.Kind != "Pod"
					if owner := o.GetAnnotations()[v1alpha1.AnnotationOwner]; (owner != "") != want {
						t.Errorf("with %#v GPUs its owner is %q", ask.gpus, owner)
					}
				}
			}

			shapes := misshapen(sound)
			changes := slices.Sorted(maps.Keys(shapes))
			c.must(inParallel(len(changes), func(i int) error {
				if err := c.tryShape(k, shapes[changes[i]], sound); err != nil {
					t.Errorf("spec%s: %.400v", changes[i], err)
				}
				return nil
			}))
		})
	}

	t.Run("an unreadable template that names Gangline is refused", func(t *testing.T) {
		k := stampedKind{Group: "kubeflow.org", Kind: "PyTorchJob"}
		spec := tree{"pytorchReplicaSpecs": tree{"Master": tree{"template": tree{"spec": tree{"schedulerName": "gangline", "containers": "main"}}}}}
		c.with(t).refused(c.tryCreate(k.object(c.ns, spec)), "spec.pytorchReplicaSpecs.*.template is not a pod template")
	})
}
