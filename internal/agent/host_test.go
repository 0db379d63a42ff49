package agent_test

import (
	"debug/elf"
	"encoding/binary"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/google/go-cmp/cmp"
	cdi "tags.cncf.io/container-device-interface/specs-go"

	"gangline.dev/gangline/internal/agent/driver"
	"gangline.dev/gangline/internal/machines"
	"gangline.dev/gangline/test/sandbox/simgpu"
)

const (
	nvmlFile = "/libnvidia-ml.so.580.65.06"
	cudaFile = "/libcuda.so.580.65.06"
)

// layout has the files of a host by path. Content that starts with "-> " makes a symbolic link.
type layout map[string]string

func (l layout) write(t *testing.T, dir string) {
	t.Helper()
	for path, content := range l {
		path = filepath.Join(simgpu.HostRoot(dir), path)
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			err = errors.Join(err, os.Symlink(target, path))
		} else {
			err = errors.Join(err, os.WriteFile(path, []byte(content), 0o755))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

// with adds a driver's libraries in a folder.
func (l layout) with(dir, content string) layout {
	l[dir+nvmlFile], l[dir+cudaFile], l[dir+"/libnvidia-ml.so.1"] = content, content, "-> "+nvmlFile[1:]
	return l
}

// i386 returns the smallest 32-bit library.
func i386() string {
	header := elf.Header32{Type: uint16(elf.ET_DYN), Machine: uint16(elf.EM_386), Version: uint32(elf.EV_CURRENT)}
	copy(header.Ident[:], elf.ELFMAG+"\x01\x01\x01")
	return string(must(binary.Append(nil, binary.LittleEndian, header)))
}

func dgx(t *testing.T) string { return simulate(t, must(machines.Load("dgx1-v100")), simgpu.Options{}) }

// specOf runs the agent on a machine, and returns a reader of its CDI spec.
func specOf(t *testing.T, dir string, args ...string) func() *cdi.Spec {
	t.Helper()
	startAlone(t, dir, args...)
	return func() *cdi.Spec {
		spec := &cdi.Spec{}
		eventually(t, "the spec is written", func() bool {
			data, _ := os.ReadFile(filepath.Join(dir, "cdi/gangline.dev-gpu.json"))
			return json.Unmarshal(data, spec) == nil
		})
		return spec
	}
}

// sources returns the host's paths of the mounts and device files that every container gets, if they contain a text.
func sources(spec *cdi.Spec, text string) []string {
	var paths []string
	for _, m := range spec.ContainerEdits.Mounts {
		paths = append(paths, m.HostPath)
	}
	for _, n := range spec.ContainerEdits.DeviceNodes {
		paths = append(paths, n.HostPath)
	}
	slices.Sort(paths)
	return slices.DeleteFunc(paths, func(path string) bool { return !strings.Contains(path, text) })
}

func TestTheDriverIsFoundAsTheHostsLoaderWould(t *testing.T) {
	const debian = "/usr/lib/x86_64-linux-gnu"
	for name, c := range map[string]struct {
		files layout
		want  string
	}{
		"beside a 32-bit one":     {layout{}.with("/usr/lib/i386-linux-gnu", i386()).with(debian, ""), debian},
		"a 32-bit one is cached":  {layout{"/etc/ld.so.cache": "\x00/usr/lib/libnvidia-ml.so.1\x00"}.with("/usr/lib", i386()).with("/usr/lib64", ""), "/usr/lib64"},
		"by the cache":            {layout{"/etc/ld.so.cache": "glibc-ld.so.cache1.1\x00\x00/opt/nv/libnvidia-ml.so.1\x00"}.with("/opt/nv", ""), "/opt/nv"},
		"by the loader's folders": {layout{"/etc/ld.so.conf": "include ld.so.conf.d/*.conf\n", "/etc/ld.so.conf.d/a.conf": "include /etc/ld.so.conf\n/opt/nv # driver\n"}.with("/opt/nv", ""), "/opt/nv"},
		"not CUDA's stub":         {layout{"/etc/ld.so.conf": "/cuda/stubs\n", "/cuda/stubs/libnvidia-ml.so.1": ""}.with("/usr/lib64", ""), "/usr/lib64"},
		"through absolute links": {layout{
			debian + "/libnvidia-ml.so.1": "-> /etc/alternatives/nvml", "/etc/alternatives/nvml": "-> /opt/nv/libnvidia-ml.so.1",
		}.with("/opt/nv", ""), "/opt/nv"},
		"not one left over": {layout{
			"/usr/lib64/libnvidia-ml.so.470.82": "", "/usr/lib64/libnvidia-ml.so.1": "-> libnvidia-ml.so.470.82", "/sys/module/nvidia/version": "580.65.06\n",
		}.with("/run/nvidia/driver/usr/lib64", ""), "/run/nvidia/driver/usr/lib64"},
		"on Talos":        {layout{}.with("/usr/local/lib", ""), "/usr/local/lib"},
		"on Bottlerocket": {layout{}.with("/usr/lib/nvidia/tesla", ""), "/usr/lib/nvidia/tesla"},
		"on GKE":          {layout{}.with("/home/kubernetes/bin/nvidia/lib64", ""), "/home/kubernetes/bin/nvidia/lib64"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := dgx(t)
			host := simgpu.HostRoot(dir)
			if err := os.RemoveAll(filepath.Join(host, "usr/lib64")); err != nil {
				t.Fatal(err)
			}
			c.files.write(t, dir)
			var loaded string
			must(driver.Open(host, "/", func(library string) nvml.Interface { loaded = library; return simgpu.NVML(dir) })).Close()
			if loaded != host+c.want+nvmlFile {
				t.Errorf("it loads %s", loaded)
			}
			if diff := cmp.Diff([]string{c.want + cudaFile, c.want + nvmlFile}, sources(specOf(t, dir)(), ".so.")); diff != "" {
				t.Errorf("the spec's libraries (-want +got):\n%s", diff)
			}
		})
	}
}

func TestTheSpecCallsOnlyHooksThatTheHostsToolkitHas(t *testing.T) {
	const hook, operator = "/usr/bin/nvidia-cdi-hook", "/usr/local/nvidia/toolkit/nvidia-cdi-hook"
	for name, c := range map[string]struct {
		files layout
		want  string
	}{
		"1.15":   {layout{"/usr/bin/nvidia-ctk": "chmod"}, "create-symlinks update-ldcache"},
		"1.17.4": {layout{hook: "chmod"}, "create-symlinks update-ldcache"},
		"1.17.5": {layout{hook: "enable-cuda-compat"}, "create-symlinks enable-cuda-compat update-ldcache"},
		"1.18 behind the GPU Operator's script": {
			layout{operator: "#! /bin/sh", operator + ".real": "enable-cuda-compat disable-device-node-modification"},
			"create-symlinks disable-device-node-modification enable-cuda-compat update-ldcache",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := dgx(t)
			if err := os.Remove(simgpu.HostRoot(dir) + hook); err != nil {
				t.Fatal(err)
			}
			c.files.write(t, dir)
			var commands []string
			for _, h := range specOf(t, dir)().ContainerEdits.Hooks {
				if c.files[h.Path] == "" {
					t.Errorf("the host has no %s", h.Path)
				}
				commands = append(commands, slices.DeleteFunc(h.Args, func(arg string) bool { return arg == "hook" })[1])
			}
			slices.Sort(commands)
			if strings.Join(commands, " ") != c.want {
				t.Errorf("the spec calls %v", commands)
			}
		})
	}
}

func TestAnNvidiaSMIThatIsAnAbsoluteLinkIsMounted(t *testing.T) {
	t.Parallel()
	dir := dgx(t)
	layout{"/usr/bin/nvidia-smi": "-> /etc/alternatives/smi", "/etc/alternatives/smi": "-> /usr/lib/nvidia/current/nvidia-smi", "/usr/lib/nvidia/current/nvidia-smi": ""}.write(t, dir)
	if mounts := specOf(t, dir)().ContainerEdits.Mounts; !slices.ContainsFunc(mounts, func(m *cdi.Mount) bool {
		return m.ContainerPath == "/usr/bin/nvidia-smi" && m.HostPath == "/usr/lib/nvidia/current/nvidia-smi"
	}) {
		t.Errorf("the mounts are %s", must(json.Marshal(mounts)))
	}
}

func TestTheSpecGainsFilesThatAppearLater(t *testing.T) {
	t.Parallel()
	dir := dgx(t)
	spec := specOf(t, dir)
	spec()
	layout{"/usr/lib64/libnvidia-encode.so.580.65.06": "", "/dev/nvidia-modeset": ""}.write(t, dir)
	eventually(t, "the spec has both", func() bool { return len(sources(spec(), "encode")) == 1 && len(sources(spec(), "modeset")) == 1 })
}

func TestAGPUIsWithheldWhileAFileThatContainersNeedIsGone(t *testing.T) {
	for _, file := range []string{"/usr/bin/nvidia-cdi-hook", "/usr/lib64/libnvidia-ml.so.580.65.06", "/usr/lib64/libcuda.so.580.65.06"} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			dir := dgx(t)
			url := startAlone(t, dir)
			eventually(t, "it is offered", healthy(url, 0, true))
			if err := os.Remove(simgpu.HostRoot(dir) + file); err != nil {
				t.Fatal(err)
			}
			eventually(t, "it is withheld", healthy(url, 0, false))
			layout{file: ""}.write(t, dir)
			eventually(t, "it is offered again", healthy(url, 0, true))
		})
	}
}

func TestContainersGetTheDevicesThatNVIDIAsPluginWouldAdd(t *testing.T) {
	const cards = "/dev/infiniband/rdma_cm /dev/infiniband/uverbs0"
	for name, c := range map[string]struct{ host, flag, want string }{
		"network cards alone are left to their own plugin": {cards, "auto", ""},
		"GDRCopy":                    {"/dev/gdrdrv " + cards, "auto", "/dev/gdrdrv"},
		"GPUDirect Storage":          {cards + " /dev/nvidia-fs0 /etc/cufile.json", "auto", cards + " /dev/nvidia-fs0 /etc/cufile.json"},
		"network cards when desired": {"/dev/gdrdrv " + cards, "mofed", cards},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := dgx(t)
			for _, path := range strings.Fields(c.host) {
				layout{path: ""}.write(t, dir)
			}
			got := slices.DeleteFunc(sources(specOf(t, dir, "--extra-devices="+c.flag)(), ""), func(path string) bool { return !slices.Contains(strings.Fields(c.host), path) })
			if strings.Join(got, " ") != c.want {
				t.Errorf("containers get %v", got)
			}
		})
	}
}

func TestAnEnergyCounterThatIsNotReadyIsNoFault(t *testing.T) {
	dir := simulate(t, must(machines.Load("bridged-pairs")), simgpu.Options{EnergyNotReady: true})
	if got := must(printed(t, dir)).Status.Unavailable; len(got) > 0 {
		t.Errorf("unavailable are %+v", got)
	}
}

func TestALinksSpeedFollowsTheGPUsGeneration(t *testing.T) {
	// The simulated driver tells a 14 GB/s link by the same version as a 20 GB/s one.
	for _, want := range []int{14, 20, 25, 50} {
		m := must(machines.Load("bridged-pairs"))
		m.LinkGBps = want
		if got := must(printed(t, simulate(t, m, simgpu.Options{}))).Spec.LinkGBps; int(got) != want {
			t.Errorf("got %d GB/s, want %d", got, want)
		}
	}
}

func TestALinkWhoseEndIsHiddenLeadsToASwitchUnlessOthersAreDirect(t *testing.T) {
	guest := simgpu.Options{OldDriver: true, HiddenSwitches: true}
	if got := must(printed(t, simulate(t, must(machines.Load("hgx-h100")), guest))); got.Status.Fabric != "NVSwitch" || got.Spec.GPUs[0].SwitchLinks != 18 {
		t.Errorf("behind hidden switches, the fabric is %s", got.Status.Fabric)
	}
	// Here the hidden ends are the GPUs of another guest.
	m := must(machines.Load("dgx1-v100"))
	for i := range m.GPUs {
		m.GPUs[i].SwitchLinks = 2
	}
	if got := must(printed(t, simulate(t, m, guest))).Spec.GPUs[0]; got.SwitchLinks != 0 {
		t.Errorf("beside direct links, GPU 0 has %d to a switch", got.SwitchLinks)
	}
}
