// Package loop runs the indexes [0, n): For, Map, Chunks and Reduce.
//
// The caller starts alone, on a span that a helper can recall. If none does,
// and nothing fails, that is all there is to the loop.
package loop

import (
	"context"

	"github.com/grain/grain/internal/sched"
	"github.com/grain/grain/internal/span"
	"github.com/grain/grain/internal/task"
)

// The caller looks for helpers after each stride of items, which doubles between these.
const firstStride, longestStride = 4, 128

// A loop is the one allocation of a call that gets no help.
type loop struct {
	frame sched.LoopFrame // the caller's
	scope task.Scope
	span  span.Span // the caller's
	body  Body
	opts  *sched.Options

	indexed bool // errors say which index they belong to
}

// An outermost loop has a scheduler too. Past 512 bytes the runtime would be slower to allocate it.
type outermost struct {
	sched.Root // first, so that what all workers read is far from the caller's span
	loop
}

// Run runs the loop, with the calling goroutine as its first worker.
func Run(ctx context.Context, n int, body Body, indexed bool, opts *sched.Options) error {
	n = max(n, 0)
	var outer *sched.Frame
	if nests(opts) {
		outer = sched.Enclosing(ctx)
	}
	if outer != nil {
		var (
			l      *loop
			family *sched.Family
		)
		if outer.Adopts(opts) {
			l = new(loop)
		} else {
			head := new(struct {
				loop
				family sched.Family
			})
			l, family = &head.loop, &head.family
		}
		l.init(ctx, n, body, indexed, opts)
		l.frame.BeginNested(ctx, &l.scope, opts, l, outer, family)
		return l.run(n, outer)
	}
	root := new(outermost)
	root.init(ctx, n, body, indexed, opts)
	root.frame.BeginRoot(ctx, &root.scope, opts, &root.loop, &root.Root)
	err := root.run(n, nil)
	root.End()
	return err
}

// nests reports whether a loop can share the goroutines of the call around it.
// One that is promised a number of workers, or is watched, has its own.
func nests(opts *sched.Options) bool {
	return !opts.Fixed && opts.MinWorkers == 0 && !startsShared(opts)
}

func startsShared(opts *sched.Options) bool {
	return opts.NeedsRunner() || opts.Watch != nil || opts.Resized != nil
}

func (l *loop) init(ctx context.Context, n int, body Body, indexed bool, opts *sched.Options) {
	l.body, l.indexed, l.opts = body, indexed, opts
	l.scope.Init(ctx)
	l.span.Init(uint64(n))
}

func (l *loop) run(n int, outer *sched.Frame) error {
	if outer == nil && startsShared(l.opts) {
		return l.share(0, nil, nil, nil)
	}
	if helpers := min(n, l.opts.Ceiling(0)) - 1; helpers > 0 {
		l.frame.Offer(helpers, l.opts.Fixed)
	}
	alone := true
	defer func() {
		if alone {
			_ = l.share(l.span.Next(), nil, task.Crash(l.opts.Errors, recover()), outer) // does not return
		}
	}()
	var (
		next uint64
		err  error
	)
	for stride := uint64(firstStride); ; stride = min(2*stride, longestStride) {
		stop := min(next+stride, uint64(n))
		next, err = l.body.runSpan(&l.frame.Frame, &l.span, next, stop)
		if next < stop || err != nil || l.frame.Promoted() {
			alone = false
			return l.share(next, err, nil, outer)
		}
		if next == uint64(n) {
			break
		}
	}
	// Whoever promotes the loop now finds nothing to recall.
	alone, l.body = false, nil
	l.frame.End()
	l.scope.Cancel(nil)
	if direct, _ := l.scope.Parent().(*sched.Frame); outer != nil && direct != outer {
		l.frame.Unlink(outer)
	}
	return nil
}

// Open implements sched.Loop.
func (l *loop) Open() bool { return l.span.Left() > 0 }

// NewGroup implements sched.Loop.
func (l *loop) NewGroup() *sched.Group { return &newShared(l).Group }

// share sees the loop through as a group. The caller has run its span up to
// next, and the last of those items gave err or crash, unless they are nil.
func (l *loop) share(next uint64, err, crash error, outer *sched.Frame) error {
	scheduler := l.frame.Scheduler()
	scheduler.Lock()
	s := l.frame.Promote().Source().(*shared)
	scheduler.Unlock()
	if l.opts.Watch != nil {
		s.StartWatch(s.stats)
	}
	func() {
		defer func() {
			l.body = nil
			l.frame.End()
			if outer != nil {
				l.frame.Unlink(outer)
			}
		}()
		defer s.Finish(nil)
		defer s.caller.Leave()
		if err != nil {
			s.fail(next-1, err)
		}
		s.settle(s.caller, &s.first, next, err, crash)
		s.LockAndStaff()
		s.Work(s.caller)
	}()
	return s.result()
}
