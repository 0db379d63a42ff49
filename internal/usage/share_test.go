package usage

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

func TestAShareIsChargedAsItsFractionInWhateverOrderItIsLearnt(t *testing.T) {
	start := time.Date(2026, 3, 11, 1, 0, 0, 0, time.UTC)
	end, user := start.Add(4*time.Hour), quota.User{Name: "user-a"}
	topology := &v1alpha1.GPUTopology{ObjectMeta: metav1.ObjectMeta{Name: "node"}, Spec: v1alpha1.GPUTopologySpec{
		GPUs: []v1alpha1.GPU{{UUID: "small", MemoryMiB: 32768}, {UUID: "large", MemoryMiB: 81559}},
	}}
	running := &pod{ObjectMeta: metav1.ObjectMeta{UID: "1"}, counts: true, owner: user, node: "node", start: start, memoryGiB: 8, gpu: "small"}
	ended := *running
	ended.ended, ended.exact, ended.end = true, true, end
	// The steps: the GPUTopology comes (T) or goes (t), the pod runs (P) or ends (p).
	for steps, wantHeld := range map[string]int64{"TP": 250, "PT": 250, "TPt": 250, "TPp": 0, "PTp": 0, "pT": 0, "TPtp": 0} {
		b := newBooks()
		b.ledger.SetQuotas([]quota.Quota{{Name: "q", Default: true, PerUser: quota.Resources{quota.GPU: 1000}}})
		var old *pod
		for _, step := range steps {
			switch step {
			case 'T':
				b.setTopology(nil, topology)
			case 't':
				b.setTopology(topology, nil)
			case 'P':
				b.setPod(nil, running, start)
				old = running
			case 'p':
				b.setPod(old, &ended, end)
			}
		}
		held, hours := b.allowances(user, end)[0].Used, b.tallies(end)[user.Name].gpuTime.Spent()[quota.Day]
		if held != wantHeld || hours != 1000 {
			t.Errorf("%s: holds %d and spent %d thousandths, want %d and 1000", steps, held, hours, wantHeld)
		}
	}
}
