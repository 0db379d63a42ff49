package workload

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
)

// MemberOf describes a pod to the planner. The member's ID is the pod's UID.
func MemberOf(pod *corev1.Pod, part Member) *gang.Member {
	spec := &pod.Spec
	m := &gang.Member{
		ID: string(pod.UID), Gang: part.Gang.Key, Role: part.Role, Rank: part.Rank, Pod: pod,
		Devices: gang.DevicesFor(request.GPUs(spec), request.MemoryGiB(spec)),
		Owner:   accounting.Owner(pod), Charge: accounting.Requests(pod), Grace: Grace(spec),
	}
	if spec.NodeName == "" {
		m.Shape, m.Entangled = shapeOf(spec, m.Charge), DependsOnPods(spec) || HasVolumeClaims(spec)
	}
	return m
}

// OptionsOf reads a pod's annotations, with levels as for request.Parse. An error says why the pod
// cannot be planned. The annotations that are right are read all the same.
func OptionsOf(pod *corev1.Pod, levels []string) (request.Options, error) {
	options, err := request.Parse(pod.Annotations, levels)
	return options, cmp.Or(err, request.CheckShare(&pod.Spec), request.CheckAmounts(&pod.Spec))
}

// shapeOf sums up what a pod asks of a node. Pods that differ only in name, command or environment
// have one shape, and are placed alike.
func shapeOf(spec *corev1.PodSpec, requests quota.Resources) string {
	// Nothing in a pod's spec can fail to marshal.
	text, _ := json.Marshal([]any{requests, spec.NodeSelector, spec.Affinity, spec.Tolerations, spec.TopologySpreadConstraints, hostPorts(spec)})
	sum := sha256.Sum256(text)
	return string(sum[:12])
}

func hostPorts(spec *corev1.PodSpec) (ports []int32) {
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			for _, port := range containers[i].Ports {
				if port.HostPort != 0 {
					ports = append(ports, port.HostPort)
				}
			}
		}
	}
	return ports
}

// DependsOnPods reports whether a pod has rules that require or forbid neighbours.
func DependsOnPods(spec *corev1.PodSpec) bool {
	if a := spec.Affinity; a != nil {
		if a.PodAffinity != nil && len(a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0 ||
			a.PodAntiAffinity != nil && len(a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0 {
			return true
		}
	}
	return slices.ContainsFunc(spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == corev1.DoNotSchedule
	})
}

// HasVolumeClaims reports whether a pod mounts a PersistentVolumeClaim, which may be made for it alone.
func HasVolumeClaims(spec *corev1.PodSpec) bool {
	return slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil || v.Ephemeral != nil })
}

// HasPreferences reports whether a pod would rather have some nodes than others.
func HasPreferences(spec *corev1.PodSpec) bool {
	if a := spec.Affinity; a != nil {
		if a.NodeAffinity != nil && len(a.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0 ||
			a.PodAffinity != nil && len(a.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0 ||
			a.PodAntiAffinity != nil && len(a.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0 {
			return true
		}
	}
	return slices.ContainsFunc(spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == corev1.ScheduleAnyway
	})
}
