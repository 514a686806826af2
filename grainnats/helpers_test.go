package grainnats_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/grain/grain"
	"github.com/grain/grain/grainnats"
)

// These tests use real servers, so they cannot run in fake time. They wait for
// events, never for a guessed while, and give up only after this long.
const patience = 30 * time.Second

const (
	shortAckWait = time.Second

	queueName     = "jobs"
	itemStream    = "GRAIN_ITEMS_jobs"
	historyStream = "GRAIN_HISTORY_jobs"
)

var (
	// Nothing that a test waits for can be due to AckWait.
	neverExpire = grainnats.AckWait(time.Hour)
	noBackoff   = grainnats.Backoff(0, 0)
)

// must is for calls whose failure would be no finding about the test's subject.
func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func embed(tb testing.TB, dir string) *grainnats.Server {
	tb.Helper()
	srv, err := grainnats.Embed(dir)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := srv.Close(); err != nil {
			tb.Error(err)
		}
	})
	return srv
}

// startServer runs an ordinary server on loopback, on a free port.
func startServer(opts server.Options) *server.Server {
	opts.Host, opts.Port, opts.NoSigs = "127.0.0.1", server.RANDOM_PORT, true
	srv := must(server.NewServer(&opts))
	srv.Start()
	if !srv.ReadyForConnections(patience) {
		panic("the server did not start")
	}
	return srv
}

func stopServer(srv *server.Server) {
	srv.Shutdown()
	srv.WaitForShutdown()
}

func listen(tb testing.TB) *server.Server {
	return listenWith(tb, server.Options{JetStream: true, StoreDir: tb.TempDir()})
}

func listenWith(tb testing.TB, opts server.Options) *server.Server {
	srv := startServer(opts)
	tb.Cleanup(func() { stopServer(srv) })
	return srv
}

// configured returns the options of a server with this configuration, and JetStream in dir.
func configured(config, dir string) (opts server.Options) {
	check(opts.ProcessConfigString("host: 127.0.0.1\n" + config))
	opts.JetStream, opts.StoreDir = true, dir
	return opts
}

func listenAs(tb testing.TB, config string) *server.Server {
	return listenWith(tb, configured(config, tb.TempDir()))
}

// accountWith configures an account with these limits, which every client joins.
func accountWith(limits string) string {
	return "accounts { APP { jetstream { " + limits + " }, users: [{user: app, password: app}] } }\nno_auth_user: app"
}

func dial(url string) *nats.Conn {
	return must(nats.Connect(url, nats.Timeout(patience), nats.MaxReconnects(-1), nats.ReconnectWait(50*time.Millisecond)))
}

func connect(tb testing.TB, url string) *nats.Conn {
	nc := dial(url)
	tb.Cleanup(nc.Close)
	return nc
}

// newConn returns a connection to a server of the test's own.
func newConn(tb testing.TB) *nats.Conn { return connect(tb, listen(tb).ClientURL()) }

func open[T any](tb testing.TB, nc *nats.Conn, opts ...grainnats.Option) *grainnats.Queue[T] {
	tb.Helper()
	q, err := grainnats.Open[T](tb.Context(), nc, queueName, opts...)
	if err != nil {
		tb.Fatal(err)
	}
	return q
}

func submit[T any](tb testing.TB, q *grainnats.Queue[T], items ...T) {
	tb.Helper()
	if err := q.Submit(tb.Context(), items...); err != nil {
		tb.Fatal(err)
	}
}

func failures[T any](tb testing.TB, q *grainnats.Queue[T]) []grainnats.Failure[T] {
	tb.Helper()
	list, err := q.Failures().Collect(tb.Context())
	if err != nil {
		tb.Fatal(err)
	}
	return list
}

// work runs Work until stop is called or the test ends.
func work[T any](tb testing.TB, q *grainnats.Queue[T], fn func(context.Context, T) error, opts ...grain.Option) (stop func()) {
	ctx, cancel := context.WithCancel(tb.Context())
	result := make(chan error, 1)
	go func() { result <- q.Work(ctx, fn, opts...) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-result; !errors.Is(err, context.Canceled) {
			tb.Errorf("Work returned %v, want the context's error", err)
		}
	})
	tb.Cleanup(stop)
	return stop
}

func await(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting until %s", what)
		}
	}
}

func receive[T any](tb testing.TB, ch <-chan T) (v T) {
	tb.Helper()
	select {
	case v = <-ch:
	case <-time.After(patience):
		tb.Fatal("gave up waiting on a channel")
	}
	return v
}

// ask repeats a request to JetStream until it is answered.
func ask[T any](tb testing.TB, nc *nats.Conn, request func(context.Context, jetstream.JetStream) (T, error)) (answer T) {
	tb.Helper()
	await(tb, "JetStream answers", func() bool {
		ctx, cancel := context.WithTimeout(tb.Context(), time.Second)
		defer cancel()
		var err error
		answer, err = request(ctx, must(jetstream.New(nc)))
		return err == nil
	})
	return answer
}

func stream(tb testing.TB, nc *nats.Conn, name string) jetstream.Stream {
	tb.Helper()
	return ask(tb, nc, func(ctx context.Context, js jetstream.JetStream) (jetstream.Stream, error) {
		return js.Stream(ctx, name)
	})
}

func consumer(tb testing.TB, nc *nats.Conn) jetstream.Consumer {
	tb.Helper()
	return ask(tb, nc, func(ctx context.Context, js jetstream.JetStream) (jetstream.Consumer, error) {
		return js.Consumer(ctx, itemStream, "workers")
	})
}

func stored(tb testing.TB, nc *nats.Conn, name string) int {
	tb.Helper()
	return int(stream(tb, nc, name).CachedInfo().State.Msgs)
}

func awaitEmpty(tb testing.TB, nc *nats.Conn) {
	tb.Helper()
	await(tb, "the queue is empty", func() bool { return stored(tb, nc, itemStream) == 0 })
}

// drain works until the queue is empty.
func drain[T any](tb testing.TB, nc *nats.Conn, q *grainnats.Queue[T], fn func(context.Context, T) error, opts ...grain.Option) {
	tb.Helper()
	stop := work(tb, q, fn, opts...)
	awaitEmpty(tb, nc)
	stop()
}

func wantError(tb testing.TB, err error, text string) {
	tb.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		tb.Errorf("error = %v, want one that says %q", err, text)
	}
}

func upTo(n int) []int {
	items := make([]int, n)
	for i := range items {
		items[i] = i
	}
	return items
}

// A padded is an item of any size.
type padded struct {
	N   int
	Pad string
}

func paddedUpTo(n, size int) []padded {
	items, pad := make([]padded, n), strings.Repeat("x", size)
	for i := range items {
		items[i] = padded{i, pad}
	}
	return items
}

// A tally is a task that notes which items ran.
type tally struct {
	mu  sync.Mutex
	ran []int
}

func (t *tally) run(_ context.Context, item int) error {
	t.add(item)
	return nil
}

func (t *tally) runPadded(ctx context.Context, item padded) error { return t.run(ctx, item.N) }

func (t *tally) add(item int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ran = append(t.ran, item)
}

func (t *tally) inOrder() []int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.ran)
}

func (t *tally) runs() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.ran)
}

func (t *tally) sorted() []int   { return slices.Sorted(slices.Values(t.inOrder())) }
func (t *tally) distinct() []int { return slices.Compact(t.sorted()) }

func wantItems(tb testing.TB, got []int, want ...int) {
	tb.Helper()
	if !slices.Equal(got, want) {
		tb.Errorf("got %v, want %v", got, want)
	}
}

// wantUpTo checks that got is 0, 1, ..., n-1.
func wantUpTo(tb testing.TB, got []int, n int) {
	tb.Helper()
	if !slices.Equal(got, upTo(n)) {
		tb.Errorf("got %d items, starting %v; want each of 0 to %d", len(got), got[:min(len(got), 20)], n-1)
	}
}
