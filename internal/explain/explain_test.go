package explain

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

// noon is given in another zone, since every message tells the time in UTC.
var noon = time.Date(2026, 3, 1, 14, 0, 0, 0, time.FixedZone("", 2*3600))

type message struct{ got, want string }

func check(t *testing.T, messages []message) {
	t.Helper()
	for _, m := range messages {
		if m.got != m.want {
			t.Errorf("\n got: %s\nwant: %s", m.got, m.want)
		}
	}
}

func TestClipCutsBetweenCharacters(t *testing.T) {
	check(t, []message{
		{Clip(strings.Repeat("a", 1024)), strings.Repeat("a", 1024)},
		{Clip(strings.Repeat("a", 1025)), strings.Repeat("a", 1021) + "..."},
		{Clip(strings.Repeat("ë", 513)), strings.Repeat("ë", 510) + "..."},
	})
}

func TestLongDetailsAreCutToOneLine(t *testing.T) {
	got := Retrying("train/bert", "bert-0", "n1", strings.Repeat("é\n", 2000))
	if len(got) > 400 || !utf8.ValidString(got) || strings.Contains(got, "\n") {
		t.Errorf("got %d bytes: %q", len(got), got)
	}
}
