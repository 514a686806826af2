package grain

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// A call is a crew that someone waits for: a loop, Run or Pipe. It gathers
// errors and crashes, and hands them to the caller when all tasks have ended.
type call struct {
	crew
	cfg    *config
	parent context.Context
	cancel context.CancelCauseFunc

	companions sync.WaitGroup // goroutines other than workers
	over       chan struct{}  // closed to end the watcher

	// Guarded by mu.
	failures    []failure
	interrupted bool // the parent ended before the first failure
	crash       crash
	closed      bool // finish has seen the last worker leave
}

type failure struct {
	position uint64
	err      error
}

func (c *call) init(parent context.Context, f feed, cfg *config) {
	ctx, cancel := context.WithCancelCause(parent)
	c.cfg, c.parent, c.cancel = cfg, parent, cancel
	c.cancellable = parent.Done() != nil
	c.crew.init(ctx, f, cfg)
}

// scope returns ctx for code that belongs to the call but is not one of its tasks.
func (c *call) scope(ctx context.Context) context.Context {
	return context.WithValue(ctx, governorKey{}, c.sizedBy())
}

// startWatcher starts the reports of Watch. The feed must be ready for them.
func (c *call) startWatcher() {
	if c.cfg.watch == nil {
		return
	}
	c.over = make(chan struct{})
	c.companions.Add(1)
	go c.accompany(func() {
		ticker := time.NewTicker(c.cfg.watchEvery)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				c.cfg.watch(c.stats())
			case <-c.over:
				return
			}
		}
	})
}

// accompany runs a companion, which the caller has added to c.companions.
func (c *call) accompany(fn func()) {
	defer c.companions.Done()
	guard(fn, c.crashed)
}

// fail records a task's error. Unless the call keeps going, the first one stops it.
func (c *call) fail(position uint64, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.cfg.keepGoing:
		c.interrupted = c.parent.Err() != nil
	case len(c.failures) > 0:
		return
	default:
		c.interrupted = c.parent.Err() != nil
		c.stop(err)
	}
	c.failures = append(c.failures, failure{position, err})
}

// crashed stops the call. Of several crashes the first panic is kept.
func (c *call) crashed(how crash) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.crash == nil || isGoexit(c.crash) {
		c.crash = how
	}
	c.stop(how)
}

// stop starts no more tasks and cancels the running ones. The mutex is held.
func (c *call) stop(cause error) {
	c.halt()
	c.cancel(cause)
}

// finish waits for everything that the call started, and then repeats its
// crash, if any. It is deferred, as the caller's goroutine may be exiting.
func (c *call) finish() {
	c.mu.Lock()
	c.waitForWorkers()
	c.stop(nil)
	c.closed = true
	c.mu.Unlock()
	if c.over != nil {
		close(c.over)
	}
	c.companions.Wait()
	if c.cfg.watch != nil {
		final := c.stats()
		final.Queued, final.Failed = 0, final.Accepted-final.Succeeded
		guard(func() { c.cfg.watch(final) }, c.crashed)
	}
	rethrow(c.crash)
}

// err is the result of a finished call; undone says whether it left any work.
func (c *call) err(undone bool) error {
	if len(c.failures) == 0 && !undone {
		return nil
	}
	var errs []error
	if c.interrupted || undone && (len(c.failures) == 0 || c.cfg.keepGoing) {
		errs = append(errs, contextError(c.parent))
	}
	echoes := len(errs) > 0 && !c.cfg.keepGoing
	slices.SortFunc(c.failures, func(a, b failure) int { return cmp.Compare(a.position, b.position) })
	for _, f := range c.failures {
		if echoes && isEcho(c.parent, f.err) {
			continue
		}
		errs = append(errs, f.err)
	}
	if len(errs) == 1 && !c.cfg.keepGoing {
		return errs[0]
	}
	return errors.Join(errs...)
}
