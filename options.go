package grain

import (
	"math"
	"time"

	"github.com/grain/grain/internal/limiter"
	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/retry"
	"github.com/grain/grain/internal/sched"
	"github.com/grain/grain/internal/task"
)

// An Option adjusts a call, a [Pool] or a [Limiter]. Each option says where it
// applies. Passing it anywhere else panics.
type Option struct {
	name      string
	appliesTo form
	set       func(*config)
}

// A form is a set of the calls that take options.
type form uint16

const (
	formItems form = 1 << iota // For and Map
	formChunks
	formReduce
	formRun
	formPipe
	formForEach
	formPool
	formLimiter

	everyForm   = formLimiter<<1 - 1
	formStreams = formPipe | formForEach
)

type config struct {
	sched.Options
	discard any // a func(T), whose T only Pipe can check
}

// defaults is shared by the calls that have no options, so a config is never changed once made.
var defaults = config{Options: sched.Options{Options: limiter.Options{Queue: -1, MaxWait: notify.Forever, Errors: errorTypes{}}}}

func configure(call string, f form, opts []Option) *config {
	if len(opts) == 0 {
		return &defaults
	}
	return apply(call, f, opts)
}

func apply(call string, f form, opts []Option) *config {
	c := new(defaults)
	for _, opt := range opts {
		if opt.set == nil {
			misuse(call, "an option is the zero Option")
		}
		if opt.appliesTo&f == 0 {
			misuse(call, "option %s does not apply here", opt.name)
		}
		opt.set(c)
	}
	switch {
	case c.MinWorkers > 0 && c.Fixed:
		misuse(call, "MinWorkers is for a self-sized limit, but Workers fixes it")
	case c.MinWorkers > c.Workers && c.Workers > 0:
		misuse(call, "MinWorkers(%d) is above MaxWorkers(%d)", c.MinWorkers, c.Workers)
	case c.Rate.Burst > 0 && !c.Rate.On():
		misuse(call, "Burst needs Rate")
	}
	if c.Within != nil { // the limiter does the sizing
		if c.Fixed = true; c.Workers == 0 {
			c.Workers = math.MaxInt
		}
	}
	return c
}

// Workers sets the limit to exactly n: another task starts whenever fewer than
// n are running. Outside [Run], it is the only safe choice for tasks that wait
// for each other. If both Workers and [MaxWorkers] are given, the last one
// wins. It applies everywhere.
func Workers(n int) Option {
	needSize("Workers", n)
	return Option{"Workers", everyForm, func(c *config) { c.Workers, c.Fixed = n, true }}
}

// MaxWorkers lets grain choose a limit of up to n, instead of up to max(64,
// GOMAXPROCS). Tasks that wait may reach that ceiling at once, so set it when
// they use something with a hard cap, such as a database's connections. It
// applies everywhere.
func MaxWorkers(n int) Option {
	needSize("MaxWorkers", n)
	return Option{"MaxWorkers", everyForm, func(c *config) { c.Workers, c.Fixed = n, false }}
}

// MinWorkers keeps the limit that grain chooses at n or more, even after
// [Overloaded]. If n is above the default ceiling, it raises the ceiling. It
// panics if n is above [MaxWorkers], or if [Workers] is also given. It applies
// everywhere.
func MinWorkers(n int) Option {
	needSize("MinWorkers", n)
	return Option{"MinWorkers", everyForm, func(c *config) { c.MinWorkers = n }}
}

// Within makes each task hold a slot of l while it runs. The limiter then
// decides how many tasks run, and the call has no ceiling of its own unless
// [Workers] or [MaxWorkers] sets one. A task that is still waiting for its slot
// when its context ends does not run, and counts as failed. Within applies to
// everything but [NewLimiter].
func Within(l *Limiter) Option {
	if l == nil {
		misuse("Within", "the limiter is nil")
	}
	return Option{"Within", everyForm &^ formLimiter, func(c *config) { c.Within = l.limiter }}
}

// Rate spaces the starts of tasks evenly, so that n start in each period per.
// Idle time does not allow a burst afterwards, unless [Burst] is given. A task
// that is still waiting for its turn when its context ends does not run, and
// counts as failed.
//
// Rate applies everywhere. On a [Limiter], it covers all who share the limiter.
func Rate(n int, per time.Duration) Option {
	if n < 1 || per <= 0 {
		misuse("Rate", "%d per %v, both must be above 0", n, per)
	}
	return Option{"Rate", everyForm, func(c *config) { c.Rate.Starts, c.Rate.Per = int64(n), per }}
}

// Burst lets up to n tasks start at once under [Rate], at the beginning and
// after enough idle time. It applies everywhere, and panics without Rate.
func Burst(n int) Option {
	needSize("Burst", n)
	return Option{"Burst", everyForm, func(c *config) { c.Rate.Burst = int64(n) }}
}

// Queue sets how much work may wait. n may be 0.
//
// In a pool, n is the number of items that wait to run. The default is 1,024.
//
// In [NewLimiter], it is the number of callers that wait in Do. By default
// there is no bound.
//
// In [Run], it is the number of tasks that wait before [Group.Submit] blocks.
// In [Pipe] and [ForEach], it is the number of items, beyond the limit, that
// have been read but not delivered. Those functions describe their defaults.
func Queue(n int) Option {
	if n < 0 {
		misuse("Queue", "size is %d, must not be negative", n)
	}
	return Option{"Queue", formPool | formLimiter | formStreams | formRun, func(c *config) { c.Queue = n }}
}

// MaxWait makes Submit or Do return [ErrFull] if the caller has not been let in
// after d. It applies to pools and to [NewLimiter].
func MaxWait(d time.Duration) Option {
	if d < 0 {
		misuse("MaxWait", "wait is %v, must not be negative", d)
	}
	return Option{"MaxWait", formPool | formLimiter, func(c *config) { c.MaxWait = d }}
}

// Timeout ends the context of each attempt d after the attempt starts. Time
// spent waiting for a worker, a slot or the rate does not count. The context
// also ends when the task returns, except in a [Pipe]. There the context of a
// result stays live for the rest of d, so that a later stage can use it.
//
// Timeout applies to everything but [Chunks] and [Reduce]. On a [Limiter], it
// covers all who share the limiter.
func Timeout(d time.Duration) Option {
	if d <= 0 {
		misuse("Timeout", "time is %v, must be above 0", d)
	}
	return Option{"Timeout", everyForm &^ (formChunks | formReduce), func(c *config) { c.Timeout = d }}
}

// Retry runs a task again if it returns an error, up to attempts times in all.
// The pause between attempts doubles from first up to longest, and up to a
// quarter is added at random. A paused item holds no worker and no slot. Each
// attempt waits for [Rate] and [Within] as a new task does, but it goes before
// new items of the same or a lower priority.
//
// The item's error is that of its last attempt. If that attempt failed only
// because the call's context ended, the error also matches the one before it.
//
// A task is not retried after a panic, Goexit, a [Permanent] error or a skip.
// It is also not retried if the call's context has ended, or would reach its
// deadline during the pause. [RetryAfter] sets a pause, and [Attempt] tells a
// task which attempt it is.
//
// A paused item takes up room in a pool or an ordered Pipe. A loop or an
// unordered stream takes no new item while 1,024 are paused. Retry applies to
// [For], [Map], [Run], [Pipe], [ForEach] and pools.
func Retry(attempts int, first, longest time.Duration) Option {
	switch {
	case attempts < 1:
		misuse("Retry", "attempts is %d, must be at least 1", attempts)
	case first < 0:
		misuse("Retry", "the first pause is %v, must not be negative", first)
	case longest < first:
		misuse("Retry", "the longest pause is %v, must not be below the first, %v", longest, first)
	}
	policy := retry.Policy{Attempts: attempts, First: first, Longest: longest}
	return Option{"Retry", formItems | formRun | formStreams | formPool, func(c *config) { c.Retry = policy }}
}

// Unordered makes [Pipe] deliver results as they finish. The first task that
// fails then cancels all the others.
func Unordered() Option {
	return Option{"Unordered", formPipe, func(c *config) { c.Unordered = true }}
}

// KeepGoing runs every item even if some fail, and returns all the errors,
// joined in input order. A panic or the end of the context still stops the
// call.
//
// A [Pipe] leaves the failed items out. Their errors do not stop the other
// streams of a [Merge], and they are still returned if a later stage fails.
//
// KeepGoing applies to [For], [Chunks], [Map], [Run], Pipe and [ForEach].
func KeepGoing() Option {
	return Option{"KeepGoing", formItems | formChunks | formRun | formStreams, func(c *config) { c.KeepGoing = true }}
}

// KeepValues gives each task of a pool the values of the context that was
// passed to Submit, such as a trace span, a logger and profiler labels. The
// task does not get that context's deadline or cancellation. Nor does it get
// the submitter's slot or [Local] values.
//
// When tasks submit each other in a long chain, values that were added in the
// first 16 and the last 16 steps are kept. Those in between may be dropped, so
// that memory stays bounded.
func KeepValues() Option {
	return Option{"KeepValues", formPool, func(c *config) { c.KeepValues = true }}
}

// Discard calls fn for each result of a [Pipe] that will never reach a function
// of yours, so that you can close it. That includes results which a later Pipe,
// [ForEach], [Batch], [Flatten] or [Merge] holds when the stream stops. fn gets
// each such result once, before the stream returns. If Flatten has passed on
// part of a result, fn gets the rest, in one or more slices.
//
// Discard applies to Pipe, which panics unless T is exactly the type of its
// results.
func Discard[T any](fn func(T)) Option {
	needFunc("Discard", "fn", fn == nil)
	return Option{"Discard", formPipe, func(c *config) { c.discard = fn }}
}

// Watch calls fn with the progress of a call at the given interval. It calls fn
// once more with the final counts before the call returns. Calls of fn never
// overlap. Watch applies to [For], [Map], [Run], [Pipe] and [ForEach].
func Watch(every time.Duration, fn func(Stats)) Option {
	if every <= 0 {
		misuse("Watch", "interval is %v, must be above 0", every)
	}
	needFunc("Watch", "fn", fn == nil)
	return Option{"Watch", formItems | formRun | formStreams, func(c *config) {
		c.WatchEvery, c.Watch = every, func(s task.Stats) { fn(Stats(s)) }
	}}
}

// Observe reports each attempt and each change of the limit to o. It applies
// everywhere.
func Observe(o Observer) Option {
	return Option{"Observe", everyForm, func(c *config) { c.Done, c.Resized = o.Done, o.Resized }}
}
