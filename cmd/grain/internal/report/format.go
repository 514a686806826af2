package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/result"
)

// missing stands in for a figure that was not measured.
const missing = "–"

// Text returns a cell of words.
func Text(s string) Cell { return Cell{Text: s} }

// Number returns a cell with one figure, written by Format.
func Number(v float64, unit string) Cell { return Cell{Text: Format(v, unit), Numeric: true} }

// Measured returns a cell with a median and, if it is known, how far its
// interval reaches from it.
func Measured(s result.Summary, unit string) Cell {
	cell := Number(s.Median, unit)
	if !s.Known() || !s.HasInterval() || s.Low == s.High {
		return cell
	}
	reach := max(s.High-s.Median, s.Median-s.Low)
	if share := reach / math.Abs(s.Median); share < 10 && unit != "%" {
		cell.Detail = fmt.Sprintf("±%.0f%%", math.Ceil(100*share))
	} else {
		cell.Detail = "±" + Format(reach, unit)
	}
	return cell
}

type step struct {
	size   float64
	suffix string
}

var (
	timeSteps  = []step{{1, " ns"}, {1e3, " µs"}, {1e6, " ms"}, {1e9, " s"}}
	byteSteps  = []step{{1, " B"}, {1e3, " kB"}, {1e6, " MB"}, {1e9, " GB"}, {1e12, " TB"}}
	countSteps = []step{{1, ""}, {1e3, "K"}, {1e6, "M"}, {1e9, "G"}, {1e12, "T"}}

	// measures gives, for each word that can appear in a unit, its steps and
	// its size in the first of them.
	measures = map[string]struct {
		steps []step
		size  float64
	}{
		"ns": {timeSteps, 1}, "us": {timeSteps, 1e3}, "µs": {timeSteps, 1e3}, "ms": {timeSteps, 1e6},
		"s": {timeSteps, 1e9}, "sec": {timeSteps, 1e9},
		"B": {byteSteps, 1}, "bytes": {byteSteps, 1}, "kB": {byteSteps, 1e3}, "MB": {byteSteps, 1e6},
	}
)

// Format writes a figure for people, to three significant digits.
//
// The unit is one of the benchmark format. Its measure is the last word before
// any slash: times ("ns/op", "p99-ns", "ms") and sizes ("B/op", "rss-B") are
// scaled, as in "1.25 µs" and "2.77 kB". "x" is a ratio, "%" a percentage, and
// anything else a count. Of what follows a slash, only "/s" is kept.
func Format(v float64, unit string) string {
	if math.IsNaN(v) || math.IsInf(v, 0) {
		return missing
	}
	measure, rate := measureOf(unit), ""
	if isRate(unit) {
		rate = "/s"
	}
	if m, ok := measures[measure]; ok {
		return scaled(v*m.size, m.steps) + rate
	}
	switch {
	case measure == "x":
		return digits(v) + "×"
	case measure == "%":
		return digits(v) + "%"
	case math.Abs(v) < 9999.5:
		return digits(v) + rate
	}
	return scaled(v, countSteps) + rate
}

func measureOf(unit string) string {
	measure, _, _ := strings.Cut(unit, "/")
	return measure[strings.LastIndexAny(measure, "-_")+1:]
}

func isRate(unit string) bool {
	return strings.HasSuffix(unit, "/s") || strings.HasSuffix(unit, "/sec")
}

func scaled(v float64, steps []step) string {
	chosen := steps[0]
	for _, s := range steps[1:] {
		if math.Abs(v) >= 0.9995*s.size { // 999.7 ns rounds to 1 µs
			chosen = s
		}
	}
	return digits(v/chosen.size) + chosen.suffix
}

// digits rounds to three significant digits, but never drops whole ones.
func digits(v float64) string {
	size := math.Abs(v)
	switch {
	case size == 0:
		return "0"
	case size < 1e-4 || size >= 1e9:
		return strconv.FormatFloat(v, 'g', 3, 64)
	case size < 999.5:
		v, _ = strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64)
		return strconv.FormatFloat(v, 'f', -1, 64)
	}
	s := strconv.FormatFloat(size, 'f', 0, 64)
	for i := len(s) - 3; i > 0; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	if v < 0 {
		return "-" + s
	}
	return s
}
