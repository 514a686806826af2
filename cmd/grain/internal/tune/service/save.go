package service

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/result"
)

// How a service's steps are stored. Each window is a line with the first two
// units, and each visit to a step has one more line with the others.
const (
	stepPrefix    = "URL/concurrency="
	recheckPrefix = "URL/recheck=" // a return to a lower step, to see whether errors stop
	quotaName     = "URL/quota"    // a rate limit, and the paced rate that kept within it
	urlKey        = "url"

	noteErrors = "errors" // what went wrong with the requests of a step
	noteCaveat = "caveat" // something that the figures do not show
	noteQuota  = "quota"  // the evidence of a quota whose rate could not be measured

	unitLatency    = "ns/op" // the mean
	unitThroughput = "req/s"
	unitRequests   = "requests"
	unitErrors     = "errors"
	unitMean       = "mean-ns" // of all the requests of a visit, failed ones too
	unitDeviation  = "stddev-ns"
	unitAccepted   = "accepted-req/s"
)

var percentiles = []float64{50, 90, 99}

func percentileUnit(p float64) string { return fmt.Sprintf("p%g-ns", p) }

// samples returns the lines that stand for a load in the results file.
func (l *load) samples() (lines [][]result.Value) {
	if len(l.windows) == 0 {
		return nil
	}
	for _, window := range l.windows {
		lines = append(lines, []result.Value{
			{Value: math.Round(window.meanLatency()), Unit: unitLatency},
			{Value: math.Round(1e3*window.throughput()) / 1e3, Unit: unitThroughput},
		})
	}
	totals := []result.Value{
		{Value: float64(l.answers), Unit: unitRequests},
		{Value: float64(l.failed), Unit: unitErrors},
		{Value: math.Round(l.spread.mean()), Unit: unitMean},
		{Value: math.Round(l.spread.deviation()), Unit: unitDeviation},
	}
	for _, p := range percentiles {
		if l.answers > l.failed {
			totals = append(totals, result.Value{Value: float64(l.percentile(p)), Unit: percentileUnit(p)})
		}
	}
	return append(lines, totals)
}

func (l *load) save(w *result.Writer, name string) error {
	var errs []error
	for i, values := range l.samples() {
		requests := l.answers
		if i < len(l.windows) {
			requests = int(l.windows[i].requests)
		}
		errs = append(errs, w.Add(name, requests, values...))
	}
	if len(l.causes) > 0 {
		errs = append(errs, w.Note(result.Note{Kind: noteErrors, Name: name, Text: l.commonCauses()}))
	}
	return cmp.Or(errs...)
}

// commonCauses lists the most frequent errors with their counts.
func (l *load) commonCauses() string {
	const most = 3
	causes := slices.SortedFunc(maps.Keys(l.causes), func(a, b string) int {
		return cmp.Or(l.causes[b]-l.causes[a], strings.Compare(a, b))
	})
	causes = causes[:min(most, len(causes))]
	for i, cause := range causes {
		causes[i] = fmt.Sprintf("%d × %s", l.causes[cause], cause)
	}
	return strings.Join(causes, "; ")
}
