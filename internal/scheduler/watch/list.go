package watch

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/tools/cache"
)

// listWatch reads a custom kind, which comes only as JSON. It begins with a plain list: client-go
// parses each event of a watch five times over, which for thousands of objects is seconds.
type listWatch struct{ *cache.ListWatch }

// IsWatchListSemanticsUnSupported keeps the informer from asking for its first objects as events.
func (listWatch) IsWatchListSemanticsUnSupported() bool { return true }

func newListWatch(client cache.Getter, resource string, empty runtime.Object) listWatch {
	lw := cache.NewListWatchFromClient(client, resource, metav1.NamespaceAll, fields.Everything())
	lw.ListWithContextFunc = func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		if options.ResourceVersion == "0" {
			// That version would allow an API server that has fallen behind to answer.
			options.ResourceVersion = ""
		}
		result := client.Get().Resource(resource).VersionedParams(&options, metav1.ParameterCodec).Do(ctx)
		text, err := result.Raw()
		if err != nil {
			// This one has the server's own status, by which the informer knows a version that is too old.
			return nil, result.Error()
		}
		list := empty.DeepCopyObject()
		return list, json.Unmarshal(text, list)
	}
	return listWatch{lw}
}
