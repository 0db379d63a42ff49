package doctor

import (
	"slices"
	"strings"
)

// byNode groups the findings that several nodes share, so that a thousand nodes with one fault take
// one line.
type byNode []nodeGroup

type nodeGroup struct {
	// first is the finding as it is on the first node, and kind is that without the node's names.
	first, kind Finding
	nodes       []string
}

// add files a node's finding with those that differ from it only in the node's name and in ownNames.
func (b *byNode) add(node string, f Finding, ownNames ...string) {
	kind := f
	for _, name := range append(ownNames, node) {
		kind.Message, kind.Mend = withoutWord(kind.Message, name), withoutWord(kind.Mend, name)
	}
	if at := slices.IndexFunc(*b, func(g nodeGroup) bool { return g.kind == kind }); at >= 0 {
		(*b)[at].nodes = append((*b)[at].nodes, node)
	} else {
		*b = append(*b, nodeGroup{f, kind, []string{node}})
	}
}

func withoutWord(text, word string) string {
	words := strings.Fields(text)
	for i := range words {
		if strings.TrimRight(words[i], ",.") == word {
			words[i] = ""
		}
	}
	return strings.Join(words, " ")
}

func (b *byNode) all() (findings []Finding) {
	for _, group := range *b {
		f := group.first
		f.Message = some("node", group.nodes) + ": " + f.Message
		if len(group.nodes) > 1 && withoutWord(f.Mend, group.nodes[0]) != f.Mend {
			f.Mend += ". Likewise on the others"
		}
		findings = append(findings, f)
	}
	return findings
}
