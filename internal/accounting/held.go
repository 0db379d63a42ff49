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

// PublishHeld returns, for each quota's status, the namespaces that are held to its limits. It takes
// those limits and the namespaces' UIDs by name.
func PublishHeld(limits map[string][]quota.Allowance, uids map[string]types.UID) map[string][]v1alpha1.HeldNamespaces {
	published, listed := map[string][]v1alpha1.HeldNamespaces{}, map[string]int{}
	byUID := map[types.UID][]quota.Allowance{}
	for namespace, held := range limits {
		if uid, ok := uids[namespace]; ok {
			byUID[uid] = held
		}
	}
	// The order of the names would tell something of them.
	for _, uid := range slices.Sorted(maps.Keys(byUID)) {
		keys := map[string][]string{}
		for _, a := range byUID[uid] {
			keys[a.Quota] = append(keys[a.Quota], limitKey(a))
		}
		for name, held := range keys {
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
func ReadHeld(quotas []*v1alpha1.UserQuota, names map[types.UID]string) map[string][]quota.Allowance {
	limits := map[string][]quota.Allowance{}
	for _, uq := range quotas {
		for _, held := range uq.Status.Namespaces {
			allowances := allowancesOf(Quota(uq), held.Limits)
			for _, uid := range held.UIDs {
				if name, ok := names[uid]; ok {
					limits[name] = append(limits[name], allowances...)
				}
			}
		}
	}
	return limits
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
