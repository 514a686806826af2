package conformance

// Nothing of finished work stays reachable, whatever the next piece of work waits for.

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/grain/grain"
)

// A feed gives its items to one form, and returns once ctx has ended.
type feed = func(ctx context.Context, items <-chan *blob, fn func(context.Context, *blob) error, opts ...grain.Option)

func feedPool(create func(func(context.Context, *blob) error, func(*blob, error), ...grain.Option) *grain.Pool[*blob]) feed {
	return func(ctx context.Context, items <-chan *blob, fn func(context.Context, *blob) error, opts ...grain.Option) {
		p := create(fn, func(*blob, error) {}, opts...)
		_ = grain.FromChan(items)(ctx, func(item *blob) bool { return p.Submit(ctx, item) == nil })
		_ = p.Close(ctx)
	}
}

func feedPipe(order ...grain.Option) feed {
	return func(ctx context.Context, items <-chan *blob, fn func(context.Context, *blob) error, opts ...grain.Option) {
		_ = grain.Pipe(grain.FromChan(items), func(ctx context.Context, item *blob) (*blob, error) {
			return item, fn(ctx, item)
		}, append(opts, order...)...)(ctx, func(*blob) bool { return true })
	}
}

var feeds = map[string]feed{
	"Pool": feedPool(grain.NewPool[*blob]),
	"KeyedPool": feedPool(func(fn func(context.Context, *blob) error, failed func(*blob, error), opts ...grain.Option) *grain.Pool[*blob] {
		return grain.NewKeyedPool(func(*blob) int { return 0 }, fn, failed, opts...)
	}),
	"Pipe":          feedPipe(),
	"UnorderedPipe": feedPipe(grain.Unordered()),
	"ForEach": func(ctx context.Context, items <-chan *blob, fn func(context.Context, *blob) error, opts ...grain.Option) {
		_ = grain.ForEach(ctx, grain.FromChan(items), fn, opts...)
	},
	"Run": func(ctx context.Context, items <-chan *blob, fn func(context.Context, *blob) error, opts ...grain.Option) {
		_ = grain.Run(ctx, func(ctx context.Context, g *grain.Group) error {
			return grain.FromChan(items)(ctx, func(item *blob) bool {
				g.Go(func(ctx context.Context) error { return fn(ctx, item) })
				return true
			})
		}, opts...)
	},
}

func TestFinishedItemIsFreedWhileTheNextOneWaits(t *testing.T) {
	once := grain.Rate(1, 30*time.Minute)
	for obstacle, options := range map[string]func() []grain.Option{
		"its_task":        func() []grain.Option { return nil },
		"Rate":            func() []grain.Option { return []grain.Option{once} },
		"a_limiters_Rate": func() []grain.Option { return []grain.Option{grain.Within(grain.NewLimiter(once))} },
		"a_slot": func() []grain.Option {
			l := grain.NewLimiter(grain.Workers(1))
			time.AfterFunc(time.Millisecond, func() { _ = callLimiter(context.Background(), l, 1, new(gauge).sleeper(2*time.Minute)) })
			return []grain.Option{grain.Within(l)}
		},
		"a_retry": func() []grain.Option { return []grain.Option{grain.Retry(3, time.Second, time.Second)} },
	} {
		for name, feed := range feeds {
			subBubble(t, obstacle+"/"+name, func(t *testing.T) {
				var finished blobs
				items, next := make(chan *blob), new(blob)
				go feed(expiring(t, 3*time.Minute), items, func(ctx context.Context, item *blob) error {
					if item == next {
						return pause(ctx, time.Hour)
					}
					if obstacle == "a_retry" && grain.Attempt(ctx) == 1 {
						return errBoom
					}
					return pause(ctx, time.Second)
				}, append(options(), grain.Workers(1))...)
				items <- finished.make()
				time.Sleep(time.Second / 2)
				if obstacle == "a_retry" {
					time.Sleep(time.Minute) // or the next item would keep the only worker
				}
				items <- next
				time.Sleep(time.Minute)
				finished.wantCollected(t)
				time.Sleep(3 * time.Minute)
			})
		}
	}
}

// carrying returns a context that holds the item, as a request's does its body.
func carrying(ctx context.Context, item *blob) context.Context {
	return context.WithValue(ctx, contextKey{}, item)
}

type blobError struct{ item *blob }

func (blobError) Error() string { return "a large error" }

func TestPoolKeepsNothingOfItsSubmittersOrTheirErrors(t *testing.T) {
	for name, opts := range map[string][]grain.Option{"plain": nil, "KeepValues": {grain.KeepValues()}, "Retry": {grain.Retry(2, time.Second, time.Second)}} {
		t.Run(name, func(t *testing.T) {
			eachPool(t, bubble, func(t *testing.T, create newPool) {
				var held blobs
				p := create(func(ctx context.Context, _ int) error {
					return errors.Join(pause(ctx, time.Second), blobError{held.make()})
				}, func(int, error) {}, append(opts, grain.Workers(1), grain.Queue(1))...)
				for i := range 3 { // the last one waits
					wantErr(t, p.Submit(grain.WithPriority(carrying(t.Context(), held.make()), i), i), nil)
				}
				wantErr(t, p.Flush(t.Context()), nil)
				held.wantCollected(t)
				wantErr(t, p.Close(t.Context()), nil)
			})
		})
	}
}

func TestPoolKeepsNoItemThatItRefusedOrAbandoned(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var items blobs
		wait := func(ctx context.Context, _ *blob) error { return pause(ctx, time.Minute) }
		for _, p := range []*grain.Pool[*blob]{
			grain.NewPool(wait, func(*blob, error) {}, grain.Workers(1), grain.Queue(1)),
			grain.NewKeyedPool(func(b *blob) *blob { return b }, wait, func(*blob, error) {}, grain.Workers(1), grain.Queue(1)),
		} {
			submitAll(t, p, items.make(), items.make())
			wantErr(t, p.TrySubmit(items.make()), grain.ErrFull)
			wantErr(t, p.Submit(expiring(t, time.Second), items.make()), context.DeadlineExceeded)
			wantErr(t, p.Close(ended(t)), context.Canceled)
			items.wantCollected(t)
			wantAtRest(t, p.Stats())
		}
	})
}

func TestLimiterKeepsNothingOfItsCallers(t *testing.T) {
	eachForm(t, bubble, anyForm, func(t *testing.T, f form) {
		var held blobs
		l := grain.NewLimiter(grain.MaxWorkers(2), grain.Rate(10, time.Second))
		call := func(ctx context.Context) error {
			item := held.make()
			return f.on(carrying(ctx, held.make()), l, 6, func(ctx context.Context, _ int) error {
				return errors.Join(pause(ctx, time.Second), blobError{item})
			})
		}
		wantEqual(t, "the call failed", call(t.Context()) != nil, true)
		wantEqual(t, "the call gave up", call(expiring(t, time.Second/2)) != nil, true)
		held.wantCollected(t)
		wantAtRest(t, l.Stats())
	})
}

// A server's context outlives millions of calls, so none may stay registered with it.
func TestCallLeavesNothingOnItsContext(t *testing.T) {
	chain := form{name: "Chain", run: func(ctx context.Context, n int, fn task, _ ...grain.Option) error {
		return readers["ForEach"](ctx, links["all"](grain.Pipe(counting(n), fetching(fn))), func(response) error { return nil })
	}}
	for _, f := range append(formsNamed("For", "Reduce", "Run", "Pipe", "ForEach", "Limiter"), chain) {
		subBubble(t, f.name, func(t *testing.T) {
			var held blobs
			wantErr(t, f.run(carrying(t.Context(), held.make()), 3, func(ctx context.Context, _ int) error { return pause(ctx, time.Second) }), nil)
			time.Sleep(time.Minute) // the runtime lets go of a stopped timer only when it is due
			held.wantCollected(t)
		})
	}
}
