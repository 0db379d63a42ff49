package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// FairShares is how much each team has had.
type FairShares struct {
	// HalfLife is how long it takes for past use to count half. It is absent if past use does not count.
	// +optional
	HalfLife metav1.Duration `json:"halfLife,omitzero"`
	// Teams lists up to 1,000, each before those below it.
	// +optional
	Teams []TeamShare `json:"teams,omitempty"`
	// NoTeam is what those who are in no team have had together. It is given if there are teams.
	// +optional
	NoTeam Had `json:"noTeam,omitzero"`
}

// TeamShare is one team's standing. Its figures include the teams below it.
type TeamShare struct {
	Name string `json:"name"`
	// Parent is empty at the top of the tree.
	// +optional
	Parent string  `json:"parent,omitempty"`
	Weight float64 `json:"weight"`
	// GuaranteedGPUs is its floor.
	// +optional
	GuaranteedGPUs int32 `json:"guaranteedGPUs,omitempty"`
	Had            `json:",inline"`
	// People is the part of its own people, if it has teams below it.
	// +optional
	People Had `json:"people,omitzero"`
}

// Had is the GPUs that a user or a team holds, and has used lately.
type Had struct {
	// +optional
	GPUs float64 `json:"gpus,omitempty"`
	// ReservedGPUs are kept for a team's waiting gangs, and count as if it held them.
	// +optional
	ReservedGPUs float64 `json:"reservedGPUs,omitempty"`
	// RecentGPUHours counts each hour at half for each half-life of its age.
	// +optional
	RecentGPUHours float64 `json:"recentGPUHours,omitempty"`
}
