package node

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"
	_ "unsafe" // For go:linkname.

	cadvisorapi "github.com/google/cadvisor/lib/model"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	cri "k8s.io/cri-api/pkg/apis"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/klog/v2"
	pluginregistration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
	podresourcesapi "k8s.io/kubelet/pkg/apis/podresources/v1"
	"k8s.io/kubernetes/pkg/kubelet/cm"
	"k8s.io/kubernetes/pkg/kubelet/cm/containermap"
	"k8s.io/kubernetes/pkg/kubelet/cm/devicemanager"
	"k8s.io/kubernetes/pkg/kubelet/cm/dra"
	"k8s.io/kubernetes/pkg/kubelet/cm/resourceupdates"
	"k8s.io/kubernetes/pkg/kubelet/cm/topologymanager"
	"k8s.io/kubernetes/pkg/kubelet/config"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"
	"k8s.io/kubernetes/pkg/kubelet/lifecycle"
	plugincache "k8s.io/kubernetes/pkg/kubelet/pluginmanager/cache"
	"k8s.io/kubernetes/pkg/kubelet/status"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// The exported constructor serves in, and clears out, the directory of this machine's own kubelet.
// The compiler cannot check this signature: compare it when Kubernetes is upgraded.
//
//go:linkname newDeviceManager k8s.io/kubernetes/pkg/kubelet/cm/devicemanager.newManagerImpl
func newDeviceManager(klog.Logger, string, []cadvisorapi.Node, topologymanager.Store) (*devicemanager.ManagerImpl, error)

// containerManager is the kubelet's stub, which needs no cgroups, with the real device, DRA and topology
// managers put back.
type containerManager struct {
	cm.ContainerManager
	devices  devicemanager.Manager
	claims   *dra.Manager
	topology topologymanager.Manager
}

func newContainerManager(logger klog.Logger, root string, client kubernetes.Interface) (*containerManager, error) {
	topology, err := topologymanager.NewManager(logger, nil, topologymanager.PolicyNone, "container", nil)
	if err != nil {
		return nil, err
	}
	devices, err := newDeviceManager(logger, filepath.Join(root, "device-plugins", "kubelet.sock"), nil, topology)
	if err != nil {
		return nil, err
	}
	claims, err := dra.NewManager(logger, client, root)
	if err != nil {
		return nil, err
	}
	topology.AddHintProvider(logger, devices)
	return &containerManager{ContainerManager: cm.NewStubContainerManager(), devices: devices, claims: claims, topology: topology}, nil
}

func (m *containerManager) Start(ctx context.Context, node *v1.Node, active cm.ActivePodsFunc, getNode cm.GetNodeFunc,
	sources config.SourcesReady, statuses status.PodStatusProvider, runtime cri.RuntimeService, isolation bool) error {
	if err := m.ContainerManager.Start(ctx, node, active, getNode, sources, statuses, runtime, isolation); err != nil {
		return err
	}
	if err := m.claims.Start(ctx, dra.ActivePodsFunc(active), dra.GetNodeFunc(getNode), sources); err != nil {
		return err
	}
	go announceSync(sources)
	// After a restart, the device manager readmits a pod without its plugin only if it is running.
	containers, err := runtime.ListContainers(ctx, nil)
	if err != nil {
		return err
	}
	known, running := containermap.NewContainerMap(), sets.New[string]()
	for _, c := range containers {
		known.Add(c.Labels["io.kubernetes.pod.uid"], c.Metadata.Name, c.Id)
		if c.State == runtimeapi.ContainerState_CONTAINER_RUNNING {
			running.Insert(c.Id)
		}
	}
	return m.devices.Start(klog.FromContext(ctx), devicemanager.ActivePodsFunc(active), sources, known, running)
}

func announceSync(sources config.SourcesReady) {
	for !sources.AllReady() {
		time.Sleep(20 * time.Millisecond)
	}
	if err := os.WriteFile(SyncedFile, nil, 0o600); err != nil {
		klog.ErrorS(err, "Failed to tell the sandbox that the kubelet is ready")
	}
}

func (m *containerManager) GetResources(ctx context.Context, pod *v1.Pod, c *v1.Container) (*kubecontainer.RunContainerOptions, error) {
	given, err := m.devices.GetDeviceRunContainerOptions(ctx, pod, c)
	if err != nil {
		return nil, err
	}
	if given == nil {
		given = &devicemanager.DeviceRunContainerOptions{}
	}
	claimed, err := m.claims.GetResources(pod, c)
	if err != nil {
		return nil, err
	}
	return &kubecontainer.RunContainerOptions{
		Envs: given.Envs, Mounts: given.Mounts, Devices: given.Devices, CDIDevices: slices.Concat(claimed.CDIDevices, given.CDIDevices),
		Annotations: append(given.Annotations, kubecontainer.Annotation{Name: roleAnnotation, Value: role(pod, c)}),
	}, nil
}

func (m *containerManager) GetPluginRegistrationHandlers() map[string]plugincache.PluginHandler {
	return map[string]plugincache.PluginHandler{pluginregistration.DRAPlugin: m.claims.GetWatcherHandler()}
}

func (m *containerManager) PrepareDynamicResources(ctx context.Context, pod *v1.Pod) error {
	return m.claims.PrepareResources(ctx, pod)
}

func (m *containerManager) UnprepareDynamicResources(ctx context.Context, pod *v1.Pod) error {
	return m.claims.UnprepareResources(ctx, pod)
}

func (m *containerManager) PodMightNeedToUnprepareResources(uid types.UID) bool {
	return m.claims.PodMightNeedToUnprepareResources(uid)
}

// A runtime is not told which containers are init containers, and ours must end them itself.
const (
	roleAnnotation = "sandbox.gangline.dev/role"
	roleMain       = "main"
	roleInit       = "init"
	roleSidecar    = "sidecar"
)

func role(pod *v1.Pod, c *v1.Container) string {
	switch {
	case !slices.ContainsFunc(pod.Spec.InitContainers, func(i v1.Container) bool { return i.Name == c.Name }):
		return roleMain
	case c.RestartPolicy != nil && *c.RestartPolicy == v1.ContainerRestartPolicyAlways:
		return roleSidecar
	}
	return roleInit
}

func (m *containerManager) GetCapacity(klog.Logger, bool) v1.ResourceList {
	return v1.ResourceList{v1.ResourceEphemeralStorage: resource.MustParse("10Ti")}
}

func (m *containerManager) GetNodeConfig() cm.NodeConfig { return cm.NodeConfig{CgroupVersion: 2} }

func (m *containerManager) GetDevicePluginResourceCapacity(logger klog.Logger) (v1.ResourceList, v1.ResourceList, []string) {
	return m.devices.GetCapacity(logger)
}

func (m *containerManager) UpdatePluginResources(node *framework.NodeInfo, attrs *lifecycle.PodAdmitAttributes) error {
	return m.devices.UpdatePluginResources(node, attrs)
}

func (m *containerManager) GetAllocateResourcesPodAdmitHandler(klog.Logger) lifecycle.PodAdmitHandler {
	return m.topology
}

func (m *containerManager) ShouldResetExtendedResourceCapacity() bool {
	return m.devices.ShouldResetExtendedResourceCapacity()
}

func (m *containerManager) UpdateAllocatedDevices(logger klog.Logger) {
	m.devices.UpdateAllocatedDevices(logger)
}

func (m *containerManager) UpdateAllocatedResourcesStatus(logger klog.Logger, pod *v1.Pod, status *v1.PodStatus) {
	m.devices.UpdateAllocatedResourcesStatus(logger, pod, status)
}

func (m *containerManager) Updates() <-chan resourceupdates.Update { return m.devices.Updates() }

func (m *containerManager) GetDevices(podUID, container string) []*podresourcesapi.ContainerDevices {
	return listDevices(m.devices.GetDevices(podUID, container))
}

func (m *containerManager) GetAllocatableDevices(logger klog.Logger) []*podresourcesapi.ContainerDevices {
	return listDevices(m.devices.GetAllocatableDevices(logger))
}

// listDevices gives each device an entry of its own, in no order, as a real kubelet does.
func listDevices(instances devicemanager.ResourceDeviceInstances) []*podresourcesapi.ContainerDevices {
	var list []*podresourcesapi.ContainerDevices
	for name, devices := range instances {
		for id := range devices {
			list = append(list, &podresourcesapi.ContainerDevices{ResourceName: name, DeviceIds: []string{id}})
		}
	}
	return list
}
