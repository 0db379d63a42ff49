package agent

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"gangline.dev/gangline/internal/agent/claimed"
	"gangline.dev/gangline/internal/agent/cluster"
	"gangline.dev/gangline/internal/agent/inventory"
	"gangline.dev/gangline/internal/agent/others"
	"gangline.dev/gangline/internal/agent/plugin"
	"gangline.dev/gangline/internal/agent/role"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	// lookEvery bounds how long two plugins can serve before the agent notices.
	lookEvery = time.Second
	// registerGrace is far longer than a plugin takes from opening its socket to registering.
	registerGrace = 3 * time.Second
	// handBackTimeout fits in the grace period of the agent's pod.
	handBackTimeout = 3 * time.Second
)

// arbiter makes the agent a device plugin while that is its role, and sees to it that the kubelet
// listens to another plugin otherwise. One goroutine uses it.
type arbiter struct {
	decider role.Decider
	finder  others.Finder
	monitor *monitor
	api     *cluster.Cluster
	claims  *claimed.Ledger
	// plugins has the one for whole GPUs first.
	plugins []*plugin.Plugin
	log     *slog.Logger

	role role.Role
	// stopPlugins is nil while the plugins do not run.
	stopPlugins func()
	// owed is set while the agent, or its last process, may have displaced another plugin at the kubelet.
	owed bool
	// sockets are those of the other plugins for nvidia.com/gpu, and have been the same since socketsSince.
	sockets      []others.Socket
	socketsSince time.Time
	// settled is set once the kubelet has been pointed at the right plugin since sockets last changed.
	settled bool
	// heard is the last time at which the kubelet offered GPUs, or had good reason to offer none.
	heard time.Time
}

// start makes the first decision, from the mode that the agent's last process published.
func (a *arbiter) start(ctx context.Context) {
	mode, forDRA := a.api.PublishedMode()
	a.decider.LastDRA = forDRA
	switch mode {
	case v1alpha1.AgentModeManage:
		a.decider.Last, a.owed = role.Manage, true
	case v1alpha1.AgentModeObserve:
		a.decider.Last = role.Observe
	}
	a.step(ctx)
}

// run follows the node until ctx ends, and then leaves it to any other plugin.
func (a *arbiter) run(ctx context.Context, every time.Duration) {
	wait.UntilWithContext(ctx, a.step, every)
	a.withdraw(ctx)
}

func (a *arbiter) step(ctx context.Context) {
	// A look that was cut short would miss plugins.
	seen := a.finder.Look(context.WithoutCancel(ctx), a.stopPlugins != nil)
	if !slices.Equal(seen.Sockets, a.sockets) {
		a.sockets, a.socketsSince, a.settled = seen.Sockets, time.Now(), false
	}
	before := a.role
	a.role = a.decider.Step(a.facts(ctx, seen), time.Now())
	if a.role != before {
		a.log.Info("The agent's role has changed", "observing", a.role.Observing, "detail", a.role.Message)
	}
	a.monitor.setRole(a.role)
	registered := len(a.sockets) > 0 && !a.settled && time.Since(a.socketsSince) >= registerGrace
	if s := a.monitor.snapshot(); seen.Offered || !seen.Kubelet || !a.plugins[0].Registered() || s == nil || s.Usable() == 0 {
		a.heard = time.Now()
	}
	switch {
	case a.role.Observing:
		// Another plugin runs, yet the kubelet offers no GPUs: an earlier agent displaced that plugin.
		if registered && seen.Kubelet && !seen.Offered {
			a.owed, a.settled = true, true
		}
		a.withdraw(ctx)
	case a.stopPlugins == nil:
		a.serve(ctx)
	case a.role.Leaving && (registered || !before.Leaving):
		// The kubelet obeys whichever plugin registered last.
		a.settled = registered
		a.plugins[0].RegisterAgain()
	case before.Reason != "" && a.role.Reason == "":
		// The kubelet keeps the device list of a plugin that has gone, or before 1.37 takes all its GPUs for broken.
		a.plugins[0].RegisterAgain()
	case time.Since(a.heard) >= registerGrace:
		// The kubelet offers no GPUs, as happens when another plugin came and went between two looks.
		a.heard = time.Now()
		a.plugins[0].RegisterAgain()
	}
}

func (a *arbiter) facts(ctx context.Context, seen others.Sighting) role.Facts {
	s, sockets := a.monitor.snapshot(), others.Names(seen.Sockets)
	f := role.Facts{Sockets: sockets, Others: slices.Concat(sockets, seen.Resources), Possible: seen.Kubelet && s != nil && s.NoDriver == ""}
	f.DRA = a.finder.DRADriverListens() ||
		slices.ContainsFunc(a.api.DRA.GPUSlices(), func(s *resourcev1.ResourceSlice) bool { return len(s.Spec.Devices) > 0 })
	pods, known := a.api.WatchedPods()
	// Reading claims may wait for the API server, so it is done only where the answer counts.
	if a.decider.Last != role.Manage && !f.DRA {
		// Doubt counts only on a node that the driver has served.
		f.Claims = a.decider.LastDRA && !known
		for _, holding := range a.claims.Holdings(ctx, pods) {
			f.Claims = f.Claims || holding.Any() || a.decider.LastDRA && holding.Unsure
		}
	}
	for _, pod := range pods {
		f.DRAPod = f.DRAPod || others.IsDRADriver(pod)
		f.Starting = f.Starting || others.IsStarting(pod)
		if request.MemoryGiB(&pod.Spec) > 0 {
			f.Shares++
		}
	}
	return f
}

// serve starts the plugins, once the monitor has prepared the GPUs for handing out.
func (a *arbiter) serve(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	for _, p := range a.plugins {
		running.Go(func() {
			if a.monitor.await(ctx, func(s *inventory.Snapshot) bool { return s.NoDriver == "" && !s.Role.Observing }) {
				p.Run(ctx)
			}
		})
	}
	a.owed = true
	a.stopPlugins = func() {
		cancel()
		running.Wait()
	}
}

// withdraw stops the plugins, and gives the kubelet back to a plugin that they may have displaced.
func (a *arbiter) withdraw(ctx context.Context) {
	if a.stopPlugins != nil {
		a.stopPlugins()
		a.stopPlugins = nil
	}
	if !a.owed {
		return
	}
	a.owed = false
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), handBackTimeout)
	defer cancel()
	sockets := a.finder.Look(ctx, true).Sockets
	if len(sockets) == 0 {
		return
	}
	if err := others.HandBack(ctx, a.finder.Kubelet, sockets[0]); err != nil {
		a.log.Error("Could not hand the GPUs back to the other device plugin; restart it if the node offers none", "socket", sockets[0].Name, "error", err)
		return
	}
	a.log.Info("Handed the GPUs back to the other device plugin", "socket", sockets[0].Name)
}
