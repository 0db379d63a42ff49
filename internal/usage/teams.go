package usage

import (
	"strings"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// teamProblems returns, by name, what is wrong with some teams. Sizes has the GPUs of each node.
func teamProblems(root *quota.Team, quotas map[string]*v1alpha1.UserQuota, sizes map[string]map[string]int) map[string]string {
	var gpus int64
	for _, ofNode := range sizes {
		gpus += int64(len(ofNode)) * 1000
	}
	problems, shortfalls := map[string]string{}, root.Shortfalls(gpus)
	for t := range root.All() {
		var sentences []string
		if t.Flaw != "" {
			sentences = append(sentences, explain.UnusableParent(t.Flaw, t.Name, quotas[t.Name].Spec.Parent))
		}
		// Where no agent runs, the size of the cluster is not known.
		if s, short := shortfalls[t.Name]; short && (s.Total != "" || gpus > 0) {
			sentences = append(sentences, explain.Shortfall(s))
		}
		problems[t.Name] = strings.Join(sentences, " ")
	}
	return problems
}
