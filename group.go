package grain

import (
	"context"
	"runtime"
)

// A Group takes the tasks of one call of [Run].
type Group struct{ group group }

// group is the feed behind a Group.
type group struct {
	call
	tasks queue[func(context.Context) error]
}

// Run calls body on the caller's goroutine, and then waits for the tasks that
// were given to g, by body or by other tasks.
//
// The first error, of body or of a task, cancels the context of all of them,
// drops the tasks that have not started, and is returned as it is.
func Run(ctx context.Context, body func(ctx context.Context, g *Group) error, opts ...Option) error {
	needFunc("Run", "body", body == nil)
	public := new(Group)
	g := &public.group
	g.init(ctx, g, configure("Run", formRun, opts))
	g.tasks.init()
	g.startWatcher()
	ended := ctx.Err() != nil
	func() {
		defer g.finish()
		if ended {
			return
		}
		guard(func() {
			if err := body(g.scope(g.ctx), public); err != nil {
				g.fail(0, err)
			}
		}, g.crashed)
	}()
	return g.err(ended || g.backlog() > 0)
}

// Go queues fn as a task. It never blocks and never runs fn itself, so tasks
// may call it to any depth. The queue has no bound: a producer that needs to be
// slowed down belongs in a [Pipe] or a [Pool]. Go panics once Run has returned.
func (g *Group) Go(fn func(ctx context.Context) error) {
	needFunc("Group.Go", "fn", fn == nil)
	ticket, ok := g.group.add(fn)
	if !ok {
		misuse("Group.Go", "called after Run has returned")
	}
	if ticket%largeSegment == 0 && g.group.backlog() >= longBacklog {
		runtime.Gosched()
	}
}

// longBacklog is where a producer starts to offer its processor, which workers
// may be waiting for. That keeps a queue of tiny tasks small enough to stay in cache.
const longBacklog = 2 * largeSegment

func (g *group) add(fn func(context.Context) error) (ticket uint64, ok bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return 0, false
	}
	g.tasks.push(fn)
	if g.needsSearcher() {
		g.staff()
	}
	return g.tasks.issued(), true
}

func (g *group) work(w *worker) {
	guard(func() {
		var r reader[func(context.Context) error]
		for {
			slot, ticket := g.tasks.claim(w, &r)
			if slot == nil {
				return
			}
			err := moveOut(slot)(w.taskContext())
			if err != nil {
				g.fail(ticket+1, err) // position 0 is the body's
			}
			w.finish(err == nil)
		}
	}, func(how crash) {
		g.crashed(how)
		w.finish(false)
	})
}

func (g *group) backlog() int   { return g.tasks.waiting() }
func (g *group) progress() load { return g.tasks.progress(&g.crew) }
func (g *group) limitChanged()  {}
