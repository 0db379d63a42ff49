// Package cli is the kubectl-gangline command. It reads objects and files and prints them; what is
// decided, is decided in pkg.
package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/version"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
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
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	c := &cluster{flags: genericclioptions.NewConfigFlags(true)}
	c.flags.AddFlags(root.PersistentFlags())
	root.AddCommand(
		newQueueCommand(c), newWhyCommand(c), newFitCommand(c), newNodesCommand(c), newTopCommand(c), newQuotaCommand(c),
		newTopologyCommand(c), newSimulateCommand(), newDoctorCommand(c), newConsoleCommand(c),
	)
	return root
}

// cluster is the cluster that kubectl's usual flags name. No kubeconfig is read until a command asks.
type cluster struct {
	flags *genericclioptions.ConfigFlags
}

func (c *cluster) config() (*rest.Config, error) {
	// Unlike ToRESTConfig's default, an empty configuration must not lead to localhost:8080.
	if raw, err := c.flags.ToRawKubeConfigLoader().RawConfig(); err == nil && len(raw.Clusters) == 0 && *c.flags.APIServer == "" && !inCluster() {
		return nil, fmt.Errorf("no cluster is configured: set %s or --kubeconfig", clientcmd.RecommendedConfigPathEnvVar)
	}
	config, err := c.flags.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	// The default of 5 requests a second would hold up a search as one types.
	config.QPS, config.Burst = 50, 300
	config.WarningHandler = rest.NewWarningWriter(os.Stderr, rest.WarningWriterOptions{})
	return config, nil
}

func (c *cluster) client() (client.WithWatch, error) {
	config, err := c.config()
	if err != nil {
		return nil, err
	}
	return newClient(config)
}

func newClient(config *rest.Config) (client.WithWatch, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	return client.NewWithWatch(config, client.Options{Scheme: scheme})
}

// namespace is that of -n, or else of the kubeconfig's context.
func (c *cluster) namespace() (string, error) {
	name, _, err := c.flags.ToRawKubeConfigLoader().Namespace()
	return name, err
}

func inCluster() bool { return os.Getenv("KUBERNETES_SERVICE_HOST") != "" }

// format is the value of -o: "json", "yaml", or empty for text.
type format string

func (f *format) addFlag(cmd *cobra.Command) {
	cmd.Flags().VarP(f, "output", "o", "print json or yaml instead of text")
	completeFlag(cmd, "output", "json", "yaml")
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
