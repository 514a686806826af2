package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/grain/grain/internal/workload"
)

// A job is n items of one task, with a check of their results. An impl uses
// the shape of the task that suits it, and may run the job many times over.
type job struct {
	ctx context.Context
	n   int

	each  itemFunc              // Does an item and stores its result.
	fill  rangeFunc             // Does the same for a range.
	value valueFunc             // Does an item and returns its result,
	store func(i int, v uint64) // which the consumer of a stream then stores.
	sum   sumFunc

	producers    int         // How many goroutines feed the items to a pool.
	beforeSubmit func(i int) // May be nil.

	in    []int    // The items, for those that take a slice.
	out   []uint64 // A slot for each result. Those that return a slice replace it.
	total uint64   // The result of a reduction.

	verify func(runs int) error
}

func newJob(n int) *job {
	return &job{ctx: context.Background(), n: n, producers: 1}
}

// slotJobs have each item write its own slot of a slice.
func slotJobs(newTask func() task, n int) func() *job {
	want := sync.OnceValues(func() (uint64, error) {
		out := make([]uint64, n)
		err := newTask().fill(out)(context.Background(), 0, n)
		return workload.Checksum(out), err
	})
	return func() *job {
		j, t, out := newJob(n), newTask(), make([]uint64, n)
		j.in, j.out = indexes(n), out
		for i := range n {
			out[i] = 0 // The write takes the page faults now, before the timing.
		}
		j.each, j.fill, j.value = t.each(out), t.fill(out), t.value
		j.store = func(i int, v uint64) { out[i] = v }
		j.verify = func(int) error { return checkSum(workload.Checksum(j.out), want) }
		return j
	}
}

// sumJobs add up the results.
func sumJobs(newTask func() task, n int) func() *job {
	want := sync.OnceValues(func() (uint64, error) { return newTask().sum(context.Background(), 0, n) })
	return func() *job {
		j := newJob(n)
		j.sum = newTask().sum
		j.verify = func(int) error { return checkSum(j.total, want) }
		return j
	}
}

// slotlessJobs are additions that take no memory for each item. They check one
// item in 1,024.
func slotlessJobs(n int) func() *job {
	const stride = 1024
	return func() *job {
		var total atomic.Uint64
		j := newJob(n)
		j.value = addTask().value
		store := func(i int, v uint64) {
			if i%stride == 0 {
				total.Add(v)
			}
		}
		j.store = store
		j.each = func(_ context.Context, i int) error { store(i, workload.Add(i)); return nil }
		j.verify = func(runs int) error {
			return checkSum(total.Load(), func() (want uint64, _ error) {
				for i := 0; i < n; i += stride {
					want += workload.Add(i) * uint64(runs)
				}
				return want, nil
			})
		}
		return j
	}
}

// countedJobs have each item make a call that gives no result, and count those that succeed.
func countedJobs(n int, call itemFunc) func() *job {
	return func() *job {
		var done atomic.Uint64
		j := newJob(n)
		j.in = indexes(n)
		j.setEach(func(ctx context.Context, i int) error {
			err := call(ctx, i)
			if err == nil {
				done.Add(1)
			}
			return err
		})
		j.verify = func(runs int) error {
			return checkSum(done.Load(), func() (uint64, error) { return uint64(runs) * uint64(n), nil })
		}
		return j
	}
}

// setEach makes each the task of every form, streams too.
func (j *job) setEach(each itemFunc) {
	j.each = each
	j.value = func(ctx context.Context, i int) (uint64, error) { return 0, each(ctx, i) }
	j.store = func(int, uint64) {}
}

func indexes(n int) []int {
	in := make([]int, n)
	for i := range in {
		in[i] = i
	}
	return in
}

func checkSum(got uint64, serial func() (uint64, error)) error {
	want, err := serial()
	if err == nil && got != want {
		return fmt.Errorf("wrong results: checksum %#x, but a plain loop gives %#x", got, want)
	}
	return err
}

func fedBy(producers int, newJob func() *job) func() *job {
	return func() *job {
		j := newJob()
		j.producers = producers
		return j
	}
}

// feed hands every item to submit.
func (j *job) feed(submit func(i int) error) error {
	if plain := submit; j.beforeSubmit != nil {
		submit = func(i int) error { j.beforeSubmit(i); return plain(i) }
	}
	return j.produce(func(lo, hi int) error {
		for i := lo; i < hi; i++ {
			if err := submit(i); err != nil {
				return err
			}
		}
		return nil
	})
}

// produce gives each producer its share of the items.
func (j *job) produce(share func(lo, hi int) error) error {
	if j.producers == 1 {
		return share(0, j.n)
	}
	return split(j.producers, j.n, share)
}

// split is workload.Split for shares that may fail.
func split(parts, n int, share func(lo, hi int) error) (all error) {
	var mu sync.Mutex
	workload.Split(parts, n, func(lo, hi int) {
		if err := share(lo, hi); err != nil {
			mu.Lock()
			defer mu.Unlock()
			all = errors.Join(all, err)
		}
	})
	return all
}

func TestWrongResultsAreCaught(t *testing.T) {
	const n = 3000
	nothing := func(context.Context, int) error { return nil }
	for name, c := range map[string]struct {
		newJob func() *job
		run    func(*job) error
	}{
		"skipped item":   {slotJobs(addTask, n), func(j *job) error { return j.loop(1, n) }},
		"wrong order":    {slotJobs(shaTask, n), func(j *job) error { defer slices.Reverse(j.out); return j.loop(0, n) }},
		"wrong sum":      {sumJobs(addTask, n), func(j *job) (err error) { j.total, err = j.sum(j.ctx, 0, n-1); return err }},
		"stopped early":  {slotlessJobs(n), func(j *job) error { return j.loop(0, n/2) }},
		"repeated items": {slotlessJobs(n), func(j *job) error { return errors.Join(j.loop(0, n), j.loop(0, 1)) }},
		"skipped call":   {countedJobs(n, nothing), func(j *job) error { return j.loop(1, n) }},
		"key's order":    {keyedJobs(n), func(j *job) error { return errors.Join(j.loop(1, n), j.loop(0, 1)) }},
	} {
		j := c.newJob()
		if err := c.run(j); err != nil || j.verify(1) == nil {
			t.Errorf("%s: the run gave %v, and the check %v", name, err, j.verify(1))
		}
	}
}
