package devices

import (
	"cmp"
	"slices"

	"gangline.dev/gangline/pkg/topology"
)

// mostSteps bounds the devices that one allocation tries. The claims that people write take a few dozen.
const mostSteps = 4096

// Allocation is the devices for one pod's claim.
type Allocation struct {
	// Devices leaves out the whole GPUs that the pod was known to have.
	Devices []int
	// Near counts the other devices that have a GPU of the pod to themselves on their PCIe root, and Far
	// those that have none although they could.
	Near, Far int
}

// Allocate chooses free devices for a pod that has these GPUs, or instances on this GPU. Other devices
// are taken from the PCIe roots of those GPUs where that can be done. The use is left as it was.
func (c *Claim) Allocate(use *Use, gpus topology.Set) (Allocation, bool) {
	a := allocator{claim: c, selection: c.Select(use.of), use: use, gpus: gpus, roots: map[string]int{}}
	if a.selection.Refusal != "" {
		return Allocation{}, false
	}
	counted := topology.Set(0)
	for _, d := range use.of.Devices {
		if d.GPU != NoGPU && d.Root != "" && (gpus &^ counted).Has(d.GPU) {
			a.roots[d.Root]++
			counted |= topology.SetOf(d.GPU)
		}
	}
	if !a.serve(0) {
		return Allocation{}, false
	}
	var found Allocation
	for _, p := range a.picks {
		use.release(p.device)
		d := &use.of.Devices[p.device]
		if d.Kind != Whole || d.GPU == NoGPU {
			found.Devices = append(found.Devices, p.device)
		}
		if p.near {
			found.Near++
		} else if d.Kind == Other && d.Root != "" {
			found.Far++
		}
	}
	found.Far = min(found.Far, counted.Len()-found.Near)
	return found, true
}

// allocator is a search through the requests in order, which takes back a choice that leads nowhere.
type allocator struct {
	claim     *Claim
	selection *Selection
	use       *Use
	gpus      topology.Set
	// roots counts the pod's GPUs on each PCIe root that have no other device beside them yet.
	roots map[string]int
	picks []pick
	steps int
}

type pick struct {
	request, device int
	near            bool
}

// serve finds devices for a request and all after it.
func (a *allocator) serve(request int) bool {
	if request == len(a.claim.Requests) {
		return true
	}
	return a.choose(request, a.candidates(request), a.claim.wants(a.selection, request))
}

// candidates returns the devices that a request may get, the nearest to the pod's GPUs first.
func (a *allocator) candidates(request int) (found []int) {
	all, left, far := a.use.of.Devices, map[string]int{}, map[int]int{}
	for _, device := range a.selection.Accepts[request] {
		d := &all[device]
		if !a.use.Free(device) || d.GPU != NoGPU && !a.gpus.Has(d.GPU) {
			continue
		}
		found = append(found, device)
		if d.Kind == Other && len(a.roots) > 0 {
			left[d.Root]++
			far[device] = max(0, left[d.Root]-a.roots[d.Root])
			if _, beside := a.roots[d.Root]; !beside {
				far[device] = len(all)
			}
		}
	}
	slices.SortStableFunc(found, func(x, y int) int { return cmp.Compare(far[x], far[y]) })
	return found
}

// choose takes so many of the candidates, and then serves the later requests.
func (a *allocator) choose(request int, candidates []int, count int) bool {
	if count == 0 {
		return a.serve(request + 1)
	}
	for i := 0; i+count <= len(candidates) && a.steps < mostSteps; i++ {
		a.steps++
		p := pick{request: request, device: candidates[i]}
		if !a.use.Free(p.device) || !a.allowed(p) {
			continue
		}
		d := &a.use.of.Devices[p.device]
		p.near = d.Kind == Other && a.roots[d.Root] > 0
		if p.near {
			a.roots[d.Root]--
		}
		a.use.Take(p.device)
		a.picks = append(a.picks, p)
		if a.choose(request, candidates[i+1:], count-1) {
			return true
		}
		a.picks = a.picks[:len(a.picks)-1]
		a.use.release(p.device)
		if p.near {
			a.roots[d.Root]++
		}
	}
	return false
}

// allowed reports whether the constraints hold between a pick and those before it.
func (a *allocator) allowed(p pick) bool {
	for i, rule := range a.claim.Constraints {
		if !slices.Contains(rule.Requests, p.request) {
			continue
		}
		values := a.selection.Values[i]
		clashes := func(other pick) bool {
			return slices.Contains(rule.Requests, other.request) && (values[other.device] == values[p.device]) == rule.Distinct
		}
		if values[p.device] == "" || slices.ContainsFunc(a.picks, clashes) {
			return false
		}
	}
	return true
}
