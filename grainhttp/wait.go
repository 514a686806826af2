package grainhttp

import (
	"context"
	"net/http"
	"sync"
	"time"
)

// A wait is a request's time before its handler. The server's timeouts bound it,
// but end no context by themselves. A nil *wait has no bound.
type wait struct {
	context.Context // the request's

	server  *http.Server
	arrived time.Time // at this Limit
	began   time.Time // earlier, if the request has waited in an enclosing Limit
	took    time.Duration
	cancel  context.CancelCauseFunc
	reading *time.Timer // starts the reading ahead; nil if the body is not to be read

	mu    sync.Mutex
	over  bool
	timer *time.Timer
	bound time.Duration // the timeout that timer stands for
	body  *readAhead    // nil unless it began before the wait was over
}

// waitKey finds the wait in an enclosing Limit, which used up part of the same timeouts.
type waitKey struct{}

func (w *wait) Value(key any) any {
	if key == (waitKey{}) {
		return w
	}
	return w.Context.Value(key)
}

// noServer stands in for the server of a request that has none.
var noServer = new(http.Server)

func serverOf(r *http.Request) *http.Server {
	if server, ok := r.Context().Value(http.ServerContextKey).(*http.Server); ok {
		return server
	}
	return noServer
}

// startWait returns r's context, made to end if the wait lasts too long. It has
// no deadline, because a handler that moves the connection's could not move that.
func startWait(rw http.ResponseWriter, r *http.Request) (context.Context, *wait) {
	ctx, server, readsAhead := r.Context(), serverOf(r), shouldReadAhead(rw, r)
	bodyWaits := hasBody(r) && !readsAhead && server.ReadTimeout > 0
	if server.WriteTimeout <= 0 && !bodyWaits && !readsAhead {
		return ctx, nil
	}
	now := time.Now()
	w := &wait{Context: ctx, server: server, arrived: now, began: now}
	if outer, ok := ctx.Value(waitKey{}).(*wait); ok {
		w.began = now.Add(-outer.took)
	}
	ctx, w.cancel = context.WithCancelCause(w)
	w.boundBy(server.WriteTimeout)
	if bodyWaits {
		w.boundByReadTimeout()
	}
	if readsAhead {
		w.reading = time.AfterFunc(readAheadDelay, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			if !w.over {
				w.body = startReadAhead(rw, r, w)
			}
		})
	}
	return ctx, w
}

// boundByReadTimeout is for a request with an unread body, which the handler could not read later.
func (w *wait) boundByReadTimeout() { w.boundBy(w.server.ReadTimeout) }

func (w *wait) boundBy(timeout time.Duration) {
	if timeout <= 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.over || w.timer != nil && w.bound <= timeout {
		return
	}
	if w.timer != nil {
		w.timer.Stop()
	}
	// The last tenth is kept for sending the refusal.
	w.bound, w.timer = timeout, time.AfterFunc(timeout-timeout/10-time.Since(w.began), func() { w.giveUp(errTooLate) })
}

// giveUp has the request refused, unless its handler has started.
func (w *wait) giveUp(cause error) {
	if w.end() {
		w.cancel(cause)
	}
}

// end reports whether the wait was still going on.
func (w *wait) end() bool {
	if w == nil {
		return true
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.over {
		return false
	}
	w.over, w.took = true, time.Since(w.began)
	if w.timer != nil {
		w.timer.Stop()
	}
	return true
}

// takeBody is called after end. It returns nil if none of the body has been asked for.
func (w *wait) takeBody() *readAhead {
	if w == nil || w.reading == nil {
		return nil
	}
	w.reading.Stop()
	return w.body
}

func (w *wait) pastWriteTimeout() bool {
	return w != nil && w.server.WriteTimeout > 0 && time.Since(w.began) >= w.server.WriteTimeout
}

func (w *wait) release() {
	if w != nil {
		w.end()
		w.cancel(nil)
	}
}
