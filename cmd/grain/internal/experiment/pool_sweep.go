package experiment

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"sync"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/internal/workload"
)

const cacheBytes = 256 << 10

// forCeiling is the most tasks that grain.For runs at once by default.
func (p Plan) forCeiling() int { return max(64, p.Procs) }

// hashPayload is D's job. Unlike workload.SHA it allocates, as D's does.
func hashPayload(i int) uint64 {
	sum := sha256.Sum256([]byte(fmt.Sprintf("payload-%d", i)))
	return binary.BigEndian.Uint64(sum[:])
}

func sleepMillisecond(i int) uint64 {
	time.Sleep(time.Millisecond)
	return workload.Add(i)
}

// inSlots has each task write to its own slot and mark a WaitGroup.
func inSlots(s spread) shape {
	return func(n int, task workload.Task) (func(), func() uint64) {
		slots := make([]uint64, n)
		var done sync.WaitGroup
		feed := s(func(i int) {
			slots[i] = task(i)
			done.Done()
		})
		return func() {
			done.Add(n)
			feed(n)
			done.Wait()
		}, sumOf(slots)
	}
}

// freshPool makes its workers and their channel anew in each run.
func freshPool(workers int) shape {
	return func(n int, task workload.Task) (func(), func() uint64) {
		slots := make([]uint64, n)
		return func() {
			pool := workload.NewChannelPool(workers, n, func(i int) { slots[i] = task(i) })
			for i := range n {
				pool.Submit(i)
			}
			pool.Close()
		}, sumOf(slots)
	}
}

// newRereader returns the cache job, with a buffer of its own. All buffers have
// the same contents, so the result does not depend on the worker.
func newRereader() workload.Task {
	const wordsPerLine = 8
	words := make([]uint64, cacheBytes/8)
	for w := 0; w < len(words); w += wordsPerLine {
		words[w] = uint64(w)
	}
	return func(i int) uint64 {
		sum := uint64(i)
		for w := 0; w < len(words); w += wordsPerLine {
			sum += words[w]
		}
		return sum
	}
}

// rereadShared is the cache job for the serial checksum. It makes its buffer
// when first called, as most processes never call it.
func rereadShared() workload.Task {
	task := sync.OnceValue(newRereader)
	return func(i int) uint64 { return task()(i) }
}

// poolWithBuffers is freshPool for workers that each have a buffer, which the
// workers of a ChannelPool cannot.
func poolWithBuffers(workers int) shape {
	return func(n int, _ workload.Task) (func(), func() uint64) {
		rereaders := make([]workload.Task, workers)
		for w := range rereaders {
			rereaders[w] = newRereader()
		}
		slots := make([]uint64, n)
		return func() {
			queue := make(chan int, n)
			var done sync.WaitGroup
			for _, reread := range rereaders {
				done.Go(func() {
					for i := range queue {
						slots[i] = reread(i)
					}
				})
			}
			for i := range n {
				queue <- i
			}
			close(queue)
			done.Wait()
		}, sumOf(slots)
	}
}

func forWithBuffers(n int, _ workload.Task) (func(), func() uint64) {
	return forWithLocal(n, newRereader, func(task workload.Task, i int) uint64 { return task(i) })
}

// forWithLocal is grainFor for a task that needs a value of its worker's own.
func forWithLocal[T any](n int, create func() T, task func(local T, i int) uint64) (func(), func() uint64) {
	slots, local := make([]uint64, n), grain.NewLocal(create)
	return func() {
		must(grain.For(context.Background(), n, func(ctx context.Context, i int) error {
			slots[i] = task(local.Get(ctx), i)
			return nil
		}))
	}, sumOf(slots)
}
