package report

import (
	"encoding/json"
	"io"
	"math"

	"github.com/grain/grain/cmd/grain/internal/result"
)

type jsonDocument struct {
	Title    string       `json:"title"`
	Facts    []Fact       `json:"facts"`
	Warnings []string     `json:"warnings"`
	Summary  []Advice     `json:"summary"`
	Advice   []Tuning     `json:"advice"`
	Claims   []Claim      `json:"claims"`
	Results  []jsonResult `json:"results"`

	Geomeans    []jsonGeomean    `json:"geomeans,omitempty"`
	Comparisons []jsonComparison `json:"comparisons,omitempty"`
}

// A jsonName says which series a figure belongs to.
type jsonName struct {
	Package string            `json:"package,omitempty"`
	Name    string            `json:"name,omitempty"`
	Unit    string            `json:"unit"`
	Config  map[string]string `json:"config,omitempty"`
}

type jsonResult struct {
	jsonName
	jsonSummary
}

type jsonGeomean struct {
	jsonName
	Geomean    float64 `json:"geomean"`
	Benchmarks int     `json:"benchmarks"`
}

type jsonGeomeanChange struct {
	jsonName
	Old        float64  `json:"old"`
	New        float64  `json:"new"`
	Ratio      *float64 `json:"ratio"`
	Benchmarks int      `json:"benchmarks"`
}

type jsonSummary struct {
	Median  float64  `json:"median"`
	Low     *float64 `json:"low"`
	High    *float64 `json:"high"`
	Samples int      `json:"samples"`
}

type jsonComparison struct {
	Old      string              `json:"old"`
	New      string              `json:"new"`
	Changes  []jsonChange        `json:"changes"`
	Verdicts []verdictChange     `json:"verdicts"`
	Geomeans []jsonGeomeanChange `json:"geomeans"`
}

type jsonChange struct {
	jsonName
	Old         jsonSummary   `json:"old"`
	New         jsonSummary   `json:"new"`
	Ratio       *float64      `json:"ratio"`
	P           float64       `json:"p"`
	Significant bool          `json:"significant"`
	Effect      result.Effect `json:"effect,omitempty"`
}

func unitJSON(s *result.Series) jsonName {
	out := jsonName{Unit: s.Unit, Config: map[string]string{}}
	for _, c := range s.Variant {
		out.Config[c.Key] = c.Value
	}
	return out
}

func nameJSON(s *result.Series) jsonName {
	out := unitJSON(s)
	out.Package, out.Name = s.Package, s.Name
	return out
}

func finiteOrNull(v float64) *float64 {
	if math.IsNaN(v) || math.IsInf(v, 0) {
		return nil
	}
	return &v
}

func comparisonJSON(c comparison) jsonComparison {
	out := jsonComparison{c.before.Set.Source, c.after.Set.Source, []jsonChange{}, list(c.verdicts), []jsonGeomeanChange{}}
	for _, ch := range c.Changes {
		out.Changes = append(out.Changes, jsonChange{
			nameJSON(named(ch)), summaryJSON(ch.Old), summaryJSON(ch.New), finiteOrNull(ch.Ratio()), ch.P, ch.Significant, ch.Effect(),
		})
	}
	for _, g := range geomeans(c.Changes) {
		out.Geomeans = append(out.Geomeans, jsonGeomeanChange{unitJSON(g.first), g.old, g.new, finiteOrNull(g.new / g.old), g.n})
	}
	return out
}

func summaryJSON(s result.Summary) jsonSummary {
	out := jsonSummary{Median: s.Median, Samples: s.N}
	if s.HasInterval() {
		out.Low, out.High = &s.Low, &s.High
	}
	return out
}

// JSON writes the document as one object. A list with nothing in it is [],
// never null.
func JSON(w io.Writer, doc *Document) error {
	out := jsonDocument{
		Title:    doc.Title,
		Facts:    list(doc.Facts),
		Warnings: list(doc.warnings()),
		Summary:  list(doc.Advice),
		Advice:   list(doc.Tunings),
		Claims:   list(doc.Claims),
		Results:  []jsonResult{},
	}
	if doc.Set != nil {
		for _, s := range doc.Set.Series {
			out.Results = append(out.Results, jsonResult{nameJSON(s), summaryJSON(s.Summary())})
		}
	}
	for _, g := range doc.geomeans {
		out.Geomeans = append(out.Geomeans, jsonGeomean{unitJSON(g.first), g.new, g.n})
	}
	for _, c := range doc.comparisons {
		out.Comparisons = append(out.Comparisons, comparisonJSON(c))
	}
	enc := json.NewEncoder(w)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	return enc.Encode(out)
}

func list[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}
