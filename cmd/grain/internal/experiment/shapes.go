package experiment

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/grain/grain"
	"github.com/grain/grain/internal/workload"
)

// channelRoom is the size of a channel for which an article gives none.
const channelRoom = workload.QueueLength

// A spread is a way to get tasks onto goroutines. It starts its workers, if it
// has any, and returns a feed that hands do the items 0 to n-1 and need not wait
// for them. Workers are never stopped: the process ends with the sample.
type spread func(do func(i int)) (feed func(n int))

func inLoop(do func(int)) func(int) {
	return func(n int) {
		for i := range n {
			do(i)
		}
	}
}

func goroutineEach(do func(int)) func(int) {
	return func(n int) {
		for i := range n {
			go do(i)
		}
	}
}

// behindSemaphore starts a goroutine for each task, at most limit at once.
func behindSemaphore(limit int) spread {
	return func(do func(int)) func(int) {
		pool := workload.NewSemaphorePool(limit, do)
		return func(n int) {
			for i := range n {
				pool.Submit(i)
			}
		}
	}
}

func sharedPool(workers, room int) spread {
	return func(do func(int)) func(int) {
		pool := workload.NewChannelPool(workers, room, do)
		return func(n int) {
			for i := range n {
				pool.Submit(i)
			}
		}
	}
}

// perWorkerPool deals tasks in turn to workers that have a channel each.
func perWorkerPool(workers int) spread {
	return func(do func(int)) func(int) {
		pool := workload.NewShardedPool(workers, channelRoom, do)
		return func(n int) {
			for i := range n {
				pool.Submit(i, i)
			}
		}
	}
}

func withGrainFor(do func(int)) func(int) {
	return func(n int) {
		must(grain.For(context.Background(), n, func(_ context.Context, i int) error {
			do(i)
			return nil
		}))
	}
}

func withGrainPool(do func(int)) func(int) {
	pool := newGrainPool(do)
	return func(n int) {
		for i := range n {
			must(pool.Submit(context.Background(), i))
		}
	}
}

func newGrainPool[T any](do func(T), opts ...grain.Option) *grain.Pool[T] {
	return grain.NewPool(func(_ context.Context, item T) error {
		do(item)
		return nil
	}, func(_ T, err error) { must(err) }, opts...)
}

// must crashes the child, which fails its case, on an error from tasks that
// return none.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

// A shape is a way to run tasks 0 to n-1 and gather their results. It returns a
// run, which can be repeated, and the sum of the last run's results.
type shape func(n int, task workload.Task) (run func(), sum func() uint64)

func serial(n int, task workload.Task) (func(), func() uint64) {
	var total uint64
	return func() {
		var sum uint64
		for i := range n {
			sum += task(i)
		}
		total = sum
	}, func() uint64 { return total }
}

// onWaitGroup has each task add its result atomically and mark a WaitGroup.
func onWaitGroup(s spread) shape {
	return func(n int, task workload.Task) (func(), func() uint64) {
		var sum atomic.Uint64
		var done sync.WaitGroup
		feed := s(func(i int) {
			sum.Add(task(i))
			done.Done()
		})
		return func() {
			sum.Store(0)
			done.Add(n)
			feed(n)
			done.Wait()
		}, sum.Load
	}
}

// onChannel has each task answer on a channel that is drained meanwhile.
func onChannel(s spread) shape { return answering(s, channelRoom, true) }

// onRoomyChannel has each task answer on a channel with room for all, which is
// drained once all have been handed out.
func onRoomyChannel(s spread) shape {
	return func(n int, task workload.Task) (func(), func() uint64) { return answering(s, n, false)(n, task) }
}

func answering(s spread, room int, meanwhile bool) shape {
	return func(n int, task workload.Task) (func(), func() uint64) {
		var total uint64
		answers := make(chan uint64, room)
		feed := s(func(i int) { answers <- task(i) })
		return func() {
			if meanwhile {
				go feed(n)
			} else {
				feed(n)
			}
			var sum uint64
			for range n {
				sum += <-answers
			}
			total = sum
		}, func() uint64 { return total }
	}
}

// onOwnChannels gives each task a goroutine, and a new channel to answer on. Like
// onWaitGroup, it starts all the tasks before it waits for any.
func onOwnChannels(n int, task workload.Task) (func(), func() uint64) {
	var total uint64
	answers := make([]chan uint64, n)
	return func() {
		for i := range answers {
			answer := make(chan uint64, 1)
			answers[i] = answer
			go func() { answer <- task(i) }()
		}
		var sum uint64
		for i, answer := range answers {
			sum += <-answer
			answers[i] = nil
		}
		total = sum
	}, func() uint64 { return total }
}

// handSplit gives each of P goroutines an equal share, and each task a slot.
func handSplit(n int, task workload.Task) (func(), func() uint64) {
	slots, parts := make([]uint64, n), runtime.GOMAXPROCS(0)
	return func() {
		workload.Split(parts, n, func(lo, hi int) {
			for i := lo; i < hi; i++ {
				slots[i] = task(i)
			}
		})
	}, sumOf(slots)
}

// grainFor is grain.For with its default options, and a slot for each task.
func grainFor(n int, task workload.Task) (func(), func() uint64) {
	slots := make([]uint64, n)
	return func() {
		must(grain.For(context.Background(), n, func(_ context.Context, i int) error {
			slots[i] = task(i)
			return nil
		}))
	}, sumOf(slots)
}

func sumOf(slots []uint64) func() uint64 {
	return func() (sum uint64) {
		for _, v := range slots {
			sum += v
		}
		return sum
	}
}
