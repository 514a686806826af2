package conformance

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/grain/grain"
	"pgregory.net/rapid"
)

// A step is one thing that a client does to a pool.
type step struct {
	Call     string
	Before   time.Duration // pause before the call
	Patience time.Duration // of its context; 0 for no limit
	Takes    time.Duration // the item's running time
	Ends     string        // how the item's task ends
	Key      int           // of the item; also the size for Resize, less 1
	Flaky    int           // attempts that fail first
	Priority int
}

var steps = rapid.Custom(func(t *rapid.T) step {
	calls := append(slices.Repeat([]string{"Submit", "Submit", "Submit", "TrySubmit"}, 5), "Flush", "Flush", "Resize", "Resize", "Close", "Idle", "Pause")
	return step{
		Call:     rapid.SampledFrom(calls).Draw(t, "call"),
		Before:   delays.Draw(t, "before"),
		Patience: delays.Draw(t, "patience"),
		Takes:    delays.Draw(t, "takes"),
		Ends:     rapid.SampledFrom([]string{"well", "well", "well", "error", "panic", "Goexit"}).Draw(t, "ends"),
		Key:      rapid.IntRange(0, poolKeys-1).Draw(t, "key"),
		Flaky:    max(0, rapid.IntRange(-3, 3).Draw(t, "flaky")),
		Priority: rapid.IntRange(-1, 1).Draw(t, "priority"),
	}
})

const poolKeys = 3

// A job is an item of the pool under test, with what became of it.
type job struct {
	step
	client, seq               int
	accepted                  bool
	runs, successes, failures atomic.Int32
}

// A poolModel follows every job through a pool.
type poolModel struct {
	pool     *grain.Pool[*job]
	keyed    bool
	perKey   [poolKeys]gauge
	started  journal[*job]
	problems journal[string]
}

func (m *poolModel) run(ctx context.Context, j *job) error {
	if grain.Attempt(ctx) == 1 {
		j.runs.Add(1)
	}
	m.started.add(j)
	m.perKey[j.Key].enter()
	defer m.perKey[j.Key].leave()
	if err := pause(ctx, j.Takes); err != nil {
		return err
	}
	if grain.Attempt(ctx) <= j.Flaky {
		return errFlaky
	}
	if fail := failings[j.Ends]; fail != nil {
		return fail()
	}
	j.successes.Add(1)
	return nil
}

func (m *poolModel) failed(j *job, err error) {
	j.failures.Add(1)
	if errors.Is(err, grain.ErrClosed) != (j.runs.Load() == 0) {
		m.problems.add("ErrClosed must mark exactly the items that never ran, but one got: " + err.Error())
	}
}

func (j *job) outcomes() int32 { return j.successes.Load() + j.failures.Load() }

// play makes the calls of one client.
func (m *poolModel) play(jobs []*job) {
	for i, j := range jobs {
		time.Sleep(j.Before)
		ctx, cancel := grain.WithPriority(context.Background(), j.Priority), func() {}
		if j.Patience > 0 {
			ctx, cancel = context.WithTimeout(ctx, j.Patience)
		}
		settled := false
		switch j.Call {
		case "Submit":
			j.accepted = m.pool.Submit(ctx, j) == nil
		case "TrySubmit":
			j.accepted = m.pool.TrySubmit(j) == nil
		case "Resize":
			m.pool.Resize(j.Key + 1)
		case "Flush":
			settled = m.pool.Flush(ctx) == nil
		case "Idle":
			settled = m.pool.Idle(ctx) == nil
		case "Pause":
			m.pool.Pause()
			time.Sleep(j.Takes)
			m.pool.Resume()
		case "Close":
			_ = m.pool.Close(ctx) // it waits for every item even when it runs out of time
			settled = true
		}
		cancel()
		if settled && slices.ContainsFunc(jobs[:i], func(j *job) bool { return j.accepted && j.outcomes() == 0 }) {
			m.problems.add(j.Call + " returned before an earlier item was done")
		}
	}
}

func (m *poolModel) check(t *rapid.T, jobs []*job) {
	for _, problem := range m.problems.list() {
		t.Fatal(problem)
	}
	got := m.pool.Stats()
	want := grain.Stats{Limit: got.Limit}
	for _, j := range jobs {
		var outcomes int32
		if j.accepted {
			outcomes = 1
			want.Accepted++
		} else if j.Call == "Submit" || j.Call == "TrySubmit" {
			want.Rejected++
		}
		if j.outcomes() != outcomes || j.runs.Load() > outcomes {
			t.Fatalf("item %d of client %d: accepted %v, %d runs, %d outcomes", j.seq, j.client, j.accepted, j.runs.Load(), j.outcomes())
		}
		want.Succeeded += uint64(j.successes.Load())
		want.Failed += uint64(j.failures.Load())
	}
	if got != want {
		t.Fatalf("stats = %+v, want %+v", got, want)
	}
	if m.keyed {
		m.checkKeys(t)
	}
}

// checkKeys relies on each client's items being accepted in the order it sent them.
func (m *poolModel) checkKeys(t *rapid.T) {
	latest := map[[2]int]int{}
	for _, j := range m.started.list() {
		lane := [2]int{j.client, j.Key}
		if j.seq < latest[lane] || m.perKey[j.Key].most() > 1 {
			t.Fatalf("items of key %d overlapped or ran out of order", j.Key)
		}
		latest[lane] = j.seq
	}
}

func TestPoolAccountsForEveryItemExactlyOnce(t *testing.T) {
	property(t, func(t *rapid.T) {
		opts := append(drawOptions(t), grain.Queue(rapid.IntRange(0, 8).Draw(t, "queue")))
		if wait := delays.Draw(t, "maxWait"); wait > 0 {
			opts = append(opts, grain.MaxWait(wait))
		}
		additions := []grain.Option{grain.Retry(3, time.Millisecond, 4*time.Millisecond), grain.Timeout(20 * time.Millisecond), grain.KeepValues()}
		opts = append(opts, rapid.SliceOfN(rapid.SampledFrom(additions), 0, 3).Draw(t, "additions")...)
		scripts := rapid.SliceOfN(rapid.SliceOfN(steps, 5, 40), 1, 4).Draw(t, "scripts")
		m := &poolModel{keyed: rapid.Bool().Draw(t, "keyed")}
		if m.keyed {
			m.pool = grain.NewKeyedPool(func(j *job) int { return j.Key }, m.run, m.failed, opts...)
		} else {
			m.pool = grain.NewPool(m.run, m.failed, opts...)
		}

		var (
			all     []*job
			clients sync.WaitGroup
		)
		for client, script := range scripts {
			var jobs []*job
			for seq, s := range script {
				jobs = append(jobs, &job{step: s, client: client, seq: seq})
			}
			all = append(all, jobs...)
			clients.Go(func() { m.play(jobs) })
		}
		clients.Wait()
		_ = m.pool.Close(context.Background()) // check finds whatever an earlier Close dropped
		m.check(t, all)
	})
}
