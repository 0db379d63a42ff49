package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

var errWatchEnded = errors.New("the watch of pods has ended")

// sighting is what the watch has shown of a pod, and when.
type sighting struct {
	pod, gang, node, uuids string
	gpus                   int
	// apart is true if the pod must not share a node with another of its gang.
	apart bool
	// told is true if the pod has a reason for waiting, or a node.
	told           bool
	deleted, ended bool
	at             time.Time
}

func see(pod *corev1.Pod, gone bool) sighting {
	gpus := pod.Spec.Containers[0].Resources.Limits[v1alpha1.ResourceGPU]
	return sighting{
		pod: pod.Name, gang: pod.Labels[gangLabel], node: pod.Spec.NodeName, uuids: pod.Annotations[v1alpha1.AnnotationGPUs], gpus: int(gpus.Value()),
		apart: pod.Spec.Affinity != nil && pod.Spec.Affinity.PodAntiAffinity != nil, told: len(pod.Status.Conditions) > 0,
		deleted: pod.DeletionTimestamp != nil, ended: gone || pod.Status.Phase == corev1.PodSucceeded, at: time.Now(),
	}
}

// watchPods shows each change from now on to the pods that have these fields.
func (p *plane) watchPods(ctx context.Context, fields string) (<-chan sighting, error) {
	client := p.kube.CoreV1().Pods(namespace)
	options := metav1.ListOptions{FieldSelector: fields}
	now, err := client.List(ctx, options)
	if err != nil {
		return nil, err
	}
	options.ResourceVersion = now.ResourceVersion
	// The buffer keeps the times true while nobody reads.
	seen := make(chan sighting, 1<<17)
	go func() {
		defer close(seen)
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
				select {
				case seen <- see(pod, event.Type == watch.Deleted):
				case <-ctx.Done():
				}
			}
		}
	}()
	return seen, nil
}

// ledger knows which pods hold which room. It checks each bind, so that no scheduler is fast by being wrong.
type ledger struct {
	// withGPUs is true if each pod must name GPUs of its own.
	withGPUs bool
	gpus     int
	bound    map[string]sighting
	inGang   map[string]int
	onNode   map[string]int
	// taken has the UUIDs of GPUs, and GANG@NODE for the pods that must be apart.
	taken map[string]bool
}

func newLedger(withGPUs bool) *ledger {
	return &ledger{withGPUs: withGPUs, bound: map[string]sighting{}, inGang: map[string]int{}, onNode: map[string]int{}, taken: map[string]bool{}}
}

// exclusive returns what no other pod may have at the same time.
func (s sighting) exclusive() []string {
	keys := strings.FieldsFunc(s.uuids, func(r rune) bool { return r == ',' })
	if s.apart {
		keys = append(keys, s.gang+"@"+s.node)
	}
	return keys
}

// note takes in a sighting, and reports whether it shows a new bind.
func (l *ledger) note(s sighting) (bool, error) {
	held, known := l.bound[s.pod]
	if known && s.ended {
		l.release(held)
	}
	if known || s.ended || s.node == "" {
		return false, nil
	}
	l.bound[s.pod] = s
	l.gpus += s.gpus
	l.inGang[s.gang]++
	l.onNode[s.node] += s.gpus
	if l.onNode[s.node] > nodeGPUs {
		return false, fmt.Errorf("%s was bound to %s, which is full", s.pod, s.node)
	}
	// A pod with a claim asks for none, and is checked by checkClaims.
	if l.withGPUs && s.gpus > 0 && strings.Count(s.uuids, "GPU-") != s.gpus {
		return false, fmt.Errorf("%s got %q, which is not %d GPUs", s.pod, s.uuids, s.gpus)
	}
	for _, key := range s.exclusive() {
		if l.taken[key] {
			return false, fmt.Errorf("%s got %s, which another pod has", s.pod, key)
		}
		l.taken[key] = true
	}
	return true, nil
}

func (l *ledger) release(s sighting) {
	delete(l.bound, s.pod)
	l.gpus -= s.gpus
	l.inGang[s.gang]--
	l.onNode[s.node] -= s.gpus
	for _, key := range s.exclusive() {
		delete(l.taken, key)
	}
}
