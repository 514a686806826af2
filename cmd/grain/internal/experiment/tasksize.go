package experiment

import (
	"fmt"
	"math"
	"runtime"
	"strings"
	"time"

	"github.com/grain/grain/cmd/grain/internal/verdict"
	"github.com/grain/grain/internal/workload"
)

var (
	rootCounts  = []int{1, 10, 100, 1000, 5000}
	taskLengths = []time.Duration{100, time.Microsecond, 10 * time.Microsecond, shortTask, longTask, time.Millisecond}
	batchSizes  = []int{10, 100}
)

// How long 1,000 and 5,000 square roots took on B's machine.
const (
	shortTask = 45 * time.Microsecond
	longTask  = 230 * time.Microsecond
)

// A sizedTask is one row of the task-size experiment.
type sizedTask struct {
	key, label string
	tasks
}

func (t sizedTask) name(shape string, procs int) string {
	return fmt.Sprintf("TaskSize/task=%s/n=%d/shape=%s/procs=%d", t.key, t.n, shape, procs)
}

func (t sizedTask) inFull() string { return strings.Replace(t.label, "root", "square root", 1) }

// against is the measure "time in shape a / time in shape b" at one P.
func (t sizedTask) against(label, a, b string, procs int) verdict.Measure {
	return timeRatio(label, t.name(a, procs), t.name(b, procs))
}

func (t sizedTask) overhead() verdict.Measure {
	return t.against("for "+t.inFull()+" on one core, goroutines take {} as long as a loop", goroutineKey, loopKey, 1)
}

// bareKey is the shape that only calls the task: no signal, no collection.
const bareKey = "bare"

func batchKey(size int) string { return fmt.Sprintf("batch/size=%d", size) }

// sized takes as many tasks as fill a job of a fixed length, up to B's 700,000.
func (p Plan) sized(key, label string, task workload.Task, each time.Duration) sizedTask {
	if each >= shortTask {
		p = p.unreduced() // in a shorter job, the collection and waking a second core would decide
	}
	fit := int(pick(p, 4*time.Millisecond, 10*time.Millisecond, 300*time.Millisecond) / each)
	n := min(max(fit, pick(p, 2, 4, 8)*p.Procs), pick(p, 5000, 30_000, 700_000))
	return sizedTask{key, label, tasks{n, task, each}}
}

func (p Plan) rootsTask(roots int) sizedTask {
	label := count(roots) + " roots"
	if roots == 1 {
		label = "1 root"
	}
	return p.sized(fmt.Sprintf("%droots", roots), label, squareRoots(roots), time.Duration(2*roots))
}

func (p Plan) calibratedTask(length time.Duration) sizedTask {
	return p.sized(strings.Replace(length.String(), "µ", "u", 1), duration(length), p.spin(length), length)
}

func squareRoots(roots int) workload.Task {
	return func(i int) uint64 {
		var sum float64
		for k := range roots {
			sum += math.Sqrt(float64(i + k))
		}
		return math.Float64bits(sum)
	}
}

// thenCollect ends each run with a collection, so that a shape pays for its garbage.
func thenCollect(s shape) shape {
	return func(n int, task workload.Task) (func(), func() uint64) {
		run, sum := s(n, task)
		return func() {
			run()
			runtime.GC()
		}, sum
	}
}

// inBatches makes one task of every size tasks.
func inBatches(size int, s shape) shape {
	return func(n int, task workload.Task) (func(), func() uint64) {
		return s((n+size-1)/size, func(batch int) (sum uint64) {
			for i := batch * size; i < min(n, (batch+1)*size); i++ {
				sum += task(i)
			}
			return sum
		})
	}
}

func taskSize(p Plan) *experiment {
	e := &experiment{
		name:     "task-size",
		title:    "How long a task must be",
		question: "How long must a task be before a goroutine of its own pays?",
		method: []string{"Each task signals on a channel with room for all of them. It is either called in a loop or given a goroutine, and each timed run ends with a garbage collection. The overhead is the time with goroutines over the time of the loop, at P=1. " +
			"For tasks of 45 µs and more, a few percent decide the verdict, so the two shapes take turns in one process. The turn with the median ratio is the sample for that round.",
			"In article B, 1,000 and 5,000 square roots took 45 µs and 230 µs. They take far less today, so the lab also runs tasks that are calibrated to fixed lengths. A batch signals once, and grain.For writes each result to its own slot. " +
				"Batches are judged on tasks of ten roots at P=1, and the task of 100 ns on all processors.",
			"The break-even length is worked out from the longest calibrated task that is still too short, on the assumption that a goroutine costs the same at every length. Its interval comes from the calibrated task that is nearest to it."},
		show: showTaskSize,
	}
	add := func(t sizedTask, key string, s shape, procs int) {
		c := p.timed(t.name(key, procs), t.tasks, thenCollect(s))
		c.Procs = procs
		e.add(c)
	}
	loop, goroutines := onRoomyChannel(inLoop), onRoomyChannel(goroutineEach)
	addBoth := func(t sizedTask, procs int) {
		if t.each < shortTask {
			// In one process, the loop's collection would pay for the thousands of goroutines of its twin.
			add(t, loopKey, loop, procs)
			add(t, goroutineKey, goroutines, procs)
			return
		}
		c := p.twins(t.name(goroutineKey, procs), t.name(loopKey, procs), t.tasks, thenCollect(goroutines), thenCollect(loop))
		c.Procs = procs
		e.add(c)
	}
	for _, t := range p.sizedTasks() {
		for _, procs := range ascending(1, 2, p.Procs) {
			addBoth(t, procs)
		}
		add(t, forKey, grainFor, p.Procs)
	}
	one, ten := p.rootsTask(1), p.rootsTask(10)
	for _, size := range batchSizes {
		for _, procs := range ascending(1, 2) {
			add(ten, batchKey(size), inBatches(size, goroutines), procs)
		}
	}
	tiny, short, long := p.calibratedTask(100), p.calibratedTask(shortTask), p.calibratedTask(longTask)
	few, many := p.twoCounts()
	for _, t := range []sizedTask{few, many} {
		addBoth(t, 1)
	}
	for _, t := range []sizedTask{ten, p.rootsTask(1000)} {
		c := p.timed(t.name(bareKey, 1), t.tasks, serial)
		c.Procs = 1
		e.add(c)
	}
	for _, length := range []time.Duration{time.Microsecond, 10 * time.Microsecond, shortTask} { // the break-even lengths lie among these
		t := p.calibratedTask(length)
		for _, procs := range pick(p, []int{p.Procs}, []int{1, p.Procs}, []int{1, p.Procs}) {
			e.feature(t.name(loopKey, procs), t.name(goroutineKey, procs))
		}
	}

	secondCore := func(t sizedTask) verdict.Check {
		return timeRatio("tasks of "+t.inFull()+" take {} as long on two cores as on one", t.name(goroutineKey, 2), t.name(goroutineKey, 1)).Above(1)
	}
	speedUp := func(t sizedTask) verdict.Check {
		return t.against("for tasks of "+t.label+", goroutines are {} as fast as a loop", loopKey, goroutineKey, 2).Above(1.7)
	}
	e.claim("ten-roots-is-enough", "B", "A goroutine adds under 80% to a task of ten square roots.", ten.overhead().Below(1.8)).reduced = p.quick()
	e.claim("overhead-fades", "B", "A goroutine adds only a few percent to a task of 45 µs or more.", short.overhead().Below(1.05), long.overhead().Below(1.05))
	e.claim("count-independent", "B", "The overhead does not depend on the number of goroutines.",
		verdict.Formula(fmt.Sprintf("it is {} as high for %s tasks of 45 µs as for %s", count(many.n), count(few.n)), "x",
			func(v []float64) float64 { return (v[0] / v[1]) / (v[2] / v[3]) },
			timeOf(many.name(goroutineKey, 1)), timeOf(many.name(loopKey, 1)), timeOf(few.name(goroutineKey, 1)), timeOf(few.name(loopKey, 1))).Within(0.1)).
		aside = func(*view) string { return "The article ran up to 700K." }
	e.claim("batching-helps", "B", "Tiny tasks run much faster in batches.",
		ten.against("batches of 100 are {} as fast as a goroutine per task", goroutineKey, batchKey(100), 1).Above(1.5)).reduced = p.quick()
	e.claim("tiny-tasks-lose-on-two-cores", "B", "A second core makes tiny goroutines slower.", secondCore(one), secondCore(ten)).reduced = p.quick()
	e.claim("large-tasks-scale", "B", "Long tasks run nearly twice as fast on two cores.", speedUp(short), speedUp(long)).
		understated = when(p.unreduced().quick(), "its jobs were too short to hide the time that a second core takes to wake")
	e.claim("microsecond-rule", "B", "A goroutine is not worth it for 100 ns of work, and is free for 1 ms.",
		tiny.against("for 100 ns, goroutines take {} as long as a loop", goroutineKey, loopKey, p.Procs).Above(1),
		p.calibratedTask(time.Millisecond).overhead().Below(1.05))
	return e
}

func (p Plan) sizedTasks() []sizedTask {
	var all []sizedTask
	for _, roots := range rootCounts {
		all = append(all, p.rootsTask(roots))
	}
	for _, length := range taskLengths {
		all = append(all, p.calibratedTask(length))
	}
	return all
}

// twoCounts returns the 45 µs task at two counts ten times apart.
func (p Plan) twoCounts() (few, many sizedTask) {
	few = p.calibratedTask(shortTask)
	many = few
	few.n = pick(p, 20, 50, 1000)
	many.n = 10 * few.n
	return few, many
}
