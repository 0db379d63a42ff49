package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"gangline.dev/gangline/test/sandbox/control"
)

// stopGrace is how long a process has between SIGTERM and SIGKILL.
const stopGrace = 5 * time.Second

// process is a component that is started again when it dies, as a kubelet would do.
type process struct {
	name string
	// command prepares each run.
	command func(context.Context) (*exec.Cmd, error)
	// ready fails until a run does its job. It may be nil.
	ready func(context.Context) error
	// standbyFor is set on a second replica, which runs only on request, and names the first.
	standbyFor string
	log        string
	warn       func(format string, args ...any)
	// alive can be read without mu, which another process's command may not take.
	alive atomic.Bool
	// disturbed is set by a fault and cleared by a reset.
	disturbed atomic.Bool

	mu sync.Mutex // guards the fields below
	// run is the latest run, ended or not. It is nil while the process is meant to be down.
	run     *run
	extra   []string
	paused  bool
	retired bool
	crashes int
}

// run is one life of a process.
type run struct {
	*os.Process
	// err is set before ended is closed.
	err   error
	ended chan struct{}
}

func (r *run) over() bool {
	select {
	case <-r.ended:
		return true
	default:
		return false
	}
}

// start runs the process with extra arguments and waits until it is ready.
func (p *process) start(ctx context.Context, extra ...string) error {
	r, err := p.launch(ctx, extra)
	if err != nil {
		return err
	}
	return p.wait(ctx, r)
}

// wait returns once the run is ready, or has ended.
func (p *process) wait(ctx context.Context, r *run) error {
	if p.ready == nil {
		return nil
	}
	err := await(ctx, func(ctx context.Context) error {
		if r.over() {
			return fatal{fmt.Errorf("it ended (%v)", r.err)}
		}
		return p.ready(ctx)
	})
	if err != nil {
		return fmt.Errorf("%s did not become ready: %w\nThe end of %s:\n%s", p.name, err, p.log, control.LogTail(p.log, 0, 15))
	}
	return nil
}

// launch is start without the wait.
func (p *process) launch(ctx context.Context, extra []string) (*run, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.run != nil && !p.run.over() {
		return nil, fmt.Errorf("%s is already running; use restart", p.name)
	}
	p.extra = extra
	if err := p.spawn(ctx, 0); err != nil {
		return nil, fmt.Errorf("starting %s: %w", p.name, err)
	}
	return p.run, nil
}

// spawn needs p.mu held. backoff is how long this run was held back after a crash.
func (p *process) spawn(ctx context.Context, backoff time.Duration) error {
	if p.retired {
		return errors.New("it has been removed")
	}
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	cmd, err := p.command(ctx)
	if err != nil {
		return err
	}
	log, err := os.OpenFile(p.log, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd.Args = append(cmd.Args, p.extra...)
	cmd.Stdout, cmd.Stderr = log, log
	// Its own group keeps a terminal's Ctrl-C for the supervisor.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}

	r, started := &run{ended: make(chan struct{})}, make(chan error)
	go func() {
		// Pdeathsig fires when the thread that forked ends, so that thread is kept for the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		p.alive.Store(err == nil)
		started <- err
		if err == nil {
			r.err = cmd.Wait()
			p.alive.Store(false)
			close(r.ended)
		}
	}()
	if err := <-started; err != nil {
		return err
	}
	r.Process = cmd.Process
	p.run, p.paused = r, false
	go p.revive(r, backoff)
	return nil
}

// revive starts the process again if r ends without being told to.
func (p *process) revive(r *run, backoff time.Duration) {
	began := time.Now()
	<-r.ended
	if time.Since(began) > time.Minute {
		backoff = 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.run == r {
		p.crashes++
		p.warn("%s ended (%v) and will be restarted; see %s", p.name, r.err, p.log)
	}
	for p.run == r {
		backoff = min(2*backoff+200*time.Millisecond, 10*time.Second)
		p.mu.Unlock()
		time.Sleep(backoff)
		p.mu.Lock()
		if p.run != r {
			return
		}
		if err := p.spawn(context.Background(), backoff); err != nil {
			p.warn("restarting %s: %v", p.name, err)
		}
	}
}

// stop signals the process and returns once it has ended. It then stays down.
func (p *process) stop(signal syscall.Signal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.run
	if r == nil {
		return
	}
	p.run, p.paused = nil, false
	// Signalling fails only if it has ended already.
	_ = r.Signal(signal)
	_ = r.Signal(syscall.SIGCONT)
	select {
	case <-r.ended:
	case <-time.After(stopGrace):
		_ = r.Kill()
		<-r.ended
	}
}

// retire kills the process for good.
func (p *process) retire() {
	p.mu.Lock()
	p.retired = true
	p.mu.Unlock()
	p.stop(syscall.SIGKILL)
}

func (p *process) pause(paused bool) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.run == nil || p.run.over() {
		return fmt.Errorf("%s is not running", p.name)
	}
	p.paused = paused
	if paused {
		return p.run.Signal(syscall.SIGSTOP)
	}
	return p.run.Signal(syscall.SIGCONT)
}

// The states of a process.
const (
	stateRunning = "running"
	statePaused  = "paused"
	stateStopped = "stopped"
	stateCrashed = "crashed"
)

func (p *process) status() control.Process {
	p.mu.Lock()
	defer p.mu.Unlock()
	status := control.Process{Name: p.name, Crashes: p.crashes}
	switch {
	case p.run == nil:
		status.State = stateStopped
	case p.run.over():
		status.State = stateCrashed
	case p.paused:
		status.State, status.PID = statePaused, p.run.Pid
	default:
		status.State, status.PID = stateRunning, p.run.Pid
	}
	return status
}

// restore brings the process back to how it first ran.
func (p *process) restore(ctx context.Context) error {
	p.mu.Lock()
	r := p.run
	asFirst := r != nil && !r.over() && !p.paused && len(p.extra) == 0
	p.mu.Unlock()
	if asFirst {
		return p.wait(ctx, r)
	}
	p.stop(syscall.SIGKILL)
	return p.start(ctx)
}

// child prepares a command that sees nothing of the user's own clusters or proxies.
func (s *sandbox) child(dir, binary string, args ...string) *exec.Cmd {
	cmd := exec.Command(binary, args...)
	cmd.Dir = dir
	// Collecting garbage half as often makes a start markedly cheaper.
	cmd.Env = []string{"HOME=" + s.path(stateDir), "TMPDIR=" + s.path(stateDir), "GOGC=200"}
	for _, v := range os.Environ() {
		if strings.HasPrefix(v, "GO") || strings.HasPrefix(v, "PATH=") || strings.HasPrefix(v, "TZ=") {
			cmd.Env = append(cmd.Env, v)
		}
	}
	return cmd
}
