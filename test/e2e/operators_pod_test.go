package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"

	"gangline.dev/gangline/test/sandbox/control"
)

// runDeployment runs the operator's binary under test/operatorpod, with the arguments, environment,
// volumes and service account of its Deployment. It ends with the tests, or on stop.
func (c *cluster) runDeployment(op *operator, webhook *net.TCPListener) (stop func()) {
	c.t.Helper()
	var deployment appsv1.Deployment
	c.must(runtime.DefaultUnstructuredConverter.FromUnstructured(op.deployment.Object, &deployment))
	pod := &v1.Pod{ObjectMeta: deployment.ObjectMeta, Spec: deployment.Spec.Template.Spec}
	root, err := os.MkdirTemp(filepath.Join(c.dir, "state"), op.name)
	c.must(err)
	ctx, cancel := context.WithCancel(context.Background())
	c.mountAccount(pod, root)
	c.mountVolumes(ctx, pod, root)

	server, dashboard := strings.TrimPrefix(c.config.Host, "https://"), rayDashboard().Listener.Addr().String()
	args := append([]string{root, operatorPath(op.name, "manager"), server + "," + dashboard}, pod.Spec.Containers[0].Args...)
	cmd := exec.Command(operatorPath("bin", "operatorpod"), args...)
	host, port, _ := strings.Cut(server, ":")
	cmd.Env = []string{"KUBERNETES_SERVICE_HOST=" + host, "KUBERNETES_SERVICE_PORT=" + port, "HTTP_PROXY=http://" + dashboard}
	fields := map[string]string{"metadata.name": pod.Name, "metadata.namespace": pod.Namespace}
	for _, env := range pod.Spec.Containers[0].Env {
		if from := env.ValueFrom; from != nil && from.FieldRef != nil {
			env.Value = fields[from.FieldRef.FieldPath]
		}
		cmd.Env = append(cmd.Env, env.Name+"="+env.Value)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	log, err := os.OpenFile(filepath.Join(c.dir, control.LogsDir, op.name+".log"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	c.must(err)
	socket, err := webhook.File()
	c.must(err)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = log, log, []*os.File{socket}
	lifeline, err := cmd.StdinPipe()
	c.must(err)
	if err := cmd.Start(); err != nil {
		c.t.Fatalf("starting %s, which needs a system that lets users make user namespaces: %v", op.name, err)
	}
	c.must(log.Close())
	c.must(socket.Close())
	return func() {
		cancel()
		_, _ = lifeline.Close(), cmd.Wait() // Its log has the cause if it had failed before.
	}
}

func (c *cluster) mountAccount(pod *v1.Pod, root string) {
	c.t.Helper()
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(24 * 3600))}}
	token, err := c.kube.CoreV1().ServiceAccounts(pod.Namespace).CreateToken(c.ctx, pod.Spec.ServiceAccountName, request, metav1.CreateOptions{})
	c.must(err)
	c.must(writeFiles(filepath.Join(root, "var/run/secrets/kubernetes.io/serviceaccount"), map[string][]byte{
		"token": []byte(token.Status.Token), "ca.crt": c.config.CAData, "namespace": []byte(pod.Namespace),
	}))
}

// mountVolumes writes a pod's ConfigMaps at once, and each Secret when the operator has filled it.
func (c *cluster) mountVolumes(ctx context.Context, pod *v1.Pod, root string) {
	c.t.Helper()
	volumes := map[string]v1.Volume{}
	for _, volume := range pod.Spec.Volumes {
		volumes[volume.Name] = volume
	}
	for _, mount := range pod.Spec.Containers[0].VolumeMounts {
		volume, dir := volumes[mount.Name], filepath.Join(root, mount.MountPath)
		if mount.SubPath != "" {
			// The operators mount such a file under its own name.
			dir = filepath.Dir(dir)
		}
		files := map[string][]byte{}
		if volume.ConfigMap != nil {
			configMap, err := c.kube.CoreV1().ConfigMaps(pod.Namespace).Get(c.ctx, volume.ConfigMap.Name, metav1.GetOptions{})
			c.must(err)
			for name, text := range configMap.Data {
				files[name] = []byte(text)
			}
		}
		c.must(writeFiles(dir, files))
		if volume.Secret == nil {
			continue
		}
		go func() {
			// A failure shows as a webhook that never answers.
			_ = wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
				secret, err := c.kube.CoreV1().Secrets(pod.Namespace).Get(ctx, volume.Secret.SecretName, metav1.GetOptions{})
				if err != nil || len(secret.Data[v1.TLSCertKey]) == 0 {
					return false, nil
				}
				return true, writeFiles(dir, secret.Data)
			})
		}()
	}
}

// writeFiles writes a certificate last, and whole: operators take it as the sign that its key is there.
func writeFiles(dir string, files map[string][]byte) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	cert := filepath.Join(dir, v1.TLSCertKey)
	for name, data := range files {
		if name == v1.TLSCertKey {
			name += ".new"
		}
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			return err
		}
	}
	if files[v1.TLSCertKey] == nil {
		return nil
	}
	return os.Rename(cert+".new", cert)
}

// succeededRayJobs has the IDs of the jobs that rayDashboard reports as done.
var succeededRayJobs sync.Map

// rayDashboard stands in for every Ray head, since no container runs. KubeRay reaches it as its HTTP
// proxy, and hears that each application is running, and each job until a test says otherwise.
var rayDashboard = sync.OnceValue(func() *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := "{}"
		switch {
		case strings.HasPrefix(r.URL.Path, "/api/jobs/"):
			id, status := path.Base(r.URL.Path), "RUNNING"
			if _, done := succeededRayJobs.Load(id); done {
				status = "SUCCEEDED"
			}
			answer = fmt.Sprintf(`{"submission_id": %q, "status": %q}`, id, status)
		case strings.HasPrefix(r.URL.Path, "/api/serve/applications"):
			answer = `{"applications": {"app": {"status": "RUNNING"}}}`
		}
		_, _ = io.WriteString(w, answer) // KubeRay asks again.
	}))
})
