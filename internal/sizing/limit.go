package sizing

import (
	"math"
	"sync/atomic"
	"time"
)

// Options is what a user has said about a limit.
type Options struct {
	Workers    int  // the ceiling, or 0 for the default
	Fixed      bool // Workers is the limit
	MinWorkers int
	Resized    func(from, to int, why string)
	Process    Process
}

// Ceiling is the highest limit that the options allow with that many processors.
func (o *Options) Ceiling(procs int) int {
	if o.Workers > 0 {
		return o.Workers
	}
	return max(tuning.ceiling, procs, o.MinWorkers)
}

// Readings returns the process to read.
func (o *Options) Readings() Process {
	if o.Process == nil {
		return Runtime{}
	}
	return o.Process
}

// A Limit is fixed, or follows a Sizer. Its owner's mutex guards all but N and
// Epoch. The methods that return a bool report whether N has changed.
type Limit struct {
	n        atomic.Int64
	epoch    atomic.Uint32
	learning atomic.Bool
	procs    int32
	opts     *Options
	sizer    *Sizer // nil until there is evidence, which in a short call is never
	start    int32  // where the sizer is to start, or 0 for the ceiling
	width    int32  // of a limiter's gate if that is narrow, or 0
	fixed    bool

	changes *changes // nil unless there is a Resized to hear of them
}

type changes struct {
	queued               []change
	announcing, promised bool
	cut                  change // as far as it has come
	epoch                uint32
}

type change struct {
	from, to int
	why      string
}

// Init must come before any other use.
func (l *Limit) Init(opts *Options, procs int) {
	l.opts, l.fixed, l.procs = opts, opts.Fixed, int32(procs)
	l.n.Store(int64(opts.Ceiling(procs)))
}

// StartNarrow follows Init for a loop of n items. If that is long, a few rounds cost it little.
func (l *Limit) StartNarrow(n uint64) {
	if l.fixed || n < uint64(tuning.longLoop) {
		return
	}
	ceiling := l.N()
	doublings := min(n/uint64(ceiling)/uint64(tuning.roundsPerDoubling), 62)
	if start := max(int(uint64(ceiling)>>doublings), tuning.narrowStart, l.opts.MinWorkers); start < min(ceiling, math.MaxInt32) {
		l.start = int32(start)
		l.n.Store(int64(start))
	}
}

// N is how many tasks may run at once.
func (l *Limit) N() int { return int(l.n.Load()) }

// Epoch is for the Sample of a task that starts now.
func (l *Limit) Epoch() uint32 { return l.epoch.Load() }

// Ceiling is the highest that N can be.
func (l *Limit) Ceiling() int {
	if l.fixed {
		return l.N()
	}
	return l.opts.Ceiling(int(l.procs))
}

// Fixed reports whether the limit no longer sizes itself.
func (l *Limit) Fixed() bool { return l.fixed }

// Lowered reports whether N is under its ceiling.
func (l *Limit) Lowered() bool { return l.N() < l.Ceiling() }

// Learning reports whether the limit has had any evidence. It needs no lock.
func (l *Limit) Learning() bool { return l.learning.Load() }

// Fix ends self-sizing.
func (l *Limit) Fix(n int) bool {
	l.fixed, l.sizer = true, nil
	l.learning.Store(false)
	return l.set(n, "Resize was called")
}

func (l *Limit) set(n int, why string) bool {
	from := l.N()
	if n != from {
		l.n.Store(int64(n))
	}
	if l.opts.Resized != nil {
		l.note(from, n, why)
	}
	return n != from
}

// note queues a change for Resized. A cut goes down one task at a time, and of
// that Resized hears the first step and then, when it is over, the rest as one.
func (l *Limit) note(from, to int, why string) {
	if l.changes == nil {
		l.changes = new(changes)
	}
	c, cutting := l.changes, l.sizer != nil && l.sizer.state == cutting
	if cutting && c.cut.why != "" && c.epoch == l.sizer.epoch && c.cut.to == from && to <= from {
		c.cut.to = to
		return
	}
	for _, next := range [...]change{c.cut, {from, to, why}} {
		if next.from != next.to {
			c.queued = append(c.queued, next)
		}
	}
	if c.cut = (change{}); cutting {
		c.cut, c.epoch = change{to, to, why}, l.sizer.epoch
	}
}

// wanted is the limit that the backend allows.
func (l *Limit) wanted() int {
	switch {
	case l.sizer != nil:
		return l.sizer.limit
	case l.start > 0:
		return int(l.start)
	}
	return l.Ceiling()
}

func (l *Limit) update(why string) bool {
	n := l.wanted()
	if l.width > 0 {
		n = min(n, max(int(l.width), l.opts.MinWorkers))
	}
	if l.sizer != nil && l.sizer.epoch != l.Epoch() {
		l.epoch.Store(l.sizer.epoch)
	}
	return l.set(n, why)
}

// Follow keeps the limit within a gate, for a limiter, which has no workers to hold back.
func (l *Limit) Follow(g *Gate) bool {
	why, s := whyComputing, l.sizer
	if l.width == 0 && s != nil {
		if s.gatedRate, s.gated = 0, (window{}); s.search.measured.age() >= tuning.leastWindow {
			s.gatedRate = s.search.measured.rate()
		}
	}
	switch l.width = 0; {
	case g.Full():
		l.width, why = g.width, whyFull
	case g.Narrow() && s != nil && s.needs() > 2*l.procs:
		l.width = max(g.width, s.needs())
	case g.Narrow():
		l.width = g.width
	}
	if l.width == 0 || int(l.width) > l.N() {
		why = whyRoom
	}
	return !l.fixed && l.update(why)
}

func (l *Limit) learn(now time.Duration) *Sizer {
	if l.sizer == nil {
		l.sizer = NewSizer(max(l.opts.MinWorkers, 1), l.wanted(), l.Ceiling(), now)
		l.learning.Store(true)
	}
	return l.sizer
}

// Tell passes news to the sizer, unless the limit is fixed.
func (l *Limit) Tell(now time.Duration, news func(*Sizer)) bool {
	if l.fixed {
		return false
	}
	news(l.learn(now))
	return l.update(l.sizer.why)
}

// Observe passes a sample to the sizer.
func (l *Limit) Observe(sample *Sample) bool {
	if l.fixed {
		return false
	}
	sample.Held = sample.Held && l.N() == l.wanted()
	l.learn(sample.Start).Observe(sample)
	if l.width > 0 && sample.Running <= 2*int(l.procs) {
		l.sizer.gated.add(sample, sample.Running, false)
	}
	return l.update(l.sizer.why)
}

// Widen ends a narrow start. Items that are quick leave no telling how many rounds the slow ones among them make.
func (l *Limit) Widen() bool {
	if l.start == 0 || l.sizer != nil {
		return false
	}
	l.start = 0
	return l.update(whyBrief)
}

// Starved raises the limit to n, for tasks that must start.
func (l *Limit) Starved(now time.Duration, n int) bool {
	return n > l.N() && l.Tell(now, func(s *Sizer) { s.Raise(n, now, whyStarved) })
}

// Blind has the limit rise from running only as far as throughput does.
func (l *Limit) Blind(now time.Duration, running int) bool {
	return l.Tell(now, func(s *Sizer) { s.restart(min(max(running, int(l.procs)), s.limit), now, whyOutside) })
}

// Refresh follows GOMAXPROCS, and drops old evidence.
func (l *Limit) Refresh(procs int, now func() time.Duration) bool {
	l.procs = int32(procs)
	switch s := l.sizer; {
	case l.fixed:
		return false
	case s == nil:
		return l.update(whyProcs)
	case s.ceiling != l.Ceiling():
		s.ceiling = l.Ceiling()
		s.restart(s.ceiling, now(), whyProcs)
	case s.limit < s.ceiling:
		s.expire(now())
	}
	return l.update(l.sizer.why)
}

// Fresh is what N would be after Refresh.
func (l *Limit) Fresh(procs int, now time.Duration) int {
	if ceiling := l.opts.Ceiling(procs); !l.fixed && (ceiling != l.Ceiling() || l.sizer != nil && l.sizer.stale(now)) {
		return ceiling
	}
	return l.N()
}

// Unannounced reports whether Resized has yet to hear of a change, or is hearing of one.
func (l *Limit) Unannounced() bool {
	c := l.changes
	return c != nil && (len(c.queued) > 0 || c.announcing || c.promised)
}

// NeedsAnnouncer reports, once, that there are changes and nobody is on the way to Announce them.
func (l *Limit) NeedsAnnouncer() bool {
	c := l.changes
	if c == nil || len(c.queued) == 0 || c.announcing || c.promised {
		return false
	}
	c.promised = true
	return true
}

// Announce tells Resized of the changes, in order and with the owner's mutex
// released. If another goroutine is doing that, it takes these along.
func (l *Limit) Announce(lock, unlock func()) {
	c := l.changes
	if c.promised = false; c.announcing {
		return
	}
	c.announcing = true
	defer func() { c.announcing = false }()
	for len(c.queued) > 0 {
		next := c.queued[0]
		c.queued = c.queued[1:]
		func() {
			unlock()
			defer lock()
			l.opts.Resized(next.from, next.to, next.why)
		}()
	}
}
