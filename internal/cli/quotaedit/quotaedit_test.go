package quotaedit

import (
	"errors"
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
		{"perUser.", "1", "", "not a setting"},
	} {
		var spec v1alpha1.UserQuotaSpec
		err := (&Edit{Changes: []Change{{Field: tc.field, To: tc.typed}}}).Apply(&spec)
		if tc.refusal != "" && (err == nil || !strings.Contains(err.Error(), tc.refusal)) || tc.refusal == "" && (err != nil || Fields(&spec)[tc.field] != tc.want) {
			t.Errorf("%s=%q: got %q, %v", tc.field, tc.typed, Fields(&spec)[tc.field], err)
		}
	}
}

func TestOnlyEditsOfOneSettingCollide(t *testing.T) {
	spec := v1alpha1.UserQuotaSpec{GuaranteedGPUs: new(int32(4)), Users: []string{"a", "b"}}
	other := Edit{Changes: []Change{{"perUser.cpu", "8", new("")}, {"guaranteedGPUs", "4", new("2")}}, AddUsers: []string{"c", " a "}, RemoveUsers: []string{"b"}}
	if err := other.Apply(&spec); err != nil || !cmp.Equal(spec.Users, []string{"a", "c"}) || Fields(&spec)["perUser.cpu"] != "8" {
		t.Fatalf("%v: %+v", err, spec)
	}
	same := Edit{Changes: []Change{{"guaranteedGPUs", "6", new("2")}}}
	if collision, ok := errors.AsType[*Collision](same.Apply(&spec)); !ok || collision.Theirs["guaranteedGPUs"] != "4" {
		t.Errorf("got %v", collision)
	}
}
