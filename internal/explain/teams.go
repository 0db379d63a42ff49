package explain

import (
	"fmt"

	"gangline.dev/gangline/pkg/quota"
)

// Flaw says why a quota cannot have the parent that it names.
func Flaw(flaw quota.Flaw, name, parent string) string {
	switch {
	case flaw == quota.MissingParent:
		return fmt.Sprintf("there is no UserQuota %q to be the parent of %s", parent, name)
	case flaw == quota.TooDeep:
		return fmt.Sprintf("%s would have %d teams above it, and may have %d", name, quota.MaxDepth, quota.MaxDepth-1)
	case parent == name:
		return name + " cannot be its own parent"
	}
	return fmt.Sprintf("%s cannot have the parent %s, which is below it", name, parent)
}

// UnusableParent is for the status of a team whose quota has a flaw.
func UnusableParent(flaw quota.Flaw, name, parent string) string {
	return "The team counts as one at the top of the tree, since " + Flaw(flaw, name, parent) + "."
}

// Shortfall says why a team's floor cannot always be met.
func Shortfall(s quota.Shortfall) string {
	gpus := func(amount int64) string { return QuotaAmount(quota.Allowance{Name: quota.GPU}, amount) }
	if s.Total == "" {
		return fmt.Sprintf("Its floor cannot always be met: the teams' floors come to %s GPUs, and the nodes' agents report %s.", gpus(s.Promised), gpus(s.GPUs))
	}
	return fmt.Sprintf("Its floor cannot always be met: the floors within %s come to %s GPUs, and its total is %s.", s.Total, gpus(s.Promised), gpus(s.GPUs))
}
