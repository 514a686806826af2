package grainnats_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/grain/grain"
	"github.com/grain/grain/grainnats"
)

// workOnce has a call of Work make one attempt, which returns err, and gives its number.
func workOnce(t *testing.T, q *grainnats.Queue[int], err error) (attempt int) {
	ctx, stop := context.WithTimeout(t.Context(), patience)
	defer stop()
	_ = q.Work(ctx, func(ctx context.Context, _ int) error {
		stop()
		attempt = grain.Attempt(ctx)
		return err
	}, grain.Workers(1))
	return attempt
}

func TestAttemptsAreCountedOverWorkers(t *testing.T) {
	t.Parallel()
	nc := newConn(t)
	submit(t, open[int](t, nc, neverExpire), 0)
	for want := 1; want <= 3; want++ {
		if got := workOnce(t, open[int](t, nc, noBackoff), errBoom); got != want {
			t.Errorf("attempt %d, want %d", got, want)
		}
	}
}

func TestPermanentEndsTheAttempts(t *testing.T) {
	t.Parallel()
	nc := newConn(t)
	q := open[int](t, nc, noBackoff, neverExpire)
	submit(t, q, 1, 2)
	drain(t, nc, q, func(ctx context.Context, item int) error {
		if grain.Attempt(ctx) < item {
			return errBoom
		}
		return fmt.Errorf("send: %w", grain.Permanent(errBoom))
	})
	var items tally
	for _, f := range failures(t, q) {
		if items.add(f.Item); f.Attempts != f.Item || f.Error != "send: boom" {
			t.Errorf("failure %+v", f)
		}
	}
	wantItems(t, items.sorted(), 1, 2)
}

func TestRetryAfterSetsThePause(t *testing.T) {
	t.Parallel()
	const asked = 300 * time.Millisecond
	nc := newConn(t)
	q := open[int](t, nc, grainnats.Attempts(2), grainnats.Backoff(time.Hour, time.Hour), neverExpire)
	submit(t, q, 0)
	var times []time.Time
	drain(t, nc, q, func(context.Context, int) error {
		times = append(times, time.Now())
		return grain.RetryAfter(errBoom, asked)
	}, grain.Workers(1))
	if len(times) != 2 || times[1].Sub(times[0]) < asked {
		t.Errorf("ran at %v, want two runs at least %v apart", times, asked)
	}
}

func TestSpentPermanentAndPastDateAreOrdinaryErrors(t *testing.T) {
	t.Parallel()
	const backoff = 100 * time.Millisecond
	nc := newConn(t)
	q := open[int](t, nc, grainnats.Attempts(3), grainnats.Backoff(backoff, backoff), neverExpire)
	submit(t, q, 0)
	var times []time.Time
	drain(t, nc, q, func(ctx context.Context, _ int) error {
		if times = append(times, time.Now()); len(times) == 1 {
			return grain.RetryAfter(errBoom, -time.Hour)
		}
		return grain.For(ctx, 1, func(context.Context, int) error { return grain.Permanent(errBoom) }, grain.Retry(2, 0, 0))
	}, grain.Workers(1))
	if len(times) != 3 || times[1].Sub(times[0]) < backoff {
		t.Errorf("ran at %v, want three runs, with the ordinary pause after the first", times)
	}
}

func TestOneTaskServesAPoolAndAQueue(t *testing.T) {
	t.Parallel()
	const (
		succeeds = iota
		recovers
		permanent
		hopeless
		hangs
		kinds
	)
	var tried *tally
	task := func(ctx context.Context, item int) error {
		tried.add(10*item + grain.Attempt(ctx))
		switch {
		case item == recovers && grain.Attempt(ctx) == 1, item == hopeless:
			return grain.RetryAfter(errBoom, 0)
		case item == permanent:
			return grain.Permanent(errBoom)
		case item == hangs:
			<-ctx.Done()
			return grain.RetryAfter(ctx.Err(), 0)
		}
		return nil
	}
	timeout := grain.Timeout(20 * time.Millisecond)
	failed := map[int]string{}
	verify := func(where string) {
		runs, errs := []int{1, 11, 12, 21, 31, 32, 33, 41, 42, 43}, map[int]string{permanent: "boom", hopeless: "boom", hangs: "context deadline exceeded"}
		if !slices.Equal(tried.sorted(), runs) || !maps.Equal(failed, errs) {
			t.Errorf("%s: attempts %v and failures %v, want %v and %v", where, tried.sorted(), failed, runs, errs)
		}
	}

	tried = new(tally)
	var mu sync.Mutex
	pool := grain.NewPool(task, func(item int, err error) {
		mu.Lock()
		defer mu.Unlock()
		failed[item] = err.Error()
	}, timeout, grain.Retry(3, time.Hour, time.Hour))
	for item := range kinds {
		check(pool.Submit(t.Context(), item))
	}
	check(pool.Close(t.Context()))
	verify("in a pool")

	tried = new(tally)
	clear(failed)
	nc := newConn(t)
	q := open[int](t, nc, grainnats.Attempts(3), grainnats.Backoff(time.Hour, time.Hour), neverExpire)
	submit(t, q, upTo(kinds)...)
	drain(t, nc, q, task, timeout)
	for _, f := range failures(t, q) {
		failed[f.Item] = f.Error
	}
	verify("on a queue")
}

// A second attempt is recorded before it starts, and here that takes longer than the timeout.
func TestTimeoutIsAllTheTasks(t *testing.T) {
	t.Parallel()
	const timeout = 500 * time.Millisecond
	for name, opt := range map[string]grain.Option{
		"its own":     grain.Timeout(timeout),
		"a limiter's": grain.Within(grain.NewLimiter(grain.Timeout(timeout))),
	} {
		slow, direct, link := slowConn(t)
		submit(t, open[int](t, direct, neverExpire), 0)
		workOnce(t, open[int](t, direct, noBackoff), errBoom)
		q := open[int](t, slow)
		ctx, stop := context.WithTimeout(t.Context(), patience)
		var attempt context.Context
		must(direct.Subscribe("$JS.API.STREAM.MSG.GET.>", func(*nats.Msg) { link.rate.Store(300) }))
		check(direct.Flush())
		_ = q.Work(ctx, func(ctx context.Context, _ int) error {
			link.rate.Store(0)
			stop()
			deadline, _ := ctx.Deadline()
			if left := time.Until(deadline); ctx.Err() != nil || left <= 0 || left > timeout {
				t.Errorf("%s: the task starts with %v left, and error %v", name, left, ctx.Err())
			}
			attempt = ctx
			return nil
		}, opt)
		if stop(); attempt == nil || attempt.Err() == nil {
			t.Errorf("%s: the task did not run, or its context outlived it", name)
		}
	}
}

func TestOptionsWithNoEffect(t *testing.T) {
	t.Parallel()
	type key struct{}
	nc := newConn(t)
	q := open[int](t, nc, grainnats.Attempts(2), noBackoff, neverExpire)
	check(q.Submit(context.WithValue(t.Context(), key{}, "the submitter's"), upTo(3)...))
	var tried tally
	drain(t, nc, q, func(ctx context.Context, item int) error {
		tried.add(10*item + grain.Attempt(ctx))
		return fmt.Errorf("value %v", ctx.Value(key{}))
	}, grain.Retry(9, time.Hour, time.Hour), grain.KeepValues(), grain.Queue(0), grain.MaxWait(0), grain.Workers(1))
	wantItems(t, tried.sorted(), 1, 2, 11, 12, 21, 22)
	if list := failures(t, q); len(list) != 3 || list[0].Error != "value <nil>" {
		t.Errorf("failures = %+v", list)
	}
}

func TestOptionOfAnotherFormPanics(t *testing.T) {
	t.Parallel()
	q := open[int](t, newConn(t))
	defer func() { wantError(t, fmt.Errorf("%v", recover()), "KeepGoing does not apply") }()
	_ = q.Work(t.Context(), new(tally).run, grain.KeepGoing())
}

func TestObserverSeesEachAttempt(t *testing.T) {
	t.Parallel()
	const n = 20
	nc := newConn(t)
	q := open[int](t, nc, noBackoff, neverExpire)
	submit(t, q, upTo(n)...)
	var failed, succeeded, limits tally
	drain(t, nc, q, func(ctx context.Context, _ int) error {
		if grain.Attempt(ctx) == 1 {
			grain.Overloaded(ctx)
			return errBoom
		}
		return nil
	}, grain.MinWorkers(2), grain.Observe(grain.Observer{
		Done: func(_, _ time.Duration, err error) {
			if errors.Is(err, errBoom) {
				failed.add(0)
			} else if err == nil {
				succeeded.add(0)
			}
		},
		Resized: func(_, to int, _ string) { limits.add(to) },
	}))
	if failed.runs() != n || succeeded.runs() < n || limits.runs() == 0 || limits.sorted()[0] < 2 {
		t.Errorf("it saw %d failures, %d successes and the limits %v; want %d of each, and a change to no less than 2",
			failed.runs(), succeeded.runs(), limits.inOrder(), n)
	}
}

// It is not parallel: an item of another test that ran alone would send Work to the back.
func TestWorkWaitsForALimiterAtItsPriority(t *testing.T) {
	q := open[int](t, newConn(t), neverExpire)
	submit(t, q, 0)
	l := grain.NewLimiter(grain.Workers(1))
	g := newGate(t)
	var order tally
	var callers sync.WaitGroup
	callers.Go(func() { _ = l.Do(t.Context(), func(ctx context.Context) error { return g.run(ctx, 0) }) })
	g.awaitStarted(t, 1)
	callers.Go(func() { _ = l.Do(t.Context(), func(ctx context.Context) error { return order.run(ctx, 1) }) })
	await(t, "a caller waits", func() bool { return l.Stats().Queued == 1 })
	ctx, stop := context.WithTimeout(grain.WithPriority(t.Context(), 1), patience)
	defer stop()
	callers.Go(func() {
		_ = q.Work(ctx, func(ctx context.Context, item int) error { stop(); return order.run(ctx, item) }, grain.Within(l))
	})
	await(t, "Work waits behind it", func() bool { return l.Stats().Queued == 2 })
	g.open()
	callers.Wait()
	wantItems(t, order.inOrder(), 0, 1)
}
