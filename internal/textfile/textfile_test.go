package textfile

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

func TestEveryEncodingReadsTheSame(t *testing.T) {
	for name, saved := range map[string]encoding.Encoding{
		"UTF-8":                      unicode.UTF8,
		"UTF-8 with a BOM":           unicode.UTF8BOM,
		"UTF-16":                     unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16, big-endian":         unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		"UTF-16, no BOM":             unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
		"UTF-16, big-endian, no BOM": unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
		"Windows-1252":               charmap.Windows1252,
	} {
		for _, want := range []string{"", "user\nbob\n", "user\nzoë\nzoé\n", "user\nzoë", strings.Repeat("bob\n", 1000) + "zoë\n"} {
			for _, lineEnd := range []string{"\n", "\r\n", "\r", "\r\r\n"} {
				data, err := saved.NewEncoder().String(strings.ReplaceAll(want, "\n", lineEnd))
				if err != nil {
					t.Fatal(err)
				}
				if got, err := Read(strings.NewReader(data), 1); err != nil || got != want {
					t.Errorf("%s with %q: got %.40q, %v; want %.40q", name, lineEnd, got, err, want)
				}
			}
		}
	}
}

func TestWhatIsNotTextIsRefused(t *testing.T) {
	for data, want := range map[string]string{
		strings.Repeat(" ", 1<<20+1): "over the limit of 1 MiB",
		"PK\x03\x04":                 "save the sheet as CSV",
		"\xd0\xcf\x11\xe0":           "save the sheet as CSV",
		"a\x00\n\x00\x2f\x04\n\x00":  "save it as UTF-8",
		"\x1f\x8b\x08":               "unpack it",
	} {
		if _, err := Read(strings.NewReader(data), 1); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.10q: got %v, want %q", data, err, want)
		}
	}
}
