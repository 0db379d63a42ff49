package cli

import (
	"cmp"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"gangline.dev/gangline/internal/cli/console"
)

func newConsoleCommand(c *cluster) *cobra.Command {
	var port uint16
	cmd := &cobra.Command{
		Use:   "console",
		Short: "Serve a web page of your jobs, the quotas and the cluster",
		Long: `Serve a web page of your jobs, the quotas and the cluster, on this machine's loopback address.
The page acts with your kubeconfig, so it can do only what you may. The link holds a token that is
good for this run: whoever has it, and can reach this machine's loopback, acts as you.`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		PreRunE:           c.connect,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// The client has been made, so the kubeconfig can be read.
			raw, _ := c.flags.ToRawKubeConfigLoader().RawConfig()
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return console.Serve(ctx, c.config, c.reach(), cmp.Or(*c.flags.APIServer, *c.flags.Context, raw.CurrentContext), port, func(address, user string) {
				_, _ = fmt.Fprintf(cmd.OutOrStdout(), "The console acts as %s. Open this link, and keep it to yourself:\n\n  %s\n\nCtrl-C stops it.\n", printable(user), address)
			})
		},
	}
	cmd.Flags().Uint16Var(&port, "port", 0, "the loopback port to listen on (default: any that is free)")
	return cmd
}
