package grainhttp

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"time"
)

// writer returns a as the handler's ResponseWriter. For each of net/http's two
// it has exactly the same interfaces. For middleware's it is a Flusher or a
// Hijacker only where that works, which a handler must know, and always has the
// rest, which any writer can stand in for.
func (a *answer) writer() http.ResponseWriter {
	_, flushes := a.w.(http.Flusher)
	hijacks := canHijack(a.w)
	_, pushes := a.w.(http.Pusher)
	_, copies := a.w.(io.ReaderFrom)
	switch {
	case flushes && hijacks && !pushes:
		return http1Writer{a, flusher{a}, hijacker{a}, readerFrom{a}}
	case flushes && pushes && !hijacks && !copies:
		return http2Writer{a, flusher{a}, pusher{a}}
	}
	other := otherWriter{a, pusher{a}, readerFrom{a}}
	switch {
	case flushes && hijacks:
		return struct {
			otherWriter
			flusher
			hijacker
		}{other, flusher{a}, hijacker{a}}
	case flushes:
		return struct {
			otherWriter
			flusher
		}{other, flusher{a}}
	case hijacks:
		return struct {
			otherWriter
			hijacker
		}{other, hijacker{a}}
	}
	return other
}

// canHijack looks as far as a ResponseController does, so that none hijacks unseen.
func canHijack(w http.ResponseWriter) bool {
	switch w := w.(type) {
	case http.Hijacker:
		return true
	case wrapper:
		return canHijack(w.Unwrap())
	}
	return false
}

type wrapper interface{ Unwrap() http.ResponseWriter }

type (
	http1Writer struct {
		*answer
		flusher
		hijacker
		readerFrom
	}
	http2Writer struct {
		*answer
		flusher
		pusher
	}
	otherWriter struct {
		*answer
		pusher
		readerFrom
	}

	flusher    struct{ a *answer }
	hijacker   struct{ a *answer }
	pusher     struct{ a *answer }
	readerFrom struct{ a *answer }
)

func (a *answer) Header() http.Header {
	if a.header != nil {
		return a.header
	}
	return a.w.Header()
}

func (a *answer) WriteHeader(status int) {
	a.begin(status)
	a.w.WriteHeader(status)
}

func (a *answer) Write(p []byte) (int, error) {
	a.beforeWrite()
	n, err := a.w.Write(p)
	a.wroteOf(len(p), n, err)
	return n, err
}

func (a *answer) WriteString(s string) (int, error) {
	a.beforeWrite()
	n, err := io.WriteString(a.w, s)
	a.wroteOf(len(s), n, err)
	return n, err
}

// ReadFrom keeps the server's use of sendfile.
func (r readerFrom) ReadFrom(src io.Reader) (int64, error) {
	a := r.a
	// net/http fixes the status only once there is a byte to send, so a handler
	// whose source fails at once can still answer with an error.
	before := a.progress
	a.beforeWrite()
	n, err := io.Copy(a.w, src)
	if n == 0 {
		a.progress = before
		return n, err
	}
	a.wrote(n, err)
	a.flushed = a.complete() // It sends a body of known length without buffering.
	return n, err
}

func (f flusher) Flush() { _ = f.a.FlushError() }

func (a *answer) FlushError() error {
	before := a.progress
	a.begin(http.StatusOK)
	listening := a.ctx.Err() == nil
	err := a.controller().Flush()
	switch {
	case errors.Is(err, http.ErrNotSupported):
		a.progress = before
	case listening && (err == nil || !a.http1): // as in wroteOf
		a.reached, a.flushed = true, true
	}
	return err
}

func (h hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	a := h.a
	// net/http would interrupt a pending read, which ends the request's context.
	a.body.endsWithin(stallTime)
	conn, rw, err := a.controller().Hijack()
	if err != nil {
		return conn, rw, err
	}
	a.hijacked = true
	a.leave()
	rw.Reader = a.body.putBack(rw.Reader, conn)
	return conn, rw, nil
}

func (p pusher) Push(target string, opts *http.PushOptions) error {
	if w, ok := p.a.w.(http.Pusher); ok {
		return w.Push(target, opts)
	}
	return http.ErrNotSupported
}

// CloseNotify is deprecated, but routers still assert it.
func (a *answer) CloseNotify() <-chan bool {
	if w, ok := a.w.(interface{ CloseNotify() <-chan bool }); ok {
		return w.CloseNotify()
	}
	closed := make(chan bool, 1)
	context.AfterFunc(a.ctx, func() { closed <- true })
	return closed
}

func (a *answer) SetReadDeadline(t time.Time) error {
	if a.body != nil {
		a.body.hasDeadline.Store(true)
	}
	return a.controller().SetReadDeadline(t)
}

func (a *answer) SetWriteDeadline(t time.Time) error { return a.controller().SetWriteDeadline(t) }

func (a *answer) EnableFullDuplex() error {
	err := a.controller().EnableFullDuplex()
	a.duplex.Store(err == nil)
	return err
}

func (a *answer) Unwrap() http.ResponseWriter { return a.w }

func (a *answer) controller() *http.ResponseController { return http.NewResponseController(a.w) }
