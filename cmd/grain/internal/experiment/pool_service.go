package experiment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/cmd/grain/internal/probe"
	"github.com/grain/grain/cmd/grain/internal/runner"
	"github.com/grain/grain/internal/workload"
)

// The pool experiment's cases in which jobs arrive over time.

const (
	plainPoolKey   = "pool"
	boundedPoolKey = grainPoolKey + "/queue=bounded"

	peakResident = "peak-rss-B"
	peakGrowth   = "peak-rss-growth-B"
	refusedShare = "refused-%"

	// Arrival rates, in percent of capacity.
	nearCapacity = 90
	overload     = 120

	arrivalJob     = 500 * time.Microsecond
	queuePerWorker = 16
)

func floodName(shape string) string { return "Pool/producer=fast/shape=" + shape }

func delayName(shape string) string { return "Pool/load=light/shape=" + shape }

func arrivalName(percent int, shape string) string {
	return fmt.Sprintf("Pool/load=%dpct/shape=%s", percent, shape)
}

// An intake starts a service that calls do, and returns how to offer it a job.
// With wait false, a service that is full refuses the job.
type intake func(do func(arrival)) (offer func(job arrival, wait bool) (accepted bool))

func goroutineIntake(do func(arrival)) func(arrival, bool) bool {
	return func(job arrival, _ bool) bool {
		go do(job)
		return true
	}
}

func poolIntake(workers, room int) intake {
	return func(do func(arrival)) func(arrival, bool) bool {
		pool := workload.NewChannelPool(workers, room, do)
		return func(job arrival, wait bool) bool {
			if wait {
				pool.Submit(job)
				return true
			}
			return pool.TrySubmit(job)
		}
	}
}

func grainIntake(opts ...grain.Option) intake {
	return func(do func(arrival)) func(arrival, bool) bool {
		pool := newGrainPool(do, opts...)
		return func(job arrival, wait bool) bool {
			if wait {
				must(pool.Submit(context.Background(), job))
				return true
			}
			err := pool.TrySubmit(job)
			if !errors.Is(err, grain.ErrFull) {
				must(err)
			}
			return err == nil
		}
	}
}

// An arrival is one job offered to a service.
type arrival struct {
	i       int
	due     time.Time
	payload []byte
}

func (p Plan) addServiceCases(e *experiment) {
	room := queuePerWorker * p.Procs
	const floodGap = 5 * time.Microsecond // between completions, so that the producer outruns any number of cores
	flooded := tasks{pick(p, 15_000, 50_000, 500_000), p.spin(floodGap * time.Duration(p.Procs)), floodGap}
	trickled := tasks{pick(p, 25, 100, 2000), workload.Add, 1100 * time.Microsecond}
	period := pick(p, 80*time.Millisecond, 250*time.Millisecond, 5*time.Second)

	for _, s := range []struct {
		key    string
		intake intake
	}{
		{goroutineKey, goroutineIntake},
		{plainPoolKey, poolIntake(p.Procs, room)},
		{grainPoolKey, grainIntake()},
		{boundedPoolKey, grainIntake(grain.Workers(p.Procs), grain.Queue(room))},
	} {
		if s.key != boundedPoolKey {
			e.add(runner.Case{
				Name: floodName(s.key), Cost: startCost + flooded.cost(), Memory: uint64(flooded.n) * (goroutineBytes + floodPayload),
				Serial: flooded.sum, Measure: func() (probe.Sample, error) { return flood(flooded, s.intake) },
			})
			e.add(runner.Case{
				Name: delayName(s.key), Cost: startCost + trickled.cost(),
				Serial: trickled.sum, Measure: func() (probe.Sample, error) { return trickle(trickled, s.intake), nil },
			})
		}
		for _, percent := range pick(p, []int{overload}, []int{nearCapacity, overload}, []int{nearCapacity, overload}) {
			// One result serves for all jobs, so a refused one can be accounted for without being run.
			n, work := int(period/arrivalJob)*p.Procs*percent/100, p.spin(arrivalJob)
			e.add(runner.Case{
				Name: arrivalName(percent, s.key), Cost: startCost + period*5/4, Memory: uint64(n) * goroutineBytes,
				Serial:  func() uint64 { return tasks{n: n, task: plus(work(0))}.sum() },
				Measure: func() (probe.Sample, error) { return arrive(n, work, percent, s.intake), nil },
			})
		}
	}
}

const floodPayload = 1 << 10

// flood offers jobs as fast as they are taken, and reports the most memory held.
func flood(t tasks, start intake) (probe.Sample, error) {
	var sum atomic.Uint64
	var done sync.WaitGroup
	runtime.GC() // the collector's own threads and code are part of the idle process
	idle, failure := probe.ReadMemory()
	offer := start(func(a arrival) {
		sum.Add(t.task(a.i) + uint64(a.payload[0]-byte(a.i)))
		done.Done()
	})
	var resident probe.Peak
	observe := func() {
		m, err := probe.ReadMemory()
		resident.Observe(int64(m.Resident))
		failure = cmp.Or(failure, err)
	}
	done.Add(t.n)
	for i := range t.n {
		payload := make([]byte, floodPayload)
		payload[0] = byte(i)
		offer(arrival{i: i, payload: payload}, true)
		// The runtime is slow to give memory back, so a few looks find the peak.
		if (i+1)%(t.n/4) == 0 {
			observe()
		}
	}
	done.Wait()
	observe()
	s := probe.Sample{Iterations: t.n, Checksum: sum.Load()}
	s.Add(resident.Value(), peakResident)
	s.Add(resident.Value()-idle.Resident, peakGrowth)
	return s, failure
}

// trickle offers one job at a time to an idle service, and reports how long
// each took to start.
func trickle(t tasks, start intake) probe.Sample {
	var sum atomic.Uint64
	var done sync.WaitGroup
	delays := probe.NewLatencies()
	offer := start(func(a arrival) {
		delays.Record(time.Since(a.due))
		sum.Add(t.task(a.i))
		done.Done()
	})
	done.Add(t.n)
	for i := range t.n {
		time.Sleep(time.Millisecond)
		offer(arrival{i: i, due: time.Now()}, true)
	}
	done.Wait()
	s := delays.Sample()
	s.Checksum = sum.Load()
	return s
}

// arrive offers n jobs at a percentage of the rate at which they can be done,
// however the service is coping, and reports their latency from when each was due.
func arrive(n int, work workload.Task, percent int, start intake) probe.Sample {
	var sum atomic.Uint64
	var done sync.WaitGroup
	latencies := probe.NewLatencies()
	offer := start(func(a arrival) {
		sum.Add(work(0) + uint64(a.i))
		latencies.Record(time.Since(a.due))
		done.Done()
		runtime.Gosched()
	})
	answer, gap := work(0), serviceTime(work)*100/time.Duration(percent)
	first := time.Now()
	for i := range n {
		due := first.Add(time.Duration(i) * gap)
		time.Sleep(time.Until(due))
		done.Add(1)
		if !offer(arrival{i: i, due: due}, false) {
			sum.Add(answer + uint64(i))
			done.Done()
		}
	}
	done.Wait()
	s := latencies.Sample()
	s.Checksum = sum.Load()
	s.Add(100*float64(n-latencies.Count())/float64(n), refusedShare)
	return s
}

// serviceTime returns the time between completions with every processor busy.
// It takes the best of a few trials, as a disturbance only ever adds time.
func serviceTime(work workload.Task) time.Duration {
	n := 10 * runtime.GOMAXPROCS(0)
	run, _ := handSplit(n, work)
	best := time.Hour
	for range 4 {
		start := time.Now()
		run()
		best = min(best, time.Since(start))
	}
	return best / time.Duration(n)
}
