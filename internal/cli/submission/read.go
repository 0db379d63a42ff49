// Package submission reads the objects that a user is about to submit, as kubectl would, and checks
// them as the API server would. It sends none of them anywhere, and knows nothing of scheduling.
package submission

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/resource"

	"gangline.dev/gangline/internal/textfile"
)

// maxMiB limits all the files of a submission together. The API server takes 3 MiB for one object.
const maxMiB = 16

// Read takes what kubectl's -f takes: files, folders, patterns, URLs, and "-" for standard input. An
// object without a namespace gets the given one.
func Read(ctx context.Context, names []string, stdin io.Reader, namespace string) (objects []*unstructured.Unstructured, err error) {
	left := maxMiB << 20
	for _, given := range names {
		for _, name := range expand(given) {
			text, err := readText(ctx, name, stdin)
			if err == nil {
				err = takeSize(text, &left)
			}
			if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			infos, err := resource.NewLocalBuilder().Unstructured().Stream(strings.NewReader(text), name).Flatten().Do().Infos()
			if err != nil {
				// The error repeats the whole object.
				return nil, errors.New(shorten(err.Error()))
			}
			for _, info := range infos {
				if o, ok := info.Object.(*unstructured.Unstructured); ok {
					o.SetNamespace(cmp.Or(o.GetNamespace(), namespace))
					objects = append(objects, o)
				}
			}
		}
	}
	return objects, nil
}

func shorten(message string) string {
	const kept = 200
	if runes := []rune(message); len(runes) > 2*kept {
		return string(runes[:kept]) + " ... " + string(runes[len(runes)-kept:])
	}
	return message
}

// expand returns the files of a folder or of a pattern, and else the name itself.
func expand(name string) (files []string) {
	if entries, err := os.ReadDir(name + string(filepath.Separator)); err == nil {
		for _, e := range entries {
			if !e.IsDir() && slices.Contains(resource.FileExtensions, filepath.Ext(e.Name())) {
				files = append(files, filepath.Join(name, e.Name()))
			}
		}
		return files
	}
	if _, err := os.Stat(name); err != nil {
		// A wrong pattern is reported as a file that does not exist.
		files, _ = filepath.Glob(name)
	}
	if len(files) == 0 {
		return []string{name}
	}
	return files
}

func readText(ctx context.Context, name string, stdin io.Reader) (string, error) {
	if name == "-" {
		return textfile.Read(stdin, maxMiB)
	}
	file, err := open(ctx, name)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	return textfile.Read(file, maxMiB)
}

func open(ctx context.Context, name string) (io.ReadCloser, error) {
	if !strings.HasPrefix(name, "http://") && !strings.HasPrefix(name, "https://") {
		file, err := os.Open(name)
		if err != nil {
			return nil, errors.Unwrap(err)
		}
		return file, nil
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, name, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, errors.Join(errors.New("the server answers "+response.Status), response.Body.Close())
	}
	return response.Body, nil
}

// takeSize takes the bytes of a text, and what its YAML aliases stand for, from those that are left.
func takeSize(text string, left *int) error {
	*left -= len(text)
	if *left < 0 {
		return fmt.Errorf("the files are over the limit of %d MiB in all", maxMiB)
	}
	if !strings.Contains(text, "&") || !strings.Contains(text, "*") || json.Valid([]byte(text)) {
		return nil
	}
	// The count stops at the limit, so it takes little time however the aliases are nested.
	var count func(n *yaml.Node, depth int, copied bool)
	count = func(n *yaml.Node, depth int, copied bool) {
		const deepest, perNode = 1000, 8
		if copied {
			*left -= len(n.Value) + perNode
		}
		if depth > deepest {
			*left = -1
		}
		if n.Alias != nil && *left >= 0 {
			count(n.Alias, depth+1, true)
		}
		for i := 0; i < len(n.Content) && *left >= 0; i++ {
			count(n.Content[i], depth+1, copied)
		}
	}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); *left >= 0; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		count(&document, 0, false)
	}
	return fmt.Errorf("with its YAML aliases written out, it is over the limit of %d MiB", maxMiB)
}
