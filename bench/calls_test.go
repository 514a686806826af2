package bench

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A callForm is one of grain's forms and the peers that a program would use in
// its place, where nobody has chosen a size for the work.
type callForm struct {
	name                  string
	grain, errgroup, conc impl
}

func callForms() []callForm {
	return []callForm{
		{"form=For", grainFor, usualErrGroup, concIter(ceiling())},
		{"form=Run", grainRun, usualErrGroup, concPool(ceiling())},
		{"form=Pipe", grainPipe, usualErrGroup, concStream(ceiling())},
	}
}

// A fanOut is a call whose items all wait.
type fanOut struct {
	items int
	wait  time.Duration
}

func (f fanOut) compare(b *testing.B, row string, measure func(*testing.B, impl, *job)) {
	wait := scaled(f.wait)
	// Were the wait to watch its context, a peer that has none would do less work.
	jobs := countedJobs(f.items, func(context.Context, int) error { time.Sleep(wait); return nil })
	for _, form := range callForms() {
		compare(b, fmt.Sprintf("%s/items=%d/wait=%v/%s", row, f.items, f.wait, form.name), measure, jobs, form.grain, form.errgroup, form.conc)
	}
}

const ms = time.Millisecond

// BenchmarkFanOut makes one call at a time. With busy cores, CPU time is mostly
// that of the other work, and is left out.
func BenchmarkFanOut(b *testing.B) {
	for _, f := range []fanOut{{3, ms}, {20, 2 * ms}, {60, 5 * ms}, {500, ms}} {
		f.compare(b, "cores=idle", perCall)
	}
	for _, f := range []fanOut{{5, 10 * ms}, {40, 20 * ms}} {
		f.compare(b, "cores=busy", func(b *testing.B, im impl, j *job) {
			keepCoresBusy(b)
			repeat(b, im, j)
		})
	}
}

// keepCoresBusy has other requests compute on every core until b ends.
func keepCoresBusy(b *testing.B) {
	request := spinFor(100 * time.Microsecond)
	var handlers sync.WaitGroup
	for range 2 * procs() {
		handlers.Go(func() {
			for b.Context().Err() == nil {
				request(0)
				runtime.Gosched()
			}
		})
	}
	b.Cleanup(handlers.Wait)
}

// BenchmarkHandlers has many handlers at once, each of which computes a little
// and fans out, for some requests in a row. An operation is all of that.
func BenchmarkHandlers(b *testing.B) {
	for _, c := range []struct {
		handlers, requests int
		fanOut
	}{{20, 8, fanOut{16, 5 * ms}}, {1000, 1, fanOut{10, 200 * ms}}} {
		c.compare(b, fmt.Sprint("handlers=", c.handlers), func(b *testing.B, im impl, call *job) {
			parse, handlers := spinFor(20*time.Microsecond), scaled(c.handlers)
			warmGoroutines(handlers * (c.items + 4))
			all := newJob(handlers * c.requests)
			all.each = func(_ context.Context, i int) error { parse(i); return im.run(call) }
			all.verify = func(runs int) error { return call.verify(runs * all.n) }
			perCall(b, impl{im.name, func(j *job) error { return split(handlers, j.n, j.loop) }}, all)
		})
	}
}

// warmGoroutines has n goroutines exist at once. The runtime keeps their records,
// as it has in a server, or else the first to need them would pay for all.
func warmGoroutines(n int) {
	var started, ended sync.WaitGroup
	started.Add(n)
	for range n {
		ended.Go(func() { started.Done(); started.Wait() })
	}
	ended.Wait()
}

// BenchmarkComputing shows how many tasks run at once when more than GOMAXPROCS
// are of no use.
func BenchmarkComputing(b *testing.B) {
	var kept atomic.Pointer[[]byte]
	short, long, filling := spinFor(50*time.Microsecond), spinFor(scaled(15*ms)), spinFor(20*time.Microsecond)
	for _, c := range []struct {
		name         string
		itemsPerCore int
		task         itemFunc
	}{
		{"task=short", 1500, func(_ context.Context, i int) error { short(i); return nil }},
		{"task=long", 10, func(_ context.Context, i int) error { long(i); return nil }}, // Long enough to be preempted.
		{"task=allocating", 1000, func(_ context.Context, i int) error {
			kept.Store(new(make([]byte, 256<<10)))
			filling(i)
			return nil
		}},
	} {
		for _, form := range callForms() {
			compare(b, c.name+"/"+form.name, withRunning, countedJobs(scaled(c.itemsPerCore)*procs(), c.task), form.grain, form.errgroup)
		}
	}
}

// withRunning is perTask, with the mean number of running tasks.
func withRunning(b *testing.B, im impl, j *job) {
	var busy busyClock
	j.setEach(busy.timing(j.each))
	perTask(b, im, j)
	b.ReportMetric(busy.meanRunning(b.Elapsed()), "running")
}

// A busyClock adds up the time that tasks take.
type busyClock struct{ nanos atomic.Int64 }

func (c *busyClock) timing(task itemFunc) itemFunc {
	return func(ctx context.Context, i int) error {
		start := time.Now()
		err := task(ctx, i)
		c.nanos.Add(int64(time.Since(start)))
		return err
	}
}

func (c *busyClock) meanRunning(over time.Duration) float64 {
	return float64(c.nanos.Load()) / float64(over)
}
