package report

import (
	"fmt"
	"math"

	"github.com/grain/grain/cmd/grain/internal/result"
)

// Regressions describes each figure of a comparison that is significantly worse
// by more than a percentage, and what could not be judged.
func (d *Document) Regressions(percent float64) (worse, unjudged []string) {
	const rounding = 1e-9 // 1.1 against 1 is not more than 10%
	for _, c := range d.comparisons {
		var tooFew, undirected []*result.Series
		for _, ch := range c.Changes {
			over := math.Abs(ch.Percent()) > percent*(1+rounding)
			switch {
			case ch.TooFew:
				tooFew = append(tooFew, ch.After)
			case ch.Effect() == result.Worse && over:
				worse = append(worse, printable(fmt.Sprintf("%s in %s: %s to %s, %s", seriesName(named(ch), c.manyPackages()), c.after.Set.Source,
					Format(ch.Old.Median, ch.After.Unit), Format(ch.New.Median, ch.After.Unit), signedPercent(ch.Percent()))))
			case ch.Significant && ch.Better == 0 && over:
				undirected = append(undirected, ch.After)
			}
		}
		for _, left := range []struct {
			series []*result.Series
			why    string
		}{
			{tooFew, "too few samples in " + c.before.Set.Source + " and " + c.after.Set.Source},
			{undirected, `changed, but no line such as "Unit NAME better=lower" says which way is better`},
			{c.OnlyOld, "missing from " + c.after.Set.Source},
		} {
			if len(left.series) > 0 {
				unjudged = append(unjudged, left.why+": "+c.someNames(left.series))
			}
		}
	}
	return worse, unjudged
}
