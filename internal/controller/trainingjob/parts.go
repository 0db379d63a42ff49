package trainingjob

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"gangline.dev/gangline/internal/master"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	// labelRevision sums up the template that a pod was made from.
	labelRevision = "gangline.dev/revision"
	stateFolder   = "/var/lib/gangline"
	// masterUser is the user of Gangline's image.
	masterUser int64 = 65532
)

func (j *Job) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: j.Namespace, Name: name, Labels: map[string]string{v1alpha1.LabelJob: j.Name},
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(j, Kind)},
	}
}

func (j *Job) service() *corev1.Service {
	return &corev1.Service{ObjectMeta: j.meta(j.Name), Spec: corev1.ServiceSpec{
		ClusterIP: corev1.ClusterIPNone, Selector: map[string]string{v1alpha1.LabelJob: j.Name},
		// Pods must find each other in order to become ready.
		PublishNotReadyAddresses: true,
	}}
}

// Templates returns the template of each role that has pods, as it is sent to Gangline.
func (j *Job) Templates() []corev1.PodTemplateSpec {
	all := []corev1.PodTemplateSpec{j.Spec.Trainer.Template}
	if j.Spec.Master != nil {
		all = append(all, *j.masterTemplate())
	}
	if j.servers() > 0 {
		all = append(all, j.Spec.ParameterServer.Template)
	}
	for i := range all {
		all[i].Spec.SchedulerName = v1alpha1.SchedulerName
	}
	return all
}

// template may return a part of the job itself.
func (j *Job) template(role string) *corev1.PodTemplateSpec {
	switch role {
	case v1alpha1.RoleMaster:
		return j.masterTemplate()
	case v1alpha1.RoleParameterServer:
		return &j.Spec.ParameterServer.Template
	}
	return &j.Spec.Trainer.Template
}

func (j *Job) revision(role string) string {
	text, _ := json.Marshal(j.template(role)) // Nothing in a template can fail to marshal.
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:5])
}

func (j *Job) pod(m member, s Settings, k key) *corev1.Pod {
	t := j.template(m.role).DeepCopy()
	pod := &corev1.Pod{ObjectMeta: j.meta(j.podName(m)), Spec: t.Spec}
	pod.Annotations = t.Annotations
	maps.Copy(pod.Labels, t.Labels)
	maps.Copy(pod.Labels, map[string]string{
		v1alpha1.LabelJob: j.Name, v1alpha1.LabelRole: m.role, v1alpha1.LabelIndex: strconv.Itoa(m.index), labelRevision: j.revision(m.role),
	})
	pod.Spec.SchedulerName, pod.Spec.Hostname, pod.Spec.Subdomain = v1alpha1.SchedulerName, pod.Name, j.Name
	if pod.Spec.HostNetwork && pod.Spec.DNSPolicy == "" {
		// The node's resolver does not know the other pods' names.
		pod.Spec.DNSPolicy = corev1.DNSClusterFirstWithHostNet
	}
	if m == theMaster {
		j.completeMaster(pod, s, k)
		return pod
	}
	// A trainer's failure must show in its pod to be counted. A server is best restarted in place.
	pod.Spec.RestartPolicy = corev1.RestartPolicyOnFailure
	if m.isTrainer() {
		pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			j.addEnvironment(m, &containers[i])
		}
	}
	return pod
}

// completeMaster adds to a master's pod what does not follow from the job's spec.
func (j *Job) completeMaster(pod *corev1.Pod, s Settings, k key) {
	c := &pod.Spec.Containers[0]
	// The job's status then tells why a master crashes.
	c.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	c.Image, c.ImagePullPolicy = s.masterImage, corev1.PullPolicy(s.masterPullPolicy)
	env := variables(c.Env)
	env.set(master.EnvKeeper, master.Fingerprint(k.keeperToken(j.UID)))
	master.SetSnapshot(j.Status.MasterSnapshot, env.set)
	c.Env = env
	if j.Spec.Master.VolumeClaimName == "" {
		pod.Finalizers = []string{v1alpha1.FinalizerSnapshot}
	}
}

// masterSecurity completes the security context that a job gives its master. One that names no user
// leaves that to the cluster or the image, as OpenShift demands.
func masterSecurity(given *corev1.PodSecurityContext) *corev1.PodSecurityContext {
	s := cmp.Or(given.DeepCopy(), &corev1.PodSecurityContext{RunAsUser: new(masterUser), FSGroup: new(masterUser)})
	s.RunAsNonRoot = cmp.Or(s.RunAsNonRoot, new(s.RunAsUser == nil || *s.RunAsUser != 0))
	s.FSGroupChangePolicy = cmp.Or(s.FSGroupChangePolicy, new(corev1.FSGroupChangeOnRootMismatch))
	s.SeccompProfile = cmp.Or(s.SeccompProfile, &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault})
	return s
}

// masterTemplate lacks what completeMaster adds. By default it passes the restricted Pod Security level.
func (j *Job) masterTemplate() *corev1.PodTemplateSpec {
	spec, trainer := j.Spec.Master, &j.Spec.Trainer.Template.Spec
	state := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
	if spec.VolumeClaimName != "" {
		state = corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: spec.VolumeClaimName}}
	}
	t := workload.MasterTemplate(spec, trainer)
	pod, c := &t.Spec, &t.Spec.Containers[0]
	pod.ImagePullSecrets, pod.SecurityContext = trainer.ImagePullSecrets, masterSecurity(spec.SecurityContext)
	pod.RestartPolicy, pod.AutomountServiceAccountToken = corev1.RestartPolicyAlways, new(false)
	pod.Volumes, c.VolumeMounts = []corev1.Volume{{Name: "state", VolumeSource: state}}, []corev1.VolumeMount{{Name: "state", MountPath: stateFolder}}
	c.Command, c.Env = []string{"gangline-master"}, []corev1.EnvVar{j.token()}
	if spec.VolumeClaimName == "" {
		// The kubelet copies this file to the pod's status, where it waits for a controller that is down.
		c.Env = append(c.Env, corev1.EnvVar{Name: master.EnvFinalFile, Value: corev1.TerminationMessagePathDefault})
	}
	// The UID keeps a later job on the same claim from taking this one's progress for its own.
	c.Args = []string{"--address=:" + j.port(theMaster), "--state=" + stateFolder + "/" + j.Name + "-" + string(j.UID) + ".db"}
	c.Ports = []corev1.ContainerPort{{Name: "master", ContainerPort: spec.Port}}
	c.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{
		HTTPGet: &corev1.HTTPGetAction{Path: "/healthz", Port: intstr.FromString("master")},
	}}
	c.SecurityContext = &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
		Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}
	return t
}
