package grain

import (
	"context"

	"github.com/grain/grain/internal/group"
)

// A Group takes the tasks of one call of [Run].
type Group struct{ group group.Group }

// Run calls body on the caller's goroutine, and then waits for the tasks that
// were given to g, by body or by other tasks.
//
// The first error, of body or of a task, cancels the context of all of them,
// drops the tasks that have not started, and is returned as it is.
//
// A task's panic, too, reaches the caller only once body has returned. So a body
// that waits for a task must also watch its context. A panic that is held up for
// two seconds is written to the standard logger.
func Run(ctx context.Context, body func(ctx context.Context, g *Group) error, opts ...Option) error {
	needFunc("Run", "body", body == nil)
	g := new(Group)
	return g.group.Run(ctx, &configure("Run", formRun, opts).Options, func(ctx context.Context) error { return body(ctx, g) })
}

// Go queues fn as a task. It never blocks and never runs fn itself, so tasks
// may call it to any depth. The queue has no bound: a producer that needs to be
// slowed down calls [Group.Submit]. Go panics once Run has returned.
func (g *Group) Go(fn func(ctx context.Context) error) {
	needFunc("Group.Go", "fn", fn == nil)
	if !g.group.Go(fn) {
		misuse("Group.Go", "called after Run has returned")
	}
}

// Submit is Go for a producer: it waits while [Queue] tasks are waiting. If ctx
// or the group's context ends first, it returns that error and fn is not
// accepted. With the context of one of the group's tasks it never waits.
func (g *Group) Submit(ctx context.Context, fn func(ctx context.Context) error) error {
	needFunc("Group.Submit", "fn", fn == nil)
	open, err := g.group.Submit(ctx, fn)
	if !open {
		misuse("Group.Submit", "called after Run has returned")
	}
	return err
}
