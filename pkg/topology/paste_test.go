package topology

import (
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
)

// otherOutput is what people run beside nvidia-smi topo -m.
var otherOutput = map[string]string{
	"the main table": `me@gpu0:~$ nvidia-smi
Mon Mar  2 10:00:00 2026
+---------------------------------------------------------------------------+
| NVIDIA-SMI 570.86    Driver Version: 570.86    CUDA Version: 12.8         |
| GPU  Name          Persistence-M | Bus-Id     Disp.A | Volatile Uncorr. ECC |
|   0  NVIDIA A100-SXM4-80GB    On | 00000000:07:00.0 Off |                0 |
| N/A   31C    P0       62W / 400W |   4MiB / 81920MiB |    0%      Default |
|    0   N/A  N/A      2210      G   X                                 4MiB |
+---------------------------------------------------------------------------+
`,
	"-L":        "$ nvidia-smi -L\nGPU 0: NVIDIA A100-SXM4-80GB (UUID: GPU-0a1b)\n  MIG 1g.10gb Device 0: (UUID: MIG-2c3d)\n",
	"nvlink -s": "GPU 0: NVIDIA A100-SXM4-80GB (UUID: GPU-0a1b)\n\t Link 0: 25 GB/s\n\t Link 1: <inactive>\n",
	"topo -p2p": " \tGPU0\tGPU1\tGPU2\t\n GPU0\tX\tOK\tCNS\t\n GPU1\tOK\tX\tOK\t\n GPU2\tCNS\tOK\tX\t\n\nLegend:\n\n  X    = Self\n  OK   = Status Ok\n",
	"topo -mp":  "$ nvidia-smi topo -mp\n" + uniform(3, "PHB") + "\n$ nvidia-smi topo -m | tee topo.txt\n",
	"a number":  "0\n",
}

func expectMachine(t *testing.T, what, text string, want *Machine) {
	t.Helper()
	if got, err := Import(text, ImportOptions{}); err != nil || !reflect.DeepEqual(got.GPUs, want.GPUs) {
		t.Errorf("%s: got %+v, %v from\n%s", what, got, err, text)
	}
}

func TestImportPassesOverOtherOutput(t *testing.T) {
	for name, other := range otherOutput {
		expectMachine(t, name+" before", other+sample, sampleMachine())
		expectMachine(t, name+" after", sample+other, sampleMachine())
		expectMachine(t, name+" straight after the rows", sampleTable+other, sampleMachine())
	}
	expectMachine(t, "a prompt in the header's line", "me@gpu0:~$ nvidia-smi topo -m"+sample, sampleMachine())
	expectMachine(t, "a host called gpu0", prefixed("gpu0: "), sampleMachine())
}

func TestImportPullsCellsApart(t *testing.T) {
	for name, text := range map[string]string{
		"two cells":           replaced("SYS\tPIX", "SYSPIX", "NV1\tPHB", "NV1PHB"),
		"a cell and the CPUs": replaced("SYS\t0-7", "SYS0-7"),
		"a name and a cell":   replaced("GPU1\tNV2", "GPU1NV2", "NIC0\tPIX", "NIC0PIX"),
		"the last two notes":  replaced("\t\tN/A", "N/A"),
		"the whole header":    "GPU0GPU1GPU2NIC0NIC1CPU AffinityNUMA AffinityGPU NUMA ID" + sample[strings.Index(sample, "\n"):],
		"old names of cards":  replaced("NIC0\tNIC1", "mlx5_0mlx5_1", "NIC0\t", "mlx5_0", "NIC1\t", "mlx5_1"),
		"all cells":           replaced("\t X ", "X", "\tNV", "NV", "\tSYS", "SYS", "\tP", "P"),
	} {
		expectMachine(t, name, text, sampleMachine())
	}
}

// folded breaks each line as a terminal of some width does. Many a clipboard then trims the lines.
func folded(text string, width int, trim bool) string {
	var lines []string
	for line := range strings.SplitSeq(text, "\n") {
		var wide []byte
		for _, c := range []byte(line) {
			if c == '\t' {
				wide = append(wide, strings.Repeat(" ", 8-len(wide)%8)...)
			} else {
				wide = append(wide, c)
			}
		}
		for len(wide) > width {
			lines, wide = append(lines, string(wide[:width])), wide[width:]
		}
		lines = append(lines, string(wide))
	}
	for i := 0; trim && i < len(lines); i++ {
		lines[i] = strings.TrimSpace(lines[i])
	}
	return strings.Join(lines, "\n")
}

func TestImportJoinsWrappedLines(t *testing.T) {
	for _, text := range []string{sample, uniform(16, "NV18"), replaced("0-7,16-23", "0,2,4,6,8,10,12,14,16,18,20,22,24,26,28,30,32,34,36,38,40,42")} {
		want := mustImport(t, text)
		for width := 60; width <= 140; width++ {
			expectMachine(t, fmt.Sprint(width, " columns"), folded(text, width, false), want)
			expectMachine(t, fmt.Sprint(width, " columns, trimmed"), folded(text, width, true), want)
		}
	}
	expectMachine(t, "a quoted mail", strings.NewReplacer("\tCPU", "\n> CPU", "\t0-7", "\n> 0-7").Replace(prefixed("> ")), sampleMachine())
}

func TestRealMachinesSurviveWrapping(t *testing.T) {
	for name, text := range captures(t) {
		plain := strings.Join(plainLines(string(text)), "\n")
		for _, width := range []int{80, 101, 132} {
			expectMachine(t, name, folded(plain, width, true), mustImport(t, plain))
		}
	}
}

func TestARealPasteWithCellsRunTogether(t *testing.T) {
	text, err := os.ReadFile("../../../shared/inputs/topo-glued-cells.txt")
	if err != nil {
		t.Skip("the paste is absent")
	}
	m := mustImport(t, string(text))
	if len(m.GPUs) != 8 || len(m.NICs) != 16 || m.Fabric() != "NVSwitch" || m.GPUs[4].SwitchLinks != 18 || m.GPUs[4].NICPaths[10] != PathPIX {
		t.Errorf("got %+v", m)
	}
}

// printed is what nvidia-smi topo -m would print for a machine, without the rows of the cards.
func printed(m *Machine) string {
	var b strings.Builder
	for i := range m.GPUs {
		fmt.Fprintf(&b, "\tGPU%d", i)
	}
	for i := range m.NICs {
		fmt.Fprintf(&b, "\tNIC%d", i)
	}
	b.WriteString("\tCPU Affinity\tNUMA Affinity")
	for i, g := range m.GPUs {
		fmt.Fprintf(&b, "\nGPU%d", i)
		for j, other := range m.GPUs {
			c := cell{path: g.Paths[j]}
			if i != j {
				c.links = g.Links[j] + min(g.SwitchLinks, other.SwitchLinks)
			}
			fmt.Fprintf(&b, "\t%s", c)
		}
		for _, path := range g.NICPaths {
			fmt.Fprintf(&b, "\t%s", path)
		}
		b.WriteString("\t0-15\t" + strings.Replace(fmt.Sprint(g.NUMA), "-1", "N/A", 1))
	}
	return b.String() + "\n"
}

// FuzzImport checks that whatever is accepted is a machine that can be used, that reads the same when it
// is printed, and that a terminal of any width cannot turn into another.
func FuzzImport(f *testing.F) {
	for _, text := range []string{sample, uniform(4, "NV18"), replaced("\t", ";"), replaced("SYS\tPIX", "SYSPIX"), folded(sample, 50, true)} {
		f.Add(text, uint8(30))
	}
	for _, other := range otherOutput {
		f.Add(sampleTable+other, uint8(7))
	}
	f.Fuzz(func(t *testing.T, text string, width uint8) {
		m, err := Import(text, ImportOptions{})
		if err != nil {
			return
		}
		if _, ok := NewWiring(m).Pick(FirstN(MaxGPUs), Ask{GPUs: 1}); !ok {
			t.Errorf("no GPU to pick in %+v", m)
		}
		want := printed(m)
		if got := printed(mustImport(t, want)); got != want {
			t.Errorf("printed as\n%s\nit reads as\n%s", want, got)
		}
		wrapped := folded(want, 20+int(width), width%2 == 0)
		if again, err := Import(wrapped, ImportOptions{}); err == nil && printed(again) != want {
			t.Errorf("wrapped as\n%s\nit reads as\n%s", wrapped, printed(again))
		}
	})
}
