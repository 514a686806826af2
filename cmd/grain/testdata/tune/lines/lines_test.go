// These tests run the lines of Go that tune prints. TestPrintedLinesRun adds a
// file that holds those lines, as the values of loops and limits.
package lines

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

type task = func(ctx context.Context, i int) error

type loop struct {
	workers int // 0 if the line leaves that to grain
	run     func(ctx context.Context, n int, fn task) error
}

type limit struct {
	workers int
	latency time.Duration
	wrap    func(handler http.Handler) http.Handler
}

// A gauge finds how many calls overlap.
type gauge struct {
	mu        sync.Mutex
	now, peak int
}

func (g *gauge) hold(d time.Duration) {
	g.add(1)
	time.Sleep(d)
	g.add(-1)
}

func (g *gauge) add(n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.now += n
	g.peak = max(g.peak, g.now)
}

func TestLoops(t *testing.T) {
	for name, l := range loops {
		synctest.Test(t, func(t *testing.T) {
			var g gauge
			calls := make([]atomic.Int32, 1000)
			err := l.run(t.Context(), len(calls), func(_ context.Context, i int) error {
				calls[i].Add(1)
				g.hold(time.Millisecond)
				return nil
			})
			if err != nil || l.workers > 0 && g.peak != l.workers {
				t.Errorf("%s ran %d at once with error %v, want %d", name, g.peak, err, l.workers)
			}
			for i := range calls {
				if got := calls[i].Load(); got != 1 {
					t.Fatalf("%s ran item %d %d times", name, i, got)
				}
			}
			broken := errors.New("broken")
			if err := l.run(t.Context(), 10, func(context.Context, int) error { return broken }); !errors.Is(err, broken) {
				t.Errorf("%s returned %v, want the task's error", name, err)
			}
		})
	}
}

// offer sends random arrivals at a share of the service's capacity, and returns
// the share that was refused.
func (l limit) offer(t *testing.T, load float64) (refused float64) {
	const requests = 10_000
	synctest.Test(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(1, 2))
		var g gauge
		var wg sync.WaitGroup
		var turnedAway atomic.Int64
		type workKey struct{}
		handler := l.wrap(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { g.hold(r.Context().Value(workKey{}).(time.Duration)) }))
		template := httptest.NewRequest(http.MethodGet, "/", nil)
		for range requests {
			time.Sleep(time.Duration(random.ExpFloat64() * float64(l.latency) / float64(l.workers) / load))
			ctx := context.WithValue(t.Context(), workKey{}, time.Duration(random.ExpFloat64()*float64(l.latency)))
			wg.Go(func() {
				answer := httptest.NewRecorder()
				if handler.ServeHTTP(answer, template.WithContext(ctx)); answer.Code != http.StatusOK {
					turnedAway.Add(1)
				}
			})
		}
		wg.Wait()
		if g.peak > l.workers {
			t.Errorf("%d requests ran at once, want at most %d", g.peak, l.workers)
		}
		refused = float64(turnedAway.Load()) / requests
	})
	return refused
}

func TestLimits(t *testing.T) {
	for name, l := range limits {
		light, heavy, double := l.offer(t, 0.45), l.offer(t, 0.8), l.offer(t, 2)
		if light > 0 || heavy > 0.001 || double < 0.35 || double > 0.55 {
			t.Errorf("%s refused %v at 45%% load, %v at 80%% and %v at 200%%; want none, under 0.001 and about half", name, light, heavy, double)
		}
	}
}
