package grainhttp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/grain/grain/internal/limiter"
)

const (
	unknown = -1
	// serverBuffer is about how much of an answer net/http holds back until a flush.
	serverBuffer = 4 << 10
	// http2Window is about how much HTTP/2 sends, by default, without hearing from the client.
	http2Window = 64 << 10
)

var errCutShort = errors.New("grainhttp: the answer is shorter than its Content-Length")

// An answer follows what a handler writes, to tell whether its client was served.
// The methods that make it a ResponseWriter are in writer.go.
type answer struct {
	w    http.ResponseWriter
	ctx  context.Context // the request's
	body *readAhead

	method string // of the request
	http1  bool
	duplex atomic.Bool // the handler may read the body while it writes

	header http.Header // the handler's own, if it cannot safely use w's

	progress
}

// progress is the part of an answer that changes.
type progress struct {
	status   int   // 0 until the final one is set
	length   int64 // of the body as declared, or unknown
	stream   bool  // the body is an event stream or a tunnel, which lasts until the client leaves
	closes   bool  // the connection will be closed afterwards
	written  int64
	reached  bool  // a flush has reached the client
	flushed  bool  // and nothing has been written since
	lost     error // why some of the answer did not reach the client
	hijacked bool
}

// begin notes the status and the headers, when net/http fixes them.
func (a *answer) begin(status int) {
	interim := status < http.StatusOK && status != http.StatusSwitchingProtocols
	if a.status != 0 {
		return
	}
	mustClose := !interim && a.body.yield(status, a.duplex.Load())
	if a.publishHeader(); interim {
		return
	}
	header := a.w.Header()
	// http.MaxBytesReader closes the connection by a method that no wrapper can have.
	if mustClose || status == http.StatusRequestEntityTooLarge && a.http1 {
		header.Set("Connection", "close")
	}
	a.status, a.length, a.lost = status, unknown, context.Cause(a.ctx)
	a.closes = header.Get("Connection") == "close"
	a.stream = status < http.StatusMultipleChoices && (a.method == http.MethodConnect || isEventStream(header))
	if a.stream {
		a.leave()
	}
	if a.method == http.MethodHead || status == http.StatusNoContent || status == http.StatusNotModified {
		a.length = 0
	} else if declared := header.Get("Content-Length"); declared != "" {
		if n, err := strconv.ParseInt(declared, 10, 64); err == nil && n >= 0 {
			a.length = n
		}
	}
}

// publishHeader copies the handler's own headers, if it has any, to the writer.
func (a *answer) publishHeader() {
	if a.header == nil {
		return
	}
	header := a.w.Header()
	if a.status == 0 {
		maps.DeleteFunc(header, func(name string, _ []string) bool { return name != "Connection" })
	}
	maps.Copy(header, a.header)
}

func isEventStream(header http.Header) bool {
	mediaType, _, _ := strings.Cut(header.Get("Content-Type"), ";")
	return strings.EqualFold(strings.TrimSpace(mediaType), "text/event-stream")
}

// leave gives up the slot of a handler that now runs for as long as its client stays.
func (a *answer) leave() { limiter.Leave(a.ctx) }

// finish is called when the handler has returned or panicked, and its slot is free.
func (a *answer) finish(r *http.Request) {
	panicked := a.status == 0 && !a.hijacked
	if panicked && a.http1 && a.body.pending() {
		a.body.interrupt()
		a.closes = true
		a.w.Header().Set("Connection", "close") // Outer middleware may recover and answer.
	}
	a.body.finish(a.closes || r.Close)
	a.publishHeader() // for trailers
}

// beforeWrite notes whether the client is there for the next bytes. Asking
// afterwards would blame one that hung up because it had them.
func (a *answer) beforeWrite() {
	a.begin(http.StatusOK)
	if a.lost == nil && !a.complete() {
		a.lost = context.Cause(a.ctx)
	}
}

// wroteOf notes a write of n bytes of the size that was asked for.
func (a *answer) wroteOf(size, n int, err error) {
	// Over HTTP/2 the last write may fail because the client got it and hung up at once.
	if !a.http1 && size <= http2Window && a.written+int64(size) == a.length {
		n, err = size, nil
	}
	a.wrote(int64(n), err)
}

func (a *answer) wrote(n int64, err error) {
	if a.complete() {
		return // net/http drops what is too much.
	}
	a.written += n
	a.flushed = a.flushed && n == 0
	a.lost = cmp.Or(a.lost, err)
}

func (a *answer) complete() bool { return a.length != unknown && a.written >= a.length }

// delivered reports whether the client has had all that the handler meant it to.
func (a *answer) delivered() bool {
	if a.length == unknown {
		return a.flushed && a.written > 0
	}
	return a.complete() && (a.flushed || a.written > serverBuffer)
}

// outcome is what the limiter counts, once the handler has returned. An answer
// that nobody got is no success to size the limit by.
func (a *answer) outcome(pastWriteTimeout bool) error {
	silent := a.status == 0
	if !a.hijacked {
		a.begin(http.StatusOK)
	}
	switch {
	case a.status >= http.StatusInternalServerError:
		return fmt.Errorf("grainhttp: the handler answered %d", a.status)
	case a.hijacked, a.stream && a.reached:
		return nil
	case a.lost != nil:
		return a.lost
	case a.delivered():
		return nil
	case a.ctx.Err() != nil:
		return context.Cause(a.ctx)
	case a.written < a.length:
		return errCutShort
	// The deadline may have been moved, which only a write can show.
	case pastWriteTimeout && a.http1 && (silent || a.FlushError() != nil):
		return errTooLate
	}
	return nil
}
