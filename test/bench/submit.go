package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

var submitColumns = []column{{"Pods/s", "%.0f"}, {"Pods", "%.0f"}, {"Controller's CPU s", "%.1f"}, {"API server's CPU s", "%.1f"}}

// submit has users create Jobs, and Kubernetes' Job controller their pods. It returns the figures of submitColumns.
func (o options) submit(ctx context.Context, p *plane, w workload, name string) ([]float64, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	seen, err := p.watchPods(ctx, "")
	if err != nil {
		return nil, err
	}
	// Neither its rate limit nor its five workers may be what is measured.
	jobs, err := p.upstream("kube-controller-manager", "--kubeconfig=kubeconfig", "--secure-port=0", "--leader-elect=false",
		"--controllers=job-controller", "--use-service-account-credentials", "--kube-api-qps=-1", "--concurrent-job-syncs=32")
	if err != nil {
		return nil, err
	}
	defer jobs.kill()
	go func() {
		<-jobs.ended
		stop()
	}()
	// The pods of one more Job show that the Job controller has started.
	if _, err := w.submitJobs(ctx, p, seen, w.gangs, 1); err != nil {
		return nil, cmp.Or(jobs.failure(), err)
	}
	if err := p.awaitCalm(ctx); err != nil {
		return nil, err
	}
	profiled := o.profile(ctx, p.config, w.name+"-"+name+"-apiserver", o.profileFor)
	controller, server := p.controller.usage(), p.apiserver.usage()
	took, err := w.submitJobs(ctx, p, seen, 0, w.gangs)
	if err != nil {
		return nil, cmp.Or(jobs.failure(), err)
	}
	figures := []float64{float64(w.pods()) / took.Seconds(), float64(w.pods()), p.controller.usage().since(controller).cpu, p.apiserver.usage().since(server).cpu}
	if name == gangline {
		err = w.checkOwners(ctx, p)
	}
	return figures, cmp.Or(err, profiled())
}

// submitJobs returns the time from the first request until the watch shows the last pod.
func (w workload) submitJobs(ctx context.Context, p *plane, seen <-chan sighting, first, count int) (time.Duration, error) {
	began := time.Now()
	if err := each(ctx, count, func(ctx context.Context, i int) error {
		g := w.gang(first + i)
		return create(ctx, p.as(g.user).BatchV1().Jobs(namespace), &batchv1.Job{
			ObjectMeta: metav1.ObjectMeta{Name: g.name},
			Spec: batchv1.JobSpec{
				Parallelism: new(int32(g.members)), Completions: new(int32(g.members)), CompletionMode: new(batchv1.IndexedCompletion), Template: g.template(),
			},
		})
	}); err != nil {
		return 0, err
	}
	var last time.Time
	for made := 0; made < count*w.members; made++ {
		select {
		case pod, open := <-seen:
			if !open {
				return 0, errWatchEnded
			}
			last = pod.at
		case <-time.After(patience):
			return 0, errors.New("the Job controller has stopped making pods")
		}
	}
	return last.Sub(began), nil
}

// checkOwners passes if each Job has passed its submitter on to its pods.
func (w workload) checkOwners(ctx context.Context, p *plane) error {
	submitters := map[string]string{}
	for i := range w.gangs + 1 {
		submitters[w.gang(i).name] = w.gang(i).user
	}
	pods, err := p.kube.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, pod := range pods.Items {
		if got, want := pod.Annotations[v1alpha1.AnnotationOwner], submitters[pod.Labels[gangLabel]]; got != want {
			return fmt.Errorf("%s has the owner %q, and not %s", pod.Name, got, want)
		}
	}
	return nil
}
