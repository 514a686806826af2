package bench

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"
)

// A sizedTask has fewer items the longer it takes, which keeps the runs short.
type sizedTask struct {
	name                 string
	task                 func() task
	loopItems, poolItems int
}

var sizedTasks = []sizedTask{
	{"task=add", addTask, 1_000_000, 50_000},
	{"task=sha", shaTask, 200_000, 30_000},
	{"task=1us", spinTask(time.Microsecond), 40_000, 15_000},
	{"task=10us", spinTask(10 * time.Microsecond), 4_000, 3_000},
}

func (t sizedTask) loopJobs() func() *job { return slotJobs(t.task, scaled(t.loopItems)) }
func (t sizedTask) poolJobs() func() *job { return slotJobs(t.task, scaled(t.poolItems)) }

func BenchmarkFor(b *testing.B) {
	for _, t := range sizedTasks {
		compare(b, t.name, perTask, t.loopJobs(), grainFor, cancellable(grainFor), handSplit, plainLoop, concIter(procs()))
	}
}

func BenchmarkMap(b *testing.B) {
	for _, t := range sizedTasks {
		compare(b, t.name, perTask, t.loopJobs(), grainMap, cancellable(grainMap), handSplitMap, concMap)
	}
}

func BenchmarkChunks(b *testing.B) {
	for _, t := range sizedTasks {
		compare(b, t.name, perTask, t.loopJobs(), grainChunks, handSplitChunks)
	}
}

func BenchmarkReduce(b *testing.B) {
	for _, t := range sizedTasks {
		compare(b, t.name, perTask, sumJobs(t.task, scaled(t.loopItems)), grainReduce, handSplitReduce)
	}
}

func BenchmarkPool(b *testing.B) {
	for _, t := range sizedTasks {
		jobs := t.poolJobs()
		for _, producers := range []int{1, 8} {
			compare(b, fmt.Sprintf("%s/producers=%d", t.name, producers), perTask, fedBy(producers, jobs), pools(grainPool)...)
		}
	}
}

func BenchmarkPipe(b *testing.B) {
	for _, t := range sizedTasks {
		compare(b, t.name, perTask, t.poolJobs(), grainPipe, concStream(procs()), rillOrdered)
	}
}

func BenchmarkRun(b *testing.B) {
	for _, t := range sizedTasks {
		compare(b, t.name, perTask, t.poolJobs(), closurePools(grainRun)...)
	}
}

// BenchmarkShortCall makes small calls back to back.
func BenchmarkShortCall(b *testing.B) {
	for _, c := range []struct {
		name  string
		task  func() task
		items int
	}{
		{"add", addTask, 100},
		{"5us", spinTask(5 * time.Microsecond), 10},
		{"5us", spinTask(5 * time.Microsecond), 100},
		{"200us", spinTask(200 * time.Microsecond), 2},
	} {
		compare(b, fmt.Sprintf("task=%s/items=%d", c.name, c.items), perCall, slotJobs(c.task, c.items),
			grainFor, handSplit, plainLoop, concIter(procs()), errGroup)
	}
}

// BenchmarkUneven has tasks of a microsecond among which some are long, so that
// equal shares or large batches leave cores idle.
func BenchmarkUneven(b *testing.B) {
	n := scaled(20_000)
	for _, c := range []struct {
		name   string
		long   time.Duration
		isLong func(i int) bool
	}{
		{"long=few", scaled(5 * time.Millisecond), func(i int) bool { return i%(n*3/10) == n/20 }},
		{"long=last", 100 * time.Microsecond, func(i int) bool { return i >= n-n/100 }},
	} {
		jobs := slotJobs(func() task {
			quick, slow := spinFor(time.Microsecond), spinFor(c.long)
			return taskOf(func(i int) uint64 {
				if c.isLong(i) {
					return slow(i)
				}
				return quick(i)
			})
		}, n)
		compare(b, c.name+"/form=For", perTask, jobs, grainFor, handSplit, concIter(procs()))
		compare(b, c.name+"/form=Pool", perTask, jobs, grainPool, channelPool, pondPool)
	}
}

// BenchmarkDelay submits an item each millisecond to a pool that is otherwise idle.
func BenchmarkDelay(b *testing.B) {
	compare(b, "gap=1ms", func(b *testing.B, im impl, j *job) {
		submitted, delays := make([]time.Time, j.n), make([]time.Duration, j.n)
		each := j.each
		j.beforeSubmit = func(i int) {
			time.Sleep(time.Millisecond)
			submitted[i] = time.Now()
		}
		j.each = func(ctx context.Context, i int) error {
			delays[i] = time.Since(submitted[i])
			return each(ctx, i)
		}
		cpu, _ := repeat(b, im, j)
		slices.Sort(delays)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(float64(delays[j.n/2]), "delay-ns")
		b.ReportMetric(float64(cpu)/float64(b.N*j.n), "cpu-ns/task")
	}, slotJobs(addTask, scaled(30)), pools(grainPool)...)
}
