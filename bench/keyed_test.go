package bench

import (
	"context"
	"errors"
	"testing"

	"github.com/grain/grain"
	"github.com/grain/grain/internal/workload"
)

const keys = 1000

func keyOf(i int) int { return i % keys }

// BenchmarkKeyed keeps the items of each key in order.
func BenchmarkKeyed(b *testing.B) {
	compare(b, "task=add", perTask, keyedJobs(scaled(200_000)),
		impl{"grain", func(j *job) error {
			p := grain.NewKeyedPool(keyOf, j.each, func(int, error) {})
			err := j.feed(func(i int) error { return p.Submit(j.ctx, i) })
			return errors.Join(err, p.Close(j.ctx))
		}},
		impl{"channel", func(j *job) error {
			p := workload.NewShardedPool(procs(), workload.QueueLength, j.do)
			defer p.Close()
			return j.feed(func(i int) error { p.Submit(keyOf(i), i); return nil })
		}},
	)
}

// keyedJobs fold each item into the state of its key, where the order shows.
func keyedJobs(n int) func() *job {
	folding := func() *job {
		j, state := newJob(n), make([]uint64, keys)
		j.out = state
		j.each = func(_ context.Context, i int) error {
			state[keyOf(i)] = 31*state[keyOf(i)] + workload.Add(i)
			return nil
		}
		return j
	}
	return func() *job {
		j := folding()
		j.verify = func(runs int) error {
			return checkSum(workload.Checksum(j.out), func() (_ uint64, err error) {
				serial := folding()
				for range runs {
					err = errors.Join(err, serial.loop(0, n))
				}
				return workload.Checksum(serial.out), err
			})
		}
		return j
	}
}
