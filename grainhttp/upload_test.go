package grainhttp_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/grainhttp"
)

// budget is as large as the window of an HTTP/2 connection.
const budget = 1 << 20

var noise = sync.OnceValue(func() []byte {
	all := make([]byte, 3*budget)
	_, _ = rand.NewChaCha8([32]byte{}).Read(all)
	return all
})

func upload(size int) io.Reader { return bytes.NewReader(noise()[:size]) }

// wantUpload answers 400 unless the body is upload(size).
func wantUpload(size int) http.Handler {
	return steps(func(w http.ResponseWriter, r *http.Request) {
		if got, err := io.ReadAll(r.Body); err != nil || !bytes.Equal(got, noise()[:size]) {
			w.WriteHeader(http.StatusBadRequest)
		}
	})
}

// stalled is a body that sends a little, and no more for a minute.
func stalled(t *testing.T) io.Reader {
	r, w := io.Pipe()
	go func() { _, _ = io.WriteString(w, "hello") }()
	time.AfterFunc(time.Minute, func() { w.Close() })
	t.Cleanup(func() { w.Close() })
	return r
}

func setTempDir(t *testing.T, dir string) {
	t.Setenv("TMPDIR", dir)
	t.Setenv("TMP", dir)
}

func TestWaitingHTTP2UploadsDoNotStallTheRunningOne(t *testing.T) {
	const uploads, size = 4, 2 * budget
	for name, tc := range map[string]struct {
		outer        string
		memory, disk int64
		noFolder     bool
		refuses      bool
	}{
		"in memory":      {outer: "none", memory: uploads * size},
		"on disk":        {outer: "none", memory: budget, disk: uploads * size},
		"wrapped body":   {outer: "wrapped body", disk: uploads * size},
		"sealed writer":  {outer: "sealed writer", disk: uploads * size},
		"another Limit":  {outer: "another Limit", disk: 2 * uploads * size},
		"no room":        {outer: "none", memory: budget / 2, disk: budget / 2, refuses: true},
		"no temp folder": {outer: "none", disk: uploads * size, noFolder: true, refuses: true},
	} {
		inBubble(t, name, func(t *testing.T) {
			dir := t.TempDir()
			if setTempDir(t, dir); tc.noFolder {
				setTempDir(t, filepath.Join(dir, "missing"))
			}
			grainhttp.SetBudgets(t, tc.memory, tc.disk)
			// The others flow only once the first is read. It then keeps its slot, or one might get its turn before it overflows.
			h := grainhttp.Limit(steps(sleep(time.Second), wantUpload(size).ServeHTTP, sleep(time.Second)), grain.NewLimiter(grain.Workers(1)))
			client := newSite(t, &http.Server{Handler: middlewares[tc.outer](h)}).client(t, 2)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			var clients sync.WaitGroup
			for i := range uploads {
				clients.Go(func() {
					want := 200
					if tc.refuses && i > 0 {
						want = 503
					}
					r, _ := http.NewRequestWithContext(ctx, "POST", "http://test/", upload(size))
					resp, err := client.RoundTrip(r)
					if err != nil {
						t.Errorf("upload %d: %v", i, err)
						return
					}
					if resp.Body.Close(); resp.StatusCode != want {
						t.Errorf("upload %d got %d, want %d", i, resp.StatusCode, want)
					}
				})
				synctest.Wait()
			}
			clients.Wait()
			synctest.Wait()
			if files, _ := os.ReadDir(dir); len(files) > 0 {
				t.Errorf("files are left: %v", files)
			}
		})
	}
}

func TestHTTP1UploadWithoutRoomWaitsUnread(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		grainhttp.SetBudgets(t, budget, budget)
		s := newSite(t, &http.Server{Handler: grainhttp.Limit(wantUpload(budget), takenFor(t, time.Minute))})
		var clients sync.WaitGroup
		for range 4 {
			clients.Go(func() {
				if got := s.status(t, 1, "POST", upload(budget)); got != 200 {
					t.Errorf("status %d", got)
				}
			})
		}
		time.Sleep(time.Second)
		if memory, disk := grainhttp.BudgetsUsed(); memory < budget/2 || memory > budget || disk > 0 {
			t.Errorf("the uploads hold %d bytes of memory and %d of disk", memory, disk)
		}
		clients.Wait()
		synctest.Wait()
	})
}

func TestClientThatLeftIsNoticedBehindAnyMiddleware(t *testing.T) {
	for outer, wrap := range middlewares {
		for name, body := range map[string]func(t *testing.T) io.Reader{
			"short":          func(*testing.T) io.Reader { return upload(2) },
			"long":           func(*testing.T) io.Reader { return upload(budget / 2) },
			"unknown length": func(*testing.T) io.Reader { return struct{ io.Reader }{upload(100)} },
			"unfinished":     stalled,
		} {
			onBothProtocols(t, outer+"/"+name, func(t *testing.T, proto int) {
				grainhttp.SetBudgets(t, budget, budget)
				l := takenFor(t, time.Hour)
				s := newSite(t, &http.Server{Handler: wrap(grainhttp.Limit(unreachable(t), l))})
				ctx, leave := context.WithTimeout(t.Context(), time.Second)
				defer leave()
				if resp, err := s.do(ctx, t, proto, "POST", body(t)); err == nil {
					resp.Body.Close()
					t.Errorf("got %d while the slot was taken", resp.StatusCode)
				}
				if time.Sleep(2 * time.Second); l.Stats().Queued != 0 {
					t.Error("the request still waits")
				}
			})
		}
	}
}

func TestHandlerSeesTrailersAfterTheBody(t *testing.T) {
	check := steps(func(w http.ResponseWriter, r *http.Request) {
		before := r.Trailer.Get("Checksum")
		text, _ := io.ReadAll(r.Body)
		w.Header().Set("Got", fmt.Sprintf("%q %s %q", before, text, r.Trailer.Get("Checksum")))
	})
	const want = `"" hi "7"`
	for outer, wrap := range middlewares {
		for _, wait := range []time.Duration{0, time.Second} {
			for name, announcement := range map[string]string{"announced": "Trailer: Checksum\r\n", "unannounced": ""} {
				if outer == "wrapped body" && announcement == "" {
					continue // MaxBytesHandler copies the request, and so loses this trailer by itself.
				}
				inBubble(t, fmt.Sprint(outer, "/", wait, "/", name), func(t *testing.T) {
					s := newSite(t, &http.Server{Handler: wrap(grainhttp.Limit(check, takenFor(t, wait)))})
					conn := s.send(t, post+announcement+"Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\nChecksum: 7\r\n\r\n")
					resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
					if err != nil {
						t.Fatal(err)
					}
					if resp.Body.Close(); resp.Header.Get("Got") != want {
						t.Errorf("got %s, want %s", resp.Header.Get("Got"), want)
					}
				})
			}
			inBubble(t, fmt.Sprint(outer, "/", wait, "/HTTP2"), func(t *testing.T) {
				s := newSite(t, &http.Server{Handler: wrap(grainhttp.Limit(check, takenFor(t, wait)))})
				r, _ := http.NewRequestWithContext(t.Context(), "POST", "http://test/", strings.NewReader("hi"))
				r.Trailer = http.Header{"Checksum": {"7"}}
				resp, err := s.client(t, 2).RoundTrip(r)
				if err != nil {
					t.Fatal(err)
				}
				if resp.Body.Close(); resp.Header.Get("Got") != want {
					t.Errorf("got %s, want %s", resp.Header.Get("Got"), want)
				}
			})
		}
	}
}

// These are the answers that net/http sends without waiting for the rest of the body.
func TestEarlyAnswerIsNotHeldUpByAStalledUpload(t *testing.T) {
	duplex := func(w http.ResponseWriter, _ *http.Request) { _ = http.NewResponseController(w).EnableFullDuplex() }
	for outer, wrap := range middlewares {
		for name, tc := range map[string]struct {
			request string
			handler http.Handler
		}{
			"client closes":  {post + "Connection: close\r\nContent-Length: 10\r\n\r\nhello", steps(status(401))},
			"HTTP 1.0":       {"POST / HTTP/1.0\r\nContent-Length: 10\r\n\r\nhello", steps(status(401))},
			"handler closes": {halfSent, steps(header("Connection", "close"), status(401))},
			"much is left":   {post + "Content-Length: 1000000\r\n\r\nhello", steps(status(401))},
			"expects":        {post + "Content-Length: 10\r\nExpect: 100-continue\r\n\r\n", steps(status(401))},
			"full duplex":    {halfSent, steps(duplex, status(401))},
		} {
			if name == "full duplex" && strings.HasSuffix(outer, "writer") {
				continue // These writers do not support it.
			}
			inBubble(t, outer+"/"+name, func(t *testing.T) {
				s := newSite(t, &http.Server{Handler: wrap(grainhttp.Limit(tc.handler, takenFor(t, time.Second)))})
				start := time.Now()
				if got, _, _ := readAnswer(t, bufio.NewReader(s.send(t, tc.request))); got != 401 || time.Since(start) != time.Second {
					t.Errorf("got %d after %v, want 401 after 1s", got, time.Since(start))
				}
				time.Sleep(time.Hour)
			})
		}
		inBubble(t, outer+"/HTTP2", func(t *testing.T) {
			s := newSite(t, &http.Server{Handler: wrap(grainhttp.Limit(steps(status(401)), takenFor(t, time.Second)))})
			start := time.Now()
			if got := s.status(t, 2, "POST", stalled(t)); got != 401 || time.Since(start) != time.Second {
				t.Errorf("got %d after %v, want 401 after 1s", got, time.Since(start))
			}
		})
	}
}

func TestBodyPastTheLimitOfOuterMiddleware(t *testing.T) {
	onBothProtocols(t, "MaxBytesHandler", func(t *testing.T, proto int) {
		h := grainhttp.Limit(steps(func(w http.ResponseWriter, r *http.Request) {
			if n, err := io.Copy(io.Discard, r.Body); n == 10 && err != nil {
				w.WriteHeader(http.StatusRequestEntityTooLarge)
			}
		}), takenFor(t, time.Second))
		if got := newSite(t, &http.Server{Handler: http.MaxBytesHandler(h, 10)}).status(t, proto, "POST", upload(100)); got != 413 {
			t.Errorf("status %d, want 413", got)
		}
		time.Sleep(time.Hour)
	})
}

func TestHeadersOfAHandlerThatStartsDuringARead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := grainhttp.Limit(steps(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Del("Dropped")
			w.Header().Set("Trailer", "Sum")
			w.Header().Set("Inner", w.Header().Get("Outer"))
			text, _ := io.ReadAll(r.Body)
			_, _ = w.Write(text)
			w.Header().Set("Sum", "7")
		}), takenFor(t, time.Second))
		outer := steps(header("Outer", "a"), header("Dropped", "b"), middlewares["wrapped body"](h).ServeHTTP)
		conn := newSite(t, &http.Server{Handler: outer}).send(t, halfSent)
		time.Sleep(time.Minute)
		fmt.Fprint(conn, "world")
		resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		text, _ := io.ReadAll(resp.Body)
		got := [...]string{resp.Header.Get("Outer"), resp.Header.Get("Inner"), resp.Header.Get("Dropped"), string(text), resp.Trailer.Get("Sum")}
		if want := [...]string{"a", "a", "", "helloworld", "7"}; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestHijackerGetsAChunkedBodyThatWasReadAhead(t *testing.T) {
	const chunks = "2\r\nhi\r\n0\r\n\r\n"
	synctest.Test(t, func(t *testing.T) {
		h := grainhttp.Limit(steps(func(w http.ResponseWriter, _ *http.Request) {
			if conn, rw, err := http.NewResponseController(w).Hijack(); err == nil {
				_, _ = io.CopyN(conn, rw, int64(rw.Reader.Buffered()))
				conn.Close()
			}
		}), takenFor(t, time.Second))
		got, _ := io.ReadAll(newSite(t, &http.Server{Handler: h}).send(t, post+"Transfer-Encoding: chunked\r\n\r\n"+chunks+"more"))
		if string(got) != chunks+"more" {
			t.Errorf("the handler found %q", got)
		}
	})
}

func TestHandlerClosesABodyThatWasReadAhead(t *testing.T) {
	for outer, wrap := range middlewares {
		for name, body := range map[string]func(*testing.T) io.Reader{"whole": func(*testing.T) io.Reader { return upload(budget / 2) }, "stalled": stalled} {
			onBothProtocols(t, outer+"/"+name, func(t *testing.T, proto int) {
				grainhttp.SetBudgets(t, budget, budget)
				h := grainhttp.Limit(steps(func(_ http.ResponseWriter, r *http.Request) {
					if err := errors.Join(r.Body.Close(), r.Body.Close()); err != nil {
						t.Error(err)
					}
					if n, err := r.Body.Read(make([]byte, 1)); n > 0 || !errors.Is(err, http.ErrBodyReadAfterClose) {
						t.Errorf("read %d bytes and %v after Close", n, err)
					}
					if memory, _ := grainhttp.BudgetsUsed(); memory > 0 {
						t.Errorf("%d bytes are still held", memory)
					}
				}, header("Connection", "close"), status(403)), takenFor(t, time.Second))
				if got := newSite(t, &http.Server{Handler: wrap(h)}).status(t, proto, "POST", body(t)); got != 403 {
					t.Errorf("status %d", got)
				}
				time.Sleep(time.Hour)
			})
		}
	}
}

func TestPanicDuringAReadIsAnsweredByOuterMiddleware(t *testing.T) {
	for outer, wrap := range middlewares {
		inBubble(t, outer, func(t *testing.T) {
			h := wrap(grainhttp.Limit(steps(func(http.ResponseWriter, *http.Request) { panic("boom") }), takenFor(t, time.Second)))
			s := newSite(t, &http.Server{Handler: steps(func(w http.ResponseWriter, r *http.Request) {
				if panicOf(func() { h.ServeHTTP(w, r) }) == "boom" {
					w.WriteHeader(http.StatusInternalServerError)
				}
			})})
			if got, _, closes := readAnswer(t, bufio.NewReader(s.send(t, halfSent))); got != 500 || !closes {
				t.Errorf("got %d, closing %v; want a last 500", got, closes)
			}
			time.Sleep(time.Hour)
		})
	}
}

func TestHijackerOfAHalfReadChunkedBodyGetsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got := make(chan error, 1)
		h := grainhttp.Limit(steps(func(w http.ResponseWriter, _ *http.Request) {
			conn, rw, err := http.NewResponseController(w).Hijack()
			if err != nil {
				t.Error(err)
				return
			}
			defer conn.Close()
			_, err = rw.ReadByte()
			got <- err
		}), takenFor(t, time.Second))
		newSite(t, &http.Server{Handler: h}).send(t, post+"Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n")
		if err := <-got; err == nil || !strings.Contains(err.Error(), "read ahead") {
			t.Errorf("got %v", err)
		}
	})
}
