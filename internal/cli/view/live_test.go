package view

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

func TestARefusalIsBelievedOnlyFromAServerThatHasStarted(t *testing.T) {
	refused, down := apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no")), errors.New("down")
	var d doubt
	for i, step := range []struct {
		outcome error
		ready   bool
		want    error
	}{
		{refused, false, refused}, {refused, false, refused},
		{down, false, down}, {refused, false, errStarting}, {refused, false, errStarting}, {nil, true, nil},
		{refused, false, errStarting}, {refused, true, refused}, {refused, false, refused},
	} {
		if got := d.judge(step.outcome, step.ready); !errors.Is(got, step.want) {
			t.Fatalf("step %d: got %v, want %v", i, got, step.want)
		}
	}
	d = doubt{armed: true, since: time.Now().Add(-2 * longestStart)}
	if got := d.judge(refused, false); !errors.Is(got, refused) {
		t.Errorf("a server that never says that it is ready: got %v", got)
	}
}

func TestTheQueueExpiresByTheClustersClock(t *testing.T) {
	for _, off := range []time.Duration{0, -5 * time.Hour, 5 * time.Hour} {
		t.Run(fmt.Sprint("off by ", off), func(t *testing.T) {
			there := time.Now().Add(off)
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Date", there.UTC().Format(http.TimeFormat))
			}))
			defer server.Close()
			api, err := NewClient(&rest.Config{Host: server.URL})
			if err != nil || !api.(*connection).ready(t.Context()) {
				t.Fatal("the server was not reached: ", err)
			}
			s := &Snapshot{Now: Now(api)}
			if got := s.Outdated(); got != "" {
				t.Errorf("with no expiry: %s", got)
			}
			s.Queue.Updated, s.Queue.Expires = metav1.NewTime(there.Add(-20*time.Minute-5*time.Second)), metav1.NewTime(there.Add(10*time.Minute))
			if got := s.Outdated(); got != "" {
				t.Errorf("before the expiry: %s", got)
			}
			s.Queue.Expires = metav1.NewTime(there.Add(-10 * time.Minute))
			if got := s.Outdated(); !strings.Contains(got, "last reported 20m ago") {
				t.Errorf("after the expiry: %q", got)
			}
			s.take(Queue, nil, errSilent)
			if got := s.Outdated(); got != "" {
				t.Errorf("while the cluster is out of reach: %s", got)
			}
		})
	}
}
