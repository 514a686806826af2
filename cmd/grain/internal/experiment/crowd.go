package experiment

import (
	"runtime"
	"sync"
	"time"

	"github.com/grain/grain/cmd/grain/internal/probe"
	"github.com/grain/grain/cmd/grain/internal/runner"
	"github.com/grain/grain/internal/workload"
)

// The units of a crowd, beside those of probe.Once.
const (
	taskRate       = "tasks/s"
	peakGoroutines = "peak-goroutines"
)

// napCost is a guess at a napping goroutine's share of a run.
const napCost = 300 * time.Nanosecond

// nap is the task of C's program.
func nap(i int) uint64 {
	time.Sleep(time.Microsecond)
	return workload.Add(i)
}

func naps(n int) tasks { return tasks{n, nap, napCost} }

// crowd returns a case of C's program, which scale, procs and memory share: in
// one cold run, every task sends on a channel with room for all, and when all
// are done it is drained. Quick gives the same results as t.task, for the checksum.
func crowd(name string, t tasks, quick workload.Task, s spread) runner.Case {
	return runner.Case{
		Name:   name,
		Cost:   startCost + t.cost(),
		Memory: uint64(t.n) * goroutineBytes,
		Serial: tasks{n: t.n, task: quick}.sum,
		Measure: func() (probe.Sample, error) {
			var alive probe.Peak
			var sum uint64
			sample := probe.Once(func() {
				var done sync.WaitGroup
				answers := make(chan uint64, t.n)
				done.Add(t.n)
				s(func(i int) {
					if i%64 == 0 {
						alive.Observe(int64(runtime.NumGoroutine()))
					}
					answers <- t.task(i)
					done.Done()
				})(t.n)
				done.Wait()
				close(answers)
				for answer := range answers {
					sum += answer
				}
			})
			sample.Checksum = sum
			sample.Add(1e9*float64(t.n)/sample.Value(probe.Time), taskRate)
			sample.Add(alive.Value(), peakGoroutines)
			return sample, nil
		},
	}
}
