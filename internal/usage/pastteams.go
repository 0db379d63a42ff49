package usage

import (
	"maps"
	"slices"
	"time"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// maxVersions bounds the memory while no UserUsage can be written. The oldest version goes first.
const maxVersions = 64

// pastTeams keeps earlier versions of the quotas, so that GPU time goes to the team that its user was in
// when it was spent, and not when it is written.
type pastTeams struct {
	// versions is oldest first, with at most one for each second.
	versions []*version
	// begun is false until the first pass. The quotas that come before it have not changed, but are being read.
	begun bool
}

// version is the quotas as they were until a whole second.
type version struct {
	until  time.Time
	quotas []*v1alpha1.UserQuota
	// ledger is made when it is first needed.
	ledger *quota.Ledger
}

// keep is called with the quotas just before they change.
func (p *pastTeams) keep(quotas map[string]*v1alpha1.UserQuota, now time.Time) {
	now = now.Truncate(time.Second)
	if n := len(p.versions); p.begun && (n == 0 || now.After(p.versions[n-1].until)) {
		p.versions = append(p.versions[max(0, n+1-maxVersions):], &version{until: now, quotas: slices.Collect(maps.Values(quotas))})
	}
}

// forget is called at each pass, with the time before which everything has been written.
func (p *pastTeams) forget(before time.Time) {
	p.begun = true
	p.versions = slices.DeleteFunc(p.versions, func(v *version) bool { return !v.until.After(before) })
}

// versionAt returns nil if the quotas have not changed since.
func (p *pastTeams) versionAt(at time.Time) *version {
	for _, v := range p.versions {
		if at.Before(v.until) {
			return v
		}
	}
	return nil
}

// nextChange returns when the quotas first changed after a time, or latest if that is earlier.
func (p *pastTeams) nextChange(after, latest time.Time) time.Time {
	if v := p.versionAt(after); v != nil {
		return earlier(v.until, latest)
	}
	return latest
}

// moved reports whether a user has been in another team at some moment after a time.
func (p *pastTeams) moved(u quota.User, after time.Time, current *quota.Ledger) bool {
	for v := p.versionAt(after); v != nil; after, v = v.until, p.versionAt(v.until) {
		if accounting.TeamPath(p.ledgerAt(after, current).TeamOf(u)) != accounting.TeamPath(current.TeamOf(u)) {
			return true
		}
	}
	return false
}

// ledgerAt returns a ledger with the teams of some time.
func (p *pastTeams) ledgerAt(at time.Time, current *quota.Ledger) *quota.Ledger {
	v := p.versionAt(at)
	if v == nil {
		return current
	}
	if v.ledger == nil {
		quotas := make([]quota.Quota, len(v.quotas))
		for i, q := range v.quotas {
			quotas[i] = accounting.Quota(q)
		}
		v.ledger = quota.NewLedger()
		v.ledger.SetQuotas(quotas)
	}
	return v.ledger
}
