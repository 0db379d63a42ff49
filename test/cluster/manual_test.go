package cluster

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const helmUpgrade = "helm upgrade gangline manifests/chart --namespace gangline-system --reuse-values "

func (a admin) install() {
	a.t.Helper()
	a.t.Log(a.run(a.block("README.md", "helm install")))
}

func (a admin) uninstall() {
	a.t.Helper()
	a.run(a.block("docs/admins/upgrade.md", "helm uninstall"))
}

func (a admin) waitRolledOut() {
	a.t.Helper()
	a.run(`kubectl rollout status --namespace gangline-system --timeout "$1" deployments,daemonsets`, waitLimit.String())
}

func TestFromInstallToUninstall(t *testing.T) {
	a := newAdmin(t)
	a.step("the README's install passes doctor at once", func(a admin) {
		a.install()
		a.waitNodes(v1alpha1.AgentModeManage, 8)
	})
	a.step("the README's job sees its planned GPUs", readmeJobRuns)
	a.step("a quota holds a job", quotaHoldsAJob)
	a.step("a TrainingJob reaches its master across nodes", trainersReachTheirMaster)
	a.step("a master that crashes is reported and can be given a user", crashingMasterIsCorrected)

	a.step("a node with CDI turned off gets no job", cdiTurnedOff)
	a.step("a container that starts without its GPUs takes its node out", runtimeIgnoresGPUs)

	a.step("a node that has lost its driver's library offers no GPU", libraryRemoved)
	a.step("a job on two nodes outlives a killed node", jobOutlivesANode)

	var running []v1.Pod
	a.step("a 2x4 job has exactly its planned devices", func(a admin) {
		a.run("kubectl apply -f manifests/examples/job.yaml")
		running = a.waitRunning("train", 2)
		a.checkUntouched(running)
	})
	a.step("shares run on one GPU", func(a admin) {
		a.run(`kubectl apply -f "$1"; sed 's/name: notebook/name: second/' "$1" | kubectl apply -f -
			kubectl label pods notebook second kind=share`, "manifests/examples/sharing/notebook.yaml")
		shares := a.waitPods("kind=share", 2, v1.PodRunning)
		for _, pod := range shares {
			a.checkDevices(pod, 1)
		}
		if !slices.Equal(plannedGPUs(shares[0]), plannedGPUs(shares[1])) {
			a.t.Errorf("the shares are on %v and %v", plannedGPUs(shares[0]), plannedGPUs(shares[1]))
		}
		running = append(running, shares...)
	})
	a.step("doctor notices a stuck rollout", func(a admin) {
		a.run(helmUpgrade + "--set image.tag=0.0.0-missing")
		a.waitPrints("kubectl gangline doctor", "FAILED   Scheduler   its rollout is stuck", "FAILED   Controller  its rollout is stuck",
			"FAILED   Agents      their rollout is stuck", "cannot pull registry.example.com/gangline:0.0.0-missing")
		a.run("helm rollback gangline --namespace gangline-system")
		a.waitRolledOut()
	})
	a.step("an upgrade loses nothing", func(a admin) {
		a.apply(job("waiting", 2, 8, v1alpha1.SchedulerName))
		a.run(`old=$(helm get values gangline --namespace gangline-system | awk '$1 == "repository:" {print $2}'):$(hack/ldflags.sh --version)
			docker tag "$old" "${old%:*}:next"; docker push "${old%:*}:next"`)
		a.run(strings.TrimSpace(a.block("docs/admins/upgrade.md", "helm upgrade")) + " --set image.tag=next")
		a.waitRolledOut()
		a.waitNodes(v1alpha1.AgentModeManage, 8)
		a.run("kubectl gangline doctor")
		a.checkUntouched(running)
		a.waitPods("job-name=waiting", 2, v1.PodPending)
		a.remove("waiting")

		after := a.startJob("after", 1, 4)
		for _, pod := range running {
			if slices.ContainsFunc(plannedGPUs(pod), func(uuid string) bool { return slices.Contains(plannedGPUs(after[0]), uuid) }) {
				a.t.Errorf("a new pod got %v, where %s has %v", plannedGPUs(after[0]), pod.Name, plannedGPUs(pod))
			}
		}
		a.remove("after")
	})
	a.step("an uninstall loses nothing", func(a admin) {
		a.uninstall()
		a.checkUntouched(running)
		a.waitPrints("kubectl gangline doctor", "Gangline is not installed")
		a.must(hasParts(a.run("kubectl get userquotas,userusages -o wide"), "research", "user-a"))
		a.run(`kubectl apply --dry-run=server -f - <<<"$1"`, job("plain", 1, 1, ""))
		a.remove("train")
		a.run("kubectl delete pods --now -l kind=share")
	})
}

func readmeJobRuns(a admin) {
	a.apply(a.block("README.md", "kind: Job"))
	for _, pod := range a.waitPods("job-name=train", 2, v1.PodSucceeded) {
		if got := sortedWords(a.run(`kubectl logs "$1"`, pod.Name)); len(got) != 4 || !slices.Equal(got, plannedGPUs(pod)) {
			a.t.Errorf("%s saw %v, and was planned on %v", pod.Name, got, plannedGPUs(pod))
		}
	}
	a.waitPrints("kubectl describe job train", "NVLink")
	a.remove("train")
}

func quotaHoldsAJob(a admin) {
	a.run("kubectl apply -f manifests/examples/quota.yaml; kubectl create rolebinding user-a --clusterrole edit --user user-a")
	submit := func(name string) {
		a.run(`kubectl apply --as user-a -f - <<<"$1"`, job(name, 2, 2, v1alpha1.SchedulerName))
	}
	submit("first")
	a.waitRunning("first", 2)
	submit("second")
	a.waitPrints("kubectl describe job second", "user-a", "quota")
	for _, pod := range a.waitPods("job-name=second", 2, v1.PodPending) {
		if pod.Spec.NodeName != "" {
			a.t.Errorf("%s is bound beyond its owner's quota", pod.Name)
		}
	}
	a.remove("first")
	a.waitRunning("second", 2)
	a.remove("second")
}

// trainingJob returns a job whose two trainers each take a whole node, and work through 20 tasks with
// the Python client.
func trainingJob(name, master string) string {
	return fmt.Sprintf(`
apiVersion: gangline.dev/v1alpha1
kind: TrainingJob
metadata: {name: %s}
spec:
  master: %s
  trainer:
    minReplicas: 2
    template:
      spec:
        volumes: [{name: client, configMap: {name: client}}]
        containers:
          - name: trainer
            image: %s
            resources: {limits: {nvidia.com/gpu: 8}}
            volumeMounts: [{name: client, mountPath: /work/gangline}]
            workingDir: /work
            command:
              - python3
              - -c
              - |
                import gangline, os
                master = gangline.Client()
                master.declare(records=200, shard_size=10)
                print("declared at", os.environ["GANGLINE_MASTER_URL"])
                for task in master.tasks():
                    task.finish()
`, name, master, trainerImage)
}

func (a admin) waitTrained(name string) {
	a.t.Helper()
	a.run(`kubectl wait --for=condition=Complete --timeout "$2" "trainingjob/$1"`, name, waitLimit.String())
	if progress := get[v1alpha1.TrainingJob](a, "trainingjob "+name).Status.Progress; progress == nil || progress.Finished != 20 {
		a.t.Errorf("its progress is %+v, want 20 tasks finished", progress)
	}
}

func trainersReachTheirMaster(a admin) {
	a.run("kubectl create configmap client --from-file python/src/gangline")
	a.apply(trainingJob("ctr", "{}"))
	a.waitTrained("ctr")
	trainers := a.waitPods("gangline.dev/job=ctr,gangline.dev/role=trainer", 2, v1.PodSucceeded)
	if trainers[0].Spec.NodeName == trainers[1].Spec.NodeName {
		a.t.Error("both trainers ran on one node")
	}
	for _, pod := range trainers {
		a.must(hasParts(a.run(`kubectl logs "$1"`, pod.Name), "declared at http://ctr-master.ctr:7400"))
	}
	a.run("kubectl delete trainingjob ctr")
}

// The volume is like many on NFS: one user owns it, and fsGroup does not change that.
func crashingMasterIsCorrected(a admin) {
	a.run(`for node in "$@"; do on "$node" install -d -o 1000 -m 700 /srv/state; done`, nodes...)
	a.apply(`
apiVersion: v1
kind: PersistentVolume
metadata: {name: state}
spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /srv/state}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: state}
spec: {volumeName: state, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
`)
	a.apply(trainingJob("kept", "{volumeClaimName: state}"))
	a.waitPrints("kubectl get trainingjob kept -o wide", "CrashLoop", "kept-master keeps crashing", "permission denied")
	a.apply(trainingJob("kept", "{volumeClaimName: state, securityContext: {runAsUser: 1000}}"))
	a.waitTrained("kept")
	a.run("kubectl delete trainingjob kept")
}
