package grainnats

import (
	"math"
	"testing"
	"time"
)

func TestNextPause(t *testing.T) {
	const century = 100 * 365 * 24 * time.Hour
	for _, tc := range []struct {
		first, longest time.Duration
		attempt        int
		want           time.Duration
	}{
		{time.Second, time.Minute, 1, time.Second},
		{time.Second, time.Minute, 6, 32 * time.Second},
		{time.Second, time.Minute, 7, time.Minute},
		{time.Second, time.Minute, 1000, time.Minute},
		{time.Second, math.MaxInt64, 64, century},
		{0, time.Minute, 1000, 0},
	} {
		got, _ := newConfig([]Option{Attempts(math.MaxInt), Backoff(tc.first, tc.longest)}).nextPause(tc.attempt, nil)
		if got < tc.want || got > tc.want+tc.want/4 {
			t.Errorf("%+v: got %v", tc, got)
		}
	}
}
