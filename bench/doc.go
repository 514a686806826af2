// Package bench has only benchmarks: grain, through its public API and with
// default options, beside hand-written baselines and other libraries. Each
// checks its results against a plain loop's.
//
//	scripts/bench 'Pool/task=add' 10 > pool.txt
//	go run ./cmd/grain report --by impl pool.txt
//
// Names are made of keys, and end in the implementation, of which grain is the
// first: BenchmarkPool/task=add/producers=8/impl=grain.
//
//	ns/op, cpu-ns/op       elapsed and CPU time of a whole call
//	ns/task, cpu-ns/task   the same for one of its tasks, as is allocs/task
//	running                tasks begun and not ended, averaged over time
//	goroutines             the most that were seen at once
//	delay-ns               median time from Submit to the start of the task
//	peak-MiB               peak memory of a process that ran nothing else
//	tasks/s, refused-%     successes, and the share of calls that a backend refused
//
// CPU time is that of the whole process, without its children. With -short the
// jobs are too small to mean anything, and only show that the benchmarks work.
package bench
