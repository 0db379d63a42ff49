package agent_test

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"sigs.k8s.io/yaml"
	cdi "tags.cncf.io/container-device-interface/specs-go"

	"gangline.dev/gangline/internal/agent/driver"
	"gangline.dev/gangline/internal/gputopology"
	"gangline.dev/gangline/internal/machines"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
	"gangline.dev/gangline/test/sandbox/simgpu"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func simulate(t *testing.T, m *topology.Machine, o simgpu.Options) string {
	t.Helper()
	// The path of t.TempDir has the test's name in it, and would not fit a socket's address.
	dir := must(os.MkdirTemp("", "agent"))
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	if err := simgpu.Create(dir, m, o); err != nil {
		t.Fatal(err)
	}
	return dir
}

func printed(t *testing.T, dir string) (*v1alpha1.GPUTopology, error) {
	t.Helper()
	var out bytes.Buffer
	state := filepath.Join(dir, "state")
	if err := simgpu.RunAgent(t.Context(), dir, []string{"--print", "--state-dir", state}, &out, t.Output()); err != nil {
		return nil, err
	}
	if _, err := os.Stat(state); err == nil {
		t.Error("--print wrote to the state folder")
	}
	got := &v1alpha1.GPUTopology{}
	return got, yaml.UnmarshalStrict(out.Bytes(), got)
}

type wiring struct {
	Spec v1alpha1.GPUTopologySpec
	NICs map[string][]topology.Path
}

// knowable returns a machine's wiring without what sysfs cannot tell: the order of the network
// cards and, unless byNUMA, whether the route to a far card is NODE or SYS.
func knowable(m *topology.Machine, byNUMA bool) wiring {
	w := wiring{gputopology.Spec(m), map[string][]topology.Path{}}
	w.Spec.NICs = nil
	for i, g := range m.GPUs {
		w.Spec.GPUs[i].NICs = ""
		for j, path := range g.NICPaths {
			if !byNUMA {
				path = min(path, topology.PathNode)
			}
			w.NICs[m.NICs[j]] = append(w.NICs[m.NICs[j]], path)
		}
	}
	return w
}

// routesFollowNUMA reports whether the GPUs' NUMA nodes are known, and no card is near two of them.
func routesFollowNUMA(m *topology.Machine) bool {
	near := map[int]int{}
	for _, g := range m.GPUs {
		for j, path := range g.NICPaths {
			if path == topology.PathSys {
				continue
			}
			if numa, ok := near[j]; g.NUMA == topology.UnknownNUMA || ok && numa != g.NUMA {
				return false
			}
			near[j] = g.NUMA
		}
	}
	return true
}

func TestDiscoveryFindsTheWiringOfEveryMachine(t *testing.T) {
	files, _ := filepath.Glob("../../../shared/machines/*.txt")
	for _, name := range slices.Concat(machines.Names(), files) {
		for driver, old := range map[string]bool{"new driver": false, "old driver": true} {
			t.Run(filepath.Base(name)+"/"+driver, func(t *testing.T) {
				want := must(machines.Load(name))
				dir := simulate(t, want, simgpu.Options{Node: "n", OldDriver: old})
				for i, uuid := range must(simgpu.UUIDs(dir)) {
					want.GPUs[i].UUID = uuid
				}
				if want.Fabric() == "PCIe" && want.GPUs[0].SwitchLinks == 0 {
					want.LinkGBps = 0
				}
				got, err := printed(t, dir)
				if err != nil {
					t.Fatal(err)
				}
				byNUMA := routesFollowNUMA(want)
				if diff := cmp.Diff(knowable(want, byNUMA), knowable(must(gputopology.Machine(&got.Spec)), byNUMA), cmpopts.EquateEmpty()); diff != "" {
					t.Errorf("wiring (-simulated +discovered):\n%s", diff)
				}
				if int(got.Status.Healthy) != len(want.GPUs) || len(got.Status.Degraded) > 0 {
					t.Errorf("a sound machine has the status %+v", got.Status)
				}
			})
		}
	}
}

func TestMemoryThatTheDriverKeepsIsNotOffered(t *testing.T) {
	dir := simulate(t, must(machines.Load("dgx1-v100")), simgpu.Options{ReservedMiB: 267})
	if got := must(printed(t, dir)).Spec.GPUs[0].MemoryMiB; got != 32768-267 {
		t.Errorf("a GPU has %d MiB", got)
	}
}

func TestACliqueCountsOnlyOnceTheFabricIsReady(t *testing.T) {
	dir := simulate(t, must(machines.Load("hgx-h100")), simgpu.Options{Clique: "rack-1", FabricNotReady: true})
	if got := must(printed(t, dir)); got.Spec.Clique != "" || got.Status.Healthy != 0 {
		t.Errorf("before the fabric is ready: clique %q, %d healthy GPUs", got.Spec.Clique, got.Status.Healthy)
	}
	if err := simgpu.Inject(dir, simgpu.Fault{Kind: "fabric-up"}); err != nil {
		t.Fatal(err)
	}
	if got := must(printed(t, dir)); got.Spec.Clique != simgpu.CliqueID("rack-1") || got.Status.Healthy != 8 {
		t.Errorf("once the fabric is ready: clique %q, %d healthy GPUs", got.Spec.Clique, got.Status.Healthy)
	}
}

func TestAGPUThatNeverAnsweredKeepsItsIndex(t *testing.T) {
	for _, name := range machines.Names() {
		dir := simulate(t, must(machines.Load(name)), simgpu.Options{})
		if err := simgpu.Inject(dir, simgpu.Fault{Kind: "lost", GPU: 1}); err != nil {
			t.Fatal(err)
		}
		got, uuids := must(printed(t, dir)), must(simgpu.UUIDs(dir))
		if _, err := gputopology.Machine(&got.Spec); err != nil {
			t.Errorf("%s: the scheduler cannot read the wiring: %v", name, err)
		}
		if f := got.Status.Unavailable; len(f) != 1 || f[0].Index != 1 || f[0].Reason != v1alpha1.ReasonLost || got.Spec.GPUs[2].UUID != uuids[2] {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestPrintSaysWhyThereIsNoDriver(t *testing.T) {
	for want, dir := range map[string]string{
		"not installed":           simulate(t, nil, simgpu.Options{}),
		"ERROR_DRIVER_NOT_LOADED": simulate(t, must(machines.Load("hgx-h100")), simgpu.Options{NoDriver: true}),
	} {
		if _, err := printed(t, dir); !errors.Is(err, driver.ErrNoDriver) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	t.Setenv("NODE_NAME", "")
	dir := simulate(t, nil, simgpu.Options{})
	for args, want := range map[string]string{
		"":                             "set --node-name",
		"--print --handover=env":       "use auto, cdi or envvar",
		"--print --mode=watch":         "use auto, manage or observe",
		"--print --max-shares=-1":      "from 0 to",
		"--print --share-grace=-1s":    "0s or more",
		"--print --hami-library=lib":   "absolute path",
		"--print --pod-lookup=guess":   "use auto or pod-resources",
		"--print --scan-interval=0s":   "above zero",
		"--print --driver-root=run":    "absolute path",
		"--print --ignore-xids=x":      "--ignore-xids",
		"--print --extra-devices=gdr":  "gdrcopy, gds and mofed",
		"--print --takeover-after=-1s": "--takeover-after",
		"--print --ungiven-grace=-1s":  "--ungiven-grace",
		"print":                        `argument "print"`,
		"--node-name=n --kubeconfig=" + filepath.Join(dir, "none"): "reading --kubeconfig",
	} {
		err := simgpu.RunAgent(t.Context(), dir, append(strings.Fields(args), "--state-dir", dir+"/state"), io.Discard, io.Discard)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", args, err, want)
		}
	}
}

// endpoints has the URLs at which an agent serves its probes and its metrics.
type endpoints struct{ health, metrics string }

// reviewsOnly is an API server that lets anyone read metrics, and fails at all else.
func reviewsOnly(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch filepath.Base(r.URL.Path) {
	case "tokenreviews":
		_, _ = io.WriteString(w, `{"status": {"authenticated": true, "user": {"username": "reader"}}}`)
	case "subjectaccessreviews":
		_, _ = io.WriteString(w, `{"status": {"allowed": true}}`)
	default:
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}

func unusedAddress(t *testing.T) string {
	t.Helper()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	if err := listener.Close(); err != nil {
		t.Fatal(err)
	}
	return listener.Addr().String()
}

// startAlone runs the agent with no kubelet, and an API server that has no objects to give.
func startAlone(t *testing.T, dir string, args ...string) endpoints {
	t.Helper()
	url, done := launch(t, dir, args...)
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return url
}

func launch(t *testing.T, dir string, args ...string) (url endpoints, ended <-chan error) {
	t.Helper()
	api := httptest.NewServer(http.HandlerFunc(reviewsOnly))
	t.Cleanup(api.Close)
	kubeconfig := `{"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}],
		"clusters": [{"name": "c", "cluster": {"server": "` + api.URL + `"}}]}`
	health, metrics := unusedAddress(t), unusedAddress(t)
	for metrics == health {
		metrics = unusedAddress(t)
	}
	if err := os.WriteFile(dir+"/kubeconfig", []byte(kubeconfig), 0o600); err != nil {
		t.Fatal(err)
	}
	done := make(chan error, 1)
	go func() {
		done <- simgpu.RunAgent(t.Context(), dir, append([]string{
			"--node-name=n", "--kubeconfig", dir + "/kubeconfig", "--kubelet-dir", dir + "/kubelet", "--cdi-dir", dir + "/cdi",
			"--state-dir", dir + "/state", "--health-address", health, "--metrics-address", metrics, "--scan-interval=10ms",
		}, args...), io.Discard, t.Output())
	}()
	return endpoints{health: "http://" + health, metrics: "https://" + metrics + "/metrics"}, done
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until", what)
		}
	}
}

var scraper = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}

// get sends a token over HTTPS only, so the probes must answer without one.
func get(url string) (code int, body string) {
	request := must(http.NewRequest(http.MethodGet, url, nil))
	if request.URL.Scheme == "https" {
		request.Header.Set("Authorization", "Bearer any")
	}
	response, err := scraper.Do(request)
	if err != nil {
		return 0, ""
	}
	defer func() { _ = response.Body.Close() }()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

func answers(url string, code int, text string) func() bool {
	return func() bool {
		got, body := get(url)
		return got == code && strings.Contains(body, text)
	}
}

func matches(url, pattern string) func() bool {
	return func() bool {
		_, body := get(url)
		return regexp.MustCompile(pattern).MatchString(body)
	}
}

func TestTheAgentWaitsForItsDriver(t *testing.T) {
	dir := simulate(t, must(machines.Load("hgx-h100")), simgpu.Options{NoDriver: true})
	url := startAlone(t, dir)
	eventually(t, "it is not ready for want of a driver", answers(url.health+"/readyz", http.StatusServiceUnavailable, "no working NVIDIA driver"))
	eventually(t, "it is alive", answers(url.health+"/healthz", http.StatusOK, ""))
	if err := simgpu.Inject(dir, simgpu.Fault{Kind: "driver-up"}); err != nil {
		t.Fatal(err)
	}
	eventually(t, "it lacks only the kubelet", answers(url.health+"/readyz", http.StatusServiceUnavailable, "kubelet"))
}

func TestTheAgentIdlesOnANodeWithoutGPUs(t *testing.T) {
	eventually(t, "it is ready", answers(startAlone(t, simulate(t, nil, simgpu.Options{})).health+"/readyz", http.StatusOK, ""))
}

func TestTheAgentEndsWhenADriverThatFailedIsReplaced(t *testing.T) {
	dir := simulate(t, must(machines.Load("hgx-h100")), simgpu.Options{NoDriver: true})
	url, done := launch(t, dir)
	eventually(t, "it has tried the driver", answers(url.health+"/readyz", http.StatusServiceUnavailable, "no working NVIDIA driver"))
	if err := os.WriteFile(filepath.Join(simgpu.HostRoot(dir), "usr/lib64/libnvidia-ml.so.1"), nil, 0o644); err != nil {
		t.Fatal(err)
	}
	eventually(t, "it ends", func() bool { return len(done) > 0 })
	if err := <-done; err == nil || !strings.Contains(err.Error(), "was replaced") {
		t.Errorf("it ended with %v", err)
	}
}

func TestADisplayGPUIsSetAside(t *testing.T) {
	m := must(machines.Load("bridged-pairs"))
	m.GPUs[3].Model = "NVIDIA DGX Display"
	got := must(printed(t, simulate(t, m, simgpu.Options{}))).Status.Unavailable
	if len(got) != 1 || got[0].Index != 3 || got[0].Reason != v1alpha1.ReasonDisplay {
		t.Errorf("unavailable are %+v", got)
	}
}

func TestTheCDISpecDropsAFileThatHasGone(t *testing.T) {
	dir := simulate(t, must(machines.Load("hgx-h100")), simgpu.Options{})
	cuda := must(filepath.Glob(filepath.Join(simgpu.HostRoot(dir), "usr/lib64/libcuda.so.*")))[0]
	extra := strings.Replace(cuda, "libcuda", "libnvcuvid", 1)
	if err := os.WriteFile(extra, nil, 0o644); err != nil {
		t.Fatal(err)
	}
	startAlone(t, dir)
	mounts := func(name string) bool {
		data, _ := os.ReadFile(filepath.Join(dir, "cdi/gangline.dev-gpu.json"))
		return bytes.Contains(data, []byte(name))
	}
	eventually(t, "the spec mounts the library", func() bool { return mounts("libnvcuvid") })
	if err := os.Remove(extra); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the spec mounts only the others", func() bool { return !mounts("libnvcuvid") && mounts("libcuda") })
}

func TestTheCDISpecHasTheHostsPaths(t *testing.T) {
	for root, operator := range map[string]bool{"": false, "/run/nvidia/driver": true} {
		t.Run("root "+root, func(t *testing.T) {
			dir := simulate(t, must(machines.Load("hgx-h100")), simgpu.Options{OperatorDriver: operator, MIG: []int{7}})
			startAlone(t, dir)
			path := filepath.Join(dir, "cdi/gangline.dev-gpu.json")
			var data []byte
			written := func() bool { data, _ = os.ReadFile(path); return data != nil }
			eventually(t, "the spec is written", written)
			first := data
			if err := os.Remove(path); err != nil {
				t.Fatal(err)
			}
			eventually(t, "the spec is written again", written)
			if diff := cmp.Diff(string(first), string(data)); diff != "" {
				t.Errorf("the spec changed:\n%s", diff)
			}

			var spec cdi.Spec
			if err := json.Unmarshal(data, &spec); err != nil {
				t.Fatal(err)
			}
			if bytes.Contains(data, []byte(dir)) {
				t.Errorf("the spec has paths that only the agent sees:\n%s", data)
			}
			got, want := map[string]string{}, map[string]string{}
			for _, d := range spec.Devices {
				got[spec.Kind+"="+d.Name] = d.ContainerEdits.DeviceNodes[0].HostPath
			}
			for i, uuid := range must(simgpu.UUIDs(dir))[:7] {
				want[driver.CDIName(uuid)] = "/dev/nvidia" + strconv.Itoa(7-i)
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("devices (-want +got):\n%s", diff)
			}
			if !slices.ContainsFunc(spec.ContainerEdits.Mounts, func(m *cdi.Mount) bool {
				return strings.HasPrefix(m.ContainerPath, "/usr/lib64/libcuda.so.") && m.HostPath == root+m.ContainerPath
			}) || !slices.Contains(spec.ContainerEdits.Env, "NVIDIA_VISIBLE_DEVICES=void") {
				t.Errorf("the spec must mount libcuda from %q and void the variable:\n%s", root, data)
			}
		})
	}
}
