// Package accounting turns Kubernetes objects into the terms of package quota: who owns a pod, what
// it holds, what a UserQuota allows and what a UserUsage has spent. The scheduler, the controller
// and the CLI all count through it, so that they agree. It does no I/O and reads no clock.
package accounting

import (
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podresource "k8s.io/component-helpers/resource"

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// maxRequest caps what one pod counts as, at 64 TiB or 70 billion CPUs. No node has more, and the
// sum over the largest gang still fits an int64.
const maxRequest = 1 << 46

// Group names may hold commas, as LDAP's do.
var (
	escapeGroup   = strings.NewReplacer("%", "%25", ",", "%2C")
	unescapeGroup = strings.NewReplacer("%25", "%", "%2C", ",")
)

// Owner returns the user in an object's stamp, or else its namespace. A stamp can be believed wherever
// it is found: the webhook overwrites it, and where the webhook does not look, or is turned off,
// the chart's admission policy refuses a pod that brings one.
func Owner(object metav1.Object) quota.User {
	if u, ok := ReadStamp(object.GetAnnotations()); ok {
		return u
	}
	return quota.NamespaceUser(object.GetNamespace())
}

// ReadStamp returns the user that an object's annotations name, if they name one.
func ReadStamp(annotations map[string]string) (quota.User, bool) {
	u := quota.User{Name: strings.TrimSpace(annotations[v1alpha1.AnnotationOwner])}
	if u.Name == "" {
		return quota.User{}, false
	}
	for group := range strings.SplitSeq(annotations[v1alpha1.AnnotationOwnerGroups], ",") {
		if group := strings.TrimSpace(group); group != "" {
			u.Groups = append(u.Groups, unescapeGroup.Replace(group))
		}
	}
	return u, true
}

// Stamp returns the annotations that name a user.
func Stamp(u quota.User) map[string]string {
	groups := make([]string, len(u.Groups))
	for i, group := range u.Groups {
		groups[i] = escapeGroup.Replace(group)
	}
	return map[string]string{v1alpha1.AnnotationOwner: u.Name, v1alpha1.AnnotationOwnerGroups: strings.Join(groups, ",")}
}

// Requests returns what a pod requests as Kubernetes counts it: with init containers, sidecars,
// overhead and pod-level requests, and during a resize the larger of old and new. MIG instances count
// under their own names, and also as their part of a GPU. It knows nothing of ResourceClaims.
func Requests(pod *corev1.Pod) quota.Resources {
	// Only a kubelet's report can differ from the spec, and looking for one triples the work.
	reported := len(pod.Status.ContainerStatuses)+len(pod.Status.InitContainerStatuses) > 0 || pod.Status.Resources != nil
	list := podresource.PodRequests(pod, podresource.PodResourcesOptions{UseStatusResources: reported, InPlacePodLevelResourcesVerticalScalingEnabled: true})
	r := make(quota.Resources, len(list))
	for name, q := range list {
		if amount := min(Amount(string(name), q), maxRequest); amount > 0 {
			r[string(name)] = amount
		}
	}
	// GPUs are asked for under several names, and a pod that the API server has not defaulted may give a limit alone.
	if gpus := int64(max(0, request.GPUs(&pod.Spec)))*1000 + request.Instances(&pod.Spec); gpus > 0 {
		r[quota.GPU] = max(r[quota.GPU], min(gpus, maxRequest))
	}
	return r
}

// WithGPUs returns some requests with more thousandths of a GPU. It leaves the requests as they are.
func WithGPUs(requests quota.Resources, thousandths int64) quota.Resources {
	if thousandths == 0 {
		return requests
	}
	more := quota.Resources{}
	maps.Copy(more, requests)
	more[quota.GPU] += thousandths
	return more
}

// Counts reports whether quotas apply to a pod whatever it claims: it uses Gangline, or asks for GPUs.
func Counts(spec *corev1.PodSpec) bool {
	return spec.SchedulerName == v1alpha1.SchedulerName || request.UsesGPUs(spec)
}

// MayCount is also true of a pod that counts if one of its ResourceClaims is for GPUs.
func MayCount(spec *corev1.PodSpec) bool { return len(spec.ResourceClaims) > 0 || Counts(spec) }

// reportingTime is how long a live kubelet may take to report a pod's end once its grace period is over.
const reportingTime = 5 * time.Second

// CountsUntil returns when a pod stops counting against quota and GPU-hours even if it has not
// ended, or zero for a pod that is not being deleted. A pod on a dead node stays Terminating for ever,
// and its owner gets nothing from it. The deletion timestamp is the end of the grace period.
func CountsUntil(pod *corev1.Pod) time.Time {
	if pod.DeletionTimestamp == nil {
		return time.Time{}
	}
	return pod.DeletionTimestamp.Add(reportingTime)
}
