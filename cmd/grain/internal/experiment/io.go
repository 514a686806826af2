package experiment

import (
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/grain/grain/cmd/grain/internal/loopback"
	"github.com/grain/grain/cmd/grain/internal/probe"
	"github.com/grain/grain/cmd/grain/internal/runner"
)

const (
	ioRequests  = 100
	ioSlowDelay = 5 * time.Millisecond
)

// E's ms, each the mean of two runs.
var (
	ioLoopPublished      = published[int]{1: 5.0, 2: 6.0, 4: 6.4}
	ioGoroutinePublished = published[int]{1: 1.88, 2: 1.48, 4: 1.47}
)

func ioName(delay time.Duration) func(shape string, procs int) string {
	return func(shape string, procs int) string {
		return fmt.Sprintf("IO/delay=%dms/shape=%s/procs=%d", delay.Milliseconds(), shape, procs)
	}
}

func ioBound(p Plan) *experiment {
	e := &experiment{
		name:     "io",
		title:    "I/O-bound work",
		question: "Do goroutines speed up HTTP requests, and do they need many cores for it?",
		method: []string{"A run is 100 GETs of a hello-world net/http server in another process on loopback. The client is that of net/http, with its garbage collector off. It keeps 100 idle connections, which a warm-up opens. " +
			"P applies to the client. Every answer is checked. The second server sleeps 5 ms in its handler."},
		show:        showIO,
		sharesCores: 1+p.Procs > p.Cores,
	}
	runs := pick(p, 4, 10, 200)
	for _, delay := range []time.Duration{0, ioSlowDelay} {
		for _, procs := range oneTwoFour {
			if p.quick() && delay > 0 && procs > 1 {
				continue // each loop takes half a second
			}
			for _, s := range loopAndRivals {
				runs, each := runs, 3*time.Millisecond+delay
				if s.key == loopKey && delay > 0 {
					runs, each = max(1, runs/ioRequests), ioRequests*delay
				}
				spec := loopback.Spec{Kind: loopback.NetHTTP, Procs: p.Procs, Delay: delay}
				e.add(runner.Case{
					Name: ioName(delay)(s.key, procs), Procs: procs, CollectorOff: true,
					Cost: 4*startCost + time.Duration(runs)*each, Memory: serverBytes + uint64(runs)<<20, Files: 2 * ioRequests,
					Serial:  tasks{n: ioRequests, task: plus(uint64(len(loopback.Body)))}.sum,
					Measure: withServer(spec, func(server *loopback.Server) (probe.Sample, error) { return getAll(server, s.shape, runs) }),
				})
			}
		}
	}
	name := ioName(0)
	e.claim("io-wins-on-one-core", "E", "Goroutines speed up I/O even on one core.",
		timeRatio("goroutines are {} as fast as a loop", name(loopKey, 1), name(goroutineKey, 1)).Above(1))
	e.claim("io-needs-few-cores", "E", "Beyond two cores, I/O gains little.",
		timeRatio("four cores are {} as fast as two", name(goroutineKey, 2), name(goroutineKey, 4)).Below(1.2))
	return e
}

func getAll(server *loopback.Server, s shape, runs int) (probe.Sample, error) {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: ioRequests}}
	var failure atomic.Pointer[error]
	get := func(i int) uint64 {
		length, err := getHello(client, "http://"+server.Addr)
		if err != nil {
			failure.CompareAndSwap(nil, &err)
		}
		return uint64(i + length)
	}
	warmUp, _ := inSlots(goroutineEach)(ioRequests, get)
	warmUp()
	warmUp()
	run, sum := s(ioRequests, get)
	sample := probe.Exactly(runs, 1, run)
	sample.Checksum = sum()
	if err := failure.Load(); err != nil {
		return sample, *err
	}
	return sample, nil
}

func getHello(client *http.Client, url string) (length int, err error) {
	response, err := client.Get(url)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && string(body) != loopback.Body {
		err = fmt.Errorf("the server answered %s with %.40q", response.Status, body)
	}
	return len(body), err
}

func showIO(v *view) {
	fast := v.loopAgainstRivals("100 GETs, answered at once", ioName(0), ioLoopPublished, ioGoroutinePublished)
	slow := v.loopAgainstRivals("100 GETs, answered after 5 ms", ioName(ioSlowDelay), nil, nil)
	v.plotAgainstLoop(logarithmic("goroutines / loop", "x"), ioLoopPublished, ioGoroutinePublished, line("answered at once", oneTwoFour, fast), line("answered after 5 ms", oneTwoFour, slow))
	onOneCore := func(delay time.Duration) comparison {
		return v.compare(ioName(delay)(goroutineKey, 1), ioName(delay)(loopKey, 1))
	}
	v.note(sentence("On one core, a goroutine per request %s the loop when the server answers at once. It %s the loop when the server takes 5 ms.", onOneCore(0), onOneCore(ioSlowDelay)),
		when(slow(1).Median < fast(1).Median/plainRatio, "A hello-world request on loopback is mostly CPU work in the client, the server and the kernel. Goroutines gain by overlapping waits, so the gain grows with the wait."))
}
