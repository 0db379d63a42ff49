package driver

import (
	"io/fs"
	"testing"

	cdi "tags.cncf.io/container-device-interface/specs-go"
)

// nvcdi finds a GPU's files under /dev/dri through this machine's own sysfs, so a simulated one has none.
func TestTheFilesUnderDevDriNeedNeitherTheAgentsPathsNorANewRuntime(t *testing.T) {
	host := t.TempDir()
	edits := cdi.ContainerEdits{
		DeviceNodes:    []*cdi.DeviceNode{{Path: "/dev/dri/card1", HostPath: host + "/dev/dri/card1", GID: new(uint32(44)), FileMode: new(fs.FileMode(0o660))}},
		AdditionalGIDs: []uint32{44},
		Hooks: []*cdi.Hook{{HookName: "createContainer", Path: "/usr/bin/nvidia-cdi-hook", Args: []string{
			"nvidia-cdi-hook", "create-symlinks", "--link", "../card1::" + host + "/dev/dri/by-path/pci-0000:18:00.0-card",
		}}},
	}
	spec := &Spec{driver: &Driver{host: tree(host), files: tree(host), root: "/"}, hook: hook{known: map[string]bool{}}}
	if err := spec.finish(&edits); err != nil {
		t.Fatal(err)
	}
	if got := edits.Hooks[0].Args[3]; got != "../card1::/dev/dri/by-path/pci-0000:18:00.0-card" {
		t.Errorf("the link is %s", got)
	}
	if node := edits.DeviceNodes[0]; node.HostPath != "/dev/dri/card1" || *node.FileMode != 0o666 {
		t.Errorf("the device is %s, with mode %v", node.HostPath, *node.FileMode)
	}
	if version, _ := cdi.MinimumRequiredVersion(&cdi.Spec{Devices: []cdi.Device{{Name: "GPU-a", ContainerEdits: edits}}}); version != "0.5.0" {
		t.Errorf("the spec needs version %s", version)
	}
}
