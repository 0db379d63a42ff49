package admit

import (
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"gangline.dev/gangline/pkg/quota"
)

func (b books) PriorityClasses(quota.User) quota.Classes { return b.classes }

// fillPriorityClasses gives every cluster of these tests its classes, of which normal is the default.
func fillPriorityClasses(list client.ObjectList) {
	classes, ok := list.(*schedulingv1.PriorityClassList)
	if !ok {
		return
	}
	for name, value := range map[string]int32{"low": 1, "normal": 10, "high": 100, "urgent": 1000, "system-node-critical": 2000001000} {
		classes.Items = append(classes.Items, schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Value: value, GlobalDefault: name == "normal"})
	}
}

func TestPriorityAndGracePeriodAtSubmit(t *testing.T) {
	const (
		ours     = "schedulerName: gangline, containers: [{name: a}], "
		foreign  = "containers: [{name: a, resources: {limits: {nvidia.com/gpu: 1}}}], "
		cpuOnly  = "containers: [{name: a}], "
		critical = "priorityClassName: system-node-critical"
	)
	pod := func(spec string) *unstructured.Unstructured { return manifest("Pod", "", spec) }
	job := func(spec string) *unstructured.Unstructured {
		return manifest("Job", "", "template: {spec: {"+spec+"}}")
	}
	listing := func(names ...string) books {
		return books{classes: quota.Classes{Quotas: []string{"team"}, Names: names}}
	}
	limited := books{limits: []quota.Allowance{{Kind: quota.PerUser, Name: quota.GPU, Limit: 8000}}}
	for name, tc := range map[string]struct {
		call
		want string
	}{
		"any class without a quota":        {call{object: pod(ours + "priorityClassName: urgent")}, "accepted"},
		"but the system's":                 {call{object: pod(ours + critical)}, "refused: They may use high, low, normal, urgent, or leave"},
		"which a quota can grant":          {call{object: pod(ours + critical), books: listing("system-node-critical")}, "accepted"},
		"a listed class":                   {call{object: job(ours + "priorityClassName: high"), books: listing("high")}, "accepted"},
		"another, in a template":           {call{object: job(ours + "priorityClassName: urgent"), books: listing("high")}, "refused: UserQuota team does not list it in priorityClasses. They may use high, low, normal,"},
		"an empty list leaves the default": {call{object: pod(ours + "priorityClassName: normal"), books: listing()}, "accepted"},
		"and nothing above it":             {call{object: pod(ours + "priorityClassName: high"), books: listing()}, "refused: They may use low, normal,"},
		"a class that is still to be made": {call{object: job(ours + "priorityClassName: later"), books: listing()}, "accepted"},
		"an edit that keeps the class":     {call{object: job(ours + critical + ", hostname: new"), old: job(ours + critical)}, "warned: may not use"},
		"an edit that brings it":           {call{object: job(ours + critical), old: job(ours + "hostname: old")}, "refused: may not use"},
		"work that does not name Gangline": {call{object: pod(foreign + critical + ", terminationGracePeriodSeconds: 901")}, "accepted"},
		"unless its owner is limited":      {call{object: pod(foreign + critical), books: limited}, "refused: it is the system's"},
		"never a pod without GPUs":         {call{object: pod(cpuOnly + critical), books: limited}, "accepted"},
		"the longest grace period":         {call{object: job(ours + "terminationGracePeriodSeconds: 900")}, "accepted"},
		"a longer one":                     {call{object: job(ours + "terminationGracePeriodSeconds: 901")}, "warned: is 901, but a pod that Gangline preempts gets at most 900"},
		"under another setting":            {call{object: job(ours + "terminationGracePeriodSeconds: 901"), flags: []string{"--max-grace-period=1h"}}, "accepted"},
	} {
		t.Run(name, func(t *testing.T) {
			tc.by = "ann"
			expect(t, submit(t, tc.call), tc.want)
		})
	}
}

func TestQuotaThatListsAnUnknownClassIsWarnedOf(t *testing.T) {
	h := &quotaReview{books{}, stored{}, &classCheck{books: books{}, live: stored{}}}
	object := runtime.RawExtension{Raw: []byte(`{"spec": {"default": true, "priorityClasses": ["high", "hihg"]}}`)}
	r := h.reviewQuota(t.Context(), admission.Request{AdmissionRequest: admissionv1.AdmissionRequest{Object: object}})
	if len(r.Warnings) != 1 || !strings.Contains(r.Warnings[0], `no PriorityClass "hihg"`) {
		t.Errorf("the warnings are %q", r.Warnings)
	}
}
