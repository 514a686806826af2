package conformance

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/grain/grain"
)

// A ledger follows each result of a Pipe to its consumer or to Discard.
type ledger struct{ made, delivered, discarded journal[int] }

// making returns a task whose result is its item. The ledger counts that as made if fn succeeds.
func (l *ledger) making(fn task) func(context.Context, int) (int, error) {
	return func(ctx context.Context, i int) (int, error) {
		err := fn(ctx, i)
		if err == nil {
			l.made.add(i)
		}
		return i, err
	}
}

// balance returns the results that were made, and those that were accounted for.
func (l *ledger) balance() (made, accounted []int) {
	return slices.Sorted(slices.Values(l.made.list())), slices.Sorted(slices.Values(append(l.delivered.list(), l.discarded.list()...)))
}

func TestEveryResultIsDeliveredOrDiscardedExactlyOnce(t *testing.T) {
	carryOn := func() error { return nil }
	for name, c := range map[string]struct {
		task, source, consumer func() error // how item 6, the source and the third yield end
		patience               time.Duration
	}{
		"consumer_breaks": {carryOn, carryOn, boom, time.Hour},
		"consumer_panics": {carryOn, carryOn, explode, time.Hour},
		"consumer_exits":  {carryOn, carryOn, goexit, time.Hour},
		"task_fails":      {boom, carryOn, carryOn, time.Hour},
		"task_panics":     {explode, carryOn, carryOn, time.Hour},
		"task_exits":      {goexit, carryOn, carryOn, time.Hour},
		"source_panics":   {carryOn, explode, carryOn, time.Hour},
		"context_ends":    {carryOn, carryOn, carryOn, 2 * offBeat},
	} {
		t.Run(name, func(t *testing.T) {
			eachOrder(t, func(t *testing.T, with func(...grain.Option) []grain.Option) {
				var l ledger
				stream := grain.Pipe(thenFail(30, after(4*time.Second, c.source)), l.making(func(ctx context.Context, i int) error {
					switch i {
					case 6:
						return after(3*time.Second, c.task)()
					case 8:
						return grain.ErrSkip
					case 9: // makes its result after the stream has stopped
						_ = pause(ctx, time.Minute)
						time.Sleep(time.Second)
					}
					return nil
				}), with(grain.Workers(4), grain.Queue(30), grain.Discard(func(i int) {
					time.Sleep(ms) // closing takes time, which the call waits for
					l.discarded.add(i)
				}))...)
				<-begin(func() error {
					return stream(expiring(t, c.patience), func(i int) bool {
						l.delivered.add(i)
						time.Sleep(time.Second)
						return len(l.delivered.list()) != 3 || c.consumer() == nil
					})
				})
				made, accounted := l.balance()
				wantSlice(t, "results delivered or discarded", accounted, made)
				if name != "source_panics" { // which may come after all the results, as its error would
					wantAtLeast(t, "results discarded", len(l.discarded.list()), 1)
				}
			})
		})
	}
}

func TestNothingIsDiscardedThatIsDeliveredOrWasNeverMade(t *testing.T) {
	eachOrder(t, func(t *testing.T, with func(...grain.Option) []grain.Option) {
		fates := []func() error{func() error { return nil }, boom, skip}
		got, err := grain.Pipe(thenFail(30, func() error { return errOther }), echoing(failingFirst(1, func(_ context.Context, i int) error {
			return fates[i%3]()
		})), with(grain.KeepGoing(), thrice(), grain.Discard(func(i int) { t.Errorf("result %d was discarded", i) }))...).Collect(t.Context())
		wantErr(t, err, errOther)
		wantEqual(t, "results", len(got), 10)
	})
}

func TestDiscardTakesResultsOfAnInterfaceTypeNilIncluded(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var discarded journal[error]
		results := []error{errBoom, nil, errOther}
		err := grain.Pipe(grain.FromSlice(results), func(_ context.Context, result error) (error, error) {
			return result, nil
		}, grain.Discard(discarded.add))(t.Context(), func(error) bool { return pause(t.Context(), time.Second) != nil })
		wantErr(t, err, nil)
		wantEqual(t, "results discarded", len(discarded.list()), 2)
		wantEqual(t, "nil is among them", slices.Contains(discarded.list(), nil), true)
	})
}

func TestPanicInDiscardReachesTheConsumer(t *testing.T) {
	eachOrder(t, func(t *testing.T, with func(...grain.Option) []grain.Option) {
		var source gauge
		stream := grain.Pipe(thenIdle(math.MaxInt, &source), echo, with(grain.Discard(func(int) { panic(errBoom) }))...)
		end := <-begin(func() error {
			return stream(t.Context(), func(int) bool { return pause(t.Context(), time.Second) != nil })
		})
		err, _ := end.panicked.(error)
		wantEqual(t, "the panic is that of Discard", errors.Is(err, errBoom), true)
		wantEqual(t, "sources still running", source.running(), 0)
	})
}
