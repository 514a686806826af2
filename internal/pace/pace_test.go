package pace

import (
	"testing"
	"testing/synctest"
	"time"
)

// start makes n starts, with sleeps that end late by so much, and returns the time taken.
func start(p *Pace, n int, late time.Duration) time.Duration {
	began := time.Now()
	for range n {
		if delay := p.Delay(); delay > 0 {
			time.Sleep(delay + late)
			p.Woke()
		}
		p.Start()
	}
	return time.Since(began)
}

func TestStartsKeepToTheRate(t *testing.T) {
	for name, c := range map[string]struct {
		rate       Rate
		starts     int
		late, want time.Duration
	}{
		"evenly":              {Rate{Starts: 10, Per: time.Second}, 11, 0, time.Second},
		"with no rounding":    {Rate{Starts: 3, Per: time.Second}, 301, 0, 100 * time.Second},
		"after a burst":       {Rate{Starts: 10, Burst: 5, Per: time.Second}, 15, 0, time.Second},
		"despite late sleeps": {Rate{Starts: 10_000, Per: time.Second}, 10_001, time.Millisecond, time.Second},
		"with no rate":        {Rate{}, 100, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := Pace{Rate: c.rate}
				for _, when := range []string{"at first", "after idle time"} {
					if took := start(&p, c.starts, c.late); took < c.want-4*c.late || took > c.want+c.late {
						t.Errorf("%s, %d starts took %v, want %v", when, c.starts, took, c.want)
					}
					time.Sleep(time.Hour)
				}
			})
		})
	}
}

func TestPaceStartsAfreshInANewBubble(t *testing.T) {
	p := Pace{Rate: Rate{Starts: 1, Per: time.Second}}
	for bubble := range 2 {
		synctest.Test(t, func(t *testing.T) {
			if took := start(&p, 4, 0); took != 3*time.Second {
				t.Errorf("bubble %d: 4 starts took %v, want 3s", bubble, took)
			}
		})
	}
}
