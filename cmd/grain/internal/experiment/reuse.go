package experiment

import (
	"sync"

	"github.com/grain/grain/cmd/grain/internal/probe"
	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/internal/workload"
)

type scratch [4 << 10 / 8]uint64

// fill is not inlined and keeps its argument on the heap, as a buffer that is
// passed to an io.Writer would be.
var fill = func(buf *scratch, i int) uint64 {
	for w := range buf {
		buf[w] = uint64(i + w)
	}
	return buf[i%len(buf)]
}

func fillNew(i int) uint64 { return fill(new(scratch), i) }

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func fillPooled(i int) uint64 {
	buf := scratches.Get().(*scratch)
	defer scratches.Put(buf)
	return fill(buf, i)
}

const (
	reuseNeither = "Reuse/shape=semaphore/buffer=new"
	reuseObjects = "Reuse/shape=semaphore/buffer=sync.Pool"
	reuseWorkers = "Reuse/shape=pool/buffer=new"
	reuseBoth    = "Reuse/shape=pool/buffer=sync.Pool"
	reuseLocal   = "Reuse/shape=" + forKey + "/buffer=Local"
)

// reuseTasks is the same at every size: in a shorter run, new buffers would
// mostly be new pages.
const reuseTasks = 10_000

type reuseRow struct {
	variant
	task workload.Task
}

func reuse(p Plan) *experiment {
	semaphore, pool := onWaitGroup(behindSemaphore(p.Procs)), onWaitGroup(sharedPool(p.Procs, channelRoom))
	withLocal := func(n int, _ workload.Task) (func(), func() uint64) {
		return forWithLocal(n, func() *scratch { return new(scratch) }, fill)
	}
	rows := []reuseRow{
		{variant{reuseNeither, "semaphore, allocate", semaphore}, fillNew},
		{variant{reuseObjects, "semaphore, sync.Pool", semaphore}, fillPooled},
		{variant{reuseWorkers, "pool of P, allocate", pool}, fillNew},
		{variant{reuseBoth, "pool of P, sync.Pool", pool}, fillPooled},
		{variant{"Reuse/shape=" + forKey + "/buffer=new", forKey + ", allocate", grainFor}, fillNew},
		{variant{reuseLocal, forKey + ", Local", withLocal}, fillPooled},
	}
	e := &experiment{
		name:     "reuse",
		title:    "Reusing goroutines or objects",
		question: "Which saves more: reusing goroutines, or reusing what they allocate?",
		method: []string{"Each task fills a 4 KiB buffer on the heap. It runs on a new goroutine behind a semaphore of P or in a pool of P, and its buffer is new or comes from a sync.Pool. " +
			"Both savings are measured from the case that reuses nothing, so the faster case is the one that saves more. Articles A and C give this advice without figures."},
		show: func(v *view) { showReuse(v, rows) },
	}
	for _, r := range rows {
		e.add(p.timed(r.key, tasks{reuseTasks, r.task, 500}, r.shape))
	}
	e.feature(reuseNeither, reuseLocal)
	e.claim("object-reuse-matters-most", "A", "Reusing objects saves more time than reusing goroutines.",
		timeRatio("a sync.Pool alone is {} as fast as a worker pool alone", reuseWorkers, reuseObjects).Above(1)).reduced = p.unreduced().quick()
	return e
}

func showReuse(v *view, rows []reuseRow) {
	times := report.Series{Name: "time per task"}
	v.table("Filling a 4 KiB buffer", "shape", "time", "against the first", "memory", "allocations")
	for _, r := range rows {
		v.row(r.key, r.label, v.cell(r.key, probe.Time), v.ratioCell(r.key, reuseNeither), v.roundedCell(r.key, probe.Bytes), v.roundedCell(r.key, probe.Allocs))
		times.Points = append(times.Points, v.bar(r.label, r.key, probe.Time))
	}
	v.bars("Time per task", linear("time per task", "ns"), times)
	saved := func(name string) saving { return v.compare(name, reuseNeither).saving(1) }
	v.note(sentence("A task that reuses nothing takes %s. A sync.Pool alone %s, and a worker pool alone %s.", v.figure(reuseNeither, probe.Time), saved(reuseObjects), saved(reuseWorkers)),
		sentence("Using both %s.", saved(reuseBoth)))
	rule := "Allocate new buffers, unless a profile says otherwise."
	if saved(reuseObjects).outcome == better {
		rule = "Use a sync.Pool where this is a large part of a task's time."
	}
	v.asides = append(v.asides, advise("What reusing 4 KiB saves per task", saved(reuseObjects).headline(), rule,
		sentence("A worker pool alone %s.", saved(reuseWorkers)), sentence("grain.For with a Local %s.", saved(reuseLocal))))
}
