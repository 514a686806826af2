package conformance

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/grain/grain"
)

type task = func(ctx context.Context, i int) error

// A trait is a way in which the contracts of the forms differ.
type trait uint

const (
	oneCall   trait = 1 << iota // runs its tasks within one call, which the first error ends
	perItem                     // a task is one item, not a range of them
	indexed                     // fails with an *IndexError
	ordered                     // an error cancels only the tasks at later positions
	pooled                      // reports failures to a function and lives on
	joinable                    // accepts Within
	keepsOn                     // accepts KeepGoing
	watchable                   // accepts Watch
	streamed                    // reads a Stream, and drops an item that returns ErrSkip
	retrying                    // accepts Retry
	taking                      // takes items ahead of its workers, and runs them even after a failure
	anyForm   trait = 0
)

// A form runs fn for the items 0 to n-1 through one of the library's entry
// points, so that one test can hold them all to the same promise.
type form struct {
	name   string
	traits trait
	run    func(ctx context.Context, n int, fn task, opts ...grain.Option) error
}

func (f form) is(t trait) bool { return f.traits&t == t }

// victim returns a test that is true for one item among the first to start,
// such that its failure cancels all the others.
func (f form) victim() func(i int) bool {
	if f.is(ordered) {
		return func(i int) bool { return i == 0 }
	}
	var chosen atomic.Bool
	return func(int) bool { return chosen.CompareAndSwap(false, true) }
}

// itemCall is what the calls that run one task for each item have in common.
const itemCall = oneCall | perItem | joinable | keepsOn | watchable | retrying

var forms = []form{
	{"For", itemCall | indexed, grain.For},
	{"Chunks", oneCall | joinable | keepsOn, viaChunks},
	{"Map", itemCall | indexed, viaMap},
	{"Reduce", oneCall | joinable, viaReduce},
	{"Run", itemCall | taking, viaRun},
	{"GroupSubmit", itemCall | taking, viaGroupSubmit},
	{"Pipe", itemCall | indexed | streamed | taking | ordered, viaPipe},
	{"UnorderedPipe", itemCall | indexed | streamed | taking, viaUnorderedPipe},
	{"ForEach", itemCall | indexed | streamed | taking, viaForEach},
	{"Pool", perItem | pooled | joinable | retrying, viaPool(grain.NewPool[int])},
	{"KeyedPool", perItem | pooled | joinable | retrying, viaPool(newPoolOfDistinctKeys)},
	{"Limiter", perItem, viaLimiter},
}

// formsNamed returns the forms with those names.
func formsNamed(names ...string) []form {
	return slices.DeleteFunc(slices.Clone(forms), func(f form) bool { return !slices.Contains(names, f.name) })
}

// isLoop reports whether f accepts an item only when it starts it.
func (f form) isLoop() bool { return f.is(indexed) && !f.is(streamed) }

// ahead is how many of n slow items f may have taken that no worker has started.
func (f form) ahead(n int) int {
	switch {
	case f.name == "Run":
		return n
	case f.is(taking):
		return 1
	}
	return 0
}

// keepingOn adds to opts what makes f run every item although some fail.
func (f form) keepingOn(opts ...grain.Option) []grain.Option {
	if f.is(keepsOn) {
		return append(slices.Clip(opts), grain.KeepGoing())
	}
	return opts
}

// runRange leaves it to the library not to start a range after cancellation,
// and itself stops in the middle of one.
func runRange(ctx context.Context, lo, hi int, fn task) error {
	for i := lo; i < hi; i++ {
		if i > lo && ctx.Err() != nil {
			return ctx.Err()
		}
		if err := fn(ctx, i); err != nil {
			return err
		}
	}
	return nil
}

func viaChunks(ctx context.Context, n int, fn task, opts ...grain.Option) error {
	return grain.Chunks(ctx, n, func(ctx context.Context, lo, hi int) error {
		return runRange(ctx, lo, hi, fn)
	}, opts...)
}

func viaReduce(ctx context.Context, n int, fn task, opts ...grain.Option) error {
	_, err := grain.Reduce(ctx, n, func(ctx context.Context, lo, hi int) (int, error) {
		return hi - lo, runRange(ctx, lo, hi, fn)
	}, add, opts...)
	return err
}

// echoing turns a task into a function whose result is its item.
func echoing(fn task) func(context.Context, int) (int, error) {
	return func(ctx context.Context, i int) (int, error) { return i, fn(ctx, i) }
}

func viaMap(ctx context.Context, n int, fn task, opts ...grain.Option) error {
	_, err := grain.Map(ctx, upTo(n), echoing(fn), opts...)
	return err
}

func viaRun(ctx context.Context, n int, fn task, opts ...grain.Option) error {
	return grain.Run(ctx, func(_ context.Context, g *grain.Group) error {
		for i := range n {
			g.Go(func(ctx context.Context) error { return fn(ctx, i) })
		}
		return nil
	}, opts...)
}

func viaGroupSubmit(ctx context.Context, n int, fn task, opts ...grain.Option) error {
	return grain.Run(ctx, func(ctx context.Context, g *grain.Group) error {
		for i := range n {
			if err := g.Submit(ctx, func(ctx context.Context) error { return fn(ctx, i) }); err != nil {
				return err
			}
		}
		return nil
	}, opts...)
}

func viaForEach(ctx context.Context, n int, fn task, opts ...grain.Option) error {
	return grain.ForEach(ctx, counting(n), fn, opts...)
}

func viaPipe(ctx context.Context, n int, fn task, opts ...grain.Option) error {
	return grain.Pipe(counting(n), echoing(fn), opts...)(ctx, func(int) bool { return true })
}

func viaUnorderedPipe(ctx context.Context, n int, fn task, opts ...grain.Option) error {
	return viaPipe(ctx, n, fn, append([]grain.Option{grain.Unordered()}, opts...)...)
}

type newPool = func(fn task, failed func(int, error), opts ...grain.Option) *grain.Pool[int]

func newPoolOfDistinctKeys(fn task, failed func(int, error), opts ...grain.Option) *grain.Pool[int] {
	return grain.NewKeyedPool(identity, fn, failed, opts...)
}

// viaPool submits the items, closes the pool and joins all that failed.
func viaPool(create newPool) func(context.Context, int, task, ...grain.Option) error {
	return func(ctx context.Context, n int, fn task, opts ...grain.Option) error {
		var errs journal[error]
		p := create(fn, func(_ int, err error) { errs.add(err) }, opts...)
		for i := range n {
			if err := p.Submit(ctx, i); err != nil {
				errs.add(err)
				break
			}
		}
		errs.add(p.Close(ctx))
		return errors.Join(errs.list()...)
	}
}

func viaLimiter(ctx context.Context, n int, fn task, opts ...grain.Option) error {
	return callLimiter(ctx, grain.NewLimiter(opts...), n, fn)
}

// callLimiter shares the items among more callers than l lets in by default.
func callLimiter(ctx context.Context, l *grain.Limiter, n int, fn task) error {
	return shareAmong(ctx, 2*defaultCeiling(), l, n, fn)
}

// shareAmong has that many callers take the items through l.Do.
func shareAmong(ctx context.Context, many int, l *grain.Limiter, n int, fn task) error {
	var (
		next    atomic.Int64
		errs    journal[error]
		callers sync.WaitGroup
	)
	for range min(n, many) {
		callers.Go(func() {
			for i := int(next.Add(1) - 1); i < n; i = int(next.Add(1) - 1) {
				if err := l.Do(ctx, func(ctx context.Context) error { return fn(ctx, i) }); err != nil {
					errs.add(err)
				}
			}
		})
	}
	callers.Wait()
	return errors.Join(errs.list()...)
}

// A size is one way to set how many tasks run at once.
type size struct {
	name    string
	needs   trait
	ceiling int
	options func() []grain.Option // makes a new limiter each time, inside the caller's bubble
}

func sizes() []size {
	type opts = []grain.Option
	within := func(o grain.Option) grain.Option { return grain.Within(grain.NewLimiter(o)) }
	return []size{
		{"default", anyForm, defaultCeiling(), func() opts { return nil }},
		{"Workers1", anyForm, 1, func() opts { return opts{grain.Workers(1)} }},
		{"Workers4", anyForm, 4, func() opts { return opts{grain.Workers(4)} }},
		{"MaxWorkers5", anyForm, 5, func() opts { return opts{grain.MaxWorkers(5)} }},
		{"WithinWorkers3", joinable, 3, func() opts { return opts{within(grain.Workers(3))} }},
		{"WithinMaxWorkers6", joinable, 6, func() opts { return opts{within(grain.MaxWorkers(6))} }},
		{"Workers2Within8", joinable, 2, func() opts { return opts{within(grain.Workers(8)), grain.Workers(2)} }},
	}
}

// A sized form has its sizing options chosen.
type sized struct {
	form
	ceiling int
	options []grain.Option
}

func (s sized) run(ctx context.Context, n int, fn task, more ...grain.Option) error {
	return s.form.run(ctx, n, fn, append(more, s.options...)...)
}

// mostAhead is ahead for a variant whose first attempts fail at once, and so look like a round of quick tasks.
func (s sized) mostAhead(n int) int { return s.ahead(n) * s.ceiling }

// A clock is bubble or realTime.
type clock = func(t *testing.T, test func(t *testing.T))

// eachForm runs test on every form that has the traits.
func eachForm(t *testing.T, in clock, with trait, test func(t *testing.T, f form)) {
	for _, f := range forms {
		if f.is(with) {
			t.Run(f.name, func(t *testing.T) {
				in(t, func(t *testing.T) { test(t, f) })
			})
		}
	}
}

// eachSize runs test on every form that has the traits, at every size.
func eachSize(t *testing.T, in clock, with trait, test func(t *testing.T, f sized)) {
	for _, f := range forms {
		for _, s := range sizes() {
			if f.is(with | s.needs) {
				t.Run(f.name+"/"+s.name, func(t *testing.T) {
					in(t, func(t *testing.T) { test(t, sized{f, s.ceiling, s.options()}) })
				})
			}
		}
	}
}

// errFlaky is the error of an attempt that a later one mends.
var errFlaky = errors.New("try again")

// A variant is options that send tasks down other paths, and must change no promise.
type variant struct {
	name    string
	needs   trait
	options []grain.Option
}

func variants() []variant {
	retry := grain.Retry(2, time.Nanosecond, time.Nanosecond)
	timeout := grain.Timeout(30 * time.Minute)
	observe := grain.Observe(grain.Observer{Done: func(_, _ time.Duration, _ error) {}, Resized: func(_, _ int, _ string) {}})
	return []variant{
		{"Retry", retrying, []grain.Option{retry}},
		{"Timeout", perItem, []grain.Option{timeout}},
		{"Observe", anyForm, []grain.Option{observe}},
		{"RetryTimeoutObserve", retrying, []grain.Option{retry, timeout, observe}},
	}
}

// of returns f with the variant's options. Under Retry, one item in three reaches its task only at the second attempt.
func (v variant) of(f form) form {
	return form{f.name, f.traits, func(ctx context.Context, n int, fn task, opts ...grain.Option) error {
		attempt := fn
		if v.needs == retrying {
			attempt = func(ctx context.Context, i int) error {
				if i%3 == 1 && grain.Attempt(ctx) == 1 {
					return errFlaky
				}
				return grain.Permanent(fn(ctx, i))
			}
		}
		return f.run(ctx, n, attempt, slices.Concat(v.options, opts)...)
	}}
}

// eachVariant is eachSize, and then each variant at one size, which differs from form to form.
func eachVariant(t *testing.T, in clock, with trait, test func(t *testing.T, f sized)) {
	eachSize(t, in, with, test)
	for i, f := range forms {
		fitting := slices.DeleteFunc(sizes(), func(s size) bool { return !f.is(s.needs) })
		for j, v := range variants() {
			if s := fitting[(i+2*j)%len(fitting)]; f.is(with | v.needs) {
				t.Run(f.name+"/"+s.name+"/"+v.name, func(t *testing.T) {
					in(t, func(t *testing.T) { test(t, sized{v.of(f), s.ceiling, s.options()}) })
				})
			}
		}
	}
}

// eachPool runs test on a plain pool, and on a keyed pool whose keys all differ.
func eachPool(t *testing.T, in clock, test func(t *testing.T, create newPool)) {
	for name, create := range map[string]newPool{"Pool": grain.NewPool[int], "KeyedPool": newPoolOfDistinctKeys} {
		t.Run(name, func(t *testing.T) {
			in(t, func(t *testing.T) { test(t, create) })
		})
	}
}
