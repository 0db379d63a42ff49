package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	gangline = "gangline"
	// limit is no scheduler, but the benchmark itself sending binds. In Submit it is a cluster without Gangline.
	limit   = "limit"
	noGangs = "no-gangs"
	native  = "native"

	// reserveAfter stands for the chart's five minutes, so that most of a line is old enough to reserve.
	reserveAfter = 15 * time.Second
)

var contenders = []string{gangline, limit, noGangs, native}

// scheduler is a running scheduler.
type scheduler struct {
	*process
	// synced is when it took its lease, which it does as soon as its caches are full.
	synced time.Time
	// endpoint serves its profiles.
	endpoint *rest.Config
}

// writeConfig gives every scheduler the client and the election that Gangline ships with.
// kube-scheduler gets its default plugins, under the name that the pods ask for.
func (p *plane) writeConfig(name string) error {
	var shipped corev1.ConfigMap
	if err := p.chart.find("ConfigMap", schedulerName, &shipped); err != nil {
		return err
	}
	text := regexp.MustCompile(`reserveAfter: \S+`).ReplaceAllString(shipped.Data["config.yaml"], "reserveAfter: "+reserveAfter.String())
	config := map[string]any{}
	if err := yaml.Unmarshal([]byte(text), &config); err != nil {
		return err
	}
	if err := unstructured.SetNestedField(config, p.path(schedulerName+".kubeconfig"), "clientConnection", "kubeconfig"); err != nil {
		return err
	}
	if name != gangline {
		config["profiles"] = []any{map[string]any{"schedulerName": v1alpha1.SchedulerName}}
	}
	config["enableProfiling"], config["enableContentionProfiling"] = true, false
	data, err := yaml.Marshal(config)
	return errors.Join(err, os.WriteFile(p.path("scheduler.yaml"), data, 0o600))
}

// schedulersPods returns a client that has the scheduler's service account.
func (p *plane) schedulersPods(ctx context.Context) (corev1client.PodInterface, error) {
	token, err := p.signIn(ctx, schedulerName)
	if err != nil {
		return nil, err
	}
	config := rest.CopyConfig(p.config)
	config.BearerToken = token
	return corev1client.NewForConfigOrDie(config).Pods(namespace), nil
}

func (o options) startScheduler(ctx context.Context, p *plane, name string) (s *scheduler, err error) {
	if _, err := p.signIn(ctx, schedulerName); err != nil {
		return nil, err
	}
	if err := p.writeConfig(name); err != nil {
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
		"--authentication-kubeconfig=" + schedulerName + ".kubeconfig", "--authorization-kubeconfig=" + schedulerName + ".kubeconfig", "--authentication-skip-lookup",
	}
	s = &scheduler{endpoint: rest.CopyConfig(p.config)}
	s.endpoint.Host = "https://" + loopback + ":" + port
	if name == gangline {
		s.process, err = p.startShipped(schedulerName, args...)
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
	return s, nil
}

// profile starts a CPU profile of a server, which a heap profile follows. The function that it returns waits for both.
func (o options) profile(ctx context.Context, server *rest.Config, name string, lasts time.Duration) (wait func() error) {
	var background errgroup.Group
	if o.profiles == "" {
		return background.Wait
	}
	client := kubernetes.NewForConfigOrDie(server).RESTClient()
	keep := func(file string, request *rest.Request) error {
		data, err := request.DoRaw(ctx)
		if err != nil {
			return fmt.Errorf("taking a profile: %w", err)
		}
		return errors.Join(os.MkdirAll(o.profiles, 0o755), os.WriteFile(filepath.Join(o.profiles, file), data, 0o644))
	}
	background.Go(func() error {
		return errors.Join(
			keep(name+".pprof", client.Get().AbsPath("/debug/pprof/profile").Param("seconds", fmt.Sprint(max(1, int(lasts.Seconds()))))),
			keep(name+"-heap.pprof", client.Get().AbsPath("/debug/pprof/heap")),
		)
	})
	return background.Wait
}
