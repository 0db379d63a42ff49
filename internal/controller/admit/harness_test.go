package admit

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	"sigs.k8s.io/yaml"

	"gangline.dev/gangline/pkg/quota"
)

// The callers. Any other name is a person in the group ml.
const (
	// trusted may do anything anywhere, and so may the person admin.
	trusted  = "system:serviceaccount:kube-system:job-controller"
	admin    = "admin"
	delegate = "hub"
	operator = "system:serviceaccount:operators:unknown"
)

var apiVersions = map[string]string{
	"Pod": "v1", "Job": "batch/v1", "CronJob": "batch/v1", "Deployment": "apps/v1", "StatefulSet": "apps/v1",
	"PyTorchJob": "kubeflow.org/v1", "RayCluster": "ray.io/v1", "JobSet": "jobset.x-k8s.io/v1alpha2", "LeaderWorkerSet": "leaderworkerset.x-k8s.io/v1",
	"TrainJob": "trainer.kubeflow.org/v1alpha1", "TrainingJob": "gangline.dev/v1alpha1", "PodGroup": "scheduling.x-k8s.io/v1alpha1", "Unknown": "example.com/v1",
}

// manifest makes the object ns/x, whose UID is its kind. Metadata and spec are YAML without the outer braces.
func manifest(kind, metadata, spec string) *unstructured.Unstructured {
	o := &unstructured.Unstructured{}
	text := "{apiVersion: " + apiVersions[kind] + ", kind: " + kind + ", metadata: {namespace: ns, name: x, uid: " + kind + ", " + metadata + "}, spec: {" + spec + "}}"
	if err := yaml.Unmarshal([]byte(text), o); err != nil {
		panic(text + ": " + err.Error())
	}
	return o
}

// books has a cluster of GPUs with 80 GiB, and the same limits for everyone.
type books struct {
	limits  []quota.Allowance
	models  []string
	loading error
	classes quota.Classes
	times   quota.TimeLimits
	floors  quota.Floors
	// named is the one service account that a quota names.
	named string
}

func (b books) Ready() error                            { return b.loading }
func (b books) Allowances(quota.User) []quota.Allowance { return b.limits }
func (b books) Names(u quota.User) bool                 { return u.Name == b.named }
func (books) Holds(types.UID) quota.Resources           { return nil }
func (b books) Models() []string                        { return b.models }
func (books) LargestGPU() int                           { return 80 }

// stored is an API server with one object of each kind, which can only be got.
type stored []*unstructured.Unstructured

func (s stored) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	for _, o := range s {
		if o.GroupVersionKind() == into.GetObjectKind().GroupVersionKind() && key == client.ObjectKeyFromObject(o) {
			text, err := o.MarshalJSON()
			return errors.Join(err, json.Unmarshal(text, into))
		}
	}
	return errors.New("not found")
}

func (stored) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	fillPriorityClasses(list)
	return nil
}

// call is one request to the webhook, and the cluster that it is made in.
type call struct {
	by          string
	object, old *unstructured.Unstructured
	books       books
	stored      stored
	flags       []string
	authorizer  *authorizer
}

// submit answers a call with the chart's own table of kinds.
func submit(t *testing.T, c call) admission.Response {
	t.Helper()
	h, req := prepare(t, c)
	return h.Handle(t.Context(), req)
}

func prepare(t *testing.T, c call) (*handler, admission.Request) {
	t.Helper()
	var rows []map[string]any
	text, err := os.ReadFile("../../../manifests/chart/workloads.yaml")
	if err := errors.Join(err, yaml.Unmarshal(text, &rows)); err != nil {
		t.Fatal(err)
	}
	args := append([]string{"--delegate=" + delegate}, c.flags...)
	for _, row := range rows {
		args = append(args, "--workload="+string(marshal(t, row)))
	}
	settings, flags := &Settings{}, flag.NewFlagSet("", flag.ContinueOnError)
	settings.AddFlags(flags)
	if err := flags.Parse(args); err != nil {
		t.Fatal(err)
	}
	req := admissionv1.AdmissionRequest{
		Operation: admissionv1.Create, Kind: metav1.GroupVersionKind(c.object.GroupVersionKind()), Namespace: "ns",
		UserInfo: authenticationv1.UserInfo{Username: c.by, Groups: []string{"ml"}},
	}
	req.Object.Raw = marshal(t, c.object)
	if c.old != nil {
		req.Operation, req.OldObject.Raw = admissionv1.Update, marshal(t, c.old)
	}
	h := newHandler(*settings, c.books, c.stored, newRights(cmp.Or(c.authorizer, &authorizer{}), clock.RealClock{}))
	return h, admission.Request{AdmissionRequest: req}
}

func marshal(t *testing.T, value any) []byte {
	t.Helper()
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

// expect checks a response against "accepted", "warned: PART" or "refused: PART".
func expect(t *testing.T, r admission.Response, want string) {
	t.Helper()
	verdict, text := "accepted", ""
	if !r.Allowed {
		verdict, text = "refused", r.Result.Message
	} else if len(r.Warnings) > 0 {
		verdict, text = "warned", strings.Join(r.Warnings, "\n")
	}
	if wantVerdict, part, _ := strings.Cut(want, ": "); verdict != wantVerdict || !strings.Contains(text, part) {
		t.Errorf("got %s: %s\nwant %s", verdict, text, want)
	}
}

// patched lists the paths that a response changes, but for the annotations.
func patched(r admission.Response) string {
	var paths []string
	for _, p := range r.Patches {
		paths = append(paths, p.Path)
	}
	return strings.Join(slices.DeleteFunc(paths, func(path string) bool { return path == "/metadata/annotations" }), " ")
}
