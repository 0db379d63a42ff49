package request

import (
	"strings"
	"testing"
	"time"

	"gangline.dev/gangline/pkg/gang"
)

type annotations = map[string]string

func TestParse(t *testing.T) {
	for name, tc := range map[string]struct {
		given annotations
		want  Options
	}{
		"nothing":           {nil, Options{NVLink: gang.Preferred}},
		"required":          {annotations{"gangline.dev/nvlink": "required"}, Options{NVLink: gang.Required}},
		"case and spaces":   {annotations{"gangline.dev/nvlink": " ANY\t"}, Options{NVLink: gang.Any}},
		"a line's end":      {annotations{"gangline.dev/nvlink": "Required\r\n"}, Options{NVLink: gang.Required}},
		"the default, said": {annotations{"gangline.dev/nvlink": "Preferred"}, Options{}},
		"within a domain":   {annotations{"gangline.dev/within": "NVLink "}, Options{Within: gang.WithinNVLink}},
		"within a node":     {annotations{"gangline.dev/within": "node"}, Options{Within: gang.WithinNode}},
		"within a level":    {annotations{"gangline.dev/within": " Rack"}, Options{Within: "rack"}},
		"segments":          {annotations{"gangline.dev/segment-size": " 8"}, Options{SegmentSize: 8}},
		"segments in racks": {annotations{"gangline.dev/segment-size": "1", "gangline.dev/segment-within": "Rack"}, Options{SegmentSize: 1, SegmentWithin: "rack"}},
		"the smallest gang": {annotations{"gangline.dev/gang-size": " 1 "}, Options{GangSize: 1}},
		"the largest gang":  {annotations{"gangline.dev/gang-size": "32768"}, Options{GangSize: MaxGangSize}},
		"a duration":        {annotations{"gangline.dev/max-runtime": " 1H30M "}, Options{MaxRuntime: 90 * time.Minute}},
		"several": {annotations{"gangline.dev/nvlink": "any", "gangline.dev/gang-size": "4"},
			Options{NVLink: gang.Any, GangSize: 4}},
		"Gangline's own keys": {annotations{"gangline.dev/owner": "a", "gangline.dev/owner-groups": "b", "gangline.dev/gpus": "c", "gangline.dev/placement": "d"},
			Options{}},
		"keys of others": {annotations{"sandbox.gangline.dev/run-for": "1s", "example.com/nvlink": "yes", "gangline.example.com/team": "a"},
			Options{}},
	} {
		if got, err := Parse(tc.given, []string{"rack"}); err != nil || got != tc.want {
			t.Errorf("%s: got %+v and the error %v, want %+v", name, got, err, tc.want)
		}
	}
}

func TestBadValuesAreNamedWithWhatIsAllowed(t *testing.T) {
	for key, tc := range map[string]struct {
		values  []string
		allowed string
	}{
		"gangline.dev/nvlink":         {[]string{"", " ", "true", "require", "required,any"}, "required, preferred or any"},
		"gangline.dev/within":         {[]string{"", "row", "100%d"}, "one of nvlink, node, rack"},
		"gangline.dev/gang-size":      {[]string{"", "0", "-2", "2.5", "two", "32769", "99999999999999999999"}, "a whole number from 1 to 32768, the most pods that a gang may have"},
		"gangline.dev/segment-size":   {[]string{"", "0", "-8", "eight", "8.0", "32769"}, "a whole number from 1 to 32768"},
		"gangline.dev/segment-within": {[]string{"", "row"}, "one of nvlink, node, rack"},
		"gangline.dev/max-runtime":    {[]string{"", "0", "0s", "-1h", "90", "2 days", "9999999999h"}, "such as 90m"},
	} {
		for _, value := range tc.values {
			got, err := Parse(annotations{key: value}, []string{"rack"})
			wantError(t, err, key+` is "`+value+`"`, tc.allowed)
			if got != (Options{}) {
				t.Errorf("%s: %q set %+v", key, value, got)
			}
		}
	}
}

func TestASegmentsScopeNeedsItsSize(t *testing.T) {
	_, err := Parse(annotations{"gangline.dev/segment-within": "rack"}, nil)
	wantError(t, err, "gangline.dev/segment-within needs gangline.dev/segment-size")
}

func TestMisspeltKeysAreNamed(t *testing.T) {
	for _, key := range []string{
		"gangline.dev/nvlnk", "gangline.dev/NVLink", "gangline.dev/gang_size", "gangline.dev/gangsize", "Gangline.dev/nvlink",
		"gangline.io/nvlink", "ganglin.dev/within", "gangline/max-runtime", "gangline.io/gangsize", "gangline.nvlink", "gangline-dev/Gang-Size",
	} {
		_, err := Parse(annotations{key: "1"}, nil)
		wantError(t, err, `"`+key+`" is not known`, "gangline.dev/nvlink", "gangline.dev/max-runtime")
	}
}

func TestOneBadAnnotationHidesNoOther(t *testing.T) {
	got, err := Parse(annotations{"gangline.dev/within": "", "gangline.dev/gang-size": "0", "gangline.dev/nvlink": "required"}, nil)
	// Always the same one, or a waiting pod's message would keep changing.
	wantError(t, err, "gang-size")
	if got.NVLink != gang.Required {
		t.Errorf("got %+v, want the policy to be read", got)
	}
}

func TestAnyLevelPassesWhereLevelsAreNotKnown(t *testing.T) {
	if got, err := Parse(annotations{"gangline.dev/within": "Row"}, nil); err != nil || got.Within != "row" {
		t.Errorf("got %+v and the error %v", got, err)
	}
	_, err := Parse(annotations{"gangline.dev/within": "row"}, []string{})
	wantError(t, err, "one of nvlink, node")
}

func TestAMessageRepeatsLittleOfALongValue(t *testing.T) {
	_, err := Parse(annotations{"gangline.dev/nvlink": "a\n" + strings.Repeat("é", 100_000)}, nil)
	wantError(t, err, `"a\né`, `é..."`)
	if text := err.Error(); len(text) > 300 || strings.Contains(text, "\n") {
		t.Errorf("the message has %d bytes: %.400s", len(text), text)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}
