package apiclient

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestListsAreCutToTheirBytes(t *testing.T) {
	items := make([]string, 1000)
	for i := range items {
		items[i] = strings.Repeat("x", i%50)
	}
	left := 2000
	kept := KeepWithin(items, &left)
	text, _ := json.Marshal(kept)
	more, _ := json.Marshal(items[:len(kept)+1])
	if len(text) > 2001 || len(more) <= 2000 || left != 2001-len(text) {
		t.Errorf("%d items take %d bytes and leave %d", len(kept), len(text), left)
	}
}
