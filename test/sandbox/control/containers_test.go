package control

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestReadBehavior(t *testing.T) {
	for _, test := range []struct {
		key, value string
		want       Behavior
		complaint  string
	}{
		{key: "example.com/other", value: "x"},
		{key: AnnotationRunFor, value: " 90S ", want: Behavior{Exits: true, RunFor: 90 * time.Second}},
		{key: AnnotationRunFor, value: "0", want: Behavior{Exits: true}},
		{key: AnnotationExitCode, value: "137", want: Behavior{ExitCode: 137}},
		{key: AnnotationTerminateFor, value: "2m", want: Behavior{TerminateFor: 2 * time.Minute}},
		{key: AnnotationOtherGPUs, value: "0, 3", want: Behavior{OtherGPUs: []int{0, 3}}},
		{key: AnnotationOtherGPUs, value: "all", complaint: "use indexes"},
		{key: AnnotationRunFor, value: "30", complaint: "use a duration"},
		{key: AnnotationRunFor, value: "-1s", complaint: "use a duration"},
		{key: AnnotationExitCode, value: "256", complaint: "from 0 to 255"},
		{key: annotationPrefix + "runfor", value: "1s", complaint: "the sandbox knows " + AnnotationRunFor},
	} {
		got, err := ReadBehavior(map[string]string{test.key: test.value})
		if !reflect.DeepEqual(got, test.want) || (err == nil) != (test.complaint == "") || !strings.Contains(fmt.Sprint(err), test.complaint) {
			t.Errorf("%s: %q gave %+v and %v, want %+v and %q", test.key, test.value, got, err, test.want, test.complaint)
		}
	}
}
