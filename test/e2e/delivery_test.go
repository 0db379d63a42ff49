package e2e

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	deviceplugin "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
	podsapi "k8s.io/kubelet/pkg/apis/pods/v1alpha1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
	"gangline.dev/gangline/test/sandbox/control"
	"gangline.dev/gangline/test/sandbox/simgpu"
)

// eachLookup runs a test on a DGX-1 once for each way of asking the kubelet.
func eachLookup(t *testing.T, test func(c *cluster, node string)) {
	for way, options := range map[string][]nodeOption{"pods-api": nil, "pod-resources": {withoutPodsAPI()}} {
		t.Run(way, func(t *testing.T) {
			c := newCluster(t)
			node := c.addNode("dgx1-v100", options...)
			c.waitFirstBatch(node)
			test(c, node)
			c.must(hasParts(c.logOf("agent."+node), "via="+way))
		})
	}
}

// waitFirstBatch waits until a kubelet is past its first pods, during which its Pods API refuses calls.
func (c *cluster) waitFirstBatch(node string) {
	c.t.Helper()
	aside := c.in(c.newNamespace())
	aside.create(aside.pod("first", 0, boundTo(node)))
	aside.waitRunning("first", 1)
}

// byHand keeps the scheduler off a pod, by putting it in a gang that does not exist.
func byHand() podOption { return inPodGroup("bound-by-hand") }

// handBinder binds pods as the scheduler does, but to GPUs that the test chooses.
type handBinder struct {
	scheduler *cluster
	node      string
	gpus      []v1alpha1.GPU
}

func (c *cluster) binderFor(node string) handBinder {
	return handBinder{c.as("system:serviceaccount:" + systemNamespace + ":gangline-scheduler"), node, c.gpuTopology(node).Spec.GPUs}
}

func (b handBinder) bind(pod *v1.Pod, gpus ...int) error {
	var uuids []string
	for _, i := range gpus {
		uuids = append(uuids, b.gpus[i].UUID)
	}
	return b.scheduler.kube.CoreV1().Pods(pod.Namespace).Bind(b.scheduler.ctx, &v1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name, Annotations: map[string]string{v1alpha1.AnnotationGPUs: strings.Join(uuids, ",")}},
		Target:     v1.ObjectReference{Kind: "Node", Name: b.node},
	}, metav1.CreateOptions{})
}

// placeByHand creates a pod and binds it to the given GPUs.
func (c *cluster) placeByHand(node string, pod *v1.Pod, gpus ...int) {
	c.t.Helper()
	byHand()(pod)
	c.create(pod)
	c.must(c.binderFor(node).bind(pod, gpus...))
}

func (c *cluster) receivedSet(pod, container string) topology.Set {
	c.t.Helper()
	return topology.SetOf(c.receivedGPUs(pod, container)...)
}

func (c *cluster) wantReceived(pod, container string, gpus ...int) {
	c.t.Helper()
	if got, want := c.receivedSet(pod, container), topology.SetOf(gpus...); got != want {
		c.t.Errorf("container %s of %s received GPUs %v, want %v", container, pod, got, want)
	}
}

// waitRefused waits for the kubelet's event that it has refused a pod. The pod's phase can take ten
// seconds longer on a kubelet that has just started.
func (c *cluster) waitRefused(pod string, parts ...string) {
	c.t.Helper()
	c.eventually(pod+" is refused", func() error { return hasParts(c.eventsOf(pod), append(parts, "Allocate failed")...) })
}

// waitHolders waits until a node's status lists exactly these pods, with these GPUs.
func (c *cluster) waitHolders(node string, want map[string]topology.Set) {
	c.t.Helper()
	c.eventually("the holders are reported", func() error {
		t, got := c.gpuTopology(node), map[string]topology.Set{}
		names := map[types.UID]string{}
		for _, pod := range c.podsOf("") {
			names[pod.UID] = pod.Name
		}
		for _, holder := range t.Status.Holders {
			for _, g := range t.Spec.GPUs {
				if slices.Contains(holder.GPUs, g.UUID) {
					got[names[holder.UID]] |= topology.SetOf(int(g.Index))
				}
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			return fmt.Errorf("-want +got:\n%s", diff)
		}
		return nil
	})
}

func (c *cluster) kubeletPath(node, file string) string {
	return filepath.Join(c.dir, control.NodesDir, node, "kubelet", file)
}

func (c *cluster) dialKubelet(node, socket string) *grpc.ClientConn {
	c.t.Helper()
	conn, err := grpc.NewClient("passthrough:///kubelet", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return control.Dial(ctx, c.kubeletPath(node, socket))
		}))
	c.must(err)
	c.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestEveryKindOfContainerGetsItsPodsGPUs(t *testing.T) {
	eachLookup(t, func(c *cluster, node string) {
		// pod-resources shows no GPUs for the first pod and one for the second.
		c.placeByHand(node, c.pod("init-only", 0, withInitContainer("init", 1)), 6)
		c.placeByHand(node, c.pod("large-init", 1, withInitContainer("init", 2)), 1, 5)
		c.placeByHand(node, c.pod("mixed", 2, withInitContainer("first", 1), withSidecar("sidecar", 1), withInitContainer("second", 2),
			withContainer("none", 0), withContainer("other", 1)), 0, 2, 4, 7)
		c.placeByHand(node, c.pod("plain", 1), 3)
		c.waitRunning("", 4)

		c.wantReceived("init-only", "init", 6)
		c.wantReceived("init-only", "main")
		c.wantReceived("large-init", "init", 1, 5)
		c.wantReceived("mixed", "none")
		c.wantReceived("plain", "main", 3)
		sidecar, main, other := c.receivedSet("mixed", "sidecar"), c.receivedSet("mixed", "main"), c.receivedSet("mixed", "other")
		if sidecar|main|other != topology.SetOf(0, 2, 4, 7) || c.receivedSet("mixed", "second")&sidecar != 0 {
			c.t.Errorf("the sidecar has GPUs %v, and the containers %v and %v", sidecar, main, other)
		}
		c.waitHolders(node, map[string]topology.Set{})
	})
}

func TestContainersOfOnePodGetLinkedParts(t *testing.T) {
	c := newCluster(t)
	node := c.addNode("dgx1-v100")
	// Of these four, only 0-4 and 1-5 are joined by two links.
	c.placeByHand(node, c.pod("two", 2, withContainer("other", 2)), 0, 1, 4, 5)
	got := []topology.Set{c.receivedSet("two", "main"), c.receivedSet("two", "other")}
	slices.Sort(got)
	if !slices.Equal(got, []topology.Set{topology.SetOf(0, 4), topology.SetOf(1, 5)}) {
		t.Errorf("the containers received GPUs %v", got)
	}
}

func TestPodsOfOtherSchedulersGetTheBestUnassignedGPUs(t *testing.T) {
	eachLookup(t, func(c *cluster, node string) {
		c.placeByHand(node, c.pod("ours", 2), 0, 1)
		guest := c.pod("guest", 4, defaultScheduler())
		c.create(guest)
		c.wantReceived("guest", "main", 4, 5, 6, 7)
		c.waitHolders(node, map[string]topology.Set{"guest": topology.SetOf(4, 5, 6, 7)})

		c.create(c.pod("scheduled", 2))
		c.wantReceived("scheduled", "main", 2, 3)
		c.delete(guest)
		c.waitHolders(node, map[string]topology.Set{})
	})
}

func TestAPodWhoseGPUsWereTakenGetsOthersWithinItsPolicy(t *testing.T) {
	eachLookup(t, func(c *cluster, node string) {
		c.create(c.pod("guest", 4, boundTo(node)))
		c.wantReceived("guest", "main", 0, 1, 2, 3)
		c.placeByHand(node, c.pod("late", 2, nvlink("required")), 3, 4)
		pod := c.waitRunning("late", 1)[0]
		c.wantReceived("late", "main", c.assignedGPUs(pod)...)
		c.must(hasParts(pod.Annotations[v1alpha1.AnnotationPlacement], "NVLink", "guest took its assigned GPU 3 first"))
		c.eventually("an event says so", func() error { return hasParts(c.eventsOf("late"), "chosen on the node") })

		// The two that are left lose their link.
		left := slices.Collect((topology.SetOf(4, 5, 6, 7) &^ c.receivedSet("late", "main")).All())
		c.inject(control.Fault{Node: node, Kind: "link-down", GPU: left[0], Peer: left[1]})
		c.waitFaults(node, map[int]string{left[0]: v1alpha1.ReasonLinkDown, left[1]: v1alpha1.ReasonLinkDown})
		c.placeByHand(node, c.pod("strict", 2, nvlink("required")), 0, 1)
		c.waitRefused("strict", "guest took its assigned GPUs 0,1 first", "gangline.dev/nvlink: required")
		c.placeByHand(node, c.pod("easy", 2), 2, 3)
		c.wantReceived("easy", "main", left...)
	})
}

func TestAStalledAgentNeverSwapsGPUs(t *testing.T) {
	for _, way := range []string{"auto", "pod-resources"} {
		t.Run(way, func(t *testing.T) {
			c := newCluster(t)
			node := c.addNode("dgx1-v100", agentArgs("--pod-lookup="+way))
			c.waitFirstBatch(node)
			// B is the older pod and has the lower GPUs, so that no order tells the two apart.
			b := c.pod("b", 2, byHand())
			c.create(b)
			c.doOn(node, control.Pause, control.Agent)
			a := c.pod("a", 2)
			c.placeByHand(node, a, 5, 6)
			kubelet := podsapi.NewPodsClient(c.dialKubelet(node, "pods-api/pods-api.sock"))
			c.eventually("the kubelet is admitting A", func() error {
				_, err := kubelet.GetPod(c.ctx, &podsapi.GetPodRequest{PodUID: string(a.UID)})
				return err
			})
			c.must(c.binderFor(node).bind(b, 1, 2))
			c.doOn(node, control.Resume, control.Agent)
			c.wantReceived("a", "main", 5, 6)
			c.wantReceived("b", "main", 1, 2)
		})
	}
}

func TestAPodMadeAgainUnderItsNameGetsItsNewGPUs(t *testing.T) {
	eachLookup(t, func(c *cluster, node string) {
		for i := range 4 {
			c.placeByHand(node, c.pod("again", 1), i)
			c.waitRunning("again", 1)
			c.wantReceived("again", "main", i)
			c.must(c.kube.CoreV1().Pods(c.ns).Delete(c.ctx, "again", metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
		}
	})
}

func TestGPUsCanBeHandedOverByVariable(t *testing.T) {
	c := newCluster(t)
	node := c.addNode("dgx1-v100", agentArgs("--handover=envvar", "--cdi-hook=/absent"))
	c.placeByHand(node, c.pod("old-runtime", 2), 2, 7)
	c.wantReceived("old-runtime", "main", 2, 7)
}

// earlierPlugin stands for the device plugin that a node had before the agent. It leaves the choice
// of GPUs to the kubelet.
type earlierPlugin struct {
	deviceplugin.UnimplementedDevicePluginServer
	uuids []string
}

func (earlierPlugin) GetDevicePluginOptions(context.Context, *deviceplugin.Empty) (*deviceplugin.DevicePluginOptions, error) {
	return &deviceplugin.DevicePluginOptions{}, nil
}

func (p earlierPlugin) ListAndWatch(_ *deviceplugin.Empty, stream grpc.ServerStreamingServer[deviceplugin.ListAndWatchResponse]) error {
	list := &deviceplugin.ListAndWatchResponse{}
	for _, uuid := range p.uuids {
		list.Devices = append(list.Devices, &deviceplugin.Device{ID: uuid, Health: deviceplugin.Healthy})
	}
	if err := stream.Send(list); err != nil {
		return err
	}
	<-stream.Context().Done()
	return nil
}

func (earlierPlugin) Allocate(_ context.Context, r *deviceplugin.AllocateRequest) (*deviceplugin.AllocateResponse, error) {
	return &deviceplugin.AllocateResponse{ContainerResponses: []*deviceplugin.ContainerAllocateResponse{
		{Envs: map[string]string{"NVIDIA_VISIBLE_DEVICES": strings.Join(r.ContainerRequests[0].DevicesIds, ",")}},
	}}, nil
}

func TestPodsThatWereThereFirstKeepTheirGPUs(t *testing.T) {
	c := newCluster(t)
	node := c.addNode("dgx1-v100", withoutAgent())
	uuids, err := simgpu.UUIDs(filepath.Join(c.dir, control.NodesDir, node, "gpus"))
	c.must(err)
	listener, err := control.Listen(c.kubeletPath(node, "device-plugins/old.sock"))
	c.must(err)
	server := grpc.NewServer()
	defer server.Stop()
	deviceplugin.RegisterDevicePluginServer(server, earlierPlugin{uuids: uuids})
	go func() { _ = server.Serve(listener) }()
	_, err = deviceplugin.NewRegistrationClient(c.dialKubelet(node, "device-plugins/kubelet.sock")).Register(c.ctx,
		&deviceplugin.RegisterRequest{Version: deviceplugin.Version, Endpoint: "old.sock", ResourceName: v1alpha1.ResourceGPU})
	c.must(err)
	c.create(c.pod("old", 2, defaultScheduler()), c.pod("old-init", 1, defaultScheduler(), withInitContainer("init", 3)))
	c.waitRunning("", 2)

	server.Stop()
	c.doOn(node, control.Start, control.Agent)
	// The kubelet keeps an init container's GPUs for as long as the pod lives.
	old, oldInit := c.receivedSet("old", "main"), c.receivedSet("old-init", "init")
	c.waitHolders(node, map[string]topology.Set{"old": old, "old-init": oldInit})
	c.create(c.pod("new", 3, nvlink("any")))
	c.wantReceived("new", "main", slices.Collect((topology.FirstN(8) &^ old &^ oldInit).All())...)
	if events := c.eventsOf("new"); strings.Contains(events, "chosen on the node") {
		t.Errorf("the scheduler assigned GPUs that were held:\n%s", events)
	}
}

func TestAnAgentMayChangeOnlyItsOwnRecords(t *testing.T) {
	c := newCluster(t)
	nodes := c.addBareNodes(2, "dgx1-v100")
	c.create(c.pod("here", 0, boundTo(nodes[0])), c.pod("there", 0, boundTo(nodes[1])))
	agent := c.as("system:serviceaccount:" + systemNamespace + ":gangline-agent")
	agent.config.Impersonate.Extra = map[string][]string{"authentication.kubernetes.io/node-name": {nodes[0]}}
	agent.connect(agent.config)
	patch := func(pod, patch string) error {
		_, err := agent.kube.CoreV1().Pods(c.ns).Patch(c.ctx, pod, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{})
		return err
	}
	const placement = `{"metadata": {"annotations": {"gangline.dev/placement": "elsewhere"}}}`
	c.must(patch("here", placement))
	c.must(agent.client.Update(c.ctx, c.gpuTopology(nodes[0])))
	nodeless := c.as(agent.user())
	for what, err := range map[string]error{
		"a GPUTopology, from no node": nodeless.client.Update(c.ctx, c.gpuTopology(nodes[0])),
		"another node's pod":          patch("there", placement),
		"another node's GPUTopology":  agent.client.Update(c.ctx, c.gpuTopology(nodes[1])),
		"an image":                    patch("here", `{"spec": {"containers": [{"name": "main", "image": "other:1"}]}}`),
		"a label":                     patch("here", `{"metadata": {"labels": {"a": "b"}}}`),
		"another annotation":          patch("here", `{"metadata": {"annotations": {"a": "b"}}}`),
	} {
		if err == nil || !strings.Contains(err.Error(), "An agent may change only") {
			t.Errorf("changing %s: got %v, want a refusal", what, err)
		}
	}
	_, err := agent.kube.CoreV1().Pods(c.ns).Patch(c.ctx, "here", types.MergePatchType, []byte(`{"status": {"message": "a"}}`), metav1.PatchOptions{}, "status")
	c.refused(err, "change the status of no others")
}
