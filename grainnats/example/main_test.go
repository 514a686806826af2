package main

import (
	"context"
	"errors"
	"slices"
	"testing"
)

// firstLine keeps what is written, and then ends the run.
type firstLine struct {
	lines *[]string
	stop  func()
}

func (w firstLine) Write(p []byte) (int, error) {
	*w.lines = append(*w.lines, string(p))
	w.stop()
	return len(p), nil
}

func TestNextRunDoesTheRest(t *testing.T) {
	dir := t.TempDir()
	var lines []string
	for _, addresses := range [][]string{{"a", "b"}, nil} {
		ctx, stop := context.WithCancel(t.Context())
		if err := run(ctx, dir, addresses, firstLine{&lines, stop}); !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
	}
	if slices.Sort(lines); !slices.Equal(lines, []string{"sent to a\n", "sent to b\n"}) {
		t.Errorf("printed %q", lines)
	}
}
