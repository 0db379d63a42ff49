package request

import (
	"math"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

func specOf(t *testing.T, text string) *corev1.PodSpec {
	t.Helper()
	spec := &corev1.PodSpec{}
	if err := yaml.UnmarshalStrict([]byte(text), spec); err != nil {
		t.Fatal(err)
	}
	return spec
}

func TestAnAmountPastTheLimitIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		`containers: [{resources: {requests: {cpu: "9e18"}}}]`:                                           "cpu: 9e18, and the limit for one pod is 1M",
		`containers: [{resources: {limits: {nvidia.com/gpu: "4611686018427387904"}}}]`:                   "nvidia.com/gpu: 4611686018427387904,",
		`initContainers: [{resources: {requests: {memory: "1e19"}}}]`:                                    "memory: 10e18,",
		`containers: [{resources: {requests: {ephemeral-storage: "1e999999"}}}, {}]`:                     "ephemeral-storage: 1e999999,",
		`containers: [{resources: {requests: {memory: 40Ti}}}, {resources: {requests: {memory: 40Ti}}}]`: "memory: 80Ti, and the limit for one pod is 64Ti",
		`resources: {requests: {cpu: 2M}}`:                                                               "cpu: 2M,",
		`overhead: {cpu: 2M}`:                                                                            "cpu: 2M,",
	} {
		if err := CheckAmounts(specOf(t, text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
	large := `containers: [{resources: {requests: {cpu: 2k, memory: 32Ti, ephemeral-storage: 200Ti, nvidia.com/gpu: 72}, limits: {cpu: "9e18"}}}]`
	if err := CheckAmounts(specOf(t, large)); err != nil {
		t.Errorf("a pod for the largest of machines: %v", err)
	}
}

func TestGPUsDoNotWrapRound(t *testing.T) {
	const container = `{resources: {limits: {nvidia.com/gpu: "4611686018427387904"}}},`
	for _, containers := range []string{container, strings.Repeat(container, 2), strings.Repeat(container, 4), `{resources: {limits: {nvidia.com/gpu: "1e64"}}}`} {
		if got := GPUs(specOf(t, "containers: ["+containers+"]")); got < 1<<30 || got > 1<<32 {
			t.Errorf("%s come to %d GPUs", containers, got)
		}
	}
}

func TestTheLargestRuntimeCountsAsACentury(t *testing.T) {
	largest := time.Duration(math.MaxInt64).String()
	if o, err := Parse(annotations{v1alpha1.AnnotationMaxRuntime: largest}, nil); err != nil || o.MaxRuntime != 876000*time.Hour {
		t.Errorf("%s is read as %v, %v", largest, o.MaxRuntime, err)
	}
	if _, err := Parse(annotations{v1alpha1.AnnotationMaxRuntime: "9999999h"}, nil); err == nil || !strings.Contains(err.Error(), "up to 876000h") {
		t.Errorf("a run time that no duration holds: %v", err)
	}
}
