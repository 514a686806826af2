package main

import (
	"context"
	"errors"
	"io"
	"testing"
)

func TestReportStopsWaitingForInputWhenInterrupted(t *testing.T) {
	silent, _ := io.Pipe()
	defer silent.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := readUntilDone(ctx, []string{stdinName}, silent); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
}
