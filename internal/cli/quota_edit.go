package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"gangline.dev/gangline/internal/cli/quotaedit"
	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/pkg/quota"
)

// quotaFlags are the flags of quota set, each with the field that it sets. A field that ends in a dot
// takes NAME=VALUE.
var quotaFlags = []struct{ flag, field, usage string }{
	{"gpus", "perUser." + quota.GPU, "GPUs that each user may hold"},
	{"cpu", "perUser.cpu", "CPUs that each user may hold"},
	{"memory", "perUser.memory", "memory that each user may hold, such as 512Gi"},
	{"total-gpus", "total." + quota.GPU, "GPUs that all its users may hold together"},
	{"gpu-hours", "gpuHours", "each user's GPU time, such as 500/month, 100/week or 24/day"},
	{"guaranteed-gpus", "guaranteedGPUs", "GPUs that each user can take back from others"},
	{"parent", "parent", "the quota of the team that this one is a part of"},
	{"weight", "weight", "the team's share among the teams of the same parent, such as 3"},
	{"total-guaranteed-gpus", "totalGuaranteedGPUs", "GPUs that the team can take back from others"},
	{"max-runtime", "maxRuntime", "how long its users' jobs may run, such as 48h"},
	{"reclaim-idle-after", "reclaimIdleAfter", "how long a pod's GPUs may be idle before a waiting gang can have them, such as 2h"},
	{"priority-classes", "priorityClasses", "the classes above the default priority that its users may name, such as high,urgent, or [] for no class"},
	{"when-exceeded", "whenExceeded", "Queue or Reject a job that does not fit now"},
	{"default", "default", "cover whoever no other quota covers"},
	{"per-user", "perUser.", "RESOURCE=AMOUNT that each user may hold"},
	{"total", "total.", "RESOURCE=AMOUNT that all its users may hold together"},
	{"gpu-model", "gpuModels.", "MODEL=GPUS that each user may hold, such as H100=4"},
}

// flagFor names a field as quota set does.
func flagFor(field string) string {
	for _, f := range quotaFlags {
		if name, ok := strings.CutPrefix(field, f.field); ok && name == "" {
			return f.flag
		} else if ok && strings.HasSuffix(f.field, ".") {
			return f.flag + "=" + name
		}
	}
	return field
}

func completeQuotas(c *cluster) cobra.CompletionFunc {
	return completeFrom(c, view.Quotas, func(s *view.Snapshot, args []string) (names []string) {
		for _, q := range s.Quotas {
			if len(args) == 0 {
				names = append(names, q.Name)
			} else if q.Name == args[0] {
				return q.Spec.Users
			}
		}
		return names
	})
}

// reportEdit says what became of an edit, as kubectl would. Did is a word for what was done.
func reportEdit(cmd *cobra.Command, name, did string, err error) error {
	if invalid, ok := errors.AsType[*quotaedit.Invalid](err); ok && strings.HasPrefix(invalid.Message, invalid.Field+" is ") {
		return errors.New("--" + flagFor(invalid.Field) + strings.TrimPrefix(invalid.Message, invalid.Field))
	} else if err != nil {
		return errors.New(quotaedit.Explain(name, err))
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "userquota.gangline.dev/%s %s\n", name, did)
	return err
}

func needsArguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || most > 0 && len(args) > most {
			return fmt.Errorf("expected %s", strings.TrimSuffix(cmd.UseLine(), " [flags]"))
		}
		return nil
	}
}

func newQuotaSetCommand(c *cluster) *cobra.Command {
	var edit quotaedit.Edit
	cmd := &cobra.Command{
		Use:   "set NAME",
		Short: "Make a quota, or change some of its limits",
		Long:  "Make a quota, or change some of its limits. Only the settings that you give change; the value none removes a limit.",
		Example: `  kubectl gangline quota set research --gpus 8 --gpu-hours 500/month --users user-a,user-b
  kubectl gangline quota set research --gpu-hours none
  kubectl gangline quota set vision --groups vision --parent research --weight 3
  kubectl gangline quota set everyone --default --gpus 2`,
		Args:              needsArguments(1, 1),
		ValidArgsFunction: completeQuotas(c),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			edit.Changes, err = changesFrom(cmd)
			if err != nil {
				return err
			}
			if len(edit.Changes)+len(edit.AddUsers)+len(edit.AddGroups) == 0 {
				return fmt.Errorf("give something to set, such as --gpus 8; see %s --help", cmd.CommandPath())
			}
			err = quotaedit.Update(cmd.Context(), c.api, args[0], &edit)
			if apierrors.IsNotFound(err) {
				return reportEdit(cmd, args[0], "created", quotaedit.Create(cmd.Context(), c.api, args[0], &edit))
			}
			return reportEdit(cmd, args[0], "configured", err)
		},
	}
	for _, f := range quotaFlags {
		switch {
		case f.field == "default":
			cmd.Flags().Bool(f.flag, false, f.usage)
		case strings.HasSuffix(f.field, "."):
			cmd.Flags().StringSlice(f.flag, nil, f.usage)
		default:
			cmd.Flags().String(f.flag, "", f.usage)
		}
	}
	completeFlag(cmd, "when-exceeded", "Queue", "Reject")
	// This fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("parent", func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return completeQuotas(c)(cmd, nil, typed)
	})
	cmd.Flags().StringSliceVar(&edit.AddUsers, "users", nil, "users to add")
	cmd.Flags().StringSliceVar(&edit.AddGroups, "groups", nil, "groups to add")
	return cmd
}

func changesFrom(cmd *cobra.Command) (changes []quotaedit.Change, err error) {
	for _, f := range quotaFlags {
		if !cmd.Flags().Changed(f.flag) {
			continue
		}
		pairs := []string{"=" + cmd.Flags().Lookup(f.flag).Value.String()}
		if strings.HasSuffix(f.field, ".") {
			pairs, err = cmd.Flags().GetStringSlice(f.flag)
			if err != nil {
				return nil, err
			}
		}
		for _, pair := range pairs {
			// An unset shell variable must not lift a limit.
			name, value, _ := strings.Cut(pair, "=")
			if strings.TrimSpace(value) == "" {
				return nil, fmt.Errorf("--%s has no value: give %s; none removes a limit", f.flag, f.usage)
			}
			changes = append(changes, quotaedit.Change{Field: f.field + name, To: value})
		}
	}
	return changes, nil
}

func newQuotaMembersCommand(c *cluster, adds bool) *cobra.Command {
	var groups bool
	cmd := &cobra.Command{
		Use:               "remove-user NAME USER...",
		Short:             "Take users or groups out of a quota",
		Args:              needsArguments(2, 0),
		ValidArgsFunction: completeQuotas(c),
		RunE: func(cmd *cobra.Command, args []string) error {
			var edit quotaedit.Edit
			switch names := args[1:]; {
			case adds && groups:
				edit.AddGroups = splitLists(names)
			case adds:
				edit.AddUsers = splitLists(names)
			case groups:
				edit.RemoveGroups = names
			default:
				edit.RemoveUsers = names
			}
			return reportEdit(cmd, args[0], "configured", quotaedit.Update(cmd.Context(), c.api, args[0], &edit))
		},
	}
	if adds {
		cmd.Use, cmd.Short = "add-user NAME USER...", "Put users or groups under a quota"
	}
	cmd.Flags().BoolVar(&groups, "group", false, "the names are of groups")
	return cmd
}

// splitLists takes each argument for a list of names. One that has no name stays, and is refused later.
func splitLists(args []string) (names []string) {
	for _, arg := range args {
		split := quotaedit.SplitNames(arg)
		if len(split) == 0 {
			split = []string{""}
		}
		names = append(names, split...)
	}
	return names
}

func newQuotaDeleteCommand(c *cluster) *cobra.Command {
	return &cobra.Command{
		Use:               "delete NAME",
		Short:             "Delete a quota; running jobs go on",
		Args:              needsArguments(1, 1),
		ValidArgsFunction: completeQuotas(c),
		RunE: func(cmd *cobra.Command, args []string) error {
			return reportEdit(cmd, args[0], "deleted", quotaedit.Delete(cmd.Context(), c.api, args[0], nil))
		},
	}
}
