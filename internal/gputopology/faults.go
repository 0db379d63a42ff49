package gputopology

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// Ending says what it takes for a fault to end. The fault's message says what to repair.
type Ending int

const (
	// OnceRepaired faults end by themselves when their cause is gone. Clearing does nothing to them.
	OnceRepaired Ending = iota
	// ByWaiting faults end with no help, unless something else is stuck.
	ByWaiting
	// ByClearing faults outlast a repair that the agent cannot see, until they are cleared. Cleared
	// without a repair, they put a broken GPU back to work.
	ByClearing
	// NoFault is the ending of a GPU that is not meant for jobs.
	NoFault
)

var endings = map[string]Ending{
	v1alpha1.ReasonXID:            ByClearing,
	v1alpha1.ReasonNeedsReset:     ByClearing,
	v1alpha1.ReasonHandoverFailed: ByClearing,
	v1alpha1.ReasonLost:           OnceRepaired,
	v1alpha1.ReasonLinkDown:       OnceRepaired,
	v1alpha1.ReasonNoDriver:       OnceRepaired,
	v1alpha1.ReasonNoCDISpec:      OnceRepaired,
	v1alpha1.ReasonNoDeviceFile:   OnceRepaired,
	v1alpha1.ReasonCDIDisabled:    OnceRepaired,
	v1alpha1.ReasonFabricNotReady: ByWaiting,
	v1alpha1.ReasonDriverUpgrade:  ByWaiting,
	v1alpha1.ReasonMIG:            NoFault,
	v1alpha1.ReasonDisplay:        NoFault,
}

// EndingOf returns how a fault with this reason ends: OnceRepaired if the reason is not known.
func EndingOf(reason string) Ending { return endings[reason] }

// SetAside reports whether a GPU that is unavailable for this reason is not meant for jobs, rather
// than faulty.
func SetAside(reason string) bool { return EndingOf(reason) == NoFault }

// IsBad reports whether a condition of a GPUTopology tells of trouble.
func IsBad(c metav1.Condition) bool {
	if c.Type == v1alpha1.ConditionPluginConflict {
		return c.Status == metav1.ConditionTrue
	}
	return c.Status == metav1.ConditionFalse
}
