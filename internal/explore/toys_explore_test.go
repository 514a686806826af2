//go:build explore

package explore

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A toy is a small protocol with a known bug, which it has only if asked.
type toy struct {
	name        string
	preemptions int // the fewest that show the bug
	failure     string
	body        func(buggy bool)
}

var toys = []toy{
	{"lost update", 1, "counted 1", func(buggy bool) {
		var n atomic.Int32
		add := func() {
			if buggy {
				n.Store(n.Load() + 1)
			} else {
				n.Add(1)
			}
		}
		Together(add, add)
		Assert(n.Load() == 2, "counted %d", n.Load())
	}},
	{"plain write after its publication", 1, "read 0", func(buggy bool) {
		var ready atomic.Bool
		value := 0
		Together(func() {
			if buggy {
				ready.Store(true)
			}
			value = 1
			ready.Store(true)
		}, func() {
			if ready.Load() {
				Assert(value == 1, "read %d", value)
			}
		})
	}},
	{"lost wake-up", 1, "deadlock", func(buggy bool) {
		var work, asleep atomic.Bool
		wake := make(chan struct{}, 1)
		go func() {
			work.Store(true)
			if asleep.Load() {
				wake <- struct{}{}
			}
		}()
		if work.Load() {
			return
		}
		asleep.Store(true)
		if buggy || !work.Load() {
			<-wake
		}
	}},
	{"lock order", 1, "deadlock", func(buggy bool) {
		var a, b sync.Mutex
		lock := func(first, second *sync.Mutex) {
			first.Lock()
			defer first.Unlock()
			second.Lock()
			defer second.Unlock()
		}
		go lock(&a, &b)
		if buggy {
			lock(&b, &a)
		} else {
			lock(&a, &b)
		}
	}},
	{"signal for two waiters", 0, "deadlock", func(buggy bool) {
		cond, open := sync.Cond{L: new(sync.Mutex)}, false
		for range 2 {
			go func() {
				cond.L.Lock()
				defer cond.L.Unlock()
				for !open {
					cond.Wait()
				}
			}()
		}
		Settle()
		cond.L.Lock()
		defer cond.L.Unlock()
		if open = true; buggy {
			cond.Signal()
		} else {
			cond.Broadcast()
		}
	}},
	{"spin lock", 2, "both inside", func(buggy bool) {
		var locked atomic.Bool
		var inside atomic.Int32
		enter := func() {
			for buggy && locked.Load() || !buggy && !locked.CompareAndSwap(false, true) {
				runtime.Gosched()
			}
			locked.Store(true)
			Assert(inside.Add(1) == 1, "both inside")
			inside.Add(-1)
			locked.Store(false)
		}
		Together(enter, enter)
	}},
	{"spin on nobody", 0, "livelock", func(buggy bool) {
		var done atomic.Bool
		go done.Store(!buggy)
		for !done.Load() {
			runtime.Gosched()
		}
	}},
	{"select prefers neither", 0, "lost the result", func(buggy bool) {
		ctx, cancel := context.WithCancel(context.Background())
		results := make(chan int, 1)
		results <- 1
		cancel()
		select {
		case result, ok := <-results:
			Assert(result == 1 && ok, "got %d, %t", result, ok)
		case <-ctx.Done():
			Assert(!buggy, "lost the result")
		}
	}},
	{"sender left behind by a timeout", 1, "deadlock", func(buggy bool) {
		results := make(chan int, map[bool]int{false: 1}[buggy])
		ctx, cancel := context.WithTimeout(context.Background(), time.Hour)
		defer cancel()
		go func() { results <- 7 }()
		select {
		case result := <-results:
			Assert(result == 7, "got %d", result)
		case <-ctx.Done():
			Assert(errors.Is(ctx.Err(), context.DeadlineExceeded), "ended with %v", ctx.Err())
		}
	}},
	{"timer stopped too late", 1, "ran after Stop", func(buggy bool) {
		var stopped atomic.Bool
		timer := time.AfterFunc(time.Second, func() { Assert(!stopped.Load(), "ran after Stop") })
		stopped.Store(timer.Stop() || buggy)
	}},
	{"AfterFunc stopped too late", 1, "ran after stop", func(buggy bool) {
		var stopped atomic.Bool
		ctx, cancel := context.WithCancel(context.Background())
		stop := context.AfterFunc(ctx, func() { Assert(!stopped.Load(), "ran after stop") })
		go cancel()
		stopped.Store(stop() || buggy)
	}},
	{"Goexit skips the close", 0, "deadlock", func(buggy bool) {
		done := make(chan struct{})
		go func() {
			if !buggy {
				defer close(done)
			}
			runtime.Goexit()
		}()
		_, open := <-done
		Assert(!open, "received a value")
	}},
	{"closed twice", 1, "close of closed channel", func(buggy bool) {
		var closed atomic.Bool
		done := make(chan struct{})
		end := func() {
			if !closed.Load() && (!closed.Swap(true) || buggy) {
				close(done)
			}
		}
		Together(end, end)
	}},
}

// A recorder is a test that keeps its failure.
type recorder struct {
	testing.TB
	failure string
}

func (r *recorder) Fatal(args ...any) { r.Fatalf("%s", fmt.Sprint(args...)) }

func (r *recorder) Fatalf(format string, args ...any) {
	r.failure = fmt.Sprintf(format, args...)
	panic(r)
}

func failureOf(t *testing.T, test func(testing.TB)) (failure string) {
	r := &recorder{TB: t}
	defer func() {
		if value := recover(); value != nil && value != r {
			panic(value)
		}
		failure = r.failure
	}()
	test(r)
	return ""
}

func TestFindsAndReplaysKnownBugs(t *testing.T) {
	for _, toy := range toys {
		t.Run(toy.name, func(t *testing.T) {
			right, wrong := func() { toy.body(false) }, func() { toy.body(true) }
			All(t, right)
			Random(t, 200, right)
			if toy.preemptions > 0 {
				Bounded(t, toy.preemptions-1, wrong)
			}
			for name, search := range map[string]func(testing.TB){
				"Bounded": func(t testing.TB) { Bounded(t, toy.preemptions, wrong) },
				"Random":  func(t testing.TB) { Random(t, 2000, wrong) },
			} {
				failure := failureOf(t, search)
				_, schedule, _ := strings.Cut(failure, " -replay ")
				if !strings.Contains(failure, toy.failure) || !strings.Contains(failure, "toys_explore_test.go:") {
					t.Fatalf("%s reported %q, want %q and where", name, failure, toy.failure)
				}
				if again := replayed(t, schedule, wrong); !strings.Contains(again, toy.failure) {
					t.Errorf("%s: replaying %s gave %q, want %q", name, schedule, again, toy.failure)
				}
			}
		})
	}
}

func replayed(t *testing.T, schedule string, body func()) string {
	defer func(was string) { *replay = was }(*replay)
	*replay = schedule
	return failureOf(t, func(t testing.TB) { All(t, body) })
}

func TestRefusesAScheduleOfSomethingElse(t *testing.T) {
	for schedule, want := range map[string]string{"0:9": "does not fit", "999:1": "does not fit", "seven": "not a schedule"} {
		if got := replayed(t, schedule, func() { toys[0].body(false) }); !strings.Contains(got, want) {
			t.Errorf("replaying %s gave %q, want %q", schedule, got, want)
		}
	}
}

// Three goroutines that write twice each can do so in 6!/(2!2!2!) orders.
func TestAllMissesNoOrder(t *testing.T) {
	orders := map[int64]bool{}
	All(t, func() {
		var mu sync.Mutex
		var order int64
		writer := func(digit int64) func() {
			return func() {
				for range 2 {
					mu.Lock()
					order = 10*order + digit
					mu.Unlock()
				}
			}
		}
		Together(writer(1), writer(2), writer(3))
		orders[order] = true
	})
	if len(orders) != 90 {
		t.Errorf("saw %d orders, want 90", len(orders))
	}
}

func TestOnlyGoroutinesOfOneFunctionValueCountAsAlike(t *testing.T) {
	firsts := map[int32]bool{}
	Bounded(t, 0, func() {
		var first atomic.Int32
		for id := range int32(2) {
			go func() { first.CompareAndSwap(0, id+1) }()
		}
		Settle()
		firsts[first.Load()] = true
	})
	if len(firsts) != 2 {
		t.Errorf("only %v came first", firsts)
	}
}

func TestTimePassesInOrder(t *testing.T) {
	All(t, func() {
		began := time.Now()
		ticker := time.NewTicker(time.Second)
		defer ticker.Stop()
		<-ticker.C
		<-ticker.C
		time.Sleep(time.Millisecond)
		Assert(time.Since(began) > 2*time.Second, "only %v passed", time.Since(began))
	})
}
