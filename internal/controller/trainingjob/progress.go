package trainingjob

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/master"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	askEvery  = 5 * time.Second
	maxAnswer = 1 << 20
)

// masters goes to the pod's address and nowhere else: no proxy, and no redirect.
var masters = &http.Client{
	Timeout: 2 * time.Second, Transport: &http.Transport{IdleConnTimeout: 3 * askEvery},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// followProgress copies a master's progress to its job's status. It has workers of its own, so
// that masters out of reach hold up no job.
func (r *reconciler) followProgress(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	again := reconcile.Result{RequeueAfter: askEvery}
	job, err := r.cachedJob(req.NamespacedName)
	if job == nil || job.finished() || job.Spec.Master == nil {
		return reconcile.Result{}, err
	}
	var pod corev1.Pod
	if err := r.cache.Get(ctx, client.ObjectKey{Namespace: job.Namespace, Name: job.podName(theMaster)}, &pod); err != nil || !owns(job, &pod) {
		return again, client.IgnoreNotFound(err)
	}
	status := job.Status.DeepCopy()
	status.Progress = r.askMaster(ctx, job, &pod)
	if status.Progress != nil {
		if err := r.writeStatus(ctx, job, status); err != nil && !apierrors.IsConflict(err) {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
	}
	return again, nil
}

// askMaster returns nil if the master has nothing to say, or cannot be reached.
func (r *reconciler) askMaster(ctx context.Context, job *Job, pod *corev1.Pod) *v1alpha1.TrainingProgress {
	if !running(pod) || pod.Status.PodIP == "" {
		return nil
	}
	p, err := r.fetchProgress(ctx, job, pod.Status.PodIP)
	if err != nil {
		ctrl.LoggerFrom(ctx).V(2).Info("No progress from the master", "error", err)
		return nil
	}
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

func (r *reconciler) fetchProgress(ctx context.Context, job *Job, ip string) (p master.Progress, err error) {
	var secret corev1.Secret
	if err := r.live.Get(ctx, client.ObjectKey{Namespace: job.Namespace, Name: job.secretName()}, &secret); err != nil {
		return p, err
	}
	if !owns(job, &secret) {
		return p, fmt.Errorf("the Secret %s is not this job's", secret.Name)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+net.JoinHostPort(ip, job.port(theMaster))+"/v1/progress", nil)
	if err != nil {
		return p, err
	}
	req.Header.Set("Authorization", "Bearer "+string(secret.Data[tokenKey]))
	resp, err := masters.Do(req)
	if err != nil {
		return p, err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return p, fmt.Errorf("it answers %s", resp.Status)
	}
	err = json.NewDecoder(io.LimitReader(resp.Body, maxAnswer)).Decode(&p)
	return p, err
}
