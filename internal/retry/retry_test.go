package retry

import (
	"errors"
	"fmt"
	"math"
	"testing"
	"time"
)

var errTask = errors.New("task failed")

func TestPauseDoublesUpToTheLongest(t *testing.T) {
	p := Policy{Attempts: 100, First: time.Second, Longest: 5 * time.Second}
	for attempt, least := range map[int]time.Duration{1: time.Second, 2: 2 * time.Second, 3: 4 * time.Second, 4: p.Longest, 99: p.Longest} {
		seen := map[time.Duration]bool{}
		for range 100 {
			pause, ok := p.Next(attempt, errTask)
			if !ok || pause < least || pause > least+least/4 {
				t.Fatalf("attempt %d: pause %v, %v; want %v and up to a quarter more", attempt, pause, ok, least)
			}
			seen[pause] = true
		}
		if len(seen) == 1 {
			t.Errorf("attempt %d: no jitter", attempt)
		}
	}
}

func TestPauseDoesNotOverflow(t *testing.T) {
	p := Policy{Attempts: math.MaxInt, First: time.Hour, Longest: math.MaxInt64}
	for attempt := 1; attempt < 200; attempt++ {
		if pause, _ := p.Next(attempt, errTask); pause < time.Hour {
			t.Fatalf("attempt %d: pause %v", attempt, pause)
		}
	}
}

func TestWhatEndsOrSetsThePause(t *testing.T) {
	p := Policy{Attempts: 3}
	for name, c := range map[string]struct {
		attempt int
		err     error
		pause   time.Duration
		again   bool
	}{
		"last attempt":      {3, errTask, 0, false},
		"permanent":         {1, fmt.Errorf("wrapped: %w", Permanent(errTask)), 0, false},
		"permanent, joined": {1, errors.Join(After(errTask, time.Hour), Permanent(errTask)), 0, false},
		"asked":             {1, After(errTask, time.Hour), time.Hour, true},
		"asked in the past": {1, After(errTask, -time.Hour), 0, true},
	} {
		if pause, again := p.Next(c.attempt, c.err); pause != c.pause || again != c.again {
			t.Errorf("%s: got %v, %v; want %v, %v", name, pause, again, c.pause, c.again)
		}
	}
}

func TestMarksKeepTheError(t *testing.T) {
	for _, err := range []error{Permanent(errTask), After(errTask, time.Second)} {
		if err.Error() != errTask.Error() || !errors.Is(err, errTask) {
			t.Errorf("got %v", err)
		}
	}
	if Permanent(nil) != nil || After(nil, time.Second) != nil {
		t.Error("a mark made an error of nil")
	}
}
