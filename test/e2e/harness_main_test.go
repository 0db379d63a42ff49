package e2e

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	// envBuilt, when set, says that bin/ is fresh.
	envBuilt = "GANGLINE_E2E_BUILT"
	// envDir names the shared sandbox's directory, whose logs then outlast the tests.
	envDir = "GANGLINE_E2E_DIR"
)

// repoRoot is absolute.
var repoRoot string

func binary(name string) string { return filepath.Join(repoRoot, "bin", name) }

func TestMain(m *testing.M) {
	if err := prepareBinaries(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	// Clients complain whenever a test stops the API server.
	klog.SetLogger(logr.Discard())
	ctrllog.SetLogger(logr.Discard())
	code := m.Run()
	if err := stopSharedSandbox(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = cmp.Or(code, 1)
	}
	os.Exit(code)
}

func prepareBinaries() (err error) {
	repoRoot, err = os.Getwd()
	if err != nil {
		return err
	}
	for {
		if _, err := os.Stat(filepath.Join(repoRoot, "go.mod")); err == nil {
			break
		}
		if repoRoot == filepath.Dir(repoRoot) {
			return errors.New("run the tests from inside the repository")
		}
		repoRoot = filepath.Dir(repoRoot)
	}
	if os.Getenv(envBuilt) != "" {
		return nil
	}
	build := exec.Command("make", "-s", "-C", repoRoot, "build")
	build.Stdout, build.Stderr = os.Stderr, os.Stderr
	if err := build.Run(); err != nil {
		return fmt.Errorf("make build: %w", err)
	}
	return nil
}

// sandboxProcess is a gangline-sandbox up that has printed "ready".
type sandboxProcess struct {
	*os.Process
	// err and output may be read once ended is closed.
	ended  chan struct{}
	err    error
	output bytes.Buffer
}

func startSandbox(dir string, args ...string) (*sandboxProcess, error) {
	cmd := exec.Command(binary("gangline-sandbox"), append([]string{"up", "--dir", dir}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	cmd.Stderr = cmd.Stdout
	p, ready := &sandboxProcess{ended: make(chan struct{})}, make(chan struct{})
	go func() {
		// Pdeathsig follows the thread that forked.
		runtime.LockOSThread()
		defer close(p.ended)
		p.err = cmd.Start()
		if p.err != nil {
			return
		}
		p.Process = cmd.Process
		for lines := bufio.NewScanner(out); lines.Scan(); {
			p.output.WriteString(lines.Text() + "\n")
			if lines.Text() == "ready" {
				close(ready)
			}
		}
		p.err = cmd.Wait()
	}()
	select {
	case <-ready:
		return p, nil
	case <-p.ended:
		return nil, fmt.Errorf("the sandbox ended before it was ready (%v):\n%s", p.err, &p.output)
	}
}

// stop signals the sandbox and returns how it ended.
func (p *sandboxProcess) stop(signal os.Signal) error {
	// This fails only if it has ended already.
	_ = p.Signal(signal)
	select {
	case <-p.ended:
		return p.err
	case <-time.After(waitLimit):
		return errors.Join(fmt.Errorf("the sandbox did not end on %v", signal), p.Kill())
	}
}
