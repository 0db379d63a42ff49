package usage

import (
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"gangline.dev/gangline/internal/accounting"
)

func TestNamesOfNamespacesAreKeptAsLongAsTheirHours(t *testing.T) {
	s, configMaps := newSite(t, noon, leader), fake.NewSimpleClientset().CoreV1().ConfigMaps("system")
	keeper := NewNameKeeper(s.replicas[leader].books, configMaps)
	expect := func(when string, want map[string]string) {
		t.Helper()
		if err := keeper.pass(t.Context(), s.now); err != nil {
			t.Fatal(err)
		}
		stored, err := configMaps.Get(t.Context(), accounting.NamespaceNames, metav1.GetOptions{})
		if err != nil || !maps.Equal(stored.Data, want) {
			t.Fatalf("%s: %v (%v), want %v", when, stored.Data, err, want)
		}
	}
	s.run(userA, "ml", "H100", 1000)
	s.pass(5)
	s.deletePod(0)
	keeper.books.setNamespace(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "ml"}}, nil)
	s.pass(1)
	ml := map[string]string{"uid-ml": "ml"}
	expect("after its deletion", ml)

	s.load = nil
	s.start(leader)
	keeper = NewNameKeeper(s.replicas[leader].books, configMaps)
	expect("under a leader that has never seen it", ml)

	if err := configMaps.Delete(t.Context(), accounting.NamespaceNames, metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	s.pass(60)
	expect("a minute after the ConfigMap was deleted", ml)

	s.now = s.now.AddDate(0, 14, 0)
	s.pass(10)
	expect("once its hours are no longer kept", nil)
}
