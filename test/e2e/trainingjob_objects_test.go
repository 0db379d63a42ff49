package e2e

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// roleTemplate names no scheduler, as users' templates need not.
func (c *cluster) roleTemplate(gpus int, options ...podOption) v1.PodTemplateSpec {
	pod := c.pod("", gpus, options...)
	pod.Spec.SchedulerName, pod.Spec.RestartPolicy = "", ""
	return v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec}
}

func (c *cluster) trainingJob(name string, trainers int32, gpus int, options ...podOption) *v1alpha1.TrainingJob {
	return &v1alpha1.TrainingJob{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: name},
		Spec:       v1alpha1.TrainingJobSpec{Trainer: v1alpha1.TrainerSpec{MinReplicas: trainers, Template: c.roleTemplate(gpus, options...)}},
	}
}

// withEveryRole adds a master and two parameter servers.
func (c *cluster) withEveryRole(job *v1alpha1.TrainingJob) *v1alpha1.TrainingJob {
	job.Spec.Master = &v1alpha1.MasterSpec{}
	job.Spec.ParameterServer = &v1alpha1.ParameterServerSpec{Replicas: 2, Template: c.roleTemplate(0)}
	return job
}

func (c *cluster) waitTrainingStatus(name, what string, holds func(*v1alpha1.TrainingJobStatus) bool) *v1alpha1.TrainingJobStatus {
	c.t.Helper()
	var job v1alpha1.TrainingJob
	c.eventually(fmt.Sprintf("TrainingJob %s %s", name, what), func() error {
		job = v1alpha1.TrainingJob{}
		if err := c.client.Get(c.ctx, client.ObjectKey{Namespace: c.ns, Name: name}, &job); err != nil || holds(&job.Status) {
			return err
		}
		return fmt.Errorf("its status is %+v", job.Status)
	})
	return &job.Status
}

// waitTraining waits for a phase, with a reason and message that have all the parts.
func (c *cluster) waitTraining(name string, phase v1alpha1.TrainingJobPhase, parts ...string) *v1alpha1.TrainingJobStatus {
	c.t.Helper()
	return c.waitTrainingStatus(name, fmt.Sprint("is ", phase, parts), func(s *v1alpha1.TrainingJobStatus) bool {
		return s.Phase == phase && hasParts(s.Reason+": "+s.Message, parts...) == nil
	})
}

func (c *cluster) waitTrainers(name string, running, pending int32) *v1alpha1.TrainingJobStatus {
	c.t.Helper()
	return c.waitTrainingStatus(name, fmt.Sprintf("has %d trainers running and %d pending", running, pending), func(s *v1alpha1.TrainingJobStatus) bool {
		return s.Trainers.Running == running && s.Trainers.Pending == pending
	})
}

// waitParts waits until the namespace has exactly these, named like "pod/a", "service/a" or "secret/a".
func (c *cluster) waitParts(want ...string) {
	c.t.Helper()
	want = slices.Sorted(slices.Values(want))
	c.eventually(fmt.Sprint("the namespace holds only ", want), func() error {
		var got []string
		for _, kind := range []string{"Pod", "Service", "Secret"} {
			list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: kind + "List"}}
			c.must(c.client.List(c.ctx, list, client.InNamespace(c.ns)))
			for _, item := range list.Items {
				got = append(got, strings.ToLower(kind)+"/"+item.Name)
			}
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			return fmt.Errorf("it holds %v", got)
		}
		return nil
	})
}

// waitSuccessor waits until another pod of the same name runs.
func (c *cluster) waitSuccessor(old *v1.Pod) *v1.Pod {
	c.t.Helper()
	return c.waitPods(old.Name, 1, "running anew", func(p *v1.Pod) bool { return p.UID != old.UID && p.Status.Phase == v1.PodRunning })[0]
}

// drainPods evicts pods as kubectl drain does, which marks them as a preemption would.
func (c *cluster) drainPods(pods ...*v1.Pod) {
	c.t.Helper()
	c.must(inParallel(len(pods), func(i int) error {
		return c.kube.CoreV1().Pods(c.ns).EvictV1(c.ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: pods[i].Name}})
	}))
}

func (c *cluster) waitDeleted(object client.Object) {
	c.t.Helper()
	c.eventually(object.GetName()+" is deleted", func() error {
		if err := c.client.Get(c.ctx, client.ObjectKeyFromObject(object), object); !apierrors.IsNotFound(err) {
			return fmt.Errorf("reading it gives the error %v", err)
		}
		return nil
	})
}

// environmentOf returns what a kubelet would give a pod's first container.
func (c *cluster) environmentOf(pod *v1.Pod) map[string]string {
	c.t.Helper()
	env := map[string]string{}
	for _, v := range pod.Spec.Containers[0].Env {
		env[v.Name] = v.Value
		if v.ValueFrom != nil {
			secret, err := c.kube.CoreV1().Secrets(c.ns).Get(c.ctx, v.ValueFrom.SecretKeyRef.Name, metav1.GetOptions{})
			c.must(err)
			env[v.Name] = string(secret.Data[v.ValueFrom.SecretKeyRef.Key])
		}
	}
	return env
}
