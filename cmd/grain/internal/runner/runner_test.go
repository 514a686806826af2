package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/grain/grain/cmd/grain/internal/probe"
	"github.com/grain/grain/cmd/grain/internal/progress"
	"github.com/grain/grain/cmd/grain/internal/result"
)

const (
	childArg = "child"
	checksum = 42
)

// TestMain makes the test binary a child whose case behaves as it is named.
func TestMain(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != childArg {
		m.Run()
		return
	}
	err := Serve(Case{Procs: 3, Measure: func() (probe.Sample, error) {
		s := probe.Sample{Iterations: 1, Checksum: checksum}
		s.Add(float64(runtime.GOMAXPROCS(0)), "procs")
		switch os.Args[2] {
		case "Crashes":
			panic("out of range")
		case "Hangs":
			time.Sleep(time.Hour)
		case "Cheats":
			s.Checksum++
		case "Refuses":
			return s, errors.New("no server")
		}
		return s, nil
	}}, os.Stdout)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func newTestJob(cases ...Case) Job {
	for i := range cases {
		cases[i].Serial = func() uint64 { return checksum }
	}
	return Job{
		Groups:    []Group{{Name: "test", Cases: cases}},
		Schedule:  Schedule{Rounds: 2, MoreRounds: 3, Budget: time.Hour, Limit: time.Hour, Patience: time.Minute},
		ChildArgs: func(_, name string) []string { return []string{childArg, name} },
		Resources: func() Resources { return Resources{Memory: 1 << 30, Files: 100} },
		Open:      func() ([]Question, error) { return nil, nil },
	}
}

func runJob(ctx context.Context, t *testing.T, job Job) (set *result.Set, failed int, runErr error) {
	t.Helper()
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	dir := t.TempDir()
	out, err := result.Create(dir, result.Lab, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	failed, runErr = job.Run(ctx, out, progress.New(io.Discard))
	if set, err = result.Load(dir); err != nil {
		t.Fatal(err)
	}
	return set, failed, runErr
}

func wantRounds(t *testing.T, set *result.Set, name string, want ...int) {
	t.Helper()
	if got := set.Get(name, "procs"); !slices.Equal(got.Rounds, want) || slices.ContainsFunc(got.Values, func(v float64) bool { return v != 3 }) {
		t.Errorf("%s ran in rounds %v at P=%v, want %v at P=3", name, got.Rounds, got.Values, want)
	}
}

func wantNote(t *testing.T, set *result.Set, kind, name, text string) {
	t.Helper()
	if !slices.ContainsFunc(set.Notes, func(n result.Note) bool { return n.Kind == kind && n.Name == name && strings.Contains(n.Text, text) }) {
		t.Errorf("no %s note on %q says %q: %q", kind, name, text, set.Notes)
	}
}

func TestAFaultCostsOnlyItsCase(t *testing.T) {
	job := newTestJob(
		Case{Name: "Sound", Priority: Key, Cost: time.Minute}, Case{Name: "Crashes", Cost: time.Minute}, Case{Name: "Cheats", Cost: time.Minute},
		Case{Name: "Refuses", Cost: time.Minute}, Case{Name: "Hangs", Priority: Key}, Case{Name: "Huge", Memory: 1 << 30}, Case{Name: "Wide", Files: 1000},
	)
	job.Schedule.Patience = 0 // which leaves thirty times the cost
	set, failed, err := runJob(t.Context(), t, job)
	if failed != 4 || err != nil {
		t.Errorf("%d cases failed, with error %v; want 4 and none", failed, err)
	}
	wantRounds(t, set, "Sound", 1, 2)
	wantNote(t, set, Failed, "Crashes", "panic: out of range")
	wantNote(t, set, Failed, "Cheats", "checksum is 0x2b but a plain loop gives 0x2a")
	wantNote(t, set, Failed, "Refuses", "no server")
	wantNote(t, set, Failed, "Hangs", "no answer within")
	wantNote(t, set, Skipped, "Huge", "of memory")
	wantNote(t, set, Skipped, "Wide", "ulimit -n 1032")
	if len(set.Notes) != 6 || len(set.Names()) != 1 {
		t.Errorf("a dropped case ran again or left samples: %q, %q", set.Notes, set.Names())
	}
}

func TestRoundsGoWhereTheyAreNeeded(t *testing.T) {
	job := newTestJob(Case{Name: "Decided", Priority: Key}, Case{Name: "Open", Priority: Key}, Case{Name: "Extra"}, Case{Name: "Long", Priority: Once})
	job.Open = func() ([]Question, error) { return []Question{{Cases: []string{"Open"}}}, nil }
	set, _, _ := runJob(t.Context(), t, job)
	wantRounds(t, set, "Decided", 1, 2)
	wantRounds(t, set, "Open", 1, 2, 3, 4, 5)
	wantRounds(t, set, "Extra", 1)
	wantRounds(t, set, "Long", 6)
}

func TestOnlyUrgentQuestionsUseTheReserve(t *testing.T) {
	job := newTestJob(Case{Name: "Open", Priority: Key}, Case{Name: "Urgent", Priority: Key})
	job.Schedule.Budget, job.Schedule.Reserve = 0, time.Hour
	job.Open = func() ([]Question, error) {
		return []Question{{Cases: []string{"Open"}}, {Cases: []string{"Urgent"}, Urgent: true}}, nil
	}
	set, _, _ := runJob(t.Context(), t, job)
	wantRounds(t, set, "Open", 1, 2)
	wantRounds(t, set, "Urgent", 1, 2, 3, 4, 5)
}

func TestARunPastItsLimitEndsAndSaysSo(t *testing.T) {
	job := newTestJob(Case{Name: "Key", Priority: Key}, Case{Name: "Long", Priority: Once})
	job.Schedule.Limit = 0
	set, _, _ := runJob(t.Context(), t, job)
	wantRounds(t, set, "Key")
	wantNote(t, set, Skipped, "Key", "time limit")
	wantNote(t, set, Warning, "", "too slow or too busy")
	wantNote(t, set, Skipped, "Long", "time limit")
}

func TestAnInterruptedRunKeepsItsSamples(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	job := newTestJob(Case{Name: "Open", Priority: Key})
	job.Open = func() ([]Question, error) {
		cancel()
		return []Question{{Cases: []string{"Open"}}}, nil
	}
	set, failed, err := runJob(ctx, t, job)
	if failed != 0 || !errors.Is(err, context.Canceled) {
		t.Errorf("%d cases failed, with error %v; want none and the context's", failed, err)
	}
	wantRounds(t, set, "Open", 1, 2)
}

func TestACauseIsToldOnce(t *testing.T) {
	job := newTestJob(Case{Name: "Huge", Memory: 1 << 30}, Case{Name: "Vast", Memory: 1 << 40}, Case{Name: "Wide", Files: 1000}, Case{Name: "Wider", Files: 20_000})
	out, err := result.Create(t.TempDir(), result.Lab, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	var told strings.Builder
	if _, err := job.Run(t.Context(), out, progress.New(&told)); err != nil {
		t.Fatal(err)
	}
	if strings.Count(told.String(), "of memory") != 1 || strings.Count(told.String(), "file descriptors") != 1 {
		t.Errorf("want one line on memory and one on descriptors:\n%s", &told)
	}
}

func TestTheSeedDecidesTheOrder(t *testing.T) {
	order := func(seed uint64) []string {
		job := newTestJob(Case{Name: "A"}, Case{Name: "B"}, Case{Name: "C"}, Case{Name: "D"}, Case{Name: "E"})
		job.Seed = seed
		set, _, _ := runJob(t.Context(), t, job)
		return set.Names()
	}
	if first, again, other := order(1), order(1), order(2); !slices.Equal(first, again) || slices.Equal(first, other) {
		t.Errorf("seed 1 gave %v and %v, and seed 2 %v", first, again, other)
	}
}
