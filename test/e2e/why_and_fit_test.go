package e2e

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

func TestWhyAndFitDoNotGuessAtNodesThatAUserCannotSee(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("dgx1-v100", nodeNamed("v100"), nodeLabel("model", "v100"))
	c.addBareNode("hgx-h100", nodeNamed("h100"), nodeLabel("model", "h100"))
	other := c.in(c.newNamespace())
	other.asEditor("user-b").create(other.job("on-v100", 1, 2, selecting("model", "v100")), other.job("on-h100", 1, 6, selecting("model", "h100")))
	other.waitRunning("on-v100", 1)
	obstacle := view.Unnamed(other.waitRunning("on-h100", 1)[0].OwnerReferences[0].UID)
	user := c.asLocalEditor("ann")
	user.create(c.job("bert", 1, 8, selecting("model", "h100")), c.job("lost", 1, 2, selecting("model", "a100")))

	out := user.pluginSays("why bert", "if these ended: GANG OWNER SIZE AGE ENDS ON "+obstacle, "This would start now: 1 pod x 2 GPUs on h100")
	c.must(lacksNames(out, "v100"))
	out = user.pluginSays("why lost", "No eligible node", "model=a100", "No smaller or less demanding form")
	c.must(lacksNames(out, "This would start now", "In its way"))

	picky := c.jobFile("picky", 1, 2, selecting("model", "a100"))
	user.pluginSays("fit -f "+picky, "the answer is unknown", "which nodes its node selector")
	user.pluginSays("fit -o json -f "+picky, `"fits": false, "verdict": "Unknown"`)
	c.pluginSays("fit -f "+picky, "would not start now.", "No eligible node")
	user.pluginSays("fit -f "+c.jobFile("large", 2, 8, selecting("model", "h100")), "would not start now, even in the best case")
}

func TestFitUsesTheRestOfAPartlyReservedNode(t *testing.T) {
	c := newCluster(t)
	c.configure(control.Scheduler, "reserveAfter: 5m", "reserveAfter: 0s")
	c.addBareNode("hgx-h100", nodeNamed("half"))
	c.addBareNode("hgx-h100", nodeNamed("full"))
	other := c.in(c.newNamespace())
	other.create(other.job("small", 1, 1, selecting(v1.LabelHostname, "half")), other.job("large", 1, 8, selecting(v1.LabelHostname, "full")))
	other.waitRunning("", 2)
	other.create(other.job("first", 2, 5))
	other.waitReason("first", "It has reserved")
	user := c.asLocalEditor("ann")

	user.pluginSays("fit -f "+c.jobFile("three", 1, 3), "would not start now", "reserved for a gang of another namespace", "1 pod x 2 GPUs on half")
	file := c.jobFile("two", 1, 2)
	out := user.pluginSays("fit -f "+file, "would start now")
	user.kubectl("create", "-f", file)
	gpus := view.SetOf(c.assignedGPUs(c.waitRunning("two", 1)[0]))
	c.must(hasParts(oneLine(out), "half "+gpus.String()))
}

func TestFitRefusesWhatTheAPIServerWould(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	user := c.asPodLister("reader")
	const job = `{apiVersion: batch/v1, kind: Job, metadata: {name: bert}, spec: {parallelism: 2, template: {metadata: {}, spec: {
 schedulerName: gangline, restartPolicy: Never, containers: [{name: main, image: any, resources: {limits: {nvidia.com/gpu: 2}}}]}}}}`
	changed := func(old, new string) string { return "---\n" + strings.Replace(job, old, new, 1) }
	fit := func(text string) (string, error) {
		return c.run(text, "kubectl-gangline", user.clientFlags([]string{"fit", "-f", "-"})...)
	}
	for text, want := range map[string]string{
		changed("parallelism: 2", `parallelism: "2"`):                                   `spec.parallelism is "2"`,
		changed("parallelism", "paralelism"):                                            "spec.paralelism is not a field",
		changed("limits", "limit"):                                                      "resources.limit is not a field",
		changed("parallelism: 2", `suspend: "true"`):                                    "spec.suspend must be true or false",
		changed("metadata: {}", "metadata: {annotations: {gangline.dev/gang-size: 1}}"): "gangline.dev/gang-size must be text",
		changed("{name: bert}", "{}"):                                                   "no metadata.name",
		changed("kind: Job", "kind: JOB"):                                               `found "JOB" of "batch/v1"`,
		changed("gpu: 2", "gpu: 0.5"):                                                   "nvidia.com/gpu is 0.5",
	} {
		_, err := fit(text)
		c.refused(err, want)
		if _, err := c.tryApply(text); err == nil {
			t.Errorf("the API server accepts %s", text)
		}
	}
	_, err := fit(changed("gpu: 2", fmt.Sprint("gpu: ", int64(1)<<62)))
	c.refused(err, "the limit for one pod")
	for text, want := range map[string]string{
		changed("image: any", "image: any, env: [{name: A}, {name: A}], ports: [{containerPort: 80}]"): "(2 pods x 2 GPUs) would start now",
		changed("parallelism: 2", "suspend: true"):                                                     "while spec.suspend is true",
		changed("restartPolicy", "schedulingGates: [{name: later}], restartPolicy"):                    "schedulingGates",
		changed("batch/v1", "batch/v2"):                                                                "no kind Job in batch/v2",
	} {
		c.eventually("fit answers", func() error {
			out, err := fit(text)
			return cmp.Or(err, hasParts(oneLine(out), want))
		})
	}
}

func TestFitAsksTheAPIServerAndWhyExplainsAJobWithoutPods(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	user := c.asLocalEditor("ann")
	const job = `{apiVersion: batch/v1, kind: Job, metadata: {name: bert}, spec: {parallelism: 2, template: {metadata: {}, spec: {
 schedulerName: gangline, restartPolicy: Never, containers: [{name: main, image: any, resources: {limits: {nvidia.com/gpu: 2}}}]}}}}`
	changed := func(pairs ...string) string { return "---\n" + strings.NewReplacer(pairs...).Replace(job) }
	fitSays := func(who *cluster, text string, parts ...string) {
		t.Helper()
		c.eventually("fit answers", func() error {
			out, err := c.run(text, "kubectl-gangline", who.clientFlags([]string{"fit", "-f", "-"})...)
			return cmp.Or(err, hasParts(oneLine(out), parts...))
		})
	}
	const refused, typo = "would be refused.", "priorityClassName: hihg, restartPolicy"
	fitSays(user, changed("limits", "requests"), refused, "Limit must be set")
	fitSays(user, changed("restartPolicy: Never,", ""), refused, "restartPolicy")
	fitSays(user, changed("bert", "My_Job"), refused, "RFC 1123")
	fitSays(user, changed("bert", "bert, annotations: {gangline.dev/nvlink: any}"), "would start now", "Warning: Gangline's annotations have no effect on the Job itself")
	fitSays(user, changed("metadata: {}", `metadata: {annotations: {gangline.dev/gang-size: "1"}}`), "Its pods need not start together.")
	fitSays(user, changed("restartPolicy", typo), "the answer is unknown", `whether there is a PriorityClass "hihg"`)
	fitSays(c, changed("restartPolicy", typo), refused, `no PriorityClass "hihg"`)
	fitSays(c, changed("bert", "bert, namespace: later")+"\n---\n{apiVersion: v1, kind: Namespace, metadata: {name: later}}", "would start now", "it needs another object of the file")
	fitSays(c.asPodLister("reader"), changed("bert", "My_Job"), "Not checked: - whether the API server and your quota accept Job My_Job (you may not create it)")

	c.gangline("quota", "set", "strict", "--gpus", "4", "--when-exceeded", "Reject", "--users", "ann")
	fitSays(user, changed("gpu: 2", "gpu: 4"), refused, "can never fit")
	// This would fail if a dry run had made the Job, or had been charged.
	user.create(c.job("bert", 2, 2))
	c.waitRunning("bert", 2)
	fitSays(user, changed("bert", "next"), refused, "whenExceeded: Reject")
	fitSays(user, changed(), "would not start now", "it exists")

	c.apply(changed("bert", "held", "parallelism: 2", "suspend: true"))
	user.pluginSays("why held", "Job "+c.ns+"/held has no pods", "while spec.suspend is true")
	c.apply(changed("bert", "typo", "restartPolicy", typo))
	user.pluginSays("why job/typo", "has no pods", "no PriorityClass with name hihg")
}

func TestKeptPlacesAreMarked(t *testing.T) {
	c := newCluster(t)
	node := c.addNode("hgx-h100")
	user := c.asLocalEditor("ann")
	c.gangline("quota", "set", "small", "--gpus", "8", "--users", "ann")
	user.create(c.job("train", 2, 4))
	c.waitRunning("train", 2)
	c.inject(control.Fault{Node: node, Kind: "xid", GPU: 1, XID: 48})

	user.pluginSays("why train", "None of its pods runs. Places are kept for", "This would start now:", "2 pods x 3 GPUs")
	user.pluginSays("queue --running", "no pod runs, places kept", "0 running, 1 with only kept places")
	user.pluginSays("nodes", "kept for "+c.ns+"/train", " kept, 1 unavailable")
}

func TestWhyTellsTheStoryOfAJobThatHasEnded(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	user, other := c.asLocalEditor("ann"), c.in(c.newNamespace())
	job := c.job("bert", 1, 8)
	user.create(job)
	first := c.waitRunning("bert", 1)
	c.waitStory("bert", "Running: Started")
	other.create(other.job(private+"urgent", 1, 8, c.urgent()))
	other.finish(v1.PodSucceeded, other.waitRunning(private+"urgent", 1)...)
	second := c.waitNewPods("bert", 1, first)
	const stop = "ago) Stopped: Preempted Preempted for a gang of another namespace"
	user.pluginSays("why bert", "does not wait", "History: 2 starts, 1 stop", stop)

	c.finish(v1.PodSucceeded, second...)

	out := user.pluginSays("why bert", "Job "+c.ns+"/bert (1 pod, 8 GPUs, owner ann) succeeded on", "2 starts, 1 stop and", "GPU-hours", stop)
	c.must(lacksNames(out, private, other.ns))
	user.pluginSays("why pod/"+second[0].Name, "succeeded on", stop)
	c.asPodLister("reader").pluginSays("why bert", "waits for nothing", "no record that you may read")
	record := c.recordsOf("bert")[0].Name
	user.kubectl("delete", "job", "bert")
	c.waitGone("bert")
	user.pluginSays("why job/bert -o json", `"phase": "Succeeded"`, `"stops": 1`, `"preempted": {`)
	c.pluginSays("why bert", "Preempted for gang "+other.ns+"/"+private+"urgent")

	user.create(c.job("bert", 1, 1))
	c.must(lacksNames(user.pluginSays("why bert", "does not wait"), "Preempted"))
	user.pluginSays("why "+record, "succeeded on", stop)
}

func TestWhySpeaksOfAWholeSweep(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	user := c.asLocalEditor("ann")
	user.create(c.job("sweep", 7, 4, annotated(v1alpha1.AnnotationGangSize, "1")))

	user.pluginSays("why sweep", "7 pods that each start alone: 2 running and 5 waiting. The first that waits is number 1 in line.", "Waiting for GPUs")
}

func TestWhyMarksADegradedGangForAUserWithoutRecords(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(2, "hgx-h100")
	c.create(c.job("train", 2, 8))
	c.setReachable(false, c.waitRunning("train", 2)[1].Spec.NodeName)

	c.asPodLister("reader").pluginSays("why train", "is degraded")
}

func TestWhyAndFitSayFirstThatTheSchedulerIsDown(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	c.create(c.job("bert", 1, 1))
	c.pluginSays("why bert", "does not wait: it was placed")

	c.do(control.Kill, control.Scheduler)
	// This saves waiting until the scheduler's last report expires.
	c.kubectl("patch", "gangqueue", v1alpha1.GangQueueName, "--type=merge", "-p", `{"status": {"expires": "2020-01-01T00:00:00Z"}}`)

	for _, command := range []string{"why bert", "fit -f " + c.jobFile("next", 1, 1)} {
		if out := c.pluginSays(command, "seems to be down"); !strings.HasPrefix(out, "The scheduler last reported") || strings.Contains(out, "would start now") {
			t.Errorf("%s says:\n%s", command, out)
		}
	}
}
