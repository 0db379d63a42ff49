// Package agent is the program that runs on each GPU node. It joins its parts, which are the
// packages below it:
//
//	driver -> discover -> inventory -> cluster (the GPUTopology)
//	                               \-> plugin <-> deliver <- kubelet, cluster (pods)
//	                                         \-> limit (shares)
//	others -> role (whether plugin runs at all)
//	cluster -> claimed (the GPUs that pods have through DRA) -> role, deliver, containers, usage
//	containers -> inventory (whether a container would get its GPUs)
//	driver -> usage -> cluster (the GPUUsage, evictions), metrics
//	               \-> ungiven (pods on GPUs that they were not given) -> overdue (deleted pods that run on)
//
// It knows nothing of gangs or quotas.
package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"gangline.dev/gangline/internal/agent/claimed"
	"gangline.dev/gangline/internal/agent/cluster"
	"gangline.dev/gangline/internal/agent/deliver"
	"gangline.dev/gangline/internal/agent/inventory"
	"gangline.dev/gangline/internal/agent/kubelet"
	"gangline.dev/gangline/internal/agent/metrics"
	"gangline.dev/gangline/internal/agent/others"
	"gangline.dev/gangline/internal/agent/overdue"
	"gangline.dev/gangline/internal/agent/plugin"
	"gangline.dev/gangline/internal/agent/role"
	"gangline.dev/gangline/internal/agent/ungiven"
	"gangline.dev/gangline/internal/agent/usage"
	"gangline.dev/gangline/internal/scrape"
)

// Process is what the agent takes from the process that it runs in.
type Process struct {
	// LoadNVML returns the NVML of a library file. It and Kill are the seams to a simulated machine.
	LoadNVML func(library string) nvml.Interface
	// Kill ends the process whose folder in the host's /proc is open.
	Kill           func(process *os.File) error
	Stdout, Stderr io.Writer
}

// Run is the agent with the given command line. It returns nil when ctx ends.
func Run(ctx context.Context, args []string, p Process) error {
	o, err := parse(args, p.Stdout)
	if errors.Is(err, pflag.ErrHelp) {
		return nil
	} else if err != nil {
		return err
	}
	level := slog.LevelInfo
	if o.verbose {
		level = slog.LevelDebug
	}
	log := slog.New(slog.NewTextHandler(p.Stderr, &slog.HandlerOptions{Level: level}))
	m := newMonitor(o, p.LoadNVML, log)
	if o.print {
		return printTopology(o, m, p.Stdout)
	}
	return serve(ctx, o, m, p.Kill, log)
}

func printTopology(o *options, m *monitor, out io.Writer) error {
	snapshot, err := m.once()
	if err != nil {
		return err
	}
	if o.node == "" {
		o.node, err = os.Hostname()
		if err != nil {
			return fmt.Errorf("set --node-name, since the host's name cannot be read: %w", err)
		}
	}
	text, err := yaml.Marshal(cluster.Describe(o.node, snapshot))
	if err != nil {
		return err
	}
	_, err = out.Write(text)
	return err
}

func serve(ctx context.Context, o *options, m *monitor, kill func(*os.File) error, log *slog.Logger) error {
	var parts sync.WaitGroup
	defer parts.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	config, err := restConfig(o.kubeconfig)
	if err != nil {
		return err
	}
	api, err := cluster.Connect(ctx, config, o.node, log)
	if err != nil {
		return err
	}
	m.upgrading = func() bool { return pausedForUpgrade(api.NodeLabels()) }
	dir := kubelet.Dir(o.kubeletDir)
	claims := &claimed.Ledger{Cluster: api.DRA, Log: log}
	deliverer := &deliver.Deliverer{Kubelet: dir, Cluster: api, Claims: claims.Holdings, Snapshot: m.snapshot, PodsAPI: o.podLookup == "auto", Log: log}
	devices := &plugin.Plugin{Kubelet: dir, Deliverer: deliverer, Watch: m.watch, Log: log}
	plugins := []*plugin.Plugin{devices}
	if o.maxShares > 0 {
		plugins = append(plugins, &plugin.Plugin{Kubelet: dir, Deliverer: deliverer, Watch: m.watch, Limiter: m.limiter, Log: log})
	}
	detector := &ungiven.Detector{Cluster: api, Grants: dir.Grants, HostRoot: o.hostRoot, Grace: o.ungivenGrace, Log: log}
	killer := &overdue.Killer{BoundPods: api.BoundPods, Kill: kill, HostRoot: o.hostRoot, Margin: o.killAfter, Log: log}
	tracker := &usage.Tracker{
		Cluster: api, Held: deliverer.Held, Claims: claims.Holdings, Ungiven: detector, Overdue: killer,
		Grace: o.shareGrace, ReportEvery: o.reportEvery, Log: log,
	}
	if o.healthAddress != "" {
		server, err := serveHealth(o.healthAddress, m, devices)
		if err != nil {
			return err
		}
		defer func() { _ = server.Close() }()
	}
	figures := metrics.Source{Node: o.node, Snapshot: m.snapshot, Usage: tracker.Latest}
	if err := scrape.Serve(ctx, o.metricsAddress, config, metrics.Handler(figures)); err != nil {
		return err
	}
	roles := &arbiter{
		decider: role.Decider{Mode: role.Mode(o.mode), TakeoverAfter: o.takeoverAfter},
		finder:  others.Finder{Kubelet: dir, HostRoot: o.hostRoot},
		monitor: m, api: api, claims: claims, plugins: plugins, log: log,
	}
	api.AwaitWatches(ctx)
	roles.start(ctx)
	parts.Go(func() { roles.run(ctx, min(o.scanEvery, lookEvery)) })
	// A node without GPUs never has a snapshot, and so gets no GPUTopology.
	parts.Go(func() {
		if m.await(ctx, func(*inventory.Snapshot) bool { return true }) {
			api.Publish(ctx, cluster.Source{Watch: m.watch, Holders: deliverer.Holders, Clear: m.clear, Observe: deliverer.Observe})
		}
	})
	parts.Go(func() { auditContainers(ctx, m, api, claims) })
	parts.Go(func() { evictForUpgrades(ctx, api, min(o.scanEvery, lookEvery), log) })
	parts.Go(func() { tracker.Run(ctx, m.samples) })
	return runChecked(ctx, config, log, m.run)
}

func restConfig(kubeconfig string) (*rest.Config, error) {
	if kubeconfig != "" {
		config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
		if err != nil {
			return nil, fmt.Errorf("reading --kubeconfig: %w", err)
		}
		return config, nil
	}
	config, err := rest.InClusterConfig()
	if errors.Is(err, rest.ErrNotInCluster) {
		return nil, errors.New("not running in a pod: set --kubeconfig, or use --print to see the GPUs without a cluster")
	}
	return config, err
}

func serveHealth(address string, m *monitor, devices *plugin.Plugin) (*http.Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("opening --health-address: %w", err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if m.stuck() {
			http.Error(w, "a call to the NVIDIA driver does not return", http.StatusServiceUnavailable)
		}
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		switch s := m.snapshot(); {
		case s == nil && m.noGPUs.Load():
		case s == nil:
			http.Error(w, "the GPUs have not been read yet", http.StatusServiceUnavailable)
		case s.NoDriver != "":
			http.Error(w, s.NoDriver, http.StatusServiceUnavailable)
		case !s.Role.Observing && !devices.Registered():
			http.Error(w, "not registered with the kubelet", http.StatusServiceUnavailable)
		}
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }()
	return server, nil
}
