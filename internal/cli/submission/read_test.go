package submission

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: one}\n"

// endless repeats one byte for ever.
type endless byte

func (e endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(e)
	}
	return len(p), nil
}

func TestInputPastTheLimitIsRefused(t *testing.T) {
	nested := pod + "a0: &a0 [x, x]\n"
	for i := 1; i < 60; i++ {
		nested += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	repeated := pod + "text: &t " + strings.Repeat("x", 1<<20) + "\ncopies: [" + strings.Repeat("*t, ", 5000) + "]\n"
	for name, input := range map[string]io.Reader{
		"zeros": endless(0), "line ends": endless('\n'), "nested aliases": strings.NewReader(nested),
		"a long text, repeated": strings.NewReader(repeated), "an alias inside itself": strings.NewReader(pod + "a: &a [*a]\n"),
	} {
		if _, err := Read(t.Context(), []string{"-"}, input, "ns"); err == nil || !strings.Contains(err.Error(), "over the limit of 16 MiB") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestReadTakesWhatKubectlTakes(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{"a.yaml": pod + "x: &x [1]\nz: *x\n---\n" + pod, "b.yml": pod, "notes.txt": "not an object"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	server := httptest.NewServer(http.FileServer(http.Dir(dir)))
	defer server.Close()
	for name, want := range map[string]int{dir: 3, filepath.Join(dir, "*.yml"): 1, filepath.Join(dir, "a.yaml"): 2, server.URL + "/b.yml": 1, "-": 1} {
		objects, err := Read(t.Context(), []string{name}, strings.NewReader(pod), "ns")
		if err != nil || len(objects) != want || objects[0].GetNamespace() != "ns" {
			t.Errorf("%s: got %v and %v, want %d objects", name, objects, err, want)
		}
	}
	for name, want := range map[string]string{filepath.Join(dir, "c.yaml"): "c.yaml: no such file", server.URL + "/c.yaml": "404"} {
		if _, err := Read(t.Context(), []string{name}, nil, "ns"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
}
