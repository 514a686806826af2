// Package grainprom exports grain's statistics as Prometheus metrics.
//
// [NewCollector] reports the limit and the task counts of a pool or a limiter.
// [NewObserver] reports how long tasks wait and run, and why the limit changes.
package grainprom

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/grain/grain"
)

var metrics = [...]struct {
	name, help string
	kind       prometheus.ValueType
	value      func(grain.Stats) float64
}{
	{"grain_limit", "Tasks that may run at once.",
		prometheus.GaugeValue, func(s grain.Stats) float64 { return float64(s.Limit) }},
	{"grain_running", "Tasks that are running.",
		prometheus.GaugeValue, func(s grain.Stats) float64 { return float64(s.Running) }},
	{"grain_queued", "Tasks that are waiting to start.",
		prometheus.GaugeValue, func(s grain.Stats) float64 { return float64(s.Queued) }},
	{"grain_accepted_total", "Tasks that were accepted.",
		prometheus.CounterValue, func(s grain.Stats) float64 { return float64(s.Accepted) }},
	{"grain_rejected_total", "Tasks that were turned away.",
		prometheus.CounterValue, func(s grain.Stats) float64 { return float64(s.Rejected) }},
	{"grain_succeeded_total", "Accepted tasks that succeeded.",
		prometheus.CounterValue, func(s grain.Stats) float64 { return float64(s.Succeeded) }},
	{"grain_failed_total", "Accepted tasks that failed, panicked or never ran.",
		prometheus.CounterValue, func(s grain.Stats) float64 { return float64(s.Failed) }},
}

type collector struct {
	stats func() grain.Stats
	descs [len(metrics)]*prometheus.Desc
}

// NewCollector returns a collector that calls stats once for each scrape. Pass it
// the Stats method of a pool or a limiter. Scrapes may overlap, so any other
// function has to be safe for concurrent use.
//
// The collector reports the gauges grain_limit, grain_running and grain_queued,
// and the counters grain_accepted_total, grain_rejected_total,
// grain_succeeded_total and grain_failed_total. Each metric has a "name" label
// with the given name, so one registry can hold many collectors.
//
// NewCollector panics if stats is nil.
func NewCollector(name string, stats func() grain.Stats) prometheus.Collector {
	if stats == nil {
		panic("grainprom.NewCollector: the stats function is nil")
	}
	c := &collector{stats: stats}
	for i, m := range metrics {
		c.descs[i] = prometheus.NewDesc(m.name, m.help, nil, prometheus.Labels{"name": name})
	}
	return c
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range c.descs {
		out <- desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	stats := c.stats()
	for i, m := range metrics {
		// Only a bad name can make this panic, and Register has refused that.
		out <- prometheus.MustNewConstMetric(c.descs[i], m.kind, m.value(stats))
	}
}
