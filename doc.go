// Package grain runs work concurrently within a bound. It batches tiny tasks,
// finds its own number of workers, and never loses an error or a panic.
//
// # Which form for which job
//
//	a slice or a range of indexes       For, Map
//	the same, with a loop of your own   Chunks, Reduce
//	tasks that start more tasks         Run
//	items of unknown number, in order   Pipe, with Batch to group them
//	the same, with no results           ForEach
//	background work in a service        NewPool; NewKeyedPool keeps order by key
//	one limit shared by many callers    NewLimiter, with Do or Within
//
// Options add [Retry], [Timeout] and [Rate] to a form, and [Local] gives tasks a
// buffer or an encoder to reuse.
//
// # How many workers
//
// With no option, tasks that wait get up to max(64, GOMAXPROCS) workers at once,
// and tasks that compute stay near GOMAXPROCS. The limit comes down if fewer
// workers get as much done or fail less, and goes back up when that is over.
// [MaxWorkers] moves the ceiling, and a task can call [Overloaded] when its
// backend pushes back. [Workers] fixes the limit, and is the only safe choice
// for tasks that wait on each other.
//
// # What every form promises
//
//   - No task starts while the limit or more are running.
//   - No item waits behind a blocked one while the limit has room.
//   - A call returns only after every task that it started, and what they
//     wrote is then visible. An idle [Pool] or [Limiter] uses no CPU.
//   - nil means that everything ran and succeeded. The first error cancels the
//     tasks' context, with itself as the cause, and is the one returned. If the
//     caller's context ends first and work is left undone, the error matches
//     both the context's error and its cause.
//   - After a panic the other tasks are cancelled and awaited, and the caller
//     panics with a [*PanicError]. After [runtime.Goexit] in a task the caller
//     exits too, so t.FailNow works. A Pool reports both instead, and lives on.
//   - Nesting on one Limiter cannot deadlock.
//   - A task runs under the profiler labels of the call that it belongs to.
//
// A mistake of the programmer panics at once and names the call: a size below
// 1, a nil function, an option where it does not apply.
//
// Everything works inside [testing/synctest].
package grain
