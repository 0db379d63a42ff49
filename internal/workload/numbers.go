package workload

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// mostRoles bounds a JobSet's replicated jobs and a Ray cluster's worker groups.
const mostRoles = 1000

var (
	// countFields are those that the adapters read with number, and that say how many pods there are.
	countFields = []string{
		"parallelism", "completions", "replicas", "minReplicas", "maxReplicas", "size", "numOfHosts", "minAvailable", "minMember", "minCount",
	}
	// textFields hold a user's own keys, which may be spelt like counts.
	textFields = []string{"metadata", "labels", "matchLabels", "selector", "nodeSelector", "clusterSelector", "rayStartParams", "volumes"}
	// hugeExponent matches an amount that takes minutes to parse.
	hugeExponent = regexp.MustCompile(`[eE][-+]?0*[1-9][0-9]{2}`)
)

// CheckNumbers returns an error that names the field if a workload that is still to be submitted has a
// count or an amount that cannot be one. The readers of this package would pass over it, or round it.
func CheckNumbers(o *unstructured.Unstructured) error {
	return checkNumbers("spec", "spec", o.Object["spec"])
}

func checkNumbers(path, name string, value any) error {
	if n, whole := value.(int64); value != nil && slices.Contains(countFields, name) && (!whole || n < 0 || n > math.MaxInt32) {
		return badValue(path, value, fmt.Sprintf("a whole number from 0 to %d, without quotes", math.MaxInt32))
	}
	switch v := value.(type) {
	case []any:
		if len(v) > mostRoles && (name == "replicatedJobs" || name == "workerGroupSpecs") {
			return fmt.Errorf("%s has %d entries, and the limit is %d", path, len(v), mostRoles)
		}
		for i, item := range v {
			if err := checkNumbers(path+"["+strconv.Itoa(i)+"]", "", item); err != nil {
				return err
			}
		}
	case fields:
		check := checkNumbers
		if name == "limits" || name == "requests" || name == "overhead" {
			check = checkAmount
		}
		for _, key := range slices.Sorted(maps.Keys(v)) {
			if slices.Contains(textFields, key) {
				continue
			}
			if err := check(path+"."+key, key, v[key]); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkAmount(path, name string, value any) error {
	if value == nil {
		return nil
	}
	const longest, expected = 64, "an amount that is not negative, such as 2, 500m or 16Gi"
	text := strings.TrimSpace(fmt.Sprint(value))
	if len(text) > longest || hugeExponent.MatchString(text) {
		return badValue(path, value, expected)
	}
	amount, err := resource.ParseQuantity(text)
	if err != nil || amount.Sign() < 0 {
		return badValue(path, value, expected)
	}
	if n := amount.AsApproximateFloat64(); name == v1alpha1.ResourceGPU && n != math.Trunc(n) {
		return badValue(path, value, "a whole number, or ask for part of a GPU with "+v1alpha1.ResourceGPUMemory)
	}
	return nil
}

func badValue(path string, value any, expected string) error {
	// What was read from JSON can be written as JSON.
	text, _ := json.Marshal(value)
	return fmt.Errorf("%s is %.64s: use %s", path, text, expected)
}
