// Command gangline-controller runs Gangline's webhooks and controllers.
package main

import (
	"flag"
	"fmt"
	"os"

	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"

	"gangline.dev/gangline/internal/controller"
	"gangline.dev/gangline/internal/version"
)

const usage = `gangline-controller serves Gangline's webhooks, records each user's usage and runs TrainingJobs.
It needs the --workload flags that Gangline's chart passes.

Flags:
`

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "gangline-controller:", err)
		os.Exit(1)
	}
}

func run() error {
	var options controller.Options
	options.AddFlags(flag.CommandLine)
	klog.InitFlags(nil)
	printVersion := flag.Bool("version", false, "print Gangline's version and exit")
	flag.Usage = func() {
		_, _ = fmt.Fprint(flag.CommandLine.Output(), usage)
		flag.PrintDefaults()
	}
	flag.Parse()
	if *printVersion {
		fmt.Println(version.Line("gangline-controller"))
		return nil
	}
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q: see --help", flag.Arg(0))
	}
	ctrl.SetLogger(klog.Background())
	// controller-runtime declares --kubeconfig, and falls back to the pod's service account.
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	return controller.Run(ctrl.SetupSignalHandler(), config, options)
}
