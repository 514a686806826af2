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
	urlKey        = "url"

	noteErrors = "errors" // what went wrong with the requests of a step
	noteCaveat = "caveat" // something that the figures do not show

	unitLatency    = "ns/op" // the mean
	unitThroughput = "req/s"
	unitRequests   = "requests"
	unitErrors     = "errors"
)

var percentiles = []float64{50, 90, 99}

func percentileUnit(p float64) string { return fmt.Sprintf("p%g-ns", p) }

func (l *load) save(w *result.Writer, name string) error {
	if len(l.windows) == 0 {
		return nil
	}
	var errs []error
	for _, window := range l.windows {
		errs = append(errs, w.Add(name, int(window.requests),
			result.Value{Value: math.Round(window.meanLatency()), Unit: unitLatency},
			result.Value{Value: math.Round(1e3*window.throughput()) / 1e3, Unit: unitThroughput},
		))
	}
	totals := []result.Value{
		{Value: float64(l.answers), Unit: unitRequests},
		{Value: float64(l.failed), Unit: unitErrors},
	}
	for _, p := range percentiles {
		if l.answers > l.failed {
			totals = append(totals, result.Value{Value: float64(l.percentile(p)), Unit: percentileUnit(p)})
		}
	}
	errs = append(errs, w.Add(name, l.answers, totals...))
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
