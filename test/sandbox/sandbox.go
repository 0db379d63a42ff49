// Package sandbox runs a real Kubernetes cluster with simulated GPUs, without root, on loopback.
//
// It is the supervisor: every server is a child process. It installs Gangline from install.yaml
// and knows no more of Gangline's components than the flags that fit them to one machine.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"gangline.dev/gangline/pkg/topology"
	"gangline.dev/gangline/test/sandbox/control"
)

// patience bounds every wait for something to become ready. It is generous for loaded machines.
const patience = 3 * time.Minute

type sandbox struct {
	dir, executable string
	out             io.Writer
	ca              *authority
	server          string
	kube            kubernetes.Interface
	dynamic         dynamic.Interface
	manifest        *manifest
	// closers run in reverse when the sandbox ends.
	closers []func() error

	mu        sync.Mutex // guards the fields below
	processes map[string]*process
	nodes     map[string]control.Node
	ending    bool
}

// Up runs a sandbox in dir until ctx ends. It prints the line "ready" to out once everything works.
func Up(ctx context.Context, dir string, nodes []control.Node, out io.Writer) error {
	s := &sandbox{out: out, processes: map[string]*process{}, nodes: map[string]control.Node{}}
	defer s.end()
	loaded, err := s.admit(nodes)
	if err != nil {
		return err
	}
	if err := s.prepare(dir); err != nil {
		return err
	}
	if err := s.boot(ctx, nodes, loaded); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	s.say("kubeconfig: %s", s.path(control.KubeconfigFile))
	s.say("ready")
	<-ctx.Done()
	return nil
}

// prepare finds every mistake that it can before a file is written or a process started.
func (s *sandbox) prepare(dir string) (err error) {
	s.manifest, err = readManifest()
	if err != nil {
		return err
	}
	s.executable, err = os.Executable()
	if err != nil {
		return err
	}
	for name := range s.manifest.deployments {
		if _, err := os.Stat(s.binary(name)); err != nil {
			return fmt.Errorf("%s must lie beside gangline-sandbox; run make build (%w)", name, err)
		}
	}
	s.dir, err = filepath.Abs(dir)
	if err != nil {
		return err
	}
	lock, err := lockDir(s.dir)
	if err != nil {
		return err
	}
	s.closeAtEnd(lock.Close)
	return nil
}

func (s *sandbox) boot(ctx context.Context, nodes []control.Node, loaded []*topology.Machine) error {
	s.say("starting etcd and the API server")
	if err := s.startAPIServer(ctx); err != nil {
		return err
	}
	s.say("installing Gangline")
	if err := s.install(ctx); err != nil {
		return err
	}
	s.say("starting controllers, schedulers and nodes")
	all, starting := errgroup.WithContext(ctx)
	all.Go(func() error { return s.startControllers(starting) })
	all.Go(func() error { return s.startDefaultScheduler(starting) })
	all.Go(func() error { return s.startGanglineScheduler(starting) })
	all.Go(func() error { return s.startGanglineController(starting) })
	all.Go(func() error { return s.startNodes(starting, nodes, loaded) })
	if err := all.Wait(); err != nil {
		return err
	}
	return s.serve(ctx)
}

// end kills everything at once: nothing in a sandbox is worth a graceful stop.
func (s *sandbox) end() {
	s.mu.Lock()
	s.ending = true
	s.mu.Unlock()
	var wg sync.WaitGroup
	for _, p := range s.list() {
		wg.Go(p.retire)
	}
	wg.Wait()
	for _, c := range slices.Backward(s.closers) {
		_ = c()
	}
}

// closeAtEnd may be called while the sandbox boots.
func (s *sandbox) closeAtEnd(c func() error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closers = append(s.closers, c)
}

// register makes a process known by name, and sure to end with the sandbox.
func (s *sandbox) register(p *process) *process {
	p.log = s.path(control.LogsDir, p.name+".log")
	p.warn = s.say
	s.mu.Lock()
	defer s.mu.Unlock()
	p.retired = s.ending
	s.processes[p.name] = p
	return p
}

func (s *sandbox) process(name string) *process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.processes[name]
}

func (s *sandbox) path(parts ...string) string { return filepath.Join(s.dir, filepath.Join(parts...)) }

func (s *sandbox) binary(name string) string { return filepath.Join(filepath.Dir(s.executable), name) }

func (s *sandbox) say(format string, args ...any) { _, _ = fmt.Fprintf(s.out, format+"\n", args...) }

// fatal marks an error that waiting longer will not cure.
type fatal struct{ error }

// await returns once check does not fail, or else check's last complaint.
func await(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for delay := 20 * time.Millisecond; ; delay = min(delay*5/4, 150*time.Millisecond) {
		attempt, cancel := context.WithTimeout(ctx, 15*time.Second)
		err := check(attempt)
		cancel()
		if err == nil || errors.As(err, &fatal{}) {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting: %w", err)
		case <-time.After(delay):
		}
	}
}
