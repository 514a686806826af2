package service

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	h2 "golang.org/x/net/http2"

	"github.com/grain/grain/cmd/grain/internal/progress"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/tune/tunetest"
)

// probe opens and closes a service, which sends it one request.
func probe(t *testing.T, url string, request RequestOptions, opts Options) error {
	t.Helper()
	r, err := NewRequest(url, request)
	if err != nil {
		t.Fatal(err)
	}
	opts.Ceiling, opts.Requests, opts.Timeout = 2, 2, cmp.Or(opts.Timeout, time.Minute)
	s, err := Open(t.Context(), r, opts)
	if err != nil {
		return err
	}
	return s.Close()
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func TestRequestArrivesAsDescribed(t *testing.T) {
	seen := make(chan string, 1)
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/moved" {
			http.Redirect(w, r, "/here", http.StatusTemporaryRedirect)
			return
		}
		body, _ := io.ReadAll(r.Body)
		user, password, _ := r.BasicAuth()
		seen <- fmt.Sprint(r.Method, " ", r.RequestURI, " host=", r.Host, " ", r.Header["X-Tag"], r.Header["Content-Type"], " ", user, ":", password, " body=", string(body))
	})
	for _, test := range []struct {
		url  string
		opts RequestOptions
		want []string
	}{
		{strings.Replace(url, "//", "//ann:pw@", 1) + "/a?q=1", RequestOptions{}, []string{"GET /a?q=1", "ann:pw"}},
		{url, RequestOptions{Body: []byte("a=1")}, []string{"POST /", "[application/x-www-form-urlencoded]", "body=a=1"}},
		{url + "/moved", RequestOptions{Method: "PUT", Body: []byte("{}"), Headers: []string{"content-type: text/json"}}, []string{"PUT /here", "[text/json]", "body={}"}},
		{url, RequestOptions{Headers: []string{"X-Tag: a,b", "X-Tag:c", "Host: shop.invalid"}}, []string{"[a,b c]", "host=shop.invalid"}},
	} {
		if err := probe(t, test.url, test.opts, Options{}); err != nil {
			t.Fatal(err)
		}
		tunetest.WantText(t, <-seen, test.want...)
	}
}

func TestFailuresNameTheirCause(t *testing.T) {
	raw := func(reply string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_, _ = io.WriteString(conn, reply) // the client reports what it misses
				conn.Close()
			}
		}
	}
	for name, test := range map[string]struct {
		handler http.HandlerFunc
		timeout time.Duration
		want    string
	}{
		"not found":     {http.NotFound, 0, "status 404 Not Found"},
		"echoed status": {raw("HTTP/1.1 500 secret\r\n\r\n"), 0, "status 500 Internal Server Error"},
		"not HTTP":      {raw("secret\r\n"), 0, "malformed HTTP response"},
		"hung up":       {raw(""), 0, "closed the connection"},
		"cut short":     {raw("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nabc"), 0, "closed the connection"},
		"redirect loop": {http.RedirectHandler("/", http.StatusFound).ServeHTTP, 0, "more than 10 redirects"},
		"hangs":         {func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, 50 * ms, "timed out: no complete answer within 50ms"},
		"hangs in the body": {func(w http.ResponseWriter, r *http.Request) {
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}, 50 * ms, "timed out"},
	} {
		t.Run(name, func(t *testing.T) {
			url := strings.Replace(serve(t, test.handler), "//", "//secret:secret@", 1) + "/?key=secret"
			err := probe(t, url, RequestOptions{}, Options{Timeout: test.timeout})
			tunetest.WantError(t, err, test.want)
			if strings.Contains(err.Error(), "secret") {
				t.Errorf("the secret shows in %q", err)
			}
		})
	}
}

func TestRefusedConnection(t *testing.T) {
	// The near end of a connection holds its port, so that nobody else can be
	// listening there, and accepts nothing.
	conn, err := net.Dial("tcp", strings.TrimPrefix(serve(t, http.NotFound), "http://"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	tunetest.WantError(t, probe(t, conn.LocalAddr().String(), RequestOptions{}, Options{}), "refused")
}

func TestRedirectToAnotherServiceIsNotFollowed(t *testing.T) {
	var reached atomic.Bool
	other := serve(t, func(http.ResponseWriter, *http.Request) { reached.Store(true) })
	url := serve(t, http.RedirectHandler(other, http.StatusFound).ServeHTTP)
	tunetest.WantError(t, probe(t, url, RequestOptions{AllowRemote: true}, Options{}), "status 302", other, "not followed")
	if reached.Load() {
		t.Error("the other server got a request")
	}
}

func TestCertificates(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()

	tunetest.WantError(t, probe(t, server.URL, RequestOptions{}, Options{}), "bad TLS certificate", "--cacert", "--insecure")
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	for _, opts := range []Options{{Roots: roots}, {Insecure: true}} {
		if err := probe(t, server.URL, RequestOptions{}, opts); err != nil {
			t.Error(err)
		}
	}
}

// open returns a service that has been probed.
func open(t *testing.T, url string, opts Options) *Service {
	t.Helper()
	r, err := NewRequest(url, RequestOptions{})
	if err != nil {
		t.Fatal(err)
	}
	opts.Ceiling, opts.Requests, opts.Timeout = 2, 2, time.Minute
	s, err := Open(t.Context(), r, opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func TestRedirectsAreNeverSilent(t *testing.T) {
	var signedOut atomic.Bool
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if signedOut.Load() && r.URL.Path == "/orders" {
			http.Redirect(w, r, "/signin;id=secret?next=secret", http.StatusFound)
		}
	}) + "/orders"
	before := open(t, url, Options{})
	signedOut.Store(true)
	after := open(t, url, Options{})

	if err := before.client.send(t.Context()); len(before.Warnings()) > 0 || err == nil || err.Error() != "status 302 Found, a redirect to /signin" {
		t.Errorf("a redirect that began under load gave %v, and warnings %q", err, before.Warnings())
	}
	if err := after.client.send(t.Context()); err != nil || after.client.resent.Load() > 0 {
		t.Errorf("a redirect that the probe had too gave %v, and %d resent", err, after.client.resent.Load())
	}
	tunetest.WantText(t, strings.Join(after.Warnings(), "\n"), "redirected to /signin, ")
}

func TestOneFailedProbeIsOnlyAWarning(t *testing.T) {
	var requests atomic.Int64
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) == 1 {
			w.WriteHeader(http.StatusBadGateway)
		}
	})
	tunetest.WantText(t, strings.Join(open(t, url, Options{}).Warnings(), "\n"), "first request failed", "502")
}

func TestDroppedRequestsAreErrorsInBothProtocols(t *testing.T) {
	for protocol, want := range map[string]string{"HTTP/1.1": errDropped.Error(), http2: "stream error: INTERNAL_ERROR; received from peer"} {
		var requests atomic.Int64
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if r.Proto != protocol {
				t.Errorf("a request came in %s, want %s", r.Proto, protocol)
			}
			if requests.Add(1)%5 == 0 {
				panic(http.ErrAbortHandler)
			}
		}))
		server.EnableHTTP2, server.TLS = true, &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
		server.StartTLS()
		defer server.Close()

		s := open(t, server.URL, Options{Insecure: true, HTTP1: protocol != http2})
		causes := map[string]int{}
		for range 19 {
			if err := s.client.send(t.Context()); err != nil {
				causes[err.Error()]++
			}
		}
		if requests.Load() != 20 || len(causes) != 1 || causes[want] != 4 || s.client.protocol != protocol {
			t.Errorf("%s: the server got %d requests and the client %v, want 20 and 4 × %s", s.client.protocol, requests.Load(), causes, want)
		}
	}
}

// refuseFirstStreams speaks just enough HTTP/2 to refuse each request once.
func refuseFirstStreams(_ *http.Server, conn *tls.Conn, _ http.Handler) {
	const status200 = 0x88 // in HPACK's static table
	_, err := io.CopyN(io.Discard, conn, int64(len(h2.ClientPreface)))
	framer := h2.NewFramer(conn, conn)
	for err = cmp.Or(err, framer.WriteSettings()); err == nil; {
		var frame h2.Frame
		frame, err = framer.ReadFrame()
		if request, ok := frame.(*h2.HeadersFrame); ok && request.StreamID%4 == 1 {
			err = framer.WriteRSTStream(request.StreamID, h2.ErrCodeRefusedStream)
		} else if ok {
			err = framer.WriteHeaders(h2.HeadersFrameParam{StreamID: request.StreamID, BlockFragment: []byte{status200}, EndStream: true, EndHeaders: true})
		}
	}
}

func TestResentStreamsAreReported(t *testing.T) {
	server := httptest.NewUnstartedServer(nil)
	server.Config.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){"h2": refuseFirstStreams}
	server.TLS = &tls.Config{NextProtos: []string{"h2"}}
	server.StartTLS()
	t.Cleanup(server.Close)

	s := open(t, server.URL, Options{Insecure: true, Step: time.Minute})
	s.opts.Ceiling = 1
	doc, err := tunetest.ThroughFile(t, Describe, func(w *result.Writer) error { return s.Measure(t.Context(), w, progress.New(io.Discard)) })
	if err != nil {
		t.Fatal(err)
	}
	tunetest.WantText(t, tunetest.Prose(doc), "sent again 3 times") // the probe, and a step of two
}
