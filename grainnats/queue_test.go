package grainnats_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/grain/grain"
	"github.com/grain/grain/grainnats"
)

func TestNames(t *testing.T) {
	t.Parallel()
	nc := newConn(t)
	for _, name := range []string{"", "a b", "a\tb", "a\n", "a\u00a0b", "a.b", "*", ">", "a/b", `a\b`, "a\x00", "\xff", strings.Repeat("a", 201)} {
		_, err := grainnats.Open[int](t.Context(), nc, name)
		wantError(t, err, "invalid name")
	}
	names := []string{"a", "a_failed", "HISTORY_a", "größe-1", "100%d", strings.Repeat("a", 200)}
	check(grain.For(t.Context(), len(names), func(ctx context.Context, i int) error {
		q := must(grainnats.Open[string](ctx, nc, names[i], grainnats.Attempts(1)))
		check(q.Submit(ctx, names[i]))
		workCtx, stop := context.WithCancel(ctx)
		defer stop()
		_ = q.Work(workCtx, func(context.Context, string) error { stop(); return errBoom })
		if list := must(q.Failures().Collect(ctx)); len(list) != 1 || list[0].Item != names[i] {
			t.Errorf("queue %q has the failures %+v", names[i], list)
		}
		return nil
	}))
}

func TestOpenRefusals(t *testing.T) {
	t.Parallel()
	withStream := func(metadata map[string]string) *nats.Conn {
		nc := newConn(t)
		ask(t, nc, func(ctx context.Context, js jetstream.JetStream) (jetstream.Stream, error) {
			return js.CreateStream(ctx, jetstream.StreamConfig{Name: itemStream, Metadata: metadata})
		})
		return nc
	}
	for want, nc := range map[string]*nats.Conn{
		"connection is nil":     nil,
		"jetstream not enabled": connect(t, listenWith(t, server.Options{}).ClientURL()),
		"max_payload":           connect(t, listenWith(t, server.Options{JetStream: true, StoreDir: t.TempDir(), MaxPayload: 4096}).ClientURL()),
		"not a grain queue":     withStream(nil),
		`format "2"`:            withStream(map[string]string{"grain-format": "2"}),
		"replicas > 1":          newConn(t),
	} {
		_, err := grainnats.Open[int](t.Context(), nc, queueName, grainnats.Replicas(3))
		wantError(t, err, want)
	}
}

func TestOpenChangesOnlyWhatItIsGiven(t *testing.T) {
	t.Parallel()
	nc := newConn(t)
	want := func(items, bytes int64, ackWait time.Duration) {
		t.Helper()
		s, c := stream(t, nc, itemStream).CachedInfo().Config, consumer(t, nc).CachedInfo().Config
		if s.MaxMsgs != items || s.MaxBytes != bytes || c.AckWait != ackWait {
			t.Errorf("caps %d and %d, AckWait %v; want %d, %d, %v", s.MaxMsgs, s.MaxBytes, c.AckWait, items, bytes, ackWait)
		}
	}
	submit(t, open[int](t, nc), upTo(10)...)
	want(-1, -1, 30*time.Second)
	open[int](t, nc, grainnats.MaxItems(3), grainnats.AckWait(time.Minute))
	want(3, -1, time.Minute)
	open[int](t, nc, grainnats.MaxBytes(200))
	open[int](t, nc)
	want(3, 200, time.Minute)
	if n := stored(t, nc, itemStream); n != 10 {
		t.Errorf("lowering the caps left %d of 10 items", n)
	}
}

func TestOpenTogether(t *testing.T) {
	t.Parallel()
	nc := newConn(t)
	err := grain.For(t.Context(), 16, func(ctx context.Context, i int) error {
		var opts []grainnats.Option
		if i%2 == 0 {
			opts = append(opts, grainnats.MaxItems(100), neverExpire)
		}
		_, err := grainnats.Open[int](ctx, nc, queueName, opts...)
		return err
	}, grain.Workers(16))
	if err != nil {
		t.Fatal(err)
	}
	if n := stream(t, nc, itemStream).CachedInfo().Config.MaxMsgs; n != 100 {
		t.Errorf("the cap is %d, want 100", n)
	}
}

func TestFullQueueRefusesNewItems(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]grainnats.Option{"items": grainnats.MaxItems(5), "bytes": grainnats.MaxBytes(550)} {
		t.Run(name, func(t *testing.T) {
			nc := newConn(t)
			q := open[int](t, nc, limit, neverExpire)
			items := upTo(8)
			err := q.Submit(t.Context(), items...)
			rest, ok := errors.AsType[*grain.IndexError](err)
			if !errors.Is(err, grain.ErrFull) || !ok || rest.Index != 5 {
				t.Fatalf("error = %v, want ErrFull at item 5", err)
			}
			if err := q.Submit(t.Context(), 9); !errors.Is(err, grain.ErrFull) {
				t.Errorf("error = %v, want ErrFull", err)
			}
			var done tally
			work(t, q, done.run)
			awaitEmpty(t, nc)
			submit(t, q, items[rest.Index:]...)
			awaitEmpty(t, nc)
			wantUpTo(t, done.distinct(), len(items))
		})
	}
}

const largestItem = 1<<20 - 8<<10 - len(`""`)

func TestBadItemSendsNothing(t *testing.T) {
	t.Parallel()
	nc := newConn(t)
	q := open[any](t, nc)
	wantError(t, q.Submit(t.Context(), 1, strings.Repeat("x", largestItem+1)), "item 1 is too large")
	wantError(t, q.Submit(t.Context(), 1, 2, math.NaN()), "item 2 cannot be encoded")
	submit(t, q)
	if n := stored(t, nc, itemStream); n != 0 {
		t.Errorf("%d items were stored", n)
	}
}

func TestMistakesPanic(t *testing.T) {
	t.Parallel()
	q := open[int](t, newConn(t))
	for want, call := range map[string]func(){
		"Attempts(0)":       func() { grainnats.Attempts(0) },
		"Backoff(-1ns, 0s)": func() { grainnats.Backoff(-1, 0) },
		"Backoff(2ns, 1ns)": func() { grainnats.Backoff(2, 1) },
		"Replicas(0)":       func() { grainnats.Replicas(0) },
		"Replicas(6)":       func() { grainnats.Replicas(6) },
		"MaxItems(0)":       func() { grainnats.MaxItems(0) },
		"MaxBytes(0)":       func() { grainnats.MaxBytes(0) },
		"AckWait(30ns)":     func() { grainnats.AckWait(30) },
		`Domain("a.b")`:     func() { grainnats.Domain("a.b") },
		"option is nil":     func() { open[int](t, nil, nil) },
		"function is nil":   func() { _ = q.Work(t.Context(), nil) },
		"Unordered":         func() { _ = q.Work(t.Context(), new(tally).run, grain.Unordered()) },
	} {
		func() {
			defer func() { wantError(t, fmt.Errorf("%v", recover()), want) }()
			call()
		}()
	}
}
