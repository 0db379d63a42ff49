package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	// waitLimit only ends a wait that has failed.
	waitLimit = 4 * time.Minute
	// trainerImage is Debian with Python here, under the name that the examples use.
	trainerImage = "nvidia/cuda:12.8.1-base-ubuntu24.04"
)

var nodes = []string{"node-1", "node-2"}

// admin is an administrator at a shell in the repository's root. Its methods end the test on an error.
type admin struct{ t *testing.T }

func newAdmin(t *testing.T) admin {
	if os.Getenv("GANGLINE_CLUSTER") == "" {
		t.Skip("make test-cluster runs this")
	}
	return admin{t}
}

// step runs a subtest that builds on those before it.
func (a admin) step(name string, run func(admin)) {
	if !a.t.Run(name, func(t *testing.T) { run(admin{t}) }) {
		out, _ := a.try(`kubectl get nodes,gputopologies,pods,trainingjobs -A -o wide; kubectl events -A --types Warning | tail -n 20
			kubectl logs -n gangline-system -l app.kubernetes.io/component=agent --prefix --tail 15; tail -n 8 "$GANGLINE_CLUSTER"/logs/*.{kubelet,containerd}.log`)
		a.t.Fatal("The cluster:\n" + out)
	}
}

// try runs a script with some arguments, and returns its standard output.
func (a admin) try(script string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(a.t.Context(), 2*waitLimit)
	defer cancel()
	cmd := exec.CommandContext(ctx, "bash", append([]string{"-o", "pipefail", "-c", script, "bash"}, args...)...)
	var stderr bytes.Buffer
	cmd.Stderr, cmd.WaitDelay = &stderr, time.Second
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", script, err, out, &stderr)
	}
	return string(out), err
}

// run is try for a script whose every command must succeed.
func (a admin) run(script string, args ...string) string {
	a.t.Helper()
	out, err := a.try("set -e; "+script, args...)
	a.must(err)
	return out
}

func (a admin) must(err error) {
	a.t.Helper()
	if err != nil {
		a.t.Fatal(err)
	}
}

func (a admin) apply(yaml string) {
	a.t.Helper()
	a.run(`kubectl apply -f - <<<"$1"`, yaml)
}

// get reads what kubectl get prints for some arguments.
func get[T any](a admin, args string) (object T) {
	a.t.Helper()
	a.must(json.Unmarshal([]byte(a.run("kubectl get -o json "+args)), &object))
	return object
}

func (a admin) eventually(what string, check func() error) {
	a.t.Helper()
	for deadline := time.Now().Add(waitLimit); ; time.Sleep(500 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			a.t.Fatalf("waited %v until %s: %v", waitLimit, what, err)
		}
	}
}

func hasParts(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("%q is missing from:\n%s", part, text)
		}
	}
	return nil
}

// waitPrints waits until a script prints all the parts, however it ends.
func (a admin) waitPrints(script string, parts ...string) {
	a.t.Helper()
	a.eventually(fmt.Sprintf("%s prints %q", script, parts), func() error {
		out, _ := a.try(script + " 2>&1")
		return hasParts(out, parts...)
	})
}

// block returns the first block of code in a page of the manual that has some text in it.
func (a admin) block(page, text string) string {
	a.t.Helper()
	content, err := os.ReadFile(page)
	a.must(err)
	for _, match := range regexp.MustCompile("(?ms)^```\\w+\n(.*?)^```").FindAllStringSubmatch(string(content), -1) {
		if strings.Contains(match[1], text) {
			return match[1]
		}
	}
	a.t.Fatalf("%s has no block of code with %q", page, text)
	return ""
}

// waitPods waits until exactly count of the pods that match a selector are in a phase. None may fail.
func (a admin) waitPods(selector string, count int, phase v1.PodPhase) (pods []v1.Pod) {
	a.t.Helper()
	a.eventually(fmt.Sprintf("%d pods with %s are %s", count, selector, phase), func() error {
		pods = slices.DeleteFunc(get[v1.PodList](a, "pods -l "+selector).Items, func(p v1.Pod) bool {
			// Its Job would replace it, and so hide the fault.
			if p.Status.Phase == v1.PodFailed {
				status, _ := json.Marshal(p.Status)
				a.t.Fatalf("%s has failed: %s", p.Name, status)
			}
			return p.Status.Phase != phase || p.DeletionTimestamp != nil
		})
		if len(pods) != count {
			return fmt.Errorf("%d are", len(pods))
		}
		return nil
	})
	return pods
}

// waitNodes waits until each node's agent is in a mode, or is gone if that is empty, and its kubelet
// offers a number of GPUs.
func (a admin) waitNodes(mode v1alpha1.AgentMode, gpus int64) {
	a.t.Helper()
	a.eventually(fmt.Sprintf("each node offers %d GPUs, with the mode %q", gpus, mode), func() error {
		for _, name := range nodes {
			if offered := get[v1.Node](a, "node "+name).Status.Allocatable[v1alpha1.ResourceGPU]; offered.Value() != gpus {
				return fmt.Errorf("%s offers %s", name, &offered)
			}
			if mode == "" {
				continue
			}
			if got := get[v1alpha1.GPUTopology](a, "gputopology "+name).Status.Mode; got != mode {
				return fmt.Errorf("%s has the mode %q", name, got)
			}
		}
		return nil
	})
}

// setRuntime changes a setting of a node's containerd and restarts it, which containers outlast.
func (a admin) setRuntime(node, setting, value string) {
	a.t.Helper()
	a.run(`on "$1" sh -ec 'sed -i "s/^  $1 = .*/  $1 = $2/" /etc/containerd/config.toml
		old=$(cat /run/containerd.pid); kill $old
		while [ $(cat /run/containerd.pid) = $old ] || ! ctr version; do sleep 0.2; done' sh "$2" "$3"`, node, setting, value)
}
