package diagnose

import (
	"fmt"
	"slices"

	"github.com/grain/grain/cmd/grain/internal/diagnose/check"
)

// ignore sets aside the findings and suspects that a comment in the source accepts.
func (d *Diagnosis) ignore() {
	accepted := func(f check.Finding) bool {
		for _, run := range d.Runs {
			for _, directive := range run.Source.Ignores(f.Place) {
				problem := ""
				switch known := slices.ContainsFunc(check.All, func(c check.Check) bool { return c.Name == directive.Kind }); {
				case !known:
					problem = fmt.Sprintf("%q is not a kind of finding", directive.Kind)
				case directive.Kind != f.Kind:
					continue
				case directive.Reason == "":
					problem = "it gives no reason"
				default:
					d.Ignored = append(d.Ignored, f)
					return true
				}
				note := fmt.Sprintf("The //grain:ignore for %s does not count, since %s. Write: //grain:ignore %s REASON", f.Place, problem, f.Kind)
				if !slices.Contains(d.Notes, note) {
					d.Notes = append(d.Notes, note)
				}
			}
		}
		return false
	}
	d.Findings, d.Suspects = slices.DeleteFunc(d.Findings, accepted), slices.DeleteFunc(d.Suspects, accepted)
}
