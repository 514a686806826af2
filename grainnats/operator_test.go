package grainnats_test

import (
	"context"
	"errors"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/grain/grain"
	"github.com/grain/grain/grainnats"
)

func TestOperator(t *testing.T) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) { operate(t, embed(t, t.TempDir()).Conn(), 1) })
	t.Run("cluster", func(t *testing.T) {
		_, urls := startCluster(t, "")
		operate(t, connect(t, urls["b"]), 3)
	})
}

func operate(t *testing.T, nc *nats.Conn, replicas int) {
	ctx := t.Context()
	q := open[int](t, nc, grainnats.Replicas(replicas), grainnats.MaxItems(4), neverExpire)
	wantStats := func(unfinished, failures int) grainnats.Stats {
		t.Helper()
		stats := must(q.Stats(ctx))
		if stats.Unfinished != unfinished || stats.Failures != failures || stats.Oldest.IsZero() != (unfinished == 0) {
			t.Fatalf("stats = %+v, want %d unfinished and %d failures", stats, unfinished, failures)
		}
		return stats
	}
	wantStats(0, 0)
	submit(t, q, upTo(4)...)
	if oldest, first := wantStats(4, 0).Oldest, must(stream(t, nc, itemStream).GetMsg(ctx, 1)); !oldest.Equal(first.Time) {
		t.Errorf("the oldest is of %v, and the first item of %v", oldest, first.Time)
	}

	// Item 3 has a record, which is no failure.
	stop := work(t, q, func(_ context.Context, item int) error {
		if item == 3 {
			return grain.RetryAfter(errBoom, 1<<63-1)
		}
		return grain.Permanent(errBoom)
	}, grain.Workers(1))
	await(t, "all were tried", func() bool { return stored(t, nc, historyStream) == 4 && stored(t, nc, itemStream) == 1 })
	stop()
	wantStats(1, 3)

	list := failures(t, q)
	foreign := list[0]
	foreign.Time = foreign.Time.Add(1)
	check(q.Forget(ctx, foreign))
	check(q.Forget(ctx, grainnats.Failure[int]{Sequence: 4})) // the record
	check(q.Forget(ctx, grainnats.Failure[int]{Sequence: 99}))
	wantError(t, q.Resubmit(ctx, grainnats.Failure[int]{}), "no Sequence")
	if wantStats(1, 3); stored(t, nc, historyStream) != 4 {
		t.Error("Forget deleted the record of an unfinished item")
	}
	check(q.Forget(ctx, list[0]))
	check(q.Forget(ctx, list[0]))
	wantStats(1, 2)

	check(q.Resubmit(ctx, list[1]))
	wantStats(2, 1)
	submit(t, q, 4, 5)
	if err := q.Resubmit(ctx, list[2]); !errors.Is(err, grain.ErrFull) {
		t.Errorf("error = %v, want ErrFull", err)
	}
	wantStats(4, 1)

	var done tally
	work(t, q, func(ctx context.Context, item int) error { return done.run(ctx, 10*item+grain.Attempt(ctx)) })
	await(t, "three are done", func() bool { return stored(t, nc, itemStream) == 1 })
	wantItems(t, done.sorted(), 11, 41, 51)
}
