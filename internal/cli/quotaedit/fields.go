package quotaedit

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// Fields returns a quota's settings as text, by the names that a Change uses: perUser.RESOURCE,
// total.RESOURCE, gpuModels.MODEL, and the JSON name of each other field but users and groups. One that
// is not set is absent.
func Fields(spec *v1alpha1.UserQuotaSpec) map[string]string {
	fields := map[string]string{"default": strconv.FormatBool(spec.Default), "whenExceeded": string(cmp.Or(spec.WhenExceeded, v1alpha1.WhenExceededQueue))}
	for prefix, list := range map[string]corev1.ResourceList{"perUser.": spec.PerUser, "total.": spec.Total} {
		for name := range list {
			fields[prefix+string(name)] = view.Amount(list, string(name))
		}
	}
	for model, gpus := range spec.GPUModels {
		fields["gpuModels."+model] = strconv.Itoa(int(gpus))
	}
	if h := spec.GPUHours; h != nil {
		fields["gpuHours"] = strconv.FormatFloat(h.Limit, 'f', -1, 64) + "/" + strings.ToLower(h.Per)
	}
	for name, gpus := range map[string]*int32{"guaranteedGPUs": spec.GuaranteedGPUs, "totalGuaranteedGPUs": spec.TotalGuaranteedGPUs} {
		if gpus != nil {
			fields[name] = strconv.Itoa(int(*gpus))
		}
	}
	for name, text := range map[string]string{"parent": spec.Parent, "maxRuntime": spec.MaxRuntime, "reclaimIdleAfter": spec.ReclaimIdleAfter} {
		if text != "" {
			fields[name] = text
		}
	}
	if spec.Weight != 0 {
		fields["weight"] = strconv.FormatFloat(spec.Weight, 'f', -1, 64)
	}
	if classes := spec.PriorityClasses; classes != nil {
		fields["priorityClasses"] = cmp.Or(strings.Join(classes, ","), noClasses)
	}
	return fields
}

// set changes one field. An empty value, or "none", removes it.
func set(spec *v1alpha1.UserQuotaSpec, field, value string) (err error) {
	value = strings.TrimSpace(value)
	if strings.EqualFold(value, "none") {
		value = ""
	}
	group, name, _ := strings.Cut(field, ".")
	name = strings.TrimSpace(name)
	switch {
	case group == "perUser" && name != "":
		err = setEntry(&spec.PerUser, corev1.ResourceName(name), value, readLimit(name))
	case group == "total" && name != "":
		err = setEntry(&spec.Total, corev1.ResourceName(name), value, readLimit(name))
	case group == "gpuModels" && name != "":
		err = setEntry(&spec.GPUModels, name, value, readCount)
	case field == "gpuHours":
		err = setOptional(&spec.GPUHours, value, readHours)
	case field == "guaranteedGPUs":
		err = setOptional(&spec.GuaranteedGPUs, value, readCount)
	case field == "totalGuaranteedGPUs":
		err = setOptional(&spec.TotalGuaranteedGPUs, value, readCount)
	case field == "parent":
		err = setPlain(&spec.Parent, value, readParent)
	case field == "weight":
		err = setPlain(&spec.Weight, value, readWeight)
	case field == "maxRuntime":
		err = setPlain(&spec.MaxRuntime, value, readLength)
	case field == "reclaimIdleAfter":
		err = setPlain(&spec.ReclaimIdleAfter, value, readLength)
	case field == "priorityClasses":
		spec.PriorityClasses, err = readClasses(value)
	case field == "default":
		spec.Default, err = strconv.ParseBool(cmp.Or(value, "false"))
		if err != nil {
			err = errors.New("true or false")
		}
	case field == "whenExceeded" && (value == "" || strings.EqualFold(value, "queue")):
		spec.WhenExceeded = v1alpha1.WhenExceededQueue
	case field == "whenExceeded" && strings.EqualFold(value, "reject"):
		spec.WhenExceeded = v1alpha1.WhenExceededReject
	case field == "whenExceeded":
		err = errors.New("Queue or Reject") //nolint:staticcheck // These are the values' names.
	default:
		return &Invalid{field, fmt.Sprintf("%.80q is not a setting of a quota", field)}
	}
	if err != nil {
		return &Invalid{field, fmt.Sprintf("%.80s is %.40q: use %v", field, value, err)}
	}
	return nil
}

func setEntry[M ~map[K]V, K comparable, V any](m *M, key K, value string, read func(string) (V, error)) error {
	if value == "" {
		delete(*m, key)
		return nil
	}
	v, err := read(value)
	if *m == nil {
		*m = M{}
	}
	(*m)[key] = v
	return err
}

func setOptional[V any](field **V, value string, read func(string) (V, error)) error {
	*field = nil
	if value == "" {
		return nil
	}
	v, err := read(value)
	*field = &v
	return err
}

// setPlain is for a field whose zero value means that it is not set.
func setPlain[V any](field *V, value string, read func(string) (V, error)) (err error) {
	var unset V
	*field = unset
	if value != "" {
		*field, err = read(value)
	}
	return err
}

func readParent(name string) (string, error) {
	if checkName(name) != nil {
		return "", errors.New("the name of another quota")
	}
	return name, nil
}

func readWeight(text string) (float64, error) {
	weight, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(weight) || weight < 0.001 || weight > 1e6 {
		return 0, errors.New("a number from 0.001 to a million, such as 3")
	}
	return weight, nil
}

// readLength keeps a length of time as it was typed.
func readLength(text string) (string, error) {
	if d, err := time.ParseDuration(text); err != nil || d < 0 {
		return "", errors.New("hours, minutes or seconds with their unit, such as 90m, or 168h for a week")
	}
	return text, nil
}

// quantityForm leaves out exponents, since one such as 1e999999999 takes very long to parse.
var quantityForm = regexp.MustCompile(`^([0-9.]{1,30}) ?(?:([kKMGTP]i?)B?|(m))?$`)

func readLimit(name string) func(string) (resource.Quantity, error) {
	return func(text string) (resource.Quantity, error) {
		if m := quantityForm.FindStringSubmatch(text); m != nil && strings.Trim(m[1], ".") != "" {
			if q, err := resource.ParseQuantity(m[1] + m[2] + m[3]); err == nil {
				return q, accounting.CheckLimit(name, q)
			}
		}
		return resource.Quantity{}, errors.New("a quantity of zero or more, such as 8, 0.5 or 512Gi")
	}
}

func readCount(text string) (int32, error) {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, errors.New("a whole number of GPUs")
	}
	return int32(n), accounting.CheckLimit(quota.GPU, *resource.NewQuantity(int64(n), resource.DecimalSI))
}

// noClasses is an empty list of priority classes, which allows less than none at all does.
const noClasses = "[]"

func readClasses(text string) (names []string, err error) {
	switch text {
	case "":
		return nil, nil
	case noClasses:
		return []string{}, nil
	}
	for name := range strings.SplitSeq(text, ",") {
		name = strings.TrimSpace(name)
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			return nil, errors.New("names of priority classes with commas between them, or " + noClasses + " for no class")
		}
		names = append(names, name)
	}
	return names, nil
}

func readHours(text string) (v1alpha1.GPUHours, error) {
	amount, period, _ := strings.Cut(strings.ToLower(text), "/")
	limit, err := strconv.ParseFloat(strings.TrimSpace(amount), 64)
	per := map[string]string{"day": "Day", "week": "Week", "month": "Month"}[strings.TrimSpace(period)]
	if err != nil || per == "" || limit < 0 || math.IsNaN(limit) || math.IsInf(limit, 0) {
		return v1alpha1.GPUHours{}, errors.New("hours and a period of day, week or month, such as 500/month")
	}
	return v1alpha1.GPUHours{Limit: limit, Per: per}, nil
}
