package admit

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"gangline.dev/gangline/pkg/quota"
)

func TestARefusedJobIsToldOfArraysOnlyWhereThatGetsItAccepted(t *testing.T) {
	const advice = `gangline.dev/gang-size: "1"`
	limited := func(used int64, rejects bool) books {
		return books{limits: []quota.Allowance{{Kind: quota.PerUser, Quota: "q", Account: "bob", Name: quota.GPU, Used: used * 1000, Limit: 8000, Reject: rejects}}}
	}
	const (
		ofJob     = "parallelism: %d, %s"
		ofCronJob = "jobTemplate: {spec: {parallelism: %d, %s}}"
	)
	for name, tc := range map[string]struct {
		kind, spec, metadata string
		pods, gpus           int
		books                books
		edit, told           bool
	}{
		"over quota":               {kind: "Job", spec: ofJob, pods: 200, gpus: 1, books: limited(0, false), told: true},
		"too large":                {kind: "Job", spec: ofJob, pods: 40000, gpus: 1, told: true},
		"too large and over quota": {kind: "Job", spec: ofJob, pods: 40000, gpus: 1, books: limited(0, false), told: true},
		"it may not wait":          {kind: "Job", spec: ofJob, pods: 4, gpus: 1, books: limited(6, true), told: true},
		"a CronJob":                {kind: "CronJob", spec: ofCronJob, pods: 200, gpus: 1, books: limited(0, false), told: true},
		"an edit of a CronJob":     {kind: "CronJob", spec: ofCronJob, pods: 200, gpus: 1, books: limited(0, false), edit: true, told: true},

		"one pod is over quota":        {kind: "Job", spec: ofJob, pods: 2, gpus: 16, books: limited(0, false)},
		"too large, and so is one pod": {kind: "Job", spec: ofJob, pods: 40000, gpus: 16, books: limited(0, false)},
		"not even one pod may wait":    {kind: "Job", spec: ofJob, pods: 4, gpus: 1, books: limited(8, true)},
		"an edit of a Job":             {kind: "Job", spec: ofJob, pods: 200, gpus: 1, books: limited(0, false), edit: true},
		"it states its size":           {kind: "Job", spec: ofJob, metadata: `annotations: {gangline.dev/gang-size: "16"}`, pods: 200, gpus: 1, books: limited(0, false)},
		"it names a group": {kind: "Job", spec: ofJob, pods: 200, gpus: 1, books: limited(0, false),
			metadata: `labels: {pod-group.scheduling.sigs.k8s.io/name: x, pod-group.scheduling.sigs.k8s.io/min-available: "200"}`},
		"a PyTorchJob": {kind: "PyTorchJob", spec: "pytorchReplicaSpecs: {Worker: {replicas: %d, %s}}", pods: 200, gpus: 1, books: limited(0, false)},
	} {
		t.Run(name, func(t *testing.T) {
			made := func(pods int, metadata string) *unstructured.Unstructured {
				return manifest(tc.kind, "", fmt.Sprintf(tc.spec, pods, "template: {metadata: {"+metadata+"}, spec: {"+ours(tc.gpus)+"}}"))
			}
			c := call{by: "bob", object: made(tc.pods, tc.metadata), books: tc.books}
			if tc.edit {
				c.old = made(2, tc.metadata)
			}
			r := submit(t, c)
			if r.Allowed || strings.Contains(r.Result.Message, advice) != tc.told {
				t.Fatalf("allowed: %t, with %+v", r.Allowed, r.Result)
			}
			if tc.told {
				c.object = made(tc.pods, "annotations: {"+advice+"}")
				if r := submit(t, c); !r.Allowed {
					t.Errorf("with the advice followed: %s", r.Result.Message)
				}
			}
		})
	}
}
