package grain

import "time"

// An Option adjusts a call, a [Pool] or a [Limiter]. Each says where it applies;
// anywhere else it panics.
type Option struct {
	name      string
	appliesTo form
	set       func(*config)
}

// A form is a set of the calls that take options.
type form uint8

const (
	formItems form = 1 << iota // For and Map
	formChunks
	formReduce
	formRun
	formPipe
	formPool
	formLimiter

	everyForm = formLimiter<<1 - 1
)

// unset marks a queue or a wait that no option has bounded; 0 is a real value for both.
const unset = -1

type config struct {
	workers    int // 0 if neither Workers nor MaxWorkers was given
	fixed      bool
	within     *Limiter
	pace       pace
	queue      int
	maxWait    time.Duration
	unordered  bool
	keepGoing  bool
	watchEvery time.Duration
	watch      func(Stats)
}

// defaults is shared by the calls that have no options, so a config is never changed once made.
var defaults = config{queue: unset, maxWait: unset}

func configure(call string, f form, opts []Option) *config {
	if len(opts) == 0 {
		return &defaults
	}
	cfg := new(defaults)
	for _, opt := range opts {
		if opt.set == nil {
			misuse(call, "an option is the zero Option")
		}
		if opt.appliesTo&f == 0 {
			misuse(call, "option %s does not apply here", opt.name)
		}
		opt.set(cfg)
	}
	return cfg
}

// Workers fixes the limit at n: one more task starts whenever fewer than n run.
// It is the only safe choice for tasks that wait on each other. It applies
// everywhere; of Workers and [MaxWorkers] the last one wins.
func Workers(n int) Option {
	needSize("Workers", n)
	return Option{"Workers", everyForm, func(c *config) { c.workers, c.fixed = n, true }}
}

// MaxWorkers lets the limit size itself up to n, in place of the default
// max(64, GOMAXPROCS). Tasks that wait may reach that ceiling within
// milliseconds, so set it for a fragile backend. It applies everywhere.
func MaxWorkers(n int) Option {
	needSize("MaxWorkers", n)
	return Option{"MaxWorkers", everyForm, func(c *config) { c.workers, c.fixed = n, false }}
}

// Within makes each task hold a slot of l as well. Then l does the sizing, and
// the only other ceiling is one set by [Workers] or [MaxWorkers]. It applies to
// all but [NewLimiter].
func Within(l *Limiter) Option {
	if l == nil {
		misuse("Within", "the limiter is nil")
	}
	return Option{"Within", everyForm &^ formLimiter, func(c *config) { c.within = l }}
}

// Rate spreads the starts of tasks evenly, n in each per. Idle time earns no
// burst. It applies everywhere; on a [Limiter] it covers all who share it.
func Rate(n int, per time.Duration) Option {
	if n < 1 || per <= 0 {
		misuse("Rate", "%d per %v, both must be above 0", n, per)
	}
	return Option{"Rate", everyForm, func(c *config) { c.pace = pace{starts: int64(n), per: per} }}
}

// Queue bounds what may wait, and may be 0. It applies to pools (items, 1,024
// by default), to [NewLimiter] (callers of Do, no bound by default) and to
// [Pipe] (items read but not yet delivered, beyond the limit).
func Queue(n int) Option {
	if n < 0 {
		misuse("Queue", "size is %d, must not be negative", n)
	}
	return Option{"Queue", formPool | formLimiter | formPipe, func(c *config) { c.queue = n }}
}

// MaxWait gives [ErrFull] to a caller that is not let in within d. It applies
// to pools and to [NewLimiter].
func MaxWait(d time.Duration) Option {
	if d < 0 {
		misuse("MaxWait", "wait is %v, must not be negative", d)
	}
	return Option{"MaxWait", formPool | formLimiter, func(c *config) { c.maxWait = d }}
}

// Unordered makes [Pipe] deliver results as they finish. The first task to
// fail then cancels all the others.
func Unordered() Option {
	return Option{"Unordered", formPipe, func(c *config) { c.unordered = true }}
}

// KeepGoing runs every item despite errors, and returns them all, joined in
// index order. A panic or the end of the context still stops the call. It
// applies to [For], [Chunks], [Map] and [Run].
func KeepGoing() Option {
	return Option{"KeepGoing", formItems | formChunks | formRun, func(c *config) { c.keepGoing = true }}
}

// Watch reports progress to fn at the given interval, and once more with the
// final counts before the call returns. Calls of fn never overlap. It applies
// to [For], [Map], [Run] and [Pipe].
func Watch(every time.Duration, fn func(Stats)) Option {
	if every <= 0 {
		misuse("Watch", "interval is %v, must be above 0", every)
	}
	needFunc("Watch", "fn", fn == nil)
	return Option{"Watch", formItems | formRun | formPipe, func(c *config) { c.watchEvery, c.watch = every, fn }}
}
