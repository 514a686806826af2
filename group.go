package grain

import (
	"context"

	"github.com/grain/grain/internal/group"
)

// A Group accepts the tasks of one call of [Run].
type Group struct{ group group.Group }

// Run calls body on the calling goroutine. It then waits for all the tasks that
// body, or other tasks, have added to g.
//
// The first error, from body or from a task, cancels the context of all of
// them, and Run returns that error. Tasks that have not started still run, with
// the cancelled context, so that their clean-up happens. Only a task that is
// still waiting for [Rate] or [Within] is dropped.
//
// Tasks may wait for each other. With no options, each task starts within a
// second as long as fewer than max(64, GOMAXPROCS) are running.
//
// An error or a panic reaches the caller only after body and all tasks have
// returned. So code that waits for a task's result should also watch its
// context. A panic that is held up for two seconds is written to the standard
// logger.
func Run(ctx context.Context, body func(ctx context.Context, g *Group) error, opts ...Option) error {
	needFunc("Run", "body", body == nil)
	g := new(Group)
	return g.group.Run(ctx, &configure("Run", formRun, opts).Options, func(ctx context.Context) error { return body(ctx, g) })
}

// Go adds fn to the group. It never blocks and never runs fn itself, so tasks
// may call it to any depth. The queue has no bound, so a producer that needs to
// be slowed down should call [Group.Submit]. Go panics if Run has returned.
func (g *Group) Go(fn func(ctx context.Context) error) {
	needFunc("Group.Go", "fn", fn == nil)
	if !g.group.Go(fn) {
		misuse("Group.Go", "called after Run has returned")
	}
}

// Submit is like Go, but it waits while the group's queue is full. By default
// the queue holds one task, or what the workers start in about a millisecond if
// that is more. [Queue] sets another size.
//
// If ctx or the group's context ends first, Submit returns that error and fn
// does not run. Submit never waits if ctx belongs to one of the group's own
// tasks, because that could deadlock.
func (g *Group) Submit(ctx context.Context, fn func(ctx context.Context) error) error {
	needFunc("Group.Submit", "fn", fn == nil)
	open, err := g.group.Submit(ctx, fn)
	if !open {
		misuse("Group.Submit", "called after Run has returned")
	}
	return err
}
