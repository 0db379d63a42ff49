package scheduler

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/cli/globalflag"
	basecompatibility "k8s.io/component-base/compatibility"
	"k8s.io/component-base/logs"
	logsapi "k8s.io/component-base/logs/api/v1"
	"k8s.io/component-base/metrics/legacyregistry"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/features"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"gangline.dev/gangline/internal/collector"
	"gangline.dev/gangline/internal/scheduler/dra"
	"gangline.dev/gangline/internal/scrape"
	"gangline.dev/gangline/internal/version"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// NewCommand returns the scheduler's command. It takes kube-scheduler's flags.
func NewCommand() *cobra.Command {
	// Members wait for each other for milliseconds, which is not worth an API write each.
	utilruntime.Must(utilfeature.DefaultMutableFeatureGate.OverrideDefault(features.NominatedNodeNameForExpectation, false))
	// Rules between pods that name the hostname are then checked on the one node, and not by a scan of all pods.
	utilruntime.Must(utilfeature.DefaultMutableFeatureGate.OverrideDefault(features.InterPodAffinityHostnameFastPath, true))

	opts := options.NewOptions()
	var metricsAddress string
	memory := resource.QuantityValue{Quantity: resource.MustParse("512Mi")}
	cmd := &cobra.Command{
		Use: "gangline-scheduler",
		Long: "Schedules the pods that set schedulerName: gangline. It starts all pods of a job together, on\n" +
			"NVLink-connected GPUs, inside the submitter's quota. It is kube-scheduler with one more plugin, and\n" +
			"needs the --config file that Gangline's chart writes.",
		Version:           version.String(),
		Args:              cobra.NoArgs,
		SilenceUsage:      true,
		PersistentPreRunE: func(*cobra.Command, []string) error { return opts.ComponentGlobalsRegistry.Set() },
		RunE: func(cmd *cobra.Command, _ []string) error {
			return run(opts, cmd.Flags(), metricsAddress, memory.Value())
		},
	}
	own := opts.Flags.FlagSet("gangline")
	own.StringVar(&metricsAddress, "metrics-address", scrape.Nowhere, scrape.FlagUsage)
	own.Var(&memory, "memory-target", "The memory to stay within where the cluster's size allows it. More saves CPU time.")
	own.Bool("version", false, "Print Gangline's version and exit.")
	globalflag.AddGlobalFlags(opts.Flags.FlagSet("global"), cmd.Name(), logs.SkipLoggingConfigurationFlags())
	for _, set := range opts.Flags.FlagSets {
		cmd.Flags().AddFlagSet(set)
	}
	cliflag.SetUsageAndHelpFunc(cmd, *opts.Flags, 0)
	return cmd
}

func run(opts *options.Options, flags *pflag.FlagSet, metricsAddress string, memoryTarget int64) error {
	if opts.ConfigFile == "" {
		return errors.New("--config is required: the ConfigMap gangline-scheduler in Gangline's chart holds such a file")
	}
	gates := opts.ComponentGlobalsRegistry.FeatureGateFor(basecompatibility.DefaultKubeComponent)
	if err := logsapi.ValidateAndApply(opts.Logs, gates); err != nil {
		return err
	}
	if gates.Enabled(features.GenericWorkload) {
		return errors.New("turn the GenericWorkload feature gate off: Gangline schedules those groups itself")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	go collector.Pace(ctx, memoryTarget)
	if err := fitToServer(ctx, opts, flags); err != nil {
		return err
	}

	var s *scheduler
	catalog := dra.NewCatalog()
	newPlugin := func(ctx context.Context, args runtime.Object, h fwk.Handle) (fwk.Plugin, error) {
		var err error
		s, err = newScheduler(ctx, args, h, catalog)
		if err != nil {
			return nil, err
		}
		return s.plugin(), nil
	}
	config, kube, err := app.Setup(ctx, opts, app.WithPlugin(pluginName, newPlugin), app.WithPlugin(dra.PluginName, catalog.NewPlugin))
	if err != nil {
		return err
	}
	if s == nil || len(kube.Profiles) != 1 || kube.Profiles[v1alpha1.SchedulerName] == nil {
		return fmt.Errorf("%s must have exactly one profile, named %s, with the plugin %s enabled", opts.ConfigFile, v1alpha1.SchedulerName, pluginName)
	}
	if plugins := kube.Profiles[v1alpha1.SchedulerName].ListPlugins().Names(); !slices.Contains(plugins, dra.PluginName) || slices.Contains(plugins, names.DynamicResources) {
		return fmt.Errorf("%s must enable the plugin %s after %s, and disable %s", opts.ConfigFile, dra.PluginName, pluginName, names.DynamicResources)
	}
	if err := scrape.Serve(ctx, metricsAddress, config.KubeConfig, s.metrics.Handler(legacyregistry.DefaultGatherer)); err != nil {
		return err
	}
	s.drive(kube)
	if err := app.Run(ctx, config, kube); ctx.Err() == nil {
		return err
	}
	return nil
}
