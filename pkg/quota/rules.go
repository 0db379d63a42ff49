package quota

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// rules holds the quotas, indexed by whom they cover. Every list is in the order of quota names.
type rules struct {
	quotas          []Quota
	byUser, byGroup map[string][]*Quota
	defaults        []*Quota
	root            *Team
	// groupsByDigest has the names of the groups that quotas name.
	groupsByDigest map[string]string
}

func newRules(quotas []Quota) rules {
	quotas = slices.Clone(quotas)
	slices.SortFunc(quotas, func(a, b Quota) int { return cmp.Compare(a.Name, b.Name) })
	r := rules{quotas: quotas, byUser: map[string][]*Quota{}, byGroup: map[string][]*Quota{}, root: plant(quotas), groupsByDigest: map[string]string{}}
	for i := range quotas {
		q := &quotas[i]
		for _, name := range q.Users {
			r.byUser[name] = append(r.byUser[name], q)
		}
		for _, name := range q.Groups {
			r.byGroup[name], r.groupsByDigest[GroupDigest(name)] = append(r.byGroup[name], q), name
		}
		if q.Default {
			r.defaults = append(r.defaults, q)
		}
	}
	return r
}

// charged returns who pays for u. Service accounts are cheap to make, so they share their
// namespace's allowance unless a quota names them.
func (r rules) charged(u User) User {
	namespace := u.Namespace()
	if namespace == "" || strings.HasPrefix(u.Name, serviceAccountPrefix) && len(r.byUser[u.Name]) > 0 {
		return u
	}
	return NamespaceUser(namespace)
}

// Names reports whether a quota names a service account, its namespace, or the group of that
// namespace's service accounts.
func (l *Ledger) Names(u User) bool {
	namespace := u.Namespace()
	return len(l.rules.byUser[u.Name])+len(l.rules.byUser[namespacePrefix+namespace])+len(l.rules.byGroup[serviceAccountsGroup+":"+namespace]) > 0
}

// covering returns the quotas that cover u, in lists by precedence: those that name u, then those
// that name a group of u's. If there are none, it returns the defaults.
func (r rules) covering(u User) [][]*Quota {
	named := r.byUser[u.Name]
	var grouped []*Quota
	for _, group := range u.Groups {
		grouped = append(grouped, r.byGroup[group]...)
	}
	if len(named)+len(grouped) == 0 {
		return [][]*Quota{r.defaults}
	}
	return [][]*Quota{named, distinct(grouped)}
}

func anyQuota(covering [][]*Quota) bool {
	return slices.ContainsFunc(covering, func(quotas []*Quota) bool { return len(quotas) > 0 })
}

func distinct(quotas []*Quota) []*Quota {
	slices.SortFunc(quotas, func(a, b *Quota) int { return cmp.Compare(a.Name, b.Name) })
	return slices.Compact(quotas)
}

// ownLimits settles each of a user's own limits by itself: the first list that sets it decides,
// and within that list the strictest quota. So naming someone to raise their GPUs leaves their
// group's limit on memory in force.
func ownLimits(covering [][]*Quota) []Allowance {
	type key struct {
		kind Kind
		name string
	}
	var limits []Allowance
	index := map[key]int{}
	for _, quotas := range covering {
		settled := len(limits)
		// GPU-hours are one limit, whatever the period: a named user's monthly limit replaces a group's daily one.
		hasHours := slices.ContainsFunc(limits, func(a Allowance) bool { return a.Kind == Hours })
		for _, q := range quotas {
			offer := func(k key, name string, limit int64) {
				a := Allowance{Kind: k.kind, Quota: q.Name, Name: name, Limit: limit, Reject: q.Reject}
				if i, ok := index[k]; !ok {
					index[k] = len(limits)
					limits = append(limits, a)
				} else if i >= settled && stricter(a, limits[i]) {
					limits[i] = a
				}
			}
			for _, name := range resourceNames(q.PerUser) {
				offer(key{PerUser, name}, name, q.PerUser[name])
			}
			for _, name := range slices.Sorted(maps.Keys(q.Models)) {
				offer(key{Model, strings.Join(words(name), " ")}, name, q.Models[name])
			}
			if q.Hours != nil && !hasHours {
				offer(key{Hours, string(q.Hours.Per)}, string(q.Hours.Per), q.Hours.Limit)
			}
		}
	}
	return limits
}

func totalLimits(covering [][]*Quota) []Allowance {
	var limits []Allowance
	for _, q := range withThoseAbove(covering) {
		for _, name := range resourceNames(q.Total) {
			limits = append(limits, Allowance{Kind: Total, Quota: q.Name, Name: name, Limit: q.Total[name], Reject: q.Reject})
		}
	}
	return limits
}

// floorOf settles a guarantee as ownLimits does a limit: the first list that sets it, then the least.
func floorOf(covering [][]*Quota) int64 {
	for _, quotas := range covering {
		var floors []int64
		for _, q := range quotas {
			if q.Guaranteed != nil {
				floors = append(floors, *q.Guaranteed)
			}
		}
		if len(floors) > 0 {
			return slices.Min(floors)
		}
	}
	return 0
}

func stricter(a, b Allowance) bool {
	return a.Limit < b.Limit || a.Limit == b.Limit && a.Reject && !b.Reject
}

// resourceNames puts GPUs first, so that a refusal speaks of them when several limits are passed.
func resourceNames(r Resources) []string {
	names := slices.Sorted(maps.Keys(r))
	if i := slices.Index(names, GPU); i > 0 {
		names = slices.Insert(slices.Delete(names, i, i+1), 0, GPU)
	}
	return names
}
