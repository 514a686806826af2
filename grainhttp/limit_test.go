package grainhttp_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/grainhttp"
)

// occupy takes a slot of l until release is called or the test ends.
func occupy(t *testing.T, l *grain.Limiter) (release func()) {
	taken, free := make(chan struct{}), make(chan struct{})
	var holder sync.WaitGroup
	holder.Go(func() {
		_ = l.Do(context.WithoutCancel(t.Context()), func(context.Context) error {
			close(taken)
			<-free
			return nil
		})
	})
	<-taken
	release = sync.OnceFunc(func() { close(free); holder.Wait() })
	t.Cleanup(release)
	return release
}

func unreachable(t *testing.T) http.Handler {
	return http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the request reached the handler") })
}

func serve(t *testing.T, h http.Handler) *httptest.Server {
	srv := httptest.NewServer(h)
	t.Cleanup(srv.Close)
	return srv
}

// send writes a request as it stands to a new connection.
func send(t *testing.T, srv *httptest.Server, request string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", srv.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	if _, err := io.WriteString(conn, request); err != nil {
		t.Fatal(err)
	}
	return conn
}

// awaitLine reads up to a line that contains want.
func awaitLine(t *testing.T, r *bufio.Reader, want string) {
	t.Helper()
	for {
		line, err := r.ReadString('\n')
		if strings.Contains(line, want) {
			return
		}
		if err != nil {
			t.Fatalf("no line with %q: %v", want, err)
		}
	}
}

// awaitQueued polls, because fake time cannot follow a real connection.
func awaitQueued(t *testing.T, l *grain.Limiter, n int) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); l.Stats().Queued != n; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d requests wait, want %d", l.Stats().Queued, n)
		}
	}
}

const get = "GET / HTTP/1.1\r\nHost: test\r\n\r\n"

func TestRefusal(t *testing.T) {
	for name, tc := range map[string]struct {
		option         grain.Option
		deadline, want time.Duration
	}{
		"queue full":       {grain.Queue(0), time.Hour, 0},
		"waited too long":  {grain.MaxWait(time.Second), time.Hour, time.Second},
		"request deadline": {grain.Queue(1), time.Minute, time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := grain.NewLimiter(grain.Workers(1), tc.option)
				occupy(t, l)
				ctx, cancel := context.WithTimeout(t.Context(), tc.deadline)
				defer cancel()
				w, start := httptest.NewRecorder(), time.Now()
				grainhttp.Limit(unreachable(t), l).ServeHTTP(w, httptest.NewRequestWithContext(ctx, "GET", "/", nil))
				if after := w.Header().Get("Retry-After"); w.Code != 503 || after != "1" || time.Since(start) != tc.want {
					t.Errorf("got %d with Retry-After %q after %v, want 503 with 1 after %v", w.Code, after, time.Since(start), tc.want)
				}
			})
		})
	}
}

func TestRequestsWaitTheirTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := grainhttp.Limit(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(time.Second)
			w.WriteHeader(http.StatusTeapot)
		}), grain.NewLimiter(grain.Workers(3)))
		start := time.Now()
		var clients sync.WaitGroup
		for range 12 {
			clients.Go(func() {
				w := httptest.NewRecorder()
				if h.ServeHTTP(w, httptest.NewRequest("GET", "/", nil)); w.Code != http.StatusTeapot {
					t.Errorf("status %d", w.Code)
				}
			})
		}
		if clients.Wait(); time.Since(start) != 4*time.Second {
			t.Errorf("12 requests of a second, 3 at a time, took %v", time.Since(start))
		}
	})
}

func TestClientThatLeftIsNotServed(t *testing.T) {
	for name, request := range map[string]string{
		"no body": get,
		"body":    "POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 65536\r\n\r\n" + strings.Repeat("x", 65536),
	} {
		t.Run(name, func(t *testing.T) {
			l := grain.NewLimiter(grain.Workers(1))
			srv := serve(t, grainhttp.Limit(unreachable(t), l))
			occupy(t, l)
			conn := send(t, srv, request)
			awaitQueued(t, l, 1)
			conn.Close()
			awaitQueued(t, l, 0)
		})
	}
	t.Run("before a free slot", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		grainhttp.Limit(unreachable(t), grain.NewLimiter()).ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, "GET", "/", nil))
	})
}

func TestAbandonedAnswerCountsAsFailed(t *testing.T) {
	l := grain.NewLimiter()
	ctx, leave := context.WithCancel(t.Context())
	w := httptest.NewRecorder()
	grainhttp.Limit(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "late")
		leave()
	}), l).ServeHTTP(w, httptest.NewRequestWithContext(ctx, "GET", "/", nil))
	if s := l.Stats(); s.Failed != 1 || w.Body.String() != "late" {
		t.Errorf("stats %+v, body %q", s, w.Body)
	}
}

func TestFlushAndResponseController(t *testing.T) {
	srv := serve(t, grainhttp.Limit(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c, later := http.NewResponseController(w), time.Now().Add(time.Hour)
		if err := errors.Join(c.SetReadDeadline(later), c.SetWriteDeadline(later), c.EnableFullDuplex(), c.Flush()); err != nil {
			t.Error(err)
		}
		fmt.Fprintln(w, "event")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}), grain.NewLimiter()))
	awaitLine(t, bufio.NewReader(send(t, srv, get)), "event")
}

func TestHijack(t *testing.T) {
	srv := serve(t, grainhttp.Limit(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, rw, err := w.(http.Hijacker).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		fmt.Fprintln(conn, "ready")
		line, _ := rw.ReadString('\n')
		fmt.Fprint(conn, "echo ", line)
	}), grain.NewLimiter()))
	conn := send(t, srv, get)
	r := bufio.NewReader(conn)
	awaitLine(t, r, "ready")
	fmt.Fprintln(conn, "ping")
	awaitLine(t, r, "echo ping")
}

func panicOf(fn func()) (value any) {
	defer func() { value = recover() }()
	fn()
	return nil
}

func TestPanicPassesThrough(t *testing.T) {
	l := grain.NewLimiter(grain.Workers(1), grain.Queue(0))
	for _, value := range []any{http.ErrAbortHandler, "boom", 7} {
		h := grainhttp.Limit(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(value) }), l)
		if got := panicOf(func() { h.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("GET", "/", nil)) }); got != value {
			t.Errorf("panicked with %#v, want %#v", got, value)
		}
	}
}

func TestHandlerLendsItsSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := grain.NewLimiter(grain.Workers(1))
		sum := 0
		grainhttp.Limit(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if err := grain.For(r.Context(), 5, func(_ context.Context, i int) error { sum += i; return nil }, grain.Within(l)); err != nil {
				t.Error(err)
			}
		}), l).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("GET", "/", nil))
		if sum != 10 {
			t.Errorf("sum = %d, want 10", sum)
		}
	})
}

func TestUploadsAreRemoved(t *testing.T) {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	part, _ := form.CreateFormFile("upload", "a.txt")
	fmt.Fprint(part, "contents")
	form.Close()
	r := httptest.NewRequest("POST", "/", &body)
	r.Header.Set("Content-Type", form.FormDataContentType())

	var path string
	grainhttp.Limit(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if err := r.ParseMultipartForm(0); err != nil {
			t.Fatal(err)
		}
		file, _, err := r.FormFile("upload")
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		path = file.(*os.File).Name()
	}), grain.NewLimiter()).ServeHTTP(httptest.NewRecorder(), r)
	if _, err := os.Stat(path); path == "" || !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the upload %q was left behind (%v)", path, err)
	}
}

func TestNilArguments(t *testing.T) {
	for want, call := range map[string]func(){
		"grainhttp.Limit: the handler is nil": func() { grainhttp.Limit(nil, grain.NewLimiter()) },
		"grainhttp.Limit: the limiter is nil": func() { grainhttp.Limit(http.NotFoundHandler(), nil) },
	} {
		if got := panicOf(call); got != want {
			t.Errorf("panicked with %v, want %q", got, want)
		}
	}
}

func TestAbortFromATaskIsBare(t *testing.T) {
	for _, value := range []any{http.ErrAbortHandler, "boom", []int{1}} {
		h := grainhttp.Limit(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			_ = grain.Run(r.Context(), func(ctx context.Context, _ *grain.Group) error {
				return grain.For(ctx, 2, func(context.Context, int) error { panic(value) })
			})
		}), grain.NewLimiter())
		got := panicOf(func() { h.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("GET", "/", nil)) })
		_, isAbort := value.(error)
		if _, wrapped := got.(*grain.PanicError); wrapped == isAbort || isAbort && got != value {
			t.Errorf("a task's %#v came out as %T", value, got)
		}
	}
}

func TestOuterMiddlewareSeesRouteAndForm(t *testing.T) {
	const pattern = "POST /items/{id}/{rest...}"
	mux := http.NewServeMux()
	mux.HandleFunc(pattern, func(_ http.ResponseWriter, r *http.Request) {
		panic(r.FormValue("name")) // Recovering middleware wants them too.
	})
	r := httptest.NewRequest("POST", "/items/7/a/b", strings.NewReader("name=pen"))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	ctx := r.Context()
	panicOf(func() { grainhttp.Limit(mux, grain.NewLimiter()).ServeHTTP(httptest.NewRecorder(), r) })
	got := [...]string{r.Pattern, r.PathValue("id"), r.PathValue("rest"), r.PostFormValue("name")}
	if want := [...]string{pattern, "7", "a/b", "pen"}; got != want || r.Context() != ctx {
		t.Errorf("got %q, want %q and the same context", got, want)
	}
}
