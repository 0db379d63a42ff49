package claims

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"sigs.k8s.io/yaml"
)

// oneClaim is a cluster with the claim x and some classes.
type oneClaim struct{ claim *resourcev1.ResourceClaim }

func (o oneClaim) Claim(_, name string) *resourcev1.ResourceClaim {
	return map[string]*resourcev1.ResourceClaim{"x": o.claim}[name]
}

func (oneClaim) Template(_, _ string) *resourcev1.ResourceClaimTemplate { return nil }

func (oneClaim) Class(name string) *resourcev1.DeviceClass {
	driver, exists := map[string]string{"cards": "dra.net", "ours": GPUDriver, "open": ""}[name]
	if !exists {
		return nil
	}
	class := &resourcev1.DeviceClass{}
	if driver != "" {
		class.Spec.Selectors = []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: "device.driver == '" + driver + "'"}}}
	}
	return class
}

func TestThePriceOfAClaim(t *testing.T) {
	asking := func(request string) string { return "spec: {devices: {requests: [" + request + "]}}" }
	instance := func(selector string) string {
		return asking(`{exactly: {deviceClassName: mig.nvidia.com, count: 2, selectors: [{cel: {expression: "` + selector + `"}}]}}`)
	}
	const profile = "device.attributes['gpu.nvidia.com'].profile"
	for text, want := range map[string]Price{
		asking("{exactly: {deviceClassName: gpu.nvidia.com, count: 8}}"):                                   {Least: 8000, Most: 8000},
		asking("{exactly: {deviceClassName: ours}}, {exactly: {deviceClassName: cards}}"):                  {Least: 1000, Most: 1000},
		asking("{exactly: {deviceClassName: ours, allocationMode: All}}"):                                  {Least: 1000, Most: 32000},
		asking("{exactly: {deviceClassName: ours, count: 8, adminAccess: true}}"):                          {},
		asking("{exactly: {deviceClassName: cards, count: 8}}"):                                            {},
		asking("{exactly: {deviceClassName: open, count: 2}}"):                                             {Most: 2000},
		asking("{exactly: {deviceClassName: typo}}"):                                                       {Unknown: true},
		asking("{firstAvailable: [{deviceClassName: ours, count: 2}, {deviceClassName: ours, count: 8}]}"): {Least: 2000, Most: 8000},
		asking("{firstAvailable: [{deviceClassName: cards}, {deviceClassName: ours, count: 8}]}"):          {Most: 8000},
		instance(profile + " == '3g.40gb'"):                                                                {Least: 856, Most: 856},
		instance(profile + " != '1g.10gb'"):                                                                {Least: 284, Most: 2000},
		instance(profile + " == '1g.10gb' || true"):                                                        {Least: 284, Most: 2000},
		`status: {allocation: {devices: {results: [{driver: gpu.nvidia.com, device: gpu-0}, {driver: gpu.nvidia.com, device: gpu-1-mig-1g10gb-19-0},
		  {driver: gpu.nvidia.com, device: gpu-2, adminAccess: true}, {driver: dra.net, device: a}]}}}`: {Least: 1142, Most: 1142, Allocated: true},
	} {
		claim := &resourcev1.ResourceClaim{}
		if err := yaml.UnmarshalStrict([]byte("{"+text+"}"), claim); err != nil {
			t.Fatal(text, err)
		}
		if got := (Ref{Name: "x"}).Price("ns", oneClaim{claim}); got != want {
			t.Errorf("%s\ngot %+v, want %+v", text, got, want)
		}
	}
}

func TestAClaimThatAPodNamesTwiceCountsOnce(t *testing.T) {
	claim := &resourcev1.ResourceClaim{}
	claim.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: GPUDriver}}}
	pod := &corev1.Pod{Spec: corev1.PodSpec{ResourceClaims: []corev1.PodResourceClaim{
		{Name: "a", ResourceClaimName: new("x")}, {Name: "b", ResourceClaimName: new("x")}, {Name: "c", ResourceClaimTemplateName: new("missing")},
	}}}
	if got, want := PriceOf("ns", pod, oneClaim{claim}), (Price{Least: 1000, Most: 1000, Unknown: true}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
