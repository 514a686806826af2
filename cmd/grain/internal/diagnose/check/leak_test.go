package check_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose/check"
	"github.com/grain/grain/cmd/grain/internal/diagnose/tracetest"
)

// Without source, only their coming and staying tells of goroutines that leak.
func TestGoroutinesThatPileUp(t *testing.T) {
	type program struct {
		n           int
		gap, rest   time.Duration
		reason, at  string
		resumeAfter time.Duration // one does
		reader      string        // the go statement of a connection's reader, beside each
	}
	for _, s := range []scenario[program]{
		{"senders", func(*program) {}, "leak:21"},
		{"receivers", func(p *program) { p.reason = "chan receive" }, "leak:21?"},
		{"in a select", func(p *program) { p.reason = "select" }, "leak:21?"},
		{"one reply came late", func(p *program) { p.resumeAfter = time.Second }, "leak:21"},
		{"beside other connections", func(p *program) { p.reason, p.reader = "select", "main.listen:40" }, "leak:21?"},
		{"a writer for each connection", func(p *program) { p.reason, p.reader = "select", "main.main:11" }, ""},
		{"too few", func(p *program) { p.n, p.reason = 19, "select" }, ""},
		{"idle workers", func(p *program) { p.n, p.gap, p.rest, p.reason = 500, us, time.Second, "chan receive" }, ""},
		{"workers that take a while to start", func(p *program) { p.n, p.gap, p.rest, p.reason = 10_000, 20*us, time.Minute, "chan receive" }, ""},
		{"in a pool", func(p *program) {
			p.reason, p.at = "chan receive", "github.com/panjf2000/ants.run /mod/ants/worker.go:1"
		}, ""},
		{"on a connection in memory", func(p *program) { p.reason, p.at = "select", "main.(*pipeConn).Read:21" }, ""},
		{"kept-alive connections", func(p *program) { p.reason, p.at = "select", "net/http.(*persistConn).writeLoop" }, ""},
		{"asleep", func(p *program) { p.reason = "sleep" }, ""},
	} {
		t.Run(s.name, func(t *testing.T) {
			p, tr := program{n: 30, gap: 10 * ms, rest: ms, reason: "chan send", at: "main.worker:21"}, tracetest.New(2)
			if s.change(&p); p.resumeAfter > 0 {
				g := start(tr, 1)[0]
				tr.Block(g, p.reason, p.at)
				tr.Pass(p.resumeAfter)
				tr.Wake(g, mainG, "runtime.chanrecv1", "main.main:12")
				tr.End(g)
			}
			for range p.n {
				tr.Pass(p.gap)
				tr.Block(start(tr, 1)[0], p.reason, p.at)
				if p.reader != "" {
					tr.Block(tr.Go(mainG, "main.read:30", p.reader), "network", "net.(*netFD).Read", "main.read:30")
				}
			}
			tr.Pass(p.rest)
			result := check.Run(&check.Evidence{Activity: tr.Finish()}, check.MinCost)
			var got []string
			for _, f := range result.Findings {
				got = append(got, fmt.Sprintf("%s:%d", f.Kind, f.Line))
			}
			for _, f := range result.Suspects {
				got = append(got, fmt.Sprintf("%s:%d?", f.Kind, f.Line))
			}
			if strings.Join(got, " ") != s.want {
				t.Errorf("got %v, want [%s]: %+v", got, s.want, result)
			}
		})
	}
}
