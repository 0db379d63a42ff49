package agent

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"gangline.dev/gangline/internal/agent/containers"
	"gangline.dev/gangline/internal/agent/driver"
	"gangline.dev/gangline/internal/agent/role"
	"gangline.dev/gangline/internal/scrape"
	"gangline.dev/gangline/internal/version"
)

const help = `gangline-agent runs on each GPU node. It publishes the node's GPUs and their wiring as a
GPUTopology, watches their health, and gives each container the GPUs that were assigned to it.

Usage:
  gangline-agent --node-name NAME [flags]
  gangline-agent --print [flags]

Flags:
`

// mostShares is more than any GPU has GiB.
const mostShares = 1024

type options struct {
	kubeconfig, node              string
	kubeletDir, cdiDir, stateDir  string
	hostRoot, driverRoot, cdiHook string
	mode                          string
	handover, podLookup           string
	healthAddress, metricsAddress string
	scanEvery, takeoverAfter      time.Duration
	maxShares                     int
	hamiLibrary                   string
	driverLimits                  bool
	shareGrace, ungivenGrace      time.Duration
	reportEvery, killAfter        time.Duration
	ignoredXIDs                   []int
	runtimeSockets, extraDevices  []string
	print, verbose                bool
}

// parse returns pflag.ErrHelp after it has written the help or the version to out.
func parse(args []string, out io.Writer) (*options, error) {
	o := &options{}
	f := pflag.NewFlagSet("gangline-agent", pflag.ContinueOnError)
	f.SortFlags = false
	f.Usage = func() { _, _ = fmt.Fprint(out, help+f.FlagUsages()) }
	f.BoolVar(&o.print, "print", false, "print this machine's GPUTopology and exit; needs no cluster and writes nothing")
	f.StringVar(&o.node, "node-name", os.Getenv("NODE_NAME"), "the name of this Node; NODE_NAME is read if it is not given")
	f.StringVar(&o.kubeconfig, "kubeconfig", "", "a kubeconfig file, in place of the pod's service account")
	f.StringVar(&o.mode, "mode", "auto", "manage makes the agent the device plugin for nvidia.com/gpu; observe leaves that to another, and records what it hands out; auto observes where there is another, and manages elsewhere")
	f.DurationVar(&o.takeoverAfter, "takeover-after", time.Minute, "in the mode auto, how long another device plugin must have been gone before the agent takes its place")
	f.StringVar(&o.kubeletDir, "kubelet-dir", "/var/lib/kubelet", "the kubelet's root directory")
	f.StringVar(&o.podLookup, "pod-lookup", "auto", "how to ask the kubelet for its pods: auto (the Pods API, else pod-resources) or pod-resources")
	f.StringVar(&o.handover, "handover", "auto", "how GPUs are named to the container runtime: cdi, envvar, or auto, which is cdi unless that is off and NVIDIA's runtime is the default")
	f.StringSliceVar(&o.runtimeSockets, "runtime-sockets", containers.Sockets, "where on the host containerd may listen, to ask it whether CDI is on")
	f.StringSliceVar(&o.extraDevices, "extra-devices", []string{driver.AutoExtras}, "what a container gets beside its GPUs: any of gdrcopy, gds and mofed, or auto for those that the node is set up for")
	f.StringVar(&o.cdiDir, "cdi-dir", "/var/run/cdi", "where to write the CDI spec")
	f.StringVar(&o.cdiHook, "cdi-hook", "", "the path of nvidia-cdi-hook on the host; looked for if it is not given")
	f.StringVar(&o.hostRoot, "host-root", "/", "where this process sees the host's root file system")
	f.StringVar(&o.driverRoot, "driver-root", "/", "where the driver is installed on the host; with /, the GPU Operator's and GKE's are found too")
	f.StringVar(&o.stateDir, "state-dir", "/run/gangline", "where to remember GPU faults through restarts")
	f.DurationVar(&o.scanEvery, "scan-interval", 5*time.Second, "how often to read the GPUs and their links")
	f.IntSliceVar(&o.ignoredXIDs, "ignore-xids", nil, "XIDs that take no GPU out, besides those that are known to be harmless")
	f.IntVar(&o.maxShares, "max-shares", 8, "the most pods that may share one GPU; 0 offers no shares")
	f.BoolVar(&o.driverLimits, "driver-limits", true, "have the driver limit the memory of shares, if it can")
	f.StringVar(&o.hamiLibrary, "hami-library", "", "the path of HAMi-core's libvgpu.so on the host, to limit shares with")
	f.DurationVar(&o.shareGrace, "share-grace", 30*time.Second, "how long a pod may stay over its share before it is evicted")
	f.DurationVar(&o.ungivenGrace, "ungiven-grace", 30*time.Second, "how long a namespace's pods may use GPUs that they were not given before they are reported")
	f.DurationVar(&o.killAfter, "kill-after", 40*time.Second, "how long after a deleted pod's time is up its processes are killed, if the kubelet has not ended them")
	f.DurationVar(&o.reportEvery, "usage-interval", 30*time.Second, "the least time between two writes of the node's GPUUsage, unless it has a new pod to report")
	f.StringVar(&o.healthAddress, "health-address", ":8081", "where to serve /healthz and /readyz; empty turns them off")
	f.StringVar(&o.metricsAddress, "metrics-address", scrape.Nowhere, scrape.FlagUsage)
	f.BoolVarP(&o.verbose, "verbose", "v", false, "log details")
	printVersion := f.Bool("version", false, "print Gangline's version and exit")
	if err := f.Parse(args); err != nil {
		return nil, err
	}
	if *printVersion {
		_, _ = fmt.Fprintln(out, version.Line("gangline-agent"))
		return nil, pflag.ErrHelp
	}
	switch {
	case f.NArg() > 0:
		return nil, fmt.Errorf("argument %q is not expected: see --help", f.Arg(0))
	case o.node == "" && !o.print:
		return nil, errors.New("the node's name is missing: set --node-name or NODE_NAME, or use --print to see the GPUs without a cluster")
	case !slices.Contains([]role.Mode{role.Auto, role.Manage, role.Observe}, role.Mode(o.mode)):
		return nil, fmt.Errorf("--mode is %q: use auto, manage or observe", o.mode)
	case o.takeoverAfter < 0:
		return nil, fmt.Errorf("--takeover-after is %v: use a duration of 0s or more, such as 1m", o.takeoverAfter)
	case o.podLookup != "auto" && o.podLookup != "pod-resources":
		return nil, fmt.Errorf("--pod-lookup is %q: use auto or pod-resources", o.podLookup)
	case !slices.Contains([]string{"auto", "cdi", "envvar"}, o.handover):
		return nil, fmt.Errorf("--handover is %q: use auto, cdi or envvar", o.handover)
	case slices.ContainsFunc(o.extraDevices, func(name string) bool { return name != driver.AutoExtras && driver.Extras[name].Variable == "" }):
		return nil, fmt.Errorf("--extra-devices is %q: use any of auto, gdrcopy, gds and mofed", o.extraDevices)
	case o.scanEvery <= 0:
		return nil, fmt.Errorf("--scan-interval is %v: use a duration above zero, such as 5s", o.scanEvery)
	case o.maxShares < 0 || o.maxShares > mostShares:
		return nil, fmt.Errorf("--max-shares is %d: use a number from 0 to %d", o.maxShares, mostShares)
	case o.shareGrace < 0:
		return nil, fmt.Errorf("--share-grace is %v: use a duration of 0s or more, such as 30s", o.shareGrace)
	case o.ungivenGrace < 0:
		return nil, fmt.Errorf("--ungiven-grace is %v: use a duration of 0s or more, such as 30s", o.ungivenGrace)
	case o.killAfter < 0:
		return nil, fmt.Errorf("--kill-after is %v: use a duration of 0s or more, such as 40s", o.killAfter)
	case o.reportEvery <= 0 || o.reportEvery > 5*time.Minute:
		return nil, fmt.Errorf("--usage-interval is %v: use a duration above zero and up to 5m, such as 30s", o.reportEvery)
	case o.hamiLibrary != "" && !filepath.IsAbs(o.hamiLibrary):
		return nil, fmt.Errorf("--hami-library is %q: use an absolute path on the host", o.hamiLibrary)
	case !filepath.IsAbs(o.driverRoot):
		return nil, fmt.Errorf("--driver-root is %q: use an absolute path on the host", o.driverRoot)
	}
	var err error
	o.hostRoot, err = filepath.Abs(o.hostRoot)
	return o, err
}
