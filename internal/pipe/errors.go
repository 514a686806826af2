package pipe

import (
	"context"
	"errors"

	"github.com/grain/grain/internal/task"
)

// A savedError is how a stage ended, if KeepGoing saved errors in it or before
// it. Only stages pass it to each other: the last one returns a plain join.
type savedError struct {
	all    []error
	saved  []error // those of all that stopped nothing
	failed bool    // there are others
}

func (e *savedError) Error() string   { return errors.Join(e.all...).Error() }
func (e *savedError) Unwrap() []error { return e.all }

// An outcome gathers a stage's errors, its own first.
type outcome struct{ savedError }

func (o *outcome) fail(err error) {
	if err != nil {
		o.all, o.failed = append(o.all, err), true
	}
}

func (o *outcome) save(errs ...error) {
	o.all, o.saved = append(o.all, errs...), append(o.saved, errs...)
}

// add takes all of the error with which an earlier stage ended.
func (o *outcome) add(err error) {
	if e, ok := err.(*savedError); ok { //nolint:errorlint // what the user has wrapped stays whole
		o.all, o.saved, o.failed = append(o.all, e.all...), append(o.saved, e.saved...), o.failed || e.failed
	} else if onlySaved(err) {
		o.save(err)
	} else if err != nil {
		o.fail(err)
		o.saved = append(o.saved, savedIn(err)...)
	}
}

// addSaved takes only what was saved, of a stage that was stopped.
func (o *outcome) addSaved(err error) {
	if onlySaved(err) {
		o.add(err)
	} else {
		o.save(savedIn(err)...)
	}
}

func onlySaved(err error) bool {
	return err != nil && task.Every(err, func(link error) task.Finding {
		switch e, ok := link.(*savedError); { //nolint:errorlint // one link at a time
		case !ok:
			return task.Descend
		case e.failed:
			return task.Reject
		}
		return task.Accept
	})
}

func savedIn(err error) (saved []error) {
	if e, ok := err.(*savedError); ok { //nolint:errorlint // one link at a time
		return e.saved
	}
	for _, inner := range task.Unwrap(err) {
		saved = append(saved, savedIn(inner)...)
	}
	return saved
}

// err is the outcome as one stage passes it to another.
func (o *outcome) err() error {
	switch {
	case len(o.saved) > 0:
		return new(o.savedError)
	case len(o.all) == 1:
		return o.all[0]
	}
	return errors.Join(o.all...)
}

// result is what the stage returns.
func (r *run) result(errs task.Errors, o outcome) error {
	if len(o.saved) > 0 && r.later == nil {
		return task.Failure(errs, errors.Join(o.all...))
	}
	return task.Failure(errs, o.err())
}

// passOn is the result of a stage that adds no errors to its source's.
func (r *run) passOn(ctx context.Context, errs task.Errors, stopped bool, err error) error {
	var o outcome
	switch {
	case !stopped:
		o.add(SourceError(ctx, err))
	case r.stoppedByFailure(ctx):
		o.addSaved(err)
	}
	return r.result(errs, o)
}

// stoppedByFailure reports whether a later stage, which has returned false, wants to hear of saved errors.
func (r *run) stoppedByFailure(ctx context.Context) bool { return r.later != nil && ctx.Err() != nil }

// SourceError is the error with which a source ended under the caller's ctx.
// A source may answer the end of ctx with nil or with half of the story.
func SourceError(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		return err
	}
	var o outcome
	o.fail(task.ContextError(ctx))
	if e, ok := err.(*savedError); ok { //nolint:errorlint // what the user has wrapped stays whole
		if e.failed && task.Is(e, ctx.Err()) {
			return e
		}
		o.add(e)
		return new(o.savedError)
	}
	if err == nil || task.IsEcho(ctx, err) {
		return o.all[0]
	}
	return errors.Join(o.all[0], err)
}
