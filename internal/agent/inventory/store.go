package inventory

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"gangline.dev/gangline/pkg/topology"
)

// memory is the content of the state file.
type memory struct {
	BootID string `json:"bootID"`
	// GPUs are in the order of their indexes.
	GPUs []*history `json:"gpus"`
}

// Load reads what is remembered in dir of the boot with the given ID. The inventory ignores the
// given XIDs as it does the harmless ones. With an error it is empty, and still usable.
func Load(dir, bootID string, ignoredXIDs []int) (*Inventory, error) {
	inv := &Inventory{memory: memory{BootID: bootID}, path: filepath.Join(dir, "gpus.json"), ignored: slices.Concat(harmlessXIDs, ignoredXIDs)}
	data, err := os.ReadFile(inv.path)
	if errors.Is(err, fs.ErrNotExist) {
		return inv, nil
	} else if err != nil {
		return inv, err
	}
	var m memory
	if err := json.Unmarshal(data, &m); err != nil {
		return inv, fmt.Errorf("%s is damaged: %w", inv.path, err)
	}
	if len(m.GPUs) > topology.MaxGPUs || slices.Contains(m.GPUs, nil) {
		return inv, fmt.Errorf("%s is damaged: its list of GPUs is not valid", inv.path)
	}
	if m.BootID != bootID {
		return inv, nil
	}
	inv.memory, inv.saved = m, data
	// An earlier agent may have taken more XIDs for faults.
	for _, r := range inv.GPUs {
		if r.XID == xidContained {
			r.forgiveContained()
		}
		if slices.Contains(inv.ignored, r.XID) {
			r.XID, r.Signs.Energy = 0, 0
		}
	}
	return inv, nil
}

// Save writes the state file if it is out of date. It does not sync, since a crash of the machine
// voids the file anyway.
func (inv *Inventory) Save() error {
	data, err := json.Marshal(inv.memory)
	if err != nil || bytes.Equal(data, inv.saved) {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(inv.path), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(inv.path+".new", data, 0o644); err != nil {
		return err
	}
	if err := os.Rename(inv.path+".new", inv.path); err != nil {
		return err
	}
	inv.saved = data
	return nil
}
