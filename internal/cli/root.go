// Package cli is the kubectl-gangline command. It reads objects and files and prints them; what is
// decided, is decided in pkg.
package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/version"
)

// New returns the root command. It prints no errors, but returns them.
func New() *cobra.Command {
	root := &cobra.Command{
		Use:           "kubectl-gangline",
		Short:         "Look into Gangline, the GPU gang scheduler",
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl gangline"},
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(flagError)
	c := &cluster{flags: genericclioptions.NewConfigFlags(true)}
	c.flags.AddFlags(root.PersistentFlags())
	root.PersistentFlags().StringSliceVar(&c.namesFrom, "names-from", nil, "further namespaces whose jobs you may read, to be shown by name")
	root.AddCommand(
		newQueueCommand(c), newWhyCommand(c), newFitCommand(c), newNodesCommand(c), newTopCommand(c), newQuotaCommand(c),
		newDefragCommand(c), newHistoryCommand(c), newReportCommand(c), newTopologyCommand(c), newSimulateCommand(), newDoctorCommand(c), newConsoleCommand(c),
	)
	return root
}

// flagError says why a command lacks one of the flags that kubectl's users expect.
func flagError(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && cmd.Runnable() {
		switch unknown.GetSpecifiedName() {
		case "A", "all-namespaces":
			err = fmt.Errorf("%s takes no -A, since it does not list things by namespace", cmd.Name())
		case "o", "output":
			err = fmt.Errorf("%s takes no -o, since it has only one form of output", cmd.Name())
		}
	}
	return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
}

// cluster is the cluster that kubectl's usual flags name. No kubeconfig is read until a command connects.
type cluster struct {
	flags     *genericclioptions.ConfigFlags
	namesFrom []string

	// The fields below are set by connect. The namespace is that of -n, or else of the kubeconfig's context.
	config    *rest.Config
	api       client.WithWatch
	namespace string
}

// connect is the PreRunE of the commands that need the cluster. It sends no request.
func (c *cluster) connect(*cobra.Command, []string) (err error) {
	loader, inCluster := c.flags.ToRawKubeConfigLoader(), os.Getenv("KUBERNETES_SERVICE_HOST") != ""
	// Unlike ToRESTConfig's default, an empty configuration must not lead to localhost:8080.
	if raw, err := loader.RawConfig(); err == nil && len(raw.Clusters) == 0 && *c.flags.APIServer == "" && !inCluster {
		return fmt.Errorf("no cluster is configured: set %s or --kubeconfig", clientcmd.RecommendedConfigPathEnvVar)
	}
	c.config, err = c.flags.ToRESTConfig()
	if err != nil {
		return err
	}
	c.namespace, _, err = loader.Namespace()
	if err != nil {
		return err
	}
	// The default of 5 requests a second would hold up a search as one types.
	c.config.QPS, c.config.Burst = 50, 300
	c.config.WarningHandler = rest.NewWarningWriter(os.Stderr, rest.WarningWriterOptions{})
	c.api, err = view.NewClient(c.config)
	return err
}

// reach returns where to look for the names of jobs: in all namespaces if the caller may, and else in
// those that the flags and the kubeconfig's contexts name.
func (c *cluster) reach(more ...string) view.Reach {
	namespaces := slices.Concat([]string{c.namespace}, c.namesFrom, more)
	// The client has been made, so the kubeconfig can be read.
	raw, _ := c.flags.ToRawKubeConfigLoader().RawConfig()
	current := raw.Contexts[cmp.Or(*c.flags.Context, raw.CurrentContext)]
	for _, context := range raw.Contexts {
		if current != nil && context.Cluster == current.Cluster {
			namespaces = append(namespaces, context.Namespace)
		}
	}
	// A namespace is a part of a request's path, and a word that is none would fail the request.
	return view.Reach{Namespaces: slices.DeleteFunc(namespaces, func(name string) bool { return len(validation.IsDNS1123Label(name)) > 0 })}
}

// format is the value of -o: "json", "yaml", or empty for text.
type format string

// answerWith makes a command print what find returns, in the form that -o asks for. Find may
// return both an answer and an error, to have the command fail after it has printed.
func answerWith(cmd *cobra.Command, find func(*cobra.Command, []string) (*answer, error)) *cobra.Command {
	var output format
	cmd.Flags().VarP(&output, "output", "o", "print json or yaml instead of text")
	completeFlag(cmd, "output", "json", "yaml")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		a, err := find(cmd, args)
		if a == nil {
			return err
		}
		return cmp.Or(a.print(cmd, output), err)
	}
	return cmd
}

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(value string) error {
	*f = format(strings.ToLower(strings.TrimSpace(value)))
	if *f != "json" && *f != "yaml" {
		return errors.New("expected json or yaml")
	}
	return nil
}
