package conformance

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/grain/grain"
)

func skip() error { return grain.ErrSkip }

// unwanted is ErrSkip by its Is method alone.
type unwanted struct{}

func (unwanted) Error() string        { return "unwanted" }
func (unwanted) Is(target error) bool { return target == grain.ErrSkip }

func wrap(err error) error { return fmt.Errorf("while reading: %w", err) }

func TestErrSkipAloneDropsItsItem(t *testing.T) {
	for name, err := range map[string]error{
		"bare":            grain.ErrSkip,
		"wrapped":         wrap(wrap(grain.ErrSkip)),
		"joined_with_nil": errors.Join(wrap(grain.ErrSkip), nil), // as with the error of a Close that went well
		"by_Is":           wrap(unwanted{}),
		"Permanent":       grain.Permanent(grain.ErrSkip),
	} {
		t.Run(name, func(t *testing.T) {
			eachForm(t, bubble, streamed, func(t *testing.T, f form) {
				watch, last := lastStats()
				wantErr(t, f.run(t.Context(), 5, at(2, func() error { return err }), watch), nil)
				wantEqual(t, "items succeeded", last.Succeeded, 5)
			})
		})
	}
}

func TestErrSkipJoinedWithAnErrorIsAnError(t *testing.T) {
	for name, err := range map[string]error{
		"first":        errors.Join(grain.ErrSkip, errBoom),
		"last":         errors.Join(errBoom, grain.ErrSkip),
		"by_Errorf":    fmt.Errorf("%w, and then %w", grain.ErrSkip, errBoom),
		"then_wrapped": wrap(errors.Join(wrap(grain.ErrSkip), errBoom)),
		"joined_twice": errors.Join(grain.ErrSkip, errors.Join(unwanted{}, errBoom)),
	} {
		t.Run(name, func(t *testing.T) {
			eachForm(t, bubble, streamed, func(t *testing.T, f form) {
				watch, last := lastStats()
				got := f.run(t.Context(), 5, at(2, func() error { return err }), watch)
				wantErr(t, got, errBoom)
				wantIndex(t, got, 2)
				wantAtLeast(t, "items failed", int(last.Failed), 1)
			})
		})
	}
}

func TestErrSkipIsAnErrorToTheOtherForms(t *testing.T) {
	eachForm(t, bubble, anyForm, func(t *testing.T, f form) {
		if !f.is(streamed) {
			wantErr(t, f.run(t.Context(), 5, at(2, skip)), grain.ErrSkip)
		}
	})
}

// callsFailedBySkip returns calls of every kind that fail with ErrSkip and nothing else.
func callsFailedBySkip() map[string]func(context.Context) error {
	calls := map[string]func(context.Context) error{
		"body_of_Run": func(ctx context.Context) error {
			return grain.Run(ctx, func(context.Context, *grain.Group) error { return grain.ErrSkip })
		},
		"source_of_Pipe": func(ctx context.Context) error {
			_, err := grain.Pipe(thenFail(2, skip), echo).Collect(ctx)
			return err
		},
		"source_of_ForEach": func(ctx context.Context) error { return grain.ForEach(ctx, thenFail(2, skip), succeed) },
	}
	for _, f := range forms {
		if f.is(oneCall) && !f.is(streamed) {
			calls[f.name] = func(ctx context.Context) error { return f.run(ctx, 3, at(1, skip)) }
			calls[f.name+"_of_one"] = func(ctx context.Context) error { return f.run(ctx, 1, at(0, skip)) }
			calls[f.name+"_keeping_on"] = func(ctx context.Context) error { return f.run(ctx, 3, at(1, skip), f.keepingOn()...) }
		}
	}
	return calls
}

func TestErrSkipOfAnInnerCallIsAnError(t *testing.T) {
	for name, inner := range callsFailedBySkip() {
		t.Run(name, func(t *testing.T) {
			eachForm(t, bubble, streamed, func(t *testing.T, f form) {
				for _, pass := range []task{
					func(ctx context.Context, _ int) error { return inner(ctx) },
					func(ctx context.Context, _ int) error { return wrap(inner(ctx)) },
					func(context.Context, int) error { return inner(context.Background()) },
					func(ctx context.Context, _ int) error { return errors.Join(grain.ErrSkip, inner(ctx)) },
				} {
					wantErr(t, f.run(t.Context(), 3, pass), grain.ErrSkip)
				}
			})
		})
	}
}

func TestTaskMaySkipAfterAnInnerCallHasFailed(t *testing.T) {
	for name, inner := range callsFailedBySkip() {
		subBubble(t, name, func(t *testing.T) {
			wantErr(t, viaPipe(t.Context(), 3, func(ctx context.Context, _ int) error {
				if errors.Is(inner(ctx), grain.ErrSkip) {
					return grain.ErrSkip
				}
				return errOther
			}), nil)
		})
	}
}

// Do has no failure of its own: it returns what the task's own code did.
func TestErrSkipPassesThroughDo(t *testing.T) {
	eachForm(t, bubble, streamed, func(t *testing.T, f form) {
		l := grain.NewLimiter()
		wantErr(t, f.run(t.Context(), 3, func(ctx context.Context, _ int) error {
			return l.Do(ctx, func(context.Context) error { return grain.ErrSkip })
		}), nil)
	})
}

func TestErrSkipOfASourceIsAnError(t *testing.T) {
	eachStage(t, func(t *testing.T, through stage) {
		got, err := through(thenFail(3, skip), succeed).Collect(t.Context())
		wantErr(t, err, grain.ErrSkip)
		wantEqual(t, "items", len(got), 3)
	})
}

func TestPanicWithErrSkipIsAPanic(t *testing.T) {
	eachForm(t, bubble, streamed, func(t *testing.T, f form) {
		end := <-begin(func() error { return f.run(t.Context(), 3, at(1, func() error { panic(grain.ErrSkip) })) })
		wantPanicError(t, end, grain.ErrSkip)
	})
}
