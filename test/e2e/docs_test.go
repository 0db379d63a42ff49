package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// filesBelow returns the files with a suffix at any depth of a folder, by their path in the repository.
func filesBelow(t *testing.T, folder, suffix string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := fs.WalkDir(os.DirFS(repoRoot), folder, func(path string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, suffix) {
			files[path] = readRepoFile(t, path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// manualPages returns the README, the changelog and the pages under docs/, by their path in the repository.
func manualPages(t *testing.T) map[string]string {
	t.Helper()
	pages := filesBelow(t, "docs", ".md")
	for _, path := range []string{"README.md", "CHANGELOG.md"} {
		pages[path] = readRepoFile(t, path)
	}
	return pages
}

var yamlBlock = regexp.MustCompile("(?ms)^ *```yaml\n(.*?)^ *```")

func yamlBlocks(page string) (blocks []string) {
	for _, match := range yamlBlock.FindAllStringSubmatch(page, -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

func chartValues(t *testing.T) (values tree) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(readRepoFile(t, chartDir, "values.yaml")), &values); err != nil {
		t.Fatal(err)
	}
	return values
}

// A block of YAML in the docs is objects, the chart's values, or a part of a pod.
func TestDocsExamplesApply(t *testing.T) {
	c, values := newCluster(t), chartValues(t)
	for path, page := range manualPages(t) {
		for i, block := range yamlBlocks(page) {
			t.Run(fmt.Sprintf("%s#%d", path, i+1), func(t *testing.T) {
				c := c.with(t)
				var first tree
				c.must(yaml.UnmarshalStrict([]byte(block), &first))
				isValues := false
				for key := range first {
					isValues = isValues || values[key] != nil
				}
				switch {
				case first["kind"] != nil:
					c = c.in(c.newNamespace())
					c.apply(block)
					// A quota would bind the other examples.
					_, err := c.run(block, "kubectl", c.clientFlags([]string{"delete", "--wait=false", "-f", "-"})...)
					c.must(err)
				case isValues:
					needHelm(t)
					_, err := c.tryHelm(block, "template", chartDir, "--kube-version", "1.34.0", "-f", "-")
					c.must(err)
				default:
					c.in(c.newNamespace()).apply(podAround(t, first))
				}
			})
		}
	}
}

// podAround completes a part of a pod, of its spec or of a container. kubectl refuses any other field.
func podAround(t *testing.T, part tree) string {
	t.Helper()
	container := tree{"name": "main", "image": "trainer:1"}
	spec, metadata := tree{"schedulerName": "gangline", "containers": []any{container}}, tree{"name": "example"}
	for key, value := range part {
		switch key {
		case "resources", "env":
			container[key] = value
		case "annotations", "labels":
			metadata[key] = value
		default:
			spec[key] = value
		}
	}
	text, err := yaml.Marshal(tree{"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestDocsFirstJobRuns(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("dgx1-v100")
	c.apply(yamlBlocks(readRepoFile(t, "README.md"))[0])
	c.waitRunning("train", 2)
}

func TestDocsLinkToWhatExists(t *testing.T) {
	pages := manualPages(t)
	link, notInAnchor := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`), regexp.MustCompile(`[^a-z0-9 _-]`)
	for path, page := range pages {
		for _, match := range link.FindAllStringSubmatch(page, -1) {
			target, found := path, match[2] == ""
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(path), match[1])
			}
			for line := range strings.Lines(pages[target]) {
				heading := strings.TrimSpace(notInAnchor.ReplaceAllString(strings.ToLower(line), ""))
				found = found || line[0] == '#' && strings.ReplaceAll(heading, " ", "-") == match[2]
			}
			if _, err := os.Stat(filepath.Join(repoRoot, target)); err != nil || !found {
				t.Errorf("%s has the dead link %s", path, match[0])
			}
		}
	}
}

func TestDocsIndexListsEveryPage(t *testing.T) {
	const index = "docs/README.md"
	pages := filesBelow(t, "docs", ".md")
	for path := range pages {
		if path != index && !strings.Contains(pages[index], "]("+strings.TrimPrefix(path, "docs/")+")") {
			t.Errorf("%s does not list %s", index, path)
		}
	}
}

func TestDocsTasksLeadWithAnExample(t *testing.T) {
	const within = 15
	for _, folder := range []string{"docs/users", "docs/admins"} {
		for path, page := range filesBelow(t, folder, ".md") {
			before, _, found := strings.Cut(page, "\n```")
			if !found || strings.Count(before, "\n")+1 >= within {
				t.Errorf("%s has no block of code in its first %d lines", path, within)
			}
		}
	}
}

func TestDocsListTheMetricsOfTheCode(t *testing.T) {
	inCode, quoted := map[string]bool{}, regexp.MustCompile(`"(`+metricName.String()+`)"`)
	for path, source := range filesBelow(t, "internal", ".go") {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		for _, match := range quoted.FindAllStringSubmatch(source, -1) {
			inCode[match[1]] = true
		}
	}
	page := readRepoFile(t, metricsPage)
	for name := range inCode {
		if !strings.Contains(page, "`"+name+"`") {
			t.Errorf("%s lacks the metric %s", metricsPage, name)
		}
	}
	for _, name := range metricName.FindAllString(page, -1) {
		if !inCode[name] {
			t.Errorf("%s has the metric %s, which the code lacks", metricsPage, name)
		}
	}
}

func TestDocsReferenceIsComplete(t *testing.T) {
	const chartPage, namesPage = "docs/reference/chart.md", "docs/reference/names.md"
	pages := manualPages(t)
	need := func(path, name string) {
		if !strings.Contains(pages[path], "`"+name+"`") {
			t.Errorf("%s lacks %s", path, name)
		}
	}
	var schema tree
	if err := yaml.Unmarshal([]byte(readRepoFile(t, chartDir, "values.schema.json")), &schema); err != nil {
		t.Fatal(err)
	}
	var walk func(prefix string, node tree)
	walk = func(prefix string, node tree) {
		for key, child := range node["properties"].(tree) {
			if child := child.(tree); child["properties"] != nil {
				walk(prefix+key+".", child)
			} else if key != "global" {
				need(chartPage, prefix+key)
			}
		}
	}
	walk("", schema)

	// The schema would refuse a setting that it does not know.
	settings := subtree(schema, "properties.scheduler.properties.settings.properties")
	source, _, _ := strings.Cut(readRepoFile(t, "internal", "scheduler", "settings.go"), "\n}\n")
	for _, match := range regexp.MustCompile(`json:"(\w+)`).FindAllStringSubmatch(source, -1) {
		if settings[match[1]] == nil {
			t.Errorf("values.schema.json lacks the scheduler's setting %s", match[1])
		}
	}

	sources, err := fs.Glob(os.DirFS(repoRoot), "pkg/apis/v1alpha1/*.go")
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range sources {
		for _, match := range regexp.MustCompile(`"(gangline\.dev/[a-z-]+)"`).FindAllStringSubmatch(readRepoFile(t, path), -1) {
			need(namesPage, match[1])
		}
	}
	for _, match := range regexp.MustCompile(`(?m)^  names:\n(?:    .*\n)*?    kind: (\w+)`).FindAllStringSubmatch(readRepoFile(t, "manifests", "install.yaml"), -1) {
		need(namesPage, match[1])
	}
}
