package grain

import (
	"context"
	"sync/atomic"
	"time"
)

// await waits for ready. It gives up with the context's error, or with ErrFull
// after maxWait unless that is unset.
func await(ctx context.Context, ready <-chan struct{}, maxWait time.Duration) error {
	done := ctx.Done()
	if done == nil && maxWait == unset {
		<-ready // far cheaper than a select
		return nil
	}
	var timeout <-chan time.Time
	if maxWait != unset {
		timer := time.NewTimer(maxWait)
		defer timer.Stop()
		timeout = timer.C
	}
	select {
	case <-ready:
		return nil
	case <-done:
		return contextError(ctx)
	case <-timeout:
		return ErrFull
	}
}

// A bell wakes one goroutine that waits for a condition. Ringing costs one
// read while nobody listens, so it can be done for every item.
type bell struct {
	listening atomic.Bool
	rung      chan struct{}
}

func (b *bell) init() { b.rung = make(chan struct{}, 1) }

// ring must follow every change that can make the listener's condition true.
func (b *bell) ring() {
	if b.listening.Load() {
		b.wake()
	}
}

func (b *bell) wake() {
	if b.listening.Swap(false) {
		signal(b.rung)
	}
}

// signal leaves a token in a channel with room for one, unless one is there.
func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// waitFor returns true once holds does, and false if ctx ends first.
func (b *bell) waitFor(ctx context.Context, holds func() bool) bool {
	defer b.listening.Store(false)
	for {
		// Listen before looking: a change that holds misses will then ring.
		b.listening.Store(true)
		if holds() {
			return true
		}
		select {
		case <-b.rung:
		case <-ctx.Done():
			return false
		}
	}
}

// pause keeps the processor for about a microsecond and touches no shared
// memory. It counts instead of reading the clock, which stands still in synctest.
func pause() {
	for range pauseSpins {
	}
}

const pauseSpins = 3000

// cacheLine keeps fields that different goroutines write off each other's
// cache lines. Some processors have lines of 128 bytes, or fetch them in pairs.
type cacheLine [128]byte
