// Package workload has the CPU tasks, the model backends and the baseline pools
// that the lab, the sweeps, the benchmarks and the tests share.
package workload

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"strconv"
	"sync"
	"time"
)

// A Task is CPU work on item i. Its result depends on i alone. Callers store
// it and compare with a serial run, which also keeps the work from being
// optimised away. The tasks of this package do not allocate.
type Task func(i int) uint64

// Add is the smallest task: one integer addition.
func Add(i int) uint64 { return uint64(i) + 1 }

// SHA returns the first eight bytes of the SHA-256 of "payload-<i>".
func SHA(i int) uint64 {
	var buf [32]byte
	sum := sha256.Sum256(strconv.AppendInt(append(buf[:0], "payload-"...), int64(i), 10))
	return binary.BigEndian.Uint64(sum[:])
}

// Spin returns a task of the given number of steps; see [Steps].
func Spin(steps int) Task {
	return func(i int) uint64 { return spin(uint64(i), steps) }
}

// Each step needs the one before, so neither the compiler nor the processor
// can shorten the chain.
//
//go:noinline
func spin(x uint64, steps int) uint64 {
	for range steps {
		x = (x^x>>29)*0x9e3779b97f4a7c15 + 1
	}
	return x
}

// Steps returns how many steps of [Spin] keep one core of this machine busy for
// d, and at least 1. A count of steps, unlike a deadline, is the same work
// however often the task is preempted.
//
// The first call calibrates for some 20 ms. It needs the real clock, so it must
// be made outside testing/synctest. Each process calibrates for itself: to give
// two processes the same work, pass the steps from one to the other.
func Steps(d time.Duration) int {
	return int(min(max(1, math.Round(d.Seconds()*stepsPerSecond())), math.MaxInt32))
}

var stepsPerSecond = sync.OnceValue(func() float64 {
	const trials, longEnough = 20, 500 * time.Microsecond
	var best float64
	var x uint64
	for steps, done := 1<<16, 0; done < trials; {
		start := time.Now()
		x = spin(x, steps)
		switch took := time.Since(start); {
		case took >= longEnough:
			// Interference only ever slows a trial, so the fastest is the truest.
			best = max(best, float64(steps)/took.Seconds())
			done++
		case steps < 1<<28:
			steps *= 2
		default:
			panic("workload: Steps needs a clock that moves; call it outside testing/synctest")
		}
	}
	return best
})

// Checksum folds results into one number that depends on their order.
func Checksum(results []uint64) uint64 {
	var sum uint64
	for _, r := range results {
		sum = sum*0x100000001b3 + r
	}
	return sum
}
