package explain

import (
	"strings"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// AcceptedAsArray adds to a refusal that the job would be accepted if each of its pods were a gang by itself.
func AcceptedAsArray(refusal string) string {
	return strings.TrimSuffix(refusal, ".") + ". All its pods count as one gang. If they need not run at the same time, as in a sweep, " +
		"give the pod template the annotation " + v1alpha1.AnnotationGangSize + `: "1", and the job will be accepted.`
}
