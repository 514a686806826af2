package service

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/grain/grain/cmd/grain/internal/result"
)

// windowsPerStep is the fewest samples that give a median an interval. A
// warm-up of the same length comes first, in which connections open and queues
// fill.
const windowsPerStep = 6

// A window is a stretch of a step, and one sample of its throughput.
//
// A good request counts in a window by the part of its time that lies there.
// Counting whole answers would be off by a burst of them at each edge, which
// for a slow service is enough to move the knee.
type window struct {
	from, to time.Duration // since the step began
	requests float64
	busy     time.Duration // the time that they spent in it
}

func (w *window) add(sent, answered time.Duration) {
	if part := min(answered, w.to) - max(sent, w.from); part > 0 {
		w.requests += float64(part) / float64(answered-sent)
		w.busy += part
	}
}

func (w window) throughput() float64 { return w.requests / (w.to - w.from).Seconds() }

// meanLatency is in nanoseconds.
func (w window) meanLatency() float64 { return float64(w.busy) / w.requests }

// A load is one step: some clients, each of which sends its next request as
// soon as it has an answer to the last.
type load struct {
	clients  int
	duration time.Duration
	requests int           // the most to send
	warmUp   time.Duration // if not 0, in place of the first slice of the duration

	start time.Time

	mu                    sync.Mutex // guards the rest while the clients run
	sent, answers, failed int
	end                   time.Duration // every client was at work until then, and none sends after
	whole                 window
	windows               []window                // nil during the warm-up
	latencies             *hdrhistogram.Histogram // of good requests, in microseconds
	spread                spread                  // of all requests
	slowest               time.Duration
	causes                map[string]int // of the failed ones
}

// run sends the load and waits for the last answer, so that the next step finds
// the service idle. The end of ctx abandons the requests under way.
func (l *load) run(ctx context.Context, send func(context.Context) error) {
	l.latencies = hdrhistogram.New(1, time.Hour.Microseconds(), 3)
	l.causes = map[string]int{}
	l.end, l.whole.to = math.MaxInt64, math.MaxInt64
	l.start = time.Now()

	var wg sync.WaitGroup
	for range l.clients {
		wg.Go(func() {
			for l.admit() {
				sent := l.now()
				err := send(ctx)
				if ctx.Err() != nil {
					l.abandoned(sent)
					return
				}
				l.answered(sent, max(l.now(), sent+1), err) // a coarse clock may not have moved
			}
		})
	}
	wg.Wait()

	l.windows = slices.DeleteFunc(l.windows, func(w window) bool { return w.to > l.end })
	if len(l.windows) == 0 && ctx.Err() == nil { // errors or the count ended it early
		l.whole.to = max(l.now(), 1)
		l.windows = []window{l.whole}
	}
	// The median window may have none of the slow requests, or nothing else.
	if len(l.windows) > 1 && (l.warmUp > 0 || l.longTailed()) {
		all := window{from: l.windows[0].from}
		for _, w := range l.windows {
			all.to, all.requests, all.busy = w.to, all.requests+w.requests, all.busy+w.busy
		}
		l.windows = []window{all}
	}
}

// longTailed reports whether single requests decided what the windows got.
func (l *load) longTailed() bool { return l.slowest > l.slice() && l.spread.longTailed(l.spread.n) }

func (l *load) now() time.Duration { return time.Since(l.start) }

func (l *load) slice() time.Duration {
	if l.warmUp > 0 {
		return (l.duration - l.warmUp) / windowsPerStep
	}
	return l.duration / (windowsPerStep + 1)
}

func (l *load) admit() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.now()
	if l.sent == l.requests {
		l.end = min(l.end, now)
	}
	if now >= l.end {
		return false
	}
	l.sent++
	return true
}

func (l *load) abandoned(sent time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.end = min(l.end, sent)
}

func (l *load) answered(sent, now time.Duration, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.answers++
	l.spread.add(now - sent)
	l.slowest = max(l.slowest, now-sent)
	if err != nil {
		l.failed++
		l.causes[err.Error()]++
		// A service that fails most requests is spared the rest of the step. And
		// without good answers there are no windows whose end would end it.
		if l.failed >= enoughErrors && l.tally().mostlyFailed() || l.windows == nil && now >= l.duration {
			l.end = min(l.end, now+l.slice())
		}
		return
	}
	_ = l.latencies.RecordValue(min(now-sent, time.Hour).Microseconds()) // within its range
	l.whole.add(sent, now)
	for i := range l.windows {
		l.windows[i].add(sent, now)
	}

	// A service so fast that the count would end the step gets a shorter warm-up.
	warm := now >= cmp.Or(l.warmUp, l.slice()) || l.answers > l.requests/(2*windowsPerStep)
	if l.windows == nil && warm && l.answers >= l.clients {
		l.layWindows(now)
	}
}

// layWindows ends the warm-up. Windows shorter than a request would not be
// separate samples, so a slow service gets fewer and longer ones.
func (l *load) layWindows(now time.Duration) {
	length := max(min(now, l.slice()), time.Duration(l.whole.meanLatency()), 1)
	for range max(1, min(windowsPerStep, (l.duration-cmp.Or(l.warmUp, l.slice()))/length)) {
		l.windows = append(l.windows, window{from: now, to: now + length})
		now += length
	}
	l.end = min(l.end, now)
}

func (l *load) tally() tally { return tally{float64(l.answers), float64(l.failed)} }

// throughput returns the median of the windows.
func (l *load) throughput() float64 {
	rates := make([]float64, len(l.windows))
	for i, w := range l.windows {
		rates[i] = w.throughput()
	}
	return result.Summarize(rates, result.Confidence).Median
}

// percentile returns a latency of the good requests.
func (l *load) percentile(p float64) time.Duration {
	return time.Duration(l.latencies.ValueAtQuantile(p)) * time.Microsecond
}
