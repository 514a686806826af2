package grainhttp_test

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/grainhttp"
)

// The requests have bodies and the server a timeout, so that Limit derives a
// context of its own and reads ahead.
func TestPriorityComesFromTheContext(t *testing.T) {
	for _, tc := range []struct {
		name       string
		queue      int
		priorities []int // in the order of arrival
		served     []int // positions in that order; the rest get 503
	}{
		{"higher first, then oldest", 9, []int{0, -1, 5, 0, 5}, []int{2, 4, 0, 3, 1}},
		{"a full queue sheds the lowest and newest", 2, []int{0, 0, 1, 0}, []int{2, 0}},
	} {
		onBothProtocols(t, tc.name, func(t *testing.T, proto int) {
			type positionKey struct{}
			var served []int
			l := grain.NewLimiter(grain.Workers(1), grain.Queue(tc.queue))
			limited := grainhttp.Limit(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				served = append(served, r.Context().Value(positionKey{}).(int))
				_, _ = io.Copy(w, r.Body)
			}), l)
			arrivals := make(chan int, 1)
			s := newSite(t, &http.Server{WriteTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				i := <-arrivals
				ctx := context.WithValue(grain.WithPriority(r.Context(), tc.priorities[i]), positionKey{}, i)
				limited.ServeHTTP(w, r.WithContext(ctx))
			})})

			release := occupy(t, l)
			var clients sync.WaitGroup
			for i := range tc.priorities {
				want := http.StatusServiceUnavailable
				if slices.Contains(tc.served, i) {
					want = http.StatusOK
				}
				arrivals <- i
				clients.Go(func() {
					if got := s.status(t, proto, "POST", strings.NewReader("body")); got != want {
						t.Errorf("request %d got %d, want %d", i, got, want)
					}
				})
				synctest.Wait()
			}
			release()
			if clients.Wait(); !slices.Equal(served, tc.served) {
				t.Errorf("served in the order %v, want %v", served, tc.served)
			}
		})
	}
}
