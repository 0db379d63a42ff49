// Operatorpod runs an unmodified operator as a pod would: with its own root folder and its own
// network, which has only loopback. Operators listen on fixed ports of every address, read fixed
// paths and dial cluster names, and none of that reaches the machine from here.
//
//	operatorpod ROOT BINARY ADDRESS[,ADDRESS...] [ARG...]
//
// The operator can dial the machine's loopback at each ADDRESS. Connections to the listener on file
// descriptor 3 go to its webhook. Both end when standard input closes.
//
// The caller starts this program in a new user namespace, so that it needs no root.
package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// webhookAddress is where controller-runtime serves webhooks by default.
	webhookAddress = "127.0.0.1:9443"
	restartDelay   = time.Second
)

func main() {
	if len(os.Args) < 4 {
		log.Fatal("usage: operatorpod ROOT BINARY ADDRESS[,ADDRESS...] [ARG...]")
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // An error also means that the caller is gone.
		os.Exit(0)
	}()
	log.Fatal(run(os.Args[1], os.Args[2], strings.Split(os.Args[3], ","), os.Args[4:]))
}

func run(root, binary string, reachable, args []string) error {
	webhook, err := net.FileListener(os.NewFile(3, "webhook"))
	if err != nil {
		return err
	}
	// Only this thread enters the pod. A socket is in the network of the thread that made it, so
	// this goroutine listens and dials inside the pod, and all others outside.
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNET | unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("making the pod's namespaces: %w", err)
	}
	if err := errors.Join(raiseLoopback(), furnish(root, binary)); err != nil {
		return err
	}
	for _, address := range reachable {
		inside, err := net.Listen("tcp", address)
		if err != nil {
			return err
		}
		go accept(inside, func(client net.Conn) { join(client, address) })
	}
	calls, ended := make(chan net.Conn), make(chan error)
	go accept(webhook, func(client net.Conn) { calls <- client })
	start := func() error {
		operator := exec.Command("/manager", args...)
		operator.Dir, operator.Stdout, operator.Stderr = "/", os.Stdout, os.Stderr
		operator.SysProcAttr = &unix.SysProcAttr{Chroot: root, Pdeathsig: unix.SIGKILL}
		if err := operator.Start(); err != nil {
			return err
		}
		go func() {
			err := operator.Wait()
			time.Sleep(restartDelay)
			ended <- err
		}()
		return nil
	}
	for err = start(); err == nil; {
		select {
		case client := <-calls:
			join(client, webhookAddress)
		case cause := <-ended:
			// On a busy machine an operator may lose its lease, and it then exits.
			log.Printf("The operator ended (%v), and is started again.", cause)
			err = start()
		}
	}
	return err
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return errors.Join(unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request), unix.Close(socket))
}

// furnish mounts the binary and the C library in the pod's root. No other process sees the mounts.
func furnish(root, binary string) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("making mounts private: %w", err)
	}
	bind := func(source, target string) error { return unix.Mount(source, target, "", unix.MS_BIND|unix.MS_REC, "") }
	manager := filepath.Join(root, "manager")
	errs := []error{os.WriteFile(manager, nil, 0o700), bind(binary, manager)}
	for _, dir := range []string{"/lib", "/lib64", "/usr"} {
		if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, os.MkdirAll(root+dir, 0o700), bind(dir, root+dir))
		}
	}
	return errors.Join(errs...)
}

func accept(from net.Listener, handle func(net.Conn)) {
	for {
		client, err := from.Accept()
		if err != nil {
			log.Fatal(err)
		}
		handle(client)
	}
}

// join relays a connection to an address, which it dials on the caller's thread.
func join(client net.Conn, address string) {
	server, err := net.Dial("tcp", address)
	if err != nil {
		// The client learns of it by the closed connection.
		_ = client.Close()
		return
	}
	go relay(client, server)
	go relay(server, client)
}

// relay copies until either side ends, for whatever reason.
func relay(to, from net.Conn) {
	_, _ = io.Copy(to, from)
	_ = to.Close()
}
