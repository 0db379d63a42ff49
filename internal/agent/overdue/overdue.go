// Package overdue kills the processes of deleted pods whose time is up by the API server. A kubelet
// keeps to the grace period with which it began to stop a pod, even if the pod is deleted again with
// a shorter one, or by force. An owner could so keep GPUs for a year, uncharged, by deleting a pod twice.
//
// It does not know who deleted a pod, or why.
package overdue

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"gangline.dev/gangline/internal/agent/cgroup"
	"gangline.dev/gangline/internal/agent/claimed"
	"gangline.dev/gangline/internal/agent/kubelet"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/gang"
)

// Process is one that the driver lists on a GPU.
type Process struct {
	PID uint32
	Pod types.UID
	// Ungiven is set if its pod is reported for being on that GPU.
	Ungiven bool
}

// Killer follows a node's pods from one sample to the next. Only one goroutine may use it.
type Killer struct {
	// BoundPods asks the API server, and no cache, for all pods of the node.
	BoundPods func(context.Context) ([]corev1.Pod, error)
	// Kill ends the process whose folder in /proc is open.
	Kill     func(process *os.File) error
	HostRoot string
	// Margin is how long after a pod's time the kubelet is left to end it.
	Margin time.Duration
	Log    *slog.Logger

	pods map[types.UID]*history
}

// history is what is remembered of a pod that has been seen, while it may have processes.
type history struct {
	name string
	// whole is true if all its processes go, and not only those on GPUs that it was not given. The
	// kubelet keeps a pod's GPUs for as long as one of its containers runs.
	whole bool
	// deleted is when it was first seen to be deleted, and ends when its time is up. Both are zero
	// until then, and go by this machine's clock, which may differ from the API server's.
	deleted, ends time.Time
	logged        bool
}

// Sweep kills what is overdue, given the watch's unfinished pods, their claims and what ran on the GPUs at a time.
func (k *Killer) Sweep(ctx context.Context, at time.Time, pods []*corev1.Pod, claims map[types.UID]claimed.Holding, onGPUs []Process) {
	listed := k.follow(at, pods, claims)
	doomed := map[types.UID][]uint32{}
	var everywhere map[types.UID][]uint32
	for uid, h := range k.pods {
		if h.ends.IsZero() || !at.After(h.ends.Add(k.Margin)) {
			continue
		}
		if h.whole {
			if everywhere == nil {
				everywhere = processesByPod(k.HostRoot)
			}
			if pids := everywhere[uid]; len(pids) > 0 {
				doomed[uid] = pids
				continue
			}
		}
		remains := listed.Has(uid)
		for _, p := range onGPUs {
			remains = remains || p.Pod == uid
			if p.Pod == uid && p.Ungiven {
				doomed[uid] = append(doomed[uid], p.PID)
			}
		}
		if !remains {
			delete(k.pods, uid)
		}
	}
	if len(doomed) > 0 {
		k.end(ctx, doomed)
	}
}

// follow brings the histories up to date, and returns the pods that the watch has.
func (k *Killer) follow(at time.Time, pods []*corev1.Pod, claims map[types.UID]claimed.Holding) sets.Set[types.UID] {
	if k.pods == nil {
		k.pods = map[types.UID]*history{}
	}
	listed := sets.New[types.UID]()
	for _, pod := range pods {
		// A static pod is the host's own.
		if kubelet.UID(pod) != pod.UID {
			continue
		}
		listed.Insert(pod.UID)
		h := k.pods[pod.UID]
		if h == nil {
			h = &history{name: pod.Namespace + "/" + pod.Name, whole: request.HeldToGrace(pod)}
			k.pods[pod.UID] = h
		}
		// A pod's claims may be read only after it was first seen.
		h.whole = h.whole || claims[pod.UID].Any() && request.PassesThroughGangline(pod)
		if seconds := pod.DeletionGracePeriodSeconds; seconds != nil {
			// The API server counts a shortened period from the first deletion, and does not end it in the past.
			h.deleted = cmp.Or(h.deleted, at)
			left := time.Duration(min(*seconds, math.MaxInt32))*time.Second - at.Sub(h.deleted)
			h.ends = gang.Earlier(h.ends, at.Add(max(left, 0)))
		}
	}
	for uid, h := range k.pods {
		if !listed.Has(uid) {
			h.ends = gang.Earlier(h.ends, at)
		}
	}
	return listed
}

// end kills the processes of those pods that the API server confirms to be deleted. The watch may be
// stale, and it drops a pod that has only finished.
func (k *Killer) end(ctx context.Context, doomed map[types.UID][]uint32) {
	bound, err := k.BoundPods(ctx)
	if err != nil {
		k.Log.Debug("No process of a deleted pod is killed while the node's pods cannot be listed", "error", err)
		return
	}
	for uid, pids := range doomed {
		if slices.ContainsFunc(bound, func(pod corev1.Pod) bool { return pod.UID == uid && pod.DeletionTimestamp == nil }) {
			continue
		}
		var failure error
		for _, pid := range pids {
			failure = cmp.Or(failure, k.killIn(uid, pid))
		}
		if h := k.pods[uid]; !h.logged {
			h.logged = true
			k.Log.Warn("Killing processes of a deleted pod whose time is up", "pod", h.name, "processes", len(pids), "error", failure)
		}
	}
}

// killIn kills a process if it is still in a pod.
func (k *Killer) killIn(uid types.UID, pid uint32) error {
	// The open folder stands for one process, even if its ID goes to another after the check below.
	process, err := os.Open(filepath.Join(k.HostRoot, "proc", strconv.FormatUint(uint64(pid), 10)))
	if os.IsNotExist(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = process.Close() }()
	if pod, _ := cgroup.OfProcess(k.HostRoot, pid); pod != uid {
		return nil
	}
	return k.Kill(process)
}

func processesByPod(hostRoot string) map[types.UID][]uint32 {
	byPod := map[types.UID][]uint32{}
	// What cannot be read is not killed.
	entries, _ := os.ReadDir(filepath.Join(hostRoot, "proc"))
	for _, entry := range entries {
		if pid, err := strconv.ParseUint(entry.Name(), 10, 32); err == nil {
			pod, _ := cgroup.OfProcess(hostRoot, uint32(pid))
			byPod[pod] = append(byPod[pod], uint32(pid))
		}
	}
	return byPod
}

// Kill ends the process whose folder in /proc is open.
func Kill(process *os.File) error {
	return unix.PidfdSendSignal(int(process.Fd()), unix.SIGKILL, nil, 0)
}
