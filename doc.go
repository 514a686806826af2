// Package grain runs tasks concurrently and limits how many run at once. It
// chooses that limit itself unless you set one, and it never loses an error or a
// panic.
//
// An item is one piece of work, such as an element of a slice. A task is one call
// of your function for an item. A worker is a goroutine that runs tasks one after
// another, and the limit is the most tasks that may run at once.
//
// # What to use
//
//	a slice or a range of indexes       For, Map
//	the same, with a loop of your own   Chunks, Reduce
//	tasks that start more tasks         Run
//	items of unknown number, in order   Pipe, with Batch to group them
//	the same, with no results           ForEach
//	background work in a service        NewPool; NewKeyedPool keeps order by key
//	one limit shared by many callers    NewLimiter, with Do or Within
//
// The options [Retry], [Timeout] and [Rate] change how tasks run. [Local] gives
// tasks a buffer or an encoder to reuse.
//
// # How many tasks run at once
//
// With no options, the limit is at most max(64, GOMAXPROCS). This number is the
// ceiling. Tasks that wait get workers up to the ceiling, and tasks that compute
// stay near GOMAXPROCS. The limit goes down while the heap is near GOMEMLIMIT, and
// while more workers bring only more errors or no more throughput.
//
// grain cannot see a hard cap elsewhere, such as a database's connections. Use
// [MaxWorkers] or [Limiter.DoN] for that. [Workers] sets an exact limit, and a
// task can call [Overloaded] when its backend refuses work.
//
// # What grain promises
//
//   - At most limit tasks run at once. If the limit goes down, running tasks
//     finish, and no task starts until there is room again.
//   - A task that blocks holds up no other item while the limit has room.
//   - A call returns only after all its tasks have returned, and the caller can
//     then read what they wrote. An idle [Pool] or [Limiter] uses no CPU.
//   - A nil error means that every item ran and succeeded. The first error cancels
//     the tasks' context, with that error as the cause, and the call returns it.
//     If the caller's context ends with work left, the call's error matches both
//     the context's error and its cause.
//   - A task that a [Group] has accepted, and an item that [Pipe] or [ForEach] has
//     read, runs even after a failure or a cancellation. Its context has then
//     ended. Only a task that still waits for [Rate] or [Within] is dropped.
//   - After a panic, grain cancels the other tasks and waits for them. Then the
//     caller panics with a [*PanicError]. After [runtime.Goexit] in a task, the
//     caller exits too, so t.FailNow works. A Pool reports both and keeps running.
//   - Nested calls on one Limiter cannot deadlock.
//   - A task runs under the profiler labels of the call that it belongs to.
//
// A mistake in the program panics at once with a message that names the call.
// Examples are a size below 1, a nil function, and an option where it does not apply.
//
// Everything works inside [testing/synctest].
package grain
