package accounting

import (
	"maps"
	"testing"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

func TestTimeLimitThatCannotBeReadIsFound(t *testing.T) {
	for text, bad := range map[string]bool{"": false, "0": false, "168h": false, "7d": true, "-1h": true} {
		found := maps.Collect(UnreadableTimes(&v1alpha1.UserQuotaSpec{MaxRuntime: "1h", ReclaimIdleAfter: text}))
		if found["maxRuntime"] != "" || (found["reclaimIdleAfter"] != "") != bad {
			t.Errorf("with %q it finds %v", text, found)
		}
	}
}
