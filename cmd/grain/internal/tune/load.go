package tune

import (
	"context"
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// windowsPerStep is the fewest samples that give a median an interval. A step
// has one more window before them, in which connections open and queues fill.
const windowsPerStep = 6

// A window is a stretch of a step, and one sample of its throughput.
type window struct {
	length    time.Duration
	answers   int           // good or bad
	succeeded int           // the good ones
	latency   time.Duration // their sum
}

func (w *window) count(latency time.Duration, err error) {
	w.answers++
	if err == nil {
		w.succeeded++
		w.latency += latency
	}
}

func (w window) throughput() float64 { return float64(w.succeeded) / w.length.Seconds() }

// A load is one step: some clients, each of which sends its next request as
// soon as it has an answer to the last.
type load struct {
	clients  int
	duration time.Duration
	requests int // the most to send

	mu          sync.Mutex // guards the rest while the clients run
	start       time.Time
	sent        int
	over        bool // no more requests are to be sent
	warm        bool // the first window has passed
	open, total window
	opened      time.Time
	windows     []window
	latencies   *hdrhistogram.Histogram // of requests that succeeded, in microseconds
	causes      map[string]int          // of those that did not
}

// run sends the load and waits for the last answer, so that the next step finds
// the service idle. The end of ctx abandons the requests under way.
func (l *load) run(ctx context.Context, send func(context.Context) error) {
	l.latencies = hdrhistogram.New(1, time.Hour.Microseconds(), 3)
	l.causes = map[string]int{}
	l.start = time.Now()
	l.opened = l.start

	var wg sync.WaitGroup
	for range l.clients {
		wg.Go(func() {
			for l.admit() {
				start := time.Now()
				err := send(ctx)
				if ctx.Err() != nil {
					return
				}
				l.answered(time.Since(start), err)
			}
		})
	}
	wg.Wait()

	// Errors or the count may have ended the step before it had a window.
	if l.total.length = time.Since(l.start); len(l.windows) == 0 && ctx.Err() == nil {
		l.windows = []window{l.total}
	}
}

func (l *load) admit() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.over = l.over || l.sent == l.requests
	if !l.over {
		l.sent++
	}
	return !l.over
}

func (l *load) answered(latency time.Duration, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.total.count(latency, err)
	l.open.count(latency, err)
	if err != nil {
		l.causes[err.Error()]++
	} else {
		_ = l.latencies.RecordValue(min(latency, time.Hour).Microseconds()) // within its range
	}

	// A window runs from one answer to another, not between ticks of a clock:
	// answers come in bursts, and a slow service would leave some windows empty.
	now := time.Now()
	l.open.length = now.Sub(l.opened)
	due := l.open.length >= l.duration/(windowsPerStep+1) || l.open.answers > l.requests/(windowsPerStep+2)
	if l.over || !due || l.open.answers < l.clients || l.open.length == 0 {
		return
	}
	if l.warm {
		l.windows = append(l.windows, l.open)
	}
	l.over = len(l.causes) > 0 || len(l.windows) == windowsPerStep || l.warm && now.Sub(l.start) >= l.duration
	l.warm, l.open, l.opened = true, window{}, now
}

// percentile returns a latency of the requests that succeeded.
func (l *load) percentile(p float64) time.Duration {
	return time.Duration(l.latencies.ValueAtQuantile(p)) * time.Microsecond
}
