package driver

import (
	"maps"
	"path/filepath"
	"slices"
)

// essentialFiles are the device files that CUDA needs besides the GPU's own, and optionalFiles those
// that a container gets if the host has them.
var (
	essentialFiles = []string{"/dev/nvidiactl", "/dev/nvidia-uvm"}
	optionalFiles  = []string{"/dev/nvidia-uvm-tools", "/dev/nvidia-modeset"}
)

// Extra is a set of devices that a container may get beside its GPUs.
type Extra struct {
	// Variable asks NVIDIA's runtime for the same.
	Variable string
	// devices are patterns, and mounts paths under the driver's root.
	devices, mounts []string
	// sign is the device that shows that a node is meant to use it.
	sign string
}

// Extras has each Extra by name. The network cards go with GPUDirect Storage, as under the GPU
// Operator: on other nodes they may be another device plugin's to hand out.
var Extras = map[string]Extra{
	"gdrcopy": {Variable: "NVIDIA_GDRCOPY", devices: []string{"/dev/gdrdrv"}, sign: "/dev/gdrdrv"},
	"gds":     {Variable: "NVIDIA_GDS", devices: []string{"/dev/nvidia-fs*"}, mounts: []string{"/run/udev", "/etc/cufile.json"}, sign: "/dev/nvidia-fs*"},
	"mofed":   {Variable: "NVIDIA_MOFED", devices: []string{"/dev/infiniband/uverbs*", "/dev/infiniband/rdma_cm"}, sign: "/dev/nvidia-fs*"},
}

// AutoExtras among the names of extras stands for those that the node shows signs of.
const AutoExtras = "auto"

// Extras returns the named extras.
func (d *Driver) Extras(names []string) []Extra {
	var extras []Extra
	for _, name := range slices.Sorted(maps.Keys(Extras)) {
		if e := Extras[name]; slices.Contains(names, name) || slices.Contains(names, AutoExtras) && len(d.deviceFiles(e.sign)) > 0 {
			extras = append(extras, e)
		}
	}
	return extras
}

// MissingFiles returns the device files that CUDA needs for a GPU such as nvidia3, and the host lacks.
func (d *Driver) MissingFiles(gpu string) []string {
	return slices.DeleteFunc(append([]string{"/dev/" + gpu}, essentialFiles...), func(path string) bool { return len(d.deviceFiles(path)) > 0 })
}

// GPUFiles returns the host's path of each device file that goes with a GPU such as nvidia3, by its
// path in a container.
func (d *Driver) GPUFiles(gpu string) map[string]string { return d.deviceFiles("/dev/" + gpu) }

// CommonFiles is GPUFiles for the files that go with every GPU.
func (d *Driver) CommonFiles(extras []Extra) map[string]string {
	patterns := slices.Concat(essentialFiles, optionalFiles)
	for _, e := range extras {
		patterns = append(patterns, e.devices...)
	}
	return d.deviceFiles(patterns...)
}

// deviceFiles looks in the host's /dev and in a driver container's, which wins.
func (d *Driver) deviceFiles(patterns ...string) map[string]string {
	files := map[string]string{}
	for _, root := range slices.Compact([]string{"/", d.devRoot()}) {
		for _, pattern := range patterns {
			for _, path := range tree(d.host.find(root)).glob(pattern) {
				files[path] = filepath.Join(root, path)
			}
		}
	}
	return files
}

// devRoot is the host path whose dev folder holds the device files. A driver container has its own.
func (d *Driver) devRoot() string {
	if d.files.find("/dev") != "" {
		return d.root
	}
	return "/"
}
