package grainhttp

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"reflect"
	"sync/atomic"
	"time"
)

const (
	// A request that is let in within readAheadDelay keeps its body untouched.
	readAheadDelay = time.Millisecond
	readSize       = 16 << 10
	// A short body that was sent with its headers is here within arrivalTime. A
	// refusal waits that long, because it can then keep the connection.
	arrivalTime = 10 * time.Millisecond
	// stallTime is the longest that Limit itself waits for a client.
	stallTime = time.Second
	// maxDiscard is how much of an unread body net/http takes in before it
	// answers over HTTP/1. If more is left, it closes the connection instead.
	maxDiscard = 256 << 10
)

// A readAhead reads the body of a request while the request waits. Over HTTP/1,
// the server cannot see the connection close until the body has been read. Over
// HTTP/2, an unread body fills the window that all uploads on its connection share.
// The handler gets the same bytes and the same error: see body.go.
//
// Over HTTP/1, interrupting a read ruins the connection. So the last read may
// still be pending when the handler starts, and even when it answers.
//
// A nil *readAhead does nothing.
type readAhead struct {
	w       http.ResponseWriter
	request http.Request // a copy from before the first read, which may store trailers
	http1   bool
	wait    *wait
	// header is a copy of w's if a read may change that, as http.MaxBytesReader's can.
	header http.Header

	stop  atomic.Bool // asks run to begin no further read
	spool spool

	done chan struct{} // closed when run returns, and guards the next two
	last []byte        // what the spool had no room for
	err  error         // of the last read

	interrupted deadliner // set once the pending read has been cut short

	given       atomic.Int64 // how many bytes the handler has read
	closed      atomic.Bool  // by the handler, or by the end of the request
	hasDeadline atomic.Bool  // the handler has set one for reading
}

func hasBody(r *http.Request) bool {
	return r.ContentLength != 0 && r.Body != nil && r.Body != http.NoBody
}

func shouldReadAhead(w http.ResponseWriter, r *http.Request) bool {
	switch {
	case !hasBody(r):
		return false
	case r.ProtoMajor > 1:
		return true
	case r.Header.Get("Expect") != "": // A read would invite the client to send the body.
		return false
	case r.ContentLength > memoryBudget.size: // Its end could not be reached.
		return false
	case r.ContentLength < 0 && r.Header.Get("Upgrade") != "": // The handler wants the raw chunks.
		return false
	}
	// Without a server, nothing would end a pending read.
	return serverOf(r) != noServer || findDeadliner(w) != nil
}

func startReadAhead(w http.ResponseWriter, r *http.Request, wait *wait) *readAhead {
	b := &readAhead{w: w, request: *r, http1: r.ProtoMajor == 1, wait: wait, done: make(chan struct{})}
	b.request.Trailer = r.Trailer.Clone()
	b.spool.useDisk = !b.http1
	if b.http1 && !isServersOwn(r.Body) {
		b.header = w.Header().Clone()
	}
	go b.run()
	return b
}

// isServersOwn reports whether no middleware has wrapped an HTTP/1 body.
func isServersOwn(body io.ReadCloser) bool {
	switch body := body.(type) {
	case *readAhead:
		return isServersOwn(body.request.Body)
	case *trailerCopier:
		return isServersOwn(body.ReadCloser)
	}
	return reflect.TypeOf(body).String() == "*http.body"
}

func (b *readAhead) run() {
	defer close(b.done)
	noRoom := b.fill()
	switch failed := b.err != nil && b.err != io.EOF; { //nolint:errorlint // a Reader returns EOF itself
	case errors.Is(b.err, os.ErrDeadlineExceeded), failed && !b.http1:
		// Over HTTP/2, only the end of the request frees its part of the window.
		b.wait.giveUp(b.err)
	case noRoom == nil || b.err != nil:
	case b.http1:
		b.wait.boundByReadTimeout()
	default:
		b.wait.giveUp(noRoom)
	}
}

// fill reads the body into the spool. It returns an error if the spool has no room.
func (b *readAhead) fill() error {
	defer func() {
		// No server stands behind this goroutine to catch a panic in middleware's reader.
		if value := recover(); value != nil {
			b.err = fmt.Errorf("grainhttp: reading the request's body panicked: %v", value)
		}
	}()
	size := int64(readSize)
	if length := b.request.ContentLength; length > 0 {
		size = min(size, max(length, 512))
	}
	for chunk := make([]byte, size); b.err == nil && !b.stop.Load(); {
		var n int
		n, b.err = b.request.Body.Read(chunk)
		if err := b.spool.write(chunk[:n]); err != nil {
			b.last = chunk[:n]
			return err
		}
	}
	return nil
}

// pending reports whether a read is under way.
func (b *readAhead) pending() bool {
	if b == nil {
		return false
	}
	select {
	case <-b.done:
		return false
	default:
		return true
	}
}

func (b *readAhead) endsWithin(d time.Duration) bool {
	if b.pending() {
		select {
		case <-b.done:
		case <-time.After(d):
		}
	}
	return !b.pending()
}

// halt lets no further read begin.
func (b *readAhead) halt() {
	if b != nil {
		b.stop.Store(true)
	}
}

// arrives reports whether the whole HTTP/1 body is here, or will be in a moment.
func (b *readAhead) arrives() bool {
	if b == nil {
		return false
	}
	return b.endsWithin(arrivalTime-time.Since(b.wait.arrived)) && b.err == io.EOF //nolint:errorlint // as above
}

// privateHeader returns headers for the handler to use in place of the writer's,
// if the pending read may change those. Otherwise it returns nil.
func (b *readAhead) privateHeader() http.Header {
	if !b.pending() {
		return nil
	}
	return b.header
}

// yield keeps a pending read from holding up an HTTP/1 answer that net/http
// would send at once. It reports whether the connection must then be closed.
func (b *readAhead) yield(status int, duplex bool) (mustClose bool) {
	switch {
	case !b.pending() || !b.http1 || status == http.StatusSwitchingProtocols:
		return false
	case duplex:
		return true // The read may be pending still when the handler returns.
	case b.header == nil:
		return max(b.request.ContentLength-b.given.Load(), b.spool.len()) >= maxDiscard
	}
	// The read has to end before the headers are written, as it may change them.
	// A handler that reports success may yet want the body.
	if status < http.StatusMultipleChoices && b.endsWithin(stallTime) {
		return false
	}
	b.interrupt()
	return true
}

// interrupt ends the pending read, if the writer allows that.
func (b *readAhead) interrupt() {
	if !b.pending() {
		return
	}
	conn := findDeadliner(b.w)
	if b.http1 && conn == nil {
		conn = findEmbeddedDeadliner(b.w)
	}
	if conn != nil && conn.SetReadDeadline(longAgo) == nil {
		b.interrupted = conn
		<-b.done
	}
}

// finish ends the reading ahead once the answer has been written. If an HTTP/1
// connection stays open, it leaves a pending read alone: net/http waits for the
// same bytes before it sends the answer.
func (b *readAhead) finish(closing bool) {
	if b.halt(); b == nil {
		return
	}
	b.closed.Store(true)
	b.spool.close()
	if b.http1 && !closing {
		return
	}
	switch b.interrupt(); {
	case !b.http1:
	case b.interrupted != nil && b.request.ContentLength < 0:
		closeGently(b.interrupted)
	case b.interrupted != nil:
		linger(b.interrupted)
	case b.waitsAtFinish():
		_ = http.NewResponseController(b.w).Flush()
		<-b.done
	}
}

// waitsAtFinish reports whether a read that cannot be interrupted has to be awaited.
// net/http would end it, but then wait for the rest of the body with no ReadTimeout.
func (b *readAhead) waitsAtFinish() bool {
	return b.pending() && b.http1 && b.wait.server.ReadTimeout > 0 && b.request.ContentLength > 0 && !b.request.Close
}
