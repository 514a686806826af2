// Package grainhttp protects an HTTP server from overload with a grain.Limiter.
package grainhttp

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/grain/grain"
)

var errTooLate = errors.New("grainhttp: the request can no longer be answered")

// Limit returns a handler that calls next for each request once l has a free
// slot for it. Waiting requests go in the order of their contexts' priority, and
// then of their arrival. A request whose client has left does not reach next.
//
// # Refusals
//
// If l refuses a request, because of its Queue or MaxWait option, the client gets
// 503 Service Unavailable with a Retry-After header. Limit gives the same answer
// when a request has waited for nine tenths of the server's WriteTimeout, or when
// the server's ReadTimeout would keep next from reading the body.
//
// # Streams
//
// A request holds its slot until next returns, unless next hijacks the connection,
// accepts a CONNECT request or begins a text/event-stream answer. Then it gives up
// the slot and goes on running. If l has a size from Workers, MaxWorkers or
// Resize, that size is a hard cap, and these requests keep their slots too.
//
// # Uploads
//
// Limit reads the body of a request while the request waits, and next gets the
// same bytes. This lets an HTTP/1 server see that a client has left, and keeps a
// waiting HTTP/2 upload from stalling the others on its connection. Each request
// may hold 64 KiB of memory, and all requests of the process share 16 MiB more.
// Past that, an HTTP/1 body stays unread, and an HTTP/2 body goes to a temporary
// file. When those files hold 1 GiB in all, an upload that needs more is refused.
//
// If an HTTP/1 body does not fit in that memory, or its client waits for
// "100 Continue", next is the first to learn that the client has left.
//
// # The handler
//
// The ResponseWriter that next gets has the same interfaces as the server's, so
// flushing, hijacking and [http.ResponseController] work as usual. next may pass
// the request's context to [grain.Overloaded], to [grain.Local.Get], or to work
// that runs [grain.Within] l. Outer middleware sees the route and the form that
// next found.
//
// l counts a request as failed if next panics, answers with a 5xx status, or
// cannot send its whole answer. A panic passes through unchanged, with one
// exception: if a task that next started panics with [http.ErrAbortHandler], Limit
// removes the [grain.PanicError] around it, so that the server does not log it.
//
// Limit panics if next or l is nil.
func Limit(next http.Handler, l *grain.Limiter) http.Handler {
	if next == nil {
		panic("grainhttp.Limit: the handler is nil")
	}
	if l == nil {
		panic("grainhttp.Limit: the limiter is nil")
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer unwrapAbort()
		ctx, wait := startWait(w, r)
		defer wait.release()

		var a *answer // nil unless next is called
		defer func() {
			if a != nil {
				a.finish(r)
			}
		}()
		// Whatever the error, all that matters here is whether next has answered.
		_ = l.Do(ctx, func(ctx context.Context) error {
			if !wait.end() || ctx.Err() != nil {
				return errTooLate
			}
			body := wait.takeBody()
			body.halt()
			inner := handlerRequest(ctx, r, body)
			defer passBack(inner, r)
			a = &answer{w: w, ctx: ctx, body: body, header: body.privateHeader(), http1: r.ProtoMajor == 1, method: r.Method}
			next.ServeHTTP(a.writer(), inner)
			return a.outcome(wait.pastWriteTimeout())
		})
		// The context may have ended by a deadline, with the client still
		// there, so this is sent then too: silence would read as 200 OK.
		if a == nil {
			refuse(w, r, wait, context.Cause(ctx))
		}
	})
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
