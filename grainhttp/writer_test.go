package grainhttp_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/grain/grain"
	"github.com/grain/grain/grainhttp"
)

func methods(w http.ResponseWriter) (names []string) {
	for m := range reflect.TypeOf(w).Methods() {
		if m.Name != "Unwrap" {
			names = append(names, m.Name)
		}
	}
	return names
}

// writerBehind returns the writer that a handler gets for w.
func writerBehind(w http.ResponseWriter, r *http.Request) (inner http.ResponseWriter) {
	grainhttp.Limit(steps(func(w http.ResponseWriter, _ *http.Request) { inner = w }), grain.NewLimiter()).ServeHTTP(w, r)
	return inner
}

// This fails when a new Go gives the server's writer a method.
func TestWriterHasTheMethodsOfTheServers(t *testing.T) {
	onBothProtocols(t, "methods", func(t *testing.T, proto int) {
		h := steps(func(w http.ResponseWriter, r *http.Request) {
			if got, want := methods(writerBehind(w, r)), methods(w); !slices.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		})
		if got := newSite(t, &http.Server{Handler: h}).status(t, proto, "GET", nil); got != 200 {
			t.Errorf("status %d", got)
		}
	})
}

func TestWriterFlushesAndHijacksOnlyIfMiddlewaresDoes(t *testing.T) {
	type (
		writer   = http.ResponseWriter
		flusher  = http.Flusher
		hijacker = http.Hijacker
	)
	rec := httptest.NewRecorder()
	for _, outer := range []writer{
		struct{ writer }{rec},
		rec,
		struct {
			writer
			hijacker
		}{writer: rec},
		struct {
			writer
			flusher
			hijacker
			http.Pusher
		}{writer: rec},
	} {
		got, want := methods(writerBehind(outer, httptest.NewRequest("GET", "/", nil))), methods(outer)
		for _, name := range []string{"Flush", "Hijack", "Push"} {
			if has, had := slices.Contains(got, name), slices.Contains(want, name); has != had && (had || name != "Push") {
				t.Errorf("behind %T, having %s is %v", outer, name, has)
			}
		}
	}
}

type unwrapping struct{ http.ResponseWriter }

func (w unwrapping) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func TestHijackedConnectionIsASuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := grain.NewLimiter()
		limited := grainhttp.Limit(steps(func(w http.ResponseWriter, _ *http.Request) {
			conn, rw, err := http.NewResponseController(w).Hijack()
			if err != nil {
				t.Error(err)
				return
			}
			defer conn.Close()
			_, _ = io.Copy(io.Discard, rw) // The client's leaving ends the request's context.
		}), l)
		h := steps(func(w http.ResponseWriter, r *http.Request) { limited.ServeHTTP(unwrapping{w}, r) })
		conn := newSite(t, &http.Server{Handler: h}).send(t, get)
		synctest.Wait()
		conn.Close()
		wantCounted(t, l, true)
	})
}
