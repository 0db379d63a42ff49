package inventory_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"gangline.dev/gangline/internal/agent/discover"
	"gangline.dev/gangline/internal/agent/inventory"
	"gangline.dev/gangline/pkg/topology"
)

// scan returns sound GPUs with the given UUIDs, two NVLinks apart. "?" is one that does not answer.
func scan(uuids ...string) *discover.Scan {
	s := &discover.Scan{LinkGBps: 25}
	for i, uuid := range uuids {
		g := discover.GPU{GPU: topology.GPU{UUID: uuid, Links: make([]int, len(uuids)), Paths: slices.Repeat([]topology.Path{topology.PathPHB}, len(uuids))}}
		g.Paths[i], g.Signs.Energy = topology.PathSelf, 1000
		for j, peer := range uuids {
			if i != j && uuid != "?" && peer != "?" {
				g.Links[j] = 2
			}
		}
		if uuid == "?" {
			g.UUID, g.Err = "", nvml.ERROR_GPU_IS_LOST
		}
		s.GPUs = append(s.GPUs, g)
	}
	return s
}

func abc() *discover.Scan { return scan("a", "b", "c") }

// signs returns abc with other signs on GPU b.
func signs(signs discover.Signs) *discover.Scan {
	s := abc()
	s.GPUs[1].Signs = signs
	return s
}

// unread returns abc with none of GPU b's signs read.
func unread() *discover.Scan {
	s := signs(discover.Signs{})
	u := &s.GPUs[1].Unread
	u.Uncorrected, u.NeedsReset, u.Energy = true, true, true
	return s
}

func linksAB(n int) *discover.Scan {
	s := abc()
	s.GPUs[0].Links[1], s.GPUs[1].Links[0] = n, n
	return s
}

type step struct {
	reboot bool
	clear  string
	scan   *discover.Scan
	// xid is raised by GPU b.
	xid int
	// want has each GPU's UUID, and after a colon its fault.
	want string
}

func TestTheLifeOfAMachine(t *testing.T) {
	for name, steps := range map[string][]step{
		"a silent GPU keeps its name":           {{scan: abc(), want: "a b c"}, {scan: scan("a", "?", "c"), want: "a b:Lost c"}, {scan: abc(), want: "a b c"}},
		"a GPU that is not listed leaves a gap": {{scan: abc(), want: "a b c"}, {scan: scan("b", "c"), want: "a:Lost b c"}, {scan: scan("?", "c"), want: "a:Lost b:Lost c"}},
		"a reboot numbers the GPUs anew":        {{scan: abc(), want: "a b c"}, {reboot: true, scan: scan("a", "c"), want: "a c"}},
		"a GPU silent from the start gets its name later": {
			{scan: scan("a", "?", "c"), want: "a :Lost c"}, {scan: scan("a", "?", "c"), want: "a :Lost c"}, {scan: abc(), want: "a b c"},
		},
		"a new GPU moves no other":                     {{scan: scan("a", "c"), want: "a c"}, {scan: abc(), want: "a c b"}},
		"an application's XID is nothing":              {{scan: abc(), xid: 13, want: "a b c"}, {scan: abc(), xid: 109, want: "a b c"}},
		"an ignored XID is nothing":                    {{scan: abc(), xid: 140, want: "a b c"}},
		"an XID that NVIDIA says to ignore is nothing": {{scan: abc(), xid: 63, want: "a b c"}, {scan: abc(), xid: 137, want: "a b c"}},
		"a contained memory error is nothing, though it is counted": {
			{scan: signs(discover.Signs{Uncorrected: 1}), xid: 94, want: "a b c"}, {scan: signs(discover.Signs{Uncorrected: 2}), want: "a b:NeedsReset c"},
			{scan: signs(discover.Signs{Uncorrected: 3}), xid: 94, want: "a b:NeedsReset c"},
		},
		"signs that were not read are no reset": {
			{scan: signs(discover.Signs{Uncorrected: 1, NeedsReset: true, Energy: 1000}), xid: 48, want: "a b:XID c"},
			{scan: unread(), want: "a b:XID c"}, {scan: signs(discover.Signs{}), want: "a b c"},
		},
		"an XID lasts until a reboot": {{scan: abc(), xid: 61, want: "a b:XID c"}, {scan: abc(), want: "a b:XID c"}, {reboot: true, scan: abc(), want: "a b c"}},
		"an XID outlasts a silence":   {{scan: abc(), xid: 61, want: "a b:XID c"}, {scan: scan("a", "?", "c"), want: "a b:Lost c"}, {scan: abc(), want: "a b:XID c"}},
		"energy that goes back is a reset": {
			{scan: abc(), xid: 61, want: "a b:XID c"}, {scan: signs(discover.Signs{Energy: 2000}), want: "a b:XID c"}, {scan: signs(discover.Signs{Energy: 5}), want: "a b c"},
		},
		"a request for a reset that ends is a reset": {
			{scan: abc(), xid: 119, want: "a b:XID c"},
			{scan: signs(discover.Signs{Energy: 1000, NeedsReset: true}), want: "a b:XID c"},
			{scan: abc(), want: "a b c"},
		},
		"a memory error counts without its XID": {
			{scan: signs(discover.Signs{Uncorrected: 1}), want: "a b:NeedsReset c"}, {scan: signs(discover.Signs{}), want: "a b c"},
		},
		"clearing forgives only the past": {
			{scan: signs(discover.Signs{Uncorrected: 1, NeedsReset: true}), xid: 48, want: "a b:XID c"},
			{clear: "0, 2", scan: signs(discover.Signs{Uncorrected: 1, NeedsReset: true}), want: "a b:XID c"},
			{clear: " B ", scan: signs(discover.Signs{Uncorrected: 1, NeedsReset: true}), want: "a b c"},
			{scan: signs(discover.Signs{Uncorrected: 2, NeedsReset: true}), want: "a b:NeedsReset c"},
		},
		"a link that never worked is no fault": {{scan: linksAB(0), want: "a b c"}},
		"a link that worked is missed": {
			{scan: abc(), want: "a b c"}, {scan: linksAB(1), want: "a:LinkDown b:LinkDown c"}, {scan: abc(), want: "a b c"},
			{scan: linksAB(0), want: "a:LinkDown b:LinkDown c"}, {clear: "ALL", scan: linksAB(0), want: "a b c"},
		},
	} {
		for mode, restarts := range map[string]bool{"in one run": false, "through restarts": true} {
			t.Run(name+" "+mode, func(t *testing.T) { live(t, steps, restarts) })
		}
	}
}

func live(t *testing.T, steps []step, restarts bool) {
	dir, boot := t.TempDir(), "boot"
	var inv *inventory.Inventory
	for n, step := range steps {
		var err error
		if step.reboot {
			boot += "+"
		}
		if inv == nil || restarts || step.reboot {
			inv, err = inventory.Load(dir, boot, []int{140})
			if err != nil {
				t.Fatal(err)
			}
		}
		if step.clear != "" {
			if _, err := inv.Clear(step.clear); err != nil {
				t.Fatal(err)
			}
		}
		var xids []discover.XID
		if step.xid != 0 {
			xids = append(xids, discover.XID{UUID: "b", Code: step.xid})
		}
		s := inv.Update(step.scan, xids)
		got := s.UUIDs(topology.FirstN(len(s.Machine.GPUs)))
		for _, f := range slices.Concat(s.Unavailable, s.Degraded) {
			got[f.Index] += ":" + f.Reason
		}
		if diff := cmp.Diff(strings.Fields(step.want), got, cmpopts.EquateEmpty()); diff != "" {
			t.Fatalf("step %d (-want +got):\n%s", n, diff)
		}
		if err := s.Machine.Validate(); err != nil {
			t.Fatalf("step %d: %v", n, err)
		}
		if err := inv.Save(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestABadRequestClearsNothing(t *testing.T) {
	inv, _ := inventory.Load(t.TempDir(), "boot", nil)
	inv.Update(abc(), []discover.XID{{UUID: "b", Code: 48}})
	for _, names := range []string{"", "1,3", "1,-1", "1,", "b;c"} {
		if _, err := inv.Clear(names); err == nil || !strings.Contains(err.Error(), "use indexes or UUIDs") {
			t.Errorf("%q: got %v", names, err)
		}
	}
	if inv.Update(abc(), nil).Usable().Has(1) {
		t.Error("GPU 1 was cleared")
	}
}

func TestADamagedStateFileIsReportedAndReplaced(t *testing.T) {
	for _, text := range []string{"", `{"bootID": "boot", "gpus": [{`, `{"bootID": "boot", "gpus": [null]}`} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "gpus.json"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		inv, err := inventory.Load(dir, "boot", nil)
		if err == nil || inv.Update(abc(), nil).Usable().Len() != 3 || inv.Save() != nil {
			t.Errorf("%q: want an error and a working inventory, got %v", text, err)
		}
		if _, err := inventory.Load(dir, "boot", nil); err != nil {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestTheFaultsOfAnEarlierReleaseStandButForHarmlessXIDs(t *testing.T) {
	dir := t.TempDir()
	const stored = `{"bootID":"boot","gpus":[
		{"uuid":"d","model":"","memoryMiB":0,"numa":0,"xid":94,"signs":{"uncorrected":1,"energy":900}},
		{"uuid":"c","model":"","memoryMiB":0,"numa":0,"xid":63,"signs":{"energy":900},"peakLinks":[2,0,2,4]},
		{"uuid":"b","model":"","memoryMiB":0,"numa":0,"xid":79,"signs":{"energy":900}},
		{"uuid":"a","model":"","memoryMiB":0,"numa":0,"signs":{"uncorrected":1},"cleared":{"uncorrected":1}}]}`
	if err := os.WriteFile(filepath.Join(dir, "gpus.json"), []byte(stored), 0o600); err != nil {
		t.Fatal(err)
	}
	inv, err := inventory.Load(dir, "boot", nil)
	if err != nil {
		t.Fatal(err)
	}
	now := scan("a", "b", "c", "d")
	now.GPUs[0].Signs.Uncorrected, now.GPUs[3].Signs.Uncorrected = 1, 1
	s := inv.Update(now, nil)
	if got := s.UUIDs(s.Usable()); !slices.Equal(got, []string{"d", "c", "a"}) || len(s.Degraded) != 1 || s.Degraded[0].UUID != "c" {
		t.Errorf("usable are %v, and degraded %+v", got, s.Degraded)
	}
}
