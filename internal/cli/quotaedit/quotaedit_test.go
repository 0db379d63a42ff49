package quotaedit

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

func TestValuesAreReadAsPeopleTypeThem(t *testing.T) {
	for _, tc := range []struct{ field, typed, want, refusal string }{
		{"perUser.nvidia.com/gpu", " 0.5 ", "0.5", ""},
		{"perUser.memory", "512 GiB", "512Gi", ""},
		{"total.cpu", "1500m", "1.5", ""},
		{"gpuModels.H100", "4", "4", ""},
		{"gpuHours", "12.5 / Week", "12.5/week", ""},
		{"whenExceeded", "reject", "Reject", ""},
		{"guaranteedGPUs", "None", "", ""},
		{"priorityClasses", "high, urgent", "high,urgent", ""},
		{"priorityClasses", "[]", "[]", ""},
		{"priorityClasses", "none", "", ""},
		{"priorityClasses", "high urgent", "", "with commas"},
		{"perUser.cpu", "-1", "", "zero or more"},
		{"perUser.cpu", "1e999999999", "", "zero or more"},
		{"gpuHours", "500", "", "such as 500/month"},
		{"gpuHours", "NaN/day", "", "such as 500/month"},
		{"guaranteedGPUs", "1.5", "", "whole number"},
		{"perUser.nvidia.com/gpu", "8G", "", "below a million"},
		{"total.nvidia.com/gpu", "8Ki", "", "without a unit of memory"},
		{"total.nvidia.com/gpu", "8k", "8000", ""},
		{"perUser.nvidia.com/gpu", "0.0001", "", "three decimals"},
		{"perUser.nvidia.com/gpu", ".", "", "zero or more"},
		{"perUser.cpu", "500M", "", "below a million"},
		{"perUser.memory", "512", "", "with a unit"},
		{"perUser.memory", "512m", "", "with a unit"},
		{"perUser.memory", "99999Pi", "", "below 1Ei"},
		{"perUser.memory", "500G", "500G", ""},
		{"perUser.memory", "0", "0", ""},
		{"perUser.example.com/enclave", "64Mi", "67108864", ""},
		{"gpuModels.H100", "2000000000", "", "below a million"},
		{"parent", " research ", "research", ""},
		{"parent", "Research Lab", "", "the name of another quota"},
		{"weight", "2.50", "2.5", ""},
		{"weight", "0", "", "from 0.001"},
		{"weight", "NaN", "", "from 0.001"},
		{"totalGuaranteedGPUs", "0", "0", ""},
		{"maxRuntime", "1h30m", "1h30m", ""},
		{"maxRuntime", "0s", "0s", ""},
		{"maxRuntime", "7d", "", "168h for a week"},
		{"reclaimIdleAfter", "2", "", "with their unit"},
		{"reclaimIdleAfter", "-2h", "", "with their unit"},
		{"perUser.", "1", "", "not a setting"},
	} {
		var spec v1alpha1.UserQuotaSpec
		err := (&Edit{Changes: []Change{{Field: tc.field, To: tc.typed}}}).Apply(&spec)
		if tc.refusal != "" && (err == nil || !strings.Contains(err.Error(), tc.refusal)) || tc.refusal == "" && (err != nil || Fields(&spec)[tc.field] != tc.want) {
			t.Errorf("%s=%q: got %q, %v", tc.field, tc.typed, Fields(&spec)[tc.field], err)
		}
	}
}

// A field that Fields lacks could not be edited, and a form would not collide with a change to it.
func TestEachFieldOfAQuotaIsEditedByItself(t *testing.T) {
	all := map[string]string{
		"default": "true", "perUser.cpu": "4", "total.cpu": "8", "gpuModels.H100": "2", "gpuHours": "5/day", "guaranteedGPUs": "1",
		"parent": "lab", "weight": "3", "totalGuaranteedGPUs": "16", "maxRuntime": "48h", "reclaimIdleAfter": "2h",
		"priorityClasses": "high", "whenExceeded": "Reject",
	}
	var full v1alpha1.UserQuotaSpec
	edit := Edit{AddUsers: []string{"a"}, AddGroups: []string{"g"}}
	for field, value := range all {
		edit.Changes = append(edit.Changes, Change{field, value})
	}
	if err := edit.Apply(&full); err != nil || !cmp.Equal(Fields(&full), all) {
		t.Fatalf("got %v, %v", Fields(&full), err)
	}
	for field, value := range reflect.ValueOf(full).Fields() {
		if value.IsZero() {
			t.Errorf("no edit sets %s", field.Name)
		}
	}
	for field := range all {
		spec := full.DeepCopy()
		err := (&Edit{Changes: []Change{{field, "none"}}}).Apply(spec)
		changed := differences(all, Fields(spec))
		if _, ok := changed[field]; err != nil || !ok || len(changed) != 1 {
			t.Errorf("removing %s changed %v: %v", field, changed, err)
		}
	}
}

func TestAFormCollidesWithEveryChangeThatItDoesNotShow(t *testing.T) {
	shown := Fields(&v1alpha1.UserQuotaSpec{GuaranteedGPUs: new(int32(2))})
	for name, tc := range map[string]struct {
		theirs, mine []Change
		want         map[string]string
	}{
		"nobody else":       {nil, []Change{{"guaranteedGPUs", "6"}}, nil},
		"the same change":   {[]Change{{"total.cpu", "1.5"}}, []Change{{"total.cpu", "1500m"}}, nil},
		"the same setting":  {[]Change{{"guaranteedGPUs", "4"}}, []Change{{"guaranteedGPUs", "6"}}, map[string]string{"guaranteedGPUs": "4"}},
		"a new setting":     {[]Change{{"gpuModels.H100", "4"}}, []Change{{"guaranteedGPUs", "6"}}, map[string]string{"gpuModels.H100": "4"}},
		"a removed setting": {[]Change{{"guaranteedGPUs", ""}}, []Change{{"total.cpu", "6"}}, map[string]string{"guaranteedGPUs": ""}},
		"an untouched form": {[]Change{{"default", "true"}}, nil, map[string]string{"default": "true"}},
	} {
		spec := v1alpha1.UserQuotaSpec{GuaranteedGPUs: new(int32(2))}
		if err := (&Edit{Changes: tc.theirs, AddUsers: []string{"a"}}).Apply(&spec); err != nil {
			t.Fatal(err)
		}
		err := (&Edit{Changes: tc.mine, Shown: shown}).Apply(&spec)
		collision, collided := errors.AsType[*Collision](err)
		if collided && !cmp.Equal(collision.Theirs, tc.want) || !collided && (err != nil || tc.want != nil) {
			t.Errorf("%s: got %v, want %v", name, err, tc.want)
		}
	}
}

func TestNamesAreEditedOneByOne(t *testing.T) {
	spec := v1alpha1.UserQuotaSpec{Users: []string{"a", "b"}}
	edit := Edit{AddUsers: []string{"c", " a "}, RemoveUsers: []string{"b"}}
	if err := edit.Apply(&spec); err != nil || !cmp.Equal(spec.Users, []string{"a", "c"}) {
		t.Errorf("%v: %q", err, spec.Users)
	}
	if err := (&Edit{AddUsers: []string{"d\ne"}}).Apply(&spec); err == nil {
		t.Errorf("two lines became one user: %q", spec.Users)
	}
}

func TestListsOfNamesAreSplitAsPeoplePasteThem(t *testing.T) {
	for text, want := range map[string][]string{
		"a, b,c,":               {"a", "b", "c"},
		"a\r\nb\tc; d":          {"a", "b", "c", "d"},
		"Build Robot":           {"Build Robot"},
		"cn=ml,ou=groups; a, b": {"cn=ml,ou=groups", "a", "b"},
		" , ":                   {},
	} {
		if got := SplitNames(text); !cmp.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
