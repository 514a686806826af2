package sim

import (
	"errors"
	"strconv"
	"strings"
	"unsafe"
)

// rewritten is set by the files of the overlay.
var rewritten bool

// MarkRewritten records that the overlay is in use.
func MarkRewritten() bool {
	rewritten = true
	return true
}

// Rewritten reports whether the code under test uses this package.
func Rewritten() bool { return rewritten }

// Go stands in for the go statement.
func Go(fn func()) { spawn(fn, nil) }

// GoAlike is Go for a statement that calls fn, of type F, with no arguments.
// Goroutines of one and the same function value are alike until they begin.
func GoAlike[F any](fn F, call func()) { spawn(call, *(*unsafe.Pointer)(unsafe.Pointer(&fn))) }

func spawn(fn func(), closure unsafe.Pointer) {
	active.start(fn, mix(active.current.history, 2)).closure = closure
	see(0)
	step("", nil)
}

// Together is a WaitGroup that adds no steps of its own.
func Together(fns []func()) {
	left, histories := len(fns), uint64(0)
	for _, fn := range fns {
		see(0)
		active.start(func() {
			defer func() { left, histories = left-1, histories+active.current.history }()
			fn()
		}, mix(active.current.history, 2))
	}
	step("Together", func() bool { return left == 0 })
	see(histories)
}

// Gosched is a preemption point at first. A goroutine that keeps calling it is
// waiting for another, and then runs only after a write or when no other can.
func Gosched() {
	g := active.current
	g.yields++
	g.idle = g.spinning()
	step("Gosched", nil)
	g.idle = false
}

// GOMAXPROCS is 2 at the start of each run, on any machine.
func GOMAXPROCS(n int) int {
	if active == nil {
		return 2
	}
	was := active.procs
	if n > 0 {
		active.procs = n
	}
	return was
}

// N stands in for rand.N, and gives one end of the range or the other.
func N[Int ~int | ~int32 | ~int64 | ~uint | ~uint32 | ~uint64](n Int) Int {
	return []Int{n - 1, 0}[choice(2, true)]
}

// Sample stands in for metrics.Sample.
type Sample struct {
	Name  string
	Value gauge
}

type gauge uint64

func (g gauge) Uint64() uint64 { return uint64(g) }

// Read stands in for metrics.Read, in a process that is quiet until Crowd is called.
func Read(samples []Sample) {
	for i := range samples {
		if samples[i].Value = 0; strings.Contains(samples[i].Name, "/runn") {
			samples[i].Value = gauge(1 + active.crowd)
		}
	}
}

// Crowd makes Read report many more goroutines for the rest of the run.
func Crowd() { active.crowd += 50 }

// Stack stands in for runtime.Stack, and gives the header alone.
func Stack(buf []byte, _ bool) int {
	return copy(buf, "goroutine "+strconv.Itoa(active.current.id)+" [running]:\n")
}

// Weak stands in for weak.Pointer. It is strong, as no schedule could repeat what the collector does.
type Weak[T any] struct{ value *T }

// MakeWeak stands in for weak.Make.
func MakeWeak[T any](value *T) Weak[T] { return Weak[T]{value} }

// Value returns what w was made from.
func (w Weak[T]) Value() *T { return w.value }

// Choose returns any of 0 to n-1.
func Choose(n int) int { return choice(n, false) }

// Settle returns when all other goroutines are blocked.
func Settle() {
	g := active.current
	g.settling = true
	step("Settle", nil)
	g.settling = false
	see(active.state())
}

// Leftovers counts the other goroutines, and the timers that are set.
func Leftovers() (goroutines, timers int) { return len(active.live) - 1, len(active.timers) }

// Serially calls fn under one fixed schedule.
func Serially(fn func()) {
	r := active
	r.serial++
	defer func() { r.serial-- }()
	fn()
}

// Fail ends the run. Unlike a panic, it cannot be recovered from.
func Fail(message string) {
	r := active
	r.failure = errors.New(message)
	if r.trace != nil {
		r.trace.arrive(r.current.id, "Fail")
	}
	r.current.suspend(struct{}{})
}
