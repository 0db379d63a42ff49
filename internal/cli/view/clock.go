package view

import (
	"net/http"
	"sync"
	"time"
)

// clock tells the API server's time, which it learns from the Date of each response. The times in the
// cluster's objects are compared with that, since the clock of the user's machine may be off.
type clock struct {
	// mu guards ahead, which is how far the server's clock is ahead of this machine's.
	mu    sync.Mutex
	ahead time.Duration
}

func (c *clock) now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Now().Add(c.ahead)
}

// learn corrects the clock by the least that agrees with a response. The server made it at some time
// between sent and received, and in the second that begins at date.
func (c *clock) learn(sent, received, date time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ahead = min(max(c.ahead, date.Sub(received)), date.Add(time.Second).Sub(sent))
}

// datedTransport hands the date of each response to a clock.
type datedTransport struct {
	next  http.RoundTripper
	clock *clock
}

// RoundTrip implements http.RoundTripper.
func (t datedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	sent := time.Now()
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		t.clock.learn(sent, time.Now(), date)
	}
	return response, nil
}

// WrappedRoundTripper lets client-go reach the transport below.
func (t datedTransport) WrappedRoundTripper() http.RoundTripper { return t.next }
