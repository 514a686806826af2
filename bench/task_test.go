package bench

import (
	"context"
	"time"

	"github.com/grain/grain/internal/workload"
)

type (
	itemFunc  = func(ctx context.Context, i int) error
	valueFunc = func(ctx context.Context, i int) (uint64, error)
	rangeFunc = func(ctx context.Context, lo, hi int) error
	sumFunc   = func(ctx context.Context, lo, hi int) (uint64, error)
)

// A task is one piece of work in each of the shapes that the forms call.
type task struct {
	value valueFunc
	sum   sumFunc
	each  func(out []uint64) itemFunc
	fill  func(out []uint64) rangeFunc
}

// addTask is spelled out so that the addition is inlined. Through taskOf it
// would cost a second indirect call, which would hide part of grain's overhead.
func addTask() task {
	return task{
		value: func(_ context.Context, i int) (uint64, error) { return workload.Add(i), nil },
		sum: func(_ context.Context, lo, hi int) (sum uint64, _ error) {
			for i := lo; i < hi; i++ {
				sum += workload.Add(i)
			}
			return sum, nil
		},
		each: func(out []uint64) itemFunc {
			return func(_ context.Context, i int) error { out[i] = workload.Add(i); return nil }
		},
		fill: func(out []uint64) rangeFunc {
			return func(_ context.Context, lo, hi int) error {
				for i := lo; i < hi; i++ {
					out[i] = workload.Add(i)
				}
				return nil
			}
		},
	}
}

func taskOf(work workload.Task) task {
	return task{
		value: func(_ context.Context, i int) (uint64, error) { return work(i), nil },
		sum: func(_ context.Context, lo, hi int) (sum uint64, _ error) {
			for i := lo; i < hi; i++ {
				sum += work(i)
			}
			return sum, nil
		},
		each: func(out []uint64) itemFunc {
			return func(_ context.Context, i int) error { out[i] = work(i); return nil }
		},
		fill: func(out []uint64) rangeFunc {
			return func(_ context.Context, lo, hi int) error {
				for i := lo; i < hi; i++ {
					out[i] = work(i)
				}
				return nil
			}
		},
	}
}

func shaTask() task { return taskOf(workload.SHA) }

func spinFor(d time.Duration) workload.Task { return workload.Spin(workload.Steps(d)) }

func spinTask(d time.Duration) func() task {
	return func() task { return taskOf(spinFor(d)) }
}
