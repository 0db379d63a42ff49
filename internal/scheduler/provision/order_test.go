package provision

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
)

var atomic = Settings{Class: "best-effort-atomic-scale-up.autoscaling.x-k8s.io"}

// gangOf returns a gang of pods that are alike until the edits have seen them.
func gangOf(namespace, name string, pods int, edits ...func(int, *gang.Member, *corev1.Pod)) Gang {
	key := namespace + "/" + name
	g := Gang{Key: key, Name: key, Owner: corev1.ObjectReference{Namespace: namespace, Name: name}}
	for i := range pods {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Env: []corev1.EnvVar{{Name: "TOKEN"}}}}}}
		m := &gang.Member{Pod: pod, Shape: "worker", Devices: gang.DevicesFor(8, 0)}
		for _, edit := range edits {
			edit(i, m, pod)
		}
		g.Members = append(g.Members, m)
	}
	return g
}

func mount(pod *corev1.Pod, claim string) {
	source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "data", VolumeSource: source})
}

func TestPodSets(t *testing.T) {
	annotating := func(key string) func(int, *gang.Member, *corev1.Pod) {
		return func(_ int, _ *gang.Member, p *corev1.Pod) { p.Annotations = map[string]string{key: "other"} }
	}
	ownClaim := func(i int, _ *gang.Member, p *corev1.Pod) { mount(p, fmt.Sprint("data-", i)) }
	for name, c := range map[string]struct {
		pods int
		edit func(int, *gang.Member, *corev1.Pod)
		want []int
	}{
		"one claim for all":    {1000, func(_ int, _ *gang.Member, p *corev1.Pod) { mount(p, "data") }, []int{1000}},
		"a leader":             {5, func(i int, m *gang.Member, _ *corev1.Pod) { m.Shape = fmt.Sprint(min(i, 1)) }, []int{1, 4}},
		"as many as may be":    {mostPodSets, ownClaim, slices.Repeat([]int{1}, mostPodSets)},
		"too many":             {mostPodSets + 1, ownClaim, nil},
		"ResourceClaims":       {2, func(_ int, _ *gang.Member, p *corev1.Pod) { p.Spec.ResourceClaims = make([]corev1.PodResourceClaim, 1) }, nil},
		"another's request":    {2, annotating(consuming[0]), nil},
		"another's, as of old": {2, annotating(consuming[1]), nil},
		"routed":               {2, annotating(v1alpha1.AnnotationRouted), nil},
	} {
		var got []int
		if o := atomic.NewOrder(gangOf("a", "train", c.pods, c.edit)); o != nil {
			for _, set := range o.sets {
				got = append(got, set.count)
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: the counts are %v, want %v", name, got, c.want)
		}
	}
}

func TestARequestsNameIsValidAndChangesWithItsSpec(t *testing.T) {
	names := map[string]bool{}
	add := func(s Settings, g Gang) {
		name := s.NewOrder(g).id.Name
		if names[name] || len(validation.IsDNS1123Label(name)) > 0 {
			t.Errorf("%q is taken, or not valid", name)
		}
		names[name] = true
	}
	for _, name := range []string{"train", "Odd_name.", strings.Repeat("a-", 120) + "x", strings.Repeat("a-", 120) + "y"} {
		add(atomic, gangOf("a", name, 4))
	}
	add(atomic, gangOf("a", "train", 5))
	add(Settings{Class: "other"}, gangOf("a", "train", 4))
	add(Settings{Class: "other", Parameters: map[string]string{"k": "v"}}, gangOf("a", "train", 4))
}

func TestATemplateHasOnlyWhatDecidesWhereAPodFits(t *testing.T) {
	g := gangOf("a", "train", 1, func(_ int, _ *gang.Member, p *corev1.Pod) {
		p.Spec.NodeSelector = map[string]string{"pool": "h100"}
		p.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}}}
		mount(p, "data")
	})
	spec := atomic.NewOrder(g).template(0).Template.Spec
	if spec.NodeSelector["pool"] != "h100" || len(spec.Volumes) != 1 || spec.Volumes[0].Name != "data" || spec.Containers[0].Env != nil {
		t.Errorf("the template is %v", &spec)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for named, s := range map[string]Settings{
		"provisioningClass": {Class: "Not a class"},
		`"long"`:            {Class: "a", Parameters: map[string]string{"long": strings.Repeat("x", longestParameter+1)}},
	} {
		if err := s.Validate(); err == nil || !strings.Contains(err.Error(), named) {
			t.Errorf("got %v, want an error that names %s", err, named)
		}
	}
}
