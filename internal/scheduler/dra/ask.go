package dra

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"gangline.dev/gangline/internal/claims"
	"gangline.dev/gangline/pkg/devices"
)

const (
	// mostChoices bounds the combinations of a pod's prioritized lists that are tried.
	mostChoices = 16
	// asksKept bounds the asks that are remembered.
	asksKept = 10_000
)

var (
	// sizesOfInstances are the compute slices that a MIG instance can have.
	sizesOfInstances = []int{1, 2, 3, 4, 7}
	// sizesOfNodes are tried for a request for all of a node's GPUs.
	sizesOfNodes = []int{8, 4, 2, 1, 16, 10, 6, 3, 5, 7}

	errInstancesAndGPUs = errors.New("a pod can claim MIG instances or whole GPUs, but not both")
)

// ask is what the claims of one pod that are not allocated ask for together.
type ask struct {
	// key is equal for pods that ask alike, and choices has what would do, the best first.
	key     string
	choices []choice
	// uncounted is true if some request is left to Kubernetes' plugin, and admin if one has admin access.
	uncounted, admin bool
	problem          error
	// meaning is equal for asks of one key that accept the same devices, as of the catalog's generation.
	meaning    string
	generation int
}

// choice is one way to serve an ask.
type choice struct {
	claim *devices.Claim
	// thousandths is its price in GPUs, and gib the memory of its MIG instances if that is known.
	thousandths int64
	gib         int
}

// option is one way to serve one request of a claim.
type option struct {
	selector
	// claim numbers the pod's claim, and names has those by which a constraint can mean the option.
	claim   int
	names   []string
	profile claims.Profile
}

func (c *Catalog) askOf(specs []*resourcev1.DeviceClaim) *ask {
	sum := sha256.New()
	for _, spec := range specs {
		// Nothing in a claim's spec can fail to marshal.
		_ = json.NewEncoder(sum).Encode([]any{spec.Requests, spec.Constraints})
	}
	key := string(sum.Sum(nil)[:12])
	a := c.asks[key]
	if a != nil && a.generation == c.generation {
		return a
	}
	// An ask that means the same stays the same, or the gangs that wait with it would lose their holds.
	if anew := c.newAsk(key, specs); a == nil || a.meaning != anew.meaning {
		a = anew
	}
	if len(c.asks) >= asksKept {
		clear(c.asks)
	}
	a.generation, c.asks[key] = c.generation, a
	return a
}

func (c *Catalog) newAsk(key string, specs []*resourcev1.DeviceClaim) *ask {
	a, combinations := &ask{key: key}, [][]option{nil}
	for i, spec := range specs {
		for _, request := range spec.Requests {
			options := c.optionsOf(a, i, request)
			var longer [][]option
			for _, before := range combinations {
				for _, o := range options {
					longer = append(longer, append(slices.Clone(before), o))
				}
			}
			combinations = longer[:min(len(longer), mostChoices)]
		}
	}
	for _, options := range combinations {
		if one, err := c.choiceOf(specs, options); err != nil {
			a.problem = err
		} else if len(options) > 0 {
			a.choices = append(a.choices, one)
		}
	}
	if len(a.choices) > 0 {
		a.problem = nil
	}
	return a
}

// optionsOf lists the ways to serve a request, in each of which it has a known price.
func (c *Catalog) optionsOf(a *ask, claim int, request resourcev1.DeviceRequest) (options []option) {
	admin := request.Exactly != nil && ptr.Deref(request.Exactly.AdminAccess, false)
	for _, r := range claims.Alternatives(request) {
		name := strings.TrimSuffix(request.Name+"/"+r.Name, "/")
		o := option{claim: claim, names: []string{request.Name, name}}
		class, err := c.manager.DeviceClasses().Get(r.DeviceClassName)
		if err != nil {
			class, o.missing = nil, r.DeviceClassName
		}
		o.Request = devices.Request{Name: name, Kind: claims.KindOf(r.DeviceClassName, class, r.Selectors), Count: claims.CountOf(r)}
		o.expressions, o.tolerations, o.all = claims.Expressions(class, r.Selectors), r.Tolerations, r.AllocationMode == resourcev1.DeviceAllocationModeAll
		if admin {
			o.Kind = devices.Other
		}
		o.uncounted = admin || o.Kind == devices.Other && (r.Capacity != nil || c.mayGetUncounted(o.expressions))
		a.uncounted, a.admin = a.uncounted || o.uncounted, a.admin || admin
		a.meaning += fmt.Sprintf("%d %q %q %t;", o.Kind, o.expressions, o.missing, o.uncounted)
		options = append(options, o.sized()...)
	}
	return options
}

// sized returns the option once for each size that it could come to.
func (o option) sized() (options []option) {
	switch {
	case o.Kind == devices.Instance:
		text := strings.Join(o.expressions, " ")
		for _, size := range sizesOfInstances {
			// Where the selectors name profiles, only those are tried.
			_, named := claims.ProfileIn(text)
			o.slices, o.profile = size, claims.Profile{Slices: size}
			for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '"' || r == '\'' }) {
				if profile, _ := claims.ProfileIn(word); profile.Slices == size {
					o.profile = profile
				}
			}
			if !named || o.profile.GiB > 0 {
				options = append(options, o)
			}
		}
	case o.all && o.Kind == devices.Whole:
		for _, o.Count = range sizesOfNodes {
			options = append(options, o)
		}
	case o.all:
		o.Count = 0
	}
	if options == nil {
		return []option{o}
	}
	return options
}

func (c *Catalog) choiceOf(specs []*resourcev1.DeviceClaim, options []option) (one choice, err error) {
	requests, inClaim := make([]selector, len(options)), make([]int, len(specs))
	for i, o := range options {
		requests[i] = o.selector
		inClaim[o.claim] += o.Count
		if inClaim[o.claim] > resourcev1.AllocationResultsMaxSize {
			return one, fmt.Errorf("a ResourceClaim can have at most %d devices, and the request %s goes past that", resourcev1.AllocationResultsMaxSize, o.Name)
		}
		switch o.Kind {
		case devices.Whole:
			one.thousandths += int64(o.Count) * 1000
		case devices.Instance:
			one.thousandths, one.gib = one.thousandths+int64(o.Count)*o.profile.Thousandths(), one.gib+o.Count*o.profile.GiB
		case devices.Other:
		}
	}
	constraints, attributes := constraintsOf(specs, options)
	one.claim = c.newClaim(requests, constraints, attributes)
	if one.claim.Count(devices.Whole) > 0 && one.claim.Count(devices.Instance) > 0 {
		return one, errInstancesAndGPUs
	}
	return one, nil
}

// constraintsOf returns the claims' constraints as they apply to some options, each with its attribute.
func constraintsOf(specs []*resourcev1.DeviceClaim, options []option) (constraints []devices.Constraint, attributes []string) {
	for claim, spec := range specs {
		for _, rule := range spec.Constraints {
			one := devices.Constraint{Distinct: rule.DistinctAttribute != nil}
			for i, o := range options {
				named := slices.ContainsFunc(o.names, func(name string) bool { return slices.Contains(rule.Requests, name) })
				if o.claim == claim && (len(rule.Requests) == 0 || named) {
					one.Requests = append(one.Requests, i)
				}
			}
			attribute := ptr.Deref(rule.MatchAttribute, ptr.Deref(rule.DistinctAttribute, ""))
			constraints, attributes = append(constraints, one), append(attributes, string(attribute))
		}
	}
	return constraints, attributes
}
