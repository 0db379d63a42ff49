package stop

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"gangline.dev/gangline/internal/scheduler/report"
)

// repeat makes a request until it returns nil, or ctx ends.
func repeat(ctx context.Context, what string, request func(context.Context) error) {
	delay := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Steps: 10, Cap: 5 * time.Second}.DelayFunc()
	for ctx.Err() == nil {
		bounded, cancel := context.WithTimeout(ctx, report.RequestTimeout)
		err := request(bounded)
		cancel()
		if err == nil {
			return
		}
		logRetry(ctx, err, what)
		sleep(ctx, delay())
	}
}

func logRetry(ctx context.Context, err error, what string) {
	// A conflict only means that somebody else wrote first.
	if apierrors.IsConflict(err) || ctx.Err() != nil {
		return
	}
	klog.FromContext(ctx).Error(err, "A step of a stop failed, and is repeated", "step", what)
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
