package workload

import (
	"strings"
	"testing"
	"time"
)

func TestANumberThatCannotBeOneIsNamed(t *testing.T) {
	limit := func(amount string) string {
		return "template: {spec: {containers: [{resources: {limits: {" + amount + "}}}]}}"
	}
	for spec, want := range map[string]string{
		`parallelism: "2"`:                      `spec.parallelism is "2": use a whole number`,
		`parallelism: 2.5`:                      "spec.parallelism is 2.5",
		`completions: -1`:                       "spec.completions is -1",
		`parallelism: 4294967298`:               "spec.parallelism is 4294967298",
		`replicatedJobs: [{}, {replicas: two}]`: `spec.replicatedJobs[1].replicas is "two"`,
		"workerGroupSpecs: [" + strings.Repeat("{},", 1001) + "]": "the limit is 1000",
		limit("nvidia.com/gpu: 0.5"):                              "limits.nvidia.com/gpu is 0.5: use a whole number",
		limit("memory: 16GB"):                                     `containers[0].resources.limits.memory is "16GB"`,
		limit("cpu: -1"):                                          "limits.cpu is -1",
		limit(`cpu: "1e-999999999"`):                              "limits.cpu is",
		limit(`cpu: 0.5, memory: 1e9, nvidia.com/gpu: "2"`):       "",
		"parallelism: null, template: {metadata: {labels: {size: xl}}, spec: {nodeSelector: {size: xl}}}": "",
	} {
		got := errorText(CheckNumbers(object(batchAPI, "Job", "j", "spec: {"+spec+"}")))
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%.80s: got %q, want %q", spec, got, want)
		}
	}
}

func TestConditionsOfAWorkload(t *testing.T) {
	for body, want := range map[string]Conditions{
		"spec: {suspend: false, activeDeadlineSeconds: 60}": {Runtime: time.Minute},
		"spec: {suspend: true}":                             {SuspendedBy: "spec.suspend"},
		"spec: {runPolicy: {suspend: true}}":                {SuspendedBy: "spec.runPolicy.suspend"},
		"spec: {replicatedJobs: [{template: {metadata: {annotations: {" + jobSetExclusive + ": rack}}}}]}": {Exclusive: true},
	} {
		if got := ConditionsOf(object(batchAPI, "Job", "j", body)); got != want {
			t.Errorf("%s: got %+v, want %+v", body, got, want)
		}
	}
	queued := object(batchAPI, "Job", "j", "spec: {suspend: true}")
	queued.SetLabels(map[string]string{kueueQueueLabel: "main"})
	if got := ConditionsOf(queued); got != (Conditions{UnderKueue: true}) {
		t.Errorf("under Kueue: got %+v", got)
	}
}
