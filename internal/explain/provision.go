package explain

import "time"

// WithRequest adds to a gang's reason that its nodes are asked for as a whole.
func WithRequest(message string) string {
	return sentences(message, "Gangline asks the autoscaler for its nodes in a ProvisioningRequest.")
}

// NodesRequested says that a gang's request has been made.
func NodesRequested(request string, pods int) string {
	return sentences("The ProvisioningRequest", request, "asks the autoscaler for room for", Counted(pods, "pod")+".")
}

// NodesProvisioned says that the autoscaler has met a request.
func NodesProvisioned(request string) string {
	return sentences("The autoscaler has found or ordered the nodes for the ProvisioningRequest", request+".")
}

// AutoscalerSays quotes a condition of a request.
func AutoscalerSays(what, message string) string {
	if message == "" {
		return "the autoscaler says " + clip(what, maxDetail)
	}
	return "the autoscaler says " + clip(what+": "+message, maxDetail)
}

// NoNodesYet says why a request that still stands has not been met.
func NoNodesYet(request, why string) string {
	return sentences("The ProvisioningRequest", request, "has no nodes yet, and", period(why))
}

// RequestUnanswered says that nobody seems to serve a request.
func RequestUnanswered(request, class string) string {
	return sentences("No autoscaler has answered the ProvisioningRequest", request+".",
		"It may be busy, or not serve the class", class+".", "cluster-autoscaler needs --enable-provisioning-requests.")
}

// RequestEnded says why a request was given up, and when the next is made.
func RequestEnded(request, why string, retryIn time.Duration) string {
	return sentences("The ProvisioningRequest", request, "is over, since", period(why), "Gangline asks again in", Length(retryIn)+".")
}

// RequestRefused says why a request cannot be made.
func RequestRefused(request, cause string) string {
	return sentences("The ProvisioningRequest", request, "cannot be made, so the pods are marked Unschedulable instead:", period(clip(cause, maxDetail)))
}
