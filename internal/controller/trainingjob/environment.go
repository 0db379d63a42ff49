package trainingjob

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/internal/master"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	// elasticRestarts is how often torchrun may restart its workers, which it does each time that a
	// peer leaves. Its default is 0.
	elasticRestarts = "100"
	// maxListed bounds the list of trainers. Every pod carries it, and Linux refuses to start a
	// program with a variable of 128 KiB.
	maxListed = 512
)

type variables []corev1.EnvVar

func (v *variables) set(name, value string) {
	*v = append(*v, corev1.EnvVar{Name: name, Value: value})
}

// addEnvironment puts the job's variables before a container's own, which may then refer to them.
// One that the container sets itself wins.
func (j *Job) addEnvironment(m member, c *corev1.Container) {
	var v variables
	v.set("GANGLINE_JOB", j.Name)
	v.set("GANGLINE_ROLE", m.role)
	v.set("GANGLINE_INDEX", strconv.Itoa(m.index))
	if j.Spec.Master != nil {
		v.set(master.EnvURL, "http://"+j.endpoint(theMaster))
		v = append(v, j.token())
	}
	if m.isTrainer() {
		j.torchVariables(&v, m, c)
	}
	j.paddleVariables(&v, m)
	v = slices.DeleteFunc(v, func(ours corev1.EnvVar) bool {
		return slices.ContainsFunc(c.Env, func(own corev1.EnvVar) bool { return own.Name == ours.Name })
	})
	c.Env = append(v, c.Env...)
}

func (j *Job) token() corev1.EnvVar {
	return corev1.EnvVar{Name: master.EnvToken, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
		LocalObjectReference: corev1.LocalObjectReference{Name: j.secretName()}, Key: tokenKey,
	}}}
}

// torchVariables are torchrun's flags, each of which it also reads from PET_<FLAG>.
func (j *Job) torchVariables(v *variables, m member, c *corev1.Container) {
	v.set("PET_NPROC_PER_NODE", strconv.Itoa(max(1, request.ContainerGPUs(c))))
	if j.elastic() {
		v.set("PET_NNODES", strconv.Itoa(j.minTrainers())+":"+strconv.Itoa(j.maxTrainers()))
		v.set("PET_RDZV_BACKEND", "c10d")
		v.set("PET_RDZV_ENDPOINT", j.endpoint(firstTrainer))
		v.set("PET_RDZV_ID", string(j.UID))
		// torchrun's own guess compares names in DNS, which may not have a new pod yet.
		v.set("PET_RDZV_CONF", "is_host="+strconv.FormatBool(m == firstTrainer))
		v.set("PET_LOCAL_ADDR", j.host(m))
		v.set("PET_MAX_RESTARTS", elasticRestarts)
		// In the shared store, restarted workers find the addresses of their dead predecessors.
		v.set("TORCH_DISABLE_SHARE_RDZV_TCP_STORE", "1")
		return
	}
	// The second of each pair is for a script that calls init_process_group without torchrun.
	for _, pair := range [][3]string{
		{"PET_NNODES", "WORLD_SIZE", strconv.Itoa(j.minTrainers())},
		{"PET_NODE_RANK", "RANK", strconv.Itoa(m.index)},
		{"PET_MASTER_ADDR", "MASTER_ADDR", j.host(firstTrainer)},
		{"PET_MASTER_PORT", "MASTER_PORT", j.port(m)},
	} {
		v.set(pair[0], pair[2])
		v.set(pair[1], pair[2])
	}
}

// paddleVariables are for fleet's PaddleCloudRoleMaker, and for paddle.distributed.launch.
func (j *Job) paddleVariables(v *variables, m member) {
	// Paddle finds its own place by comparing this with the names in the variables below.
	v.set("POD_IP", j.host(m))
	v.set("PADDLE_PORT", j.port(m))
	v.set("PADDLE_CURRENT_ENDPOINT", j.endpoint(m))
	v.set("PADDLE_TRAINERS_NUM", strconv.Itoa(j.minTrainers()))
	if j.maxTrainers() <= maxListed {
		// An extra trainer looks itself up by its id, so it must be in its own list.
		listed := j.minTrainers()
		if m.isTrainer() {
			listed = max(listed, m.index+1)
		}
		v.set("PADDLE_TRAINER_ENDPOINTS", j.endpoints(v1alpha1.RoleTrainer, listed))
	}
	if m.isTrainer() {
		v.set("TRAINING_ROLE", "TRAINER")
		v.set("PADDLE_TRAINER_ID", strconv.Itoa(m.index))
	} else {
		v.set("TRAINING_ROLE", "PSERVER")
	}
	if j.servers() > 0 {
		v.set("PADDLE_PSERVERS_IP_PORT_LIST", j.endpoints(v1alpha1.RoleParameterServer, j.servers()))
		return
	}
	v.set("PADDLE_MASTER", j.endpoint(firstTrainer))
	v.set("PADDLE_NNODES", strconv.Itoa(j.minTrainers()))
	v.set("PADDLE_JOB_ID", j.Name)
}

func (j *Job) port(m member) string {
	port := j.Spec.Trainer.Port
	switch m.role {
	case v1alpha1.RoleMaster:
		port = j.Spec.Master.Port
	case v1alpha1.RoleParameterServer:
		port = j.Spec.ParameterServer.Port
	}
	return strconv.Itoa(int(port))
}

func (j *Job) endpoint(m member) string { return j.host(m) + ":" + j.port(m) }

func (j *Job) endpoints(role string, count int) string {
	all := make([]string, count)
	for i := range all {
		all[i] = j.endpoint(member{role, i})
	}
	return strings.Join(all, ",")
}
