package accounting

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// maxHeld keeps a UserQuota well below the size of the largest object.
const maxHeld = 5000

func limitKey(a quota.Allowance) string { return string(a.Kind) + "/" + a.Name }

// The keys of the limits on time.
const maxRuntimeKey, reclaimIdleAfterKey = "maxRuntime", "reclaimIdleAfter"

// heldKeys returns the keys of a namespace's limits, by the quota that sets them.
func heldKeys(ledger *quota.Ledger, namespace string) map[string][]string {
	keys, times := map[string][]string{}, ledger.NamespaceTimeLimits()[namespace]
	for _, a := range ledger.NamespaceLimits()[namespace] {
		keys[a.Quota] = append(keys[a.Quota], limitKey(a))
	}
	if limit := times.MaxRuntime; limit.Length > 0 {
		keys[limit.Quota] = append(keys[limit.Quota], maxRuntimeKey)
	}
	if limit := times.ReclaimIdleAfter; limit.Length > 0 {
		keys[limit.Quota] = append(keys[limit.Quota], reclaimIdleAfterKey)
	}
	return keys
}

// PublishHeld returns, for each quota's status, the namespaces that are held to its limits. It takes
// the namespaces' UIDs by name.
func PublishHeld(ledger *quota.Ledger, uids map[string]types.UID) map[string][]v1alpha1.HeldNamespaces {
	published, listed := map[string][]v1alpha1.HeldNamespaces{}, map[string]int{}
	byUID := map[types.UID]string{}
	for _, namespace := range slices.AppendSeq(slices.Collect(maps.Keys(ledger.NamespaceLimits())), maps.Keys(ledger.NamespaceTimeLimits())) {
		if uid, ok := uids[namespace]; ok {
			byUID[uid] = namespace
		}
	}
	// The order of the names would tell something of them.
	for _, uid := range slices.Sorted(maps.Keys(byUID)) {
		for name, held := range heldKeys(ledger, byUID[uid]) {
			listed[name]++
			if listed[name] > maxHeld {
				continue
			}
			at := slices.IndexFunc(published[name], func(h v1alpha1.HeldNamespaces) bool { return slices.Equal(h.Limits, held) })
			if at < 0 {
				at = len(published[name])
				published[name] = append(published[name], v1alpha1.HeldNamespaces{Limits: held})
			}
			published[name][at].UIDs = append(published[name][at].UIDs, uid)
		}
	}
	return published
}

// ReadHeld is the inverse of PublishHeld, for the namespaces whose names the reader knows.
func ReadHeld(quotas []*v1alpha1.UserQuota, names map[types.UID]string) (map[string][]quota.Allowance, map[string]quota.TimeLimits) {
	limits, times := map[string][]quota.Allowance{}, map[string]quota.TimeLimits{}
	for _, uq := range quotas {
		for _, held := range uq.Status.Namespaces {
			q := Quota(uq)
			allowances := allowancesOf(q, held.Limits)
			for _, uid := range held.UIDs {
				if name, ok := names[uid]; ok {
					limits[name], times[name] = append(limits[name], allowances...), withTimesOf(q, held.Limits, times[name])
				}
			}
		}
	}
	return limits, times
}

func withTimesOf(q quota.Quota, keys []string, times quota.TimeLimits) quota.TimeLimits {
	if q.MaxRuntime != nil && slices.Contains(keys, maxRuntimeKey) {
		times.MaxRuntime = quota.TimeLimit{Length: *q.MaxRuntime, Quota: q.Name}
	}
	if q.ReclaimIdleAfter != nil && slices.Contains(keys, reclaimIdleAfterKey) {
		times.ReclaimIdleAfter = quota.TimeLimit{Length: *q.ReclaimIdleAfter, Quota: q.Name}
	}
	return times
}

// allowancesOf leaves out a limit that the quota has lost since its status was written.
func allowancesOf(q quota.Quota, keys []string) (allowances []quota.Allowance) {
	amounts := map[quota.Kind]map[string]int64{quota.PerUser: q.PerUser, quota.Total: q.Total, quota.Model: q.Models}
	if q.Hours != nil {
		amounts[quota.Hours] = map[string]int64{string(q.Hours.Per): q.Hours.Limit}
	}
	for _, key := range keys {
		kind, name, _ := strings.Cut(key, "/")
		if limit, ok := amounts[quota.Kind(kind)][name]; ok {
			allowances = append(allowances, quota.Allowance{Kind: quota.Kind(kind), Quota: q.Name, Name: name, Limit: limit, Reject: q.Reject, OfPeople: true})
		}
	}
	return allowances
}
