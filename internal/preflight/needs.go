package preflight

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// Need is a resource that the server must have, and what a component must be allowed to do with it.
type Need struct {
	Resource schema.GroupVersionResource
	// Verbs has spaces between its words.
	Verbs                        string
	Subresource, Namespace, Name string
}

// Needs lists what a component cannot work without. Its roles allow more.
type Needs []Need

// PodGroups is the one CRD in the chart that is not Gangline's own.
var PodGroups = schema.GroupVersionResource{Group: "scheduling.x-k8s.io", Version: "v1alpha1", Resource: "podgroups"}

// ProvisioningRequests is cluster-autoscaler's kind, which a cluster may lack.
var ProvisioningRequests = schema.GroupVersionResource{Group: "autoscaling.x-k8s.io", Version: "v1", Resource: "provisioningrequests"}

var roleBindings = builtIn("rbac.authorization.k8s.io", "rolebindings")

const (
	watching = "list watch"
	dra      = "resource.k8s.io"
)

func builtIn(group, resource string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: group, Version: "v1", Resource: resource}
}

func ours(resource string) schema.GroupVersionResource {
	return v1alpha1.GroupVersion.WithResource(resource)
}

func watches(resources ...schema.GroupVersionResource) (needs Needs) {
	for _, r := range resources {
		needs = append(needs, Need{Resource: r, Verbs: watching})
	}
	return needs
}

// Lease is what leader election needs.
func Lease(namespace, name string) Needs {
	leases := builtIn("coordination.k8s.io", "leases")
	return Needs{
		{Resource: leases, Verbs: "create", Namespace: namespace},
		{Resource: leases, Verbs: "get update", Namespace: namespace, Name: name},
	}
}

// CRDs lists the chart's CRDs.
func CRDs() Needs {
	return watches(ours("gangqueues"), ours("gangs"), ours("gputopologies"), ours("gpureservations"), ours("gpuusages"), ours("trainingjobs"), ours("userquotas"), ours("userusages"), PodGroups)
}

// Scheduler is what gangline-scheduler needs besides its Lease. It names a resource from each of
// its roles, and from each API group that kube-scheduler watches.
func Scheduler() Needs {
	return append(watches(
		ours("gputopologies"), ours("userquotas"), ours("userusages"), ours("trainingjobs"),
		builtIn("batch", "jobs"), builtIn("apps", "statefulsets"),
		builtIn("", "pods"), builtIn("", "nodes"), builtIn("", "namespaces"), builtIn("", "persistentvolumes"),
		builtIn("policy", "poddisruptionbudgets"), builtIn("storage.k8s.io", "storageclasses"), builtIn("storage.k8s.io", "csinodes"),
		roleBindings,
	),
		Need{Resource: ours("gpuusages"), Verbs: watching},
		Need{Resource: ours("gangqueues"), Verbs: "create patch"},
		Need{Resource: ours("userusages"), Verbs: "create update"},
		Need{Resource: ours("gangs"), Verbs: "get list create patch delete"},
		Need{Resource: builtIn("", "pods"), Verbs: "delete patch"},
		Need{Resource: builtIn("", "pods"), Subresource: "binding", Verbs: "create"},
		Need{Resource: builtIn("", "pods"), Subresource: "status", Verbs: "patch"},
		Need{Resource: builtIn("", "events"), Verbs: "create"},
	)
}

// Bookings is what the scheduler also needs to heed bookings. It starts without.
func Bookings() Needs {
	return append(watches(ours("gpureservations")), Need{Resource: ours("gpureservations"), Subresource: "status", Verbs: "update"})
}

// Provisioning is what the scheduler also needs once a provisioning class is named. It starts without.
func Provisioning() Needs {
	const verbs = "list create delete"
	return Needs{{Resource: ProvisioningRequests, Verbs: verbs}, {Resource: builtIn("", "podtemplates"), Verbs: verbs}}
}

// Claims is what the scheduler also needs while its DynamicResourceAllocation gate is on.
func Claims() Needs {
	return watches(builtIn(dra, "resourceclaims"), builtIn(dra, "resourceclaimtemplates"), builtIn(dra, "resourceslices"), builtIn(dra, "deviceclasses"))
}

// ControllerClaims is what the controller also needs where the server has ResourceClaims.
func ControllerClaims() (needs Needs) {
	for _, resource := range []string{"resourceclaims", "resourceclaimtemplates", "deviceclasses"} {
		needs = append(needs, Need{Resource: builtIn(dra, resource), Verbs: watching + " get"})
	}
	return needs
}

// Controller is what gangline-controller needs. Its Lease, Secret and webhooks have one name.
func Controller(namespace, name string) Needs {
	needs := append(watches(builtIn("", "pods"), ours("gputopologies"), ours("userquotas"), ours("trainingjobs"), builtIn("batch", "jobs"), roleBindings),
		Need{Resource: builtIn("authorization.k8s.io", "subjectaccessreviews"), Verbs: "create"},
		Need{Resource: ours("gpuusages"), Verbs: watching},
		Need{Resource: ours("userusages"), Verbs: watching + " create update"},
		Need{Resource: builtIn("", "configmaps"), Verbs: "get update", Namespace: namespace, Name: accounting.NamespaceNames},
		Need{Resource: builtIn("", "secrets"), Verbs: watching + " update", Namespace: namespace, Name: name},
		Need{Resource: builtIn("admissionregistration.k8s.io", "mutatingwebhookconfigurations"), Verbs: watching + " update", Name: name},
	)
	return append(needs, Lease(namespace, name)...)
}

// Agent is what gangline-agent needs.
func Agent() Needs {
	return Needs{
		{Resource: ours("gputopologies"), Verbs: watching + " create update"},
		{Resource: ours("gpuusages"), Verbs: "get create update"},
		{Resource: builtIn("", "pods"), Verbs: watching + " patch delete"},
		{Resource: builtIn("", "pods"), Subresource: "status", Verbs: "patch"},
		{Resource: builtIn("", "nodes"), Verbs: watching + " get"},
	}
}
