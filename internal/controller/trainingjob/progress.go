package trainingjob

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/master"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	// A master is asked every askEvery, and that much later again for each bytesPerAsk of its snapshot.
	// This bounds what one job writes to the API server.
	askEvery    = 5 * time.Second
	bytesPerAsk = 64 << 10
	maxAnswer   = master.MaxSnapshot + 256<<10
)

// masters goes to the pod's address and nowhere else: no proxy, and no redirect. A master with
// little CPU takes seconds over the snapshot of a large data set.
var masters = &http.Client{
	Timeout:       6 * time.Second,
	Transport:     &http.Transport{DialContext: (&net.Dialer{Timeout: 2 * time.Second}).DialContext, IdleConnTimeout: 3 * askEvery},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// followProgress copies a master's progress and snapshot to its job's status. It has workers of its
// own, so that masters out of reach hold up no job.
func (r *reconciler) followProgress(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	job, err := r.cachedJob(req.NamespacedName)
	if job == nil || job.finished() || job.Spec.Master == nil {
		return reconcile.Result{}, err
	}
	var pod corev1.Pod
	if err := r.cache.Get(ctx, client.ObjectKey{Namespace: job.Namespace, Name: job.podName(theMaster)}, &pod); err != nil || !owns(job, &pod) {
		return reconcile.Result{RequeueAfter: askEvery}, client.IgnoreNotFound(err)
	}
	switch err := r.collect(ctx, job, &pod); {
	case apierrors.IsConflict(err):
		return reconcile.Result{RequeueAfter: time.Second}, nil
	case err != nil:
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	return reconcile.Result{RequeueAfter: askEvery * time.Duration(1+len(job.Status.MasterSnapshot)/bytesPerAsk)}, nil
}

// collect stores what a master says, and lets one that is stopping go. The job was read before the
// master is asked, so an older snapshot meets a conflict and never replaces a newer one. A nil job
// has no use for the answer.
func (r *reconciler) collect(ctx context.Context, job *Job, pod *corev1.Pod) error {
	state := r.askMaster(ctx, pod)
	if state == nil {
		return nil
	}
	if job != nil {
		status := job.Status.DeepCopy()
		status.Progress, status.MasterSnapshot = progressOf(state.Progress), state.Snapshot
		if err := r.writeStatus(ctx, job, status); err != nil {
			return err
		}
	}
	if state.Final {
		// A master that misses this stops a little later.
		_ = r.callMaster(ctx, pod, http.MethodPost, "/v1/state/stored", &struct{}{})
	}
	return nil
}

// askMaster returns nil if the master has nothing to say, or cannot be reached.
func (r *reconciler) askMaster(ctx context.Context, pod *corev1.Pod) *master.State {
	if pod == nil || pod.Status.Phase != corev1.PodRunning || pod.Status.PodIP == "" {
		return nil
	}
	var state master.State
	err := r.callMaster(ctx, pod, http.MethodGet, "/v1/state", &state)
	if err == nil && master.FindSnapshot(state.Snapshot) != state.Snapshot {
		err = errors.New("its snapshot is damaged")
	}
	if err != nil {
		ctrl.LoggerFrom(ctx).V(2).Info("No progress from the master", "error", err)
		return nil
	}
	return &state
}

func progressOf(p master.Progress) *v1alpha1.TrainingProgress {
	progress := &v1alpha1.TrainingProgress{
		Summary: explain.DataProgress(p.Epoch, p.Epochs, int64(p.Tasks), p.TotalFinished, p.TotalSetAside),
		Epoch:   int32(p.Epoch), Epochs: int32(p.Epochs), TasksPerEpoch: int32(p.Tasks), Finished: p.TotalFinished, SetAside: p.TotalSetAside,
	}
	if n := len(p.RecentlySetAside); n > 0 {
		s := p.RecentlySetAside[n-1]
		progress.LastSetAside = explain.SetAside(s.Task, s.Epoch, s.Start, s.End, s.FirstFile, s.Error)
	}
	return progress
}

// callMaster goes by the pod alone, whose job may have been deleted.
func (r *reconciler) callMaster(ctx context.Context, pod *corev1.Pod, method, path string, answer any) error {
	owner := metav1.GetControllerOfNoCopy(pod)
	i := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == masterContainer && len(c.Ports) > 0 })
	if owner == nil || i < 0 {
		return errors.New("the pod is not that of a job's master")
	}
	k, err := r.keys.get(ctx)
	if err != nil {
		return err
	}
	address := net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(int(pod.Spec.Containers[i].Ports[0].ContainerPort)))
	req, err := http.NewRequestWithContext(ctx, method, "http://"+address+path, nil)
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+k.keeperToken(owner.UID))
	resp, err := masters.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("it answers %s", resp.Status)
	}
	return json.NewDecoder(io.LimitReader(resp.Body, maxAnswer)).Decode(answer)
}
