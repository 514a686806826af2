package experiment

import (
	"fmt"
	"slices"
	"time"

	"github.com/grain/grain/cmd/grain/internal/loopback"
	"github.com/grain/grain/cmd/grain/internal/probe"
	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/runner"
	"github.com/grain/grain/cmd/grain/internal/verdict"
)

// The units of a fasthttp case: the server's, per request.
const serverCPU = "cpu-ns/op"

const (
	keptAlive     = "kept"
	newConnection = "new"

	plainSmall = "small/switch=none"
	workerPool = "small/switch=worker-pool"
	allFour    = "small/switch=all"
)

type httpServer struct {
	key, label string
	kind       loopback.Kind
	switches   loopback.Switches
}

var (
	realServers  = []httpServer{{key: "nethttp", label: "net/http", kind: loopback.NetHTTP}, {key: "fasthttp", label: "fasthttp", kind: loopback.FastHTTP}}
	smallServers = []httpServer{
		{plainSmall, "none of the four", loopback.Small, loopback.Switches{}},
		{"small/switch=pooled-requests", "pooled request objects", loopback.Small, loopback.Switches{PooledRequests: true}},
		{"small/switch=byte-slices", "byte slices for strings", loopback.Small, loopback.Switches{ByteSlices: true}},
		{"small/switch=no-header-map", "headers without a map", loopback.Small, loopback.Switches{NoHeaderMap: true}},
		{workerPool, "pool of connection workers", loopback.Small, loopback.Switches{WorkerPool: true}},
		{allFour, "all four", loopback.Small, loopback.Switches{PooledRequests: true, ByteSlices: true, NoHeaderMap: true, WorkerPool: true}},
	}
)

func httpName(server, connections string) string {
	return fmt.Sprintf("FastHTTP/connections=%s/server=%s", connections, server)
}

// halfProcs is the P of client and server, so that they need not share cores.
func (p Plan) halfProcs() int { return max(1, p.Procs/2) }

func fastHTTP(p Plan) *experiment {
	e := &experiment{
		name:     "fasthttp",
		title:    "Why fasthttp is fast",
		question: "Is fasthttp faster than net/http, and is its worker pool the reason?",
		method: []string{"Each server runs in its own process with half the processors, and 16 clients in another have the rest. After a warm-up they send a fixed number of requests with four header fields and check every answer. " +
			"The figures are the server's CPU time (user and system) and its allocations, per request. The real servers are judged with connections kept alive. The worker pool is judged with a new connection for each request, because only then does it have work to do.",
			"The small server is part of the lab, and can switch on each of fasthttp's four techniques alone. On kept-alive connections, 32 requests are pipelined at a time. Otherwise the cost of system calls, which no technique changes, would hide the differences."},
		show:        showFastHTTP,
		sharesCores: 2*p.halfProcs() > p.Cores,
	}
	scale := pick(p, 1, 6, 100)
	add := func(s httpServer, connections string, traffic loopback.Traffic) {
		spec := loopback.Spec{Kind: s.kind, Procs: p.halfProcs(), Switches: s.switches}
		e.add(runner.Case{
			Name: httpName(s.key, connections), Procs: p.halfProcs(), Cost: 3*startCost + time.Duration(scale)*20*time.Millisecond, Memory: serverBytes, Files: 4 * traffic.Clients,
			Measure: withServer(spec, func(server *loopback.Server) (probe.Sample, error) { return costPerRequest(server, traffic) }),
		})
	}
	for _, s := range slices.Concat(realServers, smallServers) {
		kept := loopback.Traffic{Clients: 16, Writes: 60 * scale, Pipeline: 1}
		if s.kind == loopback.Small {
			kept.Writes, kept.Pipeline = 30*scale, 32
		}
		add(s, keptAlive, kept)
		add(s, newConnection, loopback.Traffic{Clients: 16, Writes: 10 * scale, Pipeline: 1, Redial: true})
	}

	cpu := func(server, connections string) verdict.Term { return term(httpName(server, connections), serverCPU) }
	e.claim("fasthttp-faster", "A", "fasthttp needs less CPU per request than net/http.",
		verdict.Ratio("net/http needs {} as much CPU time as fasthttp", cpu("nethttp", keptAlive), cpu("fasthttp", keptAlive)).Above(1))
	e.claim("net-http-allocates-20", "A", "net/http allocates 20 or more objects per request.",
		verdict.Value("it allocates {} objects per request", term(httpName("nethttp", keptAlive), probe.Allocs)).Above(20))
	e.claim("worker-pool-is-minor", "A", "The worker pool is a small part of fasthttp's gain.",
		verdict.Formula("the pool alone brings {} of what all four of fasthttp's techniques save", savedShare,
			// A round in which all four saved nothing must not turn the sign.
			func(v []float64) float64 { return 100 * (v[0] - v[1]) / max(v[0]-v[2], v[0]/100) },
			cpu(plainSmall, newConnection), cpu(workerPool, newConnection), cpu(allFour, newConnection)).Between(-15, 15)).
		moot = func(v *view) string {
		all := v.compareIn(serverCPU, httpName(allFour, newConnection), httpName(plainSmall, newConnection))
		return when(all.Known() && all.outcome != better, "fasthttp's four techniques together show no gain on new connections")
	}
	if !p.quick() {
		e.feature(httpName(plainSmall, keptAlive), httpName(allFour, keptAlive))
	}
	return e
}

func costPerRequest(server *loopback.Server, traffic loopback.Traffic) (probe.Sample, error) {
	send := func(t loopback.Traffic) (loopback.Stats, error) {
		if err := server.Send(t); err != nil {
			return loopback.Stats{}, err
		}
		return server.Stats(false)
	}
	warmUp := traffic
	warmUp.Writes /= 5
	before, err := send(warmUp)
	if err != nil {
		return probe.Sample{}, err
	}
	after, err := send(traffic)
	requests := float64(traffic.Requests())
	s := probe.Sample{Iterations: traffic.Requests()}
	s.Add(float64(after.CPU-before.CPU)/requests, serverCPU)
	s.Add(float64(after.Bytes-before.Bytes)/requests, probe.Bytes)
	s.Add(float64(after.Objects-before.Objects)/requests, probe.Allocs)
	return s, err
}

func showFastHTTP(v *view) {
	table := func(title string, servers []httpServer) (kept, fresh report.Series) {
		kept.Name, fresh.Name = "kept alive", "new connections"
		v.table(title, "server", "CPU, kept alive", "allocations", "CPU, new connection", "allocations")
		for _, s := range servers {
			a, b := httpName(s.key, keptAlive), httpName(s.key, newConnection)
			v.row(a, s.label, v.cell(a, serverCPU), v.roundedCell(a, probe.Allocs), v.cell(b, serverCPU), v.roundedCell(b, probe.Allocs))
			kept.Points, fresh.Points = append(kept.Points, v.bar(s.label, a, serverCPU)), append(fresh.Points, v.bar(s.label, b, serverCPU))
		}
		return kept, fresh
	}
	axis := linear("server CPU time per request", "ns")
	kept, fresh := table("The real servers, per request", realServers)
	v.bars("net/http and fasthttp", axis, kept, fresh)
	kept, _ = table("The small server, per request", smallServers)
	v.bars("One technique at a time, kept alive and pipelined", axis, kept)

	saved := func(server, connections string) saving {
		return v.compareIn(serverCPU, httpName(server, connections), httpName(plainSmall, connections)).saving(1)
	}
	plain := func(connections string) figure { return v.figure(httpName(plainSmall, connections), serverCPU) }
	v.note(sentence("net/http allocates %s objects per request here, where article A counts 20 or more. The number depends on the header fields of the request.",
		v.figure(httpName("nethttp", keptAlive), probe.Allocs)))
	v.note(sentence("On a kept-alive connection, a request takes %s, and using all four techniques %s.", plain(keptAlive), saved(allFour, keptAlive)),
		sentence("On a new connection, a request takes %s. Using all four techniques %s, and the worker pool alone %s. All that a worker pool can save is the start of one goroutine per connection.",
			plain(newConnection), saved(allFour, newConnection), saved(workerPool, newConnection)))
}
