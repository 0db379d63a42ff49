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
		"UTF-8":              unicode.UTF8,
		"UTF-8 with a BOM":   unicode.UTF8BOM,
		"UTF-16":             unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16, big-endian": unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		"Windows-1252":       charmap.Windows1252,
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
	for _, data := range []string{"PK\x03\x04\x14\x00", "\x1f\x8b\x08\x00", "a\x00\n\x00"} {
		if _, err := Read(strings.NewReader(data), 1); err == nil || !strings.Contains(err.Error(), "it is not plain text") {
			t.Errorf("%q: got %v", data, err)
		}
	}
}

// endless repeats one byte, and counts how often.
type endless struct {
	of   byte
	read int
}

func (e *endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = e.of
	}
	e.read += len(p)
	return len(p), nil
}

func TestReadingStopsAtTheLimit(t *testing.T) {
	if _, err := Read(strings.NewReader(strings.Repeat("\n", 1<<20)), 1); err != nil {
		t.Errorf("a file of just the limit: %v", err)
	}
	for _, tc := range []struct {
		of                byte
		limitMiB, readMiB int
		want              string
	}{
		{'\n', 1, 1, "it is over the limit of 1 MiB"},
		{0, 100, 64, "one of its lines is over the limit of 64 MiB"},
	} {
		file := &endless{of: tc.of}
		if _, err := Read(file, tc.limitMiB); err == nil || err.Error() != tc.want || file.read>>20 != tc.readMiB {
			t.Errorf("got %v after %d bytes, want %s", err, file.read, tc.want)
		}
	}
}
