package main

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const loopback = "127.0.0.1"

// plane is etcd and an API server, in a private folder.
type plane struct {
	bin, dir, token string
	etcd, apiserver *process

	config  *rest.Config
	kube    *kubernetes.Clientset
	dynamic *dynamic.DynamicClient
}

func newPlane(bin string) (*plane, error) {
	cert, key, err := certutil.GenerateSelfSignedCertKey(loopback, nil, nil)
	if err != nil {
		return nil, err
	}
	accounts, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "gangline-bench-")
	if err != nil {
		return nil, err
	}
	p := &plane{bin: bin, dir: dir, token: rand.Text()}
	files := map[string][]byte{"tls.crt": cert, "tls.key": key, "accounts.key": accounts, "tokens.csv": []byte(p.token + ",bench,bench,system:masters\n")}
	for name, data := range files {
		if err := os.WriteFile(p.path(name), data, 0o600); err != nil {
			p.close()
			return nil, err
		}
	}
	return p, nil
}

func (p *plane) path(name string) string { return filepath.Join(p.dir, name) }

// upstream starts one of the Kubernetes servers that the sandbox's binary holds.
func (p *plane) upstream(name string, args ...string) (*process, error) {
	return startProcess(p.dir, name, filepath.Join(p.bin, "gangline-sandbox"), append([]string{"run-" + name}, args...)...)
}

func (p *plane) start(ctx context.Context) error {
	port, err := freePort()
	if err != nil {
		return err
	}
	if err := p.connect("https://" + loopback + ":" + port); err != nil {
		return err
	}
	p.etcd, err = p.upstream("etcd")
	if err != nil {
		return err
	}
	if err := p.etcd.await(ctx, func() error {
		conn, err := net.Dial("unix", p.path("etcd.sock"))
		if err != nil {
			return err
		}
		return conn.Close()
	}); err != nil {
		return err
	}
	p.apiserver, err = p.upstream("kube-apiserver",
		"--etcd-servers=unix:///proc/self/cwd/etcd.sock", "--bind-address="+loopback, "--advertise-address="+loopback, "--secure-port="+port,
		"--cert-dir=.", "--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key", "--token-auth-file=tokens.csv", "--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc", "--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key",
		"--service-cluster-ip-range=10.96.0.0/16", "--endpoint-reconciler-type=none", "--profiling=false",
		"--enable-priority-and-fairness=false", "--max-requests-inflight=0", "--max-mutating-requests-inflight=0",
		// No controller is there to make service accounts or to take a new node's taint off.
		"--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
		"--feature-gates=GenericWorkload=true", "--runtime-config=scheduling.k8s.io/v1beta1=true",
	)
	if err != nil {
		return err
	}
	return p.apiserver.await(ctx, func() error { return p.kube.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error() })
}

func (p *plane) connect(server string) (err error) {
	const name = "bench"
	file := clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: server, CertificateAuthority: p.path("tls.crt")}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: p.token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}
	p.config, err = clientcmd.NewDefaultClientConfig(file, nil).ClientConfig()
	if err != nil {
		return err
	}
	p.config.QPS, p.config.ContentType, p.config.WarningHandler = -1, runtime.ContentTypeProtobuf, rest.NoWarnings{}
	p.kube, err = kubernetes.NewForConfig(p.config)
	if err != nil {
		return err
	}
	p.dynamic, err = dynamic.NewForConfig(p.config)
	return errors.Join(err, clientcmd.WriteToFile(file, p.path("kubeconfig")))
}

func (p *plane) stop() {
	p.apiserver.kill()
	p.etcd.kill()
	_ = os.Remove(p.path("etcd.sock"))
}

func (p *plane) close() {
	p.stop()
	_ = os.RemoveAll(p.dir)
}

// save stops the servers and keeps the store for restore.
func (p *plane) save() error {
	// Etcd commits its last writes to the database within 100 ms.
	time.Sleep(500 * time.Millisecond)
	p.stop()
	return os.Rename(p.path("etcd"), p.path("saved"))
}

// restore starts fresh servers on a copy of the saved store, which is quicker than deleting and
// creating the pods, and leaves nothing of the run before.
func (p *plane) restore(ctx context.Context) error {
	p.stop()
	if err := os.RemoveAll(p.path("etcd")); err != nil {
		return err
	}
	if err := os.CopyFS(p.path("etcd"), os.DirFS(p.path("saved"))); err != nil {
		return err
	}
	return p.start(ctx)
}

// A scheduler's writes are all but those of leases, and the deletions by which the benchmark ends gangs.
// Of a record only the first write counts: in a backlog the later ones trickle on at a fixed rate.
var writeCount = regexp.MustCompile(`(?m)^apiserver_request_total\{.*resource="(?:(?:pods|events|podgroups|gangqueues)".*verb="(?:POST|PUT|PATCH|APPLY)|gangs".*verb="POST)".*\} (\S+)$`)

// writes returns how many requests to write the API server has had.
func (p *plane) writes(ctx context.Context) (total float64, err error) {
	text, err := p.kube.RESTClient().Get().AbsPath("/metrics").SetHeader("Accept", "text/plain").SetHeader("Accept-Encoding", "identity").DoRaw(ctx)
	if err != nil {
		return 0, err
	}
	for _, match := range writeCount.FindAllSubmatch(text, -1) {
		n, err := strconv.ParseFloat(string(match[1]), 64)
		if err != nil {
			return 0, err
		}
		total += n
	}
	return total, nil
}

// settle returns the count of writes once it has stood still for a while, and since when it has.
func (p *plane) settle(ctx context.Context, still time.Duration) (writes float64, since time.Time, err error) {
	for deadline := time.Now().Add(10 * time.Minute); time.Now().Before(deadline); {
		now, err := p.writes(ctx)
		if err != nil {
			return 0, since, err
		}
		if now != writes || since.IsZero() {
			writes, since = now, time.Now()
		} else if time.Since(since) >= still {
			return writes, since, nil
		}
		if err := sleep(ctx, time.Second); err != nil {
			return 0, since, err
		}
	}
	return 0, since, errors.New("the scheduler has not stopped writing")
}
