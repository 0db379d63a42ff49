package deliver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"gangline.dev/gangline/internal/agent/kubelet"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// An error fails the pod for good, so a lookup is repeated. The pauses are short, because the kubelet
// admits no other pod meanwhile. Tries are counted, not timed, so that a stall uses up only one.
const (
	lookups     = 6
	firstPause  = 20 * time.Millisecond
	viaPodsAPI  = "pods-api"
	viaResource = "pod-resources"
)

// container is one that asks for GPUs.
type container struct {
	name string
	// gpus counts its devices: whole GPUs, or the GiB of a share.
	gpus int
	// stays is false for an init container that ends before the next one starts.
	stays bool
}

// containers lists a pod's containers that ask for GPUs, in the order in which the kubelet does.
func containers(pod *corev1.Pod) []container {
	devices := request.ContainerGPUs
	if request.MemoryGiB(&pod.Spec) > 0 {
		devices = request.ContainerMemoryGiB
	}
	var all []container
	for i, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if n := devices(&c); n > 0 {
			all = append(all, container{c.Name, n, i >= len(pod.Spec.InitContainers) || request.IsSidecar(&c)})
		}
	}
	return all
}

// activePod is an unfinished pod of the kubelet.
type activePod struct {
	*corev1.Pod
	held kubelet.Held
}

// waiting returns the containers after the last one that has GPUs.
func (p activePod) waiting() []container {
	all := containers(p.Pod)
	for i, c := range slices.Backward(all) {
		if len(p.held[c.name]) > 0 {
			return all[i+1:]
		}
	}
	return all
}

// kept returns the GPUs of the containers that keep running.
func (p activePod) kept() []string {
	var uuids []string
	for _, c := range containers(p.Pod) {
		if c.stays {
			uuids = append(uuids, p.held[c.name]...)
		}
	}
	return uuids
}

// view is what the kubelet has at one moment.
type view struct {
	pods []activePod
	// strangers are active pods that the API server does not have: static pods, which get a mirror
	// only once admitted, and pods deleted by force. Only their names are known.
	strangers []activePod
	// bound is the API server's list, if it was needed.
	bound []*corev1.Pod
	via   string
}

func (v *view) heldByOthers(p activePod) []string {
	var uuids []string
	for _, other := range slices.Concat(v.pods, v.strangers) {
		if name(other.Pod) != name(p.Pod) {
			uuids = append(uuids, other.held.All()...)
		}
	}
	return uuids
}

// identify finds the pod that the kubelet is admitting, among those that want a share or those that do not.
func (d *Deliverer) identify(ctx context.Context, size int, reused []string, share bool) (*view, activePod, error) {
	for try := 1; ; try++ {
		v, err := d.look(ctx)
		var p activePod
		if err == nil {
			p, err = v.admitting(size, reused, share)
		}
		if err == nil {
			return v, p, nil
		}
		if try == lookups || ctx.Err() != nil {
			return nil, p, fmt.Errorf("cannot tell which pod is being admitted: %w", err)
		}
		time.Sleep(firstPause << (try - 1))
	}
}

func (d *Deliverer) look(ctx context.Context) (*view, error) {
	// The checkpoint is read first, so that a pod which ends meanwhile never seems to be without GPUs.
	held, err := d.Kubelet.Checkpoint()
	d.ledger.trust(held, err, d.Log)
	if d.PodsAPI && err == nil {
		pods, err := d.Kubelet.Pods(ctx)
		if err == nil {
			v := &view{via: viaPodsAPI}
			for _, pod := range pods {
				if !request.Ended(pod) {
					v.pods = append(v.pods, activePod{pod, held[pod.UID]})
				}
			}
			return v, nil
		}
		// An older kubelet has no such API, and a new one refuses calls during its first pods.
		d.Log.Debug("Falling back to pod-resources", "error", err)
	}
	return d.lookByName(ctx, err == nil)
}

// lookByName joins the names that pod-resources lists to the API server's pods.
func (d *Deliverer) lookByName(ctx context.Context, haveCheckpoint bool) (*view, error) {
	listed, err := d.Kubelet.Resources(ctx)
	if err != nil {
		return nil, err
	}
	bound, err := d.Cluster.Pods(ctx)
	if err != nil {
		return nil, err
	}
	v := &view{bound: bound, via: viaResource}
	if !haveCheckpoint {
		d.ledger.learn(v.bound, listed)
	}
	heldBy := d.ledger.all()
	for _, pod := range v.bound {
		key := types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
		seen, ok := listed[key]
		held := heldBy[kubelet.UID(pod)]
		// GPUs under this name that are not this pod's belong to an earlier pod of the same name.
		if ok && (len(held) > 0 || len(seen) == 0) {
			v.pods = append(v.pods, activePod{pod, held})
			delete(listed, key)
		}
	}
	for key, held := range listed {
		pod := &corev1.Pod{}
		pod.Namespace, pod.Name = key.Namespace, key.Name
		v.strangers = append(v.strangers, activePod{pod, held})
	}
	return v, nil
}

// admitting returns the one pod whose next container needs size GPUs and has none.
func (v *view) admitting(size int, reused []string, share bool) (activePod, error) {
	var found []activePod
	for _, p := range v.pods {
		if share != (request.MemoryGiB(&p.Spec) > 0) {
			continue
		}
		if next := p.waiting(); len(next) > 0 && next[0].gpus == size && sets.New(p.held.All()...).HasAll(reused...) {
			found = append(found, p)
		}
	}
	// A pod that has started lacks GPUs only when it is ending or the kubelet has lost its
	// checkpoint, and a refused pod is briefly active again while it is deleted.
	for _, likely := range []func(activePod) bool{
		func(p activePod) bool { return p.Status.StartTime == nil && p.DeletionTimestamp == nil },
		func(p activePod) bool { return p.DeletionTimestamp == nil },
		func(p activePod) bool { return p.Status.StartTime == nil },
	} {
		if rest := slices.DeleteFunc(slices.Clone(found), func(p activePod) bool { return !likely(p) }); len(rest) > 0 {
			found = rest
		}
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		// The kubelet shows the error to one of them, and the others may be of other namespaces.
		return activePod{}, fmt.Errorf("%d pods all wait for %d GPUs", len(found), size)
	case len(v.strangers) > 0 && !share:
		return stranger(size), nil
	}
	return activePod{}, errors.New("none of the kubelet's pods waits for that many GPUs")
}

// stranger stands for a pod that the API server does not have. It can have no assignment, so it
// does not matter which one it is.
func stranger(gpus int) activePod {
	pod := &corev1.Pod{}
	pod.Namespace, pod.Name = "unknown", "unknown"
	limits := corev1.ResourceList{v1alpha1.ResourceGPU: *resource.NewQuantity(int64(gpus), resource.DecimalSI)}
	pod.Spec.Containers = []corev1.Container{{Name: "unknown", Resources: corev1.ResourceRequirements{Limits: limits}}}
	return activePod{Pod: pod}
}
