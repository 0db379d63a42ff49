package e2e

import (
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

func TestTrainingJobStartsAsOneGangAndCleansUpAfterItsTrainers(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	a := c.person("a")
	job := c.withEveryRole(c.trainingJob("ctr", 2, 8))
	job.Spec.Trainer.Template.Spec.Containers[0].Env = []v1.EnvVar{{Name: "MASTER_PORT", Value: "1234"}}
	a.create(job)

	// With room for one trainer, not even the master starts.
	c.waitPods("", 5, "made", func(*v1.Pod) bool { return true })
	c.waitTraining("ctr", v1alpha1.TrainingJobPending, "Queued", c.waitReason("", "gang "+c.ns+"/ctr", "8 GPUs"))
	c.addBareNode("hgx-h100")
	status := c.waitTraining("ctr", v1alpha1.TrainingJobRunning)
	if !meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionScheduled) || status.Trainers.Running != 2 {
		t.Errorf("the running job has the status %+v", status)
	}
	c.waitHolding(a.user(), 16)

	service, err := c.kube.CoreV1().Services(c.ns).Get(c.ctx, "ctr", metav1.GetOptions{})
	c.must(err)
	if service.Spec.ClusterIP != v1.ClusterIPNone || !service.Spec.PublishNotReadyAddresses || service.Spec.Selector[v1alpha1.LabelJob] != "ctr" {
		t.Errorf("the Service is %+v", service.Spec)
	}
	for name, role := range map[string]string{"ctr-master": "master", "ctr-ps-1": "parameter-server", "ctr-trainer-1": "trainer"} {
		pod := c.getPod(name)
		c.wantOwner(pod, a.user())
		if pod.Labels[v1alpha1.LabelJob] != "ctr" || pod.Labels[v1alpha1.LabelRole] != role || pod.Spec.Hostname != name || pod.Spec.Subdomain != "ctr" {
			t.Errorf("%s has the labels %v and the name %s.%s", name, pod.Labels, pod.Spec.Hostname, pod.Spec.Subdomain)
		}
	}
	const servers = "ctr-ps-0.ctr:7164,ctr-ps-1.ctr:7164"
	for name, want := range map[string]map[string]string{
		"ctr-trainer-1": {
			"PET_NNODES": "2", "PET_NODE_RANK": "1", "PET_NPROC_PER_NODE": "8", "PET_MASTER_ADDR": "ctr-trainer-0.ctr", "MASTER_PORT": "1234",
			"TRAINING_ROLE": "TRAINER", "PADDLE_TRAINER_ID": "1", "PADDLE_TRAINERS_NUM": "2", "PADDLE_PSERVERS_IP_PORT_LIST": servers,
			"GANGLINE_MASTER_URL": "http://ctr-master.ctr:7400", "GANGLINE_MASTER_TOKEN": c.environmentOf(c.getPod("ctr-master"))["GANGLINE_MASTER_TOKEN"],
		},
		"ctr-ps-1": {"TRAINING_ROLE": "PSERVER", "POD_IP": "ctr-ps-1.ctr", "PADDLE_PORT": "7164", "PADDLE_PSERVERS_IP_PORT_LIST": servers},
	} {
		env := c.environmentOf(c.getPod(name))
		for key, value := range want {
			if env[key] != value || value == "" {
				t.Errorf("%s has %s=%q, want %q", name, key, env[key], value)
			}
		}
	}

	// A server that is deleted comes back while one trainer still works.
	c.finish(v1.PodSucceeded, c.getPod("ctr-trainer-0"))
	server := c.getPod("ctr-ps-0")
	c.delete(server)
	c.waitSuccessor(server)

	c.finish(v1.PodSucceeded, c.getPod("ctr-trainer-1"))
	c.kubectl("wait", "--for=condition=Complete", "trainingjob/ctr", "--timeout=1m")
	c.waitTraining("ctr", v1alpha1.TrainingJobSucceeded, "2 trainers succeeded")
	c.waitParts("pod/ctr-trainer-0", "pod/ctr-trainer-1")
	c.waitHolding(a.user(), 0)

	c.must(a.tryMerge(job, `{"spec": {"ttlSecondsAfterFinished": 1}}`))
	c.waitDeleted(job)
	c.waitParts()
}

func TestTrainingJobIsCheckedAtSubmit(t *testing.T) {
	c := newCluster(t)
	a := c.person("a")
	const template = `{spec: {containers: [{name: main, image: x}]}}`
	try := func(name, spec string) error {
		_, err := a.tryApply(fmt.Sprintf(`{apiVersion: gangline.dev/v1alpha1, kind: TrainingJob, metadata: {name: %s}, spec: %s}`, name, spec))
		return err
	}
	trainer := func(template string) string { return `{trainer: {minReplicas: 2, template: ` + template + `}}` }
	c.refused(try("v1.2", trainer(template)), "host names")
	for spec, want := range map[string]string{
		`{trainer: {minReplicas: 0, template: ` + template + `}}`:                                    "minReplicas",
		`{trainer: {minReplicas: 3, maxReplicas: 2, template: ` + template + `}}`:                    "at least minReplicas",
		trainer(`{containers: []}`):                                                                  `spec.trainer.template: unknown field "containers"`,
		trainer(`{spec: {containers: main}}`):                                                        "containers",
		trainer(`{spec: {nodeName: n1, containers: [{}]}}`):                                          "nodeSelector",
		trainer(`{spec: {schedulerName: v, containers: [{}]}}`):                                      "leave it out",
		trainer(`{metadata: {annotations: {gangline.dev/nvlink: "yes"}}, spec: {containers: [{}]}}`): "required, preferred or any",
	} {
		c.refused(try("bad", spec), want)
	}
	c.must(try("good", `{master: {}, trainer: {minReplicas: 2, template: `+template+`}}`))
	c.refused(try("good", `{master: {}, trainer: {minReplicas: 3, template: `+template+`}}`), "cannot change")
	c.refused(try("good", trainer(template)), "cannot be added or removed")

	// The quota is held against all roles together, and not against the extra trainers.
	c.setQuota("small", `{users: [%q], perUser: {nvidia.com/gpu: 5}}`, a.user())
	job := c.withEveryRole(c.trainingJob("large", 2, 2))
	job.Spec.Trainer.MaxReplicas, job.Spec.ParameterServer.Template = 6, c.roleTemplate(1)
	c.eventually("the job is refused", func() error {
		return hasParts(fmt.Sprint(a.client.Create(c.ctx, job.DeepCopy(), client.DryRunAll)), "TrainingJob "+c.ns+"/large", "needs 6", "never fit")
	})
	job.Spec.ParameterServer.Replicas = 1
	a.create(job)
}

func TestWhoeverEditsTheMasterOwnsTheTrainingJob(t *testing.T) {
	c := newCluster(t)
	a, b := c.person("a"), c.person("b")
	job := c.withEveryRole(c.trainingJob("ctr", 1, 1))
	a.create(job)

	c.must(b.tryMerge(job, `{"spec": {"master": {"resources": {"limits": {"nvidia.com/gpu": 8}}}}}`))

	c.wantOwner(job, b.user())
}

func TestUnreadableTrainingJobStopsNoOther(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	// The webhook does not look at this namespace.
	unchecked := c.in("kube-system")
	unchecked.apply(`{apiVersion: gangline.dev/v1alpha1, kind: TrainingJob, metadata: {name: bad}, spec: {trainer: {minReplicas: 1, template: {spec: {containers: 7}}}}}`)
	c.eventually("the bad job says why", func() error {
		return hasParts(unchecked.kubectl("get", "tj", "bad", "-o", "wide"), "Pending", "InvalidSpec", "spec.trainer.template")
	})

	// A template that fits no node is put right in place.
	job := c.trainingJob("good", 2, 1, selecting("zone", "nowhere"))
	c.create(job)
	c.waitTraining("good", v1alpha1.TrainingJobPending, "Queued")
	c.must(c.tryMerge(job, `{"spec": {"trainer": {"template": {"spec": {"nodeSelector": null}}}}}`))
	c.waitTraining("good", v1alpha1.TrainingJobRunning)
}

func TestTrainingJobThatCannotBeMadeWholeLeavesNothingAndRetries(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	// These carry the job's labels, and are still not its own.
	labels := map[string]string{v1alpha1.LabelJob: "ctr", v1alpha1.LabelRole: "trainer"}
	service := &v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: "ctr", Labels: labels}, Spec: v1.ServiceSpec{ClusterIP: v1.ClusterIPNone}}
	secret := &v1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: "ctr-master-token", Labels: labels}}
	pod := c.pod("ctr-trainer-1", 0)
	pod.Labels = labels
	job := c.withEveryRole(c.trainingJob("ctr", 2, 1))
	c.create(service, secret, pod, job)

	left := []string{"service/ctr", "secret/ctr-master-token", "pod/ctr-trainer-1"}
	for i, kind := range []string{"Service", "Secret", "Pod"} {
		foreign := []client.Object{service, secret, pod}[i]
		c.waitTraining("ctr", v1alpha1.TrainingJobPending, "NameTaken", kind+" "+foreign.GetName()+" exists")
		c.waitParts(left[i:]...)
		c.must(c.client.Get(c.ctx, client.ObjectKeyFromObject(foreign), foreign))
		if len(foreign.GetOwnerReferences()) > 0 {
			t.Errorf("the %s was adopted", kind)
		}
		if foreign == pod {
			c.must(c.tryMerge(job, `{"spec": {"trainer": {"template": {"spec": {"serviceAccountName": "late"}}}}}`))
		}
		c.delete(foreign)
	}
	c.waitTraining("ctr", v1alpha1.TrainingJobPending, "CreateFailed", "ctr-trainer-0", `"late" not found`)
	c.waitParts()
	c.eventually("an event says why", func() error { return hasParts(c.eventsOf("ctr"), `"late" not found`) })
	c.create(&v1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: "late"}})
	c.waitTraining("ctr", v1alpha1.TrainingJobRunning)
}

func TestTrainingJobWaitsForItsNamesakeAndDeletingItRemovesEverything(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	old := c.trainingJob("ctr", 3, 1, terminateFor(time.Hour))
	c.create(old)
	pods := c.waitRunning("", 3)
	c.delete(old)
	job := c.withEveryRole(c.trainingJob("ctr", 1, 1))
	c.create(job)

	// The last to go has a name that the new job does not need.
	c.waitPods("", 3, "terminating", func(p *v1.Pod) bool { return p.DeletionTimestamp != nil })
	c.finish(v1.PodFailed, pods[:2]...)
	c.waitTraining("ctr", v1alpha1.TrainingJobPending, "WaitingForNamesake", "ctr-trainer-2")
	c.waitParts("pod/ctr-trainer-2")
	c.finish(v1.PodFailed, pods[2])
	if status := c.waitTraining("ctr", v1alpha1.TrainingJobRunning); len(status.Failures) > 0 {
		t.Errorf("it counted its namesake's pods: %+v", status.Failures)
	}
	c.delete(job)
	c.waitParts()
}

func TestTrainingJobSurvivesTheControllersDeathInMidCreation(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	// A webhook of the test's holds up the creation of trainer 5.
	var calls atomic.Int32
	var holds atomic.Bool
	release := make(chan struct{})
	gate := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		held := holds.Load()
		calls.Add(1)
		if held {
			select {
			case <-release:
			case <-t.Context().Done():
			}
		}
	}))
	t.Cleanup(gate.Close)
	c.create(&admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: c.ns}, Webhooks: []admissionv1.ValidatingWebhook{{
		Name: "gate.example.com", AdmissionReviewVersions: []string{"v1"}, TimeoutSeconds: new(int32(30)),
		SideEffects: new(admissionv1.SideEffectClassNone), FailurePolicy: new(admissionv1.Ignore),
		ClientConfig:   admissionv1.WebhookClientConfig{URL: &gate.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: gate.Certificate().Raw})},
		ObjectSelector: &metav1.LabelSelector{MatchLabels: map[string]string{v1alpha1.LabelIndex: "5"}},
		Rules: []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{admissionv1.Create},
			Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
		}},
	}}})
	called := func() error {
		if calls.Swap(0) == 0 {
			return errors.New("the gate has had no call")
		}
		return nil
	}
	c.eventually("the gate is in use", func() error {
		return errors.Join(c.client.Create(c.ctx, c.pod("probe", 0, labelled(v1alpha1.LabelIndex, "5")), client.DryRunAll), called())
	})
	holds.Store(true)
	c.create(c.withEveryRole(c.trainingJob("ctr", 20, 0)))
	c.eventually("trainer 5 is being made", called)
	c.do(control.Kill, control.Controller)
	close(release)

	before := c.podsOf("")
	if len(before) == 0 || len(before) >= 23 || slices.ContainsFunc(before, func(p *v1.Pod) bool { return p.Spec.NodeName != "" }) {
		t.Fatalf("%d of 23 pods exist, and none should have a node", len(before))
	}
	token := c.environmentOf(c.getPod("ctr-master"))["GANGLINE_MASTER_TOKEN"]
	c.do(control.Start, control.Controller)
	c.waitTraining("ctr", v1alpha1.TrainingJobRunning)
	c.waitRunning("", 23)
	if c.getPod(before[0].Name).UID != before[0].UID || c.environmentOf(c.getPod("ctr-trainer-19"))["GANGLINE_MASTER_TOKEN"] != token {
		t.Error("what had been made was made again")
	}
}

func TestFailedTrainersAreReplacedUntilTheirLimit(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	job := c.trainingJob("ctr", 3, 1)
	job.Spec.BackoffLimit = new(int32(1))
	c.create(job)
	pods := c.waitRunning("", 3)

	// The count outlasts the controller.
	c.finish(v1.PodFailed, pods[1])
	second := c.waitSuccessor(pods[1])
	c.do(control.Kill, control.Controller)
	c.finish(v1.PodFailed, second)
	c.do(control.Start, control.Controller)
	status := c.waitTrainingStatus("ctr", "has given a trainer up", func(s *v1alpha1.TrainingJobStatus) bool { return s.Trainers.Failed == 1 })
	if status.Phase != v1alpha1.TrainingJobRunning || status.Failures[0].Count != 2 {
		t.Errorf("with one of three failed for good, the status is %+v", status)
	}

	// The smaller gang still gets its replacements.
	c.finish(v1.PodFailed, pods[2])
	c.finish(v1.PodSucceeded, pods[0], c.waitSuccessor(pods[2]))
	c.waitTraining("ctr", v1alpha1.TrainingJobSucceeded, "2 trainers succeeded, and 1 failed for good")
	if c.getPod(second.Name).UID != second.UID {
		t.Error("the pod of the last failure was not kept")
	}
}

func TestTrainingJobFailsWithHalfItsTrainersAndKeepsTheirPods(t *testing.T) {
	c := newCluster(t)
	// It takes a real kubelet to stop a pod that is kept.
	c.addNode("hgx-h100")
	job := c.trainingJob("ctr", 2, 4)
	job.Spec.ParameterServer = &v1alpha1.ParameterServerSpec{Replicas: 1, Template: c.roleTemplate(0)}
	job.Spec.BackoffLimit = new(int32(0))
	c.create(job)
	c.waitRunning("", 3)

	// Only the replacement is made from the new template.
	c.must(c.tryMerge(job, fmt.Sprintf(`{"spec": {"trainer": {"template": {"metadata": {"annotations": {%q: "0s", %q: "3"}}}}}}`,
		control.AnnotationRunFor, control.AnnotationExitCode)))
	c.delete(c.getPod("ctr-trainer-1"))
	c.waitTraining("ctr", v1alpha1.TrainingJobFailed, "1 of 2 trainers failed for good", "ctr-trainer-1", "exit code 3")
	c.waitParts("pod/ctr-trainer-0", "pod/ctr-trainer-1")
	c.waitPhase("", 2, v1.PodFailed)
	c.create(c.pod("next", 8))
	c.waitRunning("next", 1)
}

func TestEvictionAndSuspensionAreNoFailure(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	a := c.person("a")
	job := c.withEveryRole(c.trainingJob("ctr", 2, 4))
	job.Spec.BackoffLimit = new(int32(0))
	a.create(job)
	c.waitRunning("", 5)

	// One trainer is evicted, and the other crashes for want of its peer.
	evicted, peer := c.getPod("ctr-trainer-0"), c.getPod("ctr-trainer-1")
	c.drainPods(evicted)
	c.finish(v1.PodFailed, peer)
	c.waitSuccessor(evicted)
	c.waitSuccessor(peer)

	c.must(c.tryMerge(job, `{"spec": {"suspend": true}}`))
	c.waitTraining("ctr", v1alpha1.TrainingJobPending, "Suspended")
	c.waitGone("")
	c.must(c.tryMerge(job, `{"spec": {"suspend": false}}`))
	status := c.waitTraining("ctr", v1alpha1.TrainingJobRunning)
	if len(status.Failures) > 0 || !meta.IsStatusConditionFalse(status.Conditions, v1alpha1.ConditionSuspended) {
		t.Errorf("the status is %+v", status)
	}
	c.wantOwner(c.getPod("ctr-trainer-0"), a.user())
}

func TestElasticTrainingJobGrowsAndDoesNotFlap(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	job := c.trainingJob("ctr", 2, 2)
	job.Spec.Trainer.MaxReplicas, job.Spec.Trainer.GrowDelaySeconds, job.Spec.BackoffLimit = 6, new(int32(3600)), new(int32(0))
	c.create(job)
	c.waitTrainers("ctr", 4, 2)
	if env := c.environmentOf(c.getPod("ctr-trainer-3")); env["PET_NNODES"] != "2:6" || env["PET_RDZV_ENDPOINT"] != "ctr-trainer-0.ctr:29500" {
		t.Errorf("an extra trainer has the environment %v", env)
	}

	// A needed trainer gets its own room back, ahead of the extras that wait.
	first := c.getPod("ctr-trainer-0")
	c.delete(first)
	c.waitSuccessor(first)
	c.waitTrainers("ctr", 4, 2)

	// After losing an extra, the job asks for no more until the delay has passed.
	c.drainPods(c.getPod("ctr-trainer-2"))
	c.waitTrainingStatus("ctr", "has no trainer waiting", func(s *v1alpha1.TrainingJobStatus) bool { return s.Trainers.Pending == 0 })
	c.must(c.tryMerge(job, `{"spec": {"trainer": {"growDelaySeconds": 1}}}`))
	if status := c.waitTrainers("ctr", 4, 2); len(status.Failures) > 0 || status.Phase != v1alpha1.TrainingJobRunning {
		t.Errorf("the status is %+v", status)
	}

	// When the work runs out, the job does not wait for trainers that never started.
	c.finish(v1.PodSucceeded, c.getPod("ctr-trainer-0"))
	c.eventually("the job succeeds", func() error {
		pods := slices.DeleteFunc(c.podsOf(""), func(p *v1.Pod) bool { return p.Status.Phase != v1.PodRunning })
		c.finish(v1.PodSucceeded, pods...)
		c.must(c.client.Get(c.ctx, client.ObjectKeyFromObject(job), job))
		return hasParts(string(job.Status.Phase), "Succeeded")
	})
	c.waitPhase("", 0, v1.PodPending)
}
