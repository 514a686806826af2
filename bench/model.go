package main

import (
	"math"
	"slices"
)

// A section is one table of the report.
type section struct {
	name    string
	title   string
	rounds  int
	metrics []metric // The first is the one that ratios are taken of.
	listAll bool     // Give every contender a line, not only grain.
	rows    []*row
}

// A row is one job, and the ways to do it that are compared.
type row struct {
	name       string
	contenders []*contender
}

// A contender is one way to do a row's job.
type contender struct {
	name    string
	role    role
	measure func() (sample, error)
	targets []target

	// sideBySide is how many contenders as light as this one may be measured at
	// once. With 0 it has the machine to itself.
	sideBySide int
	isolated   bool // It is measured in a new process each round.
	simulated  bool // That process runs it in a synctest bubble.

	samples []sample // One for each round.
}

type role int

const (
	subject  role = iota // grain with default options.
	baseline             // The hand split, or a fixed size.
	peer                 // Another library, or a common idiom.
	aside                // Shown or used by a target, but no rival.
)

// A metric is named by its column heading.
type metric string

const (
	wallTime    metric = "ns"
	cpuTime     metric = "CPU ns"
	allocations metric = "allocs"
	medianDelay metric = "median µs"
	tailDelay   metric = "p99 µs"
	peakMemory  metric = "peak MiB"
	jobTime     metric = "ms"
	successRate metric = "successes/s"
	meanRunning metric = "running"
	refusals    metric = "% refused"
)

func (m metric) better(a, b float64) bool {
	if m == successRate {
		return a > b
	}
	return a < b
}

// A sample is the figures of one contender in one round.
type sample map[metric]float64

func (c *contender) values(m metric) []float64 {
	if c == nil {
		return nil
	}
	var values []float64
	for _, s := range c.samples {
		if v, ok := s[m]; ok {
			values = append(values, v)
		}
	}
	return values
}

// median is NaN if c is nil or lacks the metric, and so is any ratio made of it.
func (c *contender) median(m metric) float64 { return quantile(c.values(m), 0.5) }

// spread is the median distance of the rounds from their median, as a share of it.
func (c *contender) spread(m metric) float64 {
	mid, values := c.median(m), c.values(m)
	for i, v := range values {
		values[i] = math.Abs(v-mid) / mid
	}
	return quantile(values, 0.5)
}

func quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(values))
	rank := q * float64(len(sorted)-1)
	below, above := sorted[int(rank)], sorted[int(math.Ceil(rank))]
	return below + (above-below)*(rank-math.Floor(rank))
}

// find returns the contender of that name, or nil.
func (r *row) find(name string) *contender {
	for _, c := range r.contenders {
		if c.name == name {
			return c
		}
	}
	return nil
}

// best returns the contender of that role with the best median, or nil.
func (r *row) best(of role, m metric) *contender {
	var best *contender
	for _, c := range r.contenders {
		if c.role == of && (best == nil || m.better(c.median(m), best.median(m))) {
			best = c
		}
	}
	return best
}

// find returns the row of that name, or nil.
func (s *section) find(name string) *row {
	for _, r := range s.rows {
		if r.name == name {
			return r
		}
	}
	return nil
}

// path is the name by which patterns select r.
func (s *section) path(r *row) string { return s.name + "/" + r.name }
