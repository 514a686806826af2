package conformance

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/grain/grain"
)

// allocatedPerItem counts the objects that all goroutines allocate during one run of n items.
func allocatedPerItem(n int, run func()) float64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run()
	runtime.ReadMemStats(&after)
	return float64(after.Mallocs-before.Mallocs) / float64(n)
}

func TestItemsCostNoAllocation(t *testing.T) {
	if underRace() {
		t.Skip("the race detector makes sync.Pool drop what it is given")
	}
	n := max(scaled(500_000), 50_000)
	buffers := grain.NewLocal(func() []byte { return make([]byte, 64) })
	useBuffer := func(ctx context.Context, i int) error {
		buffers.Get(ctx)[0] = byte(i)
		return nil
	}
	for _, f := range forms {
		if f.name == "Run" || f.name == "GroupSubmit" || f.name == "Limiter" || f.name == "KeyedPool" {
			continue // a closure, a context or a key for each item
		}
		// In fake time, so that a slow machine cannot add workers to the count.
		subBubble(t, f.name, func(t *testing.T) {
			run := func() { wantErr(t, f.run(t.Context(), n, useBuffer), nil) }
			run() // to warm up
			wantAtMost(t, "allocations per item, with a value from a Local", allocatedPerItem(n, run), 0.01)
		})
	}
}

func TestUncontendedDoAllocatesAtMostOnce(t *testing.T) {
	for _, l := range []*grain.Limiter{grain.NewLimiter(), grain.NewLimiter(grain.Workers(1), grain.MaxWait(time.Second))} {
		ctx := t.Context()
		wantAtMost(t, "allocations", testing.AllocsPerRun(1000, func() { wantErr(t, l.Do(ctx, nothing), nil) }), 1)
	}
}

func liveHeap() int64 {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

// In the keyed pool every item has a new key, so this covers the keys ever seen too.
func TestMemoryStaysFlatUnderAFastProducer(t *testing.T) {
	n := max(scaled(2_000_000), 100_000)
	for _, f := range forms {
		if f.name == "Map" || f.name == "Run" || f.name == "Limiter" {
			continue // these hold their input, or have no producer
		}
		subBubble(t, f.name, func(t *testing.T) {
			before := liveHeap()
			var started atomic.Int64
			err := f.run(t.Context(), n, func(context.Context, int) error {
				if k := int(started.Add(1)); k <= 2 || k == n {
					// The producer gets as far ahead as it can, and nothing allocates during the measurement.
					time.Sleep(time.Duration(min(k, 3)) * time.Second)
					wantAtMost(t, "growth of the heap in bytes", liveHeap()-before, 512<<10)
				}
				return nil
			}, grain.Workers(2))
			wantErr(t, err, nil)
		})
	}
}

type blob = [1 << 20]byte

// blobs makes large items and knows which of them are still reachable.
type blobs struct{ journal[weak.Pointer[blob]] }

func (b *blobs) make() *blob {
	item := new(blob)
	b.add(weak.Make(item))
	return item
}

func (b *blobs) wantCollected(t *testing.T) {
	t.Helper()
	synctest.Wait()
	runtime.GC()
	for i, item := range b.list() {
		if item.Value() != nil {
			t.Errorf("finished item %d is still reachable", i)
		}
	}
}

func TestOpenMergeKeepsNoDeliveredItem(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var items blobs
		in := make(chan []*blob)
		call := begin(func() error {
			return grain.Merge(grain.Flatten(grain.FromChan(in)), grain.FromSlice[*blob](nil))(t.Context(), func(*blob) bool { return true })
		})
		in <- []*blob{items.make(), items.make()}
		items.wantCollected(t)
		close(in)
		wantReturn(t, <-call, nil)
	})
}

func TestOpenPoolKeepsNoFinishedItem(t *testing.T) {
	slow := func(ctx context.Context, _ *blob) error { return pause(ctx, time.Second) }
	failing := func(context.Context, *blob) error { return errBoom }
	ignore := func(*blob, error) {}
	for name, create := range map[string]func() *grain.Pool[*blob]{
		"Pool":    func() *grain.Pool[*blob] { return grain.NewPool(slow, ignore) },
		"failing": func() *grain.Pool[*blob] { return grain.NewPool(failing, ignore, grain.Workers(2)) },
		"one_key": func() *grain.Pool[*blob] { return grain.NewKeyedPool(func(*blob) int { return 0 }, slow, ignore) },
		"item_is_key": func() *grain.Pool[*blob] {
			return grain.NewKeyedPool(func(b *blob) *blob { return b }, slow, ignore)
		},
	} {
		subBubble(t, name, func(t *testing.T) {
			var items blobs
			p := create()
			for range 5 {
				wantErr(t, p.Submit(t.Context(), items.make()), nil)
			}
			wantErr(t, p.Flush(t.Context()), nil)
			items.wantCollected(t)
			wantErr(t, p.Close(t.Context()), nil)
		})
	}
}

func TestOpenGroupKeepsNoFinishedTask(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var items blobs
		err := grain.Run(t.Context(), func(_ context.Context, g *grain.Group) error {
			for range 5 {
				item := items.make()
				g.Go(func(context.Context) error {
					item[0]++
					return nil
				})
			}
			items.wantCollected(t)
			return nil
		})
		wantErr(t, err, nil)
	})
}

func TestOpenStreamKeepsNoDeliveredItem(t *testing.T) {
	eachOrder(t, func(t *testing.T, with func(...grain.Option) []grain.Option) {
		var items blobs
		in := make(chan *blob)
		results := grain.Pipe(grain.FromChan(in), func(context.Context, *blob) (*blob, error) { return items.make(), nil }, with()...)
		call := begin(func() error {
			return grain.Batch(results, 2, time.Millisecond)(t.Context(), func([]*blob) bool { return true })
		})
		for range 5 {
			in <- items.make()
		}
		time.Sleep(time.Second)
		items.wantCollected(t)
		close(in)
		wantReturn(t, <-call, nil)
	})
}
