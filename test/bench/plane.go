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
	"sync"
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

// plane is etcd, an API server and Gangline's controller, in a private folder.
type plane struct {
	bin, dir, token, webhookAddress string
	chart                           chart
	etcd, apiserver, controller     *process

	// These are an administrator's.
	config  *rest.Config
	kube    *kubernetes.Clientset
	dynamic *dynamic.DynamicClient
	// users has a client for each name.
	users sync.Map
}

// withPlane calls use with a cluster on which the chart is installed, and nothing else.
func (o options) withPlane(ctx context.Context, use func(*plane) error) error {
	p, err := newPlane(o.bin)
	if err != nil {
		return err
	}
	defer p.close()
	if err := p.start(ctx, true); err != nil {
		return err
	}
	if err := p.install(ctx); err != nil {
		return err
	}
	if err := p.startController(ctx); err != nil {
		return err
	}
	return use(p)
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
	chart, err := readChart()
	if err != nil {
		return nil, err
	}
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "gangline-bench-")
	if err != nil {
		return nil, err
	}
	p := &plane{bin: bin, dir: dir, token: rand.Text(), chart: chart, webhookAddress: loopback + ":" + port}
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
	return startProcess(p.dir, name, filepath.Join(p.bin, "gangline-sandbox"), nil, append([]string{"run-" + name}, args...)...)
}

// start starts etcd and the API server. Without admission, that ignores all webhooks and admission policies.
func (p *plane) start(ctx context.Context, admission bool) error {
	// No controller is there to make service accounts, or to take off a new node's taint or a PodGroup's finalizer.
	disabled := "ServiceAccount,TaintNodesByCondition,PodGroupProtection"
	if !admission {
		disabled += ",MutatingAdmissionWebhook,ValidatingAdmissionWebhook,MutatingAdmissionPolicy,ValidatingAdmissionPolicy"
	}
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
		"--service-cluster-ip-range=10.96.0.0/16", "--endpoint-reconciler-type=none", "--disable-admission-plugins="+disabled,
		"--enable-priority-and-fairness=false", "--max-requests-inflight=0", "--max-mutating-requests-inflight=0",
		"--feature-gates=GenericWorkload=true", "--runtime-config=scheduling.k8s.io/v1beta1=true",
	)
	if err != nil {
		return err
	}
	return p.apiserver.await(ctx, func() error { return p.kube.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error() })
}

func (p *plane) connect(server string) (err error) {
	p.users.Clear()
	p.config = &rest.Config{
		Host: server, BearerToken: p.token, TLSClientConfig: rest.TLSClientConfig{CAFile: p.path("tls.crt")},
		QPS: -1, ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeProtobuf}, WarningHandler: rest.NoWarnings{},
	}
	p.kube, err = kubernetes.NewForConfig(p.config)
	if err != nil {
		return err
	}
	p.dynamic, err = dynamic.NewForConfig(p.config)
	return errors.Join(err, p.writeKubeconfig("kubeconfig", p.token))
}

func (p *plane) writeKubeconfig(file, token string) error {
	const name = "bench"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: p.config.Host, CertificateAuthority: p.config.CAFile}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, p.path(file))
}

// as returns a client that impersonates a user.
func (p *plane) as(user string) *kubernetes.Clientset {
	client, known := p.users.Load(user)
	if !known {
		config := rest.CopyConfig(p.config)
		config.Impersonate = rest.ImpersonationConfig{UserName: user, Groups: []string{everyone}}
		client, _ = p.users.LoadOrStore(user, kubernetes.NewForConfigOrDie(config))
	}
	return client.(*kubernetes.Clientset)
}

func (p *plane) stop() {
	p.controller.kill()
	p.controller = nil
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
func (p *plane) restore(ctx context.Context, admission bool) error {
	p.stop()
	if err := os.RemoveAll(p.path("etcd")); err != nil {
		return err
	}
	if err := os.CopyFS(p.path("etcd"), os.DirFS(p.path("saved"))); err != nil {
		return err
	}
	if err := p.start(ctx, admission); err != nil || !admission {
		return err
	}
	return p.startController(ctx)
}

// awaitCalm returns once the API server and the controller have done the work of starting, or after five seconds.
func (p *plane) awaitCalm(ctx context.Context) error {
	const step = 250 * time.Millisecond
	busy := func(now, before usage) bool { return now.since(before).cpu > step.Seconds()/5 }
	for range 20 {
		server, controller := p.apiserver.usage(), p.controller.usage()
		if err := sleep(ctx, step); err != nil {
			return err
		}
		if !busy(p.apiserver.usage(), server) && !busy(p.controller.usage(), controller) {
			break
		}
	}
	return nil
}

// A scheduler's writes are all but those of leases and usage. Of a record only the first write counts,
// since the later ones trickle on at a fixed rate.
var writeCount = regexp.MustCompile(`(?m)^apiserver_request_total\{.*dry_run="".*resource="(?:(?:pods|events|podgroups|gangqueues|resourceclaims)".*verb="(?:POST|PUT|PATCH|APPLY)|gangs".*verb="POST)".*\} (\S+)$`)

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
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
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
