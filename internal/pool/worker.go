package pool

import (
	"context"

	"github.com/grain/grain/internal/queue"
	"github.com/grain/grain/internal/runner"
	"github.com/grain/grain/internal/sched"
	"github.com/grain/grain/internal/task"
)

// A worker is a pool's side of one goroutine, and the runner.Feed for it.
type worker[T any] struct {
	*Pool[T]
	w        *sched.Worker
	reader   queue.Reader[entry[T]]
	reporter *reporter // nil until an item fails
}

// Work implements sched.Source.
func (p *Pool[T]) Work(w *sched.Worker) {
	if p.runner != nil {
		me := &worker[T]{Pool: p, w: w}
		defer me.leave()
		p.runner.Work(w, me)
		return
	}
	me := worker[T]{Pool: p, w: w}
	defer me.leave()
	for me.runUntilFailure() {
	}
}

func (me *worker[T]) leave() {
	me.queue.Leave(&me.reader)
	me.reporter.leave()
}

// runUntilFailure runs items, and reports whether it stopped for one that failed.
func (me *worker[T]) runUntilFailure() (failed bool) {
	var (
		j   job[T]
		err error
	)
	// Deferred for Goexit. It is outside the guard, which must not catch a panic in failed.
	defer func() {
		if failed = err != nil; failed {
			me.w.RanBadly()
			me.Finish(j, err)
		}
	}()
	task.Guard(me.group.Options().Errors, func() {
		for frame := me.w.Frame(); ; {
			// This is next, for the usual case.
			var slot *entry[T]
			if me.heapIs.Load() == empty && me.w.Steady() {
				slot, j.serial = me.queue.TryClaim(&me.reader)
			}
			if slot != nil {
				if j.item = queue.Take(&slot.item); me.hash != nil {
					j.lane, j.turn = queue.Take(&slot.lane), slot.turn
					if j.lane.turn() != j.turn && me.park(&j) {
						continue
					}
				}
			} else if !me.next(&j) {
				return
			}
			if err = me.fn(frame, j.item); err != nil {
				return
			}
			me.w.Succeeded()
			if j.lane != nil {
				me.advance(j.lane)
			}
			if me.awaited.Load() {
				me.announce(&j)
			}
		}
	}, func(crash error) { err = crash })
	return false
}

// next claims the first item that is free to start.
func (me *worker[T]) next(j *job[T]) bool {
	for {
		if me.heapIs.Load() == ahead && me.pop(j) {
			return true
		}
		slot, ticket := sched.Claim(me.w, &me.queue, &me.reader)
		if slot == nil {
			return me.heapIs.Load() != empty && me.pop(j)
		}
		j.entry, j.serial = *slot, ticket
		*slot = entry[T]{}
		if j.lane == nil || j.lane.turn() == j.turn || !me.park(j) {
			return true
		}
	}
}

func (me *worker[T]) pop(j *job[T]) bool {
	me.group.Lock()
	ok := me.heap.Len() > 0 && !me.w.MustLeave()
	if ok {
		*j = me.heap.Pop()
		me.heapChanged()
	}
	me.group.Unlock()
	if ok {
		me.w.Found()
	}
	return ok
}

func (me *worker[T]) Peek() (priority int, ok bool) {
	if me.hash != nil {
		return 0, me.heapIs.Load() != empty || me.findFreeKey()
	}
	if me.heapIs.Load() != empty {
		me.group.Lock()
		defer me.group.Unlock()
		if me.heap.Len() > 0 && (me.heapIs.Load() == ahead || me.queue.Len() == 0) {
			return int(^me.heap.Lowest()), true
		}
	}
	return 0, me.queue.Len() > 0
}

func (me *worker[T]) Take() (taken runner.Job[job[T]], ok bool) {
	if ok = me.next(&taken.Item); ok {
		if d := taken.Item.details; d != nil {
			taken.Since, taken.Values, taken.Priority = d.since, d.values, d.priority
		}
	}
	return taken, ok
}

func (me *worker[T]) Run(ctx context.Context, j job[T]) error { return me.fn(ctx, j.item) }

// Fail has nothing to stop: the pool lives on.
func (me *worker[T]) Fail(job[T], error, bool) {}

// Finish hands an item that failed to the user. Only then does it count as finished.
func (me *worker[T]) Finish(j job[T], err error) {
	defer func() {
		me.w.Finish(err)
		if j.lane != nil {
			me.advance(j.lane)
		}
		if me.awaited.Load() {
			me.announce(&j)
		}
	}()
	if err != nil {
		me.report(j.item, err)
	}
}

// announce tells those who wait that an item has finished.
func (me *worker[T]) announce(j *job[T]) {
	me.group.Lock()
	defer me.group.Unlock()
	if me.group.Settle(me.w) {
		me.flushes.finished(j.serial)
	}
	if j.lane != nil {
		me.byKey.mayBeFree(j.lane.hash)
	}
	me.admit()
	me.counts.owed = max(me.counts.owed-1, 0)
	me.updateAwaited()
}
