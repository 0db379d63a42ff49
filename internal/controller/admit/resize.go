package admit

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"

	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/quota"
)

// grantLasts is ample time for an accepted resize to be stored, and to reach every replica's books.
const grantLasts = 30 * time.Second

// resizer answers for the resizes of pods.
type resizer struct {
	bypass bypass
	books  Books
	grants *grants
}

// reviewResize refuses to grow a running pod past its owner's limits.
func (rs *resizer) reviewResize(ctx context.Context, req admission.Request) admission.Response {
	old, sent, err := podsOf(&req)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	// The scheduler judges a pod that still waits for it at its new size.
	counts := accounting.Counts(&old.Spec) || rs.books.Holds(old.UID) != nil
	if rs.bypass == bypassAllow || !counts || old.Spec.NodeName == "" && !request.PassedGate(old) {
		return admission.Allowed("")
	}
	before, after := accounting.Requests(old), accounting.Requests(resized(old, sent))
	limits, err := limitsOf(rs.books, accounting.Owner(old))
	g := grant{Until: time.Now().Add(grantLasts), Sizes: map[quota.Pool]int64{}}
	for _, a := range limits {
		if (a.Kind == quota.PerUser || a.Kind == quota.Total) && after[a.Name] > before[a.Name] {
			g.Sizes[a.Pool()] = after[a.Name]
		}
	}
	if len(g.Sizes) == 0 {
		return answer(err)
	}
	return answer(rs.grants.add(ctx, old.UID, g, req.DryRun != nil && *req.DryRun, func(others map[types.UID]grant) error {
		return rs.checkGrowth(old, g, others)
	}))
}

// resized takes from a request only the fields that a resize stores. The API server drops the others
// after admission, so they may say anything.
func resized(old, sent *corev1.Pod) *corev1.Pod {
	pod := old.DeepCopy()
	resize := func(containers, like []corev1.Container) {
		for i := range min(len(containers), len(like)) {
			containers[i].Resources = like[i].Resources
		}
	}
	resize(pod.Spec.Containers, sent.Spec.Containers)
	resize(pod.Spec.InitContainers, sent.Spec.InitContainers)
	pod.Spec.Resources = sent.Spec.Resources
	return pod
}

// checkGrowth counts what other pods were granted, as far as the books do not show it yet.
func (rs *resizer) checkGrowth(pod *corev1.Pod, own grant, others map[types.UID]grant) error {
	// The pods are read before the sums, so that a resize which arrives in between counts twice, and not never.
	holds := map[types.UID]quota.Resources{pod.UID: rs.books.Holds(pod.UID)}
	for uid := range others {
		holds[uid] = rs.books.Holds(uid)
	}
	for _, a := range rs.books.Allowances(accounting.Owner(pod)) {
		for uid, g := range others {
			a.Used += max(0, g.Sizes[a.Pool()]-holds[uid][a.Name])
		}
		if r := a.Check(quota.Resources{a.Name: own.Sizes[a.Pool()] - holds[pod.UID][a.Name]}); r != nil && own.Sizes[a.Pool()] > 0 {
			r.Never = false
			return errors.New(explain.CannotGrow(r, subjectOf(pod)))
		}
	}
	return nil
}

// grant is an accepted resize: what the pod now counts against each limit.
type grant struct {
	Until time.Time            `json:"until"`
	Sizes map[quota.Pool]int64 `json:"sizes"`
}

// grants keeps the recent grants in a ConfigMap, by pod. A write fails if another replica has written
// since the read, so simultaneous resizes are judged one after the other.
type grants struct {
	key    client.ObjectKey
	reader client.Reader
	writer client.Writer
	// mu spares the requests of one replica their conflicts with each other.
	mu sync.Mutex
}

// add records a pod's grant, if check finds room for it beside those of other pods.
func (gs *grants) add(ctx context.Context, uid types.UID, g grant, dryRun bool, check func(map[types.UID]grant) error) error {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	overtaken := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	return retry.OnError(wait.Backoff{Steps: 200, Duration: 5 * time.Millisecond, Jitter: 2}, overtaken, func() error {
		stored := &corev1.ConfigMap{}
		if err := gs.reader.Get(ctx, gs.key, stored); client.IgnoreNotFound(err) != nil {
			return err
		}
		all := liveGrants(stored.Data)
		earlier := all[uid]
		delete(all, uid)
		if err := check(all); err != nil || dryRun {
			return err
		}
		all[uid] = g.after(earlier)
		stored.Namespace, stored.Name, stored.Data = gs.key.Namespace, gs.key.Name, map[string]string{}
		for uid, g := range all {
			// Times, strings and numbers always marshal.
			text, _ := json.Marshal(g)
			stored.Data[string(uid)] = string(text)
		}
		if stored.ResourceVersion == "" {
			return gs.writer.Create(ctx, stored)
		}
		return gs.writer.Update(ctx, stored)
	})
}

// after keeps what the pod's last grant gave it, which may be of another resource.
func (g grant) after(earlier grant) grant {
	g.Sizes = maps.Clone(g.Sizes)
	for pool, size := range earlier.Sizes {
		g.Sizes[pool] = max(g.Sizes[pool], size)
	}
	return g
}

func liveGrants(data map[string]string) map[types.UID]grant {
	live := map[types.UID]grant{}
	for uid, text := range data {
		var g grant
		if json.Unmarshal([]byte(text), &g) == nil && time.Now().Before(g.Until) {
			live[types.UID(uid)] = g
		}
	}
	return live
}
