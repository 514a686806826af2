package experiment

import (
	"fmt"
	"slices"
	"time"

	"github.com/grain/grain/cmd/grain/internal/loopback"
	"github.com/grain/grain/cmd/grain/internal/probe"
	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/runner"
	"github.com/grain/grain/cmd/grain/internal/verdict"
)

// The units of a server case, beside those of probe.Latencies.
const (
	requestRate    = "req/s"
	requestErrors  = "errors"
	liveHeap       = "live-heap-B"
	stackBytes     = "stack-B"
	residentBytes  = "rss-B"
	residentGrowth = "rss-growth-B"
	// littleRatio is rate × mean latency / connections, which Little's law makes 1.
	littleRatio = "little-x"
)

const (
	handlerDelay = 10 * time.Millisecond
	// serverBytes is more than an idle server process takes, and connectionBytes
	// more than a busy connection does in client, server and kernel together.
	serverBytes     = 48 << 20
	connectionBytes = 80 << 10
)

// serverPublished is C's figures at 10,000 connections, by unit.
var serverPublished = published[string]{requestRate: 9800, probe.Mean: 102e6, peakGoroutines: 10_200, liveHeap: 42e6, littleRatio: 9800 * 0.102 / 10_000}

func serverName(connections int) string { return fmt.Sprintf("Server/connections=%d", connections) }

// withServer returns a Measure that has a server for as long as it runs.
func withServer(spec loopback.Spec, measure func(*loopback.Server) (probe.Sample, error)) func() (probe.Sample, error) {
	return func() (probe.Sample, error) {
		server, err := loopback.Start(spec)
		if err != nil {
			return probe.Sample{}, err
		}
		defer server.Close()
		return measure(server)
	}
}

func server(p Plan) *experiment {
	counts := pick(p, []int{100, 1000}, []int{100, 1000, 10_000}, []int{100, 1000, 10_000})
	e := &experiment{
		name:     "server",
		title:    "A server under many connections",
		question: "What does net/http need to hold 10,000 busy connections?",
		method: []string{"A net/http server whose handler sleeps 10 ms runs in one process, and the load in another. Each connection sends its next request as soon as the last is answered, and every answer is checked. " +
			"Rate and latency are taken over a window that opens when every connection has had an answer. At the full size, it lasts 30 s. The handlers count the goroutines. Memory is the growth over the same server at rest. It is read after a garbage collection at the end of the window, while the load goes on. " +
			"By Little's law, rate × mean latency must equal the number of connections. Every run is checked against it."},
		show:        func(v *view) { showServer(v, counts) },
		sharesCores: 2*p.Procs > p.Cores,
	}
	for _, n := range counts {
		window := pick(p, 120*time.Millisecond, max(250*time.Millisecond, time.Duration(n)*75*time.Microsecond), 30*time.Second)
		spec := loopback.Spec{Kind: loopback.NetHTTP, Procs: p.Procs, Delay: handlerDelay}
		e.add(runner.Case{
			Name: serverName(n), Cost: 4*startCost + window + time.Duration(n)*100*time.Microsecond, Memory: serverBytes + uint64(n)*connectionBytes, Files: n,
			Measure: withServer(spec, func(s *loopback.Server) (probe.Sample, error) { return holdConnections(s, n, window) }),
		})
	}
	// Only C's count can decide: with fewer, the cores keep up, and every connection is in its handler with a second goroutine.
	e.claim("goroutine-per-connection", "C", "A server with 10,000 connections runs about one goroutine for each.",
		verdict.Formula("there are {} as many goroutines as connections", "x",
			func(v []float64) float64 { return v[0] / 10_000 }, term(serverName(10_000), peakGoroutines)).Between(0.9, 1.2))
	e.claim("ten-thousand-in-42-mb", "C", "10,000 connections take about 42 MB of heap.",
		verdict.Value("they take {} of live heap", term(serverName(10_000), liveHeap)).Below(63e6))
	return e
}

func holdConnections(server *loopback.Server, connections int, window time.Duration) (probe.Sample, error) {
	rest, err := server.Stats(true)
	if err != nil {
		return probe.Sample{}, err
	}
	held, err := server.Hold(connections, window)
	if err != nil {
		return probe.Sample{}, err
	}
	s := held.Latencies.Sample()
	rate := float64(held.Latencies.Count()) / held.Window.Seconds()
	s.Add(rate, requestRate)
	s.Add(rate*held.Latencies.Mean().Seconds()/float64(connections), littleRatio)
	s.Add(float64(held.Errors), requestErrors)
	s.Add(held.Server.PeakGoroutines, peakGoroutines)
	growth := held.Server.Memory.Since(rest.Memory)
	s.Add(growth.LiveHeap, liveHeap)
	s.Add(growth.Stack, stackBytes)
	s.Add(growth.Resident, residentGrowth)
	s.Add(held.Server.Memory.Resident, residentBytes)
	return s, nil
}

func showServer(v *view, counts []int) {
	resident, residentLabel := v.plan.memoryUnit(residentGrowth, residentBytes, "resident")
	columns := []string{"connections"}
	for _, n := range counts {
		columns = append(columns, count(n))
	}
	v.table("net/http with a handler that sleeps 10 ms", append(columns, "article C, at 10K")...)
	for _, r := range [][2]string{
		{"requests", requestRate}, {"mean latency", probe.Mean}, {"p50", probe.P50}, {"p90", probe.P90}, {"p99", probe.P99}, {"errors", requestErrors},
		{"rate × latency / connections", littleRatio}, {"peak goroutines", peakGoroutines}, {"live heap", liveHeap}, {"stacks", stackBytes}, {residentLabel, resident},
	} {
		var cells []report.Cell
		for _, n := range counts {
			cells = append(cells, v.cell(serverName(n), r[1]))
		}
		v.row(serverName(counts[0]), r[0], append(cells, serverPublished.cell(r[1], r[1]))...)
	}

	of := func(unit string) func(int) result.Summary {
		return func(n int) result.Summary { return v.get(serverName(n), unit) }
	}
	theirs := func(name, unit string) report.Series {
		return asPublished(line(name, []int{10_000}, func(int) result.Summary { return serverPublished.at(unit) }))
	}
	x := logarithmic("connections", "")
	v.lines("Latency", x, logarithmic("latency", "ns"), []report.Series{line("mean", counts, of(probe.Mean)), line("p99", counts, of(probe.P99)), theirs("mean", probe.Mean)})
	v.lines("The server's memory", x, logarithmic("memory", "B"), []report.Series{
		line("live heap", counts, of(liveHeap)), line("stacks", counts, of(stackBytes)), line(residentLabel, counts, of(resident)), theirs("live heap", liveHeap),
	})

	var little []float64
	for _, n := range counts {
		little = append(little, v.set.Get(serverName(n), littleRatio).Values...)
	}
	if len(little) > 0 {
		low, high := slices.Min(little), slices.Max(little)
		v.note(sentence("By Little's law, rate × mean latency equals the number of connections. In all %d runs, it came to between %s and %s that number.", len(little), format(low, ""), inWords(high, "x")),
			when(low < 0.75 || high > 1.25, "A run that far off was not in a steady state, so distrust its rate and latency."),
			"Article C's figures are off by a factor of ten. At 102 ms each, 10,000 connections would make 98,000 requests a second, not 9,800. So only about 1,000 of them can have been busy.")
	}
	n := counts[len(counts)-1]
	each := func(unit string) figure { return fig(of(unit)(n).Scale(1/float64(n)), unit, serverName(n)) }
	v.note(sentence("With %s connections, each has %s goroutines at the peak, %s of live heap and %s of stack.", count(n), each(peakGoroutines), each(liveHeap), each(stackBytes)),
		when(each(peakGoroutines).Median > 1.2, "While a handler runs, net/http keeps a second goroutine reading the connection, to notice a client that leaves."))
	cost := each(resident)
	if resident == residentBytes { // the idle process cancels out between two counts
		cost.Summary = v.summary(verdict.Formula("", resident, func(v []float64) float64 { return (v[0] - v[1]) / float64(n-counts[0]) },
			term(serverName(n), resident), term(serverName(counts[0]), resident)))
	}
	v.asides = append(v.asides, advise("Memory per busy connection", cost.headline(), sentence("Each of %s connections added this much to the resident memory of a net/http server.", count(n)),
		sentence("Size a server by this figure, and not by the live heap, which is %s of it.", each(liveHeap))))
}
