package grainnats_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/grainnats"
)

// A gate is a task that blocks until it is opened.
type gate struct {
	started, cancelled tally
	opened             chan struct{}
	open               func()
}

func newGate(t *testing.T) *gate {
	g := &gate{opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	context.AfterFunc(t.Context(), g.open)
	return g
}

func (g *gate) run(ctx context.Context, item int) error {
	g.started.add(item)
	if <-g.opened; ctx.Err() != nil {
		g.cancelled.add(item)
	}
	return nil
}

func (g *gate) awaitStarted(t *testing.T, n int) {
	t.Helper()
	await(t, "the tasks have started", func() bool { return g.started.runs() >= n })
}

func TestEachItemRunsOnce(t *testing.T) {
	t.Parallel()
	const n = 5000
	url := listen(t).ClientURL()
	var done tally
	for _, opts := range [][]grain.Option{
		nil,
		{grain.Workers(3), grain.Queue(0), grain.MaxWait(time.Nanosecond)},
		{grain.Within(grain.NewLimiter(grain.Workers(2)))},
	} {
		work(t, open[int](t, connect(t, url), neverExpire), done.run, opts...)
	}
	nc := connect(t, url)
	submit(t, open[int](t, nc), upTo(n)...)
	awaitEmpty(t, nc)
	wantUpTo(t, done.sorted(), n)
}

func TestItemsAreStoredInOrder(t *testing.T) {
	t.Parallel()
	const n = 600 // several bursts
	nc := newConn(t)
	submit(t, open[int](t, nc), upTo(n)...)
	var got []int
	for msg := range must(consumer(t, nc).Fetch(n)).Messages() {
		got = append(got, must(strconv.Atoi(string(msg.Data()))))
	}
	wantUpTo(t, got, n)
}

func TestWorkSizesItself(t *testing.T) {
	t.Parallel()
	q := open[int](t, newConn(t), neverExpire)
	submit(t, q, upTo(100)...)
	g := newGate(t)
	work(t, q, g.run, grain.MaxWorkers(40))
	g.awaitStarted(t, 40)
}

// JetStream's own default would stop all workers together at 1,000.
func TestManyItemsAtOnce(t *testing.T) {
	t.Parallel()
	const workers = 1500
	q := open[int](t, newConn(t), neverExpire)
	submit(t, q, upTo(workers+100)...)
	g := newGate(t)
	work(t, q, g.run, grain.Workers(workers))
	g.awaitStarted(t, workers)
}

func TestLongTaskRunsOnce(t *testing.T) {
	t.Parallel()
	const ackWait = 2 * time.Second
	nc := newConn(t)
	q := open[int](t, nc, grainnats.AckWait(ackWait))
	var done tally
	slow := func(ctx context.Context, item int) error {
		time.Sleep(ackWait * 3 / 2)
		return done.run(ctx, item)
	}
	work(t, q, slow)
	work(t, q, slow) // ready to take it over
	submit(t, q, 0)
	awaitEmpty(t, nc)
	if n := consumer(t, nc).CachedInfo().Delivered.Consumer; n != 1 || done.runs() != 1 {
		t.Errorf("the item was delivered %d times and ran %d times", n, done.runs())
	}
}

func TestStopWaitsAndReturnsTheRest(t *testing.T) {
	t.Parallel()
	const n = 50
	nc := newConn(t)
	q := open[int](t, nc, neverExpire, grainnats.Attempts(1))
	submit(t, q, upTo(n)...)
	g := newGate(t)
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() { result <- q.Work(ctx, g.run, grain.Workers(2)) }()
	g.awaitStarted(t, 2)
	await(t, "more are fetched", func() bool { return consumer(t, nc).CachedInfo().NumAckPending > 2 })
	cancel()

	// The rest is free while the two still run, and has lost no attempt.
	var others tally
	stop := work(t, q, others.run)
	await(t, "the rest is done", func() bool { return others.runs() == n-2 })
	stop()
	if len(result) > 0 {
		t.Fatal("Work returned before its running items")
	}
	g.open()
	if err := receive(t, result); !errors.Is(err, context.Canceled) {
		t.Errorf("Work returned %v", err)
	}
	if g.cancelled.runs() > 0 {
		t.Error("the context of a running item was cancelled")
	}
	awaitEmpty(t, nc)
	wantUpTo(t, slices.Sorted(slices.Values(append(g.started.inOrder(), others.inOrder()...))), n)
	if n := stored(t, nc, historyStream); n != 0 {
		t.Errorf("%d records or failures are left", n)
	}
}

func TestStopAtFullSpeedStrandsNothing(t *testing.T) {
	t.Parallel()
	const n, stops = 4000, 4
	nc := newConn(t)
	q := open[int](t, nc, neverExpire, grainnats.Attempts(1))
	submit(t, q, upTo(n)...)
	var done tally
	for range stops {
		ctx, cancel := context.WithCancel(t.Context())
		var runs atomic.Int64
		_ = q.Work(ctx, func(ctx context.Context, item int) error {
			if runs.Add(1) == n/stops/2 {
				cancel()
			}
			return done.run(ctx, item)
		}, grain.Workers(4))
		cancel()
	}
	drain(t, nc, q, done.run)
	wantUpTo(t, done.sorted(), n)
}

func TestBusyWorkerKeepsNothingFromOthers(t *testing.T) {
	t.Parallel()
	const quick, n = 500, 700
	nc := newConn(t)
	q := open[int](t, nc, neverExpire, grainnats.Attempts(1))
	submit(t, q, upTo(n)...)
	// The quick items have it read far ahead before it gets stuck.
	var done tally
	g := newGate(t)
	work(t, q, func(ctx context.Context, item int) error {
		if done.add(item); done.runs() == quick {
			return g.run(ctx, item)
		}
		return nil
	}, grain.Workers(1))
	g.awaitStarted(t, 1)
	stop := work(t, q, done.run)
	await(t, "the other worker has done the rest", func() bool { return done.runs() == n })
	stop()

	g.open()
	submit(t, q, n) // the first worker takes up work again
	awaitEmpty(t, nc)
	wantUpTo(t, done.sorted(), n+1)
}

// Each item waits so long for its start that it is returned first.
func TestSlowRateMakesProgress(t *testing.T) {
	t.Parallel()
	nc := newConn(t)
	q := open[int](t, nc, neverExpire)
	submit(t, q, upTo(100)...)
	var done tally
	work(t, q, done.run, grain.Rate(1, 1500*time.Millisecond))
	await(t, "a second item runs", func() bool { return done.runs() >= 2 })
	if n := consumer(t, nc).CachedInfo().Delivered.Stream; n > uint64(done.runs()+4) {
		t.Errorf("%d items were fetched for %d starts", n, done.runs())
	}
}

func TestTaskContext(t *testing.T) {
	t.Parallel()
	type key struct{}
	q := open[int](t, newConn(t), grainnats.Attempts(1))
	submit(t, q, 0)
	ctx, stop := context.WithCancel(context.WithValue(t.Context(), key{}, "logger"))
	defer stop()
	local := grain.NewLocal(func() string { return "buffer" })
	l := grain.NewLimiter(grain.Workers(1))
	var got []any
	_ = q.Work(ctx, func(ctx context.Context, _ int) error {
		defer stop()
		return l.Do(ctx, func(ctx context.Context) error { // needs the task's own slot
			got = append(got, ctx.Value(key{}), local.Get(ctx))
			return nil
		})
	}, grain.Within(l))
	if want := []any{"logger", "buffer"}; !slices.Equal(got, want) {
		t.Errorf("the task saw %v, want %v; failures: %+v", got, want, failures(t, q))
	}
}
