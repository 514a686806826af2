package grainhttp

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httputil"
	"time"
)

var errMidChunk = errors.New("grainhttp: the connection was hijacked when a part of its chunked body had been read ahead")

// handlerRequest returns a copy of r with the context ctx, whose body and
// trailers behave as r's would have.
func handlerRequest(ctx context.Context, r *http.Request, body *readAhead) *http.Request {
	if body == nil {
		inner := r.WithContext(ctx)
		// Trailers that were announced go to a map that the copy shares.
		if r.ProtoMajor == 1 && r.ContentLength < 0 && r.Trailer == nil && hasBody(r) {
			inner.Body = &trailerCopier{ReadCloser: r.Body, from: r, to: inner}
		}
		return inner
	}
	inner := body.request.WithContext(ctx)
	inner.Body = body
	if r.ContentLength < 0 || inner.Trailer != nil {
		inner.Body = &trailerCopier{ReadCloser: body, from: r, to: inner}
	}
	return inner
}

// A trailerCopier is a body that copies the trailers when it ends. net/http
// stores them in the request that it made.
type trailerCopier struct {
	io.ReadCloser
	from, to *http.Request
	copied   bool
}

func (c *trailerCopier) Read(p []byte) (int, error) {
	n, err := c.ReadCloser.Read(p)
	if err == io.EOF && !c.copied {
		c.copied = true
		if c.to.Trailer != nil {
			maps.Copy(c.to.Trailer, c.from.Trailer)
		} else if c.from.Trailer != nil {
			c.to.Trailer = c.from.Trailer
		}
	}
	return n, err
}

// Read gives the handler what was read ahead, and then the rest of the body.
func (b *readAhead) Read(p []byte) (int, error) {
	if b.closed.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	if len(p) == 0 {
		return 0, nil
	}
	n, err := b.read(p)
	b.given.Add(int64(n))
	// net/http lifts the deadline at the end of the body, which it may have seen
	// before the handler set one. If that passed, the request's context would end.
	if errors.Is(err, io.EOF) && b.http1 && b.hasDeadline.Swap(false) && !b.closed.Load() {
		_ = http.NewResponseController(b.w).SetReadDeadline(time.Time{})
	}
	return n, err
}

func (b *readAhead) read(p []byte) (int, error) {
	if b.spool.len() == 0 {
		<-b.done
	}
	n, err := b.spool.read(p)
	if err != nil || b.pending() || b.spool.len() > 0 {
		return n, err
	}
	if b.closed.Load() { // The spool may have been discarded.
		return 0, http.ErrBodyReadAfterClose
	}
	b.spool.close()
	fromLast := copy(p[n:], b.last)
	n, b.last = n+fromLast, b.last[fromLast:]
	switch {
	case len(b.last) > 0:
		return n, nil
	case n > 0 || b.err != nil:
		return n, b.err
	}
	return b.request.Body.Read(p)
}

func (b *readAhead) Close() error {
	if b.closed.Swap(true) {
		return nil
	}
	b.spool.close()
	if b.http1 && b.pending() {
		return nil // The body's Close would wait for the read. The server closes it in the end.
	}
	// Middleware's reader may not expect a Close during a Read.
	if conn := findDeadliner(b.w); b.pending() && conn != nil && conn.SetReadDeadline(longAgo) == nil {
		<-b.done
	}
	return b.request.Body.Close()
}

// putBack returns the reader for a connection that has just been hijacked. It
// starts with the bytes that were read ahead and that the handler has not read.
func (b *readAhead) putBack(buffered *bufio.Reader, conn io.Reader) *bufio.Reader {
	if b == nil {
		return buffered
	}
	<-b.done
	unread := make([]byte, b.spool.len())
	_, _ = b.spool.read(unread) // Over HTTP/1, all of it is in memory.
	unread = append(unread, b.last...)
	if len(unread) == 0 {
		return buffered
	}
	var head bytes.Buffer
	switch {
	case b.request.ContentLength > 0:
		head.Write(unread)
	case b.err == io.EOF: //nolint:errorlint // a Reader returns EOF itself
		chunks := httputil.NewChunkedWriter(&head)
		_, _ = chunks.Write(unread)
		_ = chunks.Close()
		head.WriteString("\r\n")
	default:
		return bufio.NewReader(failingReader{errMidChunk})
	}
	// All that is no longer on conn stays buffered, where a handler looks for it.
	rest, _ := buffered.Peek(buffered.Buffered())
	head.Write(rest)
	size := head.Len()
	reader := bufio.NewReaderSize(io.MultiReader(&head, conn), max(size, buffered.Size()))
	_, _ = reader.Peek(size)
	return reader
}

type failingReader struct{ err error }

func (r failingReader) Read([]byte) (int, error) { return 0, r.err }
