package sched

import (
	"slices"
	"sync/atomic"

	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/queue"
)

// A Worker is one goroutine of a group. Only that goroutine writes to it for
// each task, so counting costs no shared write. Its methods need no lock unless they say so.
type Worker struct {
	group *Group
	frame *Frame
	next  *Worker // among those that have left; guarded by the scheduler's mutex
	id    int32

	caller    bool // of a loop
	searching bool
	gated     bool // it holds its Runner's gate, and stays a searcher until it has let go
	retiring  bool // the processors have workers enough without it
	meter     meter

	succeeded, failed atomic.Uint64
	settled           uint64 // of those, by Settle; guarded by the scheduler's mutex
}

// A framedWorker is any but a loop's caller, which brings its Frame.
type framedWorker struct {
	Worker
	own Frame
}

// NewPadded allocates a part of the worker with the given ID. Only workers that
// can all run at once get cache lines of their own: the others mostly wait, and
// a call that starts many is better served by small ones.
func NewPadded[T any](g *Group, id int) *T {
	if id >= g.Procs() {
		return new(T)
	}
	return &new(struct {
		part T
		_    notify.Pad
	}).part
}

func (g *Group) newWorker(caller *Frame) *Worker {
	var w *Worker
	if caller != nil {
		w = NewPadded[Worker](g, 0)
		w.frame, w.caller = caller, true
	} else {
		framed := g.allocate()
		w = &framed.Worker
		w.frame, framed.own.site = &framed.own, g.site
	}
	w.group, w.id = g, int32(len(g.workers))
	g.workers = Append(g.workers, w)
	return w
}

// allocate makes the workers past GOMAXPROCS in batches, as those who come at all come in crowds.
func (g *Group) allocate() *framedWorker {
	id := len(g.workers)
	if id < g.Procs() {
		return NewPadded[framedWorker](g, id)
	}
	if len(g.unused) == 0 {
		g.unused = make([]framedWorker, max(min(g.source.Backlog(), int(g.room.Load())+1, max(4*id, firstAhead), keptWorkers), 1))
	}
	w := &g.unused[0]
	g.unused = g.unused[1:]
	return w
}

// Append is append for a list that has an entry for each worker. There are
// mostly a few or dozens, so it takes bigger steps.
func Append[T any](list []*T, entry *T) []*T {
	if len(list) == cap(list) {
		list = slices.Grow(list, max(3*len(list), 4))
	}
	return append(list, entry)
}

// ID is the worker's index in [Group.Workers].
func (w *Worker) ID() int { return int(w.id) }

// Frame is the context of the worker's tasks.
func (w *Worker) Frame() *Frame { return w.frame }

// Work runs the group's tasks on the calling goroutine, and then leaves the group.
func (w *Worker) Work() {
	defer w.Leave()
	w.group.source.Work(w)
}

// Leave ends the goroutine's time as a worker.
func (w *Worker) Leave() {
	g, f, s := w.group, w.frame, w.group.sched
	if !w.caller {
		f.End()
		if last := f.inner.Load(); last != nil {
			last.Unlink(f)
		}
	} else {
		f.leases.Release()
	}
	s.Lock()
	defer s.Unlock()
	if w.meter.done() > 0 && (g.limit.Learning() || !g.HasRoom()) {
		w.report(notify.Now(), false)
	}
	w.stopSearching()
	if w.retiring {
		w.retiring = false
		s.retiring--
	}
	if !w.caller {
		w.next, g.idle = g.idle, w
	}
	if g.active--; g.active > 0 {
		g.site.family.give()
	}
	s.busy--
	s.gate.Left(s.busy)
	g.updateRoom()
	g.source.Changed()
	g.Staff()
	if g.active == 0 {
		g.settled.Broadcast()
		if m := s.monitor; m != nil && (s.busy == 0 || g.heldNode.Listed()) {
			m.poke.Send() // it may have nothing left to watch
		}
	}
}

// MustLeave is checked before every task.
func (w *Worker) MustLeave() bool {
	return w.mustRest() || !w.group.drains && w.frame.Interrupted()
}

func (w *Worker) mustRest() bool { return w.group.room.Load() < 0 || w.retiring }

// Scarce reports whether w's tasks are slow, and the limit allows no other worker.
func (w *Worker) Scarce() bool { return w.meter.stride == 1 && w.group.room.Load() <= 0 }

// Retiring reports whether the worker is to leave although the limit has room.
func (w *Worker) Retiring() bool { return w.retiring }

// Search says that w is between tasks, and looks for the next.
func (w *Worker) Search() {
	if !w.searching {
		w.searching = true
		w.group.searching.Add(1)
	}
}

// KeepSearching has w count as a searcher even when it finds an item, or ends that.
func (w *Worker) KeepSearching(keep bool) { w.gated = keep }

func (w *Worker) stopSearching() {
	if w.searching {
		w.searching = false
		w.group.searching.Add(-1)
	}
}

// Found passes the search on, before w enters a task that may block.
func (w *Worker) Found() {
	if w.searching {
		w.found()
	}
}

func (w *Worker) found() {
	if w.gated {
		return
	}
	w.stopSearching()
	if !w.group.lead.listed.Load() {
		w.group.LockAndStaff()
	}
}

// FoundLocked is Found with the mutex held.
func (w *Worker) FoundLocked() {
	w.stopSearching()
	w.group.Staff()
}

// Finish counts an item that ended with err.
func (w *Worker) Finish(err error) {
	if err == nil {
		w.succeeded.Add(1)
	} else {
		w.failed.Add(1)
	}
}

// Count adds finished items to the worker's counts.
func (w *Worker) Count(succeeded, failed uint64) {
	if succeeded > 0 {
		w.succeeded.Add(succeeded)
	}
	if failed > 0 {
		w.failed.Add(failed)
	}
}

// Finished returns how many items the worker has counted.
func (w *Worker) Finished() uint64 { return w.succeeded.Load() + w.failed.Load() }

const (
	// fullBatch is how many items make a look at a queue's tail worth its cost to the producer.
	fullBatch = 256
	// lingerLooks is how often a worker of tiny tasks looks again at an empty queue.
	lingerLooks = 4
)

// Steady reports whether w may go straight on to an item that its queue's TryClaim gives it.
func (w *Worker) Steady() bool { return !w.mustRest() }

// Claim gives w the slot and ticket of its next item, or nil if w should leave.
func Claim[T any](w *Worker, q *queue.Queue[T], r *queue.Reader[T]) (*T, uint64) {
	// The check comes after the look at the tail, so it is newer than every item that r knows of.
	for !w.mustRest() {
		if slot, ticket := q.Claim(r); slot != nil {
			w.Found()
			return slot, ticket
		}
		if !linger(w, q, r) {
			break
		}
	}
	return nil, 0
}

// linger reads the tail, and reports whether there are items.
//
// A worker on the heels of a fast producer first lets it get ahead, and if the
// queue is empty waits a little, which costs less than a new goroutine. With
// longer tasks it does neither: a yield in a busy process can take many milliseconds.
func linger[T any](w *Worker, q *queue.Queue[T], r *queue.Reader[T]) bool {
	if !w.meter.tiny() || w.group.closing.Load() {
		return q.Refresh(r)
	}
	if r.Batch() < fullBatch {
		w.Search()
		notify.Spin()
	}
	for try := 1; !q.Refresh(r); try++ {
		if try == lingerLooks {
			return false
		}
		w.Search()
		notify.Backoff(try)
	}
	return true
}
