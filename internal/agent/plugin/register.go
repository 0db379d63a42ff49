package plugin

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"google.golang.org/grpc"
	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"gangline.dev/gangline/internal/agent/kubelet"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	// A kubelet that has restarted refuses GPU pods until the plugin is back, so it is sought often.
	seekEvery  = 20 * time.Millisecond
	retryAfter = 250 * time.Millisecond
	// With a prefix the name is as long as kubelet.sock, so it fits in a socket address wherever that does.
	socketPattern = "-%04x.sock"
	socketGlob    = "-????.sock"
)

var ownSocket = regexp.MustCompile(`^g[lsa]-[0-9a-f]{4}\.sock$`)

// IsOwnSocket reports whether a name in the kubelet's folder of device plugins is one of the agent's.
func IsOwnSocket(name string) bool { return ownSocket.MatchString(name) }

// NewAlias returns a name under which to register the socket of another plugin.
func NewAlias() string { return newSocket("ga") }

// newSocket returns a fresh name, because the kubelet refuses one that it still takes for connected.
func newSocket(prefix string) string { return prefix + fmt.Sprintf(socketPattern, rand.N(1<<16)) }

// names returns the plugin's resource and the prefix of its sockets.
func (p *Plugin) names() (resource, prefix string) {
	if p.shares() {
		return v1alpha1.ResourceGPUMemory, "gs"
	}
	return v1alpha1.ResourceGPU, "gl"
}

// Run keeps the plugin registered until ctx ends.
func (p *Plugin) Run(ctx context.Context) {
	var last string
	for ctx.Err() == nil {
		pause, err := seekEvery, p.reachKubelet()
		if err == nil {
			err = p.serve(ctx)
			if err != nil {
				pause = retryAfter
			}
		}
		if err == nil {
			last = ""
		} else if err.Error() != last && ctx.Err() == nil {
			last = err.Error()
			p.Log.Warn("Waiting for the kubelet", "error", err)
		}
		time.Sleep(pause)
	}
}

// reachKubelet must succeed before the plugin listens: a starting kubelet deletes every socket in
// the folder, and only then opens its own.
func (p *Plugin) reachKubelet() error {
	conn, err := net.DialTimeout("unix", p.Kubelet.PluginPath(kubelet.PluginSocket), time.Second)
	if err != nil {
		return err
	}
	return conn.Close()
}

// serve registers once, and answers until the kubelet hangs up.
func (p *Plugin) serve(ctx context.Context) error {
	resource, prefix := p.names()
	stale, _ := filepath.Glob(p.Kubelet.PluginPath(prefix + socketGlob))
	for _, path := range stale {
		_ = os.Remove(path)
	}
	socket := p.Kubelet.PluginPath(newSocket(prefix))
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	server := grpc.NewServer()
	api.RegisterDevicePluginServer(server, &service{Plugin: p, hangUp: hangUp})
	go func() {
		defer hangUp()
		_ = server.Serve(listener)
	}()
	defer server.Stop()

	// This registration answers every call of RegisterAgain so far.
	p.again.Store(false)
	registration := &api.RegisterRequest{Version: api.Version, Endpoint: filepath.Base(socket), ResourceName: resource, Options: p.options()}
	if err := p.Kubelet.Register(ctx, registration); err != nil {
		return fmt.Errorf("registering as a device plugin: %w", err)
	}
	p.Log.Info("Registered with the kubelet", "resource", resource)
	p.registered.Store(true)
	defer p.registered.Store(false)
	// A kubelet that dies before it has opened its stream hangs nothing up, but its successor
	// deletes the socket.
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(retryAfter):
			if p.again.Load() {
				return nil
			}
			if _, err := os.Stat(socket); err != nil {
				return fmt.Errorf("the plugin's socket is gone: %w", err)
			}
		}
	}
}
