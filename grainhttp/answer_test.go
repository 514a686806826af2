package grainhttp_test

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/grainhttp"
)

type step = func(w http.ResponseWriter, r *http.Request)

func status(code int) step {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

func header(name, value string) step {
	return func(w http.ResponseWriter, _ *http.Request) { w.Header().Set(name, value) }
}

func length(n int) step { return header("Content-Length", strconv.Itoa(n)) }

func write(n int) step {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, n)) }
}

func copyFrom(src func() io.Reader) step {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.Copy(w, struct{ io.Reader }{src()}) }
}

func flush(w http.ResponseWriter, _ *http.Request) { w.(http.Flusher).Flush() }

func awaitLeaving(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func steps(all ...step) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for _, step := range all {
			step(w, r)
		}
	})
}

func wantCounted(t *testing.T, l *grain.Limiter, success bool) {
	t.Helper()
	time.Sleep(time.Hour)
	if s := l.Stats(); s.Succeeded+s.Failed != 1 || (s.Succeeded == 1) != success {
		t.Errorf("stats %+v; want success to be %v", s, success)
	}
}

// The client reads what it is sent for a second, and leaves.
func TestWhatCountsAsSuccess(t *testing.T) {
	const large = 100_000
	file := copyFrom(func() io.Reader { return strings.NewReader(strings.Repeat("x", large)) })
	brokenFile := copyFrom(func() io.Reader { return iotest.ErrReader(errors.New("broken")) })
	for _, tc := range []struct {
		name, method string
		handler      http.Handler
		success      bool
	}{
		{"silence", "GET", steps(), true},
		{"404", "GET", steps(status(404)), true},
		{"500", "GET", steps(status(500), write(2)), false},
		{"503 after early hints", "GET", steps(status(103), status(503)), false},
		{"500 too late to be sent", "GET", steps(write(2), status(500)), true},
		{"500 after a flush", "GET", steps(flush, status(500)), true},
		{"502 after an empty copy", "GET", steps(brokenFile, status(502)), false},
		{"short of its length", "GET", steps(length(9), write(2)), false},
		{"HEAD with a length", "HEAD", steps(length(9)), true},

		{"left with nothing", "GET", steps(awaitLeaving), false},
		{"left before the answer", "GET", steps(awaitLeaving, length(2), write(2), flush), false},
		{"left before the flush", "GET", steps(length(2), write(2), awaitLeaving, flush), false},
		{"left with only headers", "GET", steps(flush, awaitLeaving), false},
		{"left with a part", "GET", steps(length(4), write(2), flush, awaitLeaving), false},
		{"left before the last chunk", "GET", steps(write(2), flush, awaitLeaving, write(2)), false},
		{"left before any event", "GET", steps(events, awaitLeaving, flush), false},

		{"left with all", "GET", steps(length(2), write(2), flush, awaitLeaving), true},
		{"left with all of a large one", "GET", steps(length(large), write(large), awaitLeaving, flush), true},
		{"left with all of a copy", "GET", steps(length(large), file, awaitLeaving), true},
		{"left with every chunk", "GET", steps(write(2), flush, awaitLeaving, flush), true},
		{"left with a 204", "GET", steps(status(204), flush, awaitLeaving), true},
		{"left with the headers of a HEAD", "HEAD", steps(length(9), flush, awaitLeaving, write(9)), true},
		{"left an event stream", "GET", steps(events, flush, awaitLeaving, write(2), flush), true},
	} {
		onBothProtocols(t, tc.name, func(t *testing.T, proto int) {
			l := grain.NewLimiter()
			limited := grainhttp.Limit(tc.handler, l)
			var conn io.Closer
			server := &http.Server{Handler: limited, ErrorLog: quiet}
			server.ConnContext = func(ctx context.Context, c net.Conn) context.Context { conn = c; return ctx }
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			if resp, err := newSite(t, server).do(ctx, t, proto, tc.method, nil); err == nil {
				_, _ = io.Copy(io.Discard, resp.Body)
				resp.Body.Close()
			}
			<-ctx.Done()
			conn.Close()
			wantCounted(t, l, tc.success)
		})
	}
}

// hangingUp is a writer whose client leaves during a write.
type hangingUp struct {
	http.ResponseWriter
	leave func()
}

func (w hangingUp) Write([]byte) (int, error) { w.leave(); return 0, io.ErrClosedPipe }

func TestClientThatLeavesDuringAWrite(t *testing.T) {
	for name, tc := range map[string]struct {
		proto, length, size int
		success             bool
	}{
		"the last, on HTTP2":       {2, 30_000, 30_000, true},
		"an earlier one, on HTTP2": {2, 60_000, 30_000, false},
		"a long one, on HTTP2":     {2, 1 << 20, 1 << 20, false},
		"the last, on HTTP1":       {1, 30_000, 30_000, false},
	} {
		inBubble(t, name, func(t *testing.T) {
			l := grain.NewLimiter()
			ctx, leave := context.WithCancel(t.Context())
			r := httptest.NewRequestWithContext(ctx, "GET", "/", nil)
			r.ProtoMajor = tc.proto
			grainhttp.Limit(steps(length(tc.length), write(tc.size)), l).ServeHTTP(hangingUp{httptest.NewRecorder(), leave}, r)
			wantCounted(t, l, tc.success)
		})
	}
}

var quiet = log.New(io.Discard, "", 0)
