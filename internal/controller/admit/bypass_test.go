package admit

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"gangline.dev/gangline/pkg/quota"
)

func TestLimitedOwnersPodsAreHeldToTheQuota(t *testing.T) {
	limited := books{limits: []quota.Allowance{{Kind: quota.PerUser, Name: quota.GPU, Limit: 8000}}}
	gpus := asking("nvidia.com/gpu: 1")
	pod := func(spec string) *unstructured.Unstructured { return manifest("Pod", "", spec) }
	choosing := func(value string) string {
		return "containers: [{name: main, env: [{name: NVIDIA_VISIBLE_DEVICES, " + value + "}]}]"
	}
	check := manifest("Pod", "ownerReferences: [{apiVersion: nvidia.com/v1, kind: ClusterPolicy, name: x, uid: x, controller: true}]", choosing("value: all"))
	const pinning = "/spec/schedulerName /spec/nodeName /spec/affinity /spec/tolerations"
	for name, tc := range map[string]struct {
		call
		verdict, paths string
	}{
		"the default scheduler":    {call{object: pod(gpus), books: limited}, "accepted", "/spec/schedulerName"},
		"a node":                   {call{object: pod(gpus + ", nodeName: a"), books: limited}, "accepted", pinning},
		"a third scheduler":        {call{object: pod(gpus + ", schedulerName: third"), books: limited}, "accepted", "/spec/schedulingGates"},
		"a third one and a node":   {call{object: pod(gpus + ", schedulerName: third, nodeName: a"), books: limited}, "accepted", pinning},
		"a second call":            {call{object: pod(gpus + ", schedulerName: third, schedulingGates: [{name: gangline.dev/quota}]"), books: limited}, "accepted", ""},
		"no limit":                 {call{object: pod(gpus + ", nodeName: a")}, "accepted", ""},
		"a template":               {call{object: manifest("Job", "", template(gpus)), books: limited}, "accepted", ""},
		"limits not yet known":     {call{object: pod(gpus), books: books{loading: errors.New("loading")}}, "refused: try again", ""},
		"all GPUs":                 {call{object: pod(choosing("value: all")), books: limited}, "refused: sets NVIDIA_VISIBLE_DEVICES", ""},
		"GPUs from a ConfigMap":    {call{object: pod(choosing("valueFrom: {configMapKeyRef: {name: a, key: b}}")), books: limited}, "refused: sets NVIDIA_VISIBLE_DEVICES", ""},
		"hidden GPUs":              {call{object: pod(choosing("value: none")), books: limited}, "accepted", ""},
		"all GPUs without a limit": {call{object: pod(choosing("value: all"))}, "accepted", ""},
		"the GPU Operator's check": {call{by: validator, object: check, books: limited}, "accepted", ""},
		"one that only says so":    {call{by: homeMade, object: check, books: limited}, "refused: sets NVIDIA_VISIBLE_DEVICES", ""},
		"all GPUs under allow":     {call{object: pod(choosing("value: all")), books: limited, flags: []string{"--bypass=allow"}}, "accepted", ""},
	} {
		t.Run(name, func(t *testing.T) {
			tc.by = cmp.Or(tc.by, "bob")
			r := submit(t, tc.call)
			expect(t, r, tc.verdict)
			if got := patched(r); got != tc.paths {
				t.Errorf("it patches %q, want %q", got, tc.paths)
			}
		})
	}
}

// laggingBooks show each pod at one CPU, whatever was granted.
type laggingBooks struct{ books }

func (laggingBooks) Holds(types.UID) quota.Resources { return quota.Resources{"cpu": 1000} }

func TestReplicasTogetherGrantNoMoreThanFits(t *testing.T) {
	api := fake.NewClientBuilder().Build()
	shown := laggingBooks{books{limits: []quota.Allowance{{Kind: quota.PerUser, Name: "cpu", Used: 20_000, Limit: 27_000}}}}
	var replicas [2]*resizer
	for i := range replicas {
		replicas[i] = &resizer{books: shown, grants: &grants{key: client.ObjectKey{Namespace: "ns", Name: "resizes"}, reader: api, writer: api}}
	}
	resize := func(i, cpus int) admission.Response {
		sized := func(cpus int) []byte {
			pod := manifest("Pod", "", fmt.Sprintf("schedulerName: gangline, nodeName: a, containers: [{name: main, resources: {requests: {cpu: %d}}}]", cpus))
			pod.SetUID(types.UID(fmt.Sprint(i)))
			return marshal(t, pod)
		}
		var req admissionv1.AdmissionRequest
		req.OldObject.Raw, req.Object.Raw = sized(1), sized(cpus)
		return replicas[i%2].reviewResize(t.Context(), admission.Request{AdmissionRequest: req})
	}
	var granted atomic.Int32
	var all sync.WaitGroup
	for i := range 20 {
		all.Go(func() {
			// The API server may ask twice.
			first, second := resize(i, 3), resize(i, 3)
			switch {
			case first.Allowed && second.Allowed:
				granted.Add(1)
			case first.Allowed || !strings.Contains(second.Result.Message, "26 of 27 CPUs"):
				t.Errorf("pod %d got %v, and then %v", i, first.Result, second.Result)
			}
		})
	}
	all.Wait()
	if granted.Load() != 3 {
		t.Errorf("%d pods got 2 more CPUs, want 3", granted.Load())
	}
}
