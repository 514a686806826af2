package workload

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const ms = time.Millisecond

func TestTasksDependOnTheItemAndDoNotAllocate(t *testing.T) {
	for name, task := range map[string]Task{"add": Add, "sha": SHA, "spin": Spin(10)} {
		if first := task(1); first != task(1) || first == task(2) {
			t.Errorf("%s: results for 1, 1, 2 are %d, %d, %d", name, first, task(1), task(2))
		}
		if n := testing.AllocsPerRun(100, func() { task(123456789) }); n != 0 {
			t.Errorf("%s allocates %v times", name, n)
		}
	}
}

func TestSHA(t *testing.T) {
	sum := sha256.Sum256([]byte("payload-42"))
	if got, want := SHA(42), binary.BigEndian.Uint64(sum[:]); got != want {
		t.Errorf("SHA(42) = %x, want %x", got, want)
	}
}

func TestStepsGrowWithTheDuration(t *testing.T) {
	short, long := Steps(ms), Steps(10*ms)
	if Steps(0) != 1 || long < 9*short || long > 11*short {
		t.Errorf("steps for 0, 1 ms, 10 ms = %d, %d, %d", Steps(0), short, long)
	}
	if Spin(short)(1) == Spin(short+1)(1) {
		t.Error("one more step left the result unchanged")
	}
}

func TestChecksumSeesOrder(t *testing.T) {
	if Checksum([]uint64{1, 2}) == Checksum([]uint64{2, 1}) {
		t.Error("swapped results have the same checksum")
	}
}

// burst makes n calls at once and returns their latencies, sorted, and how many were refused.
func burst(ctx context.Context, b Backend, n int) (took []time.Duration, refused int) {
	var wg sync.WaitGroup
	took = make([]time.Duration, n)
	errs := make([]error, n)
	for i := range n {
		wg.Go(func() {
			start := time.Now()
			errs[i] = b(ctx)
			took[i] = time.Since(start)
		})
	}
	wg.Wait()
	for _, err := range errs {
		if errors.Is(err, ErrRefused) {
			refused++
		}
	}
	slices.Sort(took)
	return took, refused
}

func TestBackends(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for name, c := range map[string]struct {
			backend Backend
			took    []time.Duration
			refused int
		}{
			"sleeping":   {Sleeping(20 * ms), []time.Duration{20 * ms, 20 * ms, 20 * ms, 20 * ms}, 0},
			"queueing":   {Queueing(2, 20*ms), []time.Duration{20 * ms, 20 * ms, 40 * ms, 40 * ms}, 0},
			"collapsing": {Collapsing(2, 20*ms), []time.Duration{20 * ms, 20 * ms, 45 * ms, 80 * ms}, 0},
			"refusing":   {Refusing(2, 20*ms), []time.Duration{2 * ms, 2 * ms, 20 * ms, 20 * ms}, 2},
		} {
			for range 2 { // The second burst shows that the first gave its slots back.
				if took, refused := burst(t.Context(), c.backend, 4); !slices.Equal(took, c.took) || refused != c.refused {
					t.Errorf("%s took %v and refused %d, want %v and %d", name, took, refused, c.took, c.refused)
				}
			}
			ctx, cancel := context.WithTimeout(t.Context(), ms)
			if took, _ := burst(ctx, c.backend, 4); took[3] != ms {
				t.Errorf("%s took %v under a deadline of 1ms", name, took)
			}
			cancel()
		}
	})
}

func TestLongTail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for seed := range uint64(3) {
			took, _ := burst(t.Context(), LongTail(ms, seed), 4000)
			if slow := len(took) - slices.Index(took, 20*ms); took[0] != ms || slow < 20 || slow > 60 {
				t.Errorf("seed %d: fastest call %v, %d of 4000 slow; want 1ms and about 40", seed, took[0], slow)
			}
		}
	})
}
