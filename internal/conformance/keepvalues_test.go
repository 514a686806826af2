package conformance

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain"
)

func TestEachTaskKeepsTheValuesOfItsOwnSubmitter(t *testing.T) {
	const n = 40
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		for _, s := range sizes() {
			p := create(func(ctx context.Context, i int) error {
				var want any
				if i%4 != 3 {
					want = i
				}
				wantEqual(t, "value", ctx.Value(contextKey{}), want)
				return failingFirst(i%2, succeed)(ctx, i)
			}, noFailures[int](t), append(s.options(), grain.KeepValues(), thrice())...)
			for i := range n {
				if i%4 == 3 {
					wantErr(t, p.TrySubmit(i), nil)
				} else {
					wantErr(t, p.Submit(grain.WithPriority(context.WithValue(t.Context(), contextKey{}, i), i%3), i), nil)
				}
			}
			wantErr(t, p.Close(t.Context()), nil)
			wantEqual(t, "items succeeded", p.Stats().Succeeded, n)
		}
	})
}

func TestKeptValuesBringNoDeadlineOrCancellation(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		var failed failures
		p := create(func(ctx context.Context, _ int) error {
			time.Sleep(2 * time.Second)
			derived, cancel := context.WithCancel(ctx)
			defer cancel()
			_, hasDeadline := ctx.Deadline()
			wantEqual(t, "has a deadline", hasDeadline, false)
			wantEqual(t, "errors and causes", errors.Join(ctx.Err(), context.Cause(ctx), derived.Err()), nil)
			<-derived.Done() // which only Close brings about
			wantEqual(t, "the cause is the submitter's", errors.Is(context.Cause(ctx), errOther), false)
			return errBoom
		}, failed.add, grain.KeepValues())
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, errOther)
		defer cancel()
		wantErr(t, p.Submit(ctx, 0), nil)
		wantErr(t, p.Close(expiring(t, time.Minute)), context.DeadlineExceeded)
		failed.want(t, map[int]error{0: errBoom})
	})
}

func TestKeptValuesBringTheSubmittersLabels(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		for _, s := range sizes() {
			p := create(func(ctx context.Context, i int) error {
				if i < 0 {
					return sleepForNobody(ctx, i)
				}
				return sleepForTenant(ctx, i)
			}, noFailures[int](t), append(s.options(), grain.KeepValues())...)
			for i, tenant := range []string{"a", "b", "a", "b"} {
				wantErr(t, as(t.Context(), tenant, func(ctx context.Context) error { return p.Submit(ctx, i) }), nil)
			}
			wantErr(t, p.TrySubmit(-1), nil)
			wantTenants(t, map[string]string{"sleepForA": "a", "sleepForB": "b", "sleepForNobody": ""}, begin(func() error { return p.Close(t.Context()) }))
		}
	})
}

// eachSubmitter runs test in a task of every form, which holds a slot of a limiter and stays until test ends.
func eachSubmitter(t *testing.T, size grain.Option, test func(ctx context.Context, t *testing.T, l *grain.Limiter)) {
	eachForm(t, bubble, anyForm, func(t *testing.T, f form) {
		l := grain.NewLimiter(size)
		wantErr(t, f.on(t.Context(), l, 1, func(ctx context.Context, _ int) error {
			test(ctx, t, l)
			return nil
		}), nil)
		time.Sleep(time.Minute)
	})
}

// handOver runs fn as the only item of a pool that keeps the values of ctx. It returns the pool's Close, begun.
func handOver(ctx context.Context, t *testing.T, fn request) <-chan ending {
	p := grain.NewPool(runRequest, noFailures[*request](t), grain.Workers(1), grain.KeepValues())
	wantEqual(t, "error of Submit", p.Submit(ctx, &fn), nil)
	return begin(func() error { return p.Close(context.Background()) })
}

func TestKeptValuesLendNoSlot(t *testing.T) {
	eachSubmitter(t, grain.Workers(1), func(ctx context.Context, t *testing.T, l *grain.Limiter) {
		closed := handOver(ctx, t, func(ctx context.Context) error { return l.Do(ctx, nothing) })
		synctest.Wait()
		wantEqual(t, "the item ran on its submitter's slot", len(closed) > 0, false)
	})
}

func TestKeptValuesShareNoLocal(t *testing.T) {
	eachSubmitter(t, grain.Workers(1), func(ctx context.Context, t *testing.T, _ *grain.Limiter) {
		tools := newTools()
		mine := tools.Get(ctx)
		<-handOver(ctx, t, func(ctx context.Context) error {
			wantEqual(t, "the item has its submitter's value", tools.Get(ctx) == mine, false)
			return nil
		})
	})
}

func TestOverloadedWithKeptValuesSparesTheSubmittersLimit(t *testing.T) {
	eachSubmitter(t, grain.MaxWorkers(32), func(ctx context.Context, t *testing.T, l *grain.Limiter) {
		before := l.Stats().Limit
		<-handOver(ctx, t, func(ctx context.Context) error {
			grain.Overloaded(ctx)
			return nil
		})
		wantAtLeast(t, "the submitter's limit", l.Stats().Limit, before)
	})
}

func TestKeptValuesDoNotMakeATaskTheFirstPoolsOwn(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		var first *grain.Pool[int]
		handed := make(chan (<-chan ending), 1)
		first = create(func(ctx context.Context, i int) error {
			if i == 0 {
				handed <- handOver(ctx, t, func(ctx context.Context) error { return errors.Join(first.Submit(ctx, 1), first.Flush(ctx)) })
			}
			return pause(ctx, time.Second)
		}, noFailures[int](t), grain.Workers(1), grain.Queue(0))
		submitAll(t, first, 0)
		wantReturn(t, <-<-handed, nil)
		wantEqual(t, "items succeeded", first.Stats().Succeeded, 2)
		wantErr(t, first.Close(t.Context()), nil)
	})
}

// In a crawl each task submits the next, and its context must not hold those of all its ancestors.
func TestKeptValuesDoNotPileUpDownAChainOfTasks(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		n := max(scaled(50_000), 20_000)
		before := liveHeap()
		var p *grain.Pool[int]
		p = create(func(ctx context.Context, i int) error {
			if i < n {
				if i%2 == 1 {
					ctx = grain.WithPriority(ctx, i)
				}
				return p.Submit(ctx, i+1)
			}
			wantEqual(t, "value", ctx.Value(contextKey{}), "trace")
			wantAtMost(t, "growth of the heap in bytes", liveHeap()-before, 512<<10) // a keyed pool remembers some idle keys
			return nil
		}, noFailures[int](t), grain.KeepValues())
		wantErr(t, p.Submit(context.WithValue(t.Context(), contextKey{}, "trace"), 0), nil)
		wantErr(t, errors.Join(p.Idle(t.Context()), p.Close(t.Context())), nil)
	})
}
