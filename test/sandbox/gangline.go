package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

// schedulerConfig is where the scheduler's pod finds its configuration.
const schedulerConfig = "/etc/gangline/config.yaml"

func (s *sandbox) startGanglineScheduler(ctx context.Context) error {
	pod := s.manifest.deployments[schedulerDeployment]
	s.registerScheduler(pod, control.Scheduler2, control.Scheduler).standbyFor = control.Scheduler
	return s.registerScheduler(pod, control.Scheduler, control.Scheduler2).start(ctx)
}

func (s *sandbox) registerScheduler(pod *v1.PodSpec, name, peer string) *process {
	dir := s.path(stateDir, name)
	var lease atomic.Pointer[string]
	return s.register(&process{
		name: name,
		command: func(ctx context.Context) (*exec.Cmd, error) {
			cmd, err := s.runPod(ctx, pod, name, "", dir, s.binary(schedulerDeployment))
			if err != nil {
				return nil, err
			}
			cmd.Args = append(cmd.Args, "--secure-port=0", "--metrics-address=0")
			leaseName, err := fitSchedulerConfig(filepath.Join(dir, schedulerConfig), filepath.Join(dir, "kubeconfig"))
			if err != nil {
				return nil, err
			}
			lease.Store(&leaseName)
			return cmd, s.releaseLease(ctx, leaseName, peer)
		},
		// A scheduler leads only once its caches are full. A standby shows nothing of itself.
		ready: func(ctx context.Context) error {
			if *lease.Load() == "" {
				return nil
			}
			held, err := s.kube.CoordinationV1().Leases(systemNamespace).Get(ctx, *lease.Load(), metav1.GetOptions{})
			if err == nil && ptr.Deref(held.Spec.HolderIdentity, "") == "" {
				return errors.New("no scheduler leads yet")
			}
			return err
		},
	})
}

// fitSchedulerConfig points the configuration at a kubeconfig, and returns the name of the lease
// that it elects a leader by, if any.
func fitSchedulerConfig(path, kubeconfig string) (lease string, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	config := map[string]any{}
	if err := yaml.Unmarshal(data, &config); err != nil || config == nil {
		return "", errors.Join(fmt.Errorf("ConfigMap %s holds no valid configuration", schedulerDeployment), err)
	}
	if err := unstructured.SetNestedField(config, kubeconfig, "clientConnection", "kubeconfig"); err != nil {
		return "", err
	}
	if elect, set, _ := unstructured.NestedBool(config, "leaderElection", "leaderElect"); elect || !set {
		lease, _, _ = unstructured.NestedString(config, "leaderElection", "resourceName")
	}
	data, err = yaml.Marshal(config)
	if err != nil {
		return "", err
	}
	return lease, os.WriteFile(path, data, 0o600)
}

// releaseLease saves a lone replica the wait for its dead predecessor's lease to run out.
func (s *sandbox) releaseLease(ctx context.Context, lease, peer string) error {
	if lease == "" || s.process(peer).alive.Load() {
		return nil
	}
	err := s.kube.CoordinationV1().Leases(systemNamespace).Delete(ctx, lease, metav1.DeleteOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (s *sandbox) startGanglineController(ctx context.Context) error {
	pod := s.manifest.deployments[controllerDeployment]
	first, err := s.registerController(pod, control.Controller, control.Controller2)
	if err != nil {
		return err
	}
	second, err := s.registerController(pod, control.Controller2, control.Controller)
	if err != nil {
		return err
	}
	s.process(control.Controller2).standbyFor = control.Controller
	go forward(s.manifest.webhooks, []string{first, second})
	return s.process(control.Controller).start(ctx)
}

// registerController returns the address of the replica's webhook server.
func (s *sandbox) registerController(pod *v1.PodSpec, name, peer string) (string, error) {
	webhooks, err := s.reservePort()
	if err != nil {
		return "", err
	}
	health, err := s.reservePort()
	if err != nil {
		return "", err
	}
	s.register(&process{
		name: name,
		command: func(ctx context.Context) (*exec.Cmd, error) {
			cmd, err := s.runPod(ctx, pod, name, "", s.path(stateDir, name), s.binary(controllerDeployment))
			if err != nil {
				return nil, err
			}
			cmd.Args = append(cmd.Args, "--kubeconfig="+s.path(stateDir, name, "kubeconfig"),
				"--webhook-address="+address(webhooks), "--health-address="+address(health), "--metrics-address=0")
			return cmd, s.releaseLease(ctx, controllerDeployment, peer)
		},
		ready: func(ctx context.Context) error {
			if err := answers(ctx, "http://"+address(health)+"/readyz"); err != nil {
				return err
			}
			return s.admitsPods(ctx)
		},
	})
	return address(webhooks), nil
}

func answers(ctx context.Context, url string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s", url, resp.Status)
	}
	return nil
}

// admitsPods succeeds once the API server trusts the webhook's certificate and gets answers.
func (s *sandbox) admitsPods(ctx context.Context) error {
	_, err := s.kube.CoreV1().Pods("default").Create(ctx, &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "probe-"},
		Spec:       v1.PodSpec{SchedulerName: v1alpha1.SchedulerName, Containers: []v1.Container{{Name: "probe", Image: "probe"}}},
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}
