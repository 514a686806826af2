package grainhttp

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxReadAhead = 64 << 10
	// A request that is let in within readAheadDelay keeps its body untouched.
	readAheadDelay = time.Millisecond
	// A body sent with its headers is here within arrivalTime, and a refusal
	// that waits for it saves the connection.
	arrivalTime = 10 * time.Millisecond
	// stallTime is the longest that Limit itself waits for a client.
	stallTime = time.Second
)

func hasHTTP1Body(r *http.Request) bool {
	return r.ProtoMajor == 1 && r.ContentLength != 0 && r.Body != nil && r.Body != http.NoBody
}

// A readAhead reads a short body while its request waits, because behind an
// unread one the server cannot see the connection close. To the handler it is a
// body with the same bytes and the same error. A nil *readAhead does nothing.
//
// A read cannot be interrupted without ruining the connection, so the last one
// may still be under way when the handler starts.
type readAhead struct {
	body  io.ReadCloser
	began time.Time
	start *time.Timer   // nil if it was stopped before it fired
	stop  atomic.Bool   // asks run to begin no further read
	done  chan struct{} // closed when run returns
	err   error         // what ended run, to be read after done

	mu   sync.Mutex
	head bytes.Buffer // read, and not yet given to the handler
}

// startReadAhead returns nil if r has no body that can be read ahead.
func startReadAhead(w http.ResponseWriter, r *http.Request) *readAhead {
	if !hasHTTP1Body(r) || r.ContentLength < 0 || r.ContentLength > maxReadAhead ||
		r.Header.Get("Expect") != "" || !hasReadDeadline(w) {
		return nil
	}
	b := &readAhead{body: r.Body, began: time.Now(), done: make(chan struct{})}
	b.start = time.AfterFunc(readAheadDelay, b.run)
	return b
}

// hasReadDeadline asks the innermost writer, as a wrapper may have the method
// only to say that it is not supported.
func hasReadDeadline(w http.ResponseWriter) bool {
	if outer, ok := w.(wrapper); ok {
		return hasReadDeadline(outer.Unwrap())
	}
	_, ok := w.(interface{ SetReadDeadline(time.Time) error })
	return ok
}

func (b *readAhead) run() {
	defer close(b.done)
	defer func() {
		// No server stands behind this goroutine to catch a panic in middleware's reader.
		if value := recover(); value != nil {
			b.err = fmt.Errorf("grainhttp: reading the request's body panicked: %v", value)
		}
	}()
	chunk := make([]byte, 4<<10)
	// The limit matters if earlier middleware has unpacked the body.
	for total := 0; total <= maxReadAhead && b.err == nil && !b.stop.Load(); {
		var n int
		n, b.err = b.body.Read(chunk)
		total += n
		b.mu.Lock()
		b.head.Write(chunk[:n])
		b.mu.Unlock()
	}
}

func (b *readAhead) started() bool { return b != nil && b.start != nil }

// handOver ends the reading ahead, and reports whether the handler may start.
func (b *readAhead) handOver() bool {
	if b == nil {
		return true
	}
	if b.start.Stop() {
		b.start = nil
		return true
	}
	b.stop.Store(true)
	// Only the server's own body is safe to read beside a handler: middleware's
	// may share its state, as http.MaxBytesReader does the answer's headers.
	return reflect.TypeOf(b.body).String() == "*http.body" || b.endsWithin(stallTime)
}

// arrives reports whether the whole body is here, or is in a moment.
func (b *readAhead) arrives() bool {
	if b == nil {
		return false
	}
	if !b.started() || b.start.Stop() {
		b.start = time.AfterFunc(0, b.run)
	}
	return b.endsWithin(arrivalTime-time.Since(b.began)) && b.err == io.EOF //nolint:errorlint // a Reader returns EOF itself
}

func (b *readAhead) endsWithin(d time.Duration) bool {
	select {
	case <-b.done:
	case <-time.After(d):
	}
	return b.ended()
}

func (b *readAhead) ended() bool {
	select {
	case <-b.done:
		return true
	default:
		return false
	}
}

// finish waits for the last read, which may not outlive the request. It cuts
// that short if the connection is closing; on one that stays, the server would
// wait for the same bytes.
func (b *readAhead) finish(w http.ResponseWriter, closing bool) {
	if !b.started() || b.ended() {
		return
	}
	b.stop.Store(true)
	if closing {
		_ = http.NewResponseController(w).SetReadDeadline(time.Unix(1, 0))
		defer linger(w)
	}
	<-b.done
}

// linger bounds the time for which the server, having answered, takes in the
// rest of the body. Closing at once would reset the connection under a client
// that is still sending, which might then never read the answer.
func linger(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(stallTime))
}

func (b *readAhead) Read(p []byte) (int, error) {
	b.mu.Lock()
	n, _ := b.head.Read(p)
	b.mu.Unlock()
	if n > 0 || len(p) == 0 {
		return n, nil
	}
	switch <-b.done; {
	case b.head.Len() > 0:
		return b.Read(p)
	case b.err != nil:
		return 0, b.err
	}
	return b.body.Read(p)
}

func (b *readAhead) Close() error { return b.body.Close() }

// unread takes the bytes that the handler has not read, for it to find on the
// connection that it hijacks. It comes after finish.
func (b *readAhead) unread() []byte {
	if !b.started() {
		return nil
	}
	return b.head.Next(b.head.Len())
}
