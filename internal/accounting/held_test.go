package accounting

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

func TestHeldNamespacesReachAReaderWhoKnowsTheirUIDs(t *testing.T) {
	var uq v1alpha1.UserQuota
	if err := yaml.Unmarshal([]byte(`{metadata: {name: ml}, spec: {groups: [ml], perUser: {nvidia.com/gpu: 8, memory: 1Ti}, total: {nvidia.com/gpu: 32},
  gpuModels: {H100: 4}, gpuHours: {limit: 500, per: Month}, whenExceeded: Reject, maxRuntime: 48h, reclaimIdleAfter: 2h}}`), &uq); err != nil {
		t.Fatal(err)
	}
	ledger, ml := quota.NewLedger(), quota.Subjects{Groups: []string{"ml"}}
	ledger.SetQuotas([]quota.Quota{Quota(&uq)})
	ledger.SetPeople(quota.People{Bound: map[string]quota.Subjects{"space-a": ml, "space-b": ml}})

	uq.Status.Namespaces = PublishHeld(ledger, map[string]types.UID{"space-a": "1", "space-b": "2"})["ml"]

	if text, err := json.Marshal(uq.Status); err != nil || strings.Contains(string(text), "space-") || len(uq.Status.Namespaces) != 1 {
		t.Errorf("the status is %s: %v", text, err)
	}
	got, times := ReadHeld([]*v1alpha1.UserQuota{&uq}, map[types.UID]string{"1": "space-a"})
	if diff := cmp.Diff(map[string][]quota.Allowance{"space-a": ledger.NamespaceLimits()["space-a"]}, got); diff != "" || len(got["space-a"]) != 5 {
		t.Errorf("got %v\n%s", got, diff)
	}
	if want := ledger.NamespaceTimeLimits()["space-a"]; times["space-a"] != want || want.MaxRuntime.Length != 48*time.Hour || len(times) != 1 {
		t.Errorf("got the time limits %v, want %v", times, want)
	}
}
