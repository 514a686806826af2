package check_test

import (
	"testing"
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose/tracetest"
)

func TestLeak(t *testing.T) {
	type program struct {
		n           int
		gap, rest   time.Duration
		reason, at  string
		resumeAfter time.Duration // one does
		connections string        // where the reader of each starts
		file        string
	}
	play := func(p program, tr *tracetest.Trace) {
		tr.File = p.file
		if p.resumeAfter > 0 {
			g := start(tr, 1)[0]
			tr.Block(g, p.reason, "main.worker:21")
			tr.Pass(p.resumeAfter)
			tr.Wake(g, mainG, "runtime.chansend1", "main.main:12")
			tr.End(g)
		}
		for range p.n {
			tr.Pass(p.gap)
			tr.Block(start(tr, 1)[0], p.reason, p.at)
			if p.connections != "" {
				tr.Block(tr.Go(mainG, p.connections, "main.main:11"), "network", "net.(*netFD).Read", p.connections)
			}
		}
		tr.Pass(p.rest)
	}
	replay(t, program{n: 20, gap: 10 * ms, rest: ms, reason: "chan receive", at: "main.worker:21", file: "/app/main.go"}, play, []scenario[program]{
		{"receivers", nil, "leak:21|who was to send or close"},
		{"senders", func(p *program) { p.reason = "chan send" }, "leak:21|who was to receive"},
		{"in a select", func(p *program) { p.reason = "select" }, "leak:21|20 goroutines from main.go:10"},
		{"on a nil channel", func(p *program) { p.reason = "forever" }, "leak:21"},
		{"in the standard library", func(p *program) { p.at = "net/http.(*persistConn).readLoop" }, "leak:10|Close or cancel"},
		{"in a pool", func(p *program) { p.at = "github.com/panjf2000/ants.run /mod/ants/worker.go:1" }, ""},
		{"on a connection in memory", func(p *program) { p.at = "main.(*pipeConn).Read:21" }, ""},
		{"asleep", func(p *program) { p.reason = "sleep" }, ""},
		{"too few", func(p *program) { p.n = 19 }, ""},
		{"idle workers", func(p *program) { p.n, p.gap, p.rest = 500, us, time.Second }, ""},
		{"workers in a short run", func(p *program) { p.n, p.gap, p.rest = 500, us, us }, ""},
		{"senders in a short run", func(p *program) { p.n, p.gap, p.rest, p.reason = 500, us, us, "chan send" }, "leak:21"},
		{"others were served at once", func(p *program) { p.resumeAfter = us }, "leak:21"},
		{"others waited as long", func(p *program) { p.resumeAfter = 100 * ms }, ""},
		{"one beside each open connection", func(p *program) { p.connections = "main.read:30" }, ""},
		{"senders beside open connections", func(p *program) { p.connections, p.reason = "main.read:30", "chan send" }, "leak:21"},
		{"kept-alive connections", func(p *program) {
			p.at, p.connections = "net/http.(*persistConn).writeLoop", "net/http.(*persistConn).readLoop"
		}, ""},
		{"unclosed bodies, with the server in the same program", func(p *program) {
			p.at, p.connections = "net/http.(*persistConn).readLoop", "net/http.(*conn).serve"
		}, "leak:10"},
		{"senders in one burst, long ago", func(p *program) { p.n, p.gap, p.rest, p.reason = 500, us, time.Second, "chan send" }, "leak:21"},
		{"senders in one burst, just now", func(p *program) { p.n, p.gap, p.rest, p.reason = 500, us, 90*ms, "chan send" }, ""},
		{"receivers in one phase of a long run", func(p *program) { p.n, p.gap, p.rest = 200, ms, time.Minute }, "leak:21"},
		{"workers so many that they take a while to start", func(p *program) { p.n, p.gap, p.rest = 10_000, 20*us, time.Minute }, ""},
		{"a timer will end them", func(p *program) { p.file = withSource(t, 21, "<-time.After(time.Hour)") }, ""},
	})
}

func TestALeakComesFirst(t *testing.T) {
	play := func(rest time.Duration, tr *tracetest.Trace) {
		for i := range 20_000 {
			g := tr.Go(mainG, "main.tiny:20", "main.main:10")
			tr.Run(g, 500*ns)
			tr.End(g)
			if i%100 == 0 {
				tr.Block(tr.Go(mainG, "main.stuck:30", "main.main:11"), "chan send", "main.stuck:31")
				tr.Pass(rest / 200)
			}
		}
	}
	replay(t, 0, play, []scenario[time.Duration]{
		{"a short run", nil, "leak:31 tiny-goroutines:10"},
		{"a long run", func(rest *time.Duration) { *rest = 150 * ms }, "leak:31 tiny-goroutines:10"},
	})
}
