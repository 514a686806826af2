package bench

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/grain/grain/internal/cputime"
	"github.com/grain/grain/internal/workload"
)

// units tells readers of the benchmark format which way is better.
const units = `Unit cpu-ns/op better=lower
Unit ns/task better=lower
Unit cpu-ns/task better=lower
Unit allocs/task better=lower
Unit goroutines better=lower
Unit delay-ns better=lower
Unit peak-MiB better=lower
Unit tasks/s better=higher
Unit refused-% better=lower
`

func TestMain(m *testing.M) {
	flag.Parse()
	if role, arg, ok := strings.Cut(os.Getenv(childVariable), " "); ok {
		if err := childRoles[role](arg); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	if flag.Lookup("test.bench").Value.String() != "" {
		fmt.Print(units)
	}
	m.Run()
}

// childVariable holds the role and argument of a process that a benchmark started.
const childVariable = "GRAIN_BENCH_CHILD"

var childRoles = map[string]func(arg string) error{"spin": spinInChild, "memory": peakInChild, "program": programInChild}

// inChild runs this program again in one of childRoles, and returns what it printed.
func inChild(role string, arg int) ([]byte, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, fmt.Sprint("-test.short=", testing.Short()))
	cmd.Env = append(os.Environ(), fmt.Sprintf("%s=%s %d", childVariable, role, arg), fmt.Sprint("GOMAXPROCS=", procs()))
	cmd.Stderr = os.Stderr
	return cmd.Output()
}

func procs() int { return runtime.GOMAXPROCS(0) }

// ceiling is the most that grain runs at once by default.
func ceiling() int { return max(64, procs()) }

// scaled shrinks a size under -short.
func scaled[N int | time.Duration](n N) N {
	if testing.Short() {
		return max(1, n/50)
	}
	return n
}

// An impl is one way to run a job. It starts and stops its own workers.
type impl struct {
	name string
	run  func(j *job) error
}

// compare has a sub-benchmark of row for each impl, each on a job of its own.
func compare(b *testing.B, row string, measure func(*testing.B, impl, *job), newJob func() *job, impls ...impl) {
	for _, im := range impls {
		b.Run(row+"/impl="+im.name, func(b *testing.B) {
			j := newJob()
			wakeCores()
			measure(b, im, j)
		})
	}
}

// perCall reports the cost of a whole job.
func perCall(b *testing.B, im impl, j *job) {
	b.ReportAllocs()
	cpu, _ := repeat(b, im, j)
	b.ReportMetric(float64(cpu)/float64(b.N), "cpu-ns/op")
}

// perTask reports the cost of one item of a job.
func perTask(b *testing.B, im impl, j *job) {
	cpu, allocs := repeat(b, im, j)
	tasks := float64(b.N) * float64(j.n)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(b.Elapsed())/tasks, "ns/task")
	b.ReportMetric(float64(cpu)/tasks, "cpu-ns/task")
	b.ReportMetric(float64(allocs)/tasks, "allocs/task")
}

// repeat is the benchmark's loop. It checks the results, and returns the costs of all runs.
func repeat(b *testing.B, im impl, j *job) (cpu time.Duration, allocs uint64) {
	var before, after runtime.MemStats
	runtime.GC() // Making the job may have started a collection.
	runtime.ReadMemStats(&before)
	start := cpuUsed(b)
	for b.Loop() {
		if err := im.run(j); err != nil {
			b.Fatal(err)
		}
	}
	cpu = cpuUsed(b) - start
	runtime.ReadMemStats(&after)
	if err := j.verify(b.N); err != nil {
		b.Fatal(err)
	}
	return cpu, after.Mallocs - before.Mallocs
}

// wakeCores computes until the process has all its cores. After a quiet spell
// the kernel may keep its threads on one for a second, and whichever benchmark
// came next would run as if on one core.
func wakeCores() {
	if testing.Short() || coresAreTaken {
		return
	}
	const length, patience = 2 * ms, 3 * time.Second
	spin := spinFor(length)
	for began := time.Now(); time.Since(began) < patience; {
		start := time.Now()
		workload.Split(procs(), procs(), func(i, _ int) { spin(i) })
		if time.Since(start) < length*3/2 {
			return
		}
	}
	coresAreTaken = true
	fmt.Fprintln(os.Stderr, "bench: this process does not get GOMAXPROCS cores, so its figures may mislead")
}

var coresAreTaken bool

func cpuUsed(b *testing.B) time.Duration {
	used, err := cputime.Used()
	if err != nil {
		b.Fatal(err)
	}
	return used
}
