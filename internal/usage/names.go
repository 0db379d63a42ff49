package usage

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"gangline.dev/gangline/internal/accounting"
)

const (
	// New names are looked for every namesEvery, and the ConfigMap is read at least every namesCheckedEvery.
	namesEvery, namesCheckedEvery = 5 * time.Second, time.Minute
	// maxNames fit into a ConfigMap however long they are.
	maxNames = 10_000
)

// NameKeeper keeps the names of the namespaces that the histories have by UID, so that an administrator's
// report can name one that has been deleted. They are in a ConfigMap, since not everyone may know them.
type NameKeeper struct {
	books      *Books
	configMaps corev1client.ConfigMapInterface

	// saved is what the ConfigMap had when it was checked.
	saved   map[string]string
	checked time.Time
}

// NewNameKeeper takes the ConfigMaps of Gangline's namespace.
func NewNameKeeper(books *Books, configMaps corev1client.ConfigMapInterface) *NameKeeper {
	return &NameKeeper{books: books, configMaps: configMaps}
}

// Run writes until ctx ends. Only the controller's leader runs it.
func (k *NameKeeper) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		request, cancel := context.WithTimeout(ctx, writeTimeout)
		defer cancel()
		if err := k.pass(request, time.Now()); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot keep the names of namespaces", "configMap", accounting.NamespaceNames)
		}
	}, namesEvery)
}

func (k *NameKeeper) pass(ctx context.Context, now time.Time) error {
	if ready := k.books.Ready() == nil; !ready {
		return nil
	}
	known, lastUsed := k.read()
	maps.Copy(known, k.saved)
	if now.Sub(k.checked) < namesCheckedEvery && maps.Equal(neededNames(known, lastUsed), k.saved) {
		return nil
	}
	stored, err := k.configMaps.Get(ctx, accounting.NamespaceNames, metav1.GetOptions{})
	missing := apierrors.IsNotFound(err)
	if missing {
		stored, err = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: accounting.NamespaceNames}}, nil
	}
	if err != nil {
		return err
	}
	maps.Copy(known, stored.Data)
	names := neededNames(known, lastUsed)
	if !maps.Equal(names, stored.Data) {
		stored.Data = names
		if missing {
			_, err = k.configMaps.Create(ctx, stored, metav1.CreateOptions{})
		} else {
			_, err = k.configMaps.Update(ctx, stored, metav1.UpdateOptions{})
		}
	}
	if err == nil {
		k.saved, k.checked = names, now
	}
	return err
}

// read returns by UID the names that the books know, and the last month in which each namespace was used.
func (k *NameKeeper) read() (known, lastUsed map[string]string) {
	known, lastUsed = map[string]string{}, map[string]string{}
	k.books.mu.Lock()
	for name, uid := range k.books.historian.uids.values {
		known[string(uid)] = name
	}
	usages := slices.Collect(maps.Values(k.books.usages))
	k.books.mu.Unlock()
	for _, u := range usages {
		for _, m := range u.Status.History.Months {
			for _, line := range m.Lines {
				lastUsed[string(line.NamespaceUID)] = max(lastUsed[string(line.NamespaceUID)], m.Month)
			}
		}
	}
	return known, lastUsed
}

// neededNames returns the known names of the namespaces that were used. If they are too many, the latest are kept.
func neededNames(known, lastUsed map[string]string) map[string]string {
	uids := slices.DeleteFunc(slices.Collect(maps.Keys(known)), func(uid string) bool { return lastUsed[uid] == "" })
	slices.SortFunc(uids, func(a, b string) int { return cmp.Or(cmp.Compare(lastUsed[b], lastUsed[a]), cmp.Compare(a, b)) })
	names := map[string]string{}
	for _, uid := range uids[:min(len(uids), maxNames)] {
		names[uid] = known[uid]
	}
	return names
}
