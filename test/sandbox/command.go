package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"gangline.dev/gangline/internal/machines"
	"gangline.dev/gangline/internal/version"
	"gangline.dev/gangline/test/sandbox/control"
	"gangline.dev/gangline/test/sandbox/dradevices"
)

// mixedCluster is what runs when no node is named.
var mixedCluster = []string{"dgx-1=dgx1-v100", "hgx-1=hgx-h100", "pairs-1=bridged-pairs", "pcie-1=pcie"}

const draUsage = "serve the nodes' GPUs, network cards and IMEX channels through DRA drivers"

// Execute runs the gangline-sandbox command line.
func Execute(ctx context.Context, args []string) error {
	// Linked Kubernetes packages register global flags, which cobra would offer as ours.
	pflag.CommandLine = pflag.NewFlagSet("", pflag.ContinueOnError)
	// Client libraries log every attempt to reach a server that is still starting.
	klog.SetLogger(logr.Discard())
	client := new(control.Client)
	root := &cobra.Command{
		Use:           "gangline-sandbox",
		Short:         "Run Gangline on a real Kubernetes cluster with simulated GPUs",
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.CompletionOptions.DisableDefaultCmd = true
	root.PersistentFlags().StringVar(&client.Dir, "dir", "", "the sandbox's directory (required)")
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		if client.Dir == "" && cmd.Name() != "help" && !cmd.HasSubCommands() {
			return errors.New("name the sandbox's directory with --dir, such as --dir .sandbox")
		}
		return nil
	}
	root.AddCommand(upCommand(client), statusCommand(client), faultCommand(client))
	root.SetArgs(args)
	return root.ExecuteContext(ctx)
}

func upCommand(client *control.Client) *cobra.Command {
	var specs, draSpecs []string
	var none, dra bool
	cmd := &cobra.Command{
		Use:   "up --dir DIR [--dra] [--node NAME=MACHINE]...",
		Short: "Start a cluster, print \"ready\", and run until interrupted",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if len(specs)+len(draSpecs) == 0 && !none {
				specs = mixedCluster
			}
			nodes, err := parseNodes(specs, dra)
			draNodes, draErr := parseNodes(draSpecs, true)
			if err := errors.Join(err, draErr); err != nil {
				return err
			}
			return Up(cmd.Context(), client.Dir, append(nodes, draNodes...), cmd.OutOrStdout())
		},
	}
	cmd.Flags().StringArrayVar(&specs, "node", nil, fmt.Sprintf(
		"add a node, as NAME=MACHINE: a file saved from nvidia-smi topo -m, or one of %s (default %s)",
		strings.Join(machines.Names(), ", "), strings.Join(mixedCluster, " ")))
	cmd.Flags().BoolVar(&none, "no-nodes", false, "start with no nodes")
	cmd.Flags().BoolVar(&dra, "dra", false, draUsage)
	cmd.Flags().StringArrayVar(&draSpecs, "dra-node", nil, "add a node as --node does, and serve that one through DRA")
	for _, flag := range []string{"node", "dra-node", "dra"} {
		cmd.MarkFlagsMutuallyExclusive(flag, "no-nodes")
	}
	return cmd
}

func parseNodes(specs []string, dra bool) ([]control.Node, error) {
	var nodes []control.Node
	for _, spec := range specs {
		name, machine, _ := strings.Cut(spec, "=")
		if name == "" || machine == "" {
			return nil, fmt.Errorf("node %q is not NAME=MACHINE, such as node-1=dgx1-v100", spec)
		}
		n := control.Node{Name: name, Machine: machine}
		if dra {
			n.DRA = &dradevices.Options{Cards: true}
		}
		nodes = append(nodes, n)
	}
	return nodes, nil
}

// locate returns the absolute path of a machine's file, since the running sandbox has another working directory.
func locate(machine string) (string, error) {
	if _, builtIn := machines.BuiltIn(machine); builtIn {
		return machine, nil
	}
	if _, err := machines.Load(machine); err != nil {
		return "", err
	}
	if info, err := os.Stat(machine); err != nil || !info.Mode().IsRegular() {
		return "", fmt.Errorf("a running sandbox cannot read from %s; save it to a file first", machine)
	}
	path, err := filepath.EvalSymlinks(machine)
	if err != nil {
		return "", err
	}
	return filepath.Abs(path)
}

func statusCommand(client *control.Client) *cobra.Command {
	return &cobra.Command{
		Use:   "status --dir DIR",
		Short: "List a running sandbox's processes",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			all, err := client.Status(cmd.Context())
			if err != nil {
				return err
			}
			// The table keeps any error for Flush.
			table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 3, ' ', 0)
			_, _ = fmt.Fprintln(table, "COMPONENT\tSTATE\tPID\tCRASHES")
			for _, p := range all {
				pid := "-"
				if p.PID != 0 {
					pid = fmt.Sprint(p.PID)
				}
				_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%d\n", p.Name, p.State, pid, p.Crashes)
			}
			return table.Flush()
		},
	}
}

func faultCommand(client *control.Client) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fault --dir DIR",
		Short: "Break or mend a GPU, a link, a component or a node of a running sandbox",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
		gpuCommand(client, "xid", "Raise an XID error on a GPU", "gpu", "xid"),
		gpuCommand(client, "lost", "Make a GPU fall off the bus", "gpu"),
		gpuCommand(client, "reset", "Reset a GPU, which clears its faults", "gpu"),
		gpuCommand(client, "link-down", "Take down NVLinks of a GPU", "gpu", "peer"),
		gpuCommand(client, "link-up", "Bring those NVLinks back", "gpu", "peer"),
		gpuCommand(client, "fabric-down", "Make a node's NVSwitch fabric not ready"),
		gpuCommand(client, "fabric-up", "Make the fabric ready"),
		gpuCommand(client, "mig-on", "Put a GPU in MIG mode", "gpu"),
		gpuCommand(client, "mig-off", "Take a GPU out of MIG mode", "gpu"),
		gpuCommand(client, "driver-down", "Unload a node's GPU driver"),
		gpuCommand(client, "driver-up", "Load the driver"),
		componentCommand(client, control.Stop, "Stop a component with SIGTERM, until it is started"),
		componentCommand(client, control.Kill, "Stop a component with SIGKILL, until it is started"),
		componentCommand(client, control.Start, "Start a component, with any extra arguments after --"),
		componentCommand(client, control.Restart, "Stop and start a component, with any extra arguments after --"),
		componentCommand(client, control.Pause, "Freeze a component"),
		componentCommand(client, control.Resume, "Let a frozen component go on"),
		addNodeCommand(client),
		&cobra.Command{
			Use: "remove-node NAME", Short: "Switch a node off and delete it", Args: cobra.ExactArgs(1),
			RunE: func(cmd *cobra.Command, args []string) error { return client.RemoveNode(cmd.Context(), args[0]) },
		},
	)
	return cmd
}

func addNodeCommand(client *control.Client) *cobra.Command {
	var dra bool
	cmd := &cobra.Command{
		Use: "add-node NAME=MACHINE...", Short: "Add nodes", Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			nodes, err := parseNodes(args, dra)
			if err != nil {
				return err
			}
			for i := range nodes {
				nodes[i].Machine, err = locate(nodes[i].Machine)
				if err != nil {
					return err
				}
			}
			return client.AddNodes(cmd.Context(), nodes...)
		},
	}
	cmd.Flags().BoolVar(&dra, "dra", false, draUsage)
	return cmd
}

// gpuCommand takes --node and the named flags, all required.
func gpuCommand(client *control.Client, kind, short string, flags ...string) *cobra.Command {
	fault := control.Fault{Kind: kind}
	cmd := &cobra.Command{
		Use: kind, Short: short, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return client.Inject(cmd.Context(), fault) },
	}
	known := pflag.NewFlagSet(kind, pflag.ContinueOnError)
	known.StringVar(&fault.Node, "node", "", "the node's name")
	known.IntVar(&fault.GPU, "gpu", 0, "the GPU's index")
	known.IntVar(&fault.Peer, "peer", 0, "the GPU at the other end of the links; ignored behind an NVSwitch")
	known.IntVar(&fault.XID, "xid", 0, "the error's number, such as 48 for a double-bit error")
	for _, name := range append(flags, "node") {
		cmd.Flags().AddFlag(known.Lookup(name))
		cobra.CheckErr(cmd.MarkFlagRequired(name))
	}
	return cmd
}

func componentCommand(client *control.Client, verb, short string) *cobra.Command {
	action := control.Action{Verb: verb}
	cmd := &cobra.Command{
		Use: verb + " COMPONENT", Short: short, Args: cobra.ExactArgs(1),
		Long: short + ".\n\nCOMPONENT is apiserver, kube-controller-manager, scheduler, scheduler-2, controller, controller-2, or a node's kubelet, agent or dra-driver.",
		RunE: func(cmd *cobra.Command, args []string) error {
			action.Component, action.Args = args[0], args[1:]
			return client.Do(cmd.Context(), action)
		},
	}
	if verb == control.Start || verb == control.Restart {
		cmd.Args = cobra.MinimumNArgs(1)
	}
	cmd.Flags().StringVar(&action.Node, "node", "", "the node of a kubelet, an agent or a DRA driver")
	return cmd
}
