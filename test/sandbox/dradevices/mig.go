package dradevices

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
)

const (
	// memorySlices is how many parts a GPU's memory has.
	memorySlices = 8
	// h100MiB is the memory of the GPU whose profiles are listed.
	h100MiB = 81559
)

// profile is a size of MIG instance.
type profile struct {
	id, computeSlices, memorySlices int
	suffix                          string
	// starts has the memory slices at which an instance can begin.
	starts []int

	memoryMiB, multiprocessors, copyEngines, decoders, ofaEngines int64
}

// profiles are those of an H100 with 80 GB. Any other model gets the same, scaled to its memory.
var profiles = []profile{
	{19, 1, 1, "", []int{0, 1, 2, 3, 4, 5, 6}, 9984, 16, 1, 1, 0},
	{20, 1, 1, "+me", []int{0, 1, 2, 3, 4, 5, 6}, 9984, 16, 1, 1, 1},
	{15, 1, 2, "", []int{0, 2, 4, 6}, 20096, 26, 1, 1, 0},
	{14, 2, 2, "", []int{0, 2, 4}, 20096, 32, 2, 2, 0},
	{9, 3, 4, "", []int{0, 4}, 40448, 60, 3, 3, 0},
	{5, 4, 4, "", []int{0}, 40448, 64, 4, 4, 0},
	{0, 7, 8, "", []int{0}, 81152, 132, 8, 7, 1},
}

// counterNames has the name of each capacity in a counter set, where it differs.
var counterNames = map[resourcev1.QualifiedName]string{"copyEngines": "copy-engines", "jpegEngines": "jpeg-engines", "ofaEngines": "ofa-engines"}

func (p profile) nameOn(g gpu) string {
	gib := int((g.MemoryMiB + 1023) >> 10)
	return fmt.Sprintf("%dg.%dgb%s", p.computeSlices, (gib*p.memorySlices+memorySlices/2)/memorySlices, p.suffix)
}

func (p profile) capacityOn(g gpu) capacities {
	return capacities{
		"memory": amount(p.memoryMiB * g.MemoryMiB / h100MiB << 20), "multiprocessors": amount(p.multiprocessors),
		"copyEngines": amount(p.copyEngines), "decoders": amount(p.decoders), "encoders": amount(0),
		"jpegEngines": amount(p.decoders), "ofaEngines": amount(p.ofaEngines),
	}
}

func (p profile) countersOn(g gpu, start int) map[string]resourcev1.Counter {
	counters := map[string]resourcev1.Counter{}
	for name, capacity := range p.capacityOn(g) {
		counter, differs := counterNames[name]
		if !differs {
			counter = string(name)
		}
		counters[counter] = resourcev1.Counter{Value: capacity.Value}
	}
	for i := range p.memorySlices {
		counters[fmt.Sprint("memory-slice-", start+i)] = resourcev1.Counter{Value: amount(1).Value}
	}
	return counters
}

// mask has a bit for each memory slice of an instance.
func (p profile) mask(start int) int { return (1<<p.memorySlices - 1) << start }

func (g gpu) instance(p profile, start int) resourcev1.Device {
	name := p.nameOn(g)
	device := resourcev1.Device{
		Name:       fmt.Sprintf("%s-mig-%s-%d-%d", g.name, strings.NewReplacer(".", "", "+", "-").Replace(name), p.id, start),
		Attributes: g.attributes("mig"), Capacity: p.capacityOn(g),
	}
	device.Attributes["parentUUID"], device.Attributes["profile"] = text(g.UUID), text(name)
	return device
}

func (g gpu) staticInstances(names []string) ([]resourcev1.Device, error) {
	var known []string
	for _, p := range profiles {
		known = append(known, p.nameOn(g))
	}
	var devices []resourcev1.Device
	taken := 0
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("has no MIG profile %q; use %s", name, strings.Join(known, ", "))
		}
		p := profiles[slices.Index(known, name)]
		free := slices.IndexFunc(p.starts, func(start int) bool { return taken&p.mask(start) == 0 })
		if free < 0 {
			return nil, fmt.Errorf("has no place left for a MIG instance of %s; list the larger ones first", name)
		}
		start := p.starts[free]
		taken |= p.mask(start)
		device := g.instance(p, start)
		id := sha256.Sum256([]byte(g.UUID + device.Name))
		device.Attributes["uuid"] = text(fmt.Sprintf("MIG-%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:16]))
		for i := range p.memorySlices {
			device.Capacity[resourcev1.QualifiedName(fmt.Sprint("memorySlice", start+i))] = amount(1)
		}
		devices = append(devices, device)
	}
	return devices, nil
}

// partitionable returns the slices of the counter sets, and then a slice for each GPU.
func partitionable(gpus []gpu) []resourcev1.ResourceSliceSpec {
	var sets []resourcev1.CounterSet
	var specs, ofGPUs []resourcev1.ResourceSliceSpec
	largest := profiles[len(profiles)-1]
	for _, g := range gpus {
		set := resourcev1.CounterSet{Name: g.name + "-counter-set", Counters: largest.countersOn(g, 0)}
		whole := g.whole()
		whole.Capacity = largest.capacityOn(g)
		whole.ConsumesCounters = []resourcev1.DeviceCounterConsumption{{CounterSet: set.Name, Counters: largest.countersOn(g, 0)}}
		devices := []resourcev1.Device{whole}
		for _, p := range profiles {
			for _, start := range p.starts {
				device := g.instance(p, start)
				device.ConsumesCounters = []resourcev1.DeviceCounterConsumption{{CounterSet: set.Name, Counters: p.countersOn(g, start)}}
				devices = append(devices, device)
			}
		}
		slices.SortFunc(devices, func(a, b resourcev1.Device) int { return strings.Compare(a.Name, b.Name) })
		sets, ofGPUs = append(sets, set), append(ofGPUs, resourcev1.ResourceSliceSpec{Devices: devices})
	}
	for some := range slices.Chunk(sets, resourcev1.ResourceSliceMaxCounterSets) {
		specs = append(specs, resourcev1.ResourceSliceSpec{SharedCounters: some})
	}
	return append(specs, ofGPUs...)
}
