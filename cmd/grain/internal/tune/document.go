package tune

import (
	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/tune/curve"
	"github.com/grain/grain/cmd/grain/internal/tune/service"
	"github.com/grain/grain/cmd/grain/internal/tune/sweep"
)

// HasSweeps reports whether the set holds results of grainbench.Sweep, as the
// output of a plain "go test -bench" may.
func HasSweeps(set *result.Set) bool { return sweep.In(set) }

// Document gives the advice for the sweeps or the service in a set, however
// incomplete. Other benchmarks in it are left out.
func Document(set *result.Set) *report.Document {
	doc := &report.Document{Title: "grain tune", Facts: report.Facts(set), Set: set}
	for _, note := range set.Notes {
		if note.Kind == NoteWarning {
			doc.Warnings = append(doc.Warnings, note.Text)
		}
	}
	sweep.Describe(doc, set)
	service.Describe(doc, set)
	if len(doc.Sections) == 0 {
		doc.Warnings = append(doc.Warnings, "nothing was measured, so there is no advice")
		return doc
	}
	doc.Method = append(doc.Method, curve.NearRule, curve.USLMethod)
	return doc
}
