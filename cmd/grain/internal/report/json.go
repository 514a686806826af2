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

	Comparisons []jsonComparison `json:"comparisons,omitempty"`
}

type jsonResult struct {
	Package string `json:"package,omitempty"`
	Name    string `json:"name"`
	Unit    string `json:"unit"`
	jsonSummary
}

type jsonSummary struct {
	Median  float64  `json:"median"`
	Low     *float64 `json:"low"`
	High    *float64 `json:"high"`
	Samples int      `json:"samples"`
}

type jsonComparison struct {
	Old      string          `json:"old"`
	New      string          `json:"new"`
	Changes  []jsonChange    `json:"changes"`
	Verdicts []verdictChange `json:"verdicts"`
}

type jsonChange struct {
	Package     string      `json:"package,omitempty"`
	Name        string      `json:"name"`
	Unit        string      `json:"unit"`
	Old         jsonSummary `json:"old"`
	New         jsonSummary `json:"new"`
	Ratio       *float64    `json:"ratio"`
	P           float64     `json:"p"`
	Significant bool        `json:"significant"`
}

func comparisonJSON(c comparison) jsonComparison {
	out := jsonComparison{c.before.Set.Source, c.after.Set.Source, []jsonChange{}, list(c.verdicts)}
	for _, change := range c.Changes {
		var ratio *float64
		if r := change.Ratio(); !math.IsNaN(r) {
			ratio = &r
		}
		out.Changes = append(out.Changes, jsonChange{
			change.Package, change.Name, change.Unit,
			summaryJSON(change.Old), summaryJSON(change.New), ratio, change.P, change.Significant,
		})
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
			out.Results = append(out.Results, jsonResult{s.Package, s.Name, s.Unit, summaryJSON(s.Summary())})
		}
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
