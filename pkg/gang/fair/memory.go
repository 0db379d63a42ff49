package fair

import (
	"math"
	"time"

	"gangline.dev/gangline/pkg/quota"
)

// DefaultHalfLife is how long it takes for past use to count half.
const DefaultHalfLife = 7 * 24 * time.Hour

// ShortestHalfLife is the least that one may be, unless it is zero.
const ShortestHalfLife = time.Second

const (
	// horizons is how many times as long as the Horizon the half-life is. With a longer Horizon, a small team
	// whose large jobs come and go would get more than its share: it holds nothing whenever it asks.
	horizons = 84
	// steps is how often in a half-life past use is counted anew, which for a week is every 30 minutes.
	steps = 336
	// grain is the least past use that counts, in GPUs. Owners who have hardly used anything go by age. Sums of
	// it are exact, so they do not depend on their order.
	grain = 0.25
)

// Horizon returns for how long a GPU must have been used to count as much as one that is held now. With
// the default half-life it is two hours.
func Horizon(halfLife time.Duration) time.Duration { return halfLife / horizons }

// Use is GPU time that was spread evenly from one time to another.
type Use struct {
	From, To   time.Time
	GPUSeconds float64
}

// memory is one user's use of GPUs, of which each second counts half after a half-life.
type memory struct {
	// user has the groups that the GPUs were used with. The use counts for whichever team covers those now.
	user quota.User
	// seconds is the decayed GPU time as of since, from when the user has held so many gpus.
	seconds, gpus float64
	since         time.Time
	// counted is seconds as of the last step, in the GPUs that it counts as.
	counted float64
}

// catchUp adds what has been held up to now.
func (m *memory) catchUp(now time.Time, halfLife time.Duration) {
	if !now.After(m.since) {
		return
	}
	held := Use{m.since, now, m.gpus * now.Sub(m.since).Seconds()}
	m.seconds, m.since = m.seconds*left(now.Sub(m.since), halfLife)+held.asOf(now, halfLife), now
}

func (m *memory) count(halfLife time.Duration) {
	m.counted = math.Floor(m.seconds/Horizon(halfLife).Seconds()/grain) * grain
}

// faded reports whether nothing is held, and too little is left to be worth keeping.
func (m *memory) faded(halfLife time.Duration) bool {
	return m.gpus == 0 && m.seconds < grain*Horizon(halfLife).Seconds()/10
}

// asOf returns what the use counts as at a later time, in GPU-seconds.
func (u Use) asOf(now time.Time, halfLife time.Duration) float64 {
	atItsEnd := u.GPUSeconds
	if rate := math.Ln2 * u.To.Sub(u.From).Seconds() / halfLife.Seconds(); rate > 0 {
		atItsEnd *= -math.Expm1(-rate) / rate
	}
	return atItsEnd * left(max(0, now.Sub(u.To)), halfLife)
}

// left returns the part of some use that still counts after a time.
func left(after, halfLife time.Duration) float64 {
	return math.Exp2(-after.Seconds() / halfLife.Seconds())
}
