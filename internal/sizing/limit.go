package sizing

import (
	"sync/atomic"
	"time"

	"github.com/grain/grain/internal/notify"
)

// defaultCeiling holds unless there are more processors.
const defaultCeiling = 64

// Options is what a user has said about a limit.
type Options struct {
	Workers    int  // the ceiling, or 0 for the default
	Fixed      bool // Workers is the limit
	MinWorkers int
	Resized    func(from, to int, why string)
}

// Ceiling is the highest limit that the options allow with that many processors.
func (o *Options) Ceiling(procs int) int {
	if o.Workers > 0 {
		return o.Workers
	}
	return max(defaultCeiling, procs, o.MinWorkers)
}

// A Limit is fixed, or follows a Sizer. Its owner's mutex guards all but N.
// The methods that return a bool report whether N has changed.
type Limit struct {
	n     atomic.Int64
	opts  *Options
	fixed bool
	procs int32
	sizer *Sizer // nil until there is evidence, which in a short call is never

	changes    []change // for Resized
	announcing bool
	promised   bool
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

// N is how many tasks may run at once.
func (l *Limit) N() int { return int(l.n.Load()) }

// Fixed reports whether the limit no longer sizes itself.
func (l *Limit) Fixed() bool { return l.fixed }

// Lowered reports whether evidence holds the limit under its ceiling.
func (l *Limit) Lowered() bool { return l.sizer != nil && l.sizer.limit < l.sizer.ceiling }

// Learning reports whether the limit has had any evidence.
func (l *Limit) Learning() bool { return l.sizer != nil }

// Fix ends self-sizing.
func (l *Limit) Fix(n int) bool {
	l.fixed, l.sizer = true, nil
	return l.set(n, "Resize was called")
}

func (l *Limit) set(n int, why string) bool {
	from := l.N()
	if n == from {
		return false
	}
	l.n.Store(int64(n))
	if l.opts.Resized != nil {
		l.changes = append(l.changes, change{from, n, why})
	}
	return true
}

// Tell passes news to the sizer, unless the limit is fixed.
func (l *Limit) Tell(now time.Duration, news func(*Sizer)) bool {
	if l.fixed {
		return false
	}
	if l.sizer == nil {
		l.sizer = New(max(l.opts.MinWorkers, 1), l.N(), now)
	}
	news(l.sizer)
	return l.set(l.sizer.limit, l.sizer.why)
}

// Observe passes a sample to the sizer, with what the runtime says of a crowd of tasks.
// backlog says that work is waiting, if only for a worker to get going.
func (l *Limit) Observe(sample Sample, backlog bool) bool {
	return l.Tell(sample.End, func(s *Sizer) {
		crowded := backlog && sample.Peers > 2*int(l.procs) && !notify.Simulated(sample.End)
		if crowded && !s.outside && sample.End-s.askedAt > fineTime {
			s.askedAt, s.outside = sample.End, outsideGo() > max(2*int(l.procs), sample.Peers/4)
		}
		// Other processes can take so much of the cores that the workers never reach the limit.
		sample.Held = sample.Held || crowded && s.outside
		s.Observe(sample)
	})
}

// Refresh follows GOMAXPROCS, and drops old evidence.
func (l *Limit) Refresh(procs int) bool {
	const why = "GOMAXPROCS has changed"
	changed := int32(procs) != l.procs
	l.procs = int32(procs)
	switch ceiling := l.opts.Ceiling(procs); {
	case l.fixed:
		return false
	case l.sizer == nil:
		return l.set(ceiling, why)
	case changed:
		l.sizer.SetCeiling(ceiling, notify.Now(), why)
	case l.Lowered():
		l.sizer.Expire(notify.Now())
	}
	return l.set(l.sizer.limit, l.sizer.why)
}

// Unannounced reports whether Resized has yet to hear of a change, or is hearing of one.
func (l *Limit) Unannounced() bool { return len(l.changes) > 0 || l.announcing || l.promised }

// NeedsAnnouncer reports, once, that there are changes and nobody is on the way to Announce them.
func (l *Limit) NeedsAnnouncer() bool {
	if len(l.changes) == 0 || l.announcing || l.promised {
		return false
	}
	l.promised = true
	return true
}

// Announce tells Resized of the changes, in order and with the owner's mutex
// released. If another goroutine is doing that, it takes these along.
func (l *Limit) Announce(lock, unlock func()) {
	if l.promised = false; l.announcing {
		return
	}
	l.announcing = true
	defer func() { l.announcing = false }()
	for len(l.changes) > 0 {
		c := l.changes[0]
		l.changes = l.changes[1:]
		func() {
			unlock()
			defer lock()
			l.opts.Resized(c.from, c.to, c.why)
		}()
	}
}
