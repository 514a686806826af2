package conformance

// A result may hold its task's context, as an *http.Response does, while later stages read it.

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/grain/grain"
)

// A response can be read only while the context of the task that fetched it lives.
type response struct {
	ctx context.Context
	id  int
}

type responses = grain.Stream[response]

// fetching returns a task that makes a response after fn has succeeded.
func fetching(fn task) func(context.Context, int) (response, error) {
	return func(ctx context.Context, i int) (response, error) { return response{ctx, i}, fn(ctx, i) }
}

// read takes a while, and notices the end of the context by Done as well as by Err.
func (r response) read() error { return errors.Join(pause(r.ctx, time.Second), r.ctx.Err()) }

// passOn is a stage's task that leaves the response unread.
func passOn(_ context.Context, r response) (response, error) { return r, nil }

// links are what may stand between the stage that fetches and the one that reads.
var links = map[string]func(responses) responses{
	"nothing":    func(in responses) responses { return in },
	"Pipe":       func(in responses) responses { return grain.Pipe(in, passOn, grain.Queue(100)) },
	"Batch":      func(in responses) responses { return grain.Flatten(grain.Batch(in, 7, 0)) },
	"TimedBatch": func(in responses) responses { return grain.Flatten(grain.Batch(in, 7, time.Millisecond)) },
	"Merge":      func(in responses) responses { return grain.Merge(in, grain.FromSlice[response](nil)) },
	"all": func(in responses) responses {
		return grain.Flatten(grain.Merge(grain.Batch(grain.Pipe(grain.Merge(in), passOn, grain.Unordered()), 100, time.Minute)))
	},
	"users_stage": func(in responses) responses {
		return func(ctx context.Context, yield func(response) bool) error {
			return in(context.WithValue(ctx, contextKey{}, "stage"), yield)
		}
	},
}

// A reader is the end of a chain. It calls read for each response, more slowly than they are fetched.
type reader = func(ctx context.Context, in responses, read func(response) error) error

func readInPipe(opts ...grain.Option) reader {
	return func(ctx context.Context, in responses, read func(response) error) error {
		_, err := grain.Pipe(in, func(_ context.Context, r response) (int, error) { return r.id, read(r) }, opts...).Collect(ctx)
		return err
	}
}

var readers = map[string]reader{
	"Pipe":          readInPipe(grain.Workers(2), grain.Queue(100)),
	"UnorderedPipe": readInPipe(grain.Unordered()),
	"ForEach": func(ctx context.Context, in responses, read func(response) error) error {
		return grain.ForEach(ctx, in, func(_ context.Context, r response) error { return read(r) }, grain.Workers(3), grain.Queue(100))
	},
	"consumer": func(ctx context.Context, in responses, read func(response) error) error {
		for r, err := range in.All(ctx) {
			if err == nil {
				err = read(r)
			}
			if err != nil {
				return err
			}
		}
		return nil
	},
}

// eachChain runs test with every way to read responses behind every link.
func eachChain(t *testing.T, test func(t *testing.T, readAll reader)) {
	for linkName, link := range links {
		for readerName, readAll := range readers {
			subBubble(t, linkName+"/"+readerName, func(t *testing.T) {
				test(t, func(ctx context.Context, in responses, read func(response) error) error {
					return readAll(ctx, link(in), read)
				})
			})
		}
	}
}

// wantReadable reads in to its end, and fails unless that is want and n responses could all be read.
func wantReadable(t *testing.T, readAll reader, in responses, n int, want error) {
	t.Helper()
	var reads gauge
	err := readAll(t.Context(), in, func(r response) error {
		reads.hold(0)
		return r.read()
	})
	wantErr(t, err, want)
	wantEqual(t, "responses read", reads.started(), n)
}

func TestResultsStayUsableDownAChain(t *testing.T) {
	eachChain(t, func(t *testing.T, readAll reader) {
		for _, opts := range [][]grain.Option{
			nil,
			{grain.Unordered()},
			{grain.Workers(1), grain.Queue(0)},
			{grain.Within(grain.NewLimiter(grain.Workers(2)))},
			{grain.Retry(2, time.Second, time.Second)},
		} {
			wantReadable(t, readAll, grain.Pipe(counting(20), fetching(succeed), opts...), 20, nil)
		}
	})
}

func TestResultsBeforeASourceErrorStayUsable(t *testing.T) {
	eachChain(t, func(t *testing.T, readAll reader) {
		wantReadable(t, readAll, grain.Pipe(thenFail(10, boom), fetching(succeed)), 10, errBoom)
	})
}

// failAtTen succeeds at once below 10, then fails, and above 10 runs until it is cancelled.
func failAtTen(ctx context.Context, i int) error {
	if i > 10 {
		return pause(ctx, time.Minute)
	}
	return at(10, after(100*time.Millisecond, boom))(ctx, i)
}

// The workers that made the results have gone on to tasks that the failure cancels.
func TestResultsBeforeAFailureStayUsable(t *testing.T) {
	eachChain(t, func(t *testing.T, readAll reader) {
		wantReadable(t, readAll, grain.Pipe(counting(20), fetching(failAtTen), grain.Workers(3)), 10, errBoom)
	})
}

func TestResultsHandedOnStayUsableWhenAnUnorderedStageFails(t *testing.T) {
	bubble(t, func(t *testing.T) {
		fetched := grain.Pipe(counting(20), fetching(failAtTen), grain.Workers(3), grain.Unordered())
		wantReadable(t, readers["Pipe"], fetched, 10, errBoom)
	})
}

func TestResultsHandedOnStayUsableWhenAMergedStreamFails(t *testing.T) {
	bubble(t, func(t *testing.T) {
		fetched := grain.Pipe(thenIdle(10, new(gauge)), fetching(succeed))
		failing := func(context.Context, func(response) bool) error { return after(100*time.Millisecond, boom)() }
		wantReadable(t, readers["Pipe"], grain.Merge(fetched, failing), 10, errBoom)
	})
}

// The failure stops the stage that fetches, while earlier positions are still being read.
func TestResultsStayUsableWhenALaterPositionOfTheirReaderFails(t *testing.T) {
	for name, link := range links {
		subBubble(t, name, func(t *testing.T) {
			err := readInPipe(grain.Workers(10))(t.Context(), link(grain.Pipe(counting(1000), fetching(succeed))), func(r response) error {
				if r.id == 5 {
					return after(time.Millisecond, boom)()
				}
				return r.read()
			})
			wantErr(t, err, errBoom)
		})
	}
}

func TestCallersCancellationReachesResultsDownAChain(t *testing.T) {
	eachChain(t, func(t *testing.T, readAll reader) {
		start := time.Now()
		err := readAll(expiring(t, time.Second), grain.Pipe(counting(5), fetching(succeed)), func(r response) error {
			return pause(r.ctx, time.Minute)
		})
		wantErr(t, err, context.DeadlineExceeded)
		wantEqual(t, "time taken", time.Since(start), time.Second)
	})
}

// That results outlive their stage must not keep the stage's unfinished work alive.
func TestReaderThatFailsStopsTheStagesBeforeIt(t *testing.T) {
	for name, readAll := range readers {
		subBubble(t, name, func(t *testing.T) {
			var busy gauge
			fetched := grain.Pipe(thenIdle(5, &busy), fetching(func(ctx context.Context, i int) error {
				busy.enter()
				defer busy.leave()
				return pause(ctx, time.Duration(i)*time.Minute)
			}))
			start := time.Now()
			wantErr(t, readAll(t.Context(), fetched, func(response) error { return errBoom }), errBoom)
			wantAtMost(t, "time taken, as the source is slow to stop", time.Since(start), time.Second)
			wantEqual(t, "source and tasks still running", busy.running(), 0)
		})
	}
}
