package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	gangline = "gangline"
	// limit is no scheduler, but the benchmark itself sending binds.
	limit   = "limit"
	noGangs = "no-gangs"
	native  = "native"

	// These name the scheduler's ConfigMap and its lease in install.yaml.
	systemNamespace, schedulerName = "gangline-system", "gangline-scheduler"
)

var contenders = []string{gangline, limit, noGangs, native}

// scheduler is a running scheduler.
type scheduler struct {
	*process
	// synced is when it took its lease, which it does as soon as its caches are full.
	synced time.Time
	// profiled has the outcome of its profile, once that is written.
	profiled chan error
}

// writeConfig gives every scheduler the client and the election that Gangline ships with.
// kube-scheduler gets its default plugins, under the name that the pods ask for.
func (p *plane) writeConfig(w workload, name string) error {
	configMaps, err := shipped("ConfigMap")
	at := slices.IndexFunc(configMaps, func(o *unstructured.Unstructured) bool { return o.GetName() == schedulerName })
	if at < 0 {
		return errors.Join(errors.New("install.yaml has no configuration for the scheduler"), err)
	}
	text, _, _ := unstructured.NestedString(configMaps[at].Object, "data", "config.yaml")
	if w.name == backlog {
		// A real backlog is old enough to reserve, which costs time and writes at each finish.
		text = regexp.MustCompile(`reserveAfter: \S+`).ReplaceAllString(text, "reserveAfter: 0s")
	}
	config := map[string]any{}
	if err := yaml.Unmarshal([]byte(text), &config); err != nil {
		return err
	}
	if err := unstructured.SetNestedField(config, p.path("kubeconfig"), "clientConnection", "kubeconfig"); err != nil {
		return err
	}
	if name != gangline {
		config["profiles"] = []any{map[string]any{"schedulerName": v1alpha1.SchedulerName}}
	}
	config["enableProfiling"], config["enableContentionProfiling"] = true, false
	data, err := yaml.Marshal(config)
	return errors.Join(err, os.WriteFile(p.path("scheduler.yaml"), data, 0o600))
}

func (o options) startScheduler(ctx context.Context, p *plane, w workload, name string) (s *scheduler, err error) {
	if err := p.writeConfig(w, name); err != nil {
		return nil, err
	}
	port := "0"
	if o.profiles != "" {
		port, err = freePort()
		if err != nil {
			return nil, err
		}
	}
	args := []string{
		"--config=scheduler.yaml", "--bind-address=" + loopback, "--secure-port=" + port, "--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key",
		"--authentication-kubeconfig=kubeconfig", "--authorization-kubeconfig=kubeconfig", "--authentication-skip-lookup",
	}
	s = &scheduler{profiled: make(chan error, 1)}
	if name == gangline {
		if err := p.awaitKinds(ctx); err != nil {
			return nil, err
		}
		s.process, err = startProcess(p.dir, name, filepath.Join(p.bin, schedulerName), args...)
	} else {
		s.process, err = p.upstream("kube-scheduler", append(args, fmt.Sprintf("--feature-gates=GenericWorkload=%t", name == native))...)
	}
	if err != nil {
		return nil, err
	}
	if err := s.await(ctx, func() error {
		lease, err := p.kube.CoordinationV1().Leases(systemNamespace).Get(ctx, schedulerName, metav1.GetOptions{})
		if err == nil {
			s.synced = lease.Spec.AcquireTime.Time
		}
		return err
	}); err != nil {
		s.kill()
		return nil, err
	}
	go func() { s.profiled <- o.profile(ctx, p, port, w.name+"-"+name+".pprof") }()
	return s, nil
}

func (o options) profile(ctx context.Context, p *plane, port, file string) error {
	if o.profiles == "" {
		return nil
	}
	config := rest.CopyConfig(p.config)
	config.Host = "https://" + loopback + ":" + port
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	data, err := client.RESTClient().Get().AbsPath("/debug/pprof/profile").Param("seconds", fmt.Sprint(max(1, int(o.profileFor.Seconds())))).DoRaw(ctx)
	if err != nil {
		return fmt.Errorf("taking a profile: %w", err)
	}
	return errors.Join(os.MkdirAll(o.profiles, 0o755), os.WriteFile(filepath.Join(o.profiles, file), data, 0o644))
}
