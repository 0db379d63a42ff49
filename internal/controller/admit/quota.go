package admit

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/claims"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
)

// quotaCheck judges a job against its owner's limits.
type quotaCheck struct {
	bypass bypass
	books  Books
	live   client.Reader
}

// checkQuota returns an error if a new object must be refused, or else a warning, which may be empty.
func (q *quotaCheck) checkQuota(ctx context.Context, s *submission, owner quota.User, allowances []quota.Allowance) (string, error) {
	least, whole := q.asks(ctx, s, s.object)
	over := refusals(allowances, least, false)
	for _, r := range over {
		if r.Never && r.onAnyGPU(least) {
			return "", errors.New(explain.OverQuota(r.Refusal, s.subject()))
		}
	}
	// A job that is within a floor takes a team's total back from those who borrow it.
	waits := func(r refusal) bool {
		return r.Kind != quota.Total || r.Name != quota.GPU || !q.books.Floors(owner).Holding(r.Ask).Exists()
	}
	if s.kind.Later || s.object.suspended || len(over) > 0 && !slices.ContainsFunc(over, waits) {
		return "", nil
	}
	for _, r := range over {
		if r.Reject && !s.byOperator() {
			return "", errors.New(explain.QuotaRejected(r.Refusal, s.subject()))
		}
	}
	if at := slices.IndexFunc(over, func(r refusal) bool { return r.Never }); at >= 0 {
		return explain.OverQuota(over[at].Refusal, s.subject()) + " It is accepted only because nodes with larger GPUs may join.", nil
	}
	if len(over) > 0 {
		return explain.QuotaAccepted(over[0].Refusal, s.subject(), over[0].waits), nil
	}
	// An autoscaler may add another model, so a limit on the cluster's only model just warns.
	if likely := refusals(q.onSoleModel(allowances), least, true); len(likely) > 0 {
		r := likely[0]
		if r.Never && r.waits {
			return explain.OverQuota(r.Refusal, s.subject()) + " It is accepted only because nodes of another model may join.", nil
		}
		return explain.QuotaAccepted(r.Refusal, s.subject(), r.waits), nil
	}
	if partly := refusals(allowances, whole, false); len(partly) > 0 {
		return explain.QuotaPartly(partly[0].Refusal, s.subject(), partly[0].waits), nil
	}
	return "", nil
}

// checkQuotaOfEdit is checkQuota for an update. The job's own pods are among those in use, so only
// "never" can be judged. A job that a lowered quota has left too large may be edited if it does not grow.
func (q *quotaCheck) checkQuotaOfEdit(ctx context.Context, s *submission, allowances []quota.Allowance) (warning string, err error) {
	least, _ := q.asks(ctx, s, s.object)
	for _, r := range refusals(allowances, least, false) {
		if !r.Never {
			continue
		}
		warning = explain.OverQuota(r.Refusal, s.subject())
		if !r.onAnyGPU(least) {
			continue
		}
		before, _ := q.asks(ctx, s, s.old)
		if was := refusals([]quota.Allowance{r.Allowance}, before, false); len(was) == 0 || was[0].Ask < r.Ask {
			return "", errors.New(warning)
		}
	}
	return warning, nil
}

// onSoleModel returns the limits on a model that every GPU of the cluster is of today.
func (q *quotaCheck) onSoleModel(allowances []quota.Allowance) []quota.Allowance {
	return slices.DeleteFunc(slices.Clone(allowances), func(a quota.Allowance) bool {
		if a.Kind != quota.Model {
			return true
		}
		models := q.books.Models()
		return len(models) == 0 || slices.ContainsFunc(models, func(model string) bool { return !quota.MatchModel(a.Name, model) })
	})
}

// ask is what some pods request together.
type ask struct {
	// byModel is keyed by the GPU model that the pods' nodeSelector names, or by "".
	byModel map[string]quota.Resources
	// sharePrices has the part of each that shares make up, which would be less on larger GPUs than the cluster has.
	sharePrices map[string]int64
	// waits is true if the pods wait until they fit.
	waits bool
}

// asks returns what each of an object's gangs needs in order to start and what each single pod needs,
// and then what each gang needs for all its pods. In doubt it says less: a refusal must never be wrong.
func (q *quotaCheck) asks(ctx context.Context, s *submission, o *object) (least, whole []ask) {
	for _, d := range q.bypass.drafts(o) {
		if first := &d.Batches[0].Pod.Spec; !accounting.Counts(first) && !s.usesGPUs(first) {
			continue
		}
		if d.Pods() > 1 {
			// A PodGroup may be made after its pods. Until then, single pods are judged.
			_ = d.Declare(liveObjects{ctx, q.live, s.namespace})
			least = append(least, q.ask(s, d.Least()...))
		}
		for _, b := range d.Batches {
			least = append(least, q.ask(s, workload.Batch{Pod: b.Pod, Pods: 1}))
		}
		whole = append(whole, q.ask(s, d.Batches...))
	}
	return least, whole
}

func (b bypass) drafts(o *object) []*workload.Draft {
	if o.source == nil {
		return []*workload.Draft{workload.DraftOf(workload.PodOf(&o.templates[0]))}
	}
	// A template that cannot be read makes no pods, and is refused elsewhere if it names Gangline.
	drafts, _ := workload.DraftsOf(o.source, b.reachesScheduler)
	return drafts
}

// ask counts each share as the least fraction of a GPU that it can turn out to be, and each claim likewise.
func (q *quotaCheck) ask(s *submission, batches ...workload.Batch) ask {
	shared := map[string]bool{}
	k := ask{byModel: map[string]quota.Resources{}, sharePrices: map[string]int64{}, waits: q.bypass.waitsForQuota(&batches[0].Pod.Spec)}
	for _, b := range batches {
		share, model := gang.DevicesFor(0, request.MemoryGiB(&b.Pod.Spec)), b.Pod.Spec.NodeSelector[request.ModelLabel]
		each := share.LeastCharge(accounting.Requests(b.Pod), q.books.LargestGPU())
		if share.MemoryGiB > 0 {
			k.sharePrices[model] += (each[quota.GPU] - share.LeastCharge(nil, 0)[quota.GPU]) * int64(b.Pods)
		}
		if k.byModel[model] == nil {
			k.byModel[model] = quota.Resources{}
		}
		k.byModel[model].Add(each, b.Pods)
		for _, ref := range claims.RefsOf(b.Pod) {
			price, times := ref.Price(s.namespace, s.claims), b.Pods
			if ref.Shared() && times > 0 {
				if price.Allocated || shared[ref.Name] {
					continue
				}
				times, shared[ref.Name] = 1, true
			}
			k.byModel[model].Add(accounting.WithGPUs(nil, price.Least), times)
		}
	}
	return k
}

type refusal struct {
	*quota.Refusal
	waits bool
}

// onAnyGPU reports whether some ask would pass the refusal's limit even with its shares on GPUs of any size.
func (r refusal) onAnyGPU(asks []ask) bool {
	cheapest := make([]ask, len(asks))
	for i, k := range asks {
		cheapest[i].byModel = map[string]quota.Resources{}
		for model, requests := range k.byModel {
			cheapest[i].byModel[model] = quota.Resources{quota.GPU: -k.sharePrices[model]}
			cheapest[i].byModel[model].Add(requests, 1)
		}
	}
	again := refusals([]quota.Allowance{r.Allowance}, cheapest, false)
	return len(again) > 0 && again[0].Never
}

// refusals has the largest ask that each allowance refuses. A limit on a model binds the pods that
// name the model, or with anyModel all pods.
func refusals(allowances []quota.Allowance, asks []ask, anyModel bool) (all []refusal) {
	for _, a := range allowances {
		var largest refusal
		for _, k := range asks {
			bound := quota.Resources{}
			for model, requests := range k.byModel {
				if anyModel || a.Kind != quota.Model || quota.MatchModel(a.Name, model) {
					bound.Add(requests, 1)
				}
			}
			if r := a.Check(bound); r != nil && (largest.Refusal == nil || r.Ask > largest.Ask) {
				largest = refusal{r, k.waits}
			}
		}
		if largest.Refusal != nil {
			all = append(all, largest)
		}
	}
	return all
}

// liveObjects implements workload.Objects for one request. It also reports an object that does not
// exist as an error, which its one caller treats alike.
type liveObjects struct {
	ctx       context.Context
	api       client.Reader
	namespace string
}

func (l liveObjects) Get(ref workload.Ref) (*unstructured.Unstructured, error) {
	o := &unstructured.Unstructured{Object: map[string]any{"apiVersion": ref.APIVersion, "kind": ref.Kind}}
	if err := l.api.Get(l.ctx, client.ObjectKey{Namespace: l.namespace, Name: ref.Name}, o); err != nil {
		return nil, err
	}
	return o, nil
}
