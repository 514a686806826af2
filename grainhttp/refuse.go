package grainhttp

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
)

// retryAfter is in seconds. It is the shortest pause that the header can ask for.
const retryAfter = "1"

// refuse answers a request that did not reach the handler. cause is why its context ended, or nil.
func refuse(w http.ResponseWriter, r *http.Request, wait *wait, cause error) {
	wait.end()
	body := wait.takeBody()
	// On a connection that it keeps, net/http reads the rest of the body before it answers.
	closing := r.ProtoMajor == 1 && hasBody(r)
	if short := r.ContentLength > 0 && r.ContentLength <= ownMemory; closing && short && body == nil && shouldReadAhead(w, r) && findDeadliner(w) != nil {
		body = startReadAhead(w, r, wait)
	}
	closing = closing && !body.arrives()
	body.halt()
	body.interrupt()
	defer body.finish(closing)

	header := w.Header()
	if closing {
		header.Set("Connection", "close")
		linger(http.NewResponseController(w))
	}
	status, text := http.StatusServiceUnavailable, "The server is busy. Try again shortly."
	if _, tooLarge := errors.AsType[*http.MaxBytesError](cause); tooLarge {
		status, text = http.StatusRequestEntityTooLarge, "The request's body is too large."
	} else {
		header.Set("Retry-After", retryAfter)
	}
	if !body.pending() || header.Get("Content-Encoding") != "" {
		http.Error(w, text, status)
		return
	}
	// finish may flush and then wait. With its length, the answer is whole by then.
	text += "\n"
	if _, flushes := w.(http.Flusher); !flushes && body.waitsAtFinish() {
		text += strings.Repeat(" ", 2*serverBuffer) // net/http sends at once what overflows its buffers.
	}
	header.Set("Content-Length", strconv.Itoa(len(text)))
	header.Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, text)
}
