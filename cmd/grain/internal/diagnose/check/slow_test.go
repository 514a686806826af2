package check_test

import (
	"fmt"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/exp/trace"

	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
	"github.com/grain/grain/cmd/grain/internal/diagnose/check"
	"github.com/grain/grain/cmd/grain/internal/diagnose/source"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
	"github.com/grain/grain/cmd/grain/internal/diagnose/tracetest"
)

const (
	mainG  = tracetest.Main
	nobody = tracetest.Nobody
	ns     = time.Nanosecond
	us     = time.Microsecond
	ms     = time.Millisecond
)

// A scenario is a program, and the findings that it must get: each as
// "KIND:LINE", with a "?" for a suspect, and after a "|" a phrase of the first.
type scenario[P any] struct {
	name   string
	change func(*P)
	want   string
}

// replay plays a program once for each scenario, which changes its settings.
func replay[P any](t *testing.T, base P, play func(P, *tracetest.Trace), scenarios []scenario[P]) {
	t.Helper()
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			p, tr := base, tracetest.New(2)
			if s.change != nil {
				s.change(&p)
			}
			play(p, tr)
			e := &check.Evidence{Activity: tr.Finish(), Source: source.Open(filepath.Dir(tr.File), nil)}
			result := check.Run(e, check.MinCost)
			found := slices.DeleteFunc(slices.Concat(result.Findings, result.Suspects), func(f check.Finding) bool {
				return f.Suspect() && (f.Kind == "leak" || f.Kind == "deadlock") // the programs stop in the middle
			})
			var got []string
			for _, f := range found {
				got = append(got, fmt.Sprintf("%s:%d%s", f.Kind, f.Line, map[bool]string{true: "?"}[f.Suspect()]))
				if _, err := parser.ParseFile(token.NewFileSet(), "", "package p; func _() {\n"+f.Code+"\n}", 0); err != nil {
					t.Errorf("the code to write is not Go: %v\n%s", err, f.Code)
				}
			}
			want, phrase, _ := strings.Cut(s.want, "|")
			if !slices.Equal(got, strings.Fields(want)) {
				t.Fatalf("got %v, want [%s]\n%+v", got, want, found)
			}
			if phrase != "" && !strings.Contains(fmt.Sprint(found[0].Summary, found[0].Advice, found[0].Doubt, found[0].Related), phrase) {
				t.Errorf("no %q in: %s %s %v", phrase, found[0].Summary, found[0].Advice, found[0].Related)
			}
		})
	}
}

// withSource makes a module whose file has text from the given line on. The
// function that it is in has the name that the stacks give to that line.
func withSource(t *testing.T, line int, text string) string {
	const head = `package main; import ("sync"; "time"); var (jobs, results, done chan int; job int; d time.Duration; quota *time.Ticker; shards [4]sync.Mutex); `
	function := map[int]string{12: "main", 21: "worker", 22: "worker", 29: "get"}[line]
	dir := t.TempDir()
	for name, text := range map[string]string{"go.mod": "module app\ngo 1.26\n", "main.go": head + "func " + function + "() {" + strings.Repeat("\n", line-1) + text + "\n}"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, "main.go")
}

func start(tr *tracetest.Trace, n int) (all []trace.GoID) {
	for range n {
		all = append(all, tr.Go(mainG, "main.worker:20", "main.main:10"))
	}
	return all
}

func accept(tr *tracetest.Trace) {
	tr.Syscall(mainG, "internal/poll.(*FD).Accept", "net.(*netFD).accept", "main.main:9")
}

func TestTinyGoroutines(t *testing.T) {
	type program struct {
		n          int
		work, rest time.Duration
		also       func(*tracetest.Trace, trace.GoID)
		from       []string
		parent     trace.GoID
	}
	play := func(p program, tr *tracetest.Trace) {
		for range p.n {
			g := tr.Go(p.parent, "main.worker:20", p.from...)
			if p.also != nil {
				p.also(tr, g)
			}
			tr.Run(g, p.work)
			tr.End(g)
		}
		tr.Pass(p.rest)
	}
	waits := func(reason string, waker trace.GoID, stack ...string) func(*program) {
		return func(p *program) {
			p.also = func(tr *tracetest.Trace, g trace.GoID) {
				tr.Block(g, reason, "main.worker:21")
				tr.Wake(g, waker, stack...)
			}
		}
	}
	replay(t, program{n: 1000, work: 500 * ns, from: []string{"main.main:10"}, parent: mainG}, play, []scenario[program]{
		{"within the tracer's cost", nil, "tiny-goroutines:10|within what the tracer itself adds"},
		{"just too short", func(p *program) { p.work = 2000 * ns }, "tiny-goroutines:10|runs for about 1.6"},
		{"long enough", func(p *program) { p.work = 2300 * ns }, ""},
		{"too few", func(p *program) { p.n = 999 }, ""},
		{"4% of the run", func(p *program) { p.rest = 7 * ms }, "tiny-goroutines:10"},
		{"2% of the run", func(p *program) { p.rest = 15 * ms }, ""},
		{"sends its result", waits("chan send", mainG, "runtime.chanrecv1", "main.main:12"), "tiny-goroutines:10"},
		{"sleeps", waits("sleep", nobody), ""},
		{"waits for a timer", waits("select", nobody), ""},
		{"waits for a close", waits("chan receive", mainG, "main.main:12"), ""},
		{"a timer starts it", func(p *program) { p.parent, p.from = nobody, nil }, ""},
		{"makes a system call", func(p *program) { p.also = func(tr *tracetest.Trace, g trace.GoID) { tr.Syscall(g) } }, ""},
		{"by errgroup", func(p *program) {
			p.from = []string{"golang.org/x/sync/errgroup.(*Group).Go /mod/golang.org/x/sync@v0.1.0/errgroup/errgroup.go:78", "main.main:10"}
		}, "tiny-goroutines:10|inside errgroup.(*Group).Go"},
		{"by grain", func(p *program) {
			p.from = []string{"github.com/grain/grain.For /grain/loop.go:5", "main.main:10"}
		}, ""},
		{"by the standard library", func(p *program) { p.from = []string{"database/sql.(*Rows).initContextClose", "main.main:10"} }, ""},
	})
}

func TestHandoffs(t *testing.T) {
	type program struct {
		n                  int
		producer, consumer time.Duration
		inside, worker     []string
		submit             string
	}
	play := func(p program, tr *tracetest.Trace) {
		g := start(tr, 1)[0]
		send := slices.Concat([]string{"runtime.chansend1"}, p.inside, []string{"main.main:11"})
		receive := slices.Concat([]string{"runtime.chanrecv1"}, p.inside, p.worker)
		tr.Block(g, "chan receive", receive...)
		for range p.n {
			tr.Run(mainG, p.producer)
			tr.Wake(g, mainG, send...)
			tr.Block(mainG, p.submit, send...)
			tr.Run(g, p.consumer)
			tr.Wake(mainG, g, receive...)
			tr.Block(g, "chan receive", receive...)
		}
	}
	replay(t, program{n: 1100, producer: 500 * ns, consumer: 600 * ns, worker: []string{"main.worker:21"}, submit: "chan send"}, play, []scenario[program]{
		{"one finding for both sides", nil, "handoffs:11|main.go:21"},
		{"just too little work", func(p *program) { p.producer = 1700 * ns }, "handoffs:21"},
		{"the consumer works", func(p *program) { p.consumer = 1900 * ns }, ""},
		{"the producer works", func(p *program) { p.producer = 1900 * ns }, ""},
		{"too few", func(p *program) { p.n = 900 }, ""},
		{"a pool's workers block, and show no line", func(p *program) {
			p.inside, p.worker, p.submit = []string{"github.com/panjf2000/ants.run /mod/ants/worker.go:1"}, nil, "sync.(*Cond).Wait"
		}, "handoffs:11|in the pool that gets its work here"},
		{"not the user's channel", func(p *program) { p.inside = []string{"io.(*pipe).read"} }, ""},
	})
}

func TestUnbounded(t *testing.T) {
	type program struct {
		n, finish int
		server    bool
	}
	play := func(p program, tr *tracetest.Trace) {
		var all []trace.GoID
		for range p.n {
			if p.server {
				accept(tr)
			}
			g := start(tr, 1)[0]
			tr.Block(g, "sleep")
			all = append(all, g)
		}
		tr.Pass(time.Second)
		for _, g := range all[:p.finish] {
			tr.Wake(g, nobody)
			tr.End(g)
		}
	}
	replay(t, program{n: 15_000, finish: 5000}, play, []scenario[program]{
		{"a crowd", nil, "unbounded:10|41.7 MB"},
		{"fewer", func(p *program) { p.n-- }, ""},
		{"they do not finish", func(p *program) { p.finish = 100 }, ""},
		{"one for each connection", func(p *program) { p.server = true }, ""},
	})
}

func TestOversubscribed(t *testing.T) {
	type program struct {
		n                int
		work, rest       time.Duration
		bystander, files bool
	}
	play := func(p program, tr *tracetest.Trace) {
		other := tr.Go(mainG, "main.beat:30", "main.main:5")
		for range 2 {
			tr.Block(other, "sleep", "time.Sleep", "main.beat:31")
			tr.Wake(other, nobody)
		}
		if !p.bystander {
			tr.End(other)
		}
		for _, g := range start(tr, p.n) {
			if p.files {
				tr.Syscall(g, "os.(*File).Read", "main.worker:21")
			}
			tr.Run(g, p.work)
			tr.End(g)
		}
		tr.Pass(p.rest)
	}
	replay(t, program{n: 200, work: 2 * ms}, play, []scenario[program]{
		{"a hundred for each proc", nil, "oversubscribed:10|ready to compute at once, on 2 procs"},
		{"thirty for each proc", func(p *program) { p.n = 60 }, ""},
		{"thirty, and another suffers", func(p *program) { p.n, p.bystander = 60, true }, "oversubscribed:10|wait up to 120 ms behind them"},
		{"fifteen, and another suffers", func(p *program) { p.n, p.bystander = 30, true }, ""},
		{"one for each small file", func(p *program) { p.n, p.work = 2000, 300*us }, ""},
		{"those, and another suffers", func(p *program) { p.n, p.work, p.bystander = 2000, 300*us, true }, "oversubscribed:10"},
		{"tasks that hardly compute", func(p *program) { p.n, p.work, p.bystander = 2000, 50*us, true }, ""},
		{"one phase of many", func(p *program) { p.rest = time.Second }, ""},
		{"they read files", func(p *program) { p.files = true }, ""},
		{"they read files, and another suffers", func(p *program) { p.files, p.bystander = true, true }, "oversubscribed:10"},
	})
}

func TestTooFewWorkers(t *testing.T) {
	type program struct {
		workers, rounds int
		work            time.Duration
		wait, submit    string
		file            string
	}
	play := func(p program, tr *tracetest.Trace) {
		tr.File = p.file
		all := start(tr, p.workers)
		for range p.rounds {
			for _, g := range all {
				tr.Run(g, p.work)
				tr.Block(g, p.wait, "main.worker:22")
			}
			tr.Block(mainG, p.submit, "main.main:12")
			tr.Pass(10 * ms)
			for _, g := range all {
				tr.Wake(g, nobody)
			}
			tr.Run(all[0], 0)
			tr.Wake(mainG, all[0], "runtime.chanrecv2", "main.worker:21")
		}
	}
	replay(t, program{workers: 4, rounds: 100, wait: "sleep", submit: "chan send", file: "/app/main.go"}, play, []scenario[program]{
		{"four that sleep", nil, "too-few-workers:10|256 workers would finish 25.6K waits a second, where these finish 400"},
		{"no more than the procs could serve", func(p *program) { p.work = 250 * us }, "too-few-workers:10|: 10"},
		{"a pool sized on purpose", func(p *program) { p.workers = 13 }, ""},
		{"few items", func(p *program) { p.rounds = 4 }, ""},
		{"they compute too", func(p *program) { p.work = 2 * ms }, ""},
		{"a collector, not a producer", func(p *program) { p.submit = "chan receive" }, ""},
		{"a select that sends", func(p *program) {
			p.submit, p.file = "select", withSource(t, 12, "select {\ncase <-done:\ncase jobs <- job:\n}")
		}, "too-few-workers:10"},
		{"a select that receives", func(p *program) {
			p.submit, p.file = "select", withSource(t, 12, "select {\ncase <-done:\ncase <-results:\n}")
		}, ""},
		{"a timer each", func(p *program) { p.wait, p.file = "chan receive", withSource(t, 22, "<-time.After(d)") }, "too-few-workers:10"},
		{"a ticker in a select", func(p *program) {
			p.wait, p.file = "select", withSource(t, 22, "select {\ncase <-done:\ncase <-quota.C:\n}")
		}, ""},
		{"one ticker for all", func(p *program) { p.wait, p.file = "chan receive", withSource(t, 22, "<-quota.C") }, ""},
	})
}

func TestSerialWaits(t *testing.T) {
	type program struct {
		clients, calls int
		pause          time.Duration
		asks, server   bool
		joins          bool // main makes the calls too, as in grain.For
		read           string
	}
	play := func(p program, tr *tracetest.Trace) {
		if p.server {
			accept(tr)
		}
		all := start(tr, p.clients)
		if p.joins {
			all = append(all, mainG)
		} else {
			tr.Block(mainG, "sync", "sync.(*WaitGroup).Wait", "main.main:11")
		}
		for range p.calls {
			for _, g := range all {
				if p.asks {
					tr.Syscall(g, "internal/poll.(*FD).Write", "net.(*netFD).Write", "main.worker:21")
				}
				tr.Block(g, "network", p.read, "net.(*netFD).Read", "main.worker:22")
			}
			tr.Pass(10 * ms)
			for _, g := range all {
				tr.Wake(g, nobody)
			}
			tr.Pass(p.pause)
		}
	}
	replay(t, program{clients: 1, calls: 10, asks: true, read: "internal/poll.(*FD).Read"}, play, []scenario[program]{
		{"ten calls in turn", nil, "serial-waits:22?|10 replies in turn, 10 ms each"},
		{"nine", func(p *program) { p.calls = 9 }, ""},
		{"a poller", func(p *program) { p.pause = 11 * ms }, ""},
		{"several at once", func(p *program) { p.clients = 2 }, ""},
		{"a stream that it only reads", func(p *program) { p.asks = false }, ""},
		{"the server's side", func(p *program) { p.server = true }, ""},
		{"a server of packets", func(p *program) { p.read = "internal/poll.(*FD).ReadFromInet4" }, ""},
		{"a caller that joins its workers", func(p *program) { p.joins = true }, ""},
	})
}

func TestSerialWaitsOverHTTP(t *testing.T) {
	type program struct {
		requests, calls int
		root            string
		header, body    time.Duration
		chunks          int
	}
	play := func(p program, tr *tracetest.Trace) {
		g := tr.Go(mainG, p.root, "main.main:10")
		tr.Block(mainG, "forever", "main.main:11")
		wait := func(d time.Duration, reason, inside, line string) {
			tr.Block(g, reason, inside, line, p.root)
			tr.Pass(d)
			tr.Wake(g, nobody)
		}
		for range p.requests {
			if p.root != "main.crawl:20" {
				tr.Syscall(g, "net/http.(*connReader).Read", p.root)
			}
			for range p.calls {
				wait(p.header, "select", "net/http.(*Transport).roundTrip", "main.fetch:30")
				for range p.chunks {
					wait(p.body, "network", "net/http.(*bodyEOFSignal).Read", "main.fetch:31")
				}
			}
		}
	}
	const serve = "net/http.(*conn).serve"
	replay(t, program{requests: 1, calls: 10, root: "main.crawl:20", header: 10 * ms}, play, []scenario[program]{
		{"slow headers", nil, "serial-waits:30?|The source would show"},
		{"slow bodies", func(p *program) { p.chunks, p.body = 3, 10*ms }, "serial-waits:31?|10 replies in turn, 30 ms each"},
		{"one long body", func(p *program) { p.calls, p.chunks, p.body = 1, 100, 10*ms }, ""},
		{"a handler with a loop of calls", func(p *program) { p.root, p.requests = serve, 3 }, "serial-waits:30?|HTTP handlers wait"},
		{"a handler with a few", func(p *program) { p.root, p.requests, p.calls = serve, 30, 9 }, ""},
	})
}

func TestSerialWaitsForGoroutines(t *testing.T) {
	type program struct {
		together      int
		service, asks bool
	}
	play := func(p program, tr *tracetest.Trace) {
		service := tr.Go(mainG, "main.service:40", "main.main:5")
		for range 10 {
			parent := mainG
			if p.service {
				parent = service
				tr.Block(service, "chan receive", "runtime.chanrecv1", "main.service:41")
				if tr.Run(mainG, 0); p.asks {
					tr.Wake(service, mainG, "runtime.chansend1", "main.main:11")
				} else {
					tr.Wake(service, nobody)
				}
			}
			var calls []trace.GoID
			for range p.together {
				calls = append(calls, tr.Go(parent, "main.call:20", "main.begin:10"))
				tr.Block(calls[len(calls)-1], "sleep", "time.Sleep", "main.call:21")
			}
			tr.Block(mainG, "chan receive", "runtime.chanrecv1", "main.main:12")
			tr.Pass(10 * ms)
			for i, g := range calls {
				if tr.Wake(g, nobody); i == p.together-1 {
					tr.Wake(mainG, g, "runtime.chansend1", "main.call:22")
				}
				tr.End(g)
			}
		}
	}
	replay(t, program{together: 1}, play, []scenario[program]{
		{"one started for each call", nil, "serial-waits:12?"},
		{"rounds of several", func(p *program) { p.together = 5 }, ""},
		{"by a service that was asked", func(p *program) { p.service, p.asks = true, true }, "serial-waits:12?"},
		{"by a source of events", func(p *program) { p.service = true }, ""},
	})
}

func TestContention(t *testing.T) {
	type program struct {
		rounds       int
		held, beside time.Duration
		stall        time.Duration
		spinning     bool
		file         string
	}
	play := func(p program, tr *tracetest.Trace) {
		tr.File = p.file
		pair := start(tr, 2)
		if !p.spinning { // or else main stands for what keeps the other proc in use
			tr.Block(mainG, "sync", "sync.(*WaitGroup).Wait", "main.main:11")
		}
		for i := range p.rounds {
			holder, waiter := pair[i%2], pair[1-i%2]
			tr.Run(holder, 0)
			tr.Run(waiter, p.beside)
			// The two take the lock at different lines.
			tr.Block(waiter, "sync", "sync.(*Mutex).Lock", []string{"main.get:30", "main.set:40"}[i%2])
			tr.Pass(p.held + p.stall + time.Duration(i%2))
			p.stall = 0
			tr.Wake(waiter, holder, "sync.(*Mutex).Unlock", []string{"main.set:42", "main.get:32"}[i%2])
		}
	}
	sharded := withSource(t, 29, "s := &shards[0]\ns.Lock()\n\ns.Unlock()")
	replay(t, program{rounds: 100, held: ms, file: "/app/main.go"}, play, []scenario[program]{
		{"one finding for one lock", nil, "contention:30|main.go:40"},
		{"a third of their time", func(p *program) { p.beside = ms / 2 }, "contention:30|33% of their working time"},
		{"a fifth of their time", func(p *program) { p.beside = 3 * ms / 2 }, ""},
		{"a few times", func(p *program) { p.rounds = 18 }, ""},
		{"one long start-up", func(p *program) { p.stall, p.held = time.Second, us }, ""},
		{"no proc is idle", func(p *program) { p.spinning = true }, "contention:30"},
		{"short waits, all the time", func(p *program) { p.rounds, p.spinning, p.held, p.beside = 1000, true, us, 11*us }, "contention:30|run for only 23 µs"},
		{"short waits, less often", func(p *program) { p.rounds, p.spinning, p.held, p.beside = 1000, true, us, 13*us }, ""},
		{"shards that keep the procs busy", func(p *program) { p.spinning, p.file = true, sharded }, ""},
		{"shards that do not", func(p *program) { p.file = sharded }, "contention:30"},
	})
}

func TestContentionBehindAnOwner(t *testing.T) {
	play := func(waiters int, tr *tracetest.Trace) {
		owner, all := tr.Go(mainG, "main.write:30", "main.main:5"), start(tr, waiters)
		tr.Block(mainG, "forever", "main.main:11")
		for range 50 {
			for _, g := range all {
				tr.Block(g, "sync", "sync.(*Mutex).Lock", "main.worker:21")
			}
			tr.Run(owner, ms)
			for _, g := range all {
				tr.Wake(g, owner, "sync.(*Mutex).Unlock", "main.write:32")
			}
		}
	}
	replay(t, 1, play, []scenario[int]{
		{"its flusher", nil, ""},
		{"many readers", func(waiters *int) { *waiters = 8 }, "contention:32|main.go:21"},
	})
}

// The readers wake each other too, and each has waited as long as the first.
func TestContentionNamesTheHolder(t *testing.T) {
	play := func(chain bool, tr *tracetest.Trace) {
		writer, readers := tr.Go(mainG, "main.refresh:30", "main.main:5"), start(tr, 8)
		tr.Block(mainG, "forever", "main.main:11")
		for range 10 {
			tr.Block(writer, "sleep", "time.Sleep", "main.refresh:31")
			for i, g := range readers {
				tr.Block(g, "sync", "sync.(*Mutex).Lock", []string{"main.get:40", "main.list:50"}[i/4])
			}
			tr.Pass(10 * ms)
			tr.Wake(writer, nobody)
			waker, at := writer, "main.refresh:32"
			for i, g := range readers {
				tr.Run(waker, us)
				if tr.Wake(g, waker, "sync.(*Mutex).Unlock", at); chain {
					waker, at = g, []string{"main.get:41", "main.list:51"}[i/4]
				}
			}
		}
	}
	replay(t, false, play, []scenario[bool]{
		{"all at once", nil, "contention:32|the holder sleeps at main.go:31"},
		{"one after another", func(chain *bool) { *chain = true }, "contention:32|hold it for 100%"},
	})
}

func TestSmallPool(t *testing.T) {
	type program struct {
		callers, slots int
		wait, release  []string
		reason         string
	}
	play := func(p program, tr *tracetest.Trace) {
		all := start(tr, p.callers)
		tr.Block(mainG, "forever", "main.main:11")
		holders, queue := slices.Clone(all[:p.slots]), all[p.slots:]
		for _, g := range queue {
			tr.Block(g, p.reason, p.wait...)
		}
		for range 50 {
			for _, g := range holders {
				tr.Block(g, "sleep", "time.Sleep", "main.worker:22")
			}
			tr.Pass(ms)
			for i, g := range holders {
				tr.Wake(g, nobody)
				tr.Run(g, 0)
				tr.Wake(queue[0], g, p.release...)
				tr.Block(g, p.reason, p.wait...)
				holders[i], queue = queue[0], append(queue[1:], g)
			}
		}
	}
	channel := func(callers, slots int) func(*program) {
		return func(p *program) {
			*p = program{callers, slots, []string{"runtime.chansend1", "main.worker:21"}, []string{"runtime.chanrecv1", "main.worker:23"}, "chan send"}
		}
	}
	replay(t, program{
		callers: 64, slots: 2, reason: "select",
		wait:    []string{"runtime.selectgo", "database/sql.(*DB).conn", "database/sql.(*DB).Exec", "main.worker:21"},
		release: []string{"runtime.chansend1", "database/sql.(*DB).putConn", "database/sql.(*DB).Exec", "main.worker:21"},
	}, play, []scenario[program]{
		{"64 on 2 connections", nil, "exhausted:21|about 2 connections"},
		{"a short queue", func(p *program) { p.callers = 7 }, ""},
		{"a pool sized on purpose", func(p *program) { p.callers, p.slots = 200, 25 }, "exhausted:21?"},
		{"a small semaphore", channel(64, 4), "exhausted:21|about 4 slots"},
		{"a larger one", channel(64, 8), "exhausted:21?"},
		{"a bound on a crowd", channel(200, 16), ""},
	})
}

func TestContentionInProfiles(t *testing.T) {
	sample := func(top string, line, n int, each time.Duration) activity.Sample {
		frames := []stack.Place{{Function: top, File: "/goroot/src/sync/mutex.go"}, {Function: fmt.Sprint("main.f", line), File: "/app/main.go", Line: line}}
		return activity.Sample{Stack: stack.NewSummarizer().Sum(frames), Tally: activity.Tally{Count: n, Time: time.Duration(n) * each}}
	}
	const lock, unlock = "sync.(*Mutex).Lock", "sync.(*Mutex).Unlock"
	slow, quick, waiter := sample(unlock, 10, 100, 40*ms), sample(unlock, 20, 5000, 40*us), sample(lock, 30, 100, 40*ms)
	for name, test := range map[string]struct {
		window  time.Duration
		samples []activity.Sample
		want    string
	}{
		"the slow holder":             {0, []activity.Sample{quick, slow, waiter}, "10"},
		"only those that wait":        {0, []activity.Sample{waiter}, "30"},
		"short waits, in no set time": {0, []activity.Sample{quick}, "20?"},
		"short waits, in a tenth":     {100 * ms, []activity.Sample{quick}, "20"},
		"little, in a minute":         {time.Minute, []activity.Sample{slow}, ""},
		"a few":                       {0, []activity.Sample{sample(unlock, 10, 5, time.Second)}, ""},
		"the runtime's lock":          {0, []activity.Sample{sample("runtime.unlock", 10, 100, time.Second)}, ""},
	} {
		result, got := check.Run(&check.Evidence{Profiles: []*activity.Profile{{Samples: test.samples, Duration: test.window}}}, check.MinCost), ""
		for _, f := range slices.Concat(result.Findings, result.Suspects) {
			got += fmt.Sprint(f.Line) + map[bool]string{true: "?"}[f.Suspect()]
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
