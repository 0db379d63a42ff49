package scheduler

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"gangline.dev/gangline/internal/scheduler/nodes"
	"gangline.dev/gangline/internal/scheduler/provision"
	"gangline.dev/gangline/internal/scheduler/record"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/fair"
	"gangline.dev/gangline/pkg/gang/lifecycle"
	"gangline.dev/gangline/pkg/gang/queue"
)

// longestSetting is a year, which is as good as never.
const longestSetting = 365 * 24 * time.Hour

// settings are the plugin's args in the scheduler's configuration.
type settings struct {
	NVLinkWait metav1.Duration `json:"nvlinkWait"`
	// HoldFor is how long a place is kept for a member that has no pod yet.
	HoldFor metav1.Duration `json:"holdFor"`
	// ReserveAfter is how long a gang waits before it may reserve.
	ReserveAfter metav1.Duration `json:"reserveAfter"`
	// ReserveFor is how long a reservation may at first keep GPUs idle. Zero is for ever.
	ReserveFor metav1.Duration `json:"reserveFor"`
	// MinRuntime is how long a gang runs before it may be preempted.
	MinRuntime metav1.Duration `json:"minRuntime"`
	// UsageHalfLife is how long it takes for past use to count half in the order. With zero it does not count.
	UsageHalfLife metav1.Duration `json:"usageHalfLife"`
	// MaxGracePeriod is the longest that a preempted pod may take to end.
	MaxGracePeriod metav1.Duration `json:"maxGracePeriod"`
	// SystemNamespaces are those whose pods may name any priority class. The chart's default
	// is those that the webhook leaves alone.
	SystemNamespaces []string `json:"systemNamespaces"`
	// ReleaseAfter is how long a gang may hold places for fewer members than it needs. Zero is for ever.
	ReleaseAfter metav1.Duration `json:"releaseAfter"`
	// AvoidFor is how long a node that keeps rejecting pods is first avoided.
	AvoidFor metav1.Duration `json:"avoidFor"`
	// UnreachableFor is how long a node is unreachable before its gangs are moved off it. Zero is for ever.
	UnreachableFor metav1.Duration `json:"unreachableFor"`
	// TopologyWait is how long a new node's GPUs wait for its GPUTopology before they are used by count.
	TopologyWait metav1.Duration `json:"topologyWait"`
	// StorageWait is how long a gang may hold its places while its volumes and ResourceClaims are made ready.
	StorageWait metav1.Duration `json:"storageWait"`
	// KeepRecordsFor is how long the record of a gang that has ended is kept, and MaxEndedRecords how many such.
	KeepRecordsFor  metav1.Duration `json:"keepRecordsFor"`
	MaxEndedRecords int             `json:"maxEndedRecords"`
	// ProvisioningClass has gangs ask for nodes in ProvisioningRequests of this class, with ProvisioningParameters.
	ProvisioningClass      string            `json:"provisioningClass"`
	ProvisioningParameters map[string]string `json:"provisioningParameters"`
	// Levels are the network's levels, nearest first.
	Levels []level `json:"levels"`
	// CliqueLabels name a node's multi-node NVLink domain where its agent reports none.
	CliqueLabels []string `json:"cliqueLabels"`
}

// level is one level of the network. A node's domain is the value of the first label that it has.
type level struct {
	Name   string   `json:"name"`
	Labels []string `json:"labels"`
}

var defaultLevels = []level{
	{"rack", []string{"gangline.dev/rack"}},
	{"leaf", []string{"fabric.topograph.run/tier-0", "network.topology.nvidia.com/leaf", "cloud.google.com/gce-topology-subblock", "topology.k8s.aws/network-node-layer-3"}},
	{"spine", []string{"fabric.topograph.run/tier-1", "network.topology.nvidia.com/spine", "cloud.google.com/gce-topology-block", "topology.k8s.aws/network-node-layer-2"}},
	{"core", []string{"fabric.topograph.run/tier-2", "network.topology.nvidia.com/core", "topology.k8s.aws/network-node-layer-1"}},
	{"zone", []string{"topology.kubernetes.io/zone"}},
}

func parseSettings(args runtime.Object) (settings, error) {
	s := settings{
		NVLinkWait:   metav1.Duration{Duration: 10 * time.Minute},
		HoldFor:      metav1.Duration{Duration: 5 * time.Minute},
		ReserveAfter: metav1.Duration{Duration: 5 * time.Minute},
		ReserveFor:   metav1.Duration{Duration: 12 * time.Hour},
		ReleaseAfter: metav1.Duration{Duration: 5 * time.Minute},
		StorageWait:  metav1.Duration{Duration: 2 * time.Minute},
		TopologyWait: metav1.Duration{Duration: 30 * time.Second},
		AvoidFor:     metav1.Duration{Duration: 2 * time.Minute},

		UsageHalfLife:  metav1.Duration{Duration: fair.DefaultHalfLife},
		UnreachableFor: metav1.Duration{Duration: time.Minute},
		MaxGracePeriod: metav1.Duration{Duration: workload.DefaultMaxGrace},

		SystemNamespaces: []string{metav1.NamespaceSystem},

		KeepRecordsFor:  metav1.Duration{Duration: 30 * 24 * time.Hour},
		MaxEndedRecords: 20000,
	}
	if raw, ok := args.(*runtime.Unknown); ok {
		if err := yaml.UnmarshalStrict(raw.Raw, &s); err != nil {
			return s, err
		}
	}
	if s.Levels == nil {
		s.Levels = defaultLevels
	}
	if s.CliqueLabels == nil {
		s.CliqueLabels = []string{"nvidia.com/gpu.clique"}
	}
	return s, s.validate()
}

func (s settings) validate() error {
	for name, d := range map[string]metav1.Duration{
		"nvlinkWait": s.NVLinkWait, "holdFor": s.HoldFor, "reserveAfter": s.ReserveAfter,
		"reserveFor": s.ReserveFor, "minRuntime": s.MinRuntime, "releaseAfter": s.ReleaseAfter, "avoidFor": s.AvoidFor,
		"unreachableFor": s.UnreachableFor, "maxGracePeriod": s.MaxGracePeriod, "topologyWait": s.TopologyWait,
		"storageWait": s.StorageWait, "keepRecordsFor": s.KeepRecordsFor, "usageHalfLife": s.UsageHalfLife,
	} {
		if d.Duration < 0 || d.Duration > longestSetting {
			return fmt.Errorf("%s is %s, and must be from 0s to %s", name, d.Duration, longestSetting)
		}
	}
	if s.StorageWait.Duration < shortestStorageWait {
		return fmt.Errorf("storageWait is %s, and must be at least %s", s.StorageWait.Duration, shortestStorageWait)
	}
	if d := s.UsageHalfLife.Duration; d > 0 && d < fair.ShortestHalfLife {
		return fmt.Errorf("usageHalfLife is %s, and must be 0s or at least %s", d, fair.ShortestHalfLife)
	}
	// A grace period of zero would remove a pod while its containers still run.
	if s.MaxGracePeriod.Duration < time.Second {
		return fmt.Errorf("maxGracePeriod is %s, and must be at least 1s", s.MaxGracePeriod.Duration)
	}
	if s.MaxEndedRecords < 0 {
		return fmt.Errorf("maxEndedRecords is %d, and must be 0 or more", s.MaxEndedRecords)
	}
	if len(s.Levels) > gang.MaxLevels {
		return fmt.Errorf("levels has %d entries, and may have %d", len(s.Levels), gang.MaxLevels)
	}
	taken, labels := []string{gang.WithinNode, gang.WithinNVLink}, slices.Clone(s.CliqueLabels)
	for _, l := range s.Levels {
		if len(validation.IsDNS1123Label(l.Name)) > 0 || slices.Contains(taken, l.Name) {
			return fmt.Errorf("level %q needs a name of lower-case letters, digits and dashes, other than %s", l.Name, strings.Join(taken, ", "))
		}
		if len(l.Labels) == 0 {
			return fmt.Errorf("level %q needs at least one node label", l.Name)
		}
		taken, labels = append(taken, l.Name), append(labels, l.Labels...)
	}
	for _, label := range labels {
		if problems := validation.IsQualifiedName(label); len(problems) > 0 {
			return fmt.Errorf("%q is not a label key: %s", label, problems[0])
		}
	}
	return s.forProvision().Validate()
}

func (s settings) levelNames() []string {
	names := make([]string, len(s.Levels))
	for i, l := range s.Levels {
		names[i] = l.Name
	}
	return names
}

func (s settings) forQueue() queue.Settings {
	return queue.Settings{
		NVLinkWait: s.NVLinkWait.Duration, ReserveAfter: s.ReserveAfter.Duration, ReserveFor: s.ReserveFor.Duration,
		MinRuntime: s.MinRuntime.Duration, MaxGrace: s.MaxGracePeriod.Duration, HalfLife: s.UsageHalfLife.Duration,
	}
}

func (s settings) forLifecycle() lifecycle.Settings {
	return lifecycle.Settings{HoldFor: s.HoldFor.Duration, ReleaseAfter: s.ReleaseAfter.Duration}
}

func (s settings) forRecords() record.Settings {
	return record.Settings{KeepFor: s.KeepRecordsFor.Duration, MostEnded: s.MaxEndedRecords}
}

func (s settings) forProvision() provision.Settings {
	return provision.Settings{Class: s.ProvisioningClass, Parameters: s.ProvisioningParameters}
}

func (s settings) forNodes() nodes.Settings {
	n := nodes.Settings{CliqueLabels: s.CliqueLabels, AvoidFor: s.AvoidFor.Duration, UnreachableFor: s.UnreachableFor.Duration, TopologyWait: s.TopologyWait.Duration}
	for _, l := range s.Levels {
		n.LevelLabels = append(n.LevelLabels, l.Labels)
	}
	return n
}
