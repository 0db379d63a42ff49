package e2e

import (
	"fmt"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

func (c *cluster) tokenSecret() *v1.Secret {
	return &v1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: "ctr-master-token"}}
}

func TestTrainingJobOfVersion010GoesOnThroughTheUpgrade(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	job := c.jobWithMaster()
	c.create(job)
	c.waitTraining("ctr", v1alpha1.TrainingJobRunning)

	// That version gave a job a random token in a Secret that the job itself owns, and no more.
	c.do(control.Stop, control.Controller)
	secret := c.tokenSecret()
	c.delete(secret)
	secret.Labels, secret.Immutable, secret.StringData = map[string]string{v1alpha1.LabelJob: "ctr"}, new(true), map[string]string{"token": "RANDOM"}
	secret.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(job, v1alpha1.GroupVersion.WithKind("TrainingJob"))}
	c.create(secret)
	c.must(c.client.Status().Patch(c.ctx, job, client.RawPatch(types.MergePatchType, []byte(`{"status": {"tokenSecret": null}}`))))
	master, trainer := c.getPod("ctr-master"), c.getPod("ctr-trainer-0")
	c.must(c.tryMerge(master, `{"metadata": {"finalizers": null}}`))
	master.Spec.Containers[0].Env = slices.DeleteFunc(master.Spec.Containers[0].Env, func(v v1.EnvVar) bool { return v.ValueFrom == nil })
	m := c.runMaster(master)
	const declaration = `{"records": 4, "shardSize": 1}`
	m.call("PUT", "/v1/dataset", declaration)
	c.do(control.Start, control.Controller)

	// Its Secret is still its own when the Service and a trainer have to be made again.
	c.delete(&v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: "ctr"}})
	c.waitParts("pod/ctr-master", "pod/ctr-trainer-0", "service/ctr", "secret/ctr-master-token")
	if active := c.getPod(trainer.Name); active.UID != trainer.UID || active.DeletionTimestamp != nil || c.getPod(master.Name).UID != master.UID {
		t.Error("the upgrade replaced a pod")
	}
	c.delete(trainer)
	if token := c.environmentOf(c.waitSuccessor(trainer))["GANGLINE_MASTER_TOKEN"]; token != "RANDOM" {
		t.Errorf("a new trainer has the token %q", token)
	}
	m.work("finish")

	// Its next master answers the controller, which does not know that token.
	m.stop()
	c.delete(master)
	m = c.runNextMaster(m)
	m.call("PUT", "/v1/dataset", declaration)
	m.work("finish")
	c.finish(v1.PodSucceeded, c.getPod(trainer.Name))
	if got := c.waitTraining("ctr", v1alpha1.TrainingJobSucceeded).Progress; got == nil || got.Finished != 1 {
		t.Errorf("the progress is %+v", got)
	}
	m.stopInOrder()
	c.delete(job)
	c.waitParts()
}

func TestLostTokenComesBackAndAFullResourceQuotaDoesNotHideIt(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	c.create(c.jobWithMaster())
	c.waitTraining("ctr", v1alpha1.TrainingJobRunning)
	master, trainer := c.getPod("ctr-master"), c.getPod("ctr-trainer-0")
	token := c.environmentOf(trainer)["GANGLINE_MASTER_TOKEN"]

	// The master's container is to start again, and its kubelet does not find the Secret.
	c.delete(c.tokenSecret())
	master.Status.ContainerStatuses = []v1.ContainerStatus{{Name: "master", State: v1.ContainerState{
		Waiting: &v1.ContainerStateWaiting{Reason: "CreateContainerConfigError", Message: `secret "ctr-master-token" not found`},
	}}}
	c.must(c.client.Status().Update(c.ctx, master))
	c.waitParts("pod/ctr-master", "pod/ctr-trainer-0", "service/ctr", "secret/ctr-master-token")

	c.create(&v1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: "full"},
		Spec:       v1.ResourceQuotaSpec{Hard: v1.ResourceList{v1.ResourceSecrets: resource.MustParse("1")}},
	})
	c.eventually("the quota is full", func() error {
		return hasParts(fmt.Sprint(c.client.Create(c.ctx, c.tokenSecret(), client.DryRunAll)), "exceeded quota")
	})
	c.delete(trainer)
	if got := c.environmentOf(c.waitSuccessor(trainer))["GANGLINE_MASTER_TOKEN"]; got != token {
		t.Errorf("the token was %q, and is now %q", token, got)
	}
}
