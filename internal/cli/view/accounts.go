package view

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// everyone is the group that every user is in.
const everyone = "system:authenticated"

// Account is a line of the table of all users. A person's groups are those of their latest job.
type Account struct {
	User   string   `json:"user"`
	Quotas []string `json:"quotas"`
	// Team names the one that the account is charged to, if any.
	Team string `json:"team,omitempty"`
	// Limits has the account's own, without the totals.
	Limits []Limit `json:"limits"`
	// GroupsUnknown is true if a quota may cover the account by a group that no job has told of.
	// Quotas, Team and Limits then have only what is certain.
	GroupsUnknown bool `json:"groupsUnknown,omitempty"`
	Use
}

// quotaGroups has the groups of people that quotas name, by their digests.
type quotaGroups map[string]string

func (s *Snapshot) quotaGroups() quotaGroups {
	groups := quotaGroups{}
	for _, q := range s.Quotas {
		for _, group := range accounting.Quota(q).Groups {
			if !quota.IsServiceAccountGroup(group) && group != everyone {
				groups[quota.GroupDigest(group)] = group
			}
		}
	}
	return groups
}

// userOf returns an account with those of its groups that matter to quotas, and whether they are known.
func (groups quotaGroups) userOf(usage *v1alpha1.UserUsage) (user quota.User, known bool) {
	user.Name = usage.Spec.User
	if namespace := user.Namespace(); namespace != "" {
		user.Groups = quota.NamespaceUser(namespace).Groups
		return user, true
	}
	user.Groups = []string{everyone}
	if usage.Status.Groups == nil {
		return user, len(groups) == 0
	}
	for _, digest := range usage.Status.Groups.Digests {
		if group, named := groups[digest]; named {
			user.Groups = append(user.Groups, group)
		}
	}
	return user, true
}

// LastSeen returns a user with the groups of their latest job, as far as quotas name them. Known is
// false if a quota may cover them by a group that no job has told of.
func (s *Snapshot) LastSeen(name string) (user quota.User, known bool) {
	return s.quotaGroups().userOf(s.usageOf(name))
}

// Covers reports whether a quota, or a team below it, is known to cover an account.
func (s *Snapshot) Covers(quotaName, account string) bool {
	within := map[string]bool{quotaName: true}
	for _, t := range s.Queue.Shares.Teams {
		// Each comes after its parent.
		within[t.Name] = within[t.Name] || within[t.Parent]
	}
	user, _ := s.LastSeen(account)
	return slices.ContainsFunc(s.Quotas, func(uq *v1alpha1.UserQuota) bool {
		if !within[uq.Name] {
			return false
		}
		q := accounting.Quota(uq)
		return slices.ContainsFunc(uq.Status.Users, func(covered v1alpha1.CoveredUser) bool { return covered.User == account }) ||
			slices.Contains(q.Users, account) || sets.New(q.Groups...).HasAny(user.Groups...)
	})
}

// Accounts lists everyone who has lately used GPUs or whom a quota names, those with the most GPUs first.
// It needs Quotas and Usages.
func (s *Snapshot) Accounts() []Account {
	// certain has the quotas that name an account, or that the controller has charged its pods to.
	names, certain := sets.New(slices.Collect(maps.Keys(s.Usages))...), map[string][]string{}
	maps.DeleteFunc(names, func(name string, _ sets.Empty) bool { return accounting.IsOnlyHistory(s.Usages[name], s.Now) })
	for _, q := range s.Quotas {
		users := sets.New(accounting.Quota(q).Users...)
		for _, covered := range q.Status.Users {
			users.Insert(covered.User)
		}
		for user := range users {
			names.Insert(user)
			certain[user] = append(certain[user], q.Name)
		}
	}
	ledger, groups := quota.NewLedger(), s.quotaGroups()
	s.setQuotas(ledger)
	all := make([]Account, 0, len(names))
	for name := range names {
		user, known := groups.userOf(s.usageOf(name))
		s.chargeUser(ledger, user)
		a := Account{User: name, Quotas: append([]string{}, certain[name]...), Limits: []Limit{}, GroupsUnknown: !known, Use: s.useOf(name)}
		if known {
			a.Quotas = sets.List(sets.New(a.Quotas...).Insert(ledger.Covering(user)...))
		}
		if team := ledger.TeamOf(user).Name; slices.Contains(a.Quotas, team) {
			a.Team = team
		}
		for _, allowed := range ledger.Allowances(user) {
			if allowed.Kind != quota.Total && (known || slices.Contains(a.Quotas, allowed.Quota)) {
				a.Limits = append(a.Limits, limitOf(allowed))
			}
		}
		all = append(all, a)
	}
	slices.SortFunc(all, func(a, b Account) int {
		return cmp.Or(cmp.Compare(accounting.Amount(quota.GPU, b.Used[quota.GPU]), accounting.Amount(quota.GPU, a.Used[quota.GPU])), strings.Compare(a.User, b.User))
	})
	return all
}
