package grainhttp_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/grainhttp"
)

// discard is a writer that costs next to nothing, and has a deadline as the server's has.
type discard http.Header

func (d discard) Header() http.Header           { return http.Header(d) }
func (discard) WriteHeader(int)                 {}
func (discard) Write(p []byte) (int, error)     { return len(p), nil }
func (discard) SetReadDeadline(time.Time) error { return nil }

// BenchmarkAdmitted shows what Limit adds to a request that does not wait.
func BenchmarkAdmitted(b *testing.B) {
	for _, method := range []string{"GET", "POST"} {
		b.Run("method="+method, func(b *testing.B) {
			var body io.Reader
			if method == "POST" {
				body = strings.NewReader("{}")
			}
			h, w, r := grainhttp.Limit(steps(status(200)), grain.NewLimiter()), discard{}, httptest.NewRequest(method, "/", body)
			b.ReportAllocs()
			for b.Loop() {
				h.ServeHTTP(w, r)
			}
		})
	}
}
