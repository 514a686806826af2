package grainprom

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/grain/grain"
)

// buckets are in seconds. They reach further both ways than Prometheus's
// defaults: a task that finds a free worker waits microseconds, and one in a
// backlog minutes.
var buckets = []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300}

// NewObserver returns an observer to give to [grain.Observe], and a collector of
// what it hears:
//
//   - grain_wait_seconds, a histogram of how long each attempt waited to start;
//   - grain_run_seconds, one of how long it ran, by its outcome, "success" or "failure";
//   - grain_resizes_total, a count of the limit's changes, by their direction,
//     "up" or "down", and their reason;
//   - grain_last_resize_timestamp_seconds, with the same labels, the time of the
//     latest such change. The most recent say why the limit is what it is.
//
// A reason is one of a few phrases for people, whose wording may change. Each
// metric has name as its "name" label, as those of [NewCollector] have. Many
// calls may share one observer.
func NewObserver(name string) (grain.Observer, prometheus.Collector) {
	labels, resizeLabels := prometheus.Labels{"name": name}, []string{"direction", "reason"}
	o := &observer{
		wait: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "grain_wait_seconds", Help: "Time that attempts waited to start, without the pause of a retry.",
			ConstLabels: labels, Buckets: buckets,
		}),
		run: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "grain_run_seconds", Help: "Time that attempts ran.",
			ConstLabels: labels, Buckets: buckets,
		}, []string{"outcome"}),
		resizes: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "grain_resizes_total", Help: "Changes of the limit.",
			ConstLabels: labels,
		}, resizeLabels),
		lastResize: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "grain_last_resize_timestamp_seconds", Help: "When the limit last changed for this reason, since the Unix epoch.",
			ConstLabels: labels,
		}, resizeLabels),
	}
	o.succeeded, o.failed = o.run.WithLabelValues("success"), o.run.WithLabelValues("failure")
	return grain.Observer{Done: o.done, Resized: o.resized}, o
}

type observer struct {
	wait              prometheus.Histogram
	run               *prometheus.HistogramVec
	succeeded, failed prometheus.Observer // of run, looked up once

	resizes    *prometheus.CounterVec
	lastResize *prometheus.GaugeVec
}

func (o *observer) done(waited, ran time.Duration, err error) {
	o.wait.Observe(waited.Seconds())
	if err == nil {
		o.succeeded.Observe(ran.Seconds())
	} else {
		o.failed.Observe(ran.Seconds())
	}
}

func (o *observer) resized(from, to int, why string) {
	direction := "up"
	if to < from {
		direction = "down"
	}
	o.resizes.WithLabelValues(direction, why).Inc()
	o.lastResize.WithLabelValues(direction, why).SetToCurrentTime()
}

func (o *observer) Describe(out chan<- *prometheus.Desc) {
	o.wait.Describe(out)
	o.run.Describe(out)
	o.resizes.Describe(out)
	o.lastResize.Describe(out)
}

func (o *observer) Collect(out chan<- prometheus.Metric) {
	o.wait.Collect(out)
	o.run.Collect(out)
	o.resizes.Collect(out)
	o.lastResize.Collect(out)
}
