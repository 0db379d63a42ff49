package scheduler

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestTheViewIsRenewedBeforeItExpires(t *testing.T) {
	for seed := range uint64(20) {
		random, now := rand.New(rand.NewPCG(seed, 0)), time.Unix(1e9, 0)
		var pace viewPace
		pace.published(now, 0)
		quiet := seed%2 == 0
		for range 2000 {
			now = now.Add(500 * time.Millisecond)
			pace.changed = pace.changed || !quiet && random.IntN(8) == 0
			if !now.Before(pace.due(now, !quiet && random.IntN(20) > 0)) {
				pace.published(now, []int{0, 10, 1000, 20_000}[random.IntN(4)])
			}
			if left := pace.expires.Sub(now); left < 4*time.Second || left > 75*time.Second {
				t.Fatalf("seed %d: the view expires in %v", seed, left)
			}
		}
	}
}
