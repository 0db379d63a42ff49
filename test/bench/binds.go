package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// bind is a pod that the watch has shown to have a node.
type bind struct {
	pod, gang, node, gpus string
	at                    time.Time
}

// binds follows a workload's pods as they get nodes. It checks what it sees, so that no scheduler
// is fast by being wrong.
type binds struct {
	workload
	seen chan bind
	// withGPUs is true if each pod must name GPUs of its own.
	withGPUs bool

	count  int
	last   time.Time
	gangs  map[string][]bind
	onNode map[string]int
	held   map[string]bool
}

func (p *plane) watchBinds(ctx context.Context, w workload, withGPUs bool) (*binds, error) {
	client := p.kube.CoreV1().Pods(namespace)
	options := metav1.ListOptions{FieldSelector: "spec.nodeName!="}
	none, err := client.List(ctx, options)
	if err != nil {
		return nil, err
	}
	options.ResourceVersion = none.ResourceVersion
	b := &binds{workload: w, seen: make(chan bind, w.pods()), withGPUs: withGPUs, gangs: map[string][]bind{}, onNode: map[string]int{}, held: map[string]bool{}}
	go func() {
		defer close(b.seen)
		// The API server drops a watch that falls behind in a burst. An informer would wait before the next.
		for {
			pods, err := client.Watch(ctx, options)
			if err != nil {
				return
			}
			for event := range pods.ResultChan() {
				pod, ok := event.Object.(*corev1.Pod)
				if !ok {
					return
				}
				options.ResourceVersion = pod.ResourceVersion
				if event.Type == watch.Added {
					b.seen <- bind{pod.Name, *pod.Spec.SchedulingGroup.PodGroupName, pod.Spec.NodeName, pod.Annotations[v1alpha1.AnnotationGPUs], time.Now()}
				}
			}
		}
	}()
	return b, nil
}

// until returns when this many pods have been bound in all, or patience has run out.
func (b *binds) until(count int, patience time.Duration) error {
	timeUp := time.After(patience)
	for b.count < count {
		select {
		case next, open := <-b.seen:
			if !open {
				return fmt.Errorf("the watch of pods ended after %d binds", b.count)
			}
			if err := b.add(next); err != nil {
				return err
			}
		case <-timeUp:
			return nil
		}
	}
	return nil
}

func (b *binds) add(next bind) error {
	b.count, b.last = b.count+1, next.at
	b.gangs[next.gang] = append(b.gangs[next.gang], next)
	b.onNode[next.node] += b.gpus
	if b.onNode[next.node] > nodeGPUs {
		return fmt.Errorf("%s was bound to %s, which is full", next.pod, next.node)
	}
	if !b.withGPUs {
		return nil
	}
	before := len(b.held)
	for uuid := range strings.SplitSeq(next.gpus, ",") {
		b.held[uuid] = true
	}
	if len(b.held) != before+b.gpus {
		return fmt.Errorf("%s got %q, which is not %d free GPUs", next.pod, next.gpus, b.gpus)
	}
	return nil
}

// release forgets a gang, and returns its pods.
func (b *binds) release(gang string) []bind {
	pods := b.gangs[gang]
	delete(b.gangs, gang)
	for _, pod := range pods {
		b.onNode[pod.node] -= b.gpus
		for uuid := range strings.SplitSeq(pod.gpus, ",") {
			delete(b.held, uuid)
		}
	}
	return pods
}

func (b *binds) halfPlaced() (gangs int) {
	for _, pods := range b.gangs {
		if len(pods) < b.members {
			gangs++
		}
	}
	return gangs
}
