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

// An Option adjusts a call, a [Pool] or a [Limiter]. Each says where it applies;
// anywhere else it panics.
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

// Workers fixes the limit at n: one more task starts whenever fewer than n run.
// It is the only safe choice for tasks that wait on each other. It applies
// everywhere; of Workers and [MaxWorkers] the last one wins.
func Workers(n int) Option {
	needSize("Workers", n)
	return Option{"Workers", everyForm, func(c *config) { c.Workers, c.Fixed = n, true }}
}

// MaxWorkers lets the limit size itself up to n, in place of the default
// max(64, GOMAXPROCS). Tasks that wait reach that ceiling at once, so set it for
// a fragile backend. It applies everywhere.
func MaxWorkers(n int) Option {
	needSize("MaxWorkers", n)
	return Option{"MaxWorkers", everyForm, func(c *config) { c.Workers, c.Fixed = n, false }}
}

// MinWorkers keeps a self-sized limit from going below n, whatever [Overloaded]
// says. It raises the default ceiling if it is above that, and panics above
// [MaxWorkers] or beside [Workers]. It applies everywhere.
func MinWorkers(n int) Option {
	needSize("MinWorkers", n)
	return Option{"MinWorkers", everyForm, func(c *config) { c.MinWorkers = n }}
}

// Within makes each task hold a slot of l as well. Then l does the sizing, and
// the only other ceiling is one set by [Workers] or [MaxWorkers]. It applies to
// all but [NewLimiter].
func Within(l *Limiter) Option {
	if l == nil {
		misuse("Within", "the limiter is nil")
	}
	return Option{"Within", everyForm &^ formLimiter, func(c *config) { c.Within = l.limiter }}
}

// Rate spreads the starts of tasks evenly, n in each per. Idle time earns no
// burst, unless [Burst] says so. It applies everywhere; on a [Limiter] it covers
// all who share it.
func Rate(n int, per time.Duration) Option {
	if n < 1 || per <= 0 {
		misuse("Rate", "%d per %v, both must be above 0", n, per)
	}
	return Option{"Rate", everyForm, func(c *config) { c.Rate.Starts, c.Rate.Per = int64(n), per }}
}

// Burst lets idle time earn up to n starts at once under [Rate], and makes the
// first n free. It applies everywhere, and panics without Rate.
func Burst(n int) Option {
	needSize("Burst", n)
	return Option{"Burst", everyForm, func(c *config) { c.Rate.Burst = int64(n) }}
}

// Queue bounds what may wait, and may be 0. It applies to pools (items, 1,024 by
// default), to [Run] (tasks that wait before [Group.Submit] does, 1,024 by
// default), to [NewLimiter] (callers of Do, no bound by default), and to [Pipe]
// and [ForEach] (items read but not yet delivered, beyond the limit).
func Queue(n int) Option {
	if n < 0 {
		misuse("Queue", "size is %d, must not be negative", n)
	}
	return Option{"Queue", formPool | formLimiter | formStreams | formRun, func(c *config) { c.Queue = n }}
}

// MaxWait gives [ErrFull] to a caller that is not let in within d. It applies
// to pools and to [NewLimiter].
func MaxWait(d time.Duration) Option {
	if d < 0 {
		misuse("MaxWait", "wait is %v, must not be negative", d)
	}
	return Option{"MaxWait", formPool | formLimiter, func(c *config) { c.MaxWait = d }}
}

// Timeout ends the context of each attempt d after it starts, or when it
// returns. Waiting for a worker, a slot or the rate does not count. It applies to
// all but [Chunks] and [Reduce]; on a [Limiter] it covers all who share it.
func Timeout(d time.Duration) Option {
	if d <= 0 {
		misuse("Timeout", "time is %v, must be above 0", d)
	}
	return Option{"Timeout", everyForm &^ (formChunks | formReduce), func(c *config) { c.Timeout = d }}
}

// Retry runs a task that returns an error again, up to attempts times in all.
// The pause before that doubles from first up to longest, with up to a quarter
// added at random, and holds no worker and no slot. Only the last error counts.
//
// A panic, Goexit, a [Permanent] error and a skip are not retried, nor is
// anything once the call's context has ended. [RetryAfter] sets a pause, and
// [Attempt] tells a task which try it is. Retry applies to [For], [Map], [Run],
// [Pipe], [ForEach] and pools.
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

// Unordered makes [Pipe] deliver results as they finish. The first task to
// fail then cancels all the others.
func Unordered() Option {
	return Option{"Unordered", formPipe, func(c *config) { c.Unordered = true }}
}

// KeepGoing runs every item despite errors, and returns them all, joined in
// index order; a [Pipe] leaves the failed items out. A panic or the end of the
// context still stops the call. It applies to [For], [Chunks], [Map], [Run],
// Pipe and [ForEach].
func KeepGoing() Option {
	return Option{"KeepGoing", formItems | formChunks | formRun | formStreams, func(c *config) { c.KeepGoing = true }}
}

// KeepValues gives a task the values of the context that its item was submitted
// with: trace span, logger, profiler labels. That context's deadline and
// cancellation, and its task's slot and [Local] values, stay behind. It applies to pools.
func KeepValues() Option {
	return Option{"KeepValues", formPool, func(c *config) { c.KeepValues = true }}
}

// Discard gives fn each result that was made and will never be delivered, once
// and before the stream returns, so that it can be closed. It applies to [Pipe],
// and T must be exactly the type of its results.
//
// A result that a later stage has read ahead counts as delivered, even if that
// stage stops before it runs. So close such results in the loop over this stream.
func Discard[T any](fn func(T)) Option {
	needFunc("Discard", "fn", fn == nil)
	return Option{"Discard", formPipe, func(c *config) { c.discard = fn }}
}

// Watch reports progress to fn at the given interval, and once more with the
// final counts before the call returns. Calls of fn never overlap. It applies
// to [For], [Map], [Run], [Pipe] and [ForEach].
func Watch(every time.Duration, fn func(Stats)) Option {
	if every <= 0 {
		misuse("Watch", "interval is %v, must be above 0", every)
	}
	needFunc("Watch", "fn", fn == nil)
	return Option{"Watch", formItems | formRun | formStreams, func(c *config) {
		c.WatchEvery, c.Watch = every, func(s task.Stats) { fn(Stats(s)) }
	}}
}

// Observe tells o of each attempt and of each change of the limit. It applies everywhere.
func Observe(o Observer) Option {
	return Option{"Observe", everyForm, func(c *config) { c.Done, c.Resized = o.Done, o.Resized }}
}
