// Package record keeps the Gang objects: the story of each gang, and what a new leader needs in order
// to go on with it. The scheduler leaves notes, which never block it, and the package folds them into
// records and writes those in the background.
//
// The package decides nothing about a gang, and knows nothing of the scheduling framework.
package record

import (
	"crypto/sha256"
	"encoding/base32"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
)

// Subject says which record a gang belongs to. Namespace, Name and Key must not change in its life.
type Subject struct {
	Namespace string
	// Name is for people, and Key tells the record from others of that name.
	Name, Key string
	Workload  v1alpha1.GangWorkload
	// Shared is true if the gang is one of a workload's pods that stand alone.
	Shared bool
	// EndsWithPods is true if the workload cannot be asked whether more pods will come.
	EndsWithPods bool
}

// Note is all that the scheduler knows of one gang now. It is not changed once it is handed over.
type Note struct {
	Subject Subject
	Phase   v1alpha1.GangPhase
	// Reason and Message must name nothing of another namespace.
	Reason, Message   string
	Owner             string
	Priority, Minimum int32
	Members           v1alpha1.GangMembers
	Submitted         time.Time

	// Places has one entry for each bound pod, and HeldGPUs adds up their GPUs and parts of GPUs.
	Places   []Place
	HeldGPUs float64
	// Started is when the first of those pods was bound, and Placed describes the plan if this leader made it.
	Started time.Time
	Placed  string

	// Progress has no key and no phase yet. It is zero if a new leader needs nothing.
	Progress v1alpha1.GangProgress
}

// Place is where one pod runs.
type Place struct {
	Node string
	GPUs topology.Set
}

// Ending says how a gang's pods, or its workload, ended. One without a phase stands for a workload
// that goes on, and its message may say why that has no pods.
type Ending struct {
	Phase           v1alpha1.GangPhase
	Reason, Message string
	// At is when it ended, if that is known.
	At time.Time
	// Guess is true if later news of the same pods is to replace it.
	Guess bool
	// Comeback is what the gang leaves to the one that follows it.
	Comeback v1alpha1.GangComeback
}

var notInAName = regexp.MustCompile(`[^a-z0-9]+`)

// id returns the name of the subject's record: a DNS label, made of the subject's name and a hash of its key.
func (s Subject) id() types.NamespacedName {
	const longest, hashBytes = 54, 5
	name := notInAName.ReplaceAllString(strings.ToLower(s.Name), "-")
	name = strings.Trim(name[:min(len(name), longest)], "-")
	if name == "" {
		name = "gang"
	}
	hash := sha256.Sum256([]byte(s.Name + "\x00" + s.Key))
	return types.NamespacedName{Namespace: s.Namespace, Name: name + "-" + strings.ToLower(base32.StdEncoding.EncodeToString(hash[:hashBytes]))}
}
