package sandbox

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/keyutil"

	"gangline.dev/gangline/test/sandbox/control"
	"gangline.dev/gangline/test/sandbox/controlplane"
)

const etcd = "etcd"

// controllers are those that jobs need. The rest would only cost time.
var controllers = []string{
	"job-controller", "cronjob-controller", "deployment-controller", "replicaset-controller", "statefulset-controller",
	"garbage-collector-controller", "pod-garbage-collector-controller", "ttl-after-finished-controller",
	"namespace-controller", "serviceaccount-controller", "root-ca-certificate-publisher-controller",
	"disruption-controller", "node-lifecycle-controller", "taint-eviction-controller", "resourcequota-controller",
	"persistentvolume-binder-controller", "persistentvolume-protection-controller", "ephemeral-volume-controller",
	"persistentvolumeclaim-protection-controller", "clusterrole-aggregation-controller", "serviceaccount-token-controller",
	"resourceclaim-controller", "device-taint-eviction-controller",
}

// upstream registers one of this binary's hidden commands, to run in the state directory.
func (s *sandbox) upstream(name, command string, ready func(context.Context) error, args ...string) *process {
	return s.register(&process{name: name, ready: ready, command: func(context.Context) (*exec.Cmd, error) {
		program, err := s.program(command)
		if err != nil {
			return nil, err
		}
		return s.child(s.path(stateDir), program[0], append(program[1:], args...)...), nil
	}})
}

func (s *sandbox) startAPIServer(ctx context.Context) error {
	port, err := s.reservePort()
	if err != nil {
		return err
	}
	s.server = "https://" + address(port)
	if err := s.writeKeys(); err != nil {
		return err
	}
	if err := s.connect(); err != nil {
		return err
	}
	store := s.upstream(etcd, runEtcd, func(ctx context.Context) error { return listening(ctx, s.path(stateDir, "etcd.sock")) })
	if err := store.start(ctx); err != nil {
		return err
	}
	ready := func(ctx context.Context) error {
		return s.kube.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	}
	return s.upstream(control.APIServer, runAPIServer, ready,
		"--etcd-servers="+controlplane.EtcdURL,
		"--bind-address="+loopback, "--advertise-address="+loopback, "--secure-port="+strconv.Itoa(port),
		"--cert-dir=.", "--tls-cert-file=apiserver.crt", "--tls-private-key-file=apiserver.key", "--client-ca-file=ca.crt",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key",
		"--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction", "--allow-privileged",
		"--service-cluster-ip-range=10.96.0.0/16", "--endpoint-reconciler-type=none",
		// No node has such an address, so kubectl logs never reaches a real kubelet on this machine.
		"--kubelet-preferred-address-types=ExternalDNS",
		"--enable-priority-and-fairness=false", "--max-requests-inflight=0", "--max-mutating-requests-inflight=0",
		"--shutdown-send-retry-after", "--profiling=false",
	).start(ctx)
}

func (s *sandbox) writeKeys() (err error) {
	s.ca, err = newAuthority()
	if err != nil {
		return err
	}
	cert, key, err := s.ca.issue(x509.ExtKeyUsageServerAuth, "kube-apiserver")
	if err != nil {
		return err
	}
	accounts, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	for name, data := range map[string][]byte{"ca.crt": s.ca.pem, "apiserver.crt": cert, "apiserver.key": key, "accounts.key": accounts} {
		if err := os.WriteFile(s.path(stateDir, name), data, 0o600); err != nil {
			return err
		}
	}
	return errors.Join(
		s.writeUserKubeconfig(s.path(control.KubeconfigFile), "admin", "system:masters"),
		s.writeUserKubeconfig(s.path(stateDir, "controllers.kubeconfig"), "system:kube-controller-manager"),
		s.writeUserKubeconfig(s.path(stateDir, "default-scheduler.kubeconfig"), "system:kube-scheduler"),
	)
}

func (s *sandbox) connect() error {
	config, err := clientcmd.BuildConfigFromFlags("", s.path(control.KubeconfigFile))
	if err != nil {
		return err
	}
	config.QPS = -1
	s.kube, err = kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	s.dynamic, err = dynamic.NewForConfig(config)
	return err
}

func (s *sandbox) startControllers(ctx context.Context) error {
	return s.upstream(control.ControllerManager, runControllers, s.controllersWork,
		"--kubeconfig=controllers.kubeconfig", "--root-ca-file=ca.crt", "--secure-port=0", "--leader-elect=false",
		"--service-account-private-key-file=accounts.key",
		// Gangline's webhook trusts controllers by the names of their service accounts.
		"--use-service-account-credentials", "--controllers="+strings.Join(controllers, ","),
		"--kube-api-qps=2000", "--kube-api-burst=4000", "--flex-volume-plugin-dir=volume-plugins",
	).start(ctx)
}

// controllersWork looks for the controllers' work that a first pod, and a first user, depend on.
func (s *sandbox) controllersWork(ctx context.Context) error {
	if _, err := s.kube.CoreV1().ServiceAccounts("default").Get(ctx, "default", metav1.GetOptions{}); err != nil {
		return err
	}
	if _, err := s.kube.CoreV1().ConfigMaps("default").Get(ctx, "kube-root-ca.crt", metav1.GetOptions{}); err != nil {
		return err
	}
	for _, name := range []string{"view", "edit", "admin"} {
		role, err := s.kube.RbacV1().ClusterRoles().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if len(role.Rules) == 0 {
			return fmt.Errorf("cluster role %s is not aggregated yet", name)
		}
	}
	return nil
}

func (s *sandbox) startDefaultScheduler(ctx context.Context) error {
	return s.upstream("default-scheduler", runScheduler, nil,
		"--kubeconfig=default-scheduler.kubeconfig", "--secure-port=0", "--leader-elect=false",
		"--kube-api-qps=2000", "--kube-api-burst=4000",
	).start(ctx)
}

func listening(ctx context.Context, socket string) error {
	conn, err := control.Dial(ctx, socket)
	if err != nil {
		return err
	}
	return conn.Close()
}
