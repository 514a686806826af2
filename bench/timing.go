package main

import (
	"runtime"
	"time"
)

// A runner is one way to run a job. It sets up and shuts down its own workers.
type runner struct {
	name string
	role role
	run  func(j *job) error

	targets []target
}

// must returns r with targets to meet.
func (r runner) must(targets ...target) runner {
	r.targets = targets
	return r
}

// newRow has a contender for each runner, whose samples come from sampler.
func newRow(name string, sampler func(runner) func() (sample, error), runners ...runner) *row {
	r := &row{name: name}
	for _, each := range runners {
		r.contenders = append(r.contenders,
			&contender{name: each.name, role: each.role, targets: each.targets, measure: sampler(each)})
	}
	return r
}

// perTask samples the cost of one item of a job.
func (size sizes) perTask(source jobSource) func(runner) func() (sample, error) {
	return size.perTaskOver(1, source)
}

// perTaskOver is perTask with at least that many runs of the job in a sample.
func (size sizes) perTaskOver(runs int, source jobSource) func(runner) func() (sample, error) {
	return size.timer(source, runs, func(j *job) int { return j.n })
}

// perCall samples the cost of a whole job.
func (size sizes) perCall(source jobSource) func(runner) func() (sample, error) {
	return size.timer(source, 1, func(*job) int { return 1 })
}

// timer runs a job back to back, often enough to fill the time of a sample.
// Finding out how often that is also warms the runner up.
func (size sizes) timer(source jobSource, leastRuns int, units func(*job) int) func(runner) func() (sample, error) {
	enough := size.duration(20 * time.Millisecond)
	return func(r runner) func() (sample, error) {
		runs, warm := leastRuns, false
		return func() (sample, error) {
			for !warm {
				s, err := timeRuns(r, source(), runs, 1)
				if err != nil {
					return nil, err
				}
				if warm = s[wallTime] >= float64(enough); !warm {
					runs = int(float64(runs)*min(100, 1.2*float64(enough)/s[wallTime])) + 1
				}
			}
			j := source()
			return timeRuns(r, j, runs, runs*units(j))
		}
	}
}

// timeRuns runs j that many times, checks the results, and divides the costs by units.
func timeRuns(r runner, j *job, runs, units int) (sample, error) {
	var before, after runtime.MemStats
	runtime.GC() // No runner pays for another's garbage.
	runtime.ReadMemStats(&before)
	cpu, start := cpuUsed(), time.Now()
	for range runs {
		if err := r.run(j); err != nil {
			return nil, err
		}
	}
	wall := time.Since(start)
	cpu = cpuUsed() - cpu
	runtime.ReadMemStats(&after)
	return sample{
		wallTime:    float64(wall) / float64(units),
		cpuTime:     float64(cpu) / float64(units),
		allocations: float64(after.Mallocs-before.Mallocs) / float64(units),
	}, j.verify(runs)
}
