package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"gangline.dev/gangline/test/sandbox/control"
	"gangline.dev/gangline/test/sandbox/node"
	"gangline.dev/gangline/test/sandbox/simgpu"
)

// serve answers control.Client on a socket that only the sandbox's user may open.
func (s *sandbox) serve(ctx context.Context) error {
	socket := s.path(control.SocketFile)
	listener, err := control.Listen(socket)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("POST /do", handle(s.do))
	mux.Handle("POST /inject", handle(s.inject))
	mux.Handle("POST /add-nodes", handle(s.addNodes))
	mux.Handle("POST /remove-node", handle(s.removeNode))
	mux.Handle("POST /reset", handle(s.reset))
	mux.HandleFunc("POST /status", func(w http.ResponseWriter, _ *http.Request) {
		var all []control.Process
		for _, p := range s.list() {
			all = append(all, p.status())
		}
		// If the client has gone, nobody is left to tell.
		_ = json.NewEncoder(w).Encode(all)
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute, BaseContext: func(net.Listener) context.Context { return ctx }}
	s.closeAtEnd(func() error { return errors.Join(server.Close(), os.Remove(socket)) })
	if err := os.Chmod(socket, 0o600); err != nil {
		return err
	}
	go func() { _ = server.Serve(listener) }()
	return nil
}

func handle[T any](act func(context.Context, T) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request T
		err := json.NewDecoder(r.Body).Decode(&request)
		if err == nil {
			err = act(r.Context(), request)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	}
}

// list returns every process, by name.
func (s *sandbox) list() []*process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.processes), func(a, b *process) int { return strings.Compare(a.name, b.name) })
}

func (s *sandbox) find(component, node string) (*process, error) {
	switch onNode := slices.Contains(nodeComponents, component); {
	case onNode && node == "":
		return nil, fmt.Errorf("say which node's %s with --node; the nodes are %v", component, s.nodeNames())
	case onNode:
		if err := s.checkNode(node); err != nil {
			return nil, err
		}
	case node != "":
		return nil, fmt.Errorf("only kubelet, agent and dra-driver take --node, not %s", component)
	}
	if p := s.process(processName(component, node)); p != nil {
		return p, nil
	}
	if component == control.DRADriver {
		return nil, fmt.Errorf("%s has no DRA driver; add a node that has with add-node --dra", node)
	}
	names := slices.Clone(nodeComponents)
	for _, p := range s.list() {
		if !strings.Contains(p.name, ".") {
			names = append(names, p.name)
		}
	}
	return nil, fmt.Errorf("no component is named %q; use one of %s", component, strings.Join(names, ", "))
}

func (s *sandbox) do(ctx context.Context, a control.Action) error {
	p, err := s.find(a.Component, a.Node)
	if err != nil {
		return err
	}
	p.disturbed.Store(true)
	switch a.Verb {
	case control.Stop:
		p.stop(syscall.SIGTERM)
	case control.Kill:
		p.stop(syscall.SIGKILL)
	case control.Pause, control.Resume:
		return p.pause(a.Verb == control.Pause)
	case control.Restart, control.Start:
		if a.Verb == control.Restart {
			p.stop(syscall.SIGTERM)
		}
		if a.NoWait {
			_, err := p.launch(ctx, a.Args)
			return err
		}
		return p.start(ctx, a.Args...)
	default:
		return fmt.Errorf("cannot %q a component; use stop, kill, start, restart, pause or resume", a.Verb)
	}
	return nil
}

func (s *sandbox) inject(_ context.Context, f control.Fault) error {
	if err := s.checkNode(f.Node); err != nil {
		return err
	}
	return simgpu.Inject(s.path(control.NodesDir, f.Node, node.GPUsDir), simgpu.Fault{Kind: f.Kind, GPU: f.GPU, Peer: f.Peer, XID: f.XID})
}

func (s *sandbox) reset(ctx context.Context, _ struct{}) error {
	nodes := s.nodeNames()
	for _, name := range nodes {
		s.switchOff(name)
	}
	outage := false
	for _, name := range []string{etcd, control.APIServer} {
		disturbed := s.process(name).disturbed.Swap(false)
		outage = outage || disturbed
		if err := s.process(name).restore(ctx); err != nil {
			return err
		}
	}
	for _, name := range nodes {
		if err := s.forgetNode(ctx, name); err != nil {
			return err
		}
	}
	clients := slices.DeleteFunc(s.list(), func(p *process) bool { return p.name == etcd || p.name == control.APIServer })
	for _, p := range clients {
		// Starting afresh is quicker than a client's back-off after an outage, and than the
		// expiry of a second replica's lease.
		if p.standbyFor != "" && p.disturbed.Load() {
			p.disturbed.Store(false)
			p.stop(syscall.SIGKILL)
			s.process(p.standbyFor).stop(syscall.SIGKILL)
		} else if outage {
			p.stop(syscall.SIGKILL)
		}
	}
	var all errgroup.Group
	for _, p := range clients {
		if p.standbyFor == "" {
			all.Go(func() error { return p.restore(ctx) })
		}
	}
	return all.Wait()
}
