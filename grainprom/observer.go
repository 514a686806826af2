package grainprom

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/grain/grain"
)

// buckets are in seconds. They span more than Prometheus's defaults, because a
// task waits microseconds for a free worker, but minutes in a backlog.
var buckets = []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300}

// NewObserver returns an observer and a collector. Pass the observer to
// [grain.Observe], and register the collector. Many calls may share one observer.
//
// The collector reports four metrics. An attempt is one run of a task, so a task
// that is retried has several.
//
//   - grain_wait_seconds is a histogram of how long each attempt waited to start.
//   - grain_run_seconds is a histogram of how long each attempt ran. Its "outcome"
//     label is "success" or "failure".
//   - grain_resizes_total counts the changes of the limit. Its "direction" label is
//     "up" or "down", and its "reason" label says why the limit changed.
//   - grain_last_resize_timestamp_seconds is the time of the latest change for each
//     direction and reason.
//
// Each metric also has a "name" label with the given name. A reason is a short
// phrase for people to read, and its wording may change between releases.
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
