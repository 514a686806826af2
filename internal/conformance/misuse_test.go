package conformance

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/grain/grain"
)

// wantMisuse fails unless fn panics with a message that begins with the call, and then has all the words.
func wantMisuse(t *testing.T, fn func(), call string, words ...string) {
	t.Helper()
	value := (<-begin(func() error {
		fn()
		return nil
	})).panicked
	if p, ok := value.(*grain.PanicError); ok {
		value = p.Value
	}
	parts := regexp.MustCompile(`^grain\.(?:\w+\.)?` + call + `: (.+)`).FindStringSubmatch(fmt.Sprint(value))
	if parts == nil {
		t.Errorf("panic = %v, want one that begins with grain.%s", value, call)
		return
	}
	for _, word := range words {
		if !strings.Contains(parts[1], word) {
			t.Errorf("panic %q does not say %q", value, word)
		}
	}
}

// call returns the name under which f takes its options.
func (f form) call() string {
	names := map[string]string{"GroupSubmit": "Run", "UnorderedPipe": "Pipe", "Pool": "NewPool", "KeyedPool": "NewKeyedPool", "Limiter": "NewLimiter"}
	return cmp.Or(names[f.name], f.name)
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
		{"MinWorkers", "0", func() { grain.MinWorkers(0) }},
		{"Burst", "0", func() { grain.Burst(0) }},
		{"Timeout", "0", func() { grain.Timeout(0) }},
		{"Timeout", "-1s", func() { grain.Timeout(-time.Second) }},
		{"Retry", "0", func() { grain.Retry(0, time.Second, time.Second) }},
		{"Retry", "-1s", func() { grain.Retry(2, -time.Second, time.Second) }},
		{"Retry", "1s", func() { grain.Retry(2, time.Minute, time.Second) }},
		{"Discard", "nil", func() { grain.Discard[int](nil) }},
		{"Submit", "nil", func() {
			_ = grain.Run(ctx, func(ctx context.Context, g *grain.Group) error { return g.Submit(ctx, nil) })
		}},
		{"Resize", "-1", func() { grain.NewLimiter().Resize(-1) }},
		{"Resize", "0", func() { grain.NewLimiter().Resize(0) }},
		{"DoN", "-1", func() { _ = grain.NewLimiter().DoN(ctx, -1, nothing) }},
		{"DoN", "nil", func() { _ = grain.NewLimiter().DoN(ctx, 0, nil) }},
		{"FromSeq2", "nil", func() { grain.FromSeq2[int](nil) }},
		{"Merge", "nil", func() { grain.Merge(counting(1), nil) }},
		{"Flatten", "nil", func() { grain.Flatten[int](nil) }},
		{"ForEach", "nil", func() { _ = grain.ForEach(ctx, nil, succeed) }},
		{"ForEach", "nil", func() { _ = grain.ForEach(ctx, counting(0), nil) }},
		{"Get", "task", func() { grain.NewLocal(func() int { return 0 }).Get(ctx) }},
	} {
		subBubble(t, c.call+"_"+c.cause, func(t *testing.T) { wantMisuse(t, c.fn, c.call, c.cause) })
	}
}

func TestOptionPanicsExactlyWhereItDoesNotApply(t *testing.T) {
	const (
		pools = " NewPool NewKeyedPool"
		every = "For Chunks Map Reduce Run Pipe ForEach NewLimiter" + pools
	)
	for _, c := range []struct {
		name    string
		option  grain.Option
		applies string
	}{
		{"Within", grain.Within(grain.NewLimiter()), "For Chunks Map Reduce Run Pipe ForEach" + pools},
		{"Queue", grain.Queue(0), "Run Pipe ForEach NewLimiter" + pools},
		{"MaxWait", grain.MaxWait(time.Second), "NewLimiter" + pools},
		{"Unordered", grain.Unordered(), "Pipe"},
		{"KeepGoing", grain.KeepGoing(), "For Chunks Map Run Pipe ForEach"},
		{"Watch", grain.Watch(time.Second, func(grain.Stats) {}), "For Map Run Pipe ForEach"},
		{"MinWorkers", grain.MinWorkers(2), every},
		{"Observe", grain.Observe(grain.Observer{}), every},
		{"Timeout", grain.Timeout(time.Second), "For Map Run Pipe ForEach NewLimiter" + pools},
		{"Retry", grain.Retry(2, time.Second, time.Second), "For Map Run Pipe ForEach" + pools},
		{"KeepValues", grain.KeepValues(), pools},
		{"Discard", grain.Discard(func(int) {}), "Pipe"},
	} {
		t.Run(c.name, func(t *testing.T) {
			eachForm(t, bubble, anyForm, func(t *testing.T, f form) {
				switch {
				case c.name == "Unordered" && f.name == "ForEach": // it is that already, and may say so or not
				case slices.Contains(strings.Fields(c.applies), f.call()):
					wantErr(t, f.run(t.Context(), 1, succeed, c.option), nil)
				default:
					// Even with no items, so that the mistake cannot hide until there are some.
					wantMisuse(t, func() { _ = f.run(t.Context(), 0, succeed, c.option) }, f.call(), c.name)
				}
			})
		})
	}
}

func TestOptionsThatContradictEachOtherPanicInEitherOrder(t *testing.T) {
	eachForm(t, bubble, anyForm, func(t *testing.T, f form) {
		wantClash := func(a, b grain.Option, words ...string) {
			t.Helper()
			wantMisuse(t, func() { _ = f.run(t.Context(), 0, succeed, a, b) }, f.call(), words...)
			wantMisuse(t, func() { _ = f.run(t.Context(), 0, succeed, b, a) }, f.call(), words...)
		}
		wantClash(grain.MinWorkers(5), grain.MaxWorkers(4), "MinWorkers", "MaxWorkers")
		wantClash(grain.MinWorkers(2), grain.Workers(4), "MinWorkers")
		wantClash(grain.Burst(2), grain.Workers(4), "Burst", "Rate")
		if f.is(joinable) { // a limiter's rate takes its burst from the limiter
			wantClash(grain.Burst(2), grain.Within(grain.NewLimiter(grain.Rate(1, time.Second))), "Burst", "Rate")
		}
	})
}

func TestDiscardOfAnotherTypePanicsBeforeThePipeIsCalled(t *testing.T) {
	open := func(context.Context, int) (*io.PipeReader, error) { return nil, errBoom }
	for _, discard := range []grain.Option{
		grain.Discard(func(int) {}), // the input's
		grain.Discard(func(io.Closer) {}),
		grain.Discard(func(any) {}),
	} {
		wantMisuse(t, func() { grain.Pipe(counting(1), open, discard) }, "Pipe", "Discard")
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
		"Idle":  (*grain.Pool[int]).Idle,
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
