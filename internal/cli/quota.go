package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"gangline.dev/gangline/internal/cli/quotaedit"
	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

func newQuotaCommand(c *cluster) *cobra.Command {
	var (
		flags listing
		all   bool
	)
	cmd := &cobra.Command{
		Use:     "quota",
		Aliases: []string{"quotas"},
		Short:   "Show your limits and use, or everyone's, and change quotas",
		Example: `  kubectl gangline quota
  kubectl gangline quota --all
  kubectl gangline quota --as user-a --as-group ml-research`,
		Args:              cobra.NoArgs,
		PersistentPreRunE: c.connect,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if all {
				return flags.run(cmd, c, func(s *view.Snapshot) (*answer, error) {
					if s.FindNamespaces(cmd.Context(), c.api) != nil {
						// Whoever may not list namespaces sees the limits of their own, if they may read that.
						_ = s.FindNamespace(cmd.Context(), c.api, c.namespace)
					}
					return describeAccounts(s, flags.wide), nil
				}, view.Quotas, view.Usages)
			}
			me, err := view.WhoAmI(cmd.Context(), c.api)
			if err != nil {
				return err
			}
			return flags.run(cmd, c, func(s *view.Snapshot) (*answer, error) {
				err := s.FindNamespace(cmd.Context(), c.api, me.Namespace())
				if err != nil && !apierrors.IsForbidden(err) {
					return nil, err
				}
				user, notes := me, []string(nil)
				if *c.flags.Impersonate != "" && len(*c.flags.ImpersonateGroup) == 0 && me.Namespace() == "" {
					user, notes = withLastGroups(s, me.Name)
				}
				a := describeStanding(s.Standing(user), err != nil)
				a.notes = notes
				return a, nil
			}, view.Quotas, view.Usages)
		},
	}
	flags.addFlags(cmd)
	cmd.Flags().BoolVarP(&all, "all", "A", false, "show every user")
	cmd.Flags().BoolVar(&all, "all-namespaces", false, "the same as --all")
	cmd.AddCommand(
		newQuotaListCommand(c), newQuotaTeamsCommand(c), newQuotaSetCommand(c),
		newQuotaMembersCommand(c, true), newQuotaMembersCommand(c, false), newQuotaDeleteCommand(c),
	)
	return cmd
}

// withLastGroups is for --as without --as-group, with which Kubernetes puts a person in none of their groups.
func withLastGroups(s *view.Snapshot, name string) (user quota.User, notes []string) {
	user, known := s.LastSeen(name)
	if !known {
		notes = append(notes, "The groups of "+name+" are not known, and a quota of a group may apply instead. Name them with --as-group.")
	} else if len(user.Groups) > 1 {
		notes = append(notes, "This goes by the groups that "+name+" had at their latest job. Name others with --as-group.")
	}
	return user, notes
}

// describeStanding is told if the user is a service account that may not read its own namespace.
func describeStanding(s view.Standing, namespaceHidden bool) *answer {
	user := s.User
	if s.Account != s.User {
		user += ", charged as " + s.Account
	}
	waiting := resourceText(s.Waiting)
	if s.WaitingPods > 0 {
		waiting = explain.Counted(int(s.WaitingPods), "pod") + ", for " + waiting
	}
	a := &answer{value: s}
	facts := [][]string{{"User:", user}}
	if s.Team != "" {
		facts = append(facts, []string{"Team:", s.Team})
	}
	facts = append(facts, [][]string{
		{"Holding:", heldText(s.Used)},
		{"Waiting:", waiting},
		{"GPU-hours:", fmt.Sprintf("%s today, %s this week, %s this month (UTC)", s.GPUHours["day"], s.GPUHours["week"], s.GPUHours["month"])},
	}...)
	a.table("", append(facts, timeLimitRows(s.TimeLimits)...))
	a.add(inkPlain, "")
	if namespaceHidden && len(s.Quotas) == 0 {
		a.add(inkPlain, "No quota covers you, but "+explain.HeldToPeople+". To see those, you need the right to get your namespace.")
		return a
	}
	if len(s.Limits) == 0 && len(s.TimeLimits) > 0 {
		a.add(inkPlain, "No quota limits what you may hold.")
		return a
	}
	if len(s.Limits) == 0 {
		a.add(inkPlain, "No quota limits you.")
		return a
	}
	rows := [][]string{{"RESOURCE", "FOR", "LIMIT", "USED", "USERQUOTA", "WHEN EXCEEDED"}}
	inks := make([]string, len(s.Limits))
	for i, l := range s.Limits {
		scope := "you"
		if l.Kind == quota.Total {
			scope = "all its users"
		}
		remark := ""
		switch l.Level {
		case view.AtLimit:
			inks[i], remark = inkAmber, "at the limit"
		case view.OverLimit:
			inks[i], remark = inkRed, "over the limit"
		}
		rows = append(rows, []string{l.Name, scope, l.Limit, l.Used, l.Quota, string(l.WhenExceeded), remark})
	}
	a.table("", rows, inks...)
	if s.Limits[0].Allowance.OfPeople {
		a.add(inkPlain, "")
		a.add(inkPlain, "These hold because "+explain.HeldToPeople+".")
	}
	return a
}

func timeLimitRows(limits []view.TimeLimit) (rows [][]string) {
	for _, l := range limits {
		label, rule := "Run time:", "at most %s for each job (UserQuota %s)"
		if l.Name == "reclaimIdleAfter" {
			label, rule = "Idle GPUs:", "may go to a waiting gang after %s (UserQuota %s)"
		}
		rows = append(rows, []string{label, fmt.Sprintf(rule, l.Limit, l.Quota)})
	}
	return rows
}

// heldText gives shares as a part of the GPUs, since each is also charged as a fraction of its GPU.
func heldText(used corev1.ResourceList) string {
	if _, shared := used[v1alpha1.ResourceGPUMemory]; !shared {
		return resourceText(used)
	}
	rest := maps.Clone(used)
	delete(rest, v1alpha1.ResourceGPUMemory)
	return resourceText(rest) + " (the GPUs include shares of " + view.Amount(used, v1alpha1.ResourceGPUMemory) + " GiB)"
}

func resourceText(list corev1.ResourceList) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(list)) {
		parts = append(parts, view.Rounded(list, string(name))+" "+string(name))
	}
	return cmp.Or(strings.Join(parts, ", "), "nothing")
}

func describeAccounts(s *view.Snapshot, wide bool) *answer {
	accounts := s.Accounts()
	a := &answer{value: map[string]any{"users": accounts}}
	if len(accounts) == 0 {
		a.add(inkPlain, "Nobody has used GPUs, and no quota names a user.")
		return a
	}
	rows := [][]string{{"USER", "GPUS", "CPUS", "MEMORY", "WAITING GPUS", "GPU-HOURS THIS MONTH", "USERQUOTAS"}}
	teams := slices.ContainsFunc(accounts, func(u view.Account) bool { return u.Team != "" })
	if teams {
		rows[0] = append(rows[0], "TEAM")
	}
	if wide {
		rows[0] = append(rows[0], "ALL LIMITS")
	}
	for _, u := range accounts {
		against := func(used, name string) string {
			if at := slices.IndexFunc(u.Limits, func(l view.Limit) bool { return l.Name == name }); at >= 0 {
				return useOfLimit(&u.Limits[at])
			}
			return used
		}
		row := []string{u.User}
		for _, name := range []string{quota.GPU, "cpu", "memory"} {
			row = append(row, against(view.Rounded(u.Used, name), name))
		}
		row = append(row, view.Amount(u.Waiting, quota.GPU), against(u.GPUHours["month"].String(), "GPU-hours this month"), quotasOf(&u))
		if teams {
			row = append(row, cmp.Or(u.Team, "-"))
		}
		if wide {
			var limits []string
			for _, l := range u.Limits {
				limits = append(limits, useOfLimit(&l)+" "+l.Name)
			}
			row = append(row, cmp.Or(strings.Join(limits, ", "), "-"))
		}
		rows = append(rows, row)
	}
	a.table("", rows)
	if slices.ContainsFunc(accounts, func(u view.Account) bool { return u.GroupsUnknown }) {
		a.add(inkFaint, "", "A person's groups are learnt from their jobs. Until then it is unknown which quotas of groups cover them.")
	}
	return a
}

func useOfLimit(l *view.Limit) string {
	if l.Level == view.OverLimit {
		return marked(l.Used+"/"+l.Limit, "over")
	}
	return l.Used + "/" + l.Limit
}

func quotasOf(a *view.Account) string {
	names := strings.Join(a.Quotas, ",")
	switch {
	case !a.GroupsUnknown:
		return cmp.Or(names, "-")
	case names == "":
		return "unknown"
	}
	return marked(names, "groups unknown")
}

func newQuotaListCommand(c *cluster) *cobra.Command {
	var flags listing
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the quotas, whom they cover and what they allow",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return flags.run(cmd, c, func(s *view.Snapshot) (*answer, error) { return describeQuotas(s, flags.wide), nil }, view.Quotas)
		},
	}
	flags.addFlags(cmd)
	acceptAllNamespaces(cmd)
	return cmd
}

func describeQuotas(s *view.Snapshot, wide bool) *answer {
	list := &v1alpha1.UserQuotaList{Items: []v1alpha1.UserQuota{}}
	list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("UserQuotaList"))
	a := &answer{value: list}
	rows := [][]string{{"NAME", "GPUS USED", "WAITING", "COVERS", "LIMITS"}}
	for _, q := range s.Quotas {
		item := *q
		item.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("UserQuota"))
		item.ManagedFields = nil
		list.Items = append(list.Items, item)
		var covers, limits []string
		if q.Spec.Default {
			covers = append(covers, "everyone else")
		}
		for _, group := range q.Spec.Groups {
			covers = append(covers, "group "+group)
		}
		covers = append(covers, q.Spec.Users...)
		if len(covers) > 4 && !wide {
			covers = append(covers[:3], fmt.Sprintf("%d more", len(covers)-3))
		}
		fields := quotaedit.Fields(&q.Spec)
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			if name != "default" && fields[name] != string(v1alpha1.WhenExceededQueue) {
				limits = append(limits, asFlag(name, fields[name]))
			}
		}
		rows = append(rows, []string{
			q.Name, view.Amount(q.Status.Used, quota.GPU), view.Amount(q.Status.Waiting, quota.GPU),
			cmp.Or(strings.Join(covers, ", "), "nobody"), cmp.Or(strings.Join(limits, " "), "none"),
		})
	}
	if len(s.Quotas) == 0 {
		a.add(inkPlain, "There are no quotas. To make one: kubectl gangline quota set NAME --gpus 8 --default")
	} else {
		a.table("", rows)
	}
	addProblems(&a.page, s)
	return a
}

// asFlag writes a limit as quota set takes it: "--gpus 4", or "--gpu-model H100=2".
func asFlag(field, value string) string {
	flag, name, named := strings.Cut(flagFor(field), "=")
	if named {
		value = name + "=" + value
	}
	return "--" + flag + " " + value
}
