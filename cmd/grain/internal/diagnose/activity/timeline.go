package activity

import "time"

// maxMoments bounds a timeline. Once it is full, neighbours are merged.
const maxMoments = 64

// A Moment is one step of the timeline.
type Moment struct {
	Start, Length time.Duration
	Alive         int           // goroutines, at the most
	Busy          time.Duration // summed over the procs
}

// A timeline covers a run whose length is not known beforehand.
type timeline struct {
	step    time.Duration
	moments []Moment
}

// extend adds a span of time in which nothing changed.
func (t *timeline) extend(span time.Duration, alive, busy int) {
	for span > 0 {
		if n := len(t.moments); n == 0 || t.moments[n-1].Length == t.step {
			if n == maxMoments {
				t.halve()
			}
			t.moments = append(t.moments, Moment{Start: time.Duration(len(t.moments)) * t.step, Alive: alive})
		}
		last := &t.moments[len(t.moments)-1]
		part := min(span, t.step-last.Length)
		last.Length += part
		last.Alive = max(last.Alive, alive)
		last.Busy += part * time.Duration(busy)
		span -= part
	}
}

func (t *timeline) halve() {
	t.step *= 2
	for i := range maxMoments / 2 {
		a, b := t.moments[2*i], t.moments[2*i+1]
		t.moments[i] = Moment{a.Start, t.step, max(a.Alive, b.Alive), a.Busy + b.Busy}
	}
	t.moments = t.moments[:maxMoments/2]
}
