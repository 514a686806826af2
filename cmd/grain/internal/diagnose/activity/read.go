package activity

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"

	"golang.org/x/exp/trace"
)

// HeaderSize is how much of a file IsTrace and CheckHeader look at.
const HeaderSize = 64

// howToTrace ends each message about a file that is no trace.
const howToTrace = `To get a trace, name a package or a URL instead of a file, or use "go test -trace FILE", runtime/trace or /debug/pprof/trace`

var (
	traceHeader = regexp.MustCompile(`^go (1\.\d+) trace\x00`)
	textProfile = regexp.MustCompile(`^(\w+ profile: |--- (contention|mutex):|goroutine \d+ .*\[)`)
)

// Read sums up a trace, which its messages call name. If the trace is cut short
// or damaged, or ctx ends, it returns what came before, as Incomplete.
func Read(ctx context.Context, r io.Reader, name string) (*Activity, error) {
	buffered := bufio.NewReaderSize(r, 64<<10)
	head, err := buffered.Peek(HeaderSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	if err := CheckHeader(head, name); err != nil {
		return nil, err
	}
	recorder := NewRecorder()
	err = feed(ctx, buffered, recorder)
	a := recorder.Finish()
	a.Incomplete = err
	return a, nil
}

// IsTrace reports whether a file that starts with head is a trace, of any version.
func IsTrace(head []byte) bool { return traceHeader.Match(head) }

// CheckHeader says what a file that starts with head is, unless it is a trace
// that Read can read.
func CheckHeader(head []byte, name string) error {
	what := "is not a Go execution trace"
	switch version := traceHeader.FindSubmatch(head); {
	case version != nil:
		// The reader names the versions that it knows only by refusing the others.
		_, err := trace.NewReader(strings.NewReader(string(version[0]) + "\x00\x00"))
		if err != nil && strings.Contains(err.Error(), "unsupported") {
			return fmt.Errorf("%s is in the trace format of Go %s, which this grain cannot read: use a newer grain, or trace the program when built with Go 1.26 or older", name, version[1])
		}
		return nil
	case len(head) == 0:
		what = "is empty"
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		what = "is a pprof profile or other gzip data, not an execution trace (unpack a compressed trace first)"
	case textProfile.Match(head):
		what = "is a profile or a dump of goroutines, not an execution trace"
	case bytes.HasPrefix(head, []byte("\xff\xfe")):
		what = "is UTF-16 text, as PowerShell's > makes of a trace, and cannot be restored"
	}
	return fmt.Errorf("%s %s. %s", name, what, howToTrace)
}

// feed decodes on one goroutine and records on another, which take about as long.
func feed(ctx context.Context, r io.Reader, recorder *Recorder) error {
	const batchSize, inFlight = 32768, 4 // smaller batches stay in the other core's cache, and are slower to fill again
	full, empty := make(chan []event, inFlight), make(chan []event, inFlight)
	for range inFlight {
		empty <- make([]event, 0, batchSize)
	}
	var wg sync.WaitGroup
	wg.Go(func() {
		for batch := range full {
			for i := range batch {
				recorder.record(&batch[i])
			}
			empty <- batch[:0]
		}
	})
	events, err := trace.NewReader(r)
	for err == nil && ctx.Err() == nil {
		batch := <-empty
		err = fill(&batch, events, recorder.stacks)
		full <- batch
	}
	close(full)
	wg.Wait()

	switch {
	case err == io.EOF && recorder.begun: //nolint:errorlint // wrapped, it means an end in the middle of a batch
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	}
	reason, _, _ := strings.Cut(err.Error(), "\n") // the rest is a dump of the reader's state
	return errors.New(strings.TrimSuffix(reason, ":"))
}

func fill(batch *[]event, events *trace.Reader, stacks *stacks) (err error) {
	defer func() { // the reader panics on some kinds of damage
		if p := recover(); p != nil {
			err = fmt.Errorf("%v", p)
		}
	}()
	for len(*batch) < cap(*batch) {
		e, err := events.ReadEvent()
		if err != nil {
			return err
		}
		*batch = append(*batch, stacks.decode(&e))
	}
	return nil
}
