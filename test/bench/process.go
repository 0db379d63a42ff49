package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// ticksPerSecond is the unit of CPU time in /proc, on every architecture that Go supports.
const ticksPerSecond = 100

// process is a child that ends with the benchmark.
type process struct {
	cmd   *exec.Cmd
	log   string
	ended chan struct{}
}

func startProcess(dir, name, binary string, env []string, args ...string) (*process, error) {
	p := &process{cmd: exec.Command(binary, args...), log: filepath.Join(dir, name+".log"), ended: make(chan struct{})}
	log, err := os.Create(p.log)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = dir, log, log
	p.cmd.Env = append(os.Environ(), env...)
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := p.cmd.Start(); err != nil {
		return nil, fmt.Errorf("%w; run make build first", err)
	}
	go func() {
		_ = p.cmd.Wait() // The log says more than the status.
		close(p.ended)
	}()
	return p, nil
}

func (p *process) kill() {
	if p != nil {
		_ = p.cmd.Process.Kill()
		<-p.ended
	}
}

// failure returns the end of the log if the process has ended.
func (p *process) failure() error {
	select {
	case <-p.ended:
		text, _ := os.ReadFile(p.log)
		return fmt.Errorf("%s ended:\n%s", strings.TrimSuffix(filepath.Base(p.log), ".log"), text[max(0, len(text)-2000):])
	default:
		return nil
	}
}

// await returns once check passes, or the process has ended.
func (p *process) await(ctx context.Context, check func() error) error {
	for deadline := time.Now().Add(2 * time.Minute); ; {
		err := check()
		if ended := p.failure(); ended != nil {
			return ended
		}
		if err == nil || time.Now().After(deadline) {
			return err
		}
		if err := sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// usage is what a process has used since it started. CPU time is in seconds.
type usage struct{ cpu, peakMiB float64 }

func (u usage) since(earlier usage) usage { return usage{u.cpu - earlier.cpu, u.peakMiB} }

// usage is blank for a process that does not run.
func (p *process) usage() usage {
	if p == nil {
		return usage{blank, blank}
	}
	dir := fmt.Sprintf("/proc/%d/", p.cmd.Process.Pid)
	stat, statErr := os.ReadFile(dir + "stat")
	status, statusErr := os.ReadFile(dir + "status")
	if statErr != nil || statusErr != nil {
		return usage{blank, blank}
	}
	// The fields after the command's name begin with the third; user and system time are 14 and 15.
	times := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))[11:13]
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var user, system, peakKiB float64
	if _, err := fmt.Sscan(strings.Join(times, " ")+peak, &user, &system, &peakKiB); err != nil {
		return usage{blank, blank}
	}
	return usage{(user + system) / ticksPerSecond, peakKiB / 1024}
}

func freePort() (string, error) {
	l, err := net.Listen("tcp", loopback+":0")
	if err != nil {
		return "", err
	}
	return strconv.Itoa(l.Addr().(*net.TCPAddr).Port), l.Close()
}
