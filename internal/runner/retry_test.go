package runner_test

import (
	"context"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain"
)

func TestShortPauseEndsBeforeALongerOneThatBeganFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pauses, began := []time.Duration{time.Hour, time.Second}, time.Now()
		retried, err := grain.Map(t.Context(), pauses, func(ctx context.Context, pause time.Duration) (time.Duration, error) {
			if grain.Attempt(ctx) > 1 {
				return time.Since(began), nil
			}
			synctest.Wait()
			return 0, grain.RetryAfter(io.EOF, pause)
		}, grain.Workers(1), grain.Retry(2, 0, 0))
		if err != nil || !slices.Equal(retried, pauses) {
			t.Errorf("retried after %v with the error %v, want %v", retried, err, pauses)
		}
	})
}
