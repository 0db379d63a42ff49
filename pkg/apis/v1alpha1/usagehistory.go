package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// UsageHistory is one user's GPU time for reports. Every amount is in GPU-milliseconds, and days and
// months follow the calendar in UTC. No budget goes by it.
type UsageHistory struct {
	// Months has the current month and the 13 before it, as far as they had any use, oldest first.
	// +optional
	Months []UsageMonth `json:"months,omitempty"`
	// Days has the GPU time that was held in the last nine weeks, with an entry for each team.
	// +optional
	Days []UsageDays `json:"days,omitempty"`
	// Stops has the pods whose lost time has lately been counted, oldest first, so that none counts twice.
	// +optional
	Stops []CountedStops `json:"stops,omitempty"`
	// StopsOmittedUntil is the time of the latest entry for which Stops had no room.
	// +optional
	StopsOmittedUntil metav1.Time `json:"stopsOmittedUntil,omitzero"`
}

// UsageMonth is the GPU time of one month.
type UsageMonth struct {
	// Month is like 2026-11.
	Month string `json:"month"`
	// +optional
	Lines []UsageLine `json:"lines,omitempty"`
}

// UsageLine is the GPU time that was spent for one team, in one namespace, on one model.
type UsageLine struct {
	UsageKey     `json:",inline"`
	UsageAmounts `json:",inline"`
}

// UsageOthers stands in a UsageKey for all the values that the object had no room to tell apart.
const UsageOthers = "*"

// UsageKey says what GPU time was spent on.
type UsageKey struct {
	// Team is the path of the user's team at the time, like research/vision. It is absent for no team.
	// +optional
	Team string `json:"team,omitempty"`
	// NamespaceUID is that of the pods' namespace, since not everyone may know its name.
	// +optional
	NamespaceUID types.UID `json:"namespaceUID,omitempty"`
	// Model is absent if the node's GPUs were not known.
	// +optional
	Model string `json:"model,omitempty"`
	// CarriedOver is true for time that was counted without a history, so that only its user is known.
	// +optional
	CarriedOver bool `json:"carriedOver,omitempty"`
}

// UsageAmounts are in GPU-milliseconds.
type UsageAmounts struct {
	// Held is the time for which pods were bound.
	// +optional
	Held int64 `json:"held,omitempty"`
	// Measured is the part of Held for which an agent told how busy the GPUs were.
	// +optional
	Measured int64 `json:"measured,omitempty"`
	// Busy is the part of Measured in which kernels ran.
	// +optional
	Busy int64 `json:"busy,omitempty"`
	// Preempted is all that the pods which were preempted in this month had held until then.
	// +optional
	Preempted int64 `json:"preempted,omitempty"`
	// Faulted is the same for the pods that were stopped by a fault.
	// +optional
	Faulted int64 `json:"faulted,omitempty"`
}

// UsageDays is the GPU time that was held for one team on some days in a row.
type UsageDays struct {
	// Team is as in a month's lines.
	// +optional
	Team string `json:"team,omitempty"`
	// From is the first day, like 2026-11-03.
	From string `json:"from"`
	// +optional
	Held []int64 `json:"held,omitempty"`
}

// CountedStops names the pods that were told to stop in one second.
type CountedStops struct {
	At metav1.Time `json:"at"`
	// Pods has the end of each pod's UID.
	// +optional
	Pods []string `json:"pods,omitempty"`
}
