package machines

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"gangline.dev/gangline/pkg/topology"
)

func TestBuiltIns(t *testing.T) {
	want := map[string]struct {
		fabric string
		gbps   float64
	}{"dgx1-v100": {"Mesh", 120}, "hgx-h100": {"NVSwitch", 360}, "gb200": {"NVSwitch", 720}, "bridged-pairs": {"Pairs", 0}, "pcie": {"PCIe", 0}}
	for _, name := range Names() {
		m, err := Load(strings.ToUpper(name))
		if err == nil {
			err = m.Validate()
		}
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if q := topology.NewWiring(m).Rate(topology.FirstN(len(m.GPUs))); m.Fabric() != want[name].fabric || q.GBps != want[name].gbps {
			t.Errorf("%s: got %s and %+v, want %+v", name, m.Fabric(), q, want[name])
		}
	}
}

func TestDGX1IsWiredLikeARealOne(t *testing.T) {
	const capture = "../../../shared/machines/dgx1-v100.txt"
	if _, err := os.Stat(capture); err != nil {
		t.Skip("the captures of real machines are absent")
	}
	captured, err := Load(capture)
	if err != nil {
		t.Fatal(err)
	}
	m, _ := BuiltIn("dgx1-v100")
	for i, g := range captured.GPUs {
		if !slices.Equal(m.GPUs[i].Links, g.Links) || !slices.Equal(m.GPUs[i].Paths, g.Paths) {
			t.Errorf("GPU %d: got %+v, want %+v", i, m.GPUs[i], g)
		}
	}
}

func saved(t *testing.T, name, text string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestLoadReadsAFileHoweverItWasSaved(t *testing.T) {
	const table = "\tGPU0\tGPU1\nGPU0\tX\tNV2\nGPU1\tNV2\tX\n"
	want, err := topology.Import(table, topology.ImportOptions{})
	if err != nil {
		t.Fatal(err)
	}
	wide := func(order unicode.Endianness, mark unicode.BOMPolicy) string {
		text, _ := unicode.UTF16(order, mark).NewEncoder().String(table)
		return text
	}
	for name, text := range map[string]string{
		"Windows code page":  strings.ReplaceAll(table, "\t", "\xa0"),
		"CRLF and a BOM":     "\ufeff" + strings.ReplaceAll(table, "\n", "\r\n"),
		"CR":                 strings.ReplaceAll(table, "\n", "\r"),
		"UTF-16":             wide(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16, big-endian": wide(unicode.BigEndian, unicode.UseBOM),
	} {
		if got, err := Load(saved(t, "topo.txt", text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestLoadNamesTheCause(t *testing.T) {
	file := saved(t, "cut.txt", "GPU0 GPU1\nGPU0 X NV2\n")
	huge := saved(t, "huge.txt", strings.Repeat(" ", MaxFileMiB<<20+1))
	for name, want := range map[string]string{
		"dgx1":      `"dgx1" is neither a file nor a built-in machine (bridged-pairs, dgx1-v100,`,
		file:        "cut.txt: line 2: the table is cut off",
		huge:        "huge.txt: it is over the limit of 4 MiB",
		t.TempDir(): "is a directory",
	} {
		if _, err := Load(name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
