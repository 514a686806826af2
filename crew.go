package grain

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
)

// A crew is the workers of one call or pool. It starts them, keeps them within
// the limit and waits for them; its feed says what they do.
//
// A worker runs one task at a time, so bounding workers bounds tasks. A worker
// with nothing to do exits, which is cheaper than parking it and leaves nothing
// to shut down.
//
// One rule keeps work from being stranded behind a blocked task: while work
// waits and the limit has room, some worker is searching, that is, on its way
// to the work and not inside a task. Whoever could break the rule calls staff
// afterwards: a producer that adds work, a searcher that finds some, a worker
// that leaves, a limit that grows. Each writes its own change before it reads
// the others', so of two that race at least one sees both.
type crew struct {
	// Read for every task, and seldom written.
	ctx         context.Context // the tasks'
	feed        feed
	gate        *gate        // nil without Rate and Within
	cancellable bool         // ctx can end without halt being called
	cancelEach  bool         // each worker has a context of its own to cancel
	room        atomic.Int64 // limit minus active, or -1 once halted; written under mu
	searching   atomic.Int64
	draining    atomic.Bool // what waits is to be reported instead of run
	governor    governor

	// Guarded by mu. They change only as workers come and go, and are long
	// enough to keep mu off the cache lines of the fields above.
	workers                  []*worker // all there have been, with their counts
	spare                    []*worker // those that have left, for reuse
	firstWorkers, firstSpare [fewWorkers]*worker
	allLeft                  sync.Cond
	active                   int
	halted                   bool
	volunteers               atomic.Int32 // yet to arrive; read without mu too

	mu sync.Mutex
}

// fewWorkers is how many a call has room for without allocating lists of them.
const fewWorkers = 2

// A feed is the work of one form. All but work are called with the crew's mutex held.
type feed interface {
	// work runs tasks until there are none, w must leave, or one crashes.
	work(w *worker)
	// backlog is 0 if no task waits for a worker, and otherwise about how many do.
	backlog() int
	// progress gives everything of a load that the feed knows.
	progress() load
	// limitChanged wakes producers that may have room now.
	limitChanged()
}

func (c *crew) init(ctx context.Context, f feed, cfg *config) {
	c.ctx, c.feed, c.gate = ctx, f, newGate(cfg)
	c.allLeft.L = &c.mu
	c.workers, c.spare = c.firstWorkers[:0], c.firstSpare[:0]
	workers, fixed := cfg.workers, cfg.fixed
	if cfg.within != nil {
		fixed = true
		if workers == 0 {
			workers = math.MaxInt
		}
	}
	c.governor.init(&c.mu, c, workers, fixed)
	c.updateRoom()
}

// sizedBy returns the governor that decides how many tasks run.
func (c *crew) sizedBy() *governor {
	if l := c.within(); l != nil {
		return &l.governor
	}
	return &c.governor
}

func (c *crew) within() *Limiter {
	if c.gate == nil {
		return nil
	}
	return c.gate.within
}

// limit is the most tasks that could run now.
func (c *crew) limit() int {
	return min(c.governor.current(), c.sizedBy().current())
}

func (c *crew) updateRoom() {
	switch {
	case c.halted:
		c.room.Store(-1)
	case c.draining.Load():
		// One worker more than the limit reports the queue while the others are stuck in tasks.
		c.room.Store(int64(min(c.limit(), math.MaxInt-1) + 1 - c.active))
	default:
		c.room.Store(int64(c.governor.current() - c.active))
	}
}

// halt stops new tasks for good.
func (c *crew) halt() {
	c.halted = true
	c.updateRoom()
}

// mustLeave is checked before every task.
func (c *crew) mustLeave() bool {
	return c.room.Load() < 0 || c.cancellable && c.ctx.Err() != nil
}

// understaffed reports, without the mutex, whether staff might do anything.
func (c *crew) understaffed() bool {
	return c.room.Load() > 0 || c.governor.asleep.Load()
}

// needsSearcher is understaffed for a producer that has just added one task.
func (c *crew) needsSearcher() bool {
	return c.searching.Load() == 0 && c.understaffed()
}

// staff starts workers for the backlog or, at the limit, wakes the governor.
// It starts two at most, as each of them will do the same: that fills many
// cores quickly, and starts few workers for work that is soon gone.
func (c *crew) staff() {
	if c.halted || c.cancellable && c.ctx.Err() != nil {
		return
	}
	wanted := min(c.feed.backlog(), max(2, c.governor.procs/2))
	if c.gate != nil {
		wanted = min(wanted, 1)
	}
	if wanted > 0 && c.room.Load() <= 0 && c.volunteers.Load() == 0 {
		c.governor.wake()
	}
	for started := 0; started < 2 && c.room.Load() > 0 && int(c.searching.Load()) < wanted; started++ {
		c.enlist().start()
	}
}

// heldBack notes that a producer has to wait because of the limit, and sees to
// it that the feed hears if that grows.
func (c *crew) heldBack() {
	if c.halted {
		return
	}
	c.governor.wake()
	if c.within() != nil {
		c.within().follow(c)
	}
}

func (c *crew) lockAndStaff() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.staff()
}

// enlist counts one more worker as active and searching. The caller runs it.
func (c *crew) enlist() *worker {
	w := popLast(&c.spare)
	if w == nil {
		w = newWorker(c, len(c.workers))
		c.workers = append(c.workers, w)
	} else {
		w.leases.Store(nil)
	}
	w.search()
	c.active++
	c.updateRoom()
	return w
}

func (c *crew) dismiss(w *worker) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w.stopSearching()
	c.spare = append(c.spare, w)
	c.active--
	c.updateRoom()
	c.staff()
	if c.active == 0 {
		c.allLeft.Broadcast()
	}
}

// waitForWorkers returns, with the mutex held again, when all workers have left.
func (c *crew) waitForWorkers() {
	for c.active > 0 {
		c.allLeft.Wait()
	}
	c.governor.sleep()
	if c.within() != nil {
		c.within().unfollow(c)
	}
}

// tally adds up the workers' counts.
func (c *crew) tally() (s Stats) {
	for _, w := range c.workers {
		s.Succeeded += w.succeeded.Load()
		s.Failed += w.failed.Load()
	}
	return s
}

func (c *crew) load() load {
	l := c.feed.progress()
	l.Limit = c.limit()
	l.paced = c.gate != nil && c.gate.pacing.Load()
	if c.within() != nil {
		// A task gives up its slot a moment before it is counted as finished.
		l.Running = min(l.Running, l.Limit)
	}
	return l
}

func (c *crew) stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.load().Stats
}

func (c *crew) resized() {
	c.updateRoom()
	c.feed.limitChanged()
	c.staff()
}
