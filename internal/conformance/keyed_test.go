package conformance

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain"
)

// hundreds is a key that the items 0 to 99 share, then 100 to 199, and so on.
func hundreds(i int) int { return i / 100 }

func TestItemsOfOneKeyRunOneAtATimeInOrder(t *testing.T) {
	const keys = 5
	for _, s := range sizes() {
		t.Run(s.name, func(t *testing.T) {
			realTime(t, func(t *testing.T) {
				var order [keys][]int // not locked, so that the race detector checks the promise
				p := grain.NewKeyedPool(func(i int) int { return i % keys }, func(_ context.Context, i int) error {
					if i%3 == 0 {
						runtime.Gosched()
					}
					order[i%keys] = append(order[i%keys], i/keys)
					return nil
				}, noFailures[int](t), s.options()...)
				each := scaled(2000)
				submitAll(t, p, upTo(keys*each)...)
				wantErr(t, p.Close(t.Context()), nil)
				for _, got := range order {
					wantSlice(t, "items of a key", got, upTo(each))
				}
			})
		})
	}
}

func TestSlowKeyHoldsUpNoOther(t *testing.T) {
	bubble(t, func(t *testing.T) {
		slow := newLatch()
		var others gauge
		p := grain.NewKeyedPool(hundreds, func(ctx context.Context, i int) error {
			if hundreds(i) == 0 {
				return slow.wait(ctx, i)
			}
			others.hold(0)
			return nil
		}, noFailures[int](t), grain.Workers(2), grain.Queue(100))
		submitAll(t, p, upTo(100)...)
		for key := range 300 {
			submitAll(t, p, 100*(key+1))
		}
		slow.wantRunning(t, 1)
		wantEqual(t, "items of other keys run", others.started(), 300)
		wantEqual(t, "stats", p.Stats(), grain.Stats{Limit: 2, Running: 1, Queued: 99, Accepted: 400, Succeeded: 300})
		slow.finish(t, p)
	})
}

func TestBusyKeyDoesNotKeepItsWorker(t *testing.T) {
	bubble(t, func(t *testing.T) {
		start := time.Now()
		p := grain.NewKeyedPool(hundreds, func(_ context.Context, i int) error {
			if i == 100 {
				wantAtMost(t, "wait behind a key with 100 s of work", time.Since(start), 5*time.Second)
			}
			time.Sleep(time.Second)
			return nil
		}, noFailures[int](t), grain.Workers(1))
		submitAll(t, p, upTo(101)...)
		wantErr(t, p.Close(t.Context()), nil)
	})
}

func TestItemsBehindTheirKeyFillTheQueue(t *testing.T) {
	bubble(t, func(t *testing.T) {
		g := newLatch()
		p := grain.NewKeyedPool(hundreds, g.wait, noFailures[int](t), grain.Workers(2), grain.Queue(3))
		submitAll(t, p, upTo(5)...)
		wantErr(t, p.TrySubmit(5), grain.ErrFull)
		g.finish(t, p)
	})
}

func TestKeyGoesOnAfterEveryKindOfFailure(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var (
			order  []int
			failed failures
		)
		fails := []func() error{boom, func() error { panic(errOther) }, goexit, func() error { return nil }}
		p := grain.NewKeyedPool(hundreds, func(_ context.Context, i int) error {
			order = append(order, i)
			return fails[i]()
		}, failed.add)
		submitAll(t, p, upTo(4)...)
		wantErr(t, p.Close(t.Context()), nil)
		wantSlice(t, "items run", order, upTo(4))
		failed.want(t, map[int]error{0: errBoom, 1: errOther, 2: grain.ErrGoexit})
	})
}

func TestFlushAndCloseCoverItemsBehindTheirKey(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var failed failures
		p := grain.NewKeyedPool(hundreds, func(ctx context.Context, _ int) error { return pause(ctx, time.Second) }, failed.add)
		start := time.Now()
		submitAll(t, p, 0, 1, 2, 100)
		wantErr(t, p.Flush(t.Context()), nil)
		wantEqual(t, "time to flush", time.Since(start), 3*time.Second)

		submitAll(t, p, 3, 4, 5, 6)
		wantErr(t, p.Close(expiring(t, offBeat)), context.DeadlineExceeded)
		failed.want(t, map[int]error{4: context.Canceled, 5: grain.ErrClosed, 6: grain.ErrClosed})
	})
}

func TestPanicInKeyReachesTheSubmitterAndSparesThePool(t *testing.T) {
	bubble(t, func(t *testing.T) {
		// The second key panics only when it is hashed.
		keys := []func() any{func() any { panic(errBoom) }, func() any { return []int{} }, func() any { return "fine" }}
		p := grain.NewKeyedPool(func(i int) any { return keys[i]() }, succeed, noFailures[int](t), grain.Workers(1))
		for i := range 2 {
			if end := <-begin(func() error { return p.Submit(t.Context(), i) }); end.panicked == nil {
				t.Errorf("Submit of item %d ended with %+v, want a panic", i, end)
			}
		}
		submitAll(t, p, 2)
		synctest.Wait()
		wantEqual(t, "stats", p.Stats(), grain.Stats{Limit: 1, Accepted: 1, Succeeded: 1})
		wantErr(t, p.Close(t.Context()), nil)
	})
}
