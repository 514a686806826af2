// Package sched starts and retires the goroutines that run tasks.
//
// A [Group] is the workers of one call or pool, and its [Source] says what they
// do. A worker runs one task at a time, so bounding workers bounds tasks. One
// with nothing to do exits, which is cheaper than parking it and leaves nothing
// to shut down. A [Scheduler] serves one outermost group and the loops that nest
// in its tasks.
//
// # Wake-ups
//
// One rule keeps an item from being stranded behind a task that blocks: while
// work waits and the limit has room, a goroutine that is not inside a task is
// on its way to that work. It is one of three:
//
//   - a searching worker, which is between tasks and looks for the next;
//   - a spare, which has been started but is no worker yet, and will look
//     through the run queue when it gets a processor;
//   - the monitor, which does so every few milliseconds while the gate is
//     closed (monitor.go).
//
// The run queue holds leads, which are places where work may be: a group, or
// one goroutine's stack of nested loops. Each has a flag, listed, which says
// that somebody has promised to look there. Taking the mutex for every item
// would cost more than a tiny task, so two handshakes go without it:
//
//	a producer adds work, and then reads searching and listed;
//	a searcher lowers searching, and then reads listed, before it runs a task;
//	whoever clears listed looks for work once more afterwards.
//
// Each writes before it reads, so of two that race at least one sees the other,
// and calls staff. With any pair the other way round both can miss: the producer
// trusts a spare that has just given up, and the item waits for the next one to
// be submitted, or for ever. A group at its limit stays listed outside the run
// queue, and whatever makes room, a worker that leaves or a new limit, calls staff.
//
// Producers and consumers wait for each other the same way, in notify.Parker:
// say that you park, and then look once more.
//
// # How many workers
//
// Package sizing decides, and this one obeys: a group's limit, its scheduler's
// gate, and the bound on a [Family] of nested calls. What it contributes is a
// reading. The newest goroutine runs as soon as the one that started it blocks,
// or a processor is idle, so how long a spare waited shows whether tasks wait.
// One that is admitted starts the next, and the group reaches its limit as fast
// as goroutines can be made. A timer for each call would learn the same too late,
// and many of them would use up the processors that they watch.
//
// # Lock order
//
// Scheduler.mu comes first. Under it may be taken a queue's tail, and the leaf
// mutexes of package pool, of a Family, of a Local and of a context. A limiter's
// mutex is never taken under it, nor it under a limiter's: a limiter only sends signals.
// None is held while the user's code runs, as that may call back in.
package sched
