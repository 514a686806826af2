package grainhttp

import (
	"context"
	"net/http"
	"time"
)

// A wait is a request's time before its handler, which the server's timeouts
// bound. Over HTTP/1 they are deadlines on the connection, and end no context.
// A nil *wait has no bound.
type wait struct {
	server *http.Server
	began  time.Time
	took   time.Duration // set by end
	timer  *time.Timer
	cancel context.CancelCauseFunc
}

// waitKey finds the wait in an enclosing Limit, which used up part of the same timeouts.
type waitKey struct{}

// startWait returns r's context, made to end if the wait lasts too long. It has
// no deadline, which a handler that moves the connection's could not move.
func startWait(r *http.Request, readingAhead bool) (context.Context, *wait) {
	ctx := r.Context()
	server, ok := ctx.Value(http.ServerContextKey).(*http.Server)
	if !ok {
		return ctx, nil
	}
	timeout := server.WriteTimeout
	if read := server.ReadTimeout; hasHTTP1Body(r) && !readingAhead && read > 0 && (timeout <= 0 || read < timeout) {
		timeout = read // After it, the handler could not read the body.
	}
	if timeout <= 0 {
		return ctx, nil
	}

	w := &wait{server: server, began: time.Now()}
	if outer, ok := ctx.Value(waitKey{}).(*wait); ok {
		w.began = w.began.Add(-outer.took)
	}
	ctx, w.cancel = context.WithCancelCause(context.WithValue(ctx, waitKey{}, w))
	// The last tenth is kept for sending the refusal.
	w.timer = time.AfterFunc(timeout-timeout/10-time.Since(w.began), func() { w.cancel(errTooLate) })
	return ctx, w
}

// end reports whether the wait was within its bound.
func (w *wait) end() bool {
	if w == nil {
		return true
	}
	w.took = time.Since(w.began)
	return w.timer.Stop()
}

func (w *wait) pastWriteTimeout() bool {
	return w != nil && w.server.WriteTimeout > 0 && time.Since(w.began) >= w.server.WriteTimeout
}

func (w *wait) release() {
	if w != nil {
		w.timer.Stop()
		w.cancel(nil)
	}
}
