package grainnats_test

import (
	"context"
	"fmt"
	"testing"
	"time"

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
