package ungiven

import (
	"os"
	"time"

	"golang.org/x/sys/unix"

	"gangline.dev/gangline/internal/agent/cgroup"
)

// A kubelet that has begun to stop a pod keeps to the grace period that the pod had then, even if the
// pod is deleted again with a shorter one, or by force. An owner could so keep a pod on GPUs for a year
// by deleting it first. The agent therefore ends such processes itself, once the pod's time is up.

// kubeletsTurn is how long after a grace period the kubelet may still let a pod run.
const kubeletsTurn = 2 * time.Second

// mustEndBy notes that a pod was seen to have a grace period left. The earliest end counts.
func (h *history) mustEndBy(seen time.Time, grace time.Duration) {
	if end := seen.Add(grace + kubeletsTurn); h.deadline.IsZero() || end.Before(h.deadline) {
		h.deadline = end
	}
}

func (h *history) overdue(at time.Time) bool { return !h.deadline.IsZero() && at.After(h.deadline) }

func (d *Detector) end(h *history, p Process) {
	// The open folder stands for one process, even if its ID goes to another after the check below.
	process, err := os.Open(p.dir(d.HostRoot))
	if err != nil {
		return
	}
	defer func() { _ = process.Close() }()
	if pod, _ := cgroup.OfProcess(d.HostRoot, p.PID); pod != h.pod.UID {
		return
	}
	log := d.Log.With("pod", h.pod.Namespace+"/"+h.pod.Name, "pid", p.PID, "gpu", p.GPU)
	if err := d.Kill(process); err != nil {
		log.Warn("Could not kill a deleted pod's process on a GPU that the pod was not given", "error", err)
		return
	}
	log.Warn("Killed a deleted pod's process on a GPU that the pod was not given")
}

// Kill ends the process whose folder in /proc is open.
func Kill(process *os.File) error {
	return unix.PidfdSendSignal(int(process.Fd()), unix.SIGKILL, nil, 0)
}
