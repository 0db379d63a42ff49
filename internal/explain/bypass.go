package explain

import (
	"fmt"

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang/gate"
	"gangline.dev/gangline/pkg/quota"
)

// AtGate says why the pods of another scheduler are still behind Gangline's gate.
func AtGate(w gate.Wait, scheduler string) string {
	until := fmt.Sprintf(" Until then the scheduling gate %s keeps it from the scheduler %q.", v1alpha1.GateQuota, scheduler)
	switch r := w.Refusal; {
	case r == nil:
		return fmt.Sprintf("Waiting for quota: an older job of another scheduler is first in line for UserQuota %s. This pod goes once that job has its share.", w.Behind.Quota) + until
	case r.Kind == quota.Model:
		until += " A pod without a nodeSelector for " + request.ModelLabel + " counts against the limits of all models."
	}
	return OverQuota(w.Refusal, "this pod") + until
}

// ChoosesGPUs tells a limited owner why a container may not choose GPUs for itself.
func ChoosesGPUs(subject, container string, limit quota.Allowance) string {
	return fmt.Sprintf("%s: container %q sets %s, which would give it GPUs outside the quota of %s (UserQuota %s). Remove the variable, and ask for %s in the container's limits.",
		subject, container, request.VisibleDevices, limit.Account, limit.Quota, v1alpha1.ResourceGPU)
}

// GrowsOnAnothersAccount tells a limited person why they may not scale a workload up.
func GrowsOnAnothersAccount(subject, caller, owner string) string {
	return fmt.Sprintf("%s is charged to %s, who has no limit, so %s would pass their own quota by scaling it up. "+
		"Make it yours by changing its pod template, as kubectl rollout restart does, or have %[2]s scale it.", subject, owner, caller)
}

// PassedGate tells a pod that it is now up to its own scheduler.
func PassedGate(scheduler string) string {
	return fmt.Sprintf("It fits its owner's quota, and waits for the scheduler %q. It counts against the quota from now on: "+
		"if no scheduler has that name, delete the pod.", scheduler)
}

// CannotGrow says why a running pod may not be resized.
func CannotGrow(r *quota.Refusal, subject string) string {
	return quotaFacts(r, subject) + ". A resize cannot wait: ask for less, or try again " + quotaRelief(r) + "."
}

// ClassMissing is why it is not known whether a claim is for GPUs.
const ClassMissing = "one of its claims names a DeviceClass that does not exist"

// ClaimAtGate says that a pod of another scheduler waits until it is known which GPUs it claims.
func ClaimAtGate(why, scheduler string) string {
	return sentences("Waiting for a claim: the pod cannot be checked against its owner's quota, since", why+".", "Then", scheduler, "places it.")
}

// ClaimComesLate refuses a ResourceClaim for GPUs that a pod would get without a check against its quota.
func ClaimComesLate(pod, owner string) string {
	return sentences("This ResourceClaim is for GPUs, and Pod", pod, "would get them without a check against the quota of", owner+",",
		"since that pod was admitted with another claim. Delete the pod and create it again.")
}
