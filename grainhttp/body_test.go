package grainhttp_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/grainhttp"
)

const (
	post     = "POST / HTTP/1.1\r\nHost: test\r\n"
	halfSent = post + "Content-Length: 10\r\n\r\nhello"
)

// middlewares are what may stand between the server and Limit.
var middlewares = map[string]func(http.Handler) http.Handler{
	"none":          func(h http.Handler) http.Handler { return h },
	"wrapped body":  func(h http.Handler) http.Handler { return http.MaxBytesHandler(h, 1<<30) },
	"another Limit": func(h http.Handler) http.Handler { return grainhttp.Limit(h, grain.NewLimiter()) },
	"opaque writer": func(h http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { h.ServeHTTP(struct{ http.ResponseWriter }{w}, r) })
	},
	"sealed writer": func(h http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { h.ServeHTTP(sealed{w}, r) })
	},
}

// sealed is a writer that gives no way to the one behind it.
type sealed struct{ w http.ResponseWriter }

func (s sealed) Header() http.Header         { return s.w.Header() }
func (s sealed) WriteHeader(status int)      { s.w.WriteHeader(status) }
func (s sealed) Write(p []byte) (int, error) { return s.w.Write(p) }

func readAnswer(t *testing.T, r *bufio.Reader) (status int, body string, closes bool) {
	t.Helper()
	resp, err := http.ReadResponse(r, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	return resp.StatusCode, string(text), resp.Close
}

func TestStalledUploadIsRefusedOnTime(t *testing.T) {
	for outer, wrap := range middlewares {
		for name, request := range map[string]string{
			"short":   halfSent,
			"long":    post + "Content-Length: 100000\r\n\r\nhello",
			"chunked": post + "Transfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n",
		} {
			inBubble(t, outer+"/"+name, func(t *testing.T) {
				h := wrap(grainhttp.Limit(unreachable(t), takenFor(t, time.Hour, grain.MaxWait(time.Second))))
				start := time.Now()
				r := bufio.NewReader(newSite(t, &http.Server{Handler: h, ReadTimeout: timeout}).send(t, request))
				if got, _, closes := readAnswer(t, r); got != 503 || !closes || time.Since(start) != time.Second {
					t.Errorf("got %d after %v, closing %v; want a last 503 after 1s", got, time.Since(start), closes)
				}
				want := 2 * time.Second
				switch {
				case name == "chunked" && outer == "sealed writer":
					want = time.Second
				case name == "chunked":
					want = 1500 * time.Millisecond
				case outer == "sealed writer":
					want = timeout
				}
				if _, err := r.ReadByte(); !errors.Is(err, io.EOF) || time.Since(start) != want {
					t.Errorf("got %v after %v, want the connection closed after %v", err, time.Since(start), want)
				}
			})
		}
	}
}

func TestStalledUploadIsRefusedOnHTTP2(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := grainhttp.Limit(unreachable(t), takenFor(t, time.Hour, grain.MaxWait(time.Second)))
		body, _ := io.Pipe()
		start := time.Now()
		if got := newSite(t, &http.Server{Handler: h}).status(t, 2, "POST", body); got != 503 || time.Since(start) != time.Second {
			t.Errorf("got %d after %v, want 503 after 1s", got, time.Since(start))
		}
	})
}

func TestRefusalOfAWholeBodyKeepsTheConnection(t *testing.T) {
	for name, option := range map[string]grain.Option{"at once": grain.Queue(0), "after a wait": grain.MaxWait(time.Second)} {
		inBubble(t, name, func(t *testing.T) {
			h := grainhttp.Limit(steps(), takenFor(t, time.Minute, option))
			conn := newSite(t, &http.Server{Handler: h}).send(t, halfSent+"world")
			r := bufio.NewReader(conn)
			first, _, _ := readAnswer(t, r)
			time.Sleep(time.Hour)
			fmt.Fprint(conn, get)
			if second, _, _ := readAnswer(t, r); first != 503 || second != 200 {
				t.Errorf("got %d and then %d, want 503 and 200", first, second)
			}
		})
	}
}

func TestSlowUploadThatWaitedIsServedWhole(t *testing.T) {
	echo := func(w http.ResponseWriter, r *http.Request) {
		text, _ := io.ReadAll(r.Body)
		_, _ = w.Write(text)
	}
	for outer, wrap := range middlewares {
		for want, handler := range map[string]http.Handler{"helloworld": steps(echo), "": steps()} {
			inBubble(t, outer+"/"+want, func(t *testing.T) {
				h, returned := wrap(grainhttp.Limit(handler, takenFor(t, time.Second))), make(chan bool, 2)
				conn := newSite(t, &http.Server{Handler: steps(h.ServeHTTP, func(http.ResponseWriter, *http.Request) { returned <- true })}).send(t, halfSent)
				select {
				case <-returned: // The server now waits for the body on a mutex, which stops fake time.
				case <-time.After(1500 * time.Millisecond):
				}
				fmt.Fprint(conn, "world")
				r := bufio.NewReader(conn)
				if got, text, _ := readAnswer(t, r); got != 200 || text != want {
					t.Errorf("got %d %q, want 200 %q", got, text, want)
				}
				fmt.Fprint(conn, get)
				if got, _, _ := readAnswer(t, r); got != 200 {
					t.Errorf("the next request on the connection got %d", got)
				}
			})
		}
	}
}

func TestStalledUploadKeepsNoSlot(t *testing.T) {
	impatient := func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(time.Second))
		if text, err := io.ReadAll(r.Body); string(text) == "hello" && err != nil {
			w.WriteHeader(http.StatusRequestTimeout)
		}
	}
	for name, tc := range map[string]struct {
		outer   string
		handler http.Handler
		status  int
		took    time.Duration
	}{
		"handler's deadline":     {"none", steps(impatient), 408, 2 * time.Second},
		"handler turns it down":  {"none", steps(header("Connection", "close"), status(401)), 401, time.Second},
		"handler finds it large": {"none", steps(status(413)), 413, time.Second},
		"middleware's body":      {"wrapped body", steps(impatient), 408, 2 * time.Second},
	} {
		inBubble(t, name, func(t *testing.T) {
			h := middlewares[tc.outer](grainhttp.Limit(tc.handler, takenFor(t, time.Second)))
			start := time.Now()
			got, _, closes := readAnswer(t, bufio.NewReader(newSite(t, &http.Server{Handler: h}).send(t, halfSent)))
			if got != tc.status || !closes || time.Since(start) != tc.took {
				t.Errorf("got %d after %v, closing %v; want a last %d after %v", got, time.Since(start), closes, tc.status, tc.took)
			}
		})
	}
}

func TestClientThatLeftWhileWaitingForTheRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := grain.NewLimiter(grain.Rate(1, time.Minute))
		occupy(t, l)()
		newSite(t, &http.Server{Handler: grainhttp.Limit(unreachable(t), l)}).send(t, halfSent+"world").Close()
		time.Sleep(time.Hour)
	})
}

func TestHijackerGetsWhatWasReadAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := grainhttp.Limit(steps(func(w http.ResponseWriter, _ *http.Request) {
			conn, rw, err := http.NewResponseController(w).Hijack()
			if err != nil {
				t.Error(err)
				return
			}
			defer conn.Close()
			_, _ = io.CopyN(conn, rw, int64(rw.Reader.Buffered()))
		}), takenFor(t, time.Second))
		got, _ := io.ReadAll(newSite(t, &http.Server{Handler: h}).send(t, halfSent+"world and more"))
		if string(got) != "helloworld and more" {
			t.Errorf("the handler found %q", got)
		}
	})
}

type panickingReader struct{}

func (panickingReader) Read([]byte) (int, error) { panic("boom") }

func TestPanicInTheBodyBecomesItsError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := httptest.NewRequest("POST", "/", panickingReader{})
		r.ContentLength = 5
		var err error
		grainhttp.Limit(steps(func(_ http.ResponseWriter, r *http.Request) { _, err = io.ReadAll(r.Body) }), takenFor(t, time.Second)).
			ServeHTTP(withReadDeadline{httptest.NewRecorder()}, r)
		if err == nil || !strings.Contains(err.Error(), "boom") {
			t.Errorf("got %v", err)
		}
	})
}

// withReadDeadline is a writer behind which Limit reads ahead.
type withReadDeadline struct{ http.ResponseWriter }

func (withReadDeadline) SetReadDeadline(time.Time) error { return nil }

func TestWaitingKeepsTheBody(t *testing.T) {
	broken := errors.New("broken")
	long := strings.Repeat("0123456789", 20_000)
	for name, tc := range map[string]struct {
		text   string
		length int64
		err    error
	}{
		"short":              {"hello", 5, nil},
		"long":               {long, int64(len(long)), nil},
		"longer than stated": {long, 100, nil},
		"cut off":            {"hel", 5, broken},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := grain.NewLimiter(grain.Workers(1))
				time.AfterFunc(time.Second, occupy(t, l))
				var body io.Reader = strings.NewReader(tc.text)
				if tc.err != nil {
					body = io.MultiReader(body, iotest.ErrReader(tc.err))
				}
				r := httptest.NewRequest("POST", "/", body)
				r.ContentLength = tc.length
				var got []byte
				var err error
				grainhttp.Limit(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
					got, err = io.ReadAll(r.Body)
				}), l).ServeHTTP(withReadDeadline{httptest.NewRecorder()}, r)
				if string(got) != tc.text || !errors.Is(err, tc.err) {
					t.Errorf("read %d bytes and %v, want %d and %v", len(got), err, len(tc.text), tc.err)
				}
			})
		})
	}
}

func TestRefusalDoesNotAskForTheBody(t *testing.T) {
	l := grain.NewLimiter(grain.Workers(1), grain.Queue(0))
	srv := serve(t, grainhttp.Limit(unreachable(t), l))
	occupy(t, l)
	conn := send(t, srv, "POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 5\r\nExpect: 100-continue\r\n\r\n")
	if line, err := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(line, "503") {
		t.Errorf("first line %q, %v; want a 503", line, err)
	}
}
