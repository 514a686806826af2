package grainhttp

import (
	"io"
	"net/http"
	"reflect"
	"strings"
	"time"
)

// longAgo is a deadline that ends a pending read.
var longAgo = time.Unix(1, 0)

// A deadliner sets the deadline for reading a request's body.
type deadliner interface{ SetReadDeadline(time.Time) error }

// findDeadliner returns the innermost writer, or nil if that is no deadliner. A
// wrapper may have the method only to say that it is not supported.
func findDeadliner(w http.ResponseWriter) deadliner {
	conn, _ := innermost(w).(deadliner)
	return conn
}

func innermost(w http.ResponseWriter) http.ResponseWriter {
	if outer, ok := w.(wrapper); ok {
		return innermost(outer.Unwrap())
	}
	return w
}

// findEmbeddedDeadliner is like findDeadliner, but also looks into wrappers that
// have no Unwrap method and embed http.ResponseWriter, as most hand-written ones do.
func findEmbeddedDeadliner(w http.ResponseWriter) deadliner {
	w = innermost(w)
	if conn, ok := w.(deadliner); ok {
		return conn
	}
	outer := reflect.Indirect(reflect.ValueOf(w))
	if outer.Kind() != reflect.Struct {
		return nil
	}
	field, ok := outer.Type().FieldByName("ResponseWriter")
	if !ok {
		return nil
	}
	value, err := outer.FieldByIndexErr(field.Index)
	if err != nil || !value.CanInterface() {
		return nil
	}
	inner, _ := reflect.TypeAssert[http.ResponseWriter](value)
	return findEmbeddedDeadliner(inner)
}

// linger bounds the time for which the server, having answered, takes in the
// rest of the body. Closing at once would reset the connection under a client
// that is still sending, which might then never read the answer.
func linger(conn deadliner) { _ = conn.SetReadDeadline(time.Now().Add(stallTime)) }

// closeGently stands in for linger when a chunked body has been interrupted, and
// so can be read no further. After a body that is too large, net/http closes its
// side of the connection and gives the client half a second to read the answer.
func closeGently(conn deadliner) {
	w, _ := conn.(http.ResponseWriter)
	_, _ = http.MaxBytesReader(w, io.NopCloser(strings.NewReader("x")), 0).Read(make([]byte, 1))
}
