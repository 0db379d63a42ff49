package scheduler

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
)

func TestWrongSettingsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		`{"nvlinkWiat": "1m"}`:                              "nvlinkWiat",
		`{"maxEndedRecords": -1}`:                           "maxEndedRecords is -1",
		`{"storageWait": "0s"}`:                             "storageWait is 0s",
		`{"reserveAfter": "-1s"}`:                           "reserveAfter is -1s",
		`{"levels": [{"name": "node", "labels": ["a"]}]}`:   `level "node" needs a name`,
		`{"levels": [{"name": "rack"}]}`:                    "at least one node label",
		`{"levels": [{"name": "rack", "labels": ["a b"]}]}`: `"a b" is not a label key`,
	} {
		if _, err := parseSettings(&runtime.Unknown{Raw: []byte(args)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: the error is %v, want one with %q", args, err, want)
		}
	}
}
