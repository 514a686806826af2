package loopback

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/grain/grain/cmd/grain/internal/probe"
	"github.com/grain/grain/internal/cputime"
)

// Serve is the server's side of Start. It writes its address to stdout, and
// then answers queries until stdin ends, as it does when the parent dies.
func Serve(arg string, stdin io.Reader, stdout io.Writer) error {
	var spec Spec
	if err := json.Unmarshal([]byte(arg), &spec); err != nil {
		return fmt.Errorf("reading the description of the server: %w", err)
	}
	runtime.GOMAXPROCS(spec.Procs)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	answers := json.NewEncoder(stdout)
	if err := answers.Encode(listener.Addr().String()); err != nil {
		return err
	}

	var goroutines probe.Peak
	work := func() {
		goroutines.Observe(int64(runtime.NumGoroutine()))
		time.Sleep(spec.Delay)
	}
	ended := make(chan error, 2)
	go func() { ended <- spec.serve(listener, work) }()
	go func() { ended <- answerQueries(json.NewDecoder(stdin), answers, &goroutines) }()
	return <-ended
}

// serve calls work for each request and answers with Body.
func (s Spec) serve(listener net.Listener, work func()) error {
	body := []byte(Body)
	switch s.Kind {
	case NetHTTP:
		return http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			work()
			_, _ = w.Write(body) // the client counts what it does not get
		}))
	case FastHTTP:
		return fasthttp.Serve(listener, func(ctx *fasthttp.RequestCtx) {
			work()
			ctx.SetBody(body)
		})
	case Small:
		return s.Switches.serve(listener, work)
	}
	return fmt.Errorf("no server of kind %q", s.Kind)
}

func answerQueries(queries *json.Decoder, answers *json.Encoder, goroutines *probe.Peak) error {
	for {
		var q query
		if err := queries.Decode(&q); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if q.Collect {
			runtime.GC()
		}
		cpu, cpuErr := cputime.Used()
		objects, bytes := probe.Allocated()
		memory, memoryErr := probe.ReadMemory()
		if err := errors.Join(cpuErr, memoryErr); err != nil {
			return err
		}
		if err := answers.Encode(Stats{cpu, objects, bytes, goroutines.Value(), memory}); err != nil {
			return err
		}
	}
}
