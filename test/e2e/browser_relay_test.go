package e2e

import (
	"io"
	"net"
	"net/url"
	"sync"
)

// relay passes TCP connections from a loopback port to a server of the test, and can fail as a network does.
type relay struct {
	// address is the server's URL with the relay's port.
	address string

	// mu guards the fields below, and flowing tells of their changes.
	mu      sync.Mutex
	flowing *sync.Cond
	held    bool
	// Connections that were opened before the last cut never carry anything again.
	cuts    int
	closed  bool
	sockets []net.Conn
}

func (c *cluster) relayTo(address string) *relay {
	c.t.Helper()
	target, err := url.Parse(address)
	c.must(err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	c.must(err)
	r := &relay{address: target.Scheme + "://" + listener.Addr().String()}
	r.flowing = sync.NewCond(&r.mu)
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			r.connect(near, target.Host)
		}
	}()
	c.t.Cleanup(func() {
		_ = listener.Close()
		r.change(func() {
			r.closed = true
			for _, socket := range r.sockets {
				_ = socket.Close()
			}
		})
	})
	return r
}

func (r *relay) connect(near net.Conn, target string) {
	far, err := net.Dial("tcp", target)
	if err != nil {
		_ = near.Close()
		return
	}
	r.change(func() {
		r.sockets = append(r.sockets, near, far)
		for from, to := range map[net.Conn]net.Conn{near: far, far: near} {
			go r.pass(from, to, r.cuts)
		}
	})
}

func (r *relay) pass(from io.Reader, to io.WriteCloser, cuts int) {
	defer func() { _ = to.Close() }()
	for buffer := make([]byte, 32<<10); ; {
		n, readErr := from.Read(buffer)
		r.mu.Lock()
		for !r.closed && (r.held || r.cuts != cuts) {
			r.flowing.Wait()
		}
		r.mu.Unlock()
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}

func (r *relay) change(edit func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit()
	r.flowing.Broadcast()
}

// hold lets nothing through, and closes nothing.
func (r *relay) hold() { r.change(func() { r.held = true }) }

// release delivers what was held, as a server does that has hung for a while.
func (r *relay) release() { r.change(func() { r.held = false }) }

// reroute lets new connections through and leaves the old ones silent, as a network does that was cut.
func (r *relay) reroute() { r.change(func() { r.held, r.cuts = false, r.cuts+1 }) }
