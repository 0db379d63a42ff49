package explain

import (
	"time"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
)

// Hardware is what is wrong under one pod of a gang.
type Hardware struct {
	Pod, Node string
	// GPU is the one that has failed. If it is nil, the node cannot be reached, or has been deleted.
	GPU     *v1alpha1.GPUFault
	Deleted bool
	// Twice is true if only one of the pod's devices is another pod's too.
	Twice bool
	// Others counts the gang's further pods whose hardware has failed too.
	Others int
}

func (h Hardware) String() string {
	var what string
	switch {
	case h.GPU != nil:
		what = sentences(GPUs(topology.SetOf(int(h.GPU.Index))), "of", h.Node+", which pod", h.Pod, "uses, has failed ("+h.GPU.Reason+"):", period(clip(h.GPU.Message, maxDetail)))
	case h.Twice:
		what = sentences("Pod", h.Pod, "cannot start on", h.Node+", since another scheduler has allocated one of its devices to a second pod.")
	case h.Deleted:
		what = sentences("Node", h.Node+", which ran pod", h.Pod+", has been deleted.")
	default:
		what = sentences("Node", h.Node+", which runs pod", h.Pod+", cannot be reached.")
	}
	if h.Others > 0 {
		return sentences(what, "The hardware of", Counted(h.Others, "other pod"), "has failed too.")
	}
	return what
}

// Restarted says that a gang is stopped because of its hardware.
func Restarted(name string, h Hardware) string {
	return sentences(h.String(), "Gang", name, "is stopped, and goes first in line to start again on sound hardware.")
}

// Replaced says that some members are ended because of their hardware, while the others go on.
func Replaced(name string, h Hardware) string {
	return sentences(h.String(), "Gang", name, "goes on, and gets", Counted(h.Others+1, "new pod"), "on sound hardware.")
}

// AwaitingNode says until when a gang waits for a node to come back. A zero time is for ever.
func AwaitingNode(name string, h Hardware, until, now time.Time) string {
	if until.IsZero() {
		return sentences(h.String(), "Gang", name, "is left as it is, since the scheduler's unreachableFor is 0s.")
	}
	return sentences(h.String(), "Gang", name, "is moved off it unless it is back by", When(until, now)+".")
}

// WidespreadOutage says why nothing is done about a gang's unreachable node.
func WidespreadOutage(name string, h Hardware) string {
	return sentences(h.String(), "Most nodes fell silent at once, so the fault may lie with the control plane or the network. Gang", name, "is left as it is.")
}

// NothingRecreates says why a gang stays on hardware that has failed.
func NothingRecreates(name string, h Hardware) string {
	return sentences(h.String(), "Gang", name, "is left as it is, since nothing would make its pods again. Delete them and submit them anew to get sound hardware.")
}

// Unreachable is why a node gets no pods, even those that tolerate every taint.
const Unreachable = "the node cannot be reached"
