package grainbench_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"sync/atomic"
	"testing"

	"github.com/grain/grain/grainbench"
)

const fixtureVariable = "GRAINBENCH_TEST_FIXTURE"

// BenchmarkFixture is what the tests run, in a process of its own.
func BenchmarkFixture(b *testing.B) {
	nothing := func(context.Context, int) error { return nil }
	switch os.Getenv(fixtureVariable) {
	case "sound":
		grainbench.Sweep(b, 300, nothing)
	case "error":
		grainbench.Sweep(b, 300, func(_ context.Context, i int) error {
			if i >= 150 {
				return errors.New("no such row")
			}
			return nil
		})
	case "parked": // every goroutine is alive at once
		const n = 5000
		var arrived atomic.Int64
		all := make(chan struct{})
		grainbench.Sweep(b, n, func(context.Context, int) error {
			switch arrived.Add(1) {
			case 1: // the call before the first pass
				return nil
			case 1 + n:
				close(all)
			}
			<-all
			return nil
		})
	case "panic":
		grainbench.Sweep(b, 300, func(context.Context, int) error { panic("out of range") })
	case "empty":
		grainbench.Sweep(b, 0, nothing)
	case "nil":
		grainbench.Sweep(b, 1, nil)
	case "twice":
		grainbench.Sweep(b, 1, nothing)
		grainbench.Sweep(b, 1, nothing)
	default:
		b.Skip("run by TestSweep")
	}
}

func TestSweep(t *testing.T) {
	for name, test := range map[string]struct {
		fixture, plan string
		fails         bool
		want          []string
	}{
		"under go test": {fixture: "sound", want: []string{
			`shape=serial-2\s.* ns/op.* 300\S* items/op.* ns/item.* B/op.* allocs/op`,
			`shape=goroutines-2\s`, `shape=grain-2\s`,
			`workers=1/batch=1-2\s.* busy-ns/item`, `workers=256/batch=1-2\s`, `workers=2/batch=64-2\s`,
		}},
		"with a plan": {fixture: "sound", plan: "shape=pool/workers=5/batch=2:20 shape=serial:999", want: []string{
			`workers=5/batch=2-2\s.* 300\S* all-items.* idle-ns/item.* 20\S* items/op.*\n(.*\n)?.*shape=serial-2\s.* 300\S* items/op.*\nPASS`,
		}},
		"memory counts stacks":   {fixture: "parked", plan: "shape=goroutines:5000", want: []string{`\s\d{8,} peak-B`}},
		"an error":               {fixture: "error", fails: true, want: []string{`item 150: no such row\n--- FAIL: BenchmarkFixture\nFAIL`}},
		"an error in a part":     {fixture: "error", plan: "shape=grain:2", fails: true, want: []string{`item (1[5-9]|2\d)\d: no such row`}},
		"a panic":                {fixture: "panic", fails: true, want: []string{`--- FAIL: BenchmarkFixture/shape=serial\n.*panic: out of range\n.*BenchmarkFixture.*\n.*grainbench_test.go`}},
		"an unknown plan":        {fixture: "sound", plan: "shape=ring:1", fails: true, want: []string{`GRAINBENCH_PLAN.*update`}},
		"no items":               {fixture: "empty", fails: true, want: []string{`n is 0`}},
		"no function":            {fixture: "nil", fails: true, want: []string{`fn is nil`}},
		"two sweeps of one name": {fixture: "twice", fails: true, want: []string{`its own b.Run`}},
	} {
		t.Run(name, func(t *testing.T) {
			cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^$", "-test.bench=Fixture", "-test.benchtime=2x")
			cmd.Env = append(os.Environ(), fixtureVariable+"="+test.fixture, "GRAINBENCH_PLAN="+test.plan, "GOMAXPROCS=2", "GORACE=atexit_sleep_ms=0")
			out, err := cmd.CombinedOutput()
			if (err != nil) != test.fails {
				t.Fatalf("error is %v:\n%s", err, out)
			}
			for _, want := range test.want {
				if !regexp.MustCompile(want).Match(out) {
					t.Errorf("nothing matches %s in:\n%s", want, out)
				}
			}
		})
	}
}
