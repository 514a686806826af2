package limiter

import (
	"context"

	"github.com/grain/grain/internal/task"
)

// Leave gives up the slot of a task that goes on running, but mostly idles from
// now on. ctx is the context that Do passed to the task. If the slot is lent, it
// comes free when the borrower returns. If the user has given the limiter a
// size, that is a hard cap, and the task keeps its slot.
//
// The task keeps its Local values, and is counted when it returns. It may call
// Leave once, and must call finish before it returns.
func Leave(ctx context.Context) (finish func()) {
	s := ctx.Value(task.SizedKey{}).(*Slot)
	l, h := s.limiter, s.live()
	l.lock()
	defer l.unlock()
	if h == nil || l.opts.Workers > 0 || l.limit.Fixed() {
		return func() {}
	}
	// How long the task idles says nothing about load.
	h.timed = h.timed && l.opts.Done != nil
	l.end(h)
	return func() {
		l.lock()
		defer l.unlock()
		if h.lent {
			h.ended = false // The slot is not back yet, so Release ends h as usual.
		} else {
			h.lender = &hold{ended: true} // Release finds no slots to give back.
		}
	}
}
