package workload

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

type inFile []*unstructured.Unstructured

func (f inFile) Get(ref Ref) (*unstructured.Unstructured, error) {
	for _, o := range f {
		if o.GetAPIVersion() == ref.APIVersion && o.GetKind() == ref.Kind && o.GetName() == ref.Name {
			return o, nil
		}
	}
	return nil, nil
}

func TestDraftsOfTheExamples(t *testing.T) {
	for file, want := range map[string]string{
		"job.yaml":                            "Job 2 of 2",
		"podgroup.yaml":                       "PodGroup 3 of 3",
		"sweep.yaml":                          "Job 2 of 2, Job 2 of 2",
		"trainingjobs/parameter-servers.yaml": "TrainingJob 4 of 4",
		"workloads/jaxjob.yaml":               "JAXJob 2 of 2",
		"workloads/jobset.yaml":               "JobSet 5 of 5",
		"workloads/label-pair.yaml":           "Job 3 of 3",
		"workloads/leaderworkerset.yaml":      "LeaderWorkerSet 4 of 4",
		"workloads/mpijob.yaml":               "MPIJob 3 of 3",
		"workloads/pytorchjob.yaml":           "PyTorchJob 4 of 4",
		"workloads/rayjob.yaml":               "RayJob 5 of 5",
		"workloads/rayservice.yaml":           "RayService 5 of 5",
		"workloads/schedulinggroup.yaml":      "PodGroup 2 of 2",
		"workloads/statefulset.yaml":          "StatefulSet 4 of 4",
		"workloads/xgboostjob.yaml":           "XGBoostJob 4 of 4",
	} {
		text, err := os.ReadFile(filepath.Join("..", "..", "manifests", "examples", file))
		var objects inFile
		for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(text)); err == nil; {
			o := &unstructured.Unstructured{}
			if err = decoder.Decode(o); err == nil {
				objects = append(objects, o)
			}
		}
		if !errors.Is(err, io.EOF) {
			t.Fatal(file, err)
		}
		drafts, err := Drafts(objects, objects)
		var got []string
		for _, d := range drafts {
			got = append(got, fmt.Sprintf("%s %d of %d", d.Kind, d.Min, len(d.Pods)))
		}
		if err != nil || strings.Join(got, ", ") != want {
			t.Errorf("%s: got %q, %v; want %s", file, got, err, want)
		}
	}
}
