package activity

import (
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// histogramTop is far above any value that a finding needs to tell apart.
const histogramTop = int64(time.Second)

// A Histogram holds weighted values to within a few percent. It takes no
// memory until it has one.
type Histogram struct{ hdr *hdrhistogram.Histogram }

func (h *Histogram) add(value, weight int64) {
	if h.hdr == nil {
		h.hdr = hdrhistogram.New(1, histogramTop, 1)
	}
	_ = h.hdr.RecordValues(min(max(value, 0), histogramTop), weight) // it fails only out of range
}

// Weight returns the sum of all weights.
func (h Histogram) Weight() int64 {
	if h.hdr == nil {
		return 0
	}
	return h.hdr.TotalCount()
}

// Below returns the weight of the values under limit.
func (h Histogram) Below(limit int64) (weight int64) {
	if h.hdr == nil {
		return 0
	}
	for _, bar := range h.hdr.Distribution() {
		if bar.To < limit {
			weight += bar.Count
		}
	}
	return weight
}

// Percentile returns the value that p percent of the weight does not exceed.
func (h Histogram) Percentile(p float64) int64 {
	if h.hdr == nil {
		return 0
	}
	return h.hdr.ValueAtPercentile(p)
}
