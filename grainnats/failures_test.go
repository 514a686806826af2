package grainnats_test

import (
	"context"
	"errors"
	"io/fs"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/grain/grain"
	"github.com/grain/grain/grainnats"
)

var errBoom = errors.New("boom")

func TestEachWayToFail(t *testing.T) {
	t.Parallel()
	const attempts = 3
	ways := []struct {
		fail func() error
		want string
	}{
		{func() error { return errBoom }, "boom"},
		{func() error { return errors.New("two\r\nlines: <é>") }, "two\r\nlines: <é>"},
		{func() error { return context.Canceled }, "context canceled"},
		{func() error { return grain.ErrClosed }, grain.ErrClosed.Error()},
		{func() error { return (*fs.PathError)(nil) }, "<nil>"},
		{func() error { panic("oh no") }, "failures_test.go"},
		{func() error { runtime.Goexit(); return nil }, grain.ErrGoexit.Error()},
	}
	nc := newConn(t)
	q := open[int](t, nc, grainnats.Attempts(attempts), noBackoff, neverExpire)
	submit(t, q, upTo(len(ways))...)
	var tried tally
	start := time.Now().Add(-time.Minute)
	drain(t, nc, q, func(_ context.Context, item int) error {
		tried.add(item)
		return ways[item].fail()
	})
	list := failures(t, q)
	if len(list) != len(ways) || tried.runs() != attempts*len(ways) {
		t.Fatalf("%d failures after %d runs", len(list), tried.runs())
	}
	for _, f := range list {
		if !strings.Contains(f.Error, ways[f.Item].want) || f.Attempts != attempts || f.Time.Before(start) {
			t.Errorf("failure %+v, want %d attempts and %q", f, attempts, ways[f.Item].want)
		}
	}
	if n := stored(t, nc, historyStream); n != len(ways) {
		t.Errorf("%d records are left beside the failures", n-len(ways))
	}
}

func TestRetryWaitsAndLeavesNothing(t *testing.T) {
	t.Parallel()
	const first = 100 * time.Millisecond
	nc := newConn(t)
	q := open[int](t, nc, grainnats.Backoff(first, time.Hour), neverExpire)
	submit(t, q, 0)
	var times []time.Time
	drain(t, nc, q, func(context.Context, int) error {
		if times = append(times, time.Now()); len(times) < 3 {
			return errBoom
		}
		return nil
	}, grain.Workers(1))
	if len(times) != 3 || times[1].Sub(times[0]) < first || times[2].Sub(times[1]) < 2*first {
		t.Errorf("ran at %v, want three runs at least %v and %v apart", times, first, 2*first)
	}
	if n := stored(t, nc, historyStream); n != 0 {
		t.Errorf("%d records or failures are left", n)
	}
}

func TestItemsInBackoffHoldUpNothing(t *testing.T) {
	t.Parallel()
	const n = 1200 // more than JetStream lets go unacknowledged by default
	q := open[int](t, newConn(t), grainnats.Backoff(time.Hour, time.Hour), neverExpire)
	submit(t, q, upTo(n)...)
	var tried tally
	stop := work(t, q, func(_ context.Context, item int) error { tried.add(item); return errBoom }, grain.Workers(16))
	await(t, "all were tried", func() bool { return tried.runs() >= n })
	stop()
	wantUpTo(t, tried.sorted(), n)
}

func TestItemThatCannotBeDecoded(t *testing.T) {
	t.Parallel()
	nc := newConn(t)
	q := open[int](t, nc, grainnats.Attempts(2), noBackoff, neverExpire)
	bad := map[string]bool{`"text"`: true, "{\xff": true, "": true}
	for data := range bad {
		must(must(jetstream.New(nc)).Publish(t.Context(), "grain.jobs.items", []byte(data)))
	}
	submit(t, q, 0)
	var done tally
	drain(t, nc, q, done.run)
	wantUpTo(t, done.sorted(), 1)
	for _, f := range failures(t, q) {
		if !bad[string(f.Data)] || f.Attempts != 2 || !strings.Contains(f.Error, "cannot be decoded") {
			t.Errorf("failure %+v", f)
		}
		delete(bad, string(f.Data))
	}
	if len(bad) > 0 {
		t.Errorf("not kept: %v", bad)
	}
}

func TestLargestItemFailsWithAHugeError(t *testing.T) {
	t.Parallel()
	nc := newConn(t)
	q := open[string](t, nc, grainnats.Attempts(2), noBackoff, neverExpire)
	item := strings.Repeat("x", largestItem)
	submit(t, q, item)
	drain(t, nc, q, func(context.Context, string) error { return errors.New("why: " + strings.Repeat("\x00é", 1<<20)) })
	if list := failures(t, q); len(list) != 1 || list[0].Item != item || !strings.HasPrefix(list[0].Error, "why: \x00é") {
		t.Errorf("%d failures, want the item and the start of its error", len(list))
	}
}

func TestListingFailures(t *testing.T) {
	t.Parallel()
	const n = 5
	nc := newConn(t)
	q := open[int](t, nc, grainnats.Attempts(1), neverExpire)
	if list := failures(t, q); len(list) != 0 {
		t.Errorf("a new queue has the failures %+v", list)
	}
	work(t, q, func(context.Context, int) error { return errBoom })
	fail := func(item int) {
		submit(t, q, item)
		awaitEmpty(t, nc)
	}
	for item := range n {
		fail(item)
	}

	// The listing ends although each item fails again meanwhile.
	var listed []int
	for f, err := range q.Failures().All(t.Context()) {
		check(err)
		listed = append(listed, f.Item)
		fail(f.Item + n)
		check(stream(t, nc, historyStream).DeleteMsg(t.Context(), f.Sequence))
	}
	wantUpTo(t, listed, n)

	listed = nil
	err := q.Failures()(t.Context(), func(f grainnats.Failure[int]) bool {
		listed = append(listed, f.Item)
		return false
	})
	if err != nil || len(listed) != 1 || listed[0] != n {
		t.Errorf("stopping at the first gave %v and %v", listed, err)
	}
}
