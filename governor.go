package grain

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/grain/grain/internal/sizing"
)

const (
	defaultCeiling = 64

	// slackLooks is how many looks in a row must find room under the limit
	// before a governor stops looking.
	slackLooks = 8
)

// A governor owns a limit. While a self-sized limit holds work back, a timer
// shows the sizer what is getting done; at other times nothing runs.
type governor struct {
	limit  atomic.Int64 // written under mu
	asleep atomic.Bool  // self-sized, with no timer set; written under mu
	procs  int

	mu      *sync.Mutex // the subject's; guards the rest
	subject governed
	fixed   bool
	ceiling int
	timer   *time.Timer
	*study  // nil until it is needed, which in a short call is never
}

// A study is what a governor has learned of its subject.
type study struct {
	sizer   sizing.Sizer
	seen    Stats // at the last look
	seenAt  time.Time
	due     time.Time // the next look
	slack   int
	nextCut uint64 // the count of finished tasks from which Overloaded works again
}

// governed is what a governor limits. Its methods are called with the mutex held.
type governed interface {
	load() load
	resized()
}

// load is a snapshot for sizing.
type load struct {
	Stats
	held  int  // tasks that a higher limit would start now
	paced bool // it is Rate, not the limit, that holds work back
}

func (g *governor) init(mu *sync.Mutex, subject governed, workers int, fixed bool) {
	g.mu, g.subject, g.fixed, g.procs = mu, subject, fixed, runtime.GOMAXPROCS(0)
	if !fixed {
		if workers == 0 {
			workers = max(defaultCeiling, g.procs)
		}
		g.ceiling, workers = workers, sizing.FirstLimit(g.procs, workers)
		g.asleep.Store(true)
	}
	g.limit.Store(int64(workers))
}

func (g *governor) beginStudy() {
	if g.study == nil {
		g.study = &study{sizer: sizing.New(g.procs, g.ceiling)}
	}
}

func (g *governor) current() int { return int(g.limit.Load()) }

func (g *governor) set(limit int) {
	if limit != g.current() {
		g.limit.Store(int64(limit))
		g.subject.resized()
	}
}

// fix ends self-sizing.
func (g *governor) fix(limit int) {
	g.fixed = true
	g.sleep()
	g.set(limit)
}

// wake starts the timer. The subject calls it when the limit holds work back.
func (g *governor) wake() {
	if !g.asleep.Load() {
		return
	}
	g.asleep.Store(false)
	g.beginStudy()
	g.sizer = g.sizer.Resume()
	g.seen, g.seenAt, g.slack = g.subject.load().Stats, time.Now(), 0
	var timer *time.Timer
	timer = time.AfterFunc(g.schedule(), func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.timer != timer { // sleep came too late to stop this call
			return
		}
		late := time.Since(g.due)
		g.mu.Unlock()
		busy := coresStayBusy(late)
		g.mu.Lock()
		if g.timer == timer {
			g.look(busy)
		}
	})
	g.timer = timer
}

// schedule returns the wait until the next look.
func (g *governor) schedule() time.Duration {
	interval := g.sizer.Interval()
	g.due = g.seenAt.Add(interval)
	return interval
}

func (g *governor) sleep() {
	if g.timer != nil {
		g.timer.Stop()
		g.timer = nil
	}
	if g.asleep.Load() == g.fixed {
		g.asleep.Store(!g.fixed)
	}
}

func (g *governor) look(coresBusy bool) {
	now, at := g.subject.load(), time.Now()
	elapsed := at.Sub(g.seenAt)
	held := now.held + int(min(now.Rejected-g.seen.Rejected, uint64(now.Limit)))
	seen := sizing.Observation{
		Elapsed:   elapsed,
		Succeeded: now.Succeeded - g.seen.Succeeded,
		Failed:    now.Failed - g.seen.Failed,
		Running:   now.Running,
		Held:      held,
		Paced:     now.paced,
		CoresBusy: coresBusy,
	}
	g.slack++
	if now.paced || seen.Fills(now.Limit) {
		g.slack = 0
	}
	g.sizer = g.sizer.Observe(seen)
	g.seen, g.seenAt = now.Stats, at
	if g.slack >= slackLooks || now.Running+held == 0 && !now.paced {
		g.sleep()
	} else {
		g.timer.Reset(g.schedule())
	}
	g.set(g.sizer.Limit())
}

func (g *governor) overloaded() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.fixed {
		return
	}
	g.beginStudy()
	// The tasks that run now were started under the old limit, so their
	// complaints say nothing about the new one.
	now := g.subject.load()
	if now.finished() < g.nextCut {
		return
	}
	g.nextCut = now.finished() + uint64(max(now.Running, 1))
	g.sizer = g.sizer.Overloaded()
	g.set(g.sizer.Limit())
}
