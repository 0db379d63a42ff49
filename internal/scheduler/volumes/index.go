package volumes

import (
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
)

// The indexes in this file keep the work for one node, or one volume, from growing with the cluster.

// label is a node label. The zero value stands for any node.
type label struct{ key, value string }

// labelsOfVolume returns labels of which every node that can mount a volume has one.
func labelsOfVolume(pv *corev1.PersistentVolume) (some []label) {
	affinity := pv.Spec.NodeAffinity
	if affinity == nil || affinity.Required == nil {
		return []label{{}}
	}
	for _, term := range affinity.Required.NodeSelectorTerms {
		var rule *corev1.NodeSelectorRequirement
		for i, r := range term.MatchExpressions {
			if r.Operator == corev1.NodeSelectorOpIn && (rule == nil || r.Key == corev1.LabelHostname) {
				rule = &term.MatchExpressions[i]
			}
		}
		if rule == nil {
			return []label{{}}
		}
		for _, value := range rule.Values {
			some = append(some, label{rule.Key, value})
		}
	}
	return some
}

// labelsOfSelector returns a label that every node has which a selector matches.
func labelsOfSelector(s *metav1.LabelSelector) []label {
	var one label
	for key, value := range s.MatchLabels {
		if one.key != corev1.LabelHostname && (key > one.key || key == corev1.LabelHostname) {
			one = label{key, value}
		}
	}
	return []label{one}
}

// index finds the things that a node might reach, by its labels.
type index[T any] struct {
	keys    []string
	shelves map[label]*shelf[T]
}

// shelf is the things that were filed under one label.
type shelf[T any] struct {
	items  []T
	sorted bool
}

func indexFor[T any](byClass map[string]*index[T], class string) *index[T] {
	if byClass[class] == nil {
		byClass[class] = &index[T]{shelves: map[label]*shelf[T]{}}
	}
	return byClass[class]
}

func (x *index[T]) add(item T, under []label) {
	for _, l := range under {
		if x.shelves[l] == nil {
			x.shelves[l] = &shelf[T]{}
			if at, known := slices.BinarySearch(x.keys, l.key); !known {
				x.keys = slices.Insert(x.keys, at, l.key)
			}
		}
		x.shelves[l].items = append(x.shelves[l].items, item)
	}
}

// near yields the shelves that have all that a node can reach. A nil index has none.
func (x *index[T]) near(node *corev1.Node) iter.Seq[*shelf[T]] {
	return func(yield func(*shelf[T]) bool) {
		if x == nil {
			return
		}
		for _, key := range x.keys {
			if s := x.shelves[label{key, node.Labels[key]}]; s != nil && !yield(s) {
				return
			}
		}
	}
}

// nodeIndex finds the nodes that can mount a volume.
type nodeIndex struct {
	all []*corev1.Node
	// byLabel has the nodes by key and then by value, for the keys that were asked about.
	byLabel    map[string]map[string][]*corev1.Node
	byAffinity map[string]map[string]bool
}

func newNodeIndex(all []*corev1.Node) *nodeIndex {
	return &nodeIndex{all: all, byLabel: map[string]map[string][]*corev1.Node{}, byAffinity: map[string]map[string]bool{}}
}

func (x *nodeIndex) with(l label) []*corev1.Node {
	if x.byLabel[l.key] == nil {
		byValue := map[string][]*corev1.Node{}
		for _, n := range x.all {
			byValue[n.Labels[l.key]] = append(byValue[n.Labels[l.key]], n)
		}
		x.byLabel[l.key] = byValue
	}
	return x.byLabel[l.key][l.value]
}

// reaching returns the names of the nodes that a volume's required affinity matches.
func (x *nodeIndex) reaching(pv *corev1.PersistentVolume) map[string]bool {
	affinity := pv.Spec.NodeAffinity.Required.String()
	if x.byAffinity[affinity] == nil {
		names := map[string]bool{}
		for _, l := range labelsOfVolume(pv) {
			for _, n := range x.with(l) {
				if storagehelpers.CheckNodeAffinity(pv, n.Labels) == nil {
					names[n.Name] = true
				}
			}
		}
		x.byAffinity[affinity] = names
	}
	return x.byAffinity[affinity]
}
