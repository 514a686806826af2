// Package sizing decides how many tasks run at once. It starts nothing and reads
// no clock: the same samples and readings always give the same answers.
//
// Two things can make a further task useless, and the controller has a half for
// each. A task starts only if both allow it.
//
// # The backend
//
// A [Sizer] keeps the limit of one call, pool or limiter, from the tasks' samples.
//
//	starting  The first round. A limit below the ceiling then doubles.
//	rising    A higher limit is on trial. It stays if throughput follows it.
//	falling   A lower limit is on trial. It stays if throughput does not fall.
//	steady    The best limit so far rests, for longer each time that trials find nothing.
//	cutting   Tasks have failed. Each that ran then, and fails, takes its place with it.
//	outage    Nearly all are refused, at any limit. The first success ends it.
//
// Latency against a baseline would need no trials, but a baseline drifts, and
// tasks of mixed length look like congestion. So latency only prompts a trial.
//
// # The process
//
// A [Gate] says how many workers the processors and the heap have a use for,
// from readings of a [Process].
//
//	open       A worker is added if its goroutine got a processor at once.
//	crowded    One did not. Workers are added on trial, to see whether they block.
//	suspect    About as many goroutines are runnable as there are workers.
//	computing  The workers themselves are. Those past GOMAXPROCS retire.
//	full       The heap is near GOMEMLIMIT. None is added, and some retire.
//
// Readings are of the whole process, so none is held against the workers unless
// it follows their number: other goroutines may compute, or sit in system calls.
// They count only after a goroutine has waited for a processor. By the clock of
// testing/synctest none ever does, so tests that use it meet an open gate.
package sizing
