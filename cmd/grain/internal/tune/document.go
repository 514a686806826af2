package tune

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"

	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
)

// HasSweeps reports whether the set holds results of grainbench.Sweep, as the
// output of a plain "go test -bench" may.
func HasSweeps(set *result.Set) bool { return slices.ContainsFunc(set.Series, isSweepTime) }

// Document gives the advice for the sweeps or the service in a set, however
// incomplete. Other benchmarks in it are left out.
func Document(set *result.Set) *report.Document {
	doc := &report.Document{Title: "grain tune", Facts: report.Facts(set), Set: set}
	for _, note := range set.Notes {
		switch note.Kind {
		case NoteWarning:
			doc.Warnings = append(doc.Warnings, note.Text)
		case noteFailed:
			doc.Warnings = append(doc.Warnings, fmt.Sprintf("Benchmark%s failed: %s", note.Name, note.Text))
		}
	}

	sweeps := readSweeps(set)
	for _, s := range sweeps {
		s.addTo(doc)
	}
	if len(sweeps) > 0 {
		doc.Subtitle = "Whether to run each function in parallel, on how many workers and in what batches."
		doc.Method = append(doc.Method, sweepMethod...)
	}
	if s := readService(set); len(s.steps) > 0 {
		s.addTo(doc)
		doc.Subtitle = "How many requests at once the service takes before it only gets slower."
		doc.Method = append(doc.Method, serviceMethod...)
	}
	if len(doc.Sections) == 0 {
		doc.Warnings = append(doc.Warnings, "nothing was measured, so there is no advice")
		return doc
	}
	doc.Method = append(doc.Method, nearRule, uslMethod)
	return doc
}

// figures holds the samples of one benchmark, by unit.
type figures map[string][]float64

// summary is unknown for a unit without samples.
func (f figures) summary(unit string) result.Summary {
	return result.Summarize(f[unit], result.Confidence)
}

func (f figures) median(unit string) float64 { return f.summary(unit).Median }

func (f figures) total(unit string) float64 { return floats.Sum(f[unit]) }

// positive reports whether v can be a time or a throughput.
func positive(v float64) bool { return v > 0 && !math.IsInf(v, 1) }

// sentences joins those that are not empty.
func sentences(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), " ")
}

func nanos(v float64) string { return report.Format(v, "ns") }
func times(v float64) string { return report.Format(v, "x") }
