// Package role decides whether the agent hands out a node's GPUs or leaves that to another device
// plugin, or to a DRA driver. It does no I/O and reads no clock.
package role

import (
	"time"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// Mode is what the administrator asked for.
type Mode string

// The modes.
const (
	Auto    Mode = "auto"
	Manage  Mode = "manage"
	Observe Mode = "observe"
)

// startingFactor stretches the wait for another plugin whose pod is on its way: it may have an image
// to pull, or a driver to wait for.
const startingFactor = 10

// Role is what the agent does now.
type Role struct {
	// Observing is set while the agent is not the device plugin.
	Observing bool
	// DRA is set while it observes for the sake of NVIDIA's DRA driver, whether or not that runs now.
	DRA bool
	// Leaving is set while the agent stays the device plugin only for the sake of running shares.
	Leaving bool
	// Conflict is set while device plugins compete, and an administrator has to choose one.
	Conflict bool
	// Reason and Message tell of other plugins. Both are empty where there are none.
	Reason, Message string
}

// Facts are what is known of a node at one moment.
type Facts struct {
	// Others names the other device plugins that serve the GPUs.
	Others []string
	// Sockets names those of them that serve the resource nvidia.com/gpu itself.
	Sockets []string
	// Starting is set while the node has a pod of another plugin that is not ready.
	Starting bool
	// Possible is set while any plugin could serve: the kubelet listens, and the driver runs.
	Possible bool
	// Shares counts the pods that have a share of a GPU.
	Shares int
	// DRA is set while NVIDIA's DRA driver runs or has slices, and DRAPod while its pod is on the node.
	DRA, DRAPod bool
	// Claims is set while a pod has, or may have, a GPU through DRA.
	Claims bool
}

// Decider follows one node through time.
type Decider struct {
	Mode Mode
	// TakeoverAfter is how long another plugin must have been gone before Auto takes its place.
	TakeoverAfter time.Duration
	// Last is what the agent did last, perhaps before a restart or a reboot: Manage, Observe, or empty
	// on a node that is new to it.
	Last Mode
	// LastDRA is set if it then observed for the sake of a DRA driver.
	LastDRA bool

	// seen is the last time at which another party served, or none could have.
	seen time.Time
}

// Step returns the role for the facts of now.
func (d *Decider) Step(f Facts, now time.Time) Role {
	if d.seen.IsZero() || len(f.Others) > 0 || f.DRA || f.DRAPod || !f.Possible {
		d.seen = now
	}
	r := d.decide(f, now.Sub(d.seen))
	d.Last, d.LastDRA = Manage, r.DRA || f.DRA
	if r.Observing {
		d.Last = Observe
	}
	return r
}

func (d *Decider) decide(f Facts, gone time.Duration) Role {
	present := len(f.Others) > 0
	patience := d.TakeoverAfter
	if f.Starting {
		patience *= startingFactor
	}
	expected := d.Last == Observe || d.Last == "" && f.Starting
	switch {
	case f.DRA && (d.Mode == Manage || present):
		return Role{Observing: d.Mode != Manage, Conflict: true, Reason: v1alpha1.ReasonPluginAndDRA, Message: explain.PluginAndDRA(f.Others)}
	case f.DRA:
		// Running shares are no reason to stay: the driver offers their GPUs whatever the agent does.
		return Role{Observing: true, DRA: true, Reason: v1alpha1.ReasonDRADriver, Message: explain.DRADriver}
	case d.Mode == Manage && present:
		return Role{Conflict: true, Reason: "SeveralPlugins", Message: explain.PluginConflict(f.Others, false)}
	case d.Mode == Manage:
		return Role{}
	case d.Mode == Auto && present && f.Shares > 0 && d.Last != Observe:
		// The other plugin knows nothing of shares, and would give their GPUs away whole.
		return Role{Leaving: true, Reason: v1alpha1.ReasonSharesRunning, Message: explain.SharesBeforePlugin(f.Others)}
	case len(f.Sockets) > 1:
		return Role{Observing: true, Conflict: true, Reason: "SeveralPlugins", Message: explain.PluginConflict(f.Sockets, true)}
	case present:
		return Role{Observing: true, Reason: "OtherPlugin", Message: explain.OtherPlugin(f.Others)}
	case d.Last != Manage && (f.DRAPod || f.Claims || d.LastDRA && gone < d.TakeoverAfter):
		// The kubelet's device manager knows nothing of claims, and would give their GPUs away again.
		return Role{Observing: true, DRA: true, Reason: v1alpha1.ReasonWaitingForDRADriver, Message: explain.WaitingForDRADriver(d.TakeoverAfter, d.Mode == Auto)}
	case d.Mode == Observe:
		return Role{Observing: true}
	case expected && gone < patience:
		return Role{Observing: true, Reason: v1alpha1.ReasonWaitingForPlugin, Message: explain.WaitingForPlugin(patience)}
	}
	return Role{}
}
