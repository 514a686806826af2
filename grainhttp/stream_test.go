package grainhttp_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/grainhttp"
)

var events = header("Content-Type", "text/event-stream")

func hijack(w http.ResponseWriter, _ *http.Request) {
	if conn, rw, err := http.NewResponseController(w).Hijack(); err == nil {
		_, _ = io.Copy(io.Discard, rw)
		conn.Close()
	}
}

func wantRunning(t *testing.T, l *grain.Limiter, want int) {
	t.Helper()
	synctest.Wait()
	if s := l.Stats(); s.Running != want {
		t.Errorf("stats %+v, want %d running", s, want)
	}
}

func TestWhichHandlersGiveUpTheirSlot(t *testing.T) {
	for name, tc := range map[string]struct {
		request string
		handler http.Handler
		leaves  bool
	}{
		"flushed events":  {get, steps(events, flush, awaitLeaving), true},
		"written events":  {get, steps(events, write(2), awaitLeaving), true},
		"with a charset":  {get, steps(header("Content-Type", "Text/Event-Stream; charset=utf-8"), status(200), awaitLeaving), true},
		"hijack":          {get, steps(hijack), true},
		"events, hijack":  {get, steps(events, flush, hijack), true},
		"tunnel":          {"CONNECT test:443 HTTP/1.1\r\nHost: test\r\n\r\n", steps(flush, awaitLeaving), true},
		"before the head": {get, steps(events, status(103), awaitLeaving), false},
		"an error":        {get, steps(events, status(500), awaitLeaving), false},
		"a download":      {get, steps(write(2), flush, awaitLeaving), false},
	} {
		for size, opts := range map[string][]grain.Option{
			"none":       nil,
			"MinWorkers": {grain.MinWorkers(2)},
			"Workers":    {grain.Workers(5)},
			"MaxWorkers": {grain.MaxWorkers(5)},
			"Resize":     nil,
		} {
			inBubble(t, name+"/"+size, func(t *testing.T) {
				l := grain.NewLimiter(opts...)
				if size == "Resize" {
					l.Resize(5)
				}
				conn := newSite(t, &http.Server{Handler: grainhttp.Limit(tc.handler, l)}).send(t, tc.request)
				go func() { _, _ = io.Copy(io.Discard, conn) }()
				if tc.leaves && (size == "none" || size == "MinWorkers") {
					wantRunning(t, l, 0)
				} else {
					wantRunning(t, l, 1)
				}
				conn.Close()
				wantRunning(t, l, 0)
				if s := l.Stats(); s.Accepted != 1 || s.Succeeded+s.Failed != 1 {
					t.Errorf("stats %+v, want the request counted once", s)
				}
			})
		}
	}
}

func TestIdleStreamsLeaveTheLimitToOthers(t *testing.T) {
	for name, handler := range map[string]http.Handler{"events": steps(events, flush, awaitLeaving), "hijack": steps(hijack)} {
		inBubble(t, name, func(t *testing.T) {
			var attempts atomic.Int64
			l := grain.NewLimiter(grain.MaxWait(time.Second), grain.Observe(grain.Observer{Done: func(_, ran time.Duration, err error) {
				if attempts.Add(1); err != nil || ran < 0 {
					t.Errorf("Done heard of %v and %v", ran, err)
				}
			}}))
			limit, outer := l.Stats().Limit, grain.NewLimiter(grain.MaxWait(time.Second))
			s := newSite(t, &http.Server{Handler: grainhttp.Limit(grainhttp.Limit(grainhttp.Limit(handler, l), outer), outer)})
			var conns []net.Conn
			for range 3 * limit {
				conn := s.send(t, get)
				go func() { _, _ = io.Copy(io.Discard, conn) }()
				conns = append(conns, conn)
				time.Sleep(time.Second)
			}
			wantRunning(t, l, 0)
			wantRunning(t, outer, 0)
			for _, conn := range conns {
				conn.Close()
				time.Sleep(time.Second)
			}
			if s := l.Stats(); s.Limit != limit || s.Running != 0 || s.Succeeded != uint64(len(conns)) || attempts.Load() != int64(len(conns)) {
				t.Errorf("after %d streams, stats are %+v, and Done heard of %d", len(conns), s, attempts.Load())
			}
		})
	}
}

func TestStreamIsStillATask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, local := grain.NewLimiter(), grain.NewLocal(func() *int { return new(int) })
		grainhttp.Limit(steps(func(w http.ResponseWriter, r *http.Request) {
			mine := local.Get(r.Context())
			steps(events, flush).ServeHTTP(w, r)
			_ = l.Do(r.Context(), func(ctx context.Context) error {
				wantRunning(t, l, 1) // It has no slot to lend, so this one took its own.
				if local.Get(ctx) == mine {
					t.Error("another task got the stream's value")
				}
				return nil
			})
			if local.Get(r.Context()) != mine {
				t.Error("the stream lost its value")
			}
		}), l).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("GET", "/", nil))
		wantRunning(t, l, 0)
	})
}

func TestStreamThatBeginsWhileItsSlotIsLent(t *testing.T) {
	for name, handlerTakes := range map[string]time.Duration{"borrower ends first": time.Minute, "handler ends first": time.Second} {
		inBubble(t, name, func(t *testing.T) {
			l := grain.NewLimiter()
			h := grainhttp.Limit(steps(func(_ http.ResponseWriter, r *http.Request) {
				go func() {
					_ = l.Do(r.Context(), func(context.Context) error { time.Sleep(10 * time.Second); return nil })
				}()
				time.Sleep(time.Millisecond)
			}, events, flush, sleep(handlerTakes)), l)
			go h.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("GET", "/", nil))
			for _, want := range []int{1, 0, 0} {
				time.Sleep(6 * time.Second)
				wantRunning(t, l, want)
			}
			time.Sleep(time.Hour)
			wantRunning(t, l, 0)
		})
	}
}
