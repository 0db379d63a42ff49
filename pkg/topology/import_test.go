package topology

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

const sampleTable = "\tGPU0\tGPU1\tGPU2\tNIC0\tNIC1\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\n" +
	"GPU0\t X \tNV2\tSYS\tPIX\tSYS\t0-7,16-23\t0\t\tN/A\n" +
	"GPU1\tNV2\t X \tNV1\tPHB\tSYS\t0-7,16-23\t0\t\tN/A\n" +
	"GPU2\tSYS\tNV1\t X \tSYS\tPXB\t8-15,24-31\t1\t\tN/A\n" +
	"NIC0\tPIX\tPHB\tSYS\t X \tSYS\n" +
	"NIC1\tSYS\tSYS\tPXB\tSYS\t X \n"

const sampleLegend = "\nLegend:\n\n  X    = Self\n  SYS  = between NUMA nodes\n  NV#  = # NVLinks\n\nNIC Legend:\n\n  NIC0: mlx5_0\n  NIC1: mlx5_bond_0\n"

const sample = sampleTable + sampleLegend

func sampleMachine() *Machine {
	return &Machine{LinkGBps: 25, NICs: []string{"mlx5_0", "mlx5_bond_0"}, GPUs: []GPU{
		{MemoryMiB: 32768, NUMA: 0, Links: []int{0, 2, 0}, Paths: []Path{PathSelf, PathPHB, PathSys}, NICPaths: []Path{PathPIX, PathSys}},
		{MemoryMiB: 32768, NUMA: 0, Links: []int{2, 0, 1}, Paths: []Path{PathPHB, PathSelf, PathSys}, NICPaths: []Path{PathPHB, PathSys}},
		{MemoryMiB: 32768, NUMA: 1, Links: []int{0, 1, 0}, Paths: []Path{PathSys, PathSys, PathSelf}, NICPaths: []Path{PathSys, PathPXB}},
	}}
}

func replaced(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(sample) }

func prefixed(prefix string) string {
	return regexp.MustCompile(`(?m)^`).ReplaceAllLiteralString(sample, prefix)
}

// matrix prints a table of n GPUs with the given cells off the diagonal.
func matrix(n int, cell func(i, j int) string) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, "\tGPU%d", i)
	}
	for i := range n {
		fmt.Fprintf(&b, "\nGPU%d", i)
		for j := range n {
			word := "X"
			if i != j {
				word = cell(min(i, j), max(i, j))
			}
			b.WriteString("\t" + word)
		}
	}
	return b.String()
}

func uniform(n int, word string) string { return matrix(n, func(int, int) string { return word }) }

func TestImportReadsPastes(t *testing.T) {
	for name, text := range map[string]string{
		"as printed":         sample,
		"spaces":             replaced("\t", "    "),
		"no-break spaces":    replaced("\t", "\u00a0\u00a0"),
		"double spacing":     replaced("\n", "\n\n"),
		"lower case":         strings.ToLower(sample),
		"prompt and prose":   "GPU0 is slow, see below\nroot@gpu0:~# nvidia-smi topo -m\n" + sample + "root@gpu0:~# \nIs mlx5_7 node local?",
		"Markdown fence":     "```console\n" + sample + "```\n",
		"Markdown table":     replaced("\t", " | ", "ID\n", "ID |\n|---|---|\n", "_", `\_`),
		"quoted mail":        prefixed("> "),
		"kubectl logs":       prefixed("[pod/probe-x7k2/main] 2026-03-01T10:00:00.123Z "),
		"syslog":             prefixed("Mar  1 10:00:00 node probe[812]: "),
		"pdsh":               prefixed("gpu01: "),
		"escape codes":       replaced("\tGPU0", "\t\x1b[4mGPU0", "ID\n", "ID\x1b[0m\n"),
		"codes without ESC":  replaced("\tGPU0", "\t[4mGPU0", "ID\n", "ID[0m\n"),
		"names run together": replaced("GPU0\tGPU1\tGPU2\tNIC0", "GPU0GPU1GPU2NIC0"),
		"old SOC":            replaced("SYS", "SOC"),
		"empty CPU list":     replaced("8-15,24-31", ""),
		"list of NUMA nodes": replaced("\t1\t\t", "\t1,13-19\t\t"),
		"CSV":                replaced("0-7,16-23", `"0-7,16-23"`, "8-15,24-31", `"8-15,24-31"`, "\t", ","),
		"semicolons":         replaced("\t", ";"),
		"no rows for cards":  sample[:strings.Index(sample, "\nNIC0")] + sampleLegend,
	} {
		if got, err := Import(text, ImportOptions{}); err != nil || !reflect.DeepEqual(got, sampleMachine()) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestImportNamesTheLineAndTheCause(t *testing.T) {
	upTo := func(mark string) string { return sample[:strings.Index(sample, mark)] }
	for _, tc := range []struct{ text, want string }{
		{" \n", "the text is empty"},
		{"\nGPU 0: Tesla V100 (UUID: GPU-1)\n", `line 2: "GPU 0: Tesla V100 (UUID: GPU-1)" is not the output of nvidia-smi topo -m`},
		{uniform(2, "OK"), "line 3: this is the matrix of nvidia-smi topo -p2p"},
		{uniform(2, "UP"), `line 2: GPU0 has "UP" in the column GPU1`},
		{"$ nvidia-smi topo -mp\n" + uniform(2, "SYS"), "line 2: this is the output of nvidia-smi topo -mp, which leaves out the NVLinks"},
		{"GPU0 GPU1 CPU Affinity\nGPU0 X NV1864-127\nGPU1 NV18 X 0-63", `line 2: GPU0 has "NV1864-127", where a count of NVLinks has run into`},
		{replaced("8-15,24-31\t1", "8-15,24-311"), "line 4: the row of GPU2 is cut off before its NUMA affinity, or that has run into"},
		{replaced("8-15,24-31\t1", "8-15,24-3\n1\n1"), "line 4: the row of GPU2 is wrapped between digits"},
		{upTo("\nGPU0"), "line 1: no row such as"},
		{upTo("\nGPU2"), "line 3: the table is cut off or incomplete: the header names GPU2"},
		{upTo("\nNIC1"), "line 5: the table is cut off or incomplete: the header names NIC1"},
		{upTo("\tPXB\t8-15"), "line 4: the row of GPU2 is cut off: it has 4 cells, and the header names 5"},
		{upTo("5,24-31"), "line 4: the row of GPU2 is cut off before its NUMA affinity"},
		{sample[strings.Index(sample, "\n")+1:], "line 1: the header that names the columns"},
		{replaced("GPU1\tNV2", "GPU1\tNV1"), "line 3: the table is not symmetric: GPU1 to GPU0 is NV1, but GPU0 to GPU1 on line 2 is NV2"},
		{replaced("NIC0\tPIX", "NIC0\tSYS"), "line 5: the table is not symmetric"},
		{replaced("GPU1\tNV2", "GPU1\tNV0"), `line 3: GPU1 has "NV0" in the column GPU0`},
		{replaced("GPU1\tNV2", "GPU1\tNV2\tNV2"), "line 3: the row of GPU1 has 6 cells"},
		{replaced("GPU0\t X ", "GPU0\tPIX"), "line 2: GPU0 has PIX in its own column"},
		{replaced("NV2\tSYS\tPIX", "NV2\tX\tPIX"), "line 2: GPU0 has X in the column GPU2"},
		{replaced("NV2\tSYS\tPIX", "NV2\tSYS\tNV1"), "line 2: GPU0 has NV1 in the column NIC0"},
		{replaced("\nGPU2", "\nGPU3"), `line 4: there is a row for "GPU3"`},
		{replaced("\tGPU2", "\tGPU3"), "line 1: column 3 is GPU3"},
		{sampleTable + sampleTable, "line 8: a second row for GPU0 follows the one on line 2"},
		{uniform(65, "SYS"), "line 1: the header names 65 GPUs, and the limit is 64"},
	} {
		if _, err := Import(tc.text, ImportOptions{}); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("got %v, want %q", err, tc.want)
		}
	}
}

func TestImportInfersSwitches(t *testing.T) {
	damaged := matrix(8, func(i, _ int) string { return []string{"SYS", "NV17", "NV18"}[min(i, 2)] })
	for name, tc := range map[string]struct {
		text   string
		told   *bool
		fabric string
		// links is what GPU 1 has to the switch, and directly to the last GPU.
		links [2]int
	}{
		"more links than a GPU has": {uniform(8, "NV12"), nil, "NVSwitch", [2]int{12, 0}},
		"64 GPUs":                   {uniform(64, "NV18"), nil, "NVSwitch", [2]int{18, 0}},
		"exactly 18":                {uniform(4, "NV6"), nil, "Mesh", [2]int{0, 6}},
		"lost links":                {damaged, nil, "NVSwitch", [2]int{17, 0}},
		"told of a switch":          {uniform(4, "NV6"), new(true), "NVSwitch", [2]int{6, 0}},
		"told of none":              {uniform(4, "NV12"), new(false), "Mesh", [2]int{0, 12}},
	} {
		m, err := Import(tc.text, ImportOptions{Switch: tc.told})
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if g := m.GPUs[1]; m.Fabric() != tc.fabric || [2]int{g.SwitchLinks, g.Links[len(m.GPUs)-1]} != tc.links {
			t.Errorf("%s: got %s and %+v", name, m.Fabric(), g)
		}
	}
	if _, err := Import(sample, ImportOptions{Switch: new(true)}); err == nil || !strings.Contains(err.Error(), "line 4: the GPUs cannot be behind an NVSwitch") {
		t.Errorf("a chain as a switch: %v", err)
	}
}

func TestImportRealMachines(t *testing.T) {
	// Fabric, network cards, rings of the whole machine, and each GPU's NUMA node.
	want := map[string]string{
		"a100x4-pairs-nv10":   "Pairs 0 0 [-1 -1 -1 -1]",
		"a100x4-polaris":      "Mesh 2 12 [3 2 1 0]",
		"a10x4-all-sys":       "PCIe 2 0 [0 0 0 0]",
		"a800x8":              "NVSwitch 4 8 [0 0 0 0 1 1 1 1]",
		"dgx-a100":            "NVSwitch 12 12 [3 3 1 1 7 7 5 5]",
		"dgx1-p100-soc":       "Mesh 4 4 [-1 -1 -1 -1 -1 -1 -1 -1]",
		"dgx1-v100":           "Mesh 4 6 [-1 -1 -1 -1 -1 -1 -1 -1]",
		"gb200x4-ansi":        "NVSwitch 6 18 [0 0 1 1]",
		"gh200x4":             "Mesh 0 18 [0 1 2 3]",
		"h100-nvl-x8-pairs":   "Pairs 2 0 [0 0 0 0 1 1 1 1]",
		"h100-pcie-x2-bridge": "Pairs 0 12 [1 1]",
		"hgx-h100":            "NVSwitch 12 18 [0 0 0 0 1 1 1 1]",
		"k80x4-old-driver":    "PCIe 1 0 [-1 -1 -1 -1]",
		"power9-traverse":     "Pairs 4 0 [0 0 8 8]",
		"rtx4090x8":           "PCIe 0 0 [0 0 0 0 0 0 0 0]",
		"single-gpu-vm":       "PCIe 1 0 [0]",
		"x4-all-phb":          "PCIe 0 0 [0 0 0 0]",
	}
	for name, text := range captures(t) {
		m := mustImport(t, string(text))
		var numa []int
		for _, g := range m.GPUs {
			numa = append(numa, g.NUMA)
		}
		got := fmt.Sprint(m.Fabric(), " ", len(m.NICs), NewWiring(m).Rate(FirstN(MaxGPUs)).Rings, numa)
		if facts, known := want[name]; known && got != facts {
			t.Errorf("%s: got %s, want %s", name, got, facts)
		}
	}
}

func TestCutOffTextNeverGivesOtherLinks(t *testing.T) {
	for _, text := range []string{sample, uniform(4, "NV12"), matrix(4, func(i, j int) string { return fmt.Sprint("NV", 9+i+j) })} {
		whole := mustImport(t, text)
		for end := range len(text) {
			m, err := Import(text[:end], ImportOptions{})
			if err == nil && !reflect.DeepEqual(m.GPUs, whole.GPUs) {
				t.Fatalf("%q reads as %+v", text[:end], m)
			}
		}
	}
}

func TestValidate(t *testing.T) {
	for want, damage := range map[string]func(m *Machine){
		"GPU 1 has 2 link counts for 3 GPUs":           func(m *Machine) { m.GPUs[1].Links = []int{2, 0} },
		"GPU 0 has 0 PCIe paths for 3 GPUs":            func(m *Machine) { m.GPUs[0].Paths = nil },
		"GPU 0 has 2 PCIe paths for 0 network cards":   func(m *Machine) { m.NICs = nil },
		"GPU 2 has 3 links to GPU 1, which has 1 back": func(m *Machine) { m.GPUs[2].Links[1] = 3 },
		"GPU 0 has -1 links to GPU 2":                  func(m *Machine) { m.GPUs[0].Links[2] = -1 },
		"GPU 0 has the path Path(9) to GPU 1":          func(m *Machine) { m.GPUs[0].Paths[1] = 9 },
		"GPU 1 must have no link":                      func(m *Machine) { m.GPUs[1].Links[1] = 1 },
		"GPUs 0 and 2 have the same UUID":              func(m *Machine) { m.GPUs[0].UUID, m.GPUs[2].UUID = "a", "a" },
		"the machine has 65 GPUs":                      func(m *Machine) { m.GPUs = make([]GPU, 65) },
		"the link speed is -1 GB/s":                    func(m *Machine) { m.LinkGBps = -1 },
	} {
		m := sampleMachine()
		damage(m)
		if err := m.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
