package conformance

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/grain/grain"
)

// wantMisuse fails unless fn panics with a message that has all the words.
func wantMisuse(t *testing.T, fn func(), words ...string) {
	t.Helper()
	end := <-begin(func() error {
		fn()
		return nil
	})
	if end.panicked == nil {
		t.Fatalf("no panic, want one that says %q", words)
	}
	// A stack in the message would name the call by accident.
	msg, _, _ := strings.Cut(fmt.Sprint(end.panicked), "\n")
	for _, word := range append(words, "grain") {
		if !strings.Contains(msg, word) {
			t.Errorf("panic %q does not say %q", msg, word)
		}
	}
}

func TestBadArgumentsPanicAtOnce(t *testing.T) {
	ctx := context.Background()
	ignore := func(int, error) {}
	sum := func(context.Context, int, int) (int, error) { return 0, nil }
	resize := func(n int) {
		p := grain.NewPool(succeed, ignore)
		defer p.Close(ctx)
		p.Resize(n)
	}
	for _, c := range []struct {
		call, cause string
		fn          func()
	}{
		{"Workers", "0", func() { grain.Workers(0) }},
		{"Workers", "-1", func() { grain.Workers(-1) }},
		{"MaxWorkers", "0", func() { grain.MaxWorkers(0) }},
		{"Queue", "-1", func() { grain.Queue(-1) }},
		{"Rate", "0", func() { grain.Rate(0, time.Second) }},
		{"Rate", "0", func() { grain.Rate(1, 0) }},
		{"MaxWait", "-1s", func() { grain.MaxWait(-time.Second) }},
		{"Watch", "0", func() { grain.Watch(0, func(grain.Stats) {}) }},
		{"Watch", "nil", func() { grain.Watch(time.Second, nil) }},
		{"Within", "nil", func() { grain.Within(nil) }},
		{"Resize", "0", func() { resize(0) }},
		{"Batch", "0", func() { grain.Batch(counting(1), 0, 0) }},
		{"Batch", "-1s", func() { grain.Batch(counting(1), 1, -time.Second) }},
		{"Batch", "nil", func() { grain.Batch[int](nil, 1, 0) }},
		{"For", "nil", func() { _ = grain.For(ctx, 0, nil) }},
		{"Chunks", "nil", func() { _ = grain.Chunks(ctx, 0, nil) }},
		{"Map", "nil", func() { _, _ = grain.Map[int, int](ctx, nil, nil) }},
		{"Reduce", "nil", func() { _, _ = grain.Reduce(ctx, 0, nil, add) }},
		{"Reduce", "nil", func() { _, _ = grain.Reduce(ctx, 0, sum, nil) }},
		{"Run", "nil", func() { _ = grain.Run(ctx, nil) }},
		{"Go", "nil", func() {
			_ = grain.Run(ctx, func(_ context.Context, g *grain.Group) error {
				g.Go(nil)
				return nil
			})
		}},
		{"FromSeq", "nil", func() { grain.FromSeq[int](nil) }},
		{"Pipe", "nil", func() { grain.Pipe(nil, echo) }},
		{"Pipe", "nil", func() { grain.Pipe[int, int](counting(1), nil) }},
		{"NewPool", "nil", func() { grain.NewPool(nil, ignore) }},
		{"NewPool", "nil", func() { grain.NewPool(succeed, nil) }},
		{"NewKeyedPool", "nil", func() { grain.NewKeyedPool[int, int](nil, succeed, ignore) }},
		{"NewKeyedPool", "nil", func() { grain.NewKeyedPool(identity, nil, ignore) }},
		{"NewKeyedPool", "nil", func() { grain.NewKeyedPool(identity, succeed, nil) }},
		{"Do", "nil", func() { _ = grain.NewLimiter().Do(ctx, nil) }},
		{"NewLocal", "nil", func() { grain.NewLocal[int](nil) }},
		{"Get", "task", func() { grain.NewLocal(func() int { return 0 }).Get(ctx) }},
	} {
		subBubble(t, c.call+"_"+c.cause, func(t *testing.T) { wantMisuse(t, c.fn, c.call, c.cause) })
	}
}

func TestOptionPanicsExactlyWhereItDoesNotApply(t *testing.T) {
	// The names under which the forms are called.
	calls := map[string]string{"UnorderedPipe": "Pipe", "Pool": "NewPool", "KeyedPool": "NewKeyedPool", "Limiter": "NewLimiter"}
	for _, c := range []struct {
		name    string
		option  func() grain.Option
		applies string
	}{
		{"Within", func() grain.Option { return grain.Within(grain.NewLimiter()) }, "For Chunks Map Reduce Run Pipe NewPool NewKeyedPool"},
		{"Queue", func() grain.Option { return grain.Queue(0) }, "Pipe NewPool NewKeyedPool NewLimiter"},
		{"MaxWait", func() grain.Option { return grain.MaxWait(time.Second) }, "NewPool NewKeyedPool NewLimiter"},
		{"Unordered", grain.Unordered, "Pipe"},
		{"KeepGoing", grain.KeepGoing, "For Chunks Map Run"},
		{"Watch", func() grain.Option { return grain.Watch(time.Second, func(grain.Stats) {}) }, "For Map Run Pipe"},
	} {
		t.Run(c.name, func(t *testing.T) {
			eachForm(t, bubble, anyForm, func(t *testing.T, f form) {
				call := f.name
				if name, ok := calls[call]; ok {
					call = name
				}
				if slices.Contains(strings.Fields(c.applies), call) {
					wantErr(t, f.run(t.Context(), 1, succeed, c.option()), nil)
					return
				}
				// Even with no items, so that the mistake cannot hide until there are some.
				wantMisuse(t, func() { _ = f.run(t.Context(), 0, succeed, c.option()) }, call, c.name)
			})
		})
	}
}

func TestPipeChecksItsOptionsBeforeItIsCalled(t *testing.T) {
	wantMisuse(t, func() { grain.Pipe(counting(1), echo, grain.MaxWait(time.Second)) }, "Pipe", "MaxWait")
}

func TestGoAfterRunHasReturnedPanics(t *testing.T) {
	for _, result := range []error{nil, errBoom} {
		bubble(t, func(t *testing.T) {
			var kept *grain.Group
			err := grain.Run(t.Context(), func(_ context.Context, g *grain.Group) error {
				kept = g
				return result
			})
			wantErr(t, err, result)
			wantMisuse(t, func() { kept.Go(nothing) }, "Go", "Run")
		})
	}
}

func TestPoolTaskThatWaitsForItsOwnPoolPanics(t *testing.T) {
	for name, wait := range map[string]func(*grain.Pool[int], context.Context) error{
		"Flush": (*grain.Pool[int]).Flush,
		"Close": (*grain.Pool[int]).Close,
	} {
		t.Run(name, func(t *testing.T) {
			eachPool(t, bubble, func(t *testing.T, create newPool) {
				for _, s := range sizes() {
					var p *grain.Pool[int]
					p = create(func(ctx context.Context, _ int) error {
						wantMisuse(t, func() { _ = wait(p, ctx) }, name)
						return grain.For(ctx, 1, func(nested context.Context, _ int) error {
							wantMisuse(t, func() { _ = wait(p, nested) }, name)
							return nil
						})
					}, noFailures[int](t), s.options()...)
					submitAll(t, p, 0)
					wantErr(t, p.Flush(t.Context()), nil)
					submitAll(t, p, 1) // the refused Close has closed nothing
					wantErr(t, p.Close(t.Context()), nil)
				}
			})
		})
	}
}
