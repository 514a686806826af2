package activity_test

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"runtime/pprof"
	"runtime/trace"
	"strings"
	"sync"
	"testing"

	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
)

func startSome(n int) {
	var wg sync.WaitGroup
	for range n {
		wg.Go(func() {})
	}
	wg.Wait()
}

// record returns a real trace, and one of its end from a flight recorder. It has
// several generations, with 100 goroutines in the first and 1,000 in a later one.
func record(t testing.TB) (whole, flight []byte) {
	var out, last bytes.Buffer
	if err := trace.Start(&out); err != nil {
		t.Skip("these tests are being traced:", err)
	}
	startSome(100)
	recorder := trace.NewFlightRecorder(trace.FlightRecorderConfig{})
	err := recorder.Start() // which begins a generation
	startSome(1000)
	_, writeErr := recorder.WriteTo(&last)
	recorder.Stop()
	trace.Stop()
	if err := errors.Join(err, writeErr); err != nil {
		t.Fatal(err)
	}
	return out.Bytes(), last.Bytes()
}

func read(ctx context.Context, t testing.TB, data []byte) (started int, incomplete error) {
	t.Helper()
	a, err := activity.Read(ctx, bytes.NewReader(data), "x")
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range a.Sites {
		if strings.HasSuffix(s.Function, ".startSome") {
			started += s.Started
		}
	}
	return started, a.Incomplete
}

func TestReadsRealTraces(t *testing.T) {
	whole, flight := record(t)
	if started, err := read(t.Context(), t, whole); started != 1100 || err != nil {
		t.Errorf("%d goroutines and %v, want 1100 and nil", started, err)
	}
	if started, err := read(t.Context(), t, flight); started < 1000 || err != nil {
		t.Errorf("the flight recorder's has %d goroutines and %v, want 1000 or more and nil", started, err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := read(ctx, t, whole); !errors.Is(err, context.Canceled) {
		t.Errorf("reading was cancelled, and ended with %v", err)
	}
}

func TestACutTraceGivesWhatItHas(t *testing.T) {
	whole, _ := record(t)
	seen, unnoticed, cuts := map[int]bool{}, 0, 0
	for end := 16; end < len(whole); end += 197 {
		started, err := read(t.Context(), t, whole[:end])
		seen[started], cuts = true, cuts+1
		if err == nil { // right between two generations, a cut leaves a whole trace
			unnoticed++
		}
	}
	if !seen[0] || !seen[100] || !seen[1100] || unnoticed > 3 {
		t.Errorf("goroutines seen: %v, want 0, 100 and 1100; %d of %d cuts went unnoticed", seen, unnoticed, cuts)
	}
}

func TestDamageDoesNotCrash(t *testing.T) {
	whole, _ := record(t)
	random, noticed := rand.New(rand.NewPCG(1, 2)), 0
	for range 80 {
		damaged := bytes.Clone(whole)
		damaged[16+random.IntN(len(damaged)-16)] ^= 1 << random.IntN(7)
		if _, err := read(t.Context(), t, damaged); err != nil {
			noticed++
			if strings.Contains(err.Error(), "\n") {
				t.Errorf("a reason of several lines: %v", err)
			}
		}
	}
	if noticed == 0 {
		t.Error("no damage was noticed")
	}
}

func TestOtherFilesAreNamed(t *testing.T) {
	profile := func(debug int) string {
		var out strings.Builder
		if err := pprof.Lookup("goroutine").WriteTo(&out, debug); err != nil {
			t.Fatal(err)
		}
		return out.String()
	}
	for content, want := range map[string]string{
		"":                          "x is empty. To get a trace",
		profile(0):                  "x is a pprof profile",
		profile(1):                  "x is a profile or a dump",
		profile(2):                  "x is a profile or a dump",
		"\xff\xfeg\x00o\x00":        "x is UTF-16",
		"go 1.99 trace\x00\x00\x00": "format of Go 1.99",
		"BenchmarkX 1 2 ns/op\n":    "x is not a Go execution trace. To get a trace",
	} {
		if _, err := activity.Read(t.Context(), strings.NewReader(content), "x"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %q", content, err, want)
		}
	}
}
