package usage

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/claims"
	"gangline.dev/gangline/pkg/quota"
)

func allocated(name, driver string, count int) *resourcev1.ResourceClaim {
	claim := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name}}
	results := slices.Repeat([]resourcev1.DeviceRequestAllocationResult{{Driver: driver}}, count)
	claim.Status.Allocation = &resourcev1.AllocationResult{Devices: resourcev1.DeviceAllocationResult{Results: results}}
	return claim
}

// claimant adds a pod of the default scheduler, whose owner has its name.
func (h *history) claimant(name, node string, claim corev1.PodResourceClaim) {
	p := slimmed(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", UID: types.UID(name), CreationTimestamp: metav1.NewTime(h.now), Annotations: accounting.Stamp(quota.User{Name: name})},
		Spec: corev1.PodSpec{NodeName: node, ResourceClaims: []corev1.PodResourceClaim{claim}, Containers: []corev1.Container{{
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}},
		}}},
	})
	h.cluster = append(h.cluster, p)
	h.setPod(nil, p, h.now)
}

// expect checks an account's GPUs in use and waited for, and its GPU-seconds.
func (h *history) expect(t *testing.T, account string, want [3]int64) {
	t.Helper()
	var got [3]int64
	if tally := h.tallies(h.now)[account]; tally != nil {
		got = [3]int64{tally.used[quota.GPU] / 1000, tally.waiting[quota.GPU] / 1000, tally.gpuTime[quota.Day] / 1000}
	}
	if got != want {
		t.Errorf("%s has %v, want %v", account, got, want)
	}
}

func TestASharedClaimIsChargedOnceAndPassesOn(t *testing.T) {
	for _, writesBetween := range []bool{false, true} {
		h, claim := newHistory(noon), allocated("x", claims.GPUDriver, 4)
		pass := func(seconds time.Duration) {
			h.now = h.now.Add(seconds * time.Second)
			if writesBetween {
				h.write(0)
			}
		}
		h.claimant("first", "node", corev1.PodResourceClaim{ResourceClaimName: new("x")})
		h.claims.setClaim(nil, claim)
		pass(10)
		h.claimant("second", "node", corev1.PodResourceClaim{ResourceClaimName: new("x")})
		pass(10)
		h.expect(t, "first", [3]int64{4, 0, 80})
		h.expect(t, "second", [3]int64{})

		h.end(0)
		if writesBetween {
			h.write(0)
		}
		pass(5)
		h.expect(t, "first", [3]int64{0, 0, 80})
		h.expect(t, "second", [3]int64{4, 0, 20})

		// The claim is seen to go before its last pod is.
		h.claims.setClaim(claim, nil)
		h.end(1)
		pass(5)
		h.expect(t, "second", [3]int64{0, 0, 20})
		if len(h.claims.payers)+len(h.claims.byClaim) > 0 {
			t.Errorf("the books still have %v and %v", h.claims.payers, h.claims.byClaim)
		}
	}
}

func TestAPodCountsOnlyOnceItsClaimIsForGPUs(t *testing.T) {
	h := newHistory(noon)
	h.claims.setClaim(nil, allocated("card", "dra.net", 1))
	h.claimant("card", "node", corev1.PodResourceClaim{ResourceClaimName: new("card")})
	h.claimant("early", "", corev1.PodResourceClaim{Name: "gpus", ResourceClaimTemplateName: new("gpus")})
	if all := h.tallies(h.now); len(all) > 0 {
		t.Errorf("pods without GPUs are counted: %v", all)
	}
	template := &resourcev1.ResourceClaimTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "gpus"}}
	template.Spec.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: claims.GPUDriver, Count: 8}}}
	h.claims.setTemplate(nil, template)
	h.expect(t, "early", [3]int64{0, 8, 0})
}
