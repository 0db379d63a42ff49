package workload

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/pkg/quota"
)

const (
	twoGPUs = "containers: [{name: main, resources: {limits: {nvidia.com/gpu: 2, cpu: 4}}}]"
	spread  = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: %s}]"
)

// podWith returns the pod that a template with this spec makes.
func podWith(spec string) *corev1.Pod {
	p := withSpec(pod(nil, "p"), spec)
	return PodOf(&corev1.PodTemplateSpec{ObjectMeta: p.ObjectMeta, Spec: p.Spec})
}

func TestMemberOf(t *testing.T) {
	p := podWith(twoGPUs)
	p.Annotations = accounting.Stamp(quota.User{Name: "ann"})
	m := MemberOf(p, Member{Gang: Gang{Key: "key"}, Role: "worker", Rank: 3})
	got := fmt.Sprintln(m.ID, m.Gang, m.Role, m.Rank, m.Devices.GPUs(), m.Owner.Name, m.Charge, m.Pod == p)
	if want := "Pod/p key worker 3 2 ann map[cpu:4000 nvidia.com/gpu:2000] true\n"; got != want {
		t.Errorf("got %swant %s", got, want)
	}

	const term = "{topologyKey: zone}"
	for spec, want := range map[string]string{
		"hostname: other":                                    "",
		"nodeSelector: {a: b}":                               "shape ",
		"tolerations: [{operator: Exists}]":                  "shape ",
		"initContainers: [{ports: [{hostPort: 80}]}]":        "shape ",
		"overhead: {cpu: 1}":                                 "shape ",
		"volumes: [{emptyDir: {}}]":                          "",
		"volumes: [{persistentVolumeClaim: {claimName: c}}]": "entangled storage ",
		"resourceClaims: [{name: c}]":                        "",
		fmt.Sprintf(spread, "DoNotSchedule"):                 "shape entangled ",
		fmt.Sprintf(spread, "ScheduleAnyway"):                "shape preferences ",
		"affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [" + term + "]}}":                 "shape entangled ",
		"affinity: {podAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{podAffinityTerm: " + term + "}]}}": "shape preferences ",
	} {
		p := podWith(twoGPUs + ", " + spec)
		other, got := MemberOf(p, Member{}), ""
		for i, holds := range []bool{other.Shape != m.Shape, other.Entangled, HasVolumeClaims(&p.Spec), HasPreferences(&p.Spec)} {
			if holds {
				got += []string{"shape ", "entangled ", "storage ", "preferences "}[i]
			}
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", spec, got, want)
		}
	}
}

func TestPodOfHasTheDefaultsThatChangePlacement(t *testing.T) {
	for spec, want := range map[string]string{
		"containers: [{resources: {limits: {cpu: 2, memory: 8}, requests: {cpu: 1}}}]":              "map[cpu:1000 memory:8] []",
		"initContainers: [{resources: {limits: {cpu: 3}}}]":                                         "map[cpu:3000] []",
		"resources: {limits: {cpu: 4, memory: 8}}, containers: [{resources: {requests: {cpu: 1}}}]": "map[cpu:1000 memory:8] []",
		"containers: [{ports: [{containerPort: 80}]}]":                                              "map[] []",
		"containers: [{ports: [{containerPort: 80}]}], hostNetwork: true":                           "map[] [80]",
	} {
		template := &corev1.PodTemplateSpec{Spec: withSpec(&corev1.Pod{}, spec).Spec}
		before := template.DeepCopy()
		p := PodOf(template)
		if got := fmt.Sprint(accounting.Requests(p), hostPorts(&p.Spec)); got != want {
			t.Errorf("%s: got %s, want %s", spec, got, want)
		}
		if diff := cmp.Diff(before, template); diff != "" {
			t.Errorf("%s: the template was changed:\n%s", spec, diff)
		}
	}
}

func TestPlaceholderKeepsThePlaceAndNotTheStorage(t *testing.T) {
	like := withSpec(pod(nil, "like", "app=a", "@note=b"), twoGPUs+", nodeName: node, volumes: [{name: v}], resourceClaims: [{name: c}]")
	owned := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "theirs", Annotations: accounting.Stamp(quota.User{Name: "ann", Groups: []string{"ml"}})}}
	want := withSpec(&corev1.Pod{ObjectMeta: owned.ObjectMeta}, twoGPUs)
	want.Labels = like.Labels
	if diff := cmp.Diff(want, Placeholder(like, owned)); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestLaterPodsAreAsAdmissionWillMakeThem(t *testing.T) {
	const (
		notReady = "{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}"
		gpuTaint = "{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}"
		near     = "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [%s]}}, "
		limited  = "containers: [{name: main, resources: {limits: {nvidia.com/gpu: 2}}}]"
		made     = "containers: [{name: main, resources: {limits: {nvidia.com/gpu: 2}, requests: {nvidia.com/gpu: 2}}}]"
	)
	for _, tc := range []struct{ name, template, sibling, want string }{
		{"the default tolerations", "", "tolerations: [{key: own}, " + notReady + "], " + twoGPUs, "tolerations: [" + notReady + "], "},
		{"the GPU toleration of a sibling", "", "tolerations: [" + gpuTaint + "], " + twoGPUs, "tolerations: [" + gpuTaint + "], "},
		{"a sibling without GPUs cannot tell", "", "", "tolerations: [" + gpuTaint + "], "},
		{"no volumes", "volumes: [{name: v}], ", twoGPUs, ""},
		{"label keys", fmt.Sprintf(near, "{labelSelector: {}, matchLabelKeys: [app]}, {labelSelector: {}, matchLabelKeys: [unset]}"), twoGPUs,
			fmt.Sprintf(near, "{labelSelector: {matchExpressions: [{key: app, operator: In, values: [a]}]}, matchLabelKeys: [app]}")},
	} {
		t.Run(tc.name, func(t *testing.T) {
			set := object("apps/v1", "StatefulSet", "s", "spec: {replicas: 3, template: {metadata: {labels: {app: a}}, spec: {"+tc.template+limited+"}}}")
			spec, err := describe(t, store{set}, withSpec(pod(set, "s-0", gangSize+"3", "@gangline.dev/owner=ann"), tc.sibling))
			if err != nil || len(spec.Later) != 2 || spec.Later[0].Pod != spec.Later[1].Pod {
				t.Fatalf("want two later members with one pod, got %v, %v", spec.Later, err)
			}
			got := spec.Later[0].Pod
			if diff := cmp.Diff(withSpec(&corev1.Pod{}, tc.want+made).Spec, got.Spec); diff != "" || accounting.Owner(got).Name != "ann" {
				t.Errorf("owner %s, -want +got:\n%s", accounting.Owner(got).Name, diff)
			}
		})
	}
}

func TestLaterPodsOfAnExclusiveJobCopyItsFirstPod(t *testing.T) {
	set := object(jobSetAPI, "JobSet", "js", `metadata: {annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology: rack}},
		spec: {replicatedJobs: [{name: w, replicas: 2, template: {spec: {parallelism: 2, template: $ours}}}]}`)
	job := under(set, batchJob("js-w-0", "parallelism: 2", ""))
	// JobSet's key of a Job is the SHA-1 of "ns/js-w-0".
	first := withSpec(pod(job, "first", jobSetRoleLabel+"=w", jobSetKeyLabel+"=e1ce8df3ababe10058d62b9f7787464fac63a799"),
		"affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: theirs, labelSelector: {}, matchLabelKeys: ["+jobSetKeyLabel+"]}]}}")
	before := first.DeepCopy()
	spec, err := describe(t, store{set, job}, first)
	var got []string
	for _, l := range spec.Later {
		got = append(got, fmt.Sprint(l.Rank, " ", l.Pod.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].TopologyKey))
	}
	if diff := cmp.Diff([]string{"1 theirs", "2 rack", "3 rack"}, got) + cmp.Diff(before, first); diff != "" || err != nil {
		t.Errorf("error %v, -want +got:\n%s", err, diff)
	}
}

func TestDemand(t *testing.T) {
	const room = "status: {allocatable: {pods: 110, cpu: 10}}"
	for _, tc := range []struct{ pod, node, want string }{
		{"", room, "2 "},
		{"", "status: {allocatable: {pods: 1, cpu: 10}}", "1 "},
		{"", "status: {allocatable: {cpu: 10}}", "0 room for no pods"},
		{"", "status: {allocatable: {pods: 110, cpu: 3}}", "0 less than the 4 cpu that one pod asks for"},
		{"initContainers: [{ports: [{hostPort: 80}]}]", room, "1 "},
		{"nodeSelector: {a: b}", room, "0 no match for the node selector a=b"},
		{"nodeSelector: {a: b}", "metadata: {labels: {a: b}}, " + room, "2 "},
		{"affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]}}}",
			room, "0 no match for the pod's node affinity"},
		{"", "spec: {unschedulable: true}, " + room, "0 cordoned"},
		{"tolerations: [{operator: Exists}]", "spec: {unschedulable: true, taints: [{key: a, effect: NoExecute}]}, " + room, "2 "},
		{"", "spec: {taints: [{key: a, value: b, effect: NoSchedule}]}, " + room, "0 untolerated taint a=b:NoSchedule"},
		{"", "spec: {taints: [{key: a, effect: PreferNoSchedule}]}, " + room, "2 "},
	} {
		var node corev1.Node
		if err := yaml.UnmarshalStrict([]byte("{"+tc.node+"}"), &node); err != nil {
			t.Fatal(err)
		}
		p := podWith(twoGPUs + ", " + tc.pod)
		n, why := NewDemand(p, accounting.Requests(p)).Capacity(&node)
		if got := fmt.Sprint(n, " ", why); got != tc.want {
			t.Errorf("{%s} on {%s}: got %q, want %q", tc.pod, tc.node, got, tc.want)
		}
	}

	p, node := podWith(twoGPUs), &corev1.Node{Status: corev1.NodeStatus{Allocatable: accounting.List(quota.Resources{"cpu": 10_000})}}
	for load, want := range map[int64]string{3000: "", 3001: "cpu"} {
		if got := NewDemand(p, accounting.Requests(p)).Lacks(node, quota.Resources{"cpu": 3000}, quota.Resources{"cpu": load}); got != want {
			t.Errorf("beside 3000m and %dm CPUs: got %q, want %q", load, got, want)
		}
	}
}
