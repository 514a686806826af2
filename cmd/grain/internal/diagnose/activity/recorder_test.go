package activity_test

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/exp/trace"

	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
	"github.com/grain/grain/cmd/grain/internal/diagnose/tracetest"
)

const (
	mainG  = tracetest.Main
	nobody = tracetest.Nobody
	ms     = time.Millisecond

	errgroupGo = "golang.org/x/sync/errgroup.(*Group).Go /mod/golang.org/x/sync@v0.1.0/errgroup/errgroup.go:78"
	pondFile   = " /mod/github.com/alitto/pond/v2@v2.1.0/pool.go:"
	library    = "example.com/lib.Start /mod/example.com/lib@v1.0.0/lib.go:7"
)

// sites lists them as "FILE:LINE started/old/peak".
func sites(a *activity.Activity) (all []string) {
	for _, s := range a.Sites {
		all = append(all, fmt.Sprintf("%s %d/%d/%d", s.Place, s.Started, s.Old, s.Peak))
	}
	slices.Sort(all)
	return all
}

func TestAPlaceIsTheUsersInnermostLine(t *testing.T) {
	for want, stacks := range map[string][][]string{
		"main.go:5": {
			{"main.f:5", "main.main:9"},
			{"sync.(*WaitGroup).Go", "main.f:5", "main.main:9"},
			{errgroupGo, "main.f:5"},
			{"sync.(*WaitGroup).Go", "main.f.(*WaitGroup).Go.func1 /goroot/src/sync/waitgroup.go:3", "main.f:5"},
			{"github.com/grain/grain/internal/sched.Start /anywhere/internal/sched/s.go:1", "github.com/grain/grain.For[...] /anywhere/loop.go:1", "main.f:5"},
			{"golang.org/x/sync/errgroup.(*Group).Go /app/vendor/golang.org/x/sync/errgroup/errgroup.go:78", "main.f:5"},
			{library, "main.f:5"},
			// Under -trimpath, in a module whose name has no dot.
			{"sync.(*WaitGroup).Go sync/waitgroup.go:1", "app/store.F app/store/main.go:5"},
			{"sync.(*WaitGroup).Go", "main.f /goroot/src/cmd/gofmt/main.go:5"},
			{"sync.(*WaitGroup).Go", "log.F /home/me/src/log/main.go:5"},
			{"github.com/grain/grain/examples/dupes.F /grain/examples/dupes/main.go:5"},
			{"example.com/me/workerpool.F /home/me/workerpool/main.go:5", "main.main:9"},
		},
		"serve_test.go:5": {{"net/http.(*Server).Serve", "net/http_test.TestServe /goroot/src/net/http/serve_test.go:5"}},
		"lib.go:7": {
			{errgroupGo, library},
			{"example.com/gopool.Go /mod/example.com/gopool@v1.0.0/pool.go:1", library},
		},
	} {
		for _, stack := range stacks {
			tr := tracetest.New(2)
			tr.Go(mainG, "main.worker:20", stack...)
			if a := tr.Finish(); !slices.Equal(sites(a), []string{want + " 1/0/1"}) {
				t.Errorf("%q is placed at %v, want %s", stack, sites(a), want)
			}
		}
	}
}

func TestWhoseGoroutineItIs(t *testing.T) {
	for name, test := range map[string]struct {
		play func(*tracetest.Trace)
		want []string
	}{
		"a pool's belongs to the line that gave it work": {func(tr *tracetest.Trace) {
			const dispatch = "github.com/alitto/pond/v2.dispatch" + pondFile + "2"
			dispatcher := tr.Go(mainG, dispatch, "github.com/alitto/pond/v2.New"+pondFile+"1", "main.main:5")
			tr.Block(dispatcher, "chan receive", "runtime.chanrecv1", dispatch)
			tr.Wake(dispatcher, mainG, "runtime.chansend1", "github.com/alitto/pond/v2.Submit"+pondFile+"3", "main.main:6")
			tr.Go(dispatcher, "github.com/alitto/pond/v2.work"+pondFile+"4", dispatch)
		}, []string{"main.go:5 1/0/1", "main.go:6 1/0/1"}},

		"the standard library's go with the one that starts them": {func(tr *tracetest.Trace) {
			conn := tr.Go(mainG, "net/http.(*conn).serve", "net/http.(*Server).Serve", "main.main:5")
			tr.End(tr.Go(conn, "net/http.(*connReader).backgroundRead", "net/http.(*conn).serve"))
		}, []string{"main.go:5 2/0/2"}},

		"a line is one site, whatever it was inlined into": {func(tr *tracetest.Trace) {
			tr.Go(mainG, "main.worker:20", "main.a.spawn.func1:5")
			tr.Go(mainG, "main.worker:20", "main.b.spawn.func2:5")
		}, []string{"main.go:5 2/0/2"}},

		"a timer's is known by its function": {func(tr *tracetest.Trace) {
			tr.Go(nobody, "main.expire:30")
		}, []string{"main.go:30 1/0/1"}},

		"a test does not count among those that it starts": {func(tr *tracetest.Trace) {
			test := tr.Go(mainG, "testing.tRunner", "testing.(*T).Run", "main.TestMain:5")
			tr.Go(test, "main.worker:20", errgroupGo, "main.TestX:30", "testing.tRunner")
			tr.Block(test, "chan send", errgroupGo, "main.TestX:30", "testing.tRunner")
		}, []string{"main.go:30 1/0/1"}},

		"old ones are grouped by their function": {func(tr *tracetest.Trace) {
			tr.Old(trace.GoWaiting, "runtime.gopark", "runtime.chanrecv1", "main.worker:21")
			tr.Old(trace.GoWaiting, "runtime.gopark", "time.Sleep", "main.nap:40", "main.worker:22")
			late := tr.Old(trace.GoWaiting)
			tr.Wake(late, nobody)
			tr.Block(late, "sleep", "time.Sleep", "main.worker:23")
		}, []string{"main.go:21 0/3/3"}},

		"the runtime's and the tracer's are nobody's": {func(tr *tracetest.Trace) {
			tr.Go(mainG, "runtime.gcBgMarkWorker", "runtime.gcStart", "runtime.mallocgc", "main.main:5")
			tr.Go(mainG, "runtime/trace.(*traceMultiplexer).startLocked.func1", "runtime/trace.Start", "main.main:6")
			tr.Go(nobody, "main.grainStartTrace.func1 /app/"+stack.TracerFile+".go:9")
			tr.Old(trace.GoWaiting, "runtime.gopark", "main.finalize:7", "runtime.runFinalizers")
			tr.Old(trace.GoWaiting, "runtime.selectgo", "net/http/pprof.Trace", "main.logged:8", "net/http.(*conn).serve")
		}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			tr := tracetest.New(2)
			test.play(tr)
			if got := sites(tr.Finish()); !slices.Equal(got, test.want) {
				t.Errorf("got %v, want %v", got, test.want)
			}
		})
	}
}

func TestShortName(t *testing.T) {
	for function, want := range map[string]string{
		"github.com/nats-io/nats%2ego.(*Conn).flusher": "nats.go.(*Conn).flusher",
		"github.com/alitto/pond/v2.New":                "pond.New",
		"gopkg.in/yaml%2ev3.Marshal":                   "yaml.Marshal",
	} {
		if got := stack.ShortName(function); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTimesAddUp(t *testing.T) {
	tr := tracetest.New(2)
	g := tr.Go(mainG, "main.worker:20", "main.main:5")
	tr.Pass(1 * ms)
	tr.Run(g, 2*ms)
	tr.Block(g, "sync", "sync.(*Mutex).Lock", "main.worker:21")
	tr.Pass(4 * ms)
	tr.Wake(g, mainG, "sync.(*Mutex).Unlock", "main.main:6")
	tr.Block(g, "chan send", "runtime.chansend1", "main.worker:22")
	tr.Pass(8 * ms)
	tr.Old(trace.GoWaiting, "runtime.gopark", "runtime.selectgo", "main.idle:30") // told of last, but there all along
	a := tr.Finish()

	times := func(line int) activity.Times {
		return a.Sites[slices.IndexFunc(a.Sites, func(s *activity.Site) bool { return s.Line == line })].Times
	}
	want := activity.Times{Running: 2 * ms, Runnable: 1 * ms}
	want.Blocked[stack.Lock], want.Blocked[stack.Send] = 4*ms, 8*ms
	if got := times(5); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := times(30).Blocked[stack.Select]; got != 15*ms {
		t.Errorf("the old goroutine was blocked for %v, want 15ms", got)
	}
	var length, busy time.Duration
	for _, m := range a.Timeline {
		length, busy = length+m.Length, busy+m.Busy
		if m.Alive != 3 {
			t.Errorf("%d alive at %v, want 3", m.Alive, m.Start)
		}
	}
	if a.Duration != 15*ms || length != 15*ms || a.Busy != 17*ms || busy != 17*ms || len(a.Timeline) > 64 {
		t.Errorf("%v with %v busy, and a timeline of %d steps, %v and %v; want 15ms and 17ms", a.Duration, a.Busy, len(a.Timeline), length, busy)
	}
}

func TestMemoryDoesNotGrowWithTheTrace(t *testing.T) {
	tr := tracetest.New(2)
	g := tr.Go(mainG, "main.worker:20", "main.main:5")
	heapAfter := func(goroutines int) int64 {
		for range goroutines { // each starts the next, and so knows of the one before
			tr.Block(g, "chan receive", "runtime.chanrecv1", "main.worker:21")
			tr.Pass(ms)
			tr.Wake(g, mainG, "runtime.chansend1", "main.main:6")
			tr.Run(g, ms)
			next := tr.Go(g, "main.worker:20", "main.worker:22")
			tr.End(g)
			g = next
		}
		tr.Generation()
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heapAfter(5000)
	if grown := heapAfter(5000) - before; grown > 100_000 {
		t.Errorf("5,000 more goroutines that have ended take %d bytes", grown)
	}
	runtime.KeepAlive(tr)
}

func TestWhatTheRuntimeBlocksOn(t *testing.T) {
	const poll = "internal/poll.(*pollDesc).wait"
	for _, test := range []struct {
		want   stack.Op
		reason string
		frames []string
	}{
		{stack.Network, "network", []string{poll, "internal/poll.spliceDrain", "internal/poll.Splice", "net.spliceFrom"}},
		{stack.Network, "network", []string{poll, "internal/poll.SendFile", "net.sendFile"}},
		{stack.Network, "network", []string{poll, "internal/poll.(*FD).RawRead", "net.(*rawConn).Read"}},
		{stack.File, "network", []string{poll, "internal/poll.(*FD).Read", "os.(*File).Read"}},
		{stack.Lock, "sync", []string{"internal/sync.(*HashTrieMap[...]).Swap", "sync.(*Map).Store"}},
	} {
		tr := tracetest.New(2)
		g := tr.Go(mainG, "main.worker:20", "main.main:5")
		tr.Block(g, test.reason, append(test.frames, "main.worker:21")...)
		tr.Pass(ms)
		if blocked := tr.Finish().Sites[0].Blocked; blocked[test.want] != ms {
			t.Errorf("%v is not blocked on %v: %v", test.frames, test.want, blocked)
		}
	}
}

func TestACoreInCIsInUse(t *testing.T) {
	for function, want := range map[string]time.Duration{
		"main._Cfunc_compute _cgo_gotypes.go:1":     2 * ms,
		"net._C2func_getaddrinfo _cgo_gotypes.go:1": ms,
		"syscall.read": ms,
	} {
		tr := tracetest.New(4)
		g := tr.Go(mainG, "main.worker:20", "main.main:5")
		tr.Call(g, function, "main.worker:21")
		tr.Proc(0, trace.ProcRunning, trace.ProcIdle) // the runtime takes the proc back
		tr.Pass(ms)
		if busy := tr.Finish().Busy; busy != want {
			t.Errorf("%s: busy for %v, want %v", function, busy, want)
		}
	}
}

func TestProcsOfATraceThatDoesNotStateThem(t *testing.T) {
	tr := tracetest.New(0)
	tr.Proc(3, trace.ProcIdle, trace.ProcRunning)
	tr.Proc(1, trace.ProcIdle, trace.ProcRunning)
	tr.Pass(ms)
	if a := tr.Finish(); a.Procs != 4 || !a.ProcsGuessed || a.Busy != ms {
		t.Errorf("%d procs (guessed: %t), busy for %v", a.Procs, a.ProcsGuessed, a.Busy)
	}
}

func TestAStackThatIsCutDoesNotPlaceAGoroutine(t *testing.T) {
	tr := tracetest.New(2)
	g := tr.Old(trace.GoRunning)
	tr.Syscall(g, slices.Repeat([]string{"main.walk:40"}, 128)...)
	tr.Block(g, "sleep", "time.Sleep", "main.worker:23")
	if got := sites(tr.Finish()); !slices.Equal(got, []string{"main.go:23 0/1/1"}) {
		t.Errorf("got %v", got)
	}
}
