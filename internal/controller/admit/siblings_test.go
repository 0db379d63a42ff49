package admit

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
	clocktesting "k8s.io/utils/clock/testing"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

func TestOnlyLikePodsOfOneJobShareAReadOfIt(t *testing.T) {
	member := func(index int, kind, uid, labels, spec string) call {
		metadata := fmt.Sprintf(`ownerReferences: [{apiVersion: %s, kind: %s, name: x, uid: %s, controller: true}],
			labels: {batch.kubernetes.io/job-completion-index: "%d", %s}`, apiVersions[kind], kind, uid, index, labels)
		return call{by: trusted, object: manifest("Pod", metadata, fmt.Sprintf("hostname: x-%d, volumes: [{name: kube-api-access-%[1]d}], %s", index, spec))}
	}
	for name, tc := range map[string]struct {
		kind  string
		next  call
		after time.Duration
		want  string
	}{
		"the next pod":         {"Job", member(1, "Job", "Job", "", ours(1)), 0, "ann"},
		"a moment later":       {"Job", member(1, "Job", "Job", "", ours(1)), 2 * keepSiblings, "bob"},
		"of an edited spec":    {"Job", member(1, "Job", "Job", "", ours(2)), 0, "bob"},
		"of edited labels":     {"Job", member(1, "Job", "Job", "new: label", ours(1)), 0, "bob"},
		"of a namesake":        {"Job", member(1, "Job", "another", "", ours(1)), 0, "refused"},
		"of any other kind":    {"StatefulSet", member(1, "StatefulSet", "StatefulSet", "", ours(1)), 0, "bob"},
		"that a person forged": {"Job", call{by: "eve", object: member(1, "Job", "Job", "", ours(1)).object}, 0, "eve"},
	} {
		t.Run(name, func(t *testing.T) {
			first, now := member(0, tc.kind, tc.kind, "", ours(1)), clocktesting.NewFakeClock(time.Now())
			parent := manifest(tc.kind, "annotations: {gangline.dev/owner: ann}", "")
			first.stored = stored{parent}
			h, req := prepare(t, first)
			h.owners.recent = cache.NewLRUExpireCacheWithClock(maxAnswers, now)
			expect(t, h.Handle(t.Context(), req), "accepted")

			parent.SetAnnotations(map[string]string{v1alpha1.AnnotationOwner: "bob"})
			now.Step(tc.after)
			_, req = prepare(t, tc.next)
			got := "refused"
			if r := h.Handle(t.Context(), req); r.Allowed {
				got = r.Patches[0].Value.(map[string]string)[v1alpha1.AnnotationOwner]
			}
			if got != tc.want {
				t.Errorf("got %s, want %s", got, tc.want)
			}
		})
	}
}
