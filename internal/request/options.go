package request

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
)

const (
	prefix = "gangline.dev/"
	// maxQuoted bounds how much of a user's text a message repeats.
	maxQuoted = 64
)

// Century is what any longer time counts as. It is as good as never, and sums with it do not overflow.
const Century = 100 * 365 * 24 * time.Hour

var (
	userKeys = []string{
		v1alpha1.AnnotationNVLink, v1alpha1.AnnotationWithin, v1alpha1.AnnotationSegmentSize, v1alpha1.AnnotationSegmentWithin,
		v1alpha1.AnnotationGangSize, v1alpha1.AnnotationMaxRuntime, v1alpha1.AnnotationMovable, v1alpha1.AnnotationGPUComputePercent,
	}
	ownKeys  = []string{v1alpha1.AnnotationOwner, v1alpha1.AnnotationOwnerGroups, v1alpha1.AnnotationGPUs, v1alpha1.AnnotationPlacement, v1alpha1.AnnotationTerms, v1alpha1.AnnotationRouted, v1alpha1.AnnotationRunAgain}
	policies = map[string]gang.Policy{"preferred": gang.Preferred, "required": gang.Required, "any": gang.Any}
	unjoined = strings.NewReplacer("-", "", "_", "")
)

// Options are the wishes in a pod's annotations. The zero value holds the defaults.
type Options struct {
	NVLink gang.Policy
	// Within is a scope in lower case, or empty.
	Within string
	// SegmentSize is 0 without segments. SegmentWithin is their scope, or empty if it is left to the default.
	SegmentSize   int
	SegmentWithin string
	// GangSize is 0 when the minimum is left to be inferred.
	GangSize int
	// MaxRuntime is 0 when it is not known, and at most a Century.
	MaxRuntime time.Duration
	// Movable is true for a pod that may be stopped and started elsewhere.
	Movable bool
	// ComputePercent is 0 when a share's compute is not capped.
	ComputePercent int
	// Routed is true for a pod that did not name Gangline, and comes to it only for its owner's quota.
	Routed bool
}

// Parse reads a pod's annotations. Levels names the network levels that a scope may
// be; a caller that does not know them passes nil, and any name is accepted. The error names the
// first annotation that is wrong, and what is allowed. The others are still read.
func Parse(annotations map[string]string, levels []string) (Options, error) {
	var o Options
	if Routed(annotations) {
		// Nobody asked for this pod to wait for linked GPUs.
		o = Options{Routed: true, NVLink: gang.Any}
	}
	var first error
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if err := o.set(key, annotations[key], levels); first == nil {
			first = err
		}
	}
	if o.SegmentWithin != "" && o.SegmentSize == 0 {
		o.SegmentWithin = ""
		first = cmp.Or(first, fmt.Errorf("annotation %s needs %s beside it: add that, with the number of pods in a segment",
			v1alpha1.AnnotationSegmentWithin, v1alpha1.AnnotationSegmentSize))
	}
	return o, first
}

func (o *Options) set(key, raw string, levels []string) error {
	bad := func(allowed string) error {
		return fmt.Errorf("annotation %s is %s: use %s", key, quote(raw), allowed)
	}
	value := func() string { return strings.ToLower(strings.TrimSpace(raw)) }
	switch key {
	case v1alpha1.AnnotationNVLink:
		policy, ok := policies[value()]
		if !ok {
			return bad("required, preferred or any")
		}
		o.NVLink = policy
	case v1alpha1.AnnotationWithin, v1alpha1.AnnotationSegmentWithin:
		scopes := append([]string{gang.WithinNVLink, gang.WithinNode}, levels...)
		if value() == "" || levels != nil && !slices.Contains(scopes, value()) {
			return bad("one of " + strings.Join(scopes, ", "))
		}
		if key == v1alpha1.AnnotationWithin {
			o.Within = value()
		} else {
			o.SegmentWithin = value()
		}
	case v1alpha1.AnnotationGangSize, v1alpha1.AnnotationSegmentSize:
		n, err := strconv.Atoi(value())
		if err != nil || n < 1 || n > MaxGangSize {
			return bad(fmt.Sprintf("a whole number from 1 to %d, the most pods that a gang may have", MaxGangSize))
		}
		if key == v1alpha1.AnnotationGangSize {
			o.GangSize = n
		} else {
			o.SegmentSize = n
		}
	case v1alpha1.AnnotationMaxRuntime:
		d, err := time.ParseDuration(value())
		if err != nil || d <= 0 {
			return bad(fmt.Sprintf("a duration above zero and up to %.0fh, in h, m or s, such as 90m or 48h", Century.Hours()))
		}
		o.MaxRuntime = min(d, Century)
	case v1alpha1.AnnotationMovable:
		if value() != "true" && value() != "false" {
			return bad(`"true" or "false"`)
		}
		o.Movable = value() == "true"
	case v1alpha1.AnnotationGPUComputePercent:
		n, err := strconv.Atoi(strings.TrimSuffix(value(), "%"))
		if err != nil || n < 1 || n > 100 {
			return bad("a whole number from 1 to 100")
		}
		o.ComputePercent = n
	default:
		if meantForGangline(key) && !slices.Contains(ownKeys, key) {
			return fmt.Errorf("annotation %s is not known: use %s", quote(key), strings.Join(userKeys, ", "))
		}
	}
	return nil
}

// OnlyLabels returns the keys of users' annotations that are among some labels, and not among some annotations.
// None of them is a label that Gangline reads or sets.
func OnlyLabels(labels, annotations map[string]string) []string {
	return slices.DeleteFunc(slices.Clone(userKeys), func(key string) bool {
		_, isLabel := labels[key]
		_, isAnnotation := annotations[key]
		return !isLabel || isAnnotation
	})
}

// meantForGangline reports whether a key has our prefix, or one of our names under a near miss of
// it, such as gangline.io/nvlink, ganglin.dev/gang_size or gangline.nvlink.
func meantForGangline(key string) bool {
	key = strings.ToLower(key)
	if strings.HasPrefix(key, prefix) {
		return true
	}
	if !strings.HasPrefix(key, "gan") {
		return false
	}
	_, name, found := strings.Cut(key, "/")
	if !found {
		name = key[strings.LastIndex(key, ".")+1:]
	}
	return slices.ContainsFunc(userKeys, func(ours string) bool { return unjoined.Replace(ours) == prefix+unjoined.Replace(name) })
}

func quote(text string) string {
	if runes := []rune(text); len(runes) > maxQuoted {
		text = string(runes[:maxQuoted]) + "..."
	}
	return strconv.Quote(text)
}
