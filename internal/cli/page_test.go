package cli

import (
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"gangline.dev/gangline/internal/cli/doctor"
)

func TestTablesStayAligned(t *testing.T) {
	var p page
	p.table("  ", [][]string{
		{"USER", "GPUS", "NOTE"},
		{"zoë", "8", ""},
		{"a\tb\nc\fd\ve", "16", "x"},
		{"\x1b[2J\xff", "", "y"},
	}, inkRed, inkPlain, inkGreen)
	want := "  USER       GPUS  NOTE\n" +
		"  zoë        8\n" +
		"  a b c d e  16    x\n" +
		"   [2J\ufffd            y\n"
	if diff := cmp.Diff(want, p.text(false)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	coloured := p.text(true)
	if !strings.Contains(coloured, "\x1b[31m  zoë        8\x1b[0m\n") {
		t.Errorf("the second row is not red: %q", coloured)
	}
	if diff := cmp.Diff(want, regexp.MustCompile("\x1b\\[\\d+m").ReplaceAllString(coloured, "")); diff != "" {
		t.Errorf("colour moves the columns (-want +got):\n%s", diff)
	}
}

func TestParagraphsFoldUnderTheirPrefix(t *testing.T) {
	var p page
	p.paragraph(inkPlain, "  - ", strings.Repeat("seven77\n", 13))
	if diff := cmp.Diff("  -"+strings.Repeat(" seven77", 12)+"\n    seven77\n", p.text(false)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestFindingsHaveTheirMendBelowThem(t *testing.T) {
	var p page
	p.add(inkPlain, findingLines([]doctor.Finding{
		{Check: "Controller", Status: doctor.OK, Message: "it leads"},
		{Check: "Agents", Status: doctor.Failed, Message: "no\ndriver", Mend: "install it"},
	})...)
	want := "ok       Controller  it leads\n" +
		"FAILED   Agents      no driver\n" +
		"                     To mend: install it\n"
	if diff := cmp.Diff(want, p.text(false)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestTablesStayAlignedWithWideCharacters(t *testing.T) {
	var p page
	p.table("", [][]string{{"USER", "GPUS"}, {"研究者", "1"}, {"a🚀", "2"}, {"👩\u200d🔬", "3"}, {"e\u0301", "4"}, {"a\u202eb", "5"}})
	want := "USER    GPUS\n研究者  1\na🚀     2\n👩\u200d🔬      3\ne\u0301       4\na b     5\n"
	if diff := cmp.Diff(want, p.text(false)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestNoFormOfOutputHasControlCharacters(t *testing.T) {
	const name = "a\x1b[2J\u009b2J\x7f\r\ab"
	a := &answer{value: map[string]string{"name": name}}
	a.add(inkPlain, name)
	for _, output := range []format{"", "json", "yaml"} {
		text, err := a.render(output, false)
		if err != nil || strings.ContainsAny(text, "\x1b\u009b\x7f\r\a") {
			t.Errorf("-o %s: got %q, %v", output, text, err)
		}
		var read map[string]string
		if output != "" && (yaml.Unmarshal([]byte(text), &read) != nil || read["name"] != name) {
			t.Errorf("-o %s: %q reads back as %q", output, text, read)
		}
	}
}
