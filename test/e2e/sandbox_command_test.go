package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"gangline.dev/gangline/test/sandbox/control"
)

// ownSandbox starts a sandbox beside the shared one, and returns its children's process IDs.
func ownSandbox(t *testing.T, dir string, args ...string) (*sandboxProcess, []int) {
	t.Helper()
	p, err := startSandbox(dir, args...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.stop(syscall.SIGTERM) }) // Each test checks how its sandbox ends.
	return p, childrenOf(t, dir)
}

func childrenOf(t *testing.T, dir string) []int {
	t.Helper()
	all, err := control.Client{Dir: dir}.Status(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var pids []int
	for _, p := range all {
		if p.PID != 0 {
			pids = append(pids, p.PID)
		}
	}
	return pids
}

// survivors leaves out zombies, which are dead and only wait for a parent to collect them.
func survivors(pids []int) []int {
	return slices.DeleteFunc(slices.Clone(pids), func(pid int) bool {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		return err != nil || strings.Contains(string(status), "State:\tZ")
	})
}

// listeners returns the addresses of the TCP sockets on which the processes listen.
func listeners(t *testing.T, pids []int) []net.IP {
	t.Helper()
	open := map[string]bool{}
	for _, pid := range pids {
		descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)) // The pattern is valid.
		for _, descriptor := range descriptors {
			if target, err := os.Readlink(descriptor); err == nil {
				open[target] = true
			}
		}
	}
	var addresses []net.IP
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		text, _ := os.ReadFile(table) // A machine may have no IPv6.
		for line := range strings.Lines(string(text)) {
			const listening = "0A"
			if f := strings.Fields(line); f[3] == listening && open["socket:["+f[9]+"]"] {
				var ip []byte
				if _, err := fmt.Sscanf(f[1], "%X:", &ip); err != nil {
					t.Fatal(err)
				}
				for word := range slices.Chunk(ip, 4) {
					slices.Reverse(word)
				}
				addresses = append(addresses, ip)
			}
		}
	}
	return addresses
}

func TestSandboxCommandAsAUserRunsIt(t *testing.T) {
	dir := filepath.Join(t.TempDir(), strings.Repeat("a long name, ", 12))
	p, children := ownSandbox(t, dir, "--node", "tray=gb200", "--dra-node", "served=gb200")
	expect := func(succeeds bool, want string, command ...string) {
		t.Helper()
		if command[0] == "gangline-sandbox" {
			command = slices.Insert(command, 2, "--dir", dir)
		}
		out, err := runAgainst(t.Context(), dir, "", command[0], command[1:]...)
		if (err == nil) != succeeds || !strings.Contains(out, want) {
			t.Errorf("%v: want %q and success %v, got %v:\n%s", command, want, succeeds, err, out)
		}
	}

	// When it says "ready", nothing is left to wait for.
	expect(true, "[4]", "kubectl", "get", "node", "tray", "-o", `jsonpath=[{.status.allocatable.nvidia\.com/gpu}]`)
	expect(true, "-", "kubectl", "get", "gputopology", "tray", "-o", "jsonpath={.spec.clique}")
	expect(true, "Observe", "kubectl", "get", "gputopology", "served", "-o", "jsonpath={.status.mode}")
	expect(true, "channel-0", "kubectl", "get", "resourceslices", "-o", "jsonpath={.items[*].spec.devices[*].name}")
	expect(false, "tray has no DRA driver", "gangline-sandbox", "fault", "stop", "dra-driver", "--node", "tray")
	expect(true, "user-a", "kubectl", "auth", "whoami", "--as", "user-a")
	expect(false, "forbidden", "kubectl", "get", "nodes", "--as", "user-a")
	expect(true, "Server Version: v1.", "kubectl", "version")
	expect(true, "created", "kubectl", "apply", "-f", "manifests/examples/job.yaml")

	addresses := listeners(t, append(children, p.Pid))
	if len(addresses) == 0 || slices.ContainsFunc(addresses, func(ip net.IP) bool { return !ip.IsLoopback() }) {
		t.Errorf("the sandbox listens on %v, want only loopback", addresses)
	}

	expect(false, "in use by another sandbox", "gangline-sandbox", "up")
	expect(true, "", "gangline-sandbox", "fault", "add-node", "extra=pcie")
	expect(false, "already a node named extra", "gangline-sandbox", "fault", "add-node", "extra=pcie")
	expect(true, "", "gangline-sandbox", "fault", "lost", "--node", "tray", "--gpu", "1")
	expect(true, "", "kubectl", "wait", "gputopology/tray", "--for=jsonpath={.status.healthy}=3", "--timeout=60s")
	expect(false, "no GPU 9", "gangline-sandbox", "fault", "lost", "--node", "tray", "--gpu", "9")
	expect(false, "[extra served tray]", "gangline-sandbox", "fault", "stop", "agent", "--node", "typo")
	expect(false, `no component is named "schedular"`, "gangline-sandbox", "fault", "stop", "schedular")
	expect(false, "no-such-flag", "gangline-sandbox", "fault", "restart", "kubelet", "--node", "extra", "--", "--no-such-flag")
	expect(true, "", "gangline-sandbox", "fault", "remove-node", "extra")
	expect(true, "", "gangline-sandbox", "fault", "pause", "agent", "--node", "tray")
	expect(true, "paused", "gangline-sandbox", "status")

	children = append(children, childrenOf(t, dir)...)
	if err := p.stop(syscall.SIGINT); err != nil {
		t.Errorf("SIGINT ended the sandbox with %v", err)
	}
	if left := survivors(children); len(left) > 0 {
		t.Errorf("processes %v outlived the sandbox", left)
	}
	expect(false, "no sandbox answers", "gangline-sandbox", "status")

	// The directory can be used again, and starts empty. Even SIGKILL leaves nothing behind.
	p, children = ownSandbox(t, dir, "--node", "other=pcie")
	expect(true, "No resources found", "kubectl", "get", "jobs")
	if err := p.stop(syscall.SIGKILL); err == nil {
		t.Error("a killed sandbox reported success")
	}
	waitUntil(t, waitLimit, "the killed sandbox's children have ended", func() error {
		if left := survivors(children); len(left) > 0 {
			return fmt.Errorf("%v are left", left)
		}
		return nil
	})
}

func TestSandboxCommandRefusesBadInput(t *testing.T) {
	home := t.TempDir()
	precious := filepath.Join(home, "kubeconfig")
	if err := os.WriteFile(precious, []byte("mine"), 0o600); err != nil {
		t.Fatal(err)
	}
	dir := filepath.Join(home, "new")
	for want, args := range map[string][]string{
		"--dir":                         {"up"},
		"unknown flag: --nodes":         {"up", "--dir", dir, "--nodes", "a=pcie"},
		"not NAME=MACHINE":              {"up", "--dir", dir, "--node", "pcie"},
		`"My_Node" is not a node name`:  {"up", "--dir", dir, "--node", "My_Node=pcie"},
		"already a node named a":        {"up", "--dir", dir, "--node", "a=pcie", "--node", "a=gb200"},
		"neither a file nor a built-in": {"up", "--dir", dir, "--node", "a=dgx9"},
		"node a: " + precious:           {"up", "--dir", dir, "--node", "a=" + precious},
		`holds "kubeconfig"`:            {"up", "--dir", home},
		"cannot use --dir":              {"up", "--dir", precious},
		`"gpu" not set`:                 {"fault", "--dir", dir, "lost", "--node", "a"},
		`unknown command "melt"`:        {"fault", "--dir", dir, "melt"},
		"no sandbox answers in " + home: {"fault", "--dir", home, "stop", "scheduler"},
	} {
		if out, err := runAgainst(t.Context(), dir, "", "gangline-sandbox", args...); err == nil || !strings.Contains(out, want) {
			t.Errorf("%v: want an error with %q, got %v:\n%s", args, want, err, out)
		}
	}
	entries, err := os.ReadDir(home)
	if content, _ := os.ReadFile(precious); err != nil || len(entries) != 1 || string(content) != "mine" {
		t.Errorf("refused commands changed %s: it holds %v, and kubeconfig reads %q (%v)", home, entries, content, err)
	}
}
