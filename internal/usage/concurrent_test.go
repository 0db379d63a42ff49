package usage_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/controller/admit"
	"gangline.dev/gangline/internal/usage"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

const user = "user-a"

func gpus(n int64) corev1.ResourceList {
	return corev1.ResourceList{quota.GPU: accounting.Quantity(quota.GPU, 1000*n)}
}

func gpuPod(uid int, node string, n int64) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "team", Name: "trainer", UID: types.UID(fmt.Sprint(uid)), CreationTimestamp: metav1.Now(),
			Annotations: accounting.Stamp(quota.User{Name: user}),
		},
		Spec: corev1.PodSpec{SchedulerName: v1alpha1.SchedulerName, NodeName: node, Containers: []corev1.Container{
			{Name: "main", Resources: corev1.ResourceRequirements{Requests: gpus(n), Limits: gpus(n)}},
		}},
	}
}

func limitOfEight(generation int) *v1alpha1.UserQuota {
	return &v1alpha1.UserQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "everyone", Generation: int64(generation)},
		Spec:       v1alpha1.UserQuotaSpec{Default: true, PerUser: gpus(8), WhenExceeded: "Reject"},
	}
}

// machine alternates between two models, of 40 and 80 GiB.
func machine(i int) *v1alpha1.GPUTopology {
	return &v1alpha1.GPUTopology{
		ObjectMeta: metav1.ObjectMeta{Name: "node"},
		Spec:       v1alpha1.GPUTopologySpec{GPUs: []v1alpha1.GPU{{UUID: "gpu", MemoryMiB: 40 << 10 << (i % 2)}}},
		Status:     v1alpha1.GPUTopologyStatus{Model: []string{"A100", "H100"}[i%2]},
	}
}

// underChange calls each check on a goroutine of its own, over and over, while three others replace
// the pod, the quota and the GPUTopology as the informers would. Each change takes charges off the
// books and puts them back, so a whole state always has the user at 6 of 8 GPUs.
func underChange(t *testing.T, r usage.Replica, checks ...func() error) {
	pod := gpuPod(0, "node", 6)
	r.Quotas.OnAdd(limitOfEight(0), true)
	r.Topologies.OnAdd(machine(0), true)
	r.SetPod(nil, pod)

	for i := 1; i <= 100 && !t.Failed(); i++ {
		old := pod
		pod = gpuPod(i, "node", 6)
		var all sync.WaitGroup
		all.Go(func() { r.SetPod(old, pod) })
		all.Go(func() { r.Quotas.OnUpdate(limitOfEight(i-1), limitOfEight(i)) })
		all.Go(func() { r.Topologies.OnUpdate(machine(i-1), machine(i)) })
		for _, check := range checks {
			all.Go(func() {
				if err := check(); err != nil {
					t.Error(err)
				}
			})
		}
		all.Wait()
	}
}

func TestReadersNeverSeeHalfAChange(t *testing.T) {
	r := usage.NewReplica()
	metrics := prometheus.NewRegistry()
	metrics.MustRegister(r.Metrics)
	underChange(t, r,
		func() error {
			if a := r.Allowances(quota.User{Name: user}); len(a) != 1 || a[0].Used != 6000 || a[0].Limit != 8000 {
				return fmt.Errorf("the allowances are %+v, want 6 of 8 GPUs", a)
			}
			return nil
		},
		func() error {
			if models := r.Models(); len(models) != 1 {
				return fmt.Errorf("the models are %v, want one", models)
			}
			return nil
		},
		func() error {
			if gib := r.LargestGPU(); gib != 40 && gib != 80 {
				return fmt.Errorf("the largest GPU has %d GiB, want 40 or 80", gib)
			}
			return nil
		},
		func() error {
			families, err := metrics.Gather()
			got := map[string]float64{}
			for _, f := range families {
				got[f.GetName()] = f.Metric[0].Gauge.GetValue()
			}
			if got["gangline_user_gpus"] != 6 || got["gangline_quota_used"] != 6 || got["gangline_quota_limit"] != 8 {
				return fmt.Errorf("the metrics are %v, want 6 of 8 GPUs", got)
			}
			return err
		},
	)
}

func TestWriterNeverPublishesHalfAChange(t *testing.T) {
	r := usage.NewReplica()
	underChange(t, r, func() error {
		written := r.WriteChanges(t.Context())[user]
		if written == nil {
			return errors.New("nothing was written")
		}
		// Deleting it makes the next pass write again.
		defer r.Usages.OnDelete(written)
		if used := written.Status.Used[quota.GPU]; used.Value() != 6 || len(written.Status.GPUModels) != 1 {
			return fmt.Errorf("written: %+v, want 6 GPUs of one model", written.Status)
		}
		return nil
	})
}

// manager has what admit.AddTo asks of one. Its server is never started.
type manager struct {
	ctrl.Manager
	server webhook.Server
}

func (m manager) GetWebhookServer() webhook.Server { return m.server }
func (manager) GetAPIReader() client.Reader        { return fake.NewFakeClient() }
func (manager) GetClient() client.Client           { return fake.NewFakeClient() }
func (manager) GetCache() cache.Cache              { return nil }
func (manager) GetConfig() *rest.Config            { return &rest.Config{} }
func (m manager) GetHTTPClient() *http.Client      { return &http.Client{Transport: m} }

func (manager) RoundTrip(*http.Request) (*http.Response, error) {
	return nil, errors.New("this test has no API server")
}

func TestAdmissionJudgesByWholeStates(t *testing.T) {
	r, mgr := usage.NewReplica(), manager{server: webhook.NewServer(webhook.Options{})}
	var settings admit.Settings
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	settings.AddFlags(flags)
	if err := flags.Set("workload", `{"group": "batch", "kind": "Job", "resource": "jobs"}`); err != nil {
		t.Fatal(err)
	}
	if err := admit.AddTo(mgr, "gangline-system", settings, r.Books); err != nil {
		t.Fatal(err)
	}
	submit := func(n int64, wantRefusal string) func() error {
		body, err := json.Marshal(admissionv1.AdmissionReview{Request: &admissionv1.AdmissionRequest{
			Kind: metav1.GroupVersionKind{Version: "v1", Kind: "Pod"}, Namespace: "team", Operation: admissionv1.Create,
			UserInfo: authenticationv1.UserInfo{Username: user}, Object: runtime.RawExtension{Object: gpuPod(0, "", n)},
		}})
		if err != nil {
			t.Fatal(err)
		}
		return func() error {
			request, answer := httptest.NewRequest(http.MethodPost, "/workloads", bytes.NewReader(body)), httptest.NewRecorder()
			request.Header.Set("Content-Type", "application/json")
			mgr.server.WebhookMux().ServeHTTP(answer, request)
			var review admissionv1.AdmissionReview
			if err := json.Unmarshal(answer.Body.Bytes(), &review); err != nil {
				return err
			}
			if got := review.Response; got.Allowed != (wantRefusal == "") || !strings.Contains(got.Result.Message, wantRefusal) {
				return fmt.Errorf("a pod of %d GPUs, with 6 of 8 in use, is answered %s", n, answer.Body)
			}
			return nil
		}
	}
	underChange(t, r, submit(1, ""), submit(2, ""), submit(3, "whenExceeded: Reject"), submit(8, "whenExceeded: Reject"))
}
