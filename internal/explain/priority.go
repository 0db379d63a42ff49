package explain

import (
	"fmt"
	"strings"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
)

const classesShown = 20

// PriorityRefused says why an object may not name a class. Usable has the cluster's classes that its owner may name.
func PriorityRefused(subject, account, class string, rights quota.Classes, usable []string) string {
	help := "Leave priorityClassName out."
	if len(usable) > 0 {
		help = "They may use " + First(classesShown, usable) + ", or leave priorityClassName out."
	}
	return sentences(subject+":", mayNotUse(account, class, rights), help)
}

// PriorityLowered tells a pod that it gets less than its class's priority.
func PriorityLowered(account, class string, rights quota.Classes, priority int32) string {
	allowed := ""
	if len(rights.Names) > 0 {
		allowed = "They may use " + First(classesShown, rights.Names) + "."
	}
	return sentences(fmt.Sprintf("It has the default priority, %d:", priority), mayNotUse(account, class, rights), allowed)
}

func mayNotUse(account, class string, rights quota.Classes) string {
	why := "it is the system's, and no UserQuota of theirs lists it in priorityClasses"
	if len(rights.Quotas) > 0 {
		why = "UserQuota " + First(3, rights.Quotas) + " does not list it in priorityClasses"
	}
	if len(rights.Quotas) > 1 {
		why = "the UserQuotas " + First(3, rights.Quotas) + " do not all list it in priorityClasses"
	}
	return fmt.Sprintf("%s may not use the priority class %s, since %s.", account, class, why)
}

// GraceTooLong warns that a pod does not get all of its grace period when it is preempted.
func GraceTooLong(grace, most time.Duration) string {
	return fmt.Sprintf("terminationGracePeriodSeconds is %.0f, but a pod that Gangline preempts gets at most %.0f.", grace.Seconds(), most.Seconds())
}

// PreemptedBorrower is PreemptedPod for a pod that ran on GPUs of another owner's guarantee.
func PreemptedBorrower(namespace string, by *gang.Gang) string {
	whom := gangFor(namespace, by.Name, by.UID)
	return sentences("Preempted for", whom+":", "its owner is within their guaranteed GPUs or their team's, and this pod ran on borrowed ones.")
}

// budgetInTheWay tells the gang with this name that a disruption budget, if any is given, keeps it from evicting.
func budgetInTheWay(name, budget string) string {
	if budget == "" {
		return ""
	}
	which := "a disruption budget in another namespace"
	if _, own, _ := strings.Cut(budget, "/"); neighbours(name, budget) {
		which = "the PodDisruptionBudget " + own
	}
	return "It could evict other pods, but " + which + " is in the way."
}
