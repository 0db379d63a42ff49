package sandbox

import (
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"syscall"
)

const loopback = "127.0.0.1"

func address(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }

// reservePort returns a free loopback port that stays ours until the sandbox ends. A socket that is
// bound but not listening keeps the kernel from giving the port out, yet lets a child listen on it.
func (s *sandbox) reservePort() (int, error) {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("reserving a port: %w", err)
	}
	s.closeAtEnd(os.NewFile(uintptr(fd), "reserved port").Close)
	if err := syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1); err != nil {
		return 0, fmt.Errorf("reserving a port: %w", err)
	}
	if err := syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		return 0, fmt.Errorf("reserving a port: %w", err)
	}
	bound, err := syscall.Getsockname(fd)
	if err != nil {
		return 0, fmt.Errorf("reserving a port: %w", err)
	}
	return bound.(*syscall.SockaddrInet4).Port, nil
}

// forward does a Service's work: it hands each connection to the first backend that accepts it.
func forward(l net.Listener, backends []string) {
	for {
		client, err := l.Accept()
		if err != nil {
			return
		}
		go func() {
			defer func() { _ = client.Close() }()
			for _, backend := range backends {
				if server, err := net.Dial("tcp", backend); err == nil {
					go func() {
						_, _ = io.Copy(server, client)
						_ = server.Close()
					}()
					_, _ = io.Copy(client, server)
					return
				}
			}
		}()
	}
}
