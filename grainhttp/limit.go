// Package grainhttp protects an HTTP server from overload with a grain.Limiter.
package grainhttp

import (
	"context"
	"net/http"

	"github.com/grain/grain"
)

// retryAfter is in seconds. It is the shortest pause that the header can ask for.
const retryAfter = "1"

// Limit runs next within l. A request that l turns away, by its Queue or
// MaxWait option, gets 503 Service Unavailable with a Retry-After header. With
// neither option, requests wait for as long as their clients do.
//
// A request whose client has left never reaches next. Over HTTP/1, a server
// learns of that only once it has read the body, so Limit reads a body of up to
// 64 KiB before the request waits. With one that is longer, of unknown length,
// or held back by an Expect header, next is the first to find out.
//
// next gets the server's own ResponseWriter, so flushing, hijacking and
// http.ResponseController work as usual, and its panics pass through unchanged.
// It holds its slot until it returns. The request's context is a task's: next
// may pass it to grain.Overloaded, Local.Get, or work that is Within(l).
func Limit(next http.Handler, l *grain.Limiter) http.Handler {
	if next == nil {
		panic("grainhttp.Limit: the handler is nil")
	}
	if l == nil {
		panic("grainhttp.Limit: the limiter is nil")
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := r.Body
		if hidesDeparture(r) && busy(l) {
			body = readAhead(r)
		}
		served := false
		// Whatever the error, all that matters here is whether next has answered.
		_ = l.Do(r.Context(), func(ctx context.Context) error {
			if ctx.Err() == nil {
				served = true
				inner := r.WithContext(ctx)
				inner.Body = body
				defer removeUploads(inner, r)
				next.ServeHTTP(w, inner)
			}
			// An answer that nobody waited for is no success to size the limit by.
			return ctx.Err()
		})
		// The context may have ended by a deadline, with the client still
		// there, so this is sent then too: silence would read as 200 OK.
		if !served {
			w.Header().Set("Retry-After", retryAfter)
			http.Error(w, "The server is busy. Try again shortly.", http.StatusServiceUnavailable)
		}
	})
}

func busy(l *grain.Limiter) bool {
	s := l.Stats()
	return s.Running >= s.Limit || s.Queued > 0
}

// removeUploads deletes the temporary files of a form parsed on inner.
// net/http does that only for the request that it made itself.
func removeUploads(inner, outer *http.Request) {
	if form := inner.MultipartForm; form != nil && form != outer.MultipartForm {
		_ = form.RemoveAll()
	}
}
