package conformance

import (
	"context"
	"errors"
	"log"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/grain/grain"
)

const panicValue = "the task's own words"

// explode has a name that tests look for in stacks.
func explode() error { panic(panicValue) }

func goexit() error {
	runtime.Goexit()
	return nil
}

func panicNil() error {
	panic(nil)
}

// at returns a task that calls fn for one item and succeeds for the others.
func at(item int, fn func() error) task {
	return func(_ context.Context, i int) error {
		if i == item {
			return fn()
		}
		return nil
	}
}

func TestPanicReachesTheCallerWithValueAndStack(t *testing.T) {
	eachVariant(t, bubble, oneCall, func(t *testing.T, f sized) {
		// The first and last items tend to run on different goroutines, one of them the caller's.
		for _, item := range []int{0, 3, 99} {
			end := <-begin(func() error { return f.run(t.Context(), 100, at(item, explode)) })
			wantPanicError(t, end, panicValue)
			p := end.panicked.(*grain.PanicError)
			if !strings.Contains(string(p.Stack), "conformance.explode") {
				t.Errorf("Stack does not show where the task panicked:\n%s", p.Stack)
			}
			if msg := p.Error(); !strings.Contains(msg, panicValue) || !strings.Contains(msg, "conformance.explode") {
				t.Errorf("the message lacks the value or the stack:\n%s", msg)
			}
		}
	})
}

func TestPanicCancelsAndAwaitsTheOtherTasks(t *testing.T) {
	eachVariant(t, bubble, oneCall, func(t *testing.T, f sized) {
		_, end := crashOne(t.Context(), t, f, explode, context.Context.Err)
		wantPanicError(t, end, panicValue)
	})
}

func TestGoexitCancelsAndAwaitsTheOtherTasks(t *testing.T) {
	eachVariant(t, bubble, oneCall, func(t *testing.T, f sized) {
		_, end := crashOne(t.Context(), t, f, goexit, context.Context.Err)
		wantEqual(t, "ending", end, ending{exited: true})
	})
}

func TestGoexitOfAnyItemExitsTheCaller(t *testing.T) {
	eachVariant(t, bubble, oneCall, func(t *testing.T, f sized) {
		for _, item := range []int{0, 3, 99} {
			end := <-begin(func() error { return f.run(t.Context(), 100, at(item, goexit)) })
			wantEqual(t, "ending", end, ending{exited: true})
		}
	})
}

func TestPanicNilIsNotSuccess(t *testing.T) {
	eachVariant(t, bubble, oneCall, func(t *testing.T, f sized) {
		end := <-begin(func() error { return f.run(t.Context(), 100, at(3, panicNil)) })
		var nilPanic *runtime.PanicNilError
		if p, ok := end.panicked.(*grain.PanicError); !ok || !errors.As(p, &nilPanic) {
			t.Errorf("the call ended with %+v, want a *PanicError of a *runtime.PanicNilError", end)
		}
	})
}

func TestPanicWinsOverAnEarlierFailure(t *testing.T) {
	for name, first := range map[string]func() error{"error": boom, "Goexit": goexit} {
		t.Run(name, func(t *testing.T) {
			eachForm(t, bubble, oneCall, func(t *testing.T, f form) {
				four := sized{f, 4, []grain.Option{grain.Workers(4)}}
				_, end := crashOne(t.Context(), t, four, first, func(context.Context) error { return explode() })
				wantPanicError(t, end, panicValue)
			})
		})
	}
}

func TestGoexitWinsOverAnEarlierError(t *testing.T) {
	eachForm(t, bubble, oneCall, func(t *testing.T, f form) {
		four := sized{f, 4, []grain.Option{grain.Workers(4)}}
		_, end := crashOne(t.Context(), t, four, boom, func(context.Context) error { return goexit() })
		wantEqual(t, "ending", end, ending{exited: true})
	})
}

func TestPanicAfterCancellationIsNotLost(t *testing.T) {
	eachVariant(t, bubble, oneCall, func(t *testing.T, f sized) {
		end := <-begin(func() error {
			return f.run(expiring(t, time.Second), 10, func(ctx context.Context, _ int) error {
				<-ctx.Done()
				time.Sleep(time.Second)
				return explode()
			})
		})
		wantPanicError(t, end, panicValue)
	})
}

func TestPanicStopsACallThatKeepsGoing(t *testing.T) {
	eachVariant(t, bubble, keepsOn, func(t *testing.T, f sized) {
		_, end := crashOne(t.Context(), t, f, explode, context.Context.Err, grain.KeepGoing())
		wantPanicError(t, end, panicValue)
	})
}

func TestNestedCallsWrapAPanicOnce(t *testing.T) {
	eachForm(t, bubble, oneCall, func(t *testing.T, outer form) {
		for _, inner := range forms {
			if !inner.is(oneCall) {
				continue
			}
			end := <-begin(func() error {
				return outer.run(t.Context(), 3, func(ctx context.Context, _ int) error {
					return inner.run(ctx, 3, at(1, explode))
				})
			})
			wantPanicError(t, end, panicValue)
			if p := end.panicked.(*grain.PanicError); !strings.Contains(string(p.Stack), "conformance.explode") {
				t.Errorf("the stack of the task of %s is lost:\n%s", inner.name, p.Stack)
			}
		}
	})
}

func TestSlotsAreFreedHoweverATaskEnds(t *testing.T) {
	eachForm(t, bubble, joinable, func(t *testing.T, f form) {
		l := grain.NewLimiter(grain.Workers(2))
		for _, fail := range []func() error{boom, explode, goexit} {
			<-begin(func() error { return f.run(t.Context(), 10, at(3, fail), grain.Within(l)) })
			wantAtRest(t, l.Stats())
		}
		wantFreeSlots(t, l, 2)
	})
}

func TestErrorTypesUnwrap(t *testing.T) {
	indexErr := &grain.IndexError{Index: 417, Err: errBoom}
	wantErr(t, indexErr, errBoom)
	if msg := indexErr.Error(); !strings.Contains(msg, "417") || !strings.Contains(msg, "boom") {
		t.Errorf("message %q lacks the index or the error", msg)
	}
	wantErr(t, &grain.PanicError{Value: errBoom}, errBoom)
	wantErr(t, errors.Unwrap(&grain.PanicError{Value: "no error"}), nil)
}

// A logBook keeps what the standard logger writes.
type logBook struct{ journal[string] }

func (b *logBook) Write(line []byte) (int, error) {
	b.add(string(line))
	return len(line), nil
}

func TestPanicThatIsHeldUpIsLogged(t *testing.T) {
	for held, want := range map[time.Duration]int{time.Second: 0, time.Minute: 1} {
		subBubble(t, held.String(), func(t *testing.T) {
			var book logBook
			defer log.SetOutput(log.Writer())
			log.SetOutput(&book)
			<-begin(func() error {
				return grain.Run(t.Context(), func(_ context.Context, g *grain.Group) error {
					g.Go(func(context.Context) error { panic("unseen") })
					time.Sleep(held)
					return nil
				})
			})
			time.Sleep(time.Minute)
			wantEqual(t, "times logged", strings.Count(strings.Join(book.list(), ""), "task panicked: unseen"), want)
		})
	}
}
