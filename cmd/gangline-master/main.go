// Command gangline-master hands a training job's data out to its trainers.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"gangline.dev/gangline/internal/master"
	"gangline.dev/gangline/internal/version"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "gangline-master:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	flags := flag.NewFlagSet("gangline-master", flag.ExitOnError)
	address := flags.String("address", "127.0.0.1:7400", "where to listen; clients must send the token in $"+master.EnvToken)
	state := flags.String("state", "gangline-master.db", "the `file` that holds the state")
	printVersion := flags.Bool("version", false, "print Gangline's version and exit")
	flags.Usage = func() {
		_, _ = fmt.Fprint(flags.Output(), "gangline-master hands a training job's data out to its trainers, over HTTP.\n\nFlags:\n")
		flags.PrintDefaults()
	}
	_ = flags.Parse(args) // It exits on an error.
	if *printVersion {
		fmt.Println(version.Line("gangline-master"))
		return nil
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q: see --help", flags.Arg(0))
	}
	token := strings.TrimSpace(os.Getenv(master.EnvToken))
	if token == "" {
		return fmt.Errorf("set %s to the token that trainers will send", master.EnvToken)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	listener, err := net.Listen("tcp", *address)
	if err != nil {
		return err
	}
	log := slog.New(slog.NewJSONHandler(os.Stderr, nil))
	m, err := master.Open(*state, master.ReadKeeping(os.Getenv), log)
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	log.Info("listening", "address", listener.Addr().String())
	return m.Serve(ctx, listener, token)
}
