// Package grainhttp protects an HTTP server from overload with a grain.Limiter.
package grainhttp

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/grain/grain"
)

// retryAfter is in seconds. It is the shortest pause that the header can ask for.
const retryAfter = "1"

var errTooLate = errors.New("grainhttp: the request can no longer be answered")

// Limit runs next within l. A request that l turns away, by its Queue or
// MaxWait option, gets 503 Service Unavailable with a Retry-After header, at
// once, however much of its body is still to come. So does one that has waited
// for nine tenths of the server's WriteTimeout. Otherwise requests wait for as
// long as their clients do, in the order that the priority of their contexts gives.
//
// A request whose client has left never reaches next. Over HTTP/1, a server
// learns of that only once it has read the body, so Limit reads a body of up to
// 64 KiB while the request waits. With one that is longer, of unknown length or
// held back by an Expect header, or behind a ResponseWriter that hides
// SetReadDeadline, next is the first to find out.
//
// l counts a request as failed if next panics, answers with a 5xx status, or
// does not get its answer out in full. A client may hang up once it has all that
// next wrote, and on an event stream at any time.
//
// next gets a ResponseWriter with the interfaces that net/http's has, so
// flushing, hijacking and http.ResponseController work as usual. Outer middleware
// sees the route and the form that next found. Panics pass through unchanged,
// except that a task's http.ErrAbortHandler is taken out of its *grain.PanicError.
//
// next holds its slot until it returns. The request's context is a task's: next
// may pass it to grain.Overloaded, Local.Get, or work that is Within(l).
func Limit(next http.Handler, l *grain.Limiter) http.Handler {
	if next == nil {
		panic("grainhttp.Limit: the handler is nil")
	}
	if l == nil {
		panic("grainhttp.Limit: the limiter is nil")
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer unwrapAbort()
		body := startReadAhead(w, r)
		ctx, wait := startWait(r, body != nil)
		defer wait.release()

		var a *answer // nil unless next is called
		defer func() {
			if a != nil {
				body.finish(w, a.closes)
			}
		}()
		// Whatever the error, all that matters here is whether next has answered.
		_ = l.Do(ctx, func(ctx context.Context) error {
			if !wait.end() || !body.handOver() || ctx.Err() != nil {
				return errTooLate
			}
			inner := r.WithContext(ctx)
			if body.started() {
				inner.Body = body
			}
			defer passBack(inner, r)
			a = &answer{w: w, ctx: ctx, body: body, http1: r.ProtoMajor == 1, method: r.Method}
			defer a.end()
			next.ServeHTTP(a.writer(), inner)
			return a.outcome(wait.pastWriteTimeout())
		})
		// The context may have ended by a deadline, with the client still
		// there, so this is sent then too: silence would read as 200 OK.
		if a == nil {
			refuse(w, r, body)
		}
	})
}

func refuse(w http.ResponseWriter, r *http.Request, body *readAhead) {
	// On a connection that it keeps, net/http reads the rest of the body before it answers.
	closing := hasHTTP1Body(r) && !body.arrives()
	body.finish(w, closing)
	if closing {
		w.Header().Set("Connection", "close")
		linger(w)
	}
	w.Header().Set("Retry-After", retryAfter)
	http.Error(w, "The server is busy. Try again shortly.", http.StatusServiceUnavailable)
}

// unwrapAbort is deferred. net/http keeps quiet only about the bare value.
func unwrapAbort() {
	value := recover()
	if task, ok := value.(*grain.PanicError); ok && task.Value == any(http.ErrAbortHandler) {
		value = task.Value
	}
	if value != nil {
		panic(value)
	}
}

// passBack gives outer what would have been stored in it, had the handler not
// been given a copy. It writes nothing else, as others may be reading outer.
func passBack(inner, outer *http.Request) {
	if inner.Pattern != outer.Pattern {
		outer.Pattern = inner.Pattern
		for segment := range strings.SplitSeq(inner.Pattern, "/") {
			if name := strings.Trim(segment, "{.$}"); name != "" && segment[0] == '{' {
				outer.SetPathValue(name, inner.PathValue(name))
			}
		}
	}
	if outer.Form == nil && inner.Form != nil {
		outer.Form, outer.PostForm = inner.Form, inner.PostForm
	}
	if form := inner.MultipartForm; form != nil && form != outer.MultipartForm {
		outer.MultipartForm = form
		// net/http deletes temporary files only for the request that it made, and outer may be a copy too.
		_ = form.RemoveAll()
	}
}
