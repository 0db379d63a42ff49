package e2e

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// envOperators names the folder that hack/test-operators.sh fills. It has a folder for each
// operator, with its binary as manager, its rendered manifests.yaml and a link to its module.
const envOperators = "GANGLINE_E2E_OPERATORS"

const (
	trainingOperator = "training-operator-without-mpi"
	// trainingOperatorWithMPI has an MPIJob of its own, so it cannot run beside mpiOperator.
	trainingOperatorWithMPI = "training-operator"
	mpiOperator             = "mpi-operator"
	trainerOperator         = "trainer"
	jobSetOperator          = "jobset"
	rayOperator             = "kuberay"
	lwsOperator             = "lws"
	kueueOperator           = "kueue"
)

// operator is a real operator in the shared sandbox.
type operator struct {
	name string
	// objects is its manifests, but for its namespace and its Deployment.
	objects    []*unstructured.Unstructured
	deployment *unstructured.Unstructured
	// webhook is the loopback address that leads to its webhook server.
	webhook *net.TCPAddr
	stop    func()
}

// installedOperators stay for later tests, since installing one takes seconds.
var installedOperators = map[string]*operator{}

func operatorPath(name string, path ...string) string {
	return filepath.Join(os.Getenv(envOperators), name, filepath.Join(path...))
}

// newOperatorCluster is newCluster, with these operators running and perhaps others.
func newOperatorCluster(t *testing.T, names ...string) *cluster {
	t.Helper()
	if os.Getenv(envOperators) == "" {
		t.Skip("it needs the real operators: run make test-operators")
	}
	c := newCluster(t)
	c.install(names...)
	return c
}

// install starts the operators that do not run yet, and returns once their webhooks answer.
func (c *cluster) install(names ...string) {
	c.t.Helper()
	var started []*operator
	for _, name := range names {
		if installedOperators[name] != nil {
			continue
		}
		op := c.readOperator(name)
		for _, other := range installedOperators {
			if op.sharesObjectsWith(other) {
				c.uninstall(other.name)
			}
		}
		c.startOperator(op)
		installedOperators[name], started = op, append(started, op)
	}
	for _, op := range started {
		c.eventually("the webhooks of "+op.name+" answer", func() error { return c.checkWebhooks(op) })
	}
}

func (c *cluster) readOperator(name string) *operator {
	c.t.Helper()
	op := &operator{name: name}
	for _, o := range c.readObjects(operatorPath(name, "manifests.yaml")) {
		switch o.GetKind() {
		case "Deployment":
			op.deployment = o
		case "Namespace":
		default:
			op.objects = append(op.objects, o)
		}
	}
	return op
}

func (op *operator) sharesObjectsWith(other *operator) bool {
	return slices.ContainsFunc(op.objects, func(a *unstructured.Unstructured) bool {
		return slices.ContainsFunc(other.objects, func(b *unstructured.Unstructured) bool {
			return a.GetKind() == b.GetKind() && client.ObjectKeyFromObject(a) == client.ObjectKeyFromObject(b)
		})
	})
}

// startOperator creates the operator's objects, keeps them from the sweeper, and runs its Deployment.
func (c *cluster) startOperator(op *operator) {
	c.t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	c.must(err)
	defer func() { c.must(listener.Close()) }() // The operator's pod has its own copy.
	op.webhook = listener.Addr().(*net.TCPAddr)

	namespace := op.deployment.GetNamespace()
	shared.sweeper.original.Insert("namespaces/" + namespace)
	c.must(client.IgnoreAlreadyExists(c.client.Create(c.ctx, &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})))
	for _, o := range op.objects {
		resource, _ := meta.UnsafeGuessKindToResource(o.GroupVersionKind())
		shared.sweeper.original.Insert(resource.Resource + "/" + o.GetName())
		pointAt(op.webhook, o)
		c.create(o)
	}
	for _, kind := range op.kinds() {
		c.eventually(kind.Resource+" are served", func() error {
			_, err := shared.sweeper.client.Resource(kind).List(c.ctx, metav1.ListOptions{})
			return err
		})
	}
	shared.sweeper.kinds = append(op.kinds(), shared.sweeper.kinds...)
	op.stop = c.runDeployment(op, listener)
}

// pointAt sends the API server's calls to a loopback address. They still name the Service, so the
// certificate that the operator makes for itself stays valid.
func pointAt(address *net.TCPAddr, o *unstructured.Unstructured) {
	if o.GetKind() == "Service" {
		o.Object["spec"] = tree{"type": "ExternalName", "externalName": address.IP.String()}
	}
	for _, config := range clientConfigs(o) {
		subtree(config, "service")["port"] = int64(address.Port)
	}
}

// clientConfigs returns the ways to an object's admission and conversion webhooks.
func clientConfigs(o *unstructured.Unstructured) (configs []tree) {
	webhooks, _ := o.Object["webhooks"].([]any)
	conversion, _, _ := unstructured.NestedFieldNoCopy(o.Object, "spec", "conversion", "webhook")
	for _, webhook := range append(slices.Clip(webhooks), conversion) {
		if webhook != nil {
			configs = append(configs, subtree(webhook.(tree), "clientConfig"))
		}
	}
	return configs
}

// kinds lists the operator's CRDs, each at its stored version.
func (op *operator) kinds() (kinds []schema.GroupVersionResource) {
	for _, o := range op.objects {
		if o.GetKind() != "CustomResourceDefinition" {
			continue
		}
		for _, version := range subtree(o.Object, "spec")["versions"].([]any) {
			if version := version.(tree); version["storage"] == true {
				kinds = append(kinds, schema.ParseGroupResource(o.GetName()).WithVersion(version["name"].(string)))
			}
		}
	}
	return kinds
}

// checkWebhooks passes once the operator has put its CA in every webhook, and serves under it.
func (c *cluster) checkWebhooks(op *operator) error {
	for _, o := range op.objects {
		if !strings.HasSuffix(o.GetKind(), "WebhookConfiguration") {
			continue
		}
		c.must(c.client.Get(c.ctx, client.ObjectKeyFromObject(o), o))
		if slices.ContainsFunc(clientConfigs(o), func(config tree) bool { return config["caBundle"] == nil }) {
			return errors.New(o.GetName() + " has no caBundle")
		}
		// The API server checks the certificate. This only asks whether the server is up.
		conn, err := tls.Dial("tcp", op.webhook.String(), &tls.Config{InsecureSkipVerify: true})
		if err != nil {
			return err
		}
		c.must(conn.Close())
	}
	// Some operators see every pod, and the API server hears of their CA a moment later.
	return c.tryPodWebhooks()
}

func (c *cluster) tryPodWebhooks() error {
	return c.client.Create(c.ctx, c.in(metav1.NamespaceDefault).pod("probe", 0), client.DryRunAll)
}

func (c *cluster) uninstall(name string) {
	c.t.Helper()
	op := installedOperators[name]
	delete(installedOperators, name)
	shared.sweeper.kinds = slices.DeleteFunc(shared.sweeper.kinds, func(kind schema.GroupVersionResource) bool { return slices.Contains(op.kinds(), kind) })
	// The operator runs until its objects are gone, since they may have its finalizers.
	for _, o := range op.objects {
		if o.GetKind() == "CustomResourceDefinition" {
			c.delete(o)
		}
	}
	for _, o := range op.objects {
		c.eventually(o.GetKind()+" "+o.GetName()+" is gone", func() error {
			if err := c.client.Delete(c.ctx, o); !apierrors.IsNotFound(err) {
				return fmt.Errorf("deleting it gives %v", err)
			}
			return nil
		})
	}
	op.stop()
	// Its successor would wait for the lease to run out.
	c.must(c.client.DeleteAllOf(c.ctx, &coordinationv1.Lease{}, client.InNamespace(op.deployment.GetNamespace())))
	c.eventually("its webhooks are forgotten", c.tryPodWebhooks)
}
