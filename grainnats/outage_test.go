package grainnats_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/grain/grain"
	"github.com/grain/grain/grainnats"
)

// everyCall has each way to use the server that q is on.
func everyCall(nc *nats.Conn, q *grainnats.Queue[int]) []func(context.Context) error {
	return []func(context.Context) error{
		func(ctx context.Context) error { _, err := grainnats.Open[int](ctx, nc, queueName); return err },
		func(ctx context.Context) error { return q.Submit(ctx, -1) },
		func(ctx context.Context) error { return q.Submit(ctx, -2, -3) },
		func(ctx context.Context) error { return q.Work(ctx, new(tally).run) },
		func(ctx context.Context) error { _, err := q.Failures().Collect(ctx); return err },
		func(ctx context.Context) error { _, err := q.Stats(ctx); return err },
		func(ctx context.Context) error { return q.Forget(ctx, grainnats.Failure[int]{Sequence: 1}) },
		func(ctx context.Context) error {
			return q.Resubmit(ctx, grainnats.Failure[int]{Sequence: 1, Data: []byte("-4")})
		},
	}
}

func TestServerGoesAndComesBack(t *testing.T) {
	t.Parallel()
	opts := server.Options{JetStream: true, StoreDir: t.TempDir()}
	srv := listenWith(t, opts)
	proxy := newProxy(t, srv.Addr())
	nc := connect(t, proxy.url())
	q := open[int](t, nc, grainnats.AckWait(time.Second))
	var done tally
	work(t, q, done.run)
	submit(t, q, 0)
	awaitEmpty(t, nc)

	proxy.target.Store(nil)
	stopServer(srv)
	await(t, "the client notices", nc.IsReconnecting)
	calls := everyCall(nc, q)
	check(grain.For(t.Context(), len(calls), func(ctx context.Context, i int) error {
		wantError(t, calls[i](ctx), "server is unreachable")
		return nil
	}, grain.Workers(len(calls))))

	proxy.target.Store(new(listenWith(t, opts).Addr()))
	await(t, "the client is back", nc.IsConnected)
	submit(t, q, 1, 2)
	awaitEmpty(t, nc)
	wantUpTo(t, done.distinct(), 3) // and none that Submit refused
}

func TestClosedConnection(t *testing.T) {
	t.Parallel()
	nc := newConn(t)
	q := open[int](t, nc)
	nc.Close()
	for _, call := range everyCall(nc, q) {
		if err := call(t.Context()); !errors.Is(err, nats.ErrConnectionClosed) {
			t.Errorf("error = %v, want a closed connection", err)
		}
	}
}

func TestEndedContext(t *testing.T) {
	t.Parallel()
	nc := newConn(t)
	q := open[int](t, nc)
	ctx, cancel := context.WithCancelCause(t.Context())
	cause := errors.New("shutting down")
	cancel(cause)
	for _, call := range everyCall(nc, q) {
		if err := call(ctx); !errors.Is(err, context.Canceled) || !errors.Is(err, cause) {
			t.Errorf("error = %v, want the context's error and its cause", err)
		}
	}
	if n := stored(t, nc, itemStream); n != 0 {
		t.Errorf("%d items were stored", n)
	}
}

func TestLostAnswerStoresNothingTwice(t *testing.T) {
	t.Parallel()
	proxy := newProxy(t, listen(t).Addr())
	nc := connect(t, proxy.url())
	q := open[int](t, nc)
	for _, items := range [][]int{{0}, {1, 2, 3}} {
		proxy.mute.Store(true)
		submit(t, q, items...)
	}
	if n, lost := stored(t, nc, itemStream), nc.Stats().Reconnects; n != 4 || lost < 2 {
		t.Errorf("%d items are stored after %d lost connections, want 4 after 2", n, lost)
	}
}

func TestWorkEndsWhenItCannotGoOn(t *testing.T) {
	t.Parallel()
	for want, sabotage := range map[string]func(context.Context, jetstream.JetStream){
		"connection closed": func(_ context.Context, js jetstream.JetStream) { js.Conn().Close() },
		"stream not found":  func(ctx context.Context, js jetstream.JetStream) { check(js.DeleteStream(ctx, itemStream)) },
		"consumer not found": func(ctx context.Context, js jetstream.JetStream) {
			check(js.DeleteConsumer(ctx, itemStream, "workers"))
		},
	} {
		t.Run(want, func(t *testing.T) {
			nc := newConn(t)
			q := open[int](t, nc)
			submit(t, q, 0)
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			wantError(t, q.Work(ctx, func(context.Context, int) error {
				sabotage(ctx, must(jetstream.New(nc)))
				return nil
			}), want)
		})
	}
}

func TestItemStaysIfItsFailureCannotBeStored(t *testing.T) {
	t.Parallel()
	nc := newConn(t)
	q := open[int](t, nc, grainnats.Attempts(1))
	history := stream(t, nc, historyStream).CachedInfo().Config
	history.MaxMsgSize = 1
	ask(t, nc, func(ctx context.Context, js jetstream.JetStream) (jetstream.Stream, error) {
		return js.UpdateStream(ctx, history)
	})
	submit(t, q, 0)
	wantError(t, q.Work(t.Context(), func(context.Context, int) error { return errBoom }), historyStream)
	if n := stored(t, nc, itemStream); n != 1 {
		t.Errorf("%d items are left, want 1", n)
	}
}
