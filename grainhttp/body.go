package grainhttp

import (
	"bytes"
	"io"
	"net/http"
)

const maxReadAhead = 64 << 10

// hidesDeparture reports whether r has a short body on its way, behind which
// the server cannot see the connection close.
func hidesDeparture(r *http.Request) bool {
	return r.ProtoMajor == 1 && r.Body != nil &&
		0 < r.ContentLength && r.ContentLength <= maxReadAhead &&
		r.Header.Get("Expect") == ""
}

// readAhead reads r's body, and returns one that gives the same bytes and the same error.
func readAhead(r *http.Request) io.ReadCloser {
	// The limit matters if earlier middleware has unpacked the body.
	head, err := io.ReadAll(io.LimitReader(r.Body, maxReadAhead+1))
	var rest io.Reader = r.Body
	if err != nil {
		rest = failingReader{err}
	}
	return struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(head), rest), r.Body}
}

type failingReader struct{ err error }

func (r failingReader) Read([]byte) (int, error) { return 0, r.err }
