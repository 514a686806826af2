package report

import (
	"encoding/json"
	"io"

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
