package scheduler

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestASmallGangsBindDoesNotWaitForAllOfAGiants(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all, giant, small := make(chan struct{}, maxBinds), make(chan struct{}, maxBinds), make(chan struct{}, maxBinds)
		var sent atomic.Int32
		for range 2048 {
			go func() {
				defer takeTurn(giant, all)()
				sent.Add(1)
				time.Sleep(time.Second)
			}()
		}
		synctest.Wait()
		done := takeTurn(small, all)
		if before := sent.Load(); before > 2*maxBinds {
			t.Errorf("%d of the giant's binds went first, want at most %d", before, 2*maxBinds)
		}
		done()
		time.Sleep(time.Hour)
	})
}
